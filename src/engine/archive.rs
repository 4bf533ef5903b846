//! The server's own records: API keys, jobs with their output, and published audits.
//!
//! They are the payloads of a hidden encrypted collection, and so are durable, sealed, purged and
//! re-wrapped like any other. It is made on first need, and a database gives every
//! node the whole of it, whatever its shard.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Collection, Engine, Error, Result};
use crate::model::{CollectionName, Content, Id, IfExists, Item, Payload, Record};
use crate::store::{Lock, StoreError};

#[derive(Clone)]
pub(super) struct Archive(pub Arc<Collection>);

impl Engine {
    pub(super) fn archive(&self) -> Option<Archive> {
        self.collections.read().get(CollectionName::ARCHIVE).cloned().map(Archive)
    }

    pub(super) fn archive_or_new(&self) -> Result<Archive> {
        self.archive().map_or_else(|| self.create_archive().map(Archive), Ok)
    }
}

impl Archive {
    pub fn put(&self, key: &str, value: &impl Serialize) -> Result<()> {
        let payload = Payload::new(&serde_json::to_string(value).expect("a record is JSON"))?;
        let record = Record {
            id: Id::new(key)?,
            content: Content::Set(vec!["".into()]),
            payload: Some(payload),
        };
        self.0.upsert(vec![record], IfExists::Replace).map(drop)
    }

    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        Ok(self.records(Id::new(key).ok().as_slice())?.pop())
    }

    pub fn has(&self, key: &str) -> bool {
        Id::new(key).is_ok_and(|id| self.0.peek(|state| state.items.find(&id).is_some()))
    }

    /// Those of `keys` that exist.
    pub fn records<T: DeserializeOwned>(&self, keys: &[Id]) -> Result<Vec<T>> {
        let parse = |item: Item| {
            serde_json::from_str(item.payload.as_ref().map_or("", Payload::as_json))
                .map_err(|_| Error::damaged("a record of the server's own is unreadable"))
        };
        self.0.get(keys)?.into_iter().map(parse).collect()
    }

    /// Keeps other nodes from changing the records of jobs, and takes in what they have changed.
    pub fn lock_jobs(&self) -> Result<Option<Lock>> {
        let Some(node) = &self.0.node else { return Ok(None) };
        loop {
            match node.database.lock_jobs() {
                // Storing a large job's output takes a while.
                Err(StoreError::Busy) => {}
                lock => {
                    return lock
                        .map_err(Error::from)
                        .and_then(|it| self.0.catch_up().and(Ok(Some(it))));
                }
            }
        }
    }

    /// Oldest first.
    pub fn keys(&self, prefix: &str) -> Vec<Id> {
        let state = self.0.state.read();
        let ids = state.items.from(0).map(|slot| state.items.id(slot));
        ids.filter(|id| id.as_str().starts_with(prefix)).cloned().collect()
    }

    /// The records whose keys start with `prefix`, oldest first.
    pub fn all<T: DeserializeOwned>(&self, prefix: &str) -> Result<Vec<T>> {
        self.records(&self.keys(prefix))
    }

    /// Removes at once the records whose keys start with any of `prefixes`, and counts them.
    pub fn remove(&self, prefixes: &[&str]) -> Result<usize> {
        let keys = Vec::from_iter(prefixes.iter().flat_map(|prefix| self.keys(prefix)));
        if keys.is_empty() { Ok(0) } else { self.0.delete(keys) }
    }
}
