//! The questions that nodes ask each other about a collection, and how they are put and answered.

use std::borrow::Borrow;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::errand::{self, Errand, Reply, Target};
use crate::crypto::Key;
use crate::engine::comparison::HandOver;
use crate::engine::facts::{About, Place, Standing};
use crate::engine::overview::{AskCount, AskCrowding};
use crate::engine::read::Scrolled;
use crate::engine::rebuild::LetGo;
use crate::engine::screen::Resemblances;
use crate::engine::sharded_search::Search;
use crate::engine::write::Matching;
use crate::engine::{Collection, Engine, Error, Result};
use crate::store::Shard;

/// Something that a node answers from its own shard. Asking it twice must do no harm.
pub trait Question: Serialize + DeserializeOwned {
    const TOPIC: Topic;
    type Answer: Serialize + DeserializeOwned;

    fn answer(&self, collection: &Collection) -> Result<Self::Answer>;
}

// Postcard writes variants by position, and nodes are upgraded one at a time: add only at the end.
#[derive(Serialize, Deserialize)]
pub enum Topic {
    Search,
    Standings,
    Places,
    Scroll,
    Matching,
    Resemblances,
    Count,
    Crowding,
    HandOver,
    LetGo,
}

/// The question's bytes follow it.
#[derive(Serialize, Deserialize)]
struct Heading<'a> {
    topic: Topic,
    name: &'a str,
    collection: [u8; 16],
    /// The last commit that the asker has applied. The answer is of that moment or a later one.
    token: i64,
    /// The shard that must answer, as its number and their count.
    shard: Option<(u8, u8)>,
    owner_key: Option<[u8; 32]>,
}

fn garbled<T>(_: T) -> Error {
    Error::Node("a message between nodes is unreadable; they may run different versions".into())
}

impl Collection {
    fn send<Q: Question>(&self, target: Target, question: &Q) -> Errand {
        let shard = if let Target::Shard(shard) = target { Some(shard) } else { None };
        let owner_key = self.manifest.wrapping.as_ref().filter(|_| self.settings().has_owner_key());
        let heading = Heading {
            topic: Q::TOPIC,
            name: self.name().as_str(),
            collection: self.manifest.id.0,
            token: self.tip().token,
            shard: shard.map(|it| (it.number(), it.count())),
            owner_key: shard.and(owner_key).map(|key| *key.expose()),
        };
        let message =
            postcard::to_stdvec(&(heading, question)).expect("a vector takes any message");
        Errand::start(self.node.as_ref().expect("only a node has others"), target, message)
    }

    /// The answers of those shards, in order. Its own is worked out while the others are.
    /// The caller must not hold the state's lock.
    pub(in crate::engine) fn ask<Q: Question>(
        &self,
        questions: impl IntoIterator<Item = (Shard, impl Borrow<Q>)>,
    ) -> Result<Vec<Q::Answer>> {
        let (mut own, mut errands) = (None, Vec::new());
        for (at, (shard, question)) in questions.into_iter().enumerate() {
            if shard == self.shard {
                own = Some((at, question));
            } else {
                errands.push((shard, self.send(Target::Shard(shard), question.borrow())));
            }
        }
        let own =
            own.map(|(at, it)| it.borrow().answer(self).map(|answer| (at, answer))).transpose()?;
        let finish = |(shard, errand): (Shard, Errand)| {
            postcard::from_bytes(&errand.finish()?.ok_or(Error::NoShard(shard))?).map_err(garbled)
        };
        let mut answers: Vec<_> = errands.into_iter().map(finish).collect::<Result<_>>()?;
        own.into_iter().for_each(|(at, answer)| answers.insert(at, answer));
        Ok(answers)
    }

    pub(in crate::engine) fn ask_every_shard<Q: Question>(
        &self,
        question: &Q,
    ) -> Result<Vec<Q::Answer>> {
        self.ask::<Q>(self.shard.all().map(|shard| (shard, question)))
    }

    pub(in crate::engine) fn ask_other_shards<Q: Question>(
        &self,
        question: &Q,
    ) -> Result<Vec<Q::Answer>> {
        self.ask::<Q>(self.shard.others().map(|shard| (shard, question)))
    }

    /// The answers of those other nodes that give one, of whatever shard.
    pub(in crate::engine) fn ask_other_nodes<Q: Question>(
        &self,
        question: &Q,
    ) -> Result<impl Iterator<Item = Q::Answer> + use<Q>> {
        let mut errands = Vec::new();
        if let Some(node) = &self.node {
            node.look_for_others()?;
            errands
                .extend(node.others().into_iter().map(|id| self.send(Target::Node(id), question)));
        }
        Ok(errands.into_iter().filter_map(|it| postcard::from_bytes(&it.finish().ok()??).ok()))
    }
}

impl Engine {
    /// Whether a caller's message is worth reading.
    pub fn is_node_pass(&self, pass: &[u8]) -> bool {
        // Hashes compare in constant time.
        self.node
            .as_ref()
            .is_some_and(|node| blake3::hash(node.pass.as_bytes()) == blake3::hash(pass))
    }

    /// The sealed reply. `None` unless the message is from a holder of the master key.
    pub fn reply_to_node(&self, mut sealed: Vec<u8>) -> Option<Vec<u8>> {
        let (node, stamp) = (self.node.as_ref()?, errand::stamp(&sealed).to_vec());
        let reply = match self.answer_message(node.open_message(&mut sealed)?) {
            Ok(answer) => Reply::Answer(answer),
            Err(Error::ReplyTooLarge(limit)) => Reply::TooLarge(limit),
            Err(
                error @ (Error::Invalid(_)
                | Error::OtherFingerprint(_)
                | Error::NoSuchCollection
                | Error::Locked),
            ) => Reply::Refused(error.to_string()),
            Err(error) => Reply::Failed(error.to_string()),
        };
        Some(node.seal_reply(&reply, &stamp))
    }

    fn answer_message(&self, message: &[u8]) -> Result<Vec<u8>> {
        fn answer<Q: Question>(question: &[u8], collection: &Collection) -> Result<Vec<u8>> {
            let answer =
                postcard::from_bytes::<Q>(question).map_err(garbled)?.answer(collection)?;
            Ok(postcard::to_stdvec(&answer).expect("a vector takes any answer"))
        }
        let (heading, question) = postcard::take_from_bytes::<Heading>(message).map_err(garbled)?;
        let collection = &*self.collection_asked_about(&heading)?;
        match heading.topic {
            Topic::Search => answer::<Search>(question, collection),
            Topic::Standings => answer::<About<Standing>>(question, collection),
            Topic::Places => answer::<About<Option<Place>>>(question, collection),
            Topic::Scroll => answer::<Scrolled>(question, collection),
            Topic::Matching => answer::<Matching>(question, collection),
            Topic::Resemblances => answer::<Resemblances>(question, collection),
            Topic::Count => answer::<AskCount>(question, collection),
            Topic::Crowding => answer::<AskCrowding>(question, collection),
            Topic::HandOver => answer::<HandOver>(question, collection),
            Topic::LetGo => answer::<LetGo>(question, collection),
        }
    }

    fn collection_asked_about(&self, heading: &Heading) -> Result<Arc<Collection>> {
        let loaded = || {
            let collection = self.collections.read().get(heading.name).cloned();
            collection.filter(|it| it.manifest.id.0 == heading.collection)
        };
        if loaded().is_none() {
            self.catch_up(heading.name)?;
            self.unlock(
                heading.name,
                heading.owner_key.and_then(|it| Key::from_bytes(&it)).as_ref(),
            )?;
        }
        let collection = loaded().ok_or(Error::NoSuchCollection)?;
        let own = collection.shard;
        if heading.shard.is_some_and(|asked| asked != (own.number(), own.count())) {
            return Err(Error::Node(format!("the node at that address has shard {own}")));
        }
        collection.reach(heading.token).and(Ok(collection))
    }
}
