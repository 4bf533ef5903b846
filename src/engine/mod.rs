//! Collections: their catalog, write path, search and upkeep. It is synchronous and knows nothing
//! of HTTP, so it also serves as a library.

mod api_keys;
mod archive;
mod audits;
mod catalog;
mod cluster;
mod collection;
mod comparison;
mod creation;
mod dedup;
mod error;
mod explain;
mod items;
mod job_erasure;
mod job_output;
mod jobs;
mod key_rotation;
mod link;
mod loading;
mod log;
mod manifest;
mod master_key;
mod plan;
mod read;
mod rebuild;
mod recovery;
mod roster;
mod screen;
mod search;
mod snapshot;
mod state;
mod survivors;
mod upkeep;
mod verify;
mod write;

pub use api_keys::{ApiKey, SECRET_PREFIX};
pub use catalog::{Engine, Options};
pub use cluster::{ClusterResult, ClusterRow};
pub use collection::{Collection, Statistics};
pub use dedup::{Dedup, DedupResult, DedupRow};
pub use error::{Error, OpenError};
pub use explain::{Explanation, Listing, Overlap};
pub use job_output::JobOutput;
pub use jobs::{Job, JobState};
pub use key_rotation::rotate_master_key;
pub use link::{LinkResult, LinkRow};
pub use loading::Damaged;
pub use manifest::FORMAT;
pub use master_key::MasterKeyFile;
pub use read::Page;
pub use screen::Duplicate;
pub use snapshot::SnapshotReader;
pub use verify::{Verdict, verify};
pub use write::Written;

pub type Result<T> = std::result::Result<T, Error>;
