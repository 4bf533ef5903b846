//! The reference noise for sets: Laplace or Gaussian noise added to each bin's one-byte symbol,
//! and a match wherever two symbols are closer than a tolerance.
//!
//! **Claim.** For two records whose element sets differ in at most m elements, one release is
//! `epsilon`-differentially private with Laplace noise, and `(epsilon, delta)` with Gaussian.
//!
//! **Proof sketch.** At most m bins differ, each by at most 255 symbols. A symbol is a whole number
//! of steps, chosen so that `255 m` symbols are at most `epsilon S` steps, or for the Gaussian so
//! that `255 sqrt(m)` are at most `mu S`. Every bin gets discrete noise of scale S. Rounding back to
//! symbols and clamping are post-processing.

use super::SymbolProbe;
use super::bins::{self, Bins};
use super::noise_source::{NoiseSource, SCALE};
use super::zcdp::{epsilon_of, mu_for};
use crate::kernel::count::Wanted;
use crate::model::{Additive, Invalid};

const SYMBOLS: usize = 256;
/// Noisy symbols are kept from this far below 0 to as far above 255, where no tolerance reaches.
const MARGIN: u16 = 128;
pub const BITS_PER_SYMBOL: usize = 9;

#[derive(Debug, Clone, Copy)]
pub struct AdditiveNoise {
    bins: Bins,
    epsilon: f64,
    /// `None` for Laplace noise.
    delta: Option<f64>,
    tolerance: u16,
    steps_per_symbol: i64,
}

impl AdditiveNoise {
    pub(super) fn new(
        bins: Bins,
        epsilon: f64,
        Additive { delta, tolerance }: Additive,
    ) -> Result<Self, Invalid> {
        let changed = f64::from(bins.sensitivity);
        let per_bin =
            delta.map_or(epsilon / changed, |delta| mu_for(epsilon, delta) / changed.sqrt());
        match (per_bin * SCALE as f64 / (SYMBOLS - 1) as f64) as i64 {
            0 => Err(Invalid::new("privacy.epsilon", "is too small for this mechanism; raise it")),
            steps_per_symbol => Ok(Self { bins, epsilon, delta, tolerance, steps_per_symbol }),
        }
    }

    pub(super) fn clean_symbols(&self, hashes: &[u64]) -> Vec<u16> {
        bins::symbols(hashes, self.bins.count, SYMBOLS)
    }

    pub(super) fn release(&self, hashes: &[u64], noise: &mut NoiseSource) -> Vec<u16> {
        let noisy = |symbol: u16| {
            let steps = if self.delta.is_some() {
                noise.discrete_gaussian()
            } else {
                noise.discrete_laplace()
            };
            let moved = (steps + self.steps_per_symbol / 2).div_euclid(self.steps_per_symbol);
            (i64::from(symbol + MARGIN) + moved).clamp(0, (1 << BITS_PER_SYMBOL) - 1) as u16
        };
        self.clean_symbols(hashes).into_iter().map(noisy).collect()
    }

    /// The stored symbols that match a clean one. `None` for a symbol so low that empty bins match
    /// it nearly as often, which would add only noise to the count.
    pub(super) fn wanted(&self, bin: u32, symbol: u16) -> Option<Wanted> {
        let (symbol, reach) = (symbol.min(SYMBOLS as u16 - 1), self.tolerance - 1);
        let signal = |symbol: f64| self.match_chance(0.0) - self.match_chance(symbol);
        let middle = symbol + MARGIN;
        let tells = signal(symbol.into()) >= 0.35 * signal((SYMBOLS - 1) as f64);
        tells.then_some(Wanted { bin, low: middle - reach, high: middle + reach })
    }

    /// The same claim with `share` of the noise, for tests that must catch it.
    #[cfg(test)]
    pub(super) fn weakened(self, share: f64) -> Self {
        Self { steps_per_symbol: (self.steps_per_symbol as f64 / share) as i64, ..self }
    }

    pub fn bins(&self) -> usize {
        self.bins.count
    }

    pub fn delta(&self) -> Option<f64> {
        self.delta
    }

    /// The widest change of one bin, in scales of the noise: its epsilon, or its mu.
    pub fn per_bin(&self) -> f64 {
        ((SYMBOLS - 1) as i64 * self.steps_per_symbol) as f64 / SCALE as f64
    }

    /// `mu` for that many releases, if the noise is Gaussian.
    pub fn mu(&self, releases: u32) -> Option<f64> {
        let changed = f64::from(self.bins.sensitivity) * f64::from(releases);
        self.delta.map(|_| self.per_bin() * changed.sqrt())
    }

    pub fn epsilon(&self, releases: u32) -> f64 {
        if releases == 1 {
            self.epsilon
        } else {
            self.epsilon_over(self.bins.sensitivity.into(), releases)
        }
    }

    /// Epsilon between any two records at all.
    pub fn epsilon_any_two(&self, releases: u32) -> f64 {
        self.epsilon_over(self.bins.count as f64, releases)
    }

    fn epsilon_over(&self, bins: f64, releases: u32) -> f64 {
        let changed = bins * f64::from(releases);
        let gaussian = |delta| epsilon_of(self.per_bin() * changed.sqrt(), delta);
        self.delta.map_or(self.per_bin() * changed, gaussian)
    }

    /// The chance that a stored symbol matches a clean one that was `apart` from it before noise.
    pub fn match_chance(&self, apart: f64) -> f64 {
        let below = |symbols: f64| {
            let scales = symbols * self.steps_per_symbol as f64 / SCALE as f64;
            match self.delta {
                Some(_) => 0.5 + 0.5 * libm::erf(scales / std::f64::consts::SQRT_2),
                None => 0.5 - 0.5 * scales.signum() * (-scales.abs()).exp_m1(),
            }
        };
        let reach = f64::from(self.tolerance) - 0.5;
        below(apart + reach) - below(apart - reach)
    }

    /// A function from a record's matches with `probe` to an estimate of their Jaccard similarity.
    /// The noise hides sizes, so it takes the record to be as large as the query.
    pub fn scorer(&self, probe: &SymbolProbe) -> impl Fn(f32) -> f32 + use<> {
        let size = probe.wanted.len().max(1) as f64;
        let occupied = size / self.bins.count as f64;
        let by_chance = |wanted: &Wanted| {
            let symbol = f64::from(wanted.low.midpoint(wanted.high) - MARGIN);
            let with_other =
                (0..8).map(|eighth| self.match_chance(symbol - 32.0 * f64::from(eighth) - 16.0));
            (1.0 - occupied) * self.match_chance(symbol) + occupied * with_other.sum::<f64>() / 8.0
        };
        let expected: f64 = probe.wanted.iter().map(by_chance).sum();
        let per_shared = (self.match_chance(0.0) - expected / size).max(1e-9);
        let [size, expected, per_shared] = [size, expected, per_shared].map(|it| it as f32);
        #[inline(always)]
        move |matches| {
            let shared = (matches - expected) / per_shared;
            shared / (2.0 * size - shared).max(size)
        }
    }
}
