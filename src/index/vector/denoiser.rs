//! Shrinks noisy records towards the directions in which the collection really varies: a Wiener
//! filter. It is fitted on noisy records alone, so it costs no privacy.
//!
//! With `cov(y) = V diag(w) V'` and `l = w - sigma²`, a record becomes
//! `m + V diag(l / (l + sigma²)) V' (y - m)`. Directions whose `w` noise alone could explain all
//! share their mean `l`.

use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

use crate::kernel;
use crate::privacy::GaussianMechanism;

pub const SAMPLE: usize = 16_384;
/// Fitting takes the cube of the dimension.
const MOST_DIM: usize = 1024;
const MOST_DIRECTIONS: usize = 192;
/// It is used only if it should leave at most this share of the error.
const WORTHWHILE: f32 = 0.5;

/// Its fields are format 1.
#[derive(Clone, Serialize, Deserialize)]
pub struct Denoiser {
    mean: Vec<f32>,
    /// What is kept of the directions that do not stand out.
    usual_share: f32,
    /// The others, each with how much more of it is kept.
    directions: Vec<(Vec<f32>, f32)>,
    /// The greatest squared length that the noise plausibly has.
    most_noise: f64,
}

impl Denoiser {
    pub fn suits(noise: &GaussianMechanism) -> bool {
        noise.dim() <= MOST_DIM
    }

    /// The filter for records that each average that many releases, and whether the sample shows
    /// that it would help search. `None` if there are too many dimensions.
    pub fn fit(
        sample: &[Vec<f32>],
        noise: &GaussianMechanism,
        releases: usize,
    ) -> Option<(Self, bool)> {
        if !Self::suits(noise) {
            return None;
        }
        let (count, variance) =
            (sample.len() as f32, noise.sigma().powi(2) as f32 / releases as f32);
        let mut records =
            DMatrix::from_iterator(sample[0].len(), sample.len(), sample.iter().flatten().copied());
        let mean: DVector<f32> = records.column_mean();
        // In units of the noise, so that no scale of data overflows.
        let unit = (variance * count).sqrt().recip();
        records.column_iter_mut().for_each(|mut record| record.axpy(-unit, &mean, unit));
        let covariance = &records * records.transpose();
        let eigen = covariance.try_symmetric_eigen(1e-6, 100 * mean.len())?;

        // A rotation pads a vector with directions that hold neither signal nor noise.
        let mut order = Vec::from_iter(0..mean.len());
        order.sort_by(|&a, &b| eigen.eigenvalues[b].total_cmp(&eigen.eigenvalues[a]));
        let mut signals =
            Vec::from_iter(order[..noise.dim()].iter().map(|&at| eigen.eigenvalues[at] - 1.0));
        let edge = (1.0 + (noise.dim() as f32 / count).sqrt()).powi(2) - 1.0;
        let strong = signals.partition_point(|&signal| signal > edge).min(MOST_DIRECTIONS);
        let rest = &mut signals[strong..];
        let usual = (rest.iter().sum::<f32>() / rest.len().max(1) as f32).max(1e-3);
        rest.fill(usual);

        let share = |signal: f32| signal / (signal + 1.0);
        let direction = |(&at, &signal): (&usize, &f32)| {
            (eigen.eigenvectors.column(at).iter().copied().collect(), share(signal) - share(usual))
        };
        let denoiser = Self {
            mean: mean.as_slice().into(),
            usual_share: share(usual),
            most_noise: noise.energy() / releases as f64
                * (1.0 + 6.0 / (noise.dim() as f64).sqrt()),
            directions: order.iter().zip(&signals).take(strong).map(direction).collect(),
        };
        Some((denoiser, remaining_error(&signals) <= WORTHWHILE))
    }

    pub fn apply(&self, stored: &[f32]) -> Vec<f32> {
        let offset =
            Vec::from_iter(stored.iter().zip(&self.mean).map(|(value, mean)| value - mean));
        let mut out = Vec::from_iter(
            offset.iter().zip(&self.mean).map(|(it, mean)| mean + self.usual_share * it),
        );
        kernel::vectorized(
            #[inline(always)]
            || {
                for (direction, more) in &self.directions {
                    let mut sums = [0.0; 32];
                    let ((runs, rest), (others, other_rest)) =
                        (direction.as_chunks::<32>(), offset.as_chunks::<32>());
                    for (run, other) in runs.iter().zip(others) {
                        (0..32).for_each(|lane| sums[lane] += run[lane] * other[lane]);
                    }
                    let along =
                        rest.iter().zip(other_rest).map(|(a, b)| a * b).chain(sums).sum::<f32>();
                    out.iter_mut().zip(direction).for_each(|(out, it)| *out += more * along * it);
                }
            },
        );
        // What is taken from a record unlike the sample is more than noise, so most goes back.
        let taken: f64 = stored.iter().zip(&out).map(|(a, b)| f64::from(a - b).powi(2)).sum();
        if taken > self.most_noise {
            let share = (self.most_noise / taken) as f32;
            out.iter_mut()
                .zip(stored)
                .for_each(|(out, stored)| *out = stored + share * (*out - stored));
        }
        out
    }
}

/// The squared error of a denoised record, as a share of a noisy one's when that is shrunk evenly,
/// which changes no ranking. `signals` are the variances of the data over that of the noise.
fn remaining_error(signals: &[f32]) -> f32 {
    let error = |signal: f32| signal / (signal + 1.0);
    let mean = signals.iter().sum::<f32>() / signals.len() as f32;
    signals.iter().copied().map(error).sum::<f32>() / signals.len() as f32 / error(mean)
}
