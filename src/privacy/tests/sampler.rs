//! The distributions of the discrete Gaussian and the discrete Laplace.

use std::sync::LazyLock;

use super::statistics::{misfit, normal_cdf};
use crate::privacy::noise_source::{self, NoiseSource};

const SCALE: i64 = noise_source::SCALE as i64;
const COUNT: usize = 4_000_000;

static SAMPLES: LazyLock<Vec<i64>> = LazyLock::new(|| {
    let mut noise = NoiseSource::seeded(1);
    (0..COUNT).map(|_| noise.discrete_gaussian()).collect()
});

/// The chance of a sample under `limit`. At this scale the integral is as good as the sum.
fn share_under(limit: i64) -> f64 {
    normal_cdf((limit as f64 - 0.5) / SCALE as f64)
}

fn histogram(bins: usize, bin_of: impl Fn(i64) -> i64) -> Vec<u32> {
    let mut counts = vec![0; bins];
    SAMPLES.iter().for_each(|&sample| counts[bin_of(sample) as usize] += 1);
    counts
}

#[track_caller]
fn assert_share(share: f64, holds: impl Fn(i64) -> bool) {
    let found = SAMPLES.iter().filter(|&&sample| holds(sample)).count() as f64;
    let expected = share * COUNT as f64;
    let deviation = (expected * (1.0 - share)).sqrt();
    assert!((found - expected).abs() < 4.0 * deviation, "{found} samples, and not {expected}");
}

#[test]
fn fits_the_bell_and_not_one_a_hundredth_wider() {
    // 256 bins out to four deviations, the outermost taking the tails.
    const WIDTH: i64 = SCALE / 32;
    let counts = histogram(256, |sample| (sample.div_euclid(WIDTH) + 128).clamp(0, 255));
    let misfit_at = |stretch: f64| {
        let edge = |bin: usize| match bin {
            0 => 0.0,
            256 => 1.0,
            _ => share_under((((bin as i64 - 128) * WIDTH) as f64 / stretch) as i64),
        };
        misfit(&counts, |bin| edge(bin + 1) - edge(bin))
    };
    assert!(misfit_at(1.0).abs() < 4.0, "{}", misfit_at(1.0));
    assert!(misfit_at(1.01) > 8.0);
}

#[test]
fn both_tails_have_their_weight() {
    for limit in [2, 4, 6, 8, 9].map(|halves| halves * SCALE / 2) {
        assert_share(share_under(-limit), |sample| sample < -limit);
        assert_share(share_under(-limit), |sample| sample > limit);
    }
}

/// A pattern in the low bits would show what the noise was added to.
#[test]
fn low_bits_are_uniform() {
    for bins in [256, 1 << 16] {
        let misfit =
            misfit(&histogram(bins, |it| it.rem_euclid(bins as i64)), |_| 1.0 / bins as f64);
        assert!(misfit.abs() < 4.0, "{bins} bins: {misfit}");
    }
}

#[test]
fn zero_is_not_drawn_under_both_signs() {
    assert_share(share_under(1) - share_under(0), |sample| sample == 0);
}

/// Samples share a buffer of coins.
#[test]
fn successive_samples_are_independent() {
    let class = |sample: i64| (sample.div_euclid(SCALE).clamp(-3, 2) + 3) as usize;
    let edge = |class: usize| match class {
        0 => 0.0,
        6 => 1.0,
        _ => share_under((class as i64 - 3) * SCALE),
    };
    let mut counts = [0; 36];
    SAMPLES.chunks(2).for_each(|pair| counts[6 * class(pair[0]) + class(pair[1])] += 1);
    let share = |class| edge(class + 1) - edge(class);
    assert!(misfit(&counts, |bin| share(bin / 6) * share(bin % 6)) < 4.0);
}

#[test]
fn laplace_fits_its_shape_and_not_one_a_fiftieth_wider() {
    // 256 bins out to eight scales, the outermost taking the tails.
    const WIDTH: i64 = SCALE / 16;
    let mut noise = NoiseSource::seeded(1);
    let (mut counts, mut low_bits, mut zeros) = ([0; 256], [0; 256], 0);
    for sample in (0..4 * COUNT).map(|_| noise.discrete_laplace()) {
        counts[(sample.div_euclid(WIDTH) + 128).clamp(0, 255) as usize] += 1;
        low_bits[sample.rem_euclid(256) as usize] += 1;
        zeros += u32::from(sample == 0);
    }
    let misfit_at = |stretch: f64| {
        let edge = |bin: usize| match (((bin as i64 - 128) * WIDTH) as f64 - 0.5) / SCALE as f64 {
            _ if bin == 0 => 0.0,
            _ if bin == 256 => 1.0,
            scales => 0.5 - 0.5 * scales.signum() * (-scales.abs() / stretch).exp_m1(),
        };
        misfit(&counts, |bin| edge(bin + 1) - edge(bin))
    };
    assert!(misfit_at(1.0).abs() < 4.0, "{}", misfit_at(1.0));
    assert!(misfit_at(1.02) > 8.0);
    assert!(misfit(&low_bits, |_| 1.0 / 256.0).abs() < 4.0);
    // Zero under both signs would be twice as common.
    let expected = (4 * COUNT) as f64 / (2 * SCALE) as f64;
    assert!((f64::from(zeros) - expected).abs() < 4.0 * expected.sqrt(), "{zeros} zeros");
}
