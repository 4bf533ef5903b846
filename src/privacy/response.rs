//! Noise for sets, text and fields: one-permutation hashing, then randomized response on each bin.
//!
//! **Claim.** For two records whose element sets differ in at most m elements, one release is
//! `epsilon`-differentially private, whatever their size and whatever the hash function.
//!
//! **Proof sketch.** An element falls in one bin, and empty bins are not filled from others, so
//! one element changes at most one bin's symbol. Every bin, empty ones too, becomes a uniform
//! symbol with probability at least `B / (e^e0 + B - 1)`, which bounds the odds of any output by
//! `e^e0`, where `e0 = epsilon / m`. Bins are independent, so m of them cost `m e0`.

use super::bins::Bins;
use super::noise_source::NoiseSource;
use super::{Population, SymbolProbe, SymbolSketch};

/// A draw's top bits toss the coin, and the other four choose the symbol.
const COIN_BITS: u32 = 28;

#[derive(Debug, Clone, Copy)]
pub struct RandomizedResponse {
    bins: usize,
    bits_per_symbol: u32,
    epsilon: f64,
    /// m: how many elements may differ between neighbours.
    sensitivity: u32,
    /// The chance that a bin is replaced, in units of 2^-28, rounded up.
    replace_below: u32,
}

impl RandomizedResponse {
    pub(super) fn new(Bins { count: bins, sensitivity }: Bins, epsilon: f64) -> Self {
        let per_bin = epsilon / f64::from(sensitivity);
        let bits_per_symbol = match per_bin {
            ..=2.5 => 1,
            ..=6.0 => 2,
            _ => 4,
        };
        let symbols = f64::from(1 << bits_per_symbol);
        let chance = symbols / (per_bin.exp() + symbols - 1.0);
        Self {
            bins,
            bits_per_symbol,
            epsilon,
            sensitivity,
            replace_below: (chance * f64::from(1 << COIN_BITS)) as u32 + 1,
        }
    }

    /// The symbol of each bin before noise.
    pub(super) fn clean_symbols(&self, hashes: &[u64]) -> Vec<u16> {
        super::bins::symbols(hashes, self.bins, self.symbol_count())
    }

    pub(super) fn release(&self, hashes: &[u64], noise: &mut NoiseSource) -> Vec<u16> {
        let (mut symbols, mut draws) = (self.clean_symbols(hashes), vec![0; self.bins]);
        noise.fill(&mut draws);
        let mask = self.symbol_count() as u16 - 1;
        for (symbol, draw) in symbols.iter_mut().zip(draws) {
            let is_replaced = draw >> (32 - COIN_BITS) < self.replace_below;
            *symbol = if is_replaced { draw as u16 & mask } else { *symbol };
        }
        symbols
    }

    /// The same claim with `share` of the noise, for tests that must catch it.
    #[cfg(test)]
    pub(super) fn weakened(self, share: f64) -> Self {
        Self { replace_below: (f64::from(self.replace_below) * share) as u32, ..self }
    }

    pub fn bins(&self) -> usize {
        self.bins
    }

    pub fn bits_per_symbol(&self) -> usize {
        self.bits_per_symbol as usize
    }

    pub fn symbol_count(&self) -> usize {
        1 << self.bits_per_symbol
    }

    pub fn epsilon(&self, releases: u32) -> f64 {
        self.epsilon * f64::from(releases)
    }

    /// e0: the epsilon of one element.
    pub fn epsilon_per_bin(&self) -> f64 {
        self.epsilon / f64::from(self.sensitivity)
    }

    /// Epsilon between any two records at all.
    pub fn epsilon_any_two(&self, releases: u32) -> f64 {
        self.epsilon_per_bin() * self.bins as f64 * f64::from(releases)
    }

    /// t: the chance that a bin is left alone.
    pub fn kept(&self) -> f64 {
        (1.0 - f64::from(self.replace_below) / f64::from(1 << COIN_BITS)).max(1e-9)
    }

    /// q: the chance that noise writes one particular symbol in a bin.
    pub fn stray(&self) -> f64 {
        (1.0 - self.kept()) / self.symbol_count() as f64
    }

    /// An unbiased estimate of the bins occupied before noise, from those that are nonzero after.
    #[inline(always)]
    pub fn occupied(&self, nonzero: f64) -> f64 {
        let bins = self.bins as f64;
        bins - (bins - nonzero - bins * self.stray()) / self.kept()
    }

    /// With most bins occupied, a sketch matches other full ones whatever they hold.
    pub fn is_saturated(&self, nonzero: f64) -> bool {
        self.occupied(nonzero) > 0.75 * self.bins as f64
    }

    /// A function from a record's matches with `probe`, its nonzero bins and its weight, to an
    /// estimate of their Jaccard similarity. It is not clamped, so that it ranks well.
    pub fn scorer(
        &self,
        probe: &SymbolProbe,
        stored: &Population,
    ) -> impl Fn(f32, f32, f32) -> f32 + use<> {
        let weight = probe.wanted.iter().map(|it| stored.weights()[it.bin as usize]).sum();
        self.scorer_with_sizes(probe, weight, stored.base_and_slope())
    }

    /// The estimate with each size read from its own sketch. It is noisier than a population's,
    /// which could take a record unlike the others for one of the usual size.
    pub fn pair_score(&self, probe: &SymbolProbe, stored: &SymbolSketch) -> f32 {
        let sizes = (self.occupied(0.0), 1.0 / self.kept());
        let score = self.scorer_with_sizes(probe, probe.wanted.len() as u32, sizes);
        let nonzero = stored.nonzero() as f32;
        score(probe.matches(stored) as f32, nonzero, nonzero).clamp(0.0, 1.0)
    }

    /// A noisy sketch's size is taken as `size_base + size_slope * weight`.
    fn scorer_with_sizes(
        &self,
        probe: &SymbolProbe,
        probe_weight: u32,
        (size_base, size_slope): (f64, f64),
    ) -> impl Fn(f32, f32, f32) -> f32 + use<> {
        let (bins, q, t) = (self.bins as f64, self.stray(), self.kept());
        let (nonzero_symbols, asked) =
            (self.symbol_count() as f64 - 1.0, probe.wanted.len() as f64);

        // A population's guess at a size is held within three deviations of the sketch's own, or a
        // record unlike the others would be taken for a much smaller one.
        let flipped = (nonzero_symbols * q).min(0.5);
        let slack = (3.0 * (bins * flipped * (1.0 - flipped)).sqrt() / t) as f32;
        let [own_base, own_slope] = [self.occupied(0.0), 1.0 / t].map(|value| value as f32);
        let held = move |size: f32, nonzero: f32| {
            let own = own_base + own_slope * nonzero;
            size.max(own - slack).min(own + slack)
        };

        // Bins that truly agree number `(matches - expected - slope * nonzero) * gain`, without
        // bias. With noise on both sides, that is the sum over bins and nonzero symbols s of
        // `([y = s] - q) ([y' = s] - q) / t²`, whose two factors are independent.
        let (query_size, expected, slope, gain) = if probe.is_stored {
            let size = (size_base + size_slope * f64::from(probe_weight)) as f32;
            let size = f64::from(held(size, asked as f32)).clamp(1.0, bins);
            (size, q * asked - bins * nonzero_symbols * q * q, q, 1.0 / (t * t))
        } else {
            (asked.max(1.0), q * asked, 0.0, 1.0 / t)
        };

        let [n, expected, slope, gain, size_base, size_slope, bins, per_bin, per_symbol] = [
            query_size,
            expected,
            slope,
            gain,
            size_base,
            size_slope,
            bins,
            1.0 / bins,
            1.0 / nonzero_symbols,
        ]
        .map(|value| value as f32);
        #[inline(always)]
        move |matches, nonzero, weight| {
            let size = held(size_base + size_slope * weight, nonzero).max(1.0).min(bins);
            let agreeing = (matches - expected - slope * nonzero) * gain;
            let by_chance = (size * per_bin * per_symbol).min(0.9);
            let shared = (agreeing - n * by_chance) / (1.0 - by_chance);
            shared / (n + size - shared - (n - shared) * size * per_bin).max(n)
        }
    }
}
