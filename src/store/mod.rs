//! Durable storage of a collection's log. A store sees sealed rows and nothing of their meaning.
//!
//! The log only grows: a replacement or a deletion is one more row. Removing a key from sled
//! erases nothing and returns no space, so space and secrets are both reclaimed by writing the
//! live rows to a successor store and destroying the old one.

mod data_dir;
mod files;
mod memory;
mod parcels;
mod sled_log;
mod sled_store;
#[cfg(test)]
mod tests;

use std::io;
use std::ops::Range;
use std::sync::Arc;

pub use data_dir::{CollectionFolder, DataDir};
pub use memory::MemoryStore;

use crate::privacy::Sealed;

pub type RowNumber = u64;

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
    #[error("the log has rows that this writer has not seen")]
    Behind,
    #[error("another server is using this data folder")]
    InUse,
    #[error("the collection was dropped")]
    Closed,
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

/// One generation of one collection's log.
pub trait Store: Send + Sync {
    fn extent(&self) -> Extent;

    /// Appends `rows`, all or none, and moves the head to the end of `span`. They are durable
    /// when this returns. Their numbers ascend within `span`, which must start at the head.
    fn commit(&self, span: Range<RowNumber>, rows: &[(RowNumber, Sealed)]) -> Result<()>;

    /// The first rows in `span`: about a megabyte, and none only if there are none.
    fn read(&self, span: Range<RowNumber>) -> Result<Vec<(RowNumber, Vec<u8>)>>;

    /// Replaces the index's checkpoint, durably.
    fn save_checkpoint(&self, checkpoint: &Sealed) -> Result<()>;

    fn load_checkpoint(&self) -> Result<Option<Vec<u8>>>;

    /// Refuses to add `bytes` if that would leave no room for a purge.
    fn check_room(&self, bytes: u64) -> Result<()>;

    fn disk_bytes(&self) -> u64;

    /// Whether a disk error has stopped writes until [`Store::reopen`].
    fn has_failed(&self) -> bool;

    /// Acts as if a disk error had happened.
    fn stop_writes(&self);

    fn reopen(&self) -> Result<()>;

    /// Makes a new collection one that a restart opens.
    fn publish(&self) -> Result<()>;

    /// An empty next generation. A restart ignores it until it is promoted.
    fn successor(&self, manifest: &[u8]) -> Result<Arc<dyn Store>>;

    /// Makes this the generation that a restart opens.
    fn promote(&self) -> Result<()>;

    /// Overwrites the other generations, which must be closed. This one must be the promoted one.
    fn erase_others(&self) -> Result<()>;

    fn close(&self) -> Result<()>;

    /// Closes this generation and overwrites the whole collection, its keys first.
    fn erase_collection(&self) -> Result<()>;
}

/// How much [`Store::read`] returns at a time.
const READ_BYTES: usize = 1 << 20;
