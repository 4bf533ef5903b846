//! Estimates how many bins each noisy sketch occupied before its noise.
//!
//! A plain count is mostly noise from bins that hardly any record uses. So each bin is weighted by
//! how often the collection uses it, which is read from noisy sketches alone and costs no privacy.

use super::{RandomizedResponse, SymbolSketch};

/// Weights are integers up to this, so that a sum does not depend on its order.
const HEAVIEST: f64 = 1000.0;

pub struct Population {
    weights: Vec<u32>,
    /// A sketch's size is `(its weight - empty_weight) * gain`, with this much variance.
    empty_weight: f64,
    gain: f64,
    noise_variance: f64,
    /// Of the sketches' weights.
    count: f64,
    sum: f64,
    squares: f64,
}

impl Population {
    /// An empty population, weighted by how many of `sketches` were nonzero in each bin.
    pub fn fitted(noise: &RandomizedResponse, nonzero: &[u32], sketches: usize) -> Self {
        let (kept, stray) = (noise.kept(), noise.stray());
        // The chance that a bin reads nonzero if it was empty, and if it was occupied.
        let (if_empty, if_occupied) = (1.0 - stray - kept, 1.0 - stray);
        let spread = |chance: f64| chance * (1.0 - chance);
        let (bins, sketches) = (nonzero.len() as f64, sketches.max(1) as f64);

        let seen = Vec::from_iter(nonzero.iter().map(|&count| f64::from(count) / sketches));
        let mean = seen.iter().sum::<f64>() / bins;
        let variance = seen.iter().map(|seen| (seen - mean).powi(2)).sum::<f64>() / bins;
        let trust = (1.0 - spread(mean) / sketches / variance).max(0.0);
        // No bin counts for nothing, or a record unlike the others would seem empty.
        let rarest = ((mean - if_empty) / kept / 8.0).clamp(1e-4, 0.9);
        let usage = |seen: &f64| (mean + (seen - mean) * trust - if_empty) / kept;
        let usage = Vec::from_iter(seen.iter().map(|seen| usage(seen).clamp(rarest, 0.9)));

        let ideal = |usage: &f64| usage / spread(if_empty + kept * usage);
        let unit = usage.iter().map(ideal).fold(0.0, f64::max) / HEAVIEST;
        let weights = Vec::from_iter(usage.iter().map(|it| (ideal(it) / unit).ceil() as u32));
        let total = |term: &dyn Fn(f64, f64) -> f64| -> f64 {
            weights.iter().zip(&usage).map(|(&weight, &usage)| term(weight.into(), usage)).sum()
        };
        let gain = total(&|_, usage| usage) / total(&|weight, usage| weight * usage) / kept;
        let noise_variance = total(&|weight, usage| {
            weight * weight * (usage * spread(if_occupied) + (1.0 - usage) * spread(if_empty))
        });
        let empty_weight = total(&|weight, _| weight * if_empty);
        Self { weights, empty_weight, gain, noise_variance, count: 0.0, sum: 0.0, squares: 0.0 }
    }

    /// What each bin adds to the weight of a sketch that is nonzero there.
    pub fn weights(&self) -> &[u32] {
        &self.weights
    }

    pub fn weight(&self, sketch: &SymbolSketch) -> f32 {
        let weights = self.weights.iter().zip(sketch.symbols());
        weights.map(|(weight, &symbol)| weight * u32::from(symbol != 0)).sum::<u32>() as f32
    }

    pub fn add(&mut self, weight: f32) {
        self.count += 1.0;
        self.sum += f64::from(weight);
        self.squares += f64::from(weight).powi(2);
    }

    /// A sketch's size is about `base + slope * weight`. The noisier that is, the further it is
    /// pulled towards the collection's mean.
    pub(super) fn base_and_slope(&self) -> (f64, f64) {
        let mean = self.sum / self.count.max(1.0);
        let variance = (self.squares / self.count.max(1.0) - mean * mean).max(f64::MIN_POSITIVE);
        let trust = (1.0 - self.noise_variance / variance).max(0.0);
        ((mean * (1.0 - trust) - self.empty_weight) * self.gain, trust * self.gain)
    }
}
