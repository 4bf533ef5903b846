//! Predicts how often a mode's randomness makes two stored records look like duplicates.
//!
//! A false match is a pair that meets a threshold although its records are only half as alike, or
//! under `l2` twice as far apart. Only released sketches are read, so a prediction costs no privacy.

use super::{
    GaussianMechanism, Guard, MaskedMinHash, Mechanism, RandomizedResponse, Sketch,
    SymbolMechanism, SymbolSketch, masked,
};
use crate::model::{Invalid, Metric, limits};

impl Guard {
    /// The chance of a false match between two stored sketches of about this one's size or length.
    pub fn false_match_chance(&self, sketch: Sketch, threshold: f64) -> f64 {
        match (self.mechanism(), sketch) {
            (None, _) => 0.0,
            (Some(Mechanism::Gaussian(noise)), Sketch::Vector(values)) => {
                of_vectors(&noise, values, threshold)
            }
            (Some(Mechanism::Symbols(mechanism)), Sketch::Symbols(sketch)) => match mechanism {
                SymbolMechanism::Response(noise) => of_response(&noise, sketch, threshold),
                SymbolMechanism::Masked(masked) => of_masked(&masked, sketch, threshold),
                // Their scores assume a query without noise.
                SymbolMechanism::Additive(_) => 1.0,
            },
            _ => unreachable!("a sketch is of the guard that released it"),
        }
    }

    /// Whether the sketch is too full to tell its record from other large ones.
    pub fn is_saturated(&self, sketch: Sketch) -> bool {
        match (self.mechanism(), sketch) {
            (Some(Mechanism::Symbols(SymbolMechanism::Response(noise))), Sketch::Symbols(it)) => {
                noise.is_saturated(it.nonzero() as f64)
            }
            _ => false,
        }
    }
}

/// Refuses `field`, which would remove items, if too many of `pairs` could match falsely.
pub fn check_false_matches(mean_chance: f64, pairs: f64, field: &str) -> Result<(), Invalid> {
    let (predicted, limit) = (mean_chance * pairs, limits::FALSE_MATCHES);
    if predicted <= limit {
        return Ok(());
    }
    let detail = format!(
        "would remove items on the strength of random scores: {predicted:.3} false matches are \
         predicted among {pairs:.0} pairs, and the limit is {limit}; use a collection with a \
         higher epsilon or a lower theta, try another threshold, or keep the items and review \
         their matches"
    );
    Err(Invalid::new(field, detail))
}

/// The chance that a standard normal value passes `z`.
fn normal_tail(z: f64) -> f64 {
    0.5 * libm::erfc(z / std::f64::consts::SQRT_2)
}

fn of_vectors(noise: &GaussianMechanism, values: &[f32], threshold: f64) -> f64 {
    if threshold <= 0.0 {
        return 1.0;
    }
    let (variance, energy) = (noise.sigma().powi(2), noise.energy());
    let squared_length = match noise.metric() {
        Metric::L2 => {
            // The squared distance must fall from (2 t)² to t².
            let spread = 8.0 * variance * (4.0 + energy / threshold.powi(2));
            return normal_tail(3.0 * threshold / spread.sqrt());
        }
        Metric::Cosine => 1.0,
        Metric::Dot => values.iter().map(|&it| f64::from(it).powi(2)).sum::<f64>() - energy,
    };
    // The last term widens the tail, which for a product of two noises is exponential.
    let gap = threshold / 2.0;
    normal_tail(gap / (variance * (2.0 * squared_length.max(0.0) + energy + gap)).sqrt())
}

/// A pair meets the threshold when its agreeing bins, less a share of its two sizes, pass zero.
/// That is a sum over independent bins.
fn of_response(noise: &RandomizedResponse, sketch: &SymbolSketch, threshold: f64) -> f64 {
    let (bins, q, t) = (noise.bins() as f64, noise.stray(), noise.kept());
    let symbols = noise.symbol_count() as f64 - 1.0;
    let size = noise.occupied(sketch.nonzero() as f64).clamp(1.0, bins);
    let load = size / bins;
    let shared_at = |jaccard: f64| jaccard * size * (2.0 - load) / (1.0 + jaccard * (1.0 - load));
    let shared = shared_at(threshold / 2.0);
    let (gap, apart) = (shared_at(threshold) - shared, size - shared);
    if gap <= 0.0 {
        return 1.0;
    }

    let (per_match, per_size) = (1.0 / (t * t), threshold / (1.0 + threshold));
    // For each kind of bin: how many there are, and the chances that it reads nonzero on the one
    // side, on the other, and as the same nonzero symbol on both.
    let (empty, occupied, stray_match) = (symbols * q, symbols * q + t, symbols * q * q);
    let kinds = [
        (shared, occupied, occupied, stray_match + 2.0 * q * t + t * t),
        (2.0 * apart, occupied, empty, stray_match + q * t),
        ((bins - size - apart).max(0.0), empty, empty, stray_match),
    ];
    let noise_variance = |per_nonzero: f64| -> f64 {
        let of_kind = |&(count, one, other, both): &(f64, f64, f64, f64)| {
            let mean = per_match * both - per_nonzero * (one + other);
            let square = per_match * (per_match - 4.0 * per_nonzero) * both
                + per_nonzero.powi(2) * (one + other + 2.0 * one * other);
            count * (square - mean * mean)
        };
        kinds.iter().map(of_kind).sum()
    };
    // Sizes come from the population's mean, from the sketch, or from between. Take the worse end.
    let from_noise =
        noise_variance(q * per_match).max(noise_variance(q * per_match + per_size / t));
    let from_collisions = apart * (apart / bins / symbols + 2.0 * load * per_size.powi(2));
    let unbiasing = 1.0 / (1.0 - (load / symbols).min(0.9));
    let variance = (from_noise + from_collisions) * unbiasing.powi(2);

    // Bennett's exponent: normal for many stray matches, and Poisson's heavier tail for few.
    let step = t * per_match * unbiasing;
    let ratio = step * gap / variance;
    let exponent = variance / (step * step) * ((1.0 + ratio) * ratio.ln_1p() - ratio);
    normal_tail((2.0 * exponent.max(0.0)).sqrt())
}

/// Matching slots are binomial, but all slots share one handicap for each element. When a few
/// elements win most of them, they count as fewer trials.
fn of_masked(masked: &MaskedMinHash, sketch: &SymbolSketch, threshold: f64) -> f64 {
    let slots = masked::SLOTS as f64;
    let mut probe = MaskedMinHash::probe(sketch.symbols(), true);
    let size = (f64::from(probe.size_class) / 2.0).exp2();
    let matches_for = |probe: &_, similarity: f64| {
        let matches = masked.similarities(probe).partition_point(|&it| it < similarity as f32);
        (matches as f64).clamp(1.0, slots)
    };
    let needed = (matches_for(&probe, threshold) - 0.5) / slots;
    // Sizes are rounded, and a smaller set matches more often.
    probe.size_class = probe.size_class.saturating_sub(1);
    let usual = matches_for(&probe, threshold / 2.0) / slots;
    if needed <= usual {
        return 1.0;
    }
    // The relative variance of an element's wins: theta²/12 for a small theta, and its root for a
    // large one.
    let theta = masked.theta_at(size);
    let unevenness = theta * theta / (12.0 + theta.powf(1.5));
    let trials = 1.0 / (1.0 / slots + unevenness / size);
    let divergence =
        needed * (needed / usual).ln() + (1.0 - needed) * ((1.0 - needed) / (1.0 - usual)).ln();
    normal_tail((2.0 * trials * divergence).sqrt())
}
