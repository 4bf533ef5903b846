//! The one way from a raw record to the store and the index.
//!
//! A collection's [`Guard`] turns a record into a [`Release`], which is all that an index sees.
//! Its [`Sealer`] turns [`Entry`] values into the only rows that a store accepts.

mod additive;
mod bins;
mod client;
mod count_noise;
mod entry;
mod false_matches;
mod gaussian;
mod guard;
mod keys;
mod ledger;
mod masked;
mod noise_source;
mod pipeline;
mod population;
mod release;
mod response;
mod sealing;
mod symbols;
#[cfg(test)]
mod tests;
mod vectors;
mod zcdp;

pub use additive::AdditiveNoise;
pub use client::{ClientSketcher, Fingerprint, is_record_sketch};
pub use count_noise::CountNoise;
pub use entry::{Entry, Version};
pub use false_matches::check_false_matches;
pub use gaussian::GaussianMechanism;
pub use guard::{Guard, Mechanism, Provenance};
pub use keys::{CollectionId, CollectionKeys};
pub use ledger::{Ledger, LedgerKey, PARTITIONS, Partition};
pub use masked::{MaskedMinHash, collision_chance};
pub use population::Population;
pub use release::{Probe, Release, Sketch, VectorProbe};
pub use response::RandomizedResponse;
pub use sealing::{OpenRow, Place, Sealed, Sealer, Unreadable};
pub use symbols::{SymbolMechanism, SymbolProbe, SymbolSketch};
pub use vectors::HiddenVector;
