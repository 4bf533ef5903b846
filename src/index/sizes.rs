//! What randomized response leaves of each sketch's size.

use super::Slot;
use super::symbols::TILE;
use crate::kernel::{self, count::Plane};
use crate::privacy::{Population, RandomizedResponse, SymbolSketch};

pub struct Sizes {
    noise: RandomizedResponse,
    /// Each sketch's count of nonzero bins.
    pub nonzero: Vec<f32>,
    /// Each sketch's sum of the population's weights over those bins.
    pub weights: Vec<f32>,
    pub population: Population,
    pub saturated: usize,
}

impl Sizes {
    pub fn new(noise: RandomizedResponse) -> Self {
        let population = Population::fitted(&noise, &vec![0; noise.bins()], 0);
        Self { noise, nonzero: Vec::new(), weights: Vec::new(), population, saturated: 0 }
    }

    /// `planes` are the index's, with the sketch already in them.
    pub fn push(&mut self, sketch: &SymbolSketch, planes: &[Plane]) {
        let (nonzero, weight) = (sketch.nonzero() as f32, self.population.weight(sketch));
        self.nonzero.push(nonzero);
        self.saturated += usize::from(self.noise.is_saturated(nonzero.into()));
        self.weights.push(weight);
        self.population.add(weight);
        if self.weights.len() >= TILE && self.weights.len().is_power_of_two() {
            self.refit(planes);
        }
    }

    /// Weighs the bins afresh, and then every sketch. The tiles must be full.
    fn refit(&mut self, planes: &[Plane]) {
        let depth = self.noise.bits_per_symbol();
        let per_tile = self.noise.bins() * depth;
        let nonzero = |planes: &[Plane]| -> Plane {
            std::array::from_fn(|word| planes.iter().fold(0, |any, plane| any | plane[word]))
        };
        let mut counts = vec![0; self.noise.bins()];
        for tile in planes.chunks(per_tile) {
            for (count, planes) in counts.iter_mut().zip(tile.chunks(depth)) {
                *count += nonzero(planes).iter().map(|word| word.count_ones()).sum::<u32>();
            }
        }
        self.population = Population::fitted(&self.noise, &counts, self.weights.len());
        for (tile, weights) in planes.chunks(per_tile).zip(self.weights.chunks_mut(TILE)) {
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
        self.saturated -= usize::from(self.is_saturated(slot));
    }

    pub fn is_saturated(&self, slot: Slot) -> bool {
        self.noise.is_saturated(self.nonzero[slot as usize].into())
    }
}
