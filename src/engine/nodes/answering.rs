//! Answers other nodes' messages.

use std::sync::Arc;

use super::errand::{self, Reply};
use super::messages::{Heading, Question, Topic, garbled};
use crate::crypto::Key;
use crate::engine::comparison::HandOver;
use crate::engine::read::AskPage;
use crate::engine::read::facts::{About, Place, Standing};
use crate::engine::read::overview::{AskCount, AskCrowding};
use crate::engine::read::sharded_search::Search;
use crate::engine::upkeep::rebuild::LetGo;
use crate::engine::write::AskIds;
use crate::engine::write::screen::Resemblances;
use crate::engine::{Collection, Engine, Error, Result};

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
            Topic::Scroll => answer::<AskPage>(question, collection),
            Topic::Matching => answer::<AskIds>(question, collection),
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
