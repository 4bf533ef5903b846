//! Compares whole collections: deduplication, linkage and clustering.
//!
//! It works on a [`Corpus`] of released sketches, and knows records only by their number there.

mod bands;
mod cluster;
mod corpus;
mod dedup;
mod dedup_sets;
mod histogram;
mod keep;
mod link;
mod sets;
mod targets;
#[cfg(test)]
mod tests;

pub use cluster::{Clustering, Cut, Linkage, Merge, cluster};
pub use corpus::Corpus;
pub use dedup::{Dropped, Duplicates, Grouping, Rule, dedup};
pub use histogram::HistogramBin;
pub use keep::{Preference, Ranking};
pub use link::{Links, Pair, link};

type Result<T> = std::result::Result<T, crate::model::Halt>;
