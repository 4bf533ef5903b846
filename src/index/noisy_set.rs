//! Noisy set sketches. Noise breaks banding, so a query scans them all, but it reads only its own
//! bins: the bits are stored by bin, for tiles of 512 records.

use super::best::Best;
use super::{Found, Scope, Slot};
use crate::kernel::count::{self, MOST_PER_PASS, Plane};
use crate::kernel::{self, Floats, Line, Slab};
use crate::model::Query;
use crate::privacy::{NoisySet, Population, RandomizedResponse, SymbolProbe};

const TILE: usize = 512;

pub struct NoisySetIndex {
    noise: RandomizedResponse,
    /// For each tile, for each bin, a plane for each bit of a symbol.
    planes: Slab<Plane>,
    /// Each sketch's count of nonzero bins.
    nonzero: Vec<f32>,
    population: Population,
    saturated: usize,
}

impl NoisySetIndex {
    pub fn new(noise: RandomizedResponse) -> Self {
        let population = Population::default();
        Self { noise, planes: Slab::default(), nonzero: Vec::new(), population, saturated: 0 }
    }

    fn planes_per_tile(&self) -> usize {
        self.noise.bins() * self.noise.bits_per_symbol()
    }

    pub fn push(&mut self, sketch: &NoisySet) {
        let (slot, per_tile, depth) =
            (self.nonzero.len(), self.planes_per_tile(), self.noise.bits_per_symbol());
        if slot.is_multiple_of(TILE) {
            self.planes.grow(per_tile);
        }
        let tile = &mut self.planes[slot / TILE * per_tile..];
        for (planes, symbol) in tile.chunks_exact_mut(depth).zip(sketch.symbols()) {
            for (bit, plane) in planes.iter_mut().enumerate() {
                plane[slot % TILE / 64] |= u64::from(symbol >> bit & 1) << (slot % 64);
            }
        }
        let nonzero = sketch.symbols().iter().filter(|&&symbol| symbol != 0).count() as f32;
        self.nonzero.push(nonzero);
        self.population.add(nonzero, 1.0);
        self.saturated += usize::from(self.is_saturated(nonzero));
    }

    pub fn remove(&mut self, slot: Slot) {
        let nonzero = self.nonzero[slot as usize];
        self.population.add(nonzero, -1.0);
        self.saturated -= usize::from(self.is_saturated(nonzero));
    }

    /// With most bins occupied, a sketch matches other full ones whatever they hold.
    fn is_saturated(&self, nonzero: f32) -> bool {
        self.noise.occupied(nonzero.into()) > 0.75 * self.noise.bins() as f64
    }

    pub fn saturated(&self) -> usize {
        self.saturated
    }

    pub fn search(&self, probe: &SymbolProbe, query: &Query, scope: &Scope) -> Found {
        let score = self.noise.scorer(probe, &self.population);
        // A negative estimate is shown as 0, so it meets a threshold of 0.
        let lowest = if query.threshold == Some(0.0) { 0.0 } else { f32::MIN };
        let mut best = Best::new(query, f32::MIN);
        let tiles = self.planes.chunks_exact(self.planes_per_tile()).zip(self.nonzero.chunks(TILE));
        for (first, (tile, nonzero)) in (0..).step_by(TILE).zip(tiles) {
            let (mut counters, mut matches) = ([Line::ZERO; 8], [Floats::ZERO; TILE / 16]);
            for bins in probe.bins.chunks(MOST_PER_PASS) {
                count::add_symbols(&mut counters, tile, self.noise.bits_per_symbol(), bins);
                count::drain(&mut counters, &mut matches);
            }
            let scores = &mut kernel::flat_mut(&mut matches)[..nonzero.len()];
            kernel::vectorized(
                #[inline(always)]
                || {
                    for (value, &nonzero) in scores.iter_mut().zip(nonzero) {
                        *value = score(*value, nonzero).max(lowest);
                    }
                },
            );
            for (slot, &score) in (first..).zip(&*scores) {
                if best.wants(score, slot, slot) && scope.allows(slot) {
                    best.keep(score, slot, slot);
                }
            }
        }
        best.finish(query, scope.alive_count)
    }

    pub fn memory_bytes(&self) -> usize {
        self.planes.memory_bytes() + size_of_val(&self.nonzero[..])
    }
}
