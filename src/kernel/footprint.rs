//! A bound on how alike two small sets can be, from one cache line of each.
//!
//! Each element flips one of 448 bits. Shared elements cancel, so two footprints differ in no more
//! bits than there are elements that the sets do not share.

use super::{set_bits, vectorized};

const WORDS: usize = 7;
const LANES: usize = 8;

/// The bits, and then the set's share of the differences that a pair is allowed.
#[derive(Clone, Copy, Default, bytemuck::NoUninit)]
#[repr(C, align(64))]
pub struct Footprint([u64; WORDS + 1]);

impl Footprint {
    /// Past this allowance for each set, unrelated footprints often pass.
    pub const USEFUL_ALLOWANCE: f64 = 55.0;

    /// Two sets at Jaccard similarity `threshold` differ in this share of their summed sizes.
    pub fn allowance(size: usize, threshold: f32) -> f64 {
        let threshold = f64::from(threshold.next_down().max(0.0));
        size as f64 * (1.0 - threshold) / (1.0 + threshold)
    }

    pub fn new(elements: &[u32], threshold: f32) -> Self {
        let mut words = [0; WORDS + 1];
        for &element in elements {
            let bit = ((u64::from(element) * (WORDS as u64 * 64)) >> 32) as usize;
            words[bit / 64] ^= 1 << (bit % 64);
        }
        words[WORDS] = Self::allowance(elements.len(), threshold).ceil() as u64;
        Self(words)
    }
}

/// Footprints in tiles of eight, word by word, so that a vector holds one word of eight.
#[derive(Default)]
pub struct Footprints(Vec<[Footprint; WORDS + 1]>);

impl Footprints {
    pub fn refill<'a>(&mut self, footprints: impl ExactSizeIterator<Item = &'a Footprint>) {
        self.0.resize(footprints.len().div_ceil(LANES), Default::default());
        for (at, footprint) in footprints.enumerate() {
            for (row, word) in self.0[at / LANES].iter_mut().zip(footprint.0) {
                row.0[at % LANES] = word;
            }
        }
    }

    /// Replaces `out` with those of `others` that may meet the threshold against the one at `at`.
    pub fn close_to(&self, at: usize, others: std::ops::Range<usize>, out: &mut Vec<usize>) {
        out.clear();
        let own = self.0[at / LANES].map(|row| row.0[at % LANES]);
        let first = others.start / LANES;
        vectorized(
            #[inline(always)]
            || {
                for (number, tile) in (first..).zip(&self.0[first..others.end.div_ceil(LANES)]) {
                    // The top bit is set where the differences are within the allowance.
                    let mut excess = tile[WORDS].0.map(|allowed| !(allowed + own[WORDS]));
                    for (row, own) in tile[..WORDS].iter().zip(own) {
                        for (excess, word) in excess.iter_mut().zip(row.0) {
                            *excess = excess.wrapping_add((word ^ own).count_ones().into());
                        }
                    }
                    if excess.iter().fold(0, |any, it| any | it) >> 63 == 1 {
                        let lanes = excess.iter().rfold(0, |lanes, it| lanes << 1 | it >> 63);
                        let places = set_bits(lanes).map(|lane| number * LANES + lane);
                        out.extend(places.filter(|place| others.contains(place)));
                    }
                }
            },
        );
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::ChaCha8Rng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn no_pair_at_the_threshold_is_ruled_out_and_distant_ones_are() {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        let elements = Vec::from_iter((0..160).map(|_| random.next_u32()));
        // The set that starts at n shares 60 - n of its elements with the first.
        let all = Vec::from_iter((0..100).map(|n| Footprint::new(&elements[n..n + 60], 0.5)));
        let (mut tiles, mut close) = (Footprints::default(), Vec::new());
        tiles.refill(all.iter());
        tiles.close_to(0, 3..99, &mut close);
        assert_eq!(close[..18], Vec::from_iter(3..=20));
        assert!(close.iter().all(|&n| n < 30), "{close:?}");
    }
}
