//! Noise for the counts that a homomorphic comparison reveals.
//!
//! **Claim.** If neighbouring sets move one or two counts by `sensitivity` in all, adding a draw to
//! each is `(epsilon, DELTA)`-differentially private.
//!
//! **Why.** With ratio `a = exp(-epsilon / sensitivity)`, two-sided geometric noise changes an
//! outcome's chance by at most `exp(epsilon)`. Clamping to `T` spoils that only for draws at or
//! within `sensitivity` of an end, whose chance is under `a^(T - sensitivity) <= DELTA / 2` a count.

use super::noise_source::{NoiseSource, SCALE};

#[derive(Debug, Clone, Copy)]
pub struct CountNoise {
    /// The ratio is `exp(-step / SCALE)`. It is rounded towards more noise.
    step: u64,
    sensitivity: u32,
}

impl CountNoise {
    pub const DELTA: f64 = 1e-6;

    pub fn new(epsilon: f64, sensitivity: u32) -> Self {
        Self { step: (epsilon * SCALE as f64 / f64::from(sensitivity)) as u64, sensitivity }
    }

    fn decay(self) -> f64 {
        self.step as f64 / SCALE as f64
    }

    /// T: no draw is larger. Both parties work it out, so the logarithm is the portable one.
    pub fn bound(self) -> usize {
        self.sensitivity as usize + (libm::log(2.0 / Self::DELTA) / self.decay()).ceil() as usize
    }

    /// At least 95% of draws are no larger than this.
    pub fn usual_bound(self) -> usize {
        let beyond = |size: usize| {
            2.0 * (-self.decay() * (size + 1) as f64).exp() / (1.0 + (-self.decay()).exp())
        };
        (0..).find(|&size| beyond(size) <= 0.05).expect("the tail falls")
    }

    pub fn draw(self) -> i64 {
        NoiseSource::with(|source| self.draw_from(source))
    }

    #[cfg(test)]
    pub fn seeded_draws(self, seed: u32) -> [i64; 2] {
        let key = crate::crypto::Key::from_bytes(blake3::hash(&seed.to_le_bytes()).as_bytes());
        let mut source = NoiseSource::from_key(&key.unwrap());
        [(); 2].map(|()| self.draw_from(&mut source))
    }

    fn draw_from(self, source: &mut NoiseSource) -> i64 {
        let [up, down] = [(); 2].map(|()| (source.geometric() / self.step) as i64);
        (up - down).clamp(-(self.bound() as i64), self.bound() as i64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_step_outwards_is_less_likely_by_the_claimed_ratio() {
        const DRAWS: usize = 200_000;
        for (epsilon, sensitivity) in [(2.0, 2), (0.3, 1), (1.5, 1)] {
            let (noise, mut source) =
                (CountNoise::new(epsilon, sensitivity), NoiseSource::seeded(1));
            let draws = Vec::from_iter((0..DRAWS).map(|_| noise.draw_from(&mut source)));
            let ratio: f64 = (-epsilon / f64::from(sensitivity)).exp();
            for value in -3..=3i32 {
                let expected =
                    DRAWS as f64 * (1.0 - ratio) / (1.0 + ratio) * ratio.powi(value.abs());
                let seen = draws.iter().filter(|&&it| it == i64::from(value)).count() as f64;
                assert!(
                    (seen - expected).abs() < 4.0 * expected.sqrt(),
                    "{epsilon}, {value}: {seen}"
                );
            }
            let usual = draws.iter().filter(|it| it.unsigned_abs() as usize <= noise.usual_bound());
            assert!(usual.count() as f64 > 0.95 * DRAWS as f64);
        }
    }

    #[test]
    fn clamping_costs_no_more_than_delta_when_both_counts_move() {
        for epsilon in [0.05, 0.3, 2.0] {
            let noise = CountNoise::new(epsilon, 2);
            let (ratio, bound) = ((-noise.decay()).exp(), noise.bound() as i32);
            let chance = |draw: i32| match draw.abs() {
                size if size < bound => ratio.powi(size) * (1.0 - ratio) / (1.0 + ratio),
                size if size == bound => ratio.powi(size) / (1.0 + ratio),
                _ => 0.0,
            };
            let chances = Vec::from_iter((-bound..=bound).map(|it| (chance(it), chance(it - 1))));
            let excess =
                |a: &(f64, f64), b: &(f64, f64)| (a.0 * b.0 - epsilon.exp() * a.1 * b.1).max(0.0);
            let delta: f64 =
                chances.iter().flat_map(|a| chances.iter().map(|b| excess(a, b))).sum();
            assert!(delta > 0.0 && delta <= CountNoise::DELTA, "{epsilon}: {delta}");
        }
    }
}
