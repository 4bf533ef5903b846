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
    /// Each sketch's sum of the population's weights over those bins.
    weights: Vec<f32>,
    population: Population,
    saturated: usize,
}

impl NoisySetIndex {
    pub fn new(noise: RandomizedResponse) -> Self {
        Self {
            population: Population::fitted(&noise, &vec![0; noise.bins()], 0),
            noise,
            planes: Slab::default(),
            nonzero: Vec::new(),
            weights: Vec::new(),
            saturated: 0,
        }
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
        self.saturated += usize::from(self.is_saturated(nonzero));
        let weights = self.population.weights().iter().zip(sketch.symbols());
        let weight: u32 = weights.map(|(weight, &symbol)| weight * u32::from(symbol != 0)).sum();
        self.weights.push(weight as f32);
        self.population.add(weight as f32);
        if slot + 1 >= TILE && (slot + 1).is_power_of_two() {
            self.refit();
        }
    }

    /// Weighs the bins afresh, and then every sketch. The tiles must be full.
    fn refit(&mut self) {
        let (per_tile, depth) = (self.planes_per_tile(), self.noise.bits_per_symbol());
        let nonzero = |planes: &[Plane]| -> Plane {
            std::array::from_fn(|word| planes.iter().fold(0, |any, plane| any | plane[word]))
        };
        let mut counts = vec![0; self.noise.bins()];
        for tile in self.planes.chunks(per_tile) {
            for (count, planes) in counts.iter_mut().zip(tile.chunks(depth)) {
                *count += nonzero(planes).iter().map(|word| word.count_ones()).sum::<u32>();
            }
        }
        self.population = Population::fitted(&self.noise, &counts, self.weights.len());
        for (tile, weights) in self.planes.chunks(per_tile).zip(self.weights.chunks_mut(TILE)) {
            let mut sums = [[0; 32]; TILE / 32];
            for (&weight, planes) in self.population.weights().iter().zip(tile.chunks(depth)) {
                let words: [u32; TILE / 32] = bytemuck::cast(nonzero(planes));
                kernel::vectorized(
                    #[inline(always)]
                    || {
                        for (sums, word) in sums.iter_mut().zip(words) {
                            (0..32).for_each(|bit| sums[bit] += (word >> bit & 1) * weight);
                        }
                    },
                );
            }
            weights.iter_mut().zip(sums.as_flattened()).for_each(|(it, &sum)| *it = sum as f32);
        }
        self.weights.iter().for_each(|&weight| self.population.add(weight));
    }

    pub fn remove(&mut self, slot: Slot) {
        self.saturated -= usize::from(self.is_saturated(self.nonzero[slot as usize]));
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
                    let weights = &self.weights[first as usize..];
                    for ((value, &nonzero), &weight) in scores.iter_mut().zip(nonzero).zip(weights)
                    {
                        *value = score(*value, nonzero, weight).max(lowest);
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
        self.planes.memory_bytes() + 2 * size_of_val(&self.nonzero[..])
    }
}
