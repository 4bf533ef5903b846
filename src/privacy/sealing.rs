//! Turns entries and checkpoints into the only bytes that a store accepts, and back.

use super::ledger::IdHasher;
use super::{CollectionId, CollectionKeys, Entry, Partition};
use crate::crypto::{self, Key};
use crate::model::Id;

/// Room for the tag and the salt.
const SEAL_BYTES: usize = 40;

/// Bytes that are fit to store. Only a [`Sealer`] makes them, and what a store gives back is a
/// plain vector, which never converts to this.
pub struct Sealed {
    bytes: Vec<u8>,
    partition: Option<Partition>,
}

impl Sealed {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// `None` for what belongs to the whole collection.
    pub fn partition(&self) -> Option<Partition> {
        self.partition
    }
}

/// Where in a collection a value belongs. It opens nowhere else.
#[derive(Debug, Clone, Copy)]
pub enum Place {
    Row(u64),
    Checkpoint,
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not what was stored there")]
pub struct Unreadable(pub Place);

/// A row with its seal taken off.
pub struct OpenRow {
    pub row: u64,
    pub stored_bytes: u32,
    bytes: Vec<u8>,
}

impl OpenRow {
    pub fn entry(&self) -> Result<Entry<'_>, Unreadable> {
        Entry::decode(&self.bytes).ok_or(Unreadable(Place::Row(self.row)))
    }
}

/// In mode `none` it has no key, and passes bytes through.
pub struct Sealer {
    collection: CollectionId,
    key: Option<Key>,
    ids: IdHasher,
}

impl Sealer {
    pub fn new(collection: CollectionId, keys: &CollectionKeys) -> Self {
        Self { collection, key: keys.sealing.clone(), ids: IdHasher::new(&keys.hash) }
    }

    /// For releases that nodes send each other. Unlike the sealing key, its key survives a purge.
    pub fn between_nodes(collection: CollectionId, keys: &CollectionKeys) -> Self {
        let key = Some(keys.hash.derive("nearveil 1 entries between nodes"));
        Self { key, ..Self::new(collection, keys) }
    }

    pub fn partition_of(&self, id: &Id) -> Partition {
        self.ids.key(id).partition()
    }

    /// All entries about one id have the same.
    pub fn partition(&self, entry: &Entry) -> Option<Partition> {
        match entry {
            Entry::Put(release, _) => Some(self.partition_of(release.id())),
            Entry::Delete { id, .. } => Some(self.partition_of(id)),
            Entry::Spent { key, .. } => Some(key.partition()),
            Entry::Fingerprint(_) => None,
        }
    }

    pub fn seal_entry(&self, row: u64, entry: &Entry) -> Sealed {
        let bytes = self.seal(Place::Row(row), entry.encode(SEAL_BYTES));
        Sealed { bytes, partition: self.partition(entry) }
    }

    pub fn open_row(&self, row: u64, mut stored: Vec<u8>) -> Result<OpenRow, Unreadable> {
        let stored_bytes = stored.len() as u32;
        let length = self.open(Place::Row(row), &mut stored)?.len();
        stored.truncate(length);
        Ok(OpenRow { row, stored_bytes, bytes: stored })
    }

    /// A checkpoint holds what an index derived from releases, so it needs only the seal.
    pub fn seal_checkpoint(&self, checkpoint: Vec<u8>) -> Sealed {
        Sealed { bytes: self.seal(Place::Checkpoint, checkpoint), partition: None }
    }

    pub fn open_checkpoint<'a>(&self, stored: &'a mut [u8]) -> Result<&'a [u8], Unreadable> {
        self.open(Place::Checkpoint, stored)
    }

    fn seal(&self, place: Place, mut bytes: Vec<u8>) -> Vec<u8> {
        if let Some(key) = &self.key {
            crypto::seal(key, &self.context(place), &mut bytes);
        }
        bytes
    }

    fn open<'a>(&self, place: Place, stored: &'a mut [u8]) -> Result<&'a [u8], Unreadable> {
        match &self.key {
            Some(key) => crypto::open(key, &self.context(place), stored).or(Err(Unreadable(place))),
            None => Ok(stored),
        }
    }

    /// The format, the kind of place, the row, the collection.
    fn context(&self, place: Place) -> [u8; 26] {
        let (kind, row) = match place {
            Place::Row(row) => (b'r', row),
            Place::Checkpoint => (b'c', 0),
        };
        let mut context = [0; 26];
        context[..2].copy_from_slice(&[1, kind]);
        context[2..10].copy_from_slice(&row.to_be_bytes());
        context[10..].copy_from_slice(&self.collection.0);
        context
    }
}
