//! MinHash bands: records that agree with the query in all of some band are its candidates.

use smallvec::SmallVec;

use super::lists::Lists;
use crate::index::Slot;
use crate::kernel::minhash::{SLOTS, Signature};

/// The greatest chance of missing a pair that is exactly at the threshold.
const MISS: f64 = 0.01;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Banding {
    pub(super) bands: usize,
    rows: usize,
}

impl Banding {
    /// The longest bands that still find 99% of the pairs at `threshold`, and as many more as the
    /// slots allow, up to 99.9%: near-copies are missed together. There are none for a threshold
    /// so low that a band would be one byte, which most records share by chance.
    pub fn for_threshold(threshold: f64) -> Option<Self> {
        (2..=8).rev().find_map(|rows| {
            let per_band = (-threshold.powi(rows as i32)).ln_1p();
            let needed = |miss: f64| (miss.ln() / per_band).ceil().max(1.0) as usize;
            let bands = needed(MISS / 10.0).min(SLOTS / rows);
            (bands >= needed(MISS)).then_some(Self { bands, rows })
        })
    }

    fn keys(self, signature: &Signature) -> impl Iterator<Item = u32> {
        let mut padded = [0; SLOTS + 8];
        padded[..SLOTS].copy_from_slice(&signature.0);
        (0..self.bands).map(move |band| {
            let bytes = padded[band * self.rows..].first_chunk().expect("it is padded");
            let bytes = u64::from_le_bytes(*bytes) << (64 - 8 * self.rows);
            let product = u128::from(bytes ^ (band as u64 + 1)) * 0x9E37_79B9_7F4A_7C15;
            (((product >> 64) as u64 ^ product as u64).wrapping_mul(0xD6E8_FEB8_6659_FD93) >> 32)
                as u32
        })
    }
}

pub struct Bands {
    banding: Banding,
    pub(super) lists: Lists,
}

impl Bands {
    pub fn new(banding: Banding, records: usize) -> Self {
        Self { banding, lists: Lists::with_room_for(records * banding.bands) }
    }

    pub fn add(&mut self, slots: &[Slot], signatures: &[Signature]) {
        let mut pairs = Vec::with_capacity(slots.len() * self.banding.bands);
        for &slot in slots {
            pairs.extend(self.banding.keys(&signatures[slot as usize]).map(|key| (key, slot)));
        }
        self.lists.add_all(&pairs, |_, _| {});
    }

    /// Replaces `out` with the members of the query's buckets, repeats included, taking at most
    /// `most` from each. Returns whether a bucket had more.
    pub fn candidates(&self, query: &Signature, most: usize, out: &mut Vec<Slot>) -> bool {
        let keys: SmallVec<[u32; SLOTS / 2]> = self.banding.keys(query).collect();
        let mut is_flooded = false;
        out.clear();
        self.lists.for_each(&keys, |_, slots| {
            is_flooded |= slots.len() > most;
            out.extend_from_slice(&slots[slots.len().saturating_sub(most)..]);
        });
        is_flooded
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bands_follow_from_the_threshold() {
        let shape = |threshold| Banding::for_threshold(threshold).map(|it| (it.bands, it.rows));
        assert_eq!(shape(0.8), Some((21, 6)));
        assert_eq!(shape(0.5), Some((42, 3)));
        assert_eq!(shape(1.0), Some((1, 8)));
        assert_eq!(shape(0.2), None);
    }
}
