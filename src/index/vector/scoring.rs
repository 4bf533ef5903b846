//! Between the keys that a search minimises and the scores that a user sees.

use super::frame::QueryScale;
use super::ladder::Ladder;
use crate::index::{Found, Slot};
use crate::kernel;
use crate::model::{Metric, Query};
use crate::privacy::VectorProbe;

/// Sums `term` over pairs of coordinates, in lanes.
#[inline(always)]
fn sum(a: &[f32], b: &[f32], term: impl Fn(f64, f64) -> f64) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<32>(), b.as_chunks::<32>());
    let mut sums = [0.0; 32];
    for (a, b) in a.iter().zip(b) {
        (0..32).for_each(|lane| sums[lane] += term(a[lane].into(), b[lane].into()));
    }
    for width in [16, 8, 4, 2, 1] {
        (0..width).for_each(|lane| sums[lane] += sums[lane + width]);
    }
    a_rest.iter().zip(b_rest).fold(sums[0], |sum, (&a, &b)| sum + term(a.into(), b.into()))
}

pub struct Scoring<'a> {
    pub metric: Metric,
    pub probe: &'a VectorProbe<'a>,
    pub scale: QueryScale,
}

/// The score of `other` as it is, with no rounding and no denoising.
pub fn exact_score(metric: Metric, probe: &VectorProbe, other: &[f32]) -> f32 {
    let scoring = Scoring { metric, probe, scale: QueryScale::default() };
    scoring.score(scoring.exact_merit(other))
}

/// The same, from the two vectors' dot product and squared lengths.
pub fn score_of_products(
    metric: Metric,
    probe: &VectorProbe,
    product: f64,
    [a, b]: [f64; 2],
) -> f32 {
    Scoring { metric, probe, scale: QueryScale::default() }.score(match metric {
        Metric::Cosine => product / (a * b).sqrt(),
        Metric::L2 => 2.0 * product - a - b,
        Metric::Dot => product,
    })
}

impl Scoring<'_> {
    /// The greatest key whose score could meet `threshold`.
    pub fn bound(&self, threshold: f64) -> f32 {
        // Scores are compared as f32, so one that rounds to the threshold meets it.
        let (below, above) = ((threshold as f32).next_down(), (threshold as f32).next_up());
        let key = match self.metric {
            Metric::Cosine if threshold <= -1.0 => f64::INFINITY,
            Metric::Cosine => 2.0 - 2.0 * f64::from(below) / self.probe.cosine_gain,
            Metric::L2 => f64::from(above).powi(2) + self.probe.distance_excess,
            Metric::Dot if self.scale.length == 0.0 => f64::INFINITY,
            Metric::Dot => -2.0 * (f64::from(below) - self.scale.at_centre) / self.scale.length,
        };
        (key as f32).next_up()
    }

    /// The cosine, the product, or the squared distance negated, so that more is better.
    fn merit(&self, key: f32) -> f64 {
        match self.metric {
            Metric::Cosine => 1.0 - f64::from(key) / 2.0,
            Metric::L2 => -f64::from(key),
            Metric::Dot => self.scale.at_centre - self.scale.length * f64::from(key) / 2.0,
        }
    }

    fn exact_merit(&self, original: &[f32]) -> f64 {
        let query = &*self.probe.values;
        kernel::vectorized(
            #[inline(always)]
            || match self.metric {
                Metric::Cosine => {
                    let squares =
                        sum(query, query, |a, b| a * b) * sum(original, original, |a, b| a * b);
                    sum(query, original, |a, b| a * b) / squares.sqrt()
                }
                Metric::L2 => -sum(query, original, |a, b| (a - b) * (a - b)),
                Metric::Dot => sum(query, original, |a, b| a * b),
            },
        )
    }

    fn score(&self, merit: f64) -> f32 {
        (match self.metric {
            // Noise can leave a vector of length 0.
            Metric::Cosine if merit.is_nan() => 0.0,
            Metric::Cosine => (merit * self.probe.cosine_gain).clamp(-1.0, 1.0),
            Metric::L2 => (-merit - self.probe.distance_excess).max(0.0).sqrt(),
            Metric::Dot => merit,
        }) as f32
    }

    /// Whether the error could show in about the fourth digit of the score.
    fn is_rough(&self, key: f32, error: f32) -> bool {
        let size = match self.metric {
            Metric::Cosine => key.max(1e-5),
            Metric::L2 => key,
            Metric::Dot => (2.0 * self.merit(key) / self.scale.length).abs() as f32,
        };
        error > 1e-3 * size
    }

    /// Turns what the ladder kept into hits. A key that is too rough to report, or to compare with
    /// the threshold, is settled from the original vector, as all are for an exact query.
    pub fn finish<E>(
        &self,
        ladder: &Ladder,
        query: &Query,
        candidates: usize,
        original: impl Fn(Slot) -> Result<Vec<f32>, E>,
    ) -> Result<Found, E> {
        let threshold = query.threshold.map(|it| (it as f32, self.bound(it)));
        let mut ranked = Vec::with_capacity(ladder.slots.len());
        for ((&slot, &key), &error) in ladder.slots.iter().zip(&ladder.keys).zip(&ladder.errors) {
            let mut merit = self.merit(key);
            // A threshold copied from an earlier answer must find that hit again.
            let is_borderline = threshold.is_some_and(|(threshold, bound)| {
                (key - bound).abs() <= error + 1e-6 * bound.abs() && self.score(merit) != threshold
            });
            if query.exact || is_borderline || self.is_rough(key, error) {
                merit = self.exact_merit(&original(slot)?);
            }
            ranked.push((merit, slot));
        }
        ranked.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        let hits = ranked.iter().map(|&(merit, slot)| (slot, self.score(merit)));
        let meets = |&(_, score): &(Slot, f32)| match threshold {
            Some((threshold, _)) if self.metric == Metric::L2 => score <= threshold,
            Some((threshold, _)) => score >= threshold,
            None => true,
        };
        let mut kept = Vec::with_capacity(ranked.len());
        kept.extend(hits.take_while(meets));
        Ok(Found::new(kept, query, candidates))
    }
}
