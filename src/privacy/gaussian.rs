//! Noise for vectors: round each coordinate to a cell, then add a discrete Gaussian.
//!
//! By default the cells are a lattice far finer than the noise. The `hash` mechanism has coarse
//! ones, at random offsets, on rotated coordinates: it is noise added to p-stable hashes.
//!
//! **Claim.** For two vectors within `radius` in L2 (after normalising, for cosine), one release
//! is `(epsilon, delta)`-differentially private.
//!
//! **Proof sketch.** With cells of width w, the rounded vectors differ by at most
//! `radius/w + sqrt(d) + 1` cells; the 1 pays for float error before the rounding. A cell is a
//! whole number of steps, and that distance is at most `mu S` steps. A discrete Gaussian of scale
//! S then gives `mu²/2`-zCDP (Canonne, Kamath and Steinke 2020, theorem 14), which their corollary
//! 13 turns into `(epsilon, delta)`. Scaling back and all that follows is post-processing.

use super::noise_source::{NoiseSource, SCALE};
use super::zcdp::{epsilon_of, mu_for};
use crate::model::{Invalid, Metric, limits};

#[derive(Debug, Clone, Copy)]
pub struct GaussianMechanism {
    dim: usize,
    metric: Metric,
    epsilon: f64,
    delta: f64,
    radius: f64,
    mu: f64,
    cell: f64,
    steps_per_cell: i64,
    /// Up to this many cells from zero, float error is under one cell in all.
    most_cells: f64,
}

impl GaussianMechanism {
    /// `hash_width` is as for a projection with standard normal weights.
    pub(super) fn new(
        dim: usize,
        metric: Metric,
        (epsilon, delta): (f64, f64),
        radius: f64,
        hash_width: Option<f64>,
    ) -> Result<Self, Invalid> {
        let (mu, root) = (mu_for(epsilon, delta), (dim as f64).sqrt());
        let steps_apart = mu * SCALE as f64;
        let (cell, steps_per_cell, most_cells) = match hash_width {
            None => (radius / (steps_apart - root - 1.0), 1, (1u64 << 44) as f64),
            // The rotation before it is in f32, and errs by under 4e-6 of the vector's length.
            Some(width) => {
                let cells_apart = radius / (width / root) + root + 1.0;
                (width / root, (steps_apart / cells_apart) as i64, 1e5 / root)
            }
        };
        let mechanism =
            Self { dim, metric, epsilon, delta, radius, mu, cell, steps_per_cell, most_cells };
        if cell <= 0.0 || mechanism.sigma() > f64::from(limits::COORDINATE) / 1e3 {
            return Err(Invalid::new("privacy.epsilon", "is too small for this dim; raise it"));
        }
        if mechanism.normalises() && cell * most_cells < 1.0 {
            let field = if hash_width.is_some() { "privacy.width" } else { "privacy.radius" };
            return Err(Invalid::new(field, "is too small for unit vectors; raise it"));
        }
        Ok(mechanism)
    }

    /// `offsets` gives each coordinate's, in cells, from 0 to 1.
    pub(super) fn release(
        &self,
        vector: &[f32],
        offsets: impl Iterator<Item = f64>,
        noise: &mut NoiseSource,
    ) -> Result<Vec<f32>, Invalid> {
        let squares = || vector.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>();
        let unit = if self.normalises() { squares().sqrt() * self.cell } else { self.cell };
        let cells = |value: &f32| f64::from(*value) / unit;
        if vector.iter().any(|value| cells(value).abs() > self.most_cells) {
            let detail = "is too long for noise of this radius to hide anything in it";
            return Err(Invalid::new("vector", detail));
        }
        let step = self.cell / self.steps_per_cell as f64;
        let noisy = |(value, offset): (&f32, f64)| {
            let steps = (cells(value) + offset).floor() as i64 * self.steps_per_cell;
            ((steps + noise.discrete_gaussian()) as f64 * step + (0.5 - offset) * self.cell) as f32
        };
        Ok(vector.iter().zip(offsets).map(noisy).collect())
    }

    /// The same claim with `share` of the noise, for tests that must catch it.
    #[cfg(test)]
    pub(super) fn weakened(self, share: f64) -> Self {
        match self.steps_per_cell {
            1 => Self { cell: self.cell * share, ..self },
            steps => Self { steps_per_cell: (steps as f64 / share) as i64, ..self },
        }
    }

    pub fn dim(&self) -> usize {
        self.dim
    }

    pub fn metric(&self) -> Metric {
        self.metric
    }

    pub fn delta(&self) -> f64 {
        self.delta
    }

    pub fn radius(&self) -> f64 {
        self.radius
    }

    /// Whether records are scaled to length 1 before the noise.
    pub fn normalises(&self) -> bool {
        self.metric == Metric::Cosine
    }

    /// The standard deviation of the noise in each coordinate.
    pub fn sigma(&self) -> f64 {
        self.cell * SCALE as f64 / self.steps_per_cell as f64
    }

    /// The expected squared length of the noise.
    pub fn energy(&self) -> f64 {
        self.dim as f64 * self.sigma().powi(2)
    }

    /// How far rounding to cells can move a vector.
    pub fn rounding(&self) -> f64 {
        self.cell * ((self.dim as f64).sqrt() + 1.0) / 2.0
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
        self.normalises().then(|| epsilon_of(mu, self.delta))
    }
}
