//! The one way from a raw record to the store and the index.
//!
//! A collection's [`Guard`] turns a record into a [`Release`], which is all that an index sees,
//! and seals [`Entry`] values into the only rows that a store accepts.

mod entry;
mod gaussian;
mod guard;
mod keys;
mod ledger;
mod noise_source;
mod population;
mod release;
mod response;
mod sealing;
#[cfg(test)]
mod tests;

pub use entry::{Entry, Version};
pub use gaussian::{GaussianMechanism, NoisyVector};
pub use guard::{Guard, Mechanism};
pub use keys::{CollectionId, CollectionKeys};
pub use ledger::{Ledger, LedgerKey};
pub use population::Population;
pub use release::{Probe, Release, Sketch, VectorProbe};
pub use response::{NoisySet, RandomizedResponse, SymbolProbe};
pub use sealing::{Place, Sealed, Sealer, Unreadable};
