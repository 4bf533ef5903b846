//! Compares whole collections: deduplication, linkage and clustering.
//!
//! It works on a [`Corpus`] of released sketches, and knows records only by their number there.

mod bands;
mod cluster;
mod connect;
mod corpus;
mod dedup;
mod dedup_sets;
mod histogram;
mod keep;
mod link;
mod products;
mod scan;
mod sets;
mod shortlist;
mod targets;
#[cfg(test)]
mod tests;

pub use cluster::{Clustering, Cut, Linkage, Merge, cluster};
pub use corpus::Corpus;
pub use dedup::{Dropped, Duplicates, Grouping, Rule, dedup};
pub use histogram::HistogramBin;
pub use keep::{Preference, Ranking};
pub use link::{Links, Pair, link};
pub use targets::RECALL;

type Result<T> = std::result::Result<T, crate::model::Halt>;
