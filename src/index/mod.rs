//! The in-memory indexes. They see only what a guard released.
//!
//! A record's place in an index is its slot. Slots are handed out in order and never reused: a
//! replaced or deleted record leaves a dead slot until the index is next rebuilt. Whether a slot
//! is alive is the [`Scope`]'s business, so a batch can be added in pieces and shown at once.

mod best;
mod bitset;
mod filter;
mod scope;
mod set;
mod sizes;
mod symbols;
mod vector;

pub use bitset::Bitset;
pub use filter::{Column, FieldValues, FilterIndex};
pub use scope::Scope;
pub use set::{LookupKind, Records as SetRecords, similarity};
pub use vector::{Checkpoint, Denoiser, exact_score, score_of_products};

use self::set::SetIndex;
use self::symbols::SymbolIndex;
use self::vector::{Frame, VectorIndex};
use crate::model::{Kind, Query, Settings};
use crate::privacy::{Guard, Mechanism, Probe, Sketch};

pub type Slot = u32;

/// A search's result, best first.
#[derive(Default)]
pub struct Found {
    pub hits: Vec<(Slot, f32)>,
    pub truncated: bool,
    /// How many records were compared with the query, by sketch or in full.
    pub candidates: usize,
}

impl Found {
    /// With a threshold, a search looks for one hit more than it may return, to learn if it exists.
    fn limit(query: &Query) -> usize {
        query.most_hits() + usize::from(query.threshold.is_some())
    }

    fn new(mut hits: Vec<(Slot, f32)>, query: &Query, candidates: usize) -> Self {
        let truncated = query.threshold.is_some() && hits.len() > query.most_hits();
        hits.truncate(query.most_hits());
        Self { hits, truncated, candidates }
    }
}

/// The slow part of adding records, done while queries still run.
pub struct Staged(Option<vector::Batch>);

#[expect(clippy::large_enum_variant, reason = "there is one for each collection")]
pub enum Index {
    Vectors(VectorIndex),
    Sets(SetIndex),
    Symbols(SymbolIndex),
}

impl Index {
    /// An empty index. One for vectors starts untrained, centred on the origin.
    pub fn new(settings: &Settings, guard: &Guard) -> Self {
        match (settings.kind(), guard.mechanism()) {
            (&Kind::Vector { dim, metric }, mechanism) => {
                let noise = if let Some(Mechanism::Gaussian(noise)) = mechanism {
                    Some(noise)
                } else {
                    None
                };
                let frame = Frame::new(metric, guard.rotation(dim), noise);
                Self::Vectors(VectorIndex::new(frame, settings.classic()))
            }
            (Kind::Set(_), Some(Mechanism::Symbols(mechanism))) => {
                Self::Symbols(SymbolIndex::new(mechanism))
            }
            (Kind::Set(settings), _) => Self::Sets(SetIndex::new(settings)),
        }
    }

    pub fn stage(&self, sketches: &[Sketch]) -> Staged {
        let Self::Vectors(index) = self else { return Staged(None) };
        Staged(Some(index.stage(sketches.iter().map(|sketch| match sketch {
            Sketch::Vector(values) => *values,
            _ => mismatch(),
        }))))
    }

    /// Gives each sketch the next slot.
    pub fn append(&mut self, sketches: &[Sketch], staged: Staged) {
        match self {
            Self::Vectors(index) => index.append(&staged.0.unwrap_or_else(|| mismatch())),
            Self::Sets(index) => index.append(sketches.iter().map(|sketch| match sketch {
                Sketch::Set(sketch) => *sketch,
                _ => mismatch(),
            })),
            Self::Symbols(index) => {
                index.append(&Vec::from_iter(sketches.iter().map(|sketch| match sketch {
                    Sketch::Symbols(sketch) => *sketch,
                    _ => mismatch(),
                })))
            }
        }
    }

    pub fn remove(&mut self, slot: Slot) {
        match self {
            Self::Vectors(index) => index.remove(slot),
            Self::Sets(_) => {}
            Self::Symbols(index) => index.remove(slot),
        }
    }

    /// `original` reads a stored vector, for the rare hit that memory cannot settle.
    pub fn search<E>(
        &self,
        probe: &Probe,
        query: &Query,
        scope: &Scope,
        original: impl Fn(Slot) -> Result<Vec<f32>, E>,
    ) -> Result<Found, E> {
        match (self, probe) {
            (Self::Vectors(index), Probe::Vector(probe)) => {
                index.search(probe, query, scope, original)
            }
            (Self::Sets(index), Probe::Set(probe)) => Ok(index.search(probe, query, scope)),
            (Self::Symbols(index), Probe::Symbols(probe)) => Ok(index.search(probe, query, scope)),
            _ => mismatch(),
        }
    }

    /// About how many nanoseconds `query` could take.
    pub fn cost(&self, query: &Query, alive: usize) -> f32 {
        match self {
            Self::Vectors(index) => index.cost(query, alive),
            Self::Sets(index) => index.cost(query),
            Self::Symbols(index) => index.cost(),
        }
    }

    /// The entries in the fullest bucket. Lossy set sketches have no buckets.
    pub fn largest_bucket(&self) -> Option<usize> {
        match self {
            Self::Vectors(index) => Some(index.largest_bucket()),
            Self::Sets(index) => Some(index.largest_bucket()),
            Self::Symbols(_) => None,
        }
    }

    pub fn memory_bytes(&self) -> usize {
        match self {
            Self::Vectors(index) => index.memory_bytes(),
            Self::Sets(index) => index.memory_bytes(),
            Self::Symbols(index) => index.memory_bytes(),
        }
    }
}

fn mismatch() -> ! {
    unreachable!("a collection's guard and its index come from the same settings")
}
