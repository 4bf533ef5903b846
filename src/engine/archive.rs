//! The server's own records: jobs, and published audits.
//!
//! They are the payloads of a hidden encrypted collection, and so are durable, sealed, purged and
//! re-wrapped like any other. It is made on first need.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Collection, Engine, Error, Result};
use crate::model::{CollectionName, Content, Id, IfExists, Item, Payload, Record, limits};

fn parse<T: DeserializeOwned>(item: &Item) -> Result<T> {
    let json = item.payload.as_ref().map_or("", Payload::as_json);
    serde_json::from_str(json).map_err(|_| Error::damaged("a job's record is unreadable"))
}

impl Engine {
    fn archive(&self) -> Option<Arc<Collection>> {
        self.collections.read().get(CollectionName::ARCHIVE).cloned()
    }

    pub(super) fn file(&self, key: &str, value: &impl Serialize) -> Result<()> {
        let archive = self.archive().map_or_else(|| self.create_archive(), Ok)?;
        let payload = Payload::new(&serde_json::to_string(value).expect("a record is JSON"))?;
        let record = Record {
            id: Id::new(key)?,
            content: Content::Set(vec!["".into()]),
            payload: Some(payload),
        };
        archive.upsert(vec![record], IfExists::Replace).map(drop)
    }

    pub(super) fn filed<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let (Some(archive), Ok(id)) = (self.archive(), Id::new(key)) else { return Ok(None) };
        archive.get(&[id])?.first().map(parse).transpose()
    }

    /// The records whose keys start with `prefix`, oldest first.
    pub(super) fn all_filed<T: DeserializeOwned>(&self, prefix: &str) -> Result<Vec<T>> {
        let (mut records, mut cursor) = (Vec::new(), Some(0));
        while let Some((archive, from)) = self.archive().zip(cursor) {
            let page = archive.scroll(from, limits::BATCH, None)?;
            for item in page.items.iter().filter(|item| item.id.as_str().starts_with(prefix)) {
                records.push(parse(item)?);
            }
            cursor = page.next_cursor;
        }
        Ok(records)
    }

    pub(super) fn unfile(&self, key: &str) -> Result<()> {
        self.archive().map_or(Ok(()), |archive| archive.delete(vec![Id::new(key)?]).map(drop))
    }
}
