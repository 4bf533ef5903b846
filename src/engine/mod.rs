//! Collections: their catalog, write path, search and upkeep. It is synchronous and knows nothing
//! of HTTP, so it also serves as a library.

mod api_keys;
mod archive;
mod catalog;
mod collection;
mod comparison;
mod error;
mod jobs;
mod nodes;
mod read;
mod snapshot;
mod state;
mod system;
mod upkeep;
mod write;

pub use api_keys::{ApiKey, SECRET_PREFIX};
pub use catalog::key_rotation::rotate_master_key;
pub use catalog::loading::{Damaged, Storage};
pub use catalog::manifest::FORMAT;
pub use catalog::master_key::MasterKeyFile;
pub use catalog::verify::{Verdict, verify};
pub use catalog::{Engine, Options};
pub use collection::{Collection, Statistics};
pub use error::{Error, OpenError};
pub use jobs::cluster::{ClusterResult, ClusterRow};
pub use jobs::dedup::{Dedup, DedupResult, DedupRow};
pub use jobs::link::{LinkResult, LinkRow};
pub use jobs::output::JobOutput;
pub use jobs::record::{Job, JobState};
pub use nodes::{Courier, NodeOptions};
pub use read::Page;
pub use read::explain::{Explanation, Listing, Overlap};
pub use read::overview::Count;
pub use snapshot::SnapshotReader;
pub use write::screen::Duplicate;
pub use write::{StagedUpsert, Written};

pub type Result<T> = std::result::Result<T, Error>;
