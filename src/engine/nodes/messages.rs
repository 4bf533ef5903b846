//! The questions that nodes ask each other about a collection, and how they are put.

use std::borrow::Borrow;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::errand::{Errand, Target};
use crate::engine::{Collection, Error, Result};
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
pub(super) struct Heading<'a> {
    pub topic: Topic,
    pub name: &'a str,
    pub collection: [u8; 16],
    /// The last commit that the asker has applied. The answer is of that moment or a later one.
    pub token: i64,
    /// The shard that must answer, as its number and their count.
    pub shard: Option<(u8, u8)>,
    pub owner_key: Option<[u8; 32]>,
}

pub(super) fn garbled<T>(_: T) -> Error {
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
