//! Durable storage of a collection's log. A store sees sealed rows and nothing of their meaning.
//!
//! The log only grows: a replacement or a deletion is one more row. Removing a key from sled
//! erases nothing and returns no space, so space and secrets are both reclaimed by writing the
//! live rows to a successor store and destroying the old one.

mod data_dir;
mod files;
mod memory;
mod parcels;
mod postgres;
mod shard;
mod sled_log;
mod sled_store;
#[cfg(test)]
mod tests;

use std::io;
use std::ops::Range;
use std::sync::Arc;

pub use data_dir::DataDir;
pub use memory::MemoryStore;
pub use postgres::{
    Database, DatabaseUrl, LAPSE, Listed, Lock, News, NodeId, NodeRow, PostgresStore, Tip, Watch,
};
pub use shard::Shard;

use crate::privacy::{CollectionId, Partition, Sealed};
use crate::threads;

pub type RowNumber = u64;

/// Where an item's row is.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct Address {
    pub partition: Partition,
    pub row: RowNumber,
}

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the disk is too full; free some space on it")]
    Full,
    #[error("{0}")]
    Io(io::Error),
    #[error("stored data is damaged: {0}")]
    Damaged(String),
    #[error("writing has stopped after a disk error, and resumes when the store reopens")]
    Failed,
    #[error("another write came between; nothing was changed")]
    Behind,
    #[error("another server is using this data folder")]
    InUse,
    #[error("the collection was dropped")]
    Closed,
    #[error("the database is out of reach: {0}")]
    Unreachable(String),
    #[error("the database refused: {0}")]
    Refused(String),
    #[error(
        "the database was lost while it committed, so this write is stored whole or not at all; \
         send it again with if_exists \"skip\", or read it back"
    )]
    Unsure,
    #[error("another node is taking long over a write or a purge; nothing was changed")]
    Busy,
    #[error("another node purged or dropped the collection meanwhile")]
    Outdated,
    #[error("another node has just given a collection that name")]
    NameTaken,
}

impl From<io::Error> for StoreError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::Full,
            _ => Self::Io(error),
        }
    }
}

pub type Result<T> = std::result::Result<T, StoreError>;

/// What a store knows of its log.
#[derive(Debug, Clone, Copy, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Extent {
    /// The number that the next row will have.
    pub head: RowNumber,
    /// How many rows there are. A purge keeps numbers, so this can be less than `head`.
    pub rows: u64,
    /// The disk may still hold rows of a write that never committed.
    pub has_debris: bool,
}

/// Where collections are kept: a data folder, or a database.
pub trait Repository: Send + Sync {
    /// For messages.
    fn place(&self) -> String;

    /// `None` where it cannot tell.
    fn free_bytes(&self) -> Option<u64> {
        None
    }

    /// The collections that exist. Reading them changes nothing.
    fn collections(&self) -> Result<Vec<Arc<dyn StoredCollection>>>;

    /// Finishes the creations, purges and drops that a crash cut short.
    fn clear_leftovers(&self) -> Result<()>;

    /// An empty collection, which counts as left over unless it is [published](Store::publish).
    fn create(&self, id: CollectionId, name: &str, manifest: &[u8]) -> Result<Arc<dyn Store>>;
}

/// A collection that need not be open.
pub trait StoredCollection: Send + Sync {
    /// For messages.
    fn place(&self) -> String;

    fn id(&self) -> CollectionId;

    /// Kept apart from the manifest, in case that is damaged.
    fn name(&self) -> Option<String>;

    fn manifest(&self) -> Result<Vec<u8>>;

    /// Replaces the manifest in one step, and erases every older copy of its keys.
    fn replace_manifest(&self, manifest: &[u8]) -> Result<()>;

    /// Opens the current generation.
    fn open(&self) -> Result<Arc<dyn Store>>;

    /// Lends `look` the collection in a form that it can open without changing what is stored.
    fn inspect(&self, look: &mut dyn FnMut(&dyn StoredCollection)) -> Result<()>;

    /// Erases a collection that is not open.
    fn erase(&self) -> Result<()>;
}

/// One generation of one collection's log.
pub trait Store: Send + Sync {
    /// The store as one that other nodes write to as well, if it is.
    fn shared(&self) -> Option<&PostgresStore> {
        None
    }

    fn extent(&self) -> Extent;

    /// Appends `rows`, all or none, and moves the head to the end of `span`. They are durable
    /// when this returns. Their numbers ascend within `span`, which must start at the head.
    fn commit(&self, span: Range<RowNumber>, rows: &[(RowNumber, Sealed)]) -> Result<()>;

    /// The first rows in `span`: about a megabyte, and none only if there are none.
    fn read(&self, span: Range<RowNumber>) -> Result<Vec<(RowNumber, Vec<u8>)>>;

    /// The rows at `addresses`, in that order. Each must exist.
    fn fetch(&self, addresses: &[Address]) -> Result<Vec<Vec<u8>>> {
        // Neighbours lie together, and a page of a scroll is mostly neighbours.
        let runs = Vec::from_iter(addresses.chunk_by(|a, b| a.row + 1 == b.row));
        let read_run = |run: &&[Address]| {
            let (mut left, mut rows) = (run[0].row..run[0].row + run.len() as u64, Vec::new());
            while !left.is_empty() {
                let read = self.read(left.clone())?;
                if read.last().is_none_or(|(last, _)| last + 1 != left.start + read.len() as u64) {
                    return Err(StoreError::Damaged(format!("a row of {left:?} is missing")));
                }
                left.start += read.len() as u64;
                rows.extend(read.into_iter().map(|(_, bytes)| bytes));
            }
            Ok(rows)
        };
        let read = threads::map(&runs, RUNS_PER_THREAD, read_run);
        Ok(read.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    /// Replaces the index's checkpoint, durably.
    fn save_checkpoint(&self, checkpoint: &Sealed) -> Result<()>;

    fn load_checkpoint(&self) -> Result<Option<Vec<u8>>>;

    /// Refuses to add `bytes` if that would leave no room for a purge.
    fn check_room(&self, _bytes: u64) -> Result<()> {
        Ok(())
    }

    fn disk_bytes(&self) -> u64;

    /// Whether a disk error has stopped writes until [`Store::reopen`].
    fn has_failed(&self) -> bool {
        false
    }

    /// Acts as if a disk error had happened, where a commit cannot tell that for itself.
    fn stop_writes(&self) {}

    fn reopen(&self) -> Result<()> {
        Ok(())
    }

    /// Makes a new collection one that a restart opens.
    fn publish(&self) -> Result<()>;

    /// An empty next generation. A restart ignores it until it is promoted.
    fn successor(&self, manifest: &[u8]) -> Result<Arc<dyn Store>>;

    /// Makes this the generation that a restart opens.
    fn promote(&self) -> Result<()>;

    /// Overwrites the other generations, which must be closed. This one must be the promoted one.
    fn erase_others(&self) -> Result<()>;

    fn close(&self) -> Result<()>;

    /// Closes this generation and erases the whole collection, its keys first. A database's rows are
    /// left over.
    fn erase_collection(&self) -> Result<()>;
}

/// How much [`Store::read`] returns at a time.
const READ_BYTES: usize = 1 << 20;
/// Fewer scattered reads take less time than starting a thread for them.
const RUNS_PER_THREAD: usize = 16;
