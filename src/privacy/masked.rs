//! Randomized mode for sets: MinHash in which each element has a random handicap.
//!
//! A slot keeps a token of the element with the least `pi(e) + r_e`. Each record draws `r_e`
//! afresh from 0 to `theta / typical_size`, and a query has none. **This guarantees nothing**:
//! every token is of a real element, so someone with the hash key can test guesses against them.

use std::sync::OnceLock;

use super::SymbolProbe;
use super::noise_source::NoiseSource;
use crate::kernel;

pub const SLOTS: usize = 256;
/// After the slots comes one for the set's size, in half octaves.
pub const BINS: usize = SLOTS + 1;
pub const BITS_PER_SYMBOL: usize = 8;
/// `pi` lies below this, which leaves room in 32 bits for the largest handicap.
const ONE: f64 = (1 << 25) as f64;
/// The similarities at which the collision curve is worked out.
const POINTS: usize = 21;

#[derive(Debug, Clone, Copy)]
pub struct MaskedMinHash {
    theta: f64,
    typical_size: u32,
}

#[inline(always)]
fn mix(value: u32) -> u32 {
    let value = value.wrapping_mul(0x9E37_79B1);
    (value ^ (value >> 15)).wrapping_mul(0x85EB_CA6B)
}

impl MaskedMinHash {
    pub(super) fn new(theta: f64, typical_size: u32) -> Self {
        Self { theta, typical_size }
    }

    pub fn theta(&self) -> f64 {
        self.theta
    }

    /// Handicaps matter in proportion to a set's size.
    pub(super) fn theta_at(&self, size: f64) -> f64 {
        self.theta * size / f64::from(self.typical_size)
    }

    /// A record's symbols, or without `noise` a query's.
    pub(super) fn symbols(&self, hashes: &[u64], mut noise: Option<&mut NoiseSource>) -> Vec<u16> {
        let mut elements = hashes.to_vec();
        elements.sort_unstable();
        elements.dedup();
        let widest = self.theta / f64::from(self.typical_size) * ONE;
        let (mut least, mut winners) = ([u32::MAX; SLOTS], [0; SLOTS]);
        let salts: [u32; SLOTS] = std::array::from_fn(|slot| mix(slot as u32 + 1));
        for &element in &elements {
            let (low, high) = (element as u32, (element >> 32) as u32);
            let handicap = noise.as_mut().map_or(0.0, |it| f64::from(it.uniform()) * widest) as u32;
            kernel::vectorized(
                #[inline(always)]
                || {
                    for ((least, winner), salt) in least.iter_mut().zip(&mut winners).zip(&salts) {
                        let rank = (mix(mix(low ^ salt) ^ high) >> 7) + handicap;
                        *winner = if rank < *least { high } else { *winner };
                        *least = rank.min(*least);
                    }
                },
            );
        }
        let tokens =
            winners.iter().zip(salts).map(|(winner, salt)| (mix(winner ^ salt) >> 24) as u16);
        let half_octaves = (2 * (elements.len() as u128).pow(4)).max(1).ilog2() / 2;
        tokens.chain([half_octaves as u16]).collect()
    }

    pub(super) fn probe(symbols: &[u16], is_stored: bool) -> SymbolProbe {
        let size_class = symbols[SLOTS];
        SymbolProbe {
            size_class,
            ..SymbolProbe::equal_to((0..).zip(symbols[..SLOTS].iter().copied()), is_stored)
        }
    }

    /// For each number of matching slots, the similarity that it stands for.
    pub fn similarities(&self, probe: &SymbolProbe) -> Vec<f32> {
        // Handicaps matter in proportion to the set's size, so a curve for each half octave of
        // that product serves every collection.
        const STEPS: usize = 64;
        static CURVES: [[OnceLock<[f64; POINTS]>; 2]; STEPS] =
            [const { [const { OnceLock::new() }; 2] }; STEPS];
        let half_octaves =
            2.0 * (self.theta / f64::from(self.typical_size)).log2() + f64::from(probe.size_class);
        let step = ((half_octaves + 24.0).round() as usize).min(STEPS - 1);
        let curve = CURVES[step][usize::from(probe.is_stored)].get_or_init(|| {
            let theta = ((step as f64 - 24.0) / 2.0).exp2();
            std::array::from_fn(|at| {
                collision_chance(at as f64 / (POINTS - 1) as f64, theta, probe.is_stored)
            })
        });
        let similarity = |matches: usize| {
            // One token in 256 agrees by chance.
            let share = (matches as f64 / SLOTS as f64 * 256.0 - 1.0) / 255.0;
            let above = curve.partition_point(|&chance| chance < share).clamp(1, POINTS - 1);
            let past = (share - curve[above]) / (curve[above] - curve[above - 1]);
            ((above as f64 + past) / (POINTS - 1) as f64) as f32
        };
        (0..=SLOTS).map(similarity).collect()
    }
}

/// g(J, theta): the chance that a slot has the same element for a record and a query, or with
/// `both_masked` for two records. The sets are of the size that `theta` is measured by, and large.
///
/// A shared element at `pi = x` wins if no other element comes first on either side. Scaled by the
/// sets' size, elements arrive as a Poisson process of rate 1, of which `2J / (1 + J)` is shared.
pub fn collision_chance(similarity: f64, theta: f64, both_masked: bool) -> f64 {
    const STEPS: usize = 16;
    if theta == 0.0 {
        return similarity;
    }
    let shared = 2.0 * similarity / (1.0 + similarity);
    let midpoints = |end: f64| (0..STEPS).map(move |at| (at as f64 + 0.5) / STEPS as f64 * end);
    // The chance that a handicap is under t, and the elements expected to rank under t.
    let under = |t: f64| (t / theta).min(1.0);
    let ahead = |t: f64| if t < theta { t * t / (2.0 * theta) } else { t - theta / 2.0 };
    // A larger handicap than this hardly ever wins.
    let reach = theta.min(5.0 * theta.sqrt());
    let wins = |x: f64, first: f64, second: Option<f64>| {
        let (t, u) = (x + first, x + second.unwrap_or(0.0));
        let (ahead_there, ahead_in_both) = match second {
            None => (x, ahead(t) - ahead(first)),
            Some(_) => {
                let last = t.min(u);
                let both = midpoints(last).map(|pi| under(t - pi) * under(u - pi)).sum::<f64>();
                (ahead(u), both * last / STEPS as f64)
            }
        };
        (shared * ahead_in_both - ahead(t) - ahead_there).exp()
    };
    // x is drawn from an exponential of about the integrand's own spread.
    let spread = if both_masked { 1.0 + reach / 4.0 } else { 1.0 };
    let over_x = |first: f64, second: Option<f64>| {
        let at = |p: f64| wins(-spread * p.ln(), first, second) * spread / p;
        midpoints(1.0).map(at).sum::<f64>() / STEPS as f64
    };
    let over = |value: &dyn Fn(f64) -> f64| {
        midpoints(reach).map(value).sum::<f64>() * reach / theta / STEPS as f64
    };
    shared
        * over(&|first| {
            if both_masked {
                over(&|second| over_x(first, Some(second)))
            } else {
                over_x(first, None)
            }
        })
}
