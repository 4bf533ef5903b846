//! Noise for vectors: round to a fine lattice, then add a discrete Gaussian to each coordinate.
//!
//! **Claim.** For two vectors within `radius` in L2 (after normalising, for cosine), one release
//! is `(epsilon, delta)`-differentially private.
//!
//! **Proof sketch.** With lattice spacing w, the rounded vectors differ by at most
//! `radius/w + sqrt(d) + 1` steps; the 1 pays for float error in the division. w is chosen so
//! that this is `mu S`. A discrete Gaussian of scale S then gives `mu²/2`-zCDP (Canonne, Kamath
//! and Steinke 2020, theorem 14), which their corollary 13 turns into `(epsilon, delta)`.
//! Scaling by w and all that follows is post-processing.

use super::noise_source::{GAUSSIAN_SCALE, NoiseSource};
use crate::model::{Invalid, Metric, limits};

/// Up to this many steps from zero, dividing by the spacing errs by under one step in all.
const MOST_STEPS: f64 = (1u64 << 44) as f64;

/// A vector that has had its noise. Only the mechanism makes one.
#[derive(Clone)]
pub struct NoisyVector(pub(super) Vec<f32>);

#[derive(Debug, Clone, Copy)]
pub struct GaussianMechanism {
    dim: usize,
    normalises: bool,
    epsilon: f64,
    delta: f64,
    radius: f64,
    /// The distance between neighbours' outputs, in standard deviations of the noise.
    mu: f64,
    spacing: f64,
}

impl GaussianMechanism {
    pub(super) fn new(
        dim: usize,
        metric: Metric,
        epsilon: f64,
        delta: f64,
        radius: f64,
    ) -> Result<Self, Invalid> {
        let (mu, _) = bisect(1e4, |mu| epsilon_of(mu, delta) <= epsilon);
        let steps = mu * GAUSSIAN_SCALE as f64 - (dim as f64).sqrt() - 1.0;
        let (spacing, normalises) = (radius / steps, metric == Metric::Cosine);
        if steps <= 0.0 || spacing * GAUSSIAN_SCALE as f64 > f64::from(limits::COORDINATE) / 1e3 {
            return Err(Invalid::new("privacy.epsilon", "is too small for this dim; raise it"));
        }
        if normalises && spacing * MOST_STEPS < 1.0 {
            return Err(Invalid::new("privacy.radius", "is too small to add any noise; raise it"));
        }
        Ok(Self { dim, normalises, epsilon, delta, radius, mu, spacing })
    }

    pub(super) fn release(
        &self,
        vector: &[f32],
        noise: &mut NoiseSource,
    ) -> Result<NoisyVector, Invalid> {
        let squares = || vector.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>();
        let unit = if self.normalises { squares().sqrt() * self.spacing } else { self.spacing };
        let steps = |value: &f32| f64::from(*value) / unit;
        if let Some(at) = vector.iter().position(|value| steps(value).abs() > MOST_STEPS) {
            let detail = "is too large for noise of this radius to hide anything in it";
            return Err(Invalid::new("", detail).at("vector", at));
        }
        let noisy = |value| steps(value).round() as i64 + noise.discrete_gaussian();
        Ok(NoisyVector(
            vector.iter().map(noisy).map(|z| (z as f64 * self.spacing) as f32).collect(),
        ))
    }

    /// The same claim with `share` of the noise, for tests that must catch it.
    #[cfg(test)]
    pub(super) fn weakened(self, share: f64) -> Self {
        Self { spacing: self.spacing * share, ..self }
    }

    pub fn dim(&self) -> usize {
        self.dim
    }

    pub fn delta(&self) -> f64 {
        self.delta
    }

    pub fn radius(&self) -> f64 {
        self.radius
    }

    /// Whether records are scaled to length 1 before the noise.
    pub fn normalises(&self) -> bool {
        self.normalises
    }

    /// The standard deviation of the noise in each coordinate.
    pub fn sigma(&self) -> f64 {
        self.spacing * GAUSSIAN_SCALE as f64
    }

    /// The expected squared length of the noise.
    pub fn energy(&self) -> f64 {
        self.dim as f64 * self.sigma().powi(2)
    }

    /// How far rounding to the lattice can move a vector.
    pub fn rounding(&self) -> f64 {
        self.spacing * ((self.dim as f64).sqrt() + 1.0) / 2.0
    }

    /// `mu` for that many releases of one record, pooled.
    pub fn mu(&self, releases: u32) -> f64 {
        self.mu * f64::from(releases).sqrt()
    }

    pub fn epsilon(&self, releases: u32) -> f64 {
        if releases == 1 { self.epsilon } else { epsilon_of(self.mu(releases), self.delta) }
    }

    /// Epsilon between any two records at all. There is none if their length is unbounded.
    pub fn epsilon_any_two(&self, releases: u32) -> Option<f64> {
        let mu = (2.0 + 2.0 * self.rounding()) / self.sigma() * f64::from(releases).sqrt();
        self.normalises.then(|| epsilon_of(mu, self.delta))
    }
}

/// An epsilon that `mu²/2`-zCDP implies at `delta`. Every order a > 1 gives a valid one, so an
/// imperfect search for the best order only errs upwards.
fn epsilon_of(mu: f64, delta: f64) -> f64 {
    let rho = mu * mu / 2.0;
    // The bound falls while this holds, in terms of a - 1.
    let (_, excess) = bisect(1e12, |excess| rho * excess * excess < -(delta * (1.0 + excess)).ln());
    let order = 1.0 + excess;
    let epsilon = order * rho + (excess / order).ln() - (delta * order).ln() / excess;
    epsilon.max(0.0) * (1.0 + 1e-12)
}

/// Two close values in `0..=most`: one where `holds` is true, and a larger one where it is false.
fn bisect(most: f64, holds: impl Fn(f64) -> bool) -> (f64, f64) {
    (0..100).fold((0.0, most), |(low, high), _| {
        let middle = (low + high) / 2.0;
        if holds(middle) { (middle, high) } else { (low, middle) }
    })
}
