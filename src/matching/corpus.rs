//! The sketches that a job compares.

use super::sets::Sets;
use crate::kernel::Slab;
use crate::model::{Kind, Settings};
use crate::privacy::{Guard, Mechanism, Probe, Sketch, SymbolMechanism, SymbolSketch};

pub struct Corpus<'a> {
    pub(super) settings: &'a Settings,
    pub(super) guard: &'a Guard,
    pub(super) held: Held,
    count: usize,
}

#[expect(clippy::large_enum_variant, reason = "there is one for each job")]
pub(super) enum Held {
    Sets(Sets),
    Vectors(Slab<f32>),
    /// Packed, with the bits in a symbol.
    Symbols(Slab<u8>, u8),
}

impl<'a> Corpus<'a> {
    pub fn new(settings: &'a Settings, guard: &'a Guard) -> Self {
        let held = match (settings.kind(), guard.mechanism()) {
            (Kind::Vector { .. }, _) => Held::Vectors(Slab::default()),
            (_, Some(Mechanism::Symbols(it))) => {
                Held::Symbols(Slab::default(), it.bits_per_symbol() as u8)
            }
            (Kind::Set(set), _) => Held::Sets(Sets::new(set.keep)),
        };
        Self { settings, guard, held, count: 0 }
    }

    /// Gives a sketch the next number. It must have been released under these settings.
    pub fn push(&mut self, sketch: Sketch) {
        match (&mut self.held, sketch) {
            (Held::Sets(sets), Sketch::Set(sketch)) => sets.push(sketch),
            (Held::Vectors(held), Sketch::Vector(values)) => held.extend(values),
            (Held::Symbols(held, _), Sketch::Symbols(sketch)) => held.extend(&sketch.packed()),
            _ => panic!("a sketch of other settings than the corpus's"),
        }
        self.count += 1;
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// A record's elements, where they are kept.
    pub fn size(&self, record: usize) -> Option<usize> {
        if let Held::Sets(sets) = &self.held { sets.size(record as u32) } else { None }
    }

    /// Empty unless the corpus holds vectors.
    pub(super) fn vector(&self, record: u32) -> &[f32] {
        if let Held::Vectors(held) = &self.held { self.part(held, record) } else { &[] }
    }

    /// Lends a record's sketch, for any corpus but one of [`Sets`].
    pub(super) fn with_sketch<T>(&self, record: u32, take: impl FnOnce(Sketch) -> T) -> T {
        match self.symbols(record) {
            Some(symbols) => take(Sketch::Symbols(&symbols)),
            None => take(Sketch::Vector(self.vector(record))),
        }
    }

    /// The same for several.
    pub(super) fn with_sketches(&self, records: &[u32], take: impl FnOnce(&[Sketch])) {
        let symbols = Vec::from_iter(records.iter().map(|&record| self.symbols(record)));
        take(&Vec::from_iter(records.iter().zip(&symbols).map(|(&record, symbols)| {
            symbols.as_ref().map_or(Sketch::Vector(self.vector(record)), Sketch::Symbols)
        })));
    }

    fn symbols(&self, record: u32) -> Option<SymbolSketch> {
        let Held::Symbols(held, bits) = &self.held else { return None };
        Some(SymbolSketch::unpacked(self.part(held, record), *bits).expect("it was packed here"))
    }

    /// Under randomized response, two records' score from their sketches alone. An index's leans
    /// on the other records, which is no ground to remove one.
    pub(super) fn pair_score(&self, record: u32, other: u32) -> Option<f32> {
        let Some(Mechanism::Symbols(SymbolMechanism::Response(noise))) = self.guard.mechanism()
        else {
            return None;
        };
        self.with_sketch(record, |ours| {
            self.with_sketch(other, |theirs| match (self.guard.probe_sketch(ours), theirs) {
                (Probe::Symbols(probe), Sketch::Symbols(it)) => Some(noise.pair_score(&probe, it)),
                _ => None,
            })
        })
    }

    /// Whether two vectors, or two sketches of symbols, are the same.
    pub(super) fn are_identical(&self, a: u32, b: u32) -> bool {
        match &self.held {
            Held::Symbols(held, _) => self.part(held, a) == self.part(held, b),
            _ => self.vector(a) == self.vector(b),
        }
    }

    fn part<'h, T>(&self, held: &'h [T], record: u32) -> &'h [T] {
        let length = held.len() / self.count;
        &held[record as usize * length..][..length]
    }
}
