//! The server's own records: jobs with their output, and published audits.
//!
//! They are the payloads of a hidden encrypted collection, and so are durable, sealed, purged and
//! re-wrapped like any other. It is made on first need.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Collection, Engine, Error, Result};
use crate::model::{CollectionName, Content, Id, IfExists, Payload, Record};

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
        let Ok(id) = Id::new(key) else { return Ok(None) };
        let Some(item) = self.0.get(&[id])?.pop() else { return Ok(None) };
        serde_json::from_str(item.payload.as_ref().map_or("", Payload::as_json))
            .map_err(|_| Error::damaged("a record of the server's own is unreadable"))
    }

    /// Oldest first.
    fn keys(&self, prefix: &str) -> Vec<Id> {
        let state = self.0.state.read();
        let ids = state.items.from(0).map(|slot| state.items.id(slot));
        ids.filter(|id| id.as_str().starts_with(prefix)).cloned().collect()
    }

    /// The records whose keys start with `prefix`, oldest first.
    pub fn all<T: DeserializeOwned>(&self, prefix: &str) -> Result<Vec<T>> {
        self.keys(prefix).iter().filter_map(|key| self.get(key.as_str()).transpose()).collect()
    }

    /// Removes at once the records whose keys start with any of `prefixes`, and counts them.
    pub fn remove(&self, prefixes: &[&str]) -> Result<usize> {
        let keys = Vec::from_iter(prefixes.iter().flat_map(|prefix| self.keys(prefix)));
        if keys.is_empty() { Ok(0) } else { self.0.delete(keys) }
    }
}
