use std::path::PathBuf;
use std::sync::Arc;

use crate::crypto::KeyFileError;
use crate::memory::Shortage;
use crate::model::{Halt, Invalid, limits};
use crate::privacy::Unreadable;
use crate::store::{Shard, StoreError};

/// Why a call failed. No variant holds content, an id or a key.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("there is no such collection; create it with PUT /v1/collections/NAME")]
    NoSuchCollection,
    #[error("no item has that id")]
    NoSuchItem,
    /// A query names an item that is not stored. In a batch, the query is named by its place.
    #[error("no item has the id to search with")]
    NoSuchSubject(Option<usize>),
    #[error("the collection exists with other settings; drop it first, or choose another name")]
    OtherSettings,
    #[error(
        "the collection that sketch_like names has another kind, mode, sketch setting, sketched_by \
         or key_custody; make them the same, or leave the sketch settings out to copy them"
    )]
    NotAlike,
    /// In a batch, the sketch is named by its list and its place there.
    #[error(
        "the sketch was made with another secret, or for other settings, than this collection's"
    )]
    OtherFingerprint(Option<(&'static str, usize)>),
    #[error("this collection's owner holds its key; send it in the Nearveil-Collection-Key header")]
    Locked,
    #[error("that is not this collection's key, or its key_custody is not \"owner\"")]
    WrongOwnerKey,
    #[error("there is no such job; only the newest {} are kept", limits::KEPT_JOBS)]
    NoSuchJob,
    #[error("a job has rows only once it is done")]
    JobNotDone,
    #[error("the two collections' sketches cannot be compared: {0}")]
    NotComparable(&'static str),
    #[error("{} jobs are running or waiting; try again when one has ended", limits::LIVE_JOBS)]
    TooManyJobs,
    #[error("the collection that publish_to names has other settings than those to audit")]
    AuditOfOtherSettings,
    #[error("there are already {} collections; drop one first", limits::COLLECTIONS)]
    TooManyCollections,
    /// The item is named by its place in the batch.
    #[error("an item has that id already, and if_exists is \"fail\"; nothing was stored")]
    ItemExists(usize),
    #[error(
        "this id has had all its max_releases, and fresh noise would average out; nothing was \
         stored. With if_exists \"skip\" such items are passed over"
    )]
    BudgetExhausted(usize),
    #[error("the reply would pass the limit of {0}; ask for less at a time")]
    ReplyTooLarge(String),
    #[error("the server is shutting down, or the collection is being dropped")]
    Stopping,
    #[error("this collection was created without the setting compare")]
    NoComparisons,
    /// The item is named by its place in the offer, here and in the next.
    #[error("no item has the id to compare with")]
    NoSuchCompared(usize),
    #[error("that item's budget for comparisons is spent; no item was charged")]
    ComparisonsSpent(usize),
    #[error("there is no such session: it was used already, or has expired; start again")]
    NoSuchSession,
    #[error("{} comparisons are in progress; try again", limits::COMPARISON_SESSIONS)]
    TooManySessions,
    #[error("there is no such API key")]
    NoSuchApiKey,
    #[error("a collection has that name; drop it first, or restore under another")]
    NameTaken,
    #[error("this is not a whole snapshot: {0}")]
    BadSnapshot(&'static str),
    #[error(
        "the snapshot was taken under another master key; send that one in the \
         Nearveil-Snapshot-Key header"
    )]
    ForeignSnapshot,
    #[error("no node of shard {0} answers; start one with --shard {0}")]
    NoShard(Shard),
    #[error("another node failed: {0}")]
    Node(String),
    #[error(transparent)]
    Memory(#[from] Shortage),
    #[error(transparent)]
    MasterKey(Arc<KeyFileError>),
    #[error(transparent)]
    Store(Arc<StoreError>),
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Closed => Self::NoSuchCollection,
            StoreError::NameTaken => Self::NameTaken,
            error => Self::Store(Arc::new(error)),
        }
    }
}

impl From<Halt> for Error {
    fn from(halt: Halt) -> Self {
        match halt {
            Halt::Invalid(invalid) => invalid.into(),
            Halt::Cancelled => Self::Stopping,
        }
    }
}

impl From<Unreadable> for Error {
    fn from(error: Unreadable) -> Self {
        Self::damaged(error)
    }
}

impl Error {
    /// Says which entry of a batch is at fault.
    pub(super) fn at(self, list: &'static str, at: usize) -> Self {
        match self {
            Self::Invalid(invalid) => invalid.at(list, at).into(),
            Self::NoSuchSubject(_) => Self::NoSuchSubject(Some(at)),
            Self::OtherFingerprint(_) => Self::OtherFingerprint(Some((list, at))),
            error => error,
        }
    }

    /// Undoes [`at`](Self::at), for a query that was run as a batch of one.
    pub(super) fn out_of_batch(self) -> Self {
        match self {
            Self::Invalid(Invalid { field, detail }) => {
                let field = field.strip_prefix("queries[0]").unwrap_or(&field);
                Invalid::new(field.trim_start_matches('.'), detail).into()
            }
            Self::NoSuchSubject(_) => Self::NoSuchSubject(None),
            Self::OtherFingerprint(_) => Self::OtherFingerprint(None),
            error => error,
        }
    }

    pub(super) fn is_outdated(&self) -> bool {
        matches!(self, Self::Store(error) if matches!(**error, StoreError::Outdated))
    }

    pub(super) fn is_busy(&self) -> bool {
        matches!(self, Self::Store(error) if matches!(**error, StoreError::Busy))
    }

    pub(super) fn damaged(how: impl ToString) -> Self {
        StoreError::Damaged(how.to_string()).into()
    }
}

/// Why the engine did not start.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("cannot use {0}: {1}")]
    Unusable(String, StoreError),
    #[error(transparent)]
    KeyFile(#[from] KeyFileError),
    #[error("the key file {0} is inside the data folder, so a copy of the data would hold its key")]
    KeyInsideData(PathBuf),
    #[error(
        "the stored data needs its master key, and {0} is missing; put it back, or name it with \
         --key-file"
    )]
    KeyMissing(PathBuf),
    #[error(
        "the master key {key} does not open the collection {name}: it is the wrong key, or a \
         rotation was cut short and needs the other one"
    )]
    WrongKey { key: PathBuf, name: String },
    #[error("the master key {0} is not the one that the database's other nodes have; copy theirs")]
    OtherNodesKey(PathBuf),
    #[error("nodes are using the database; stop them all first")]
    NodesRunning,
    #[error("{place} has storage format {found}, and this version reads {known}; upgrade nearveil")]
    NewerFormat { place: String, found: u32, known: u32 },
    #[error("the new key is the same as the old one; write another with `nearveil keygen FILE`")]
    SameKey,
    #[error("cannot open the collection in {0}: {1}")]
    Collection(String, Error),
}
