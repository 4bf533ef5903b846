//! Sets of 32-bit hashes, built for one record or query and with no unpredictable branch.

use fearless_simd::{dispatch, prelude::*, u8x64, u32x16};
use fearless_simd_macros::simd;

use super::{Line, level};

/// Marks an empty lane, so it cannot be a member. [`Sieve::distinct`] turns it into 1.
const EMPTY: u32 = 0;

const FIRST_MULTIPLIER: u32 = 0x9E37_79B1;

fn next_multiplier(multiplier: u32) -> u32 {
    multiplier.wrapping_mul(0x85EB_CA6B)
}

/// Reusable buffers for [`Sieve::distinct`].
#[derive(Default)]
pub struct Sieve {
    /// A round reads only cells that it wrote, so none is cleared.
    cells: Vec<u32>,
    round: Vec<u32>,
    next_round: Vec<u32>,
}

impl Sieve {
    /// Drops the repeats from `values`. Equal lists end in the same order.
    ///
    /// Every value's position is written to its cell, and the last one there is kept. Its copies are dropped,
    /// and the few other values that it overwrote go round again.
    pub fn distinct(&mut self, values: &mut Vec<u32>) {
        let Self { cells, round, next_round } = self;
        round.clear();
        round.extend(values.iter().map(|&value| value.max(EMPTY + 1)));
        values.clear();
        let mut multiplier = FIRST_MULTIPLIER;
        while !round.is_empty() {
            let cell_count = 4 * round.len();
            if cells.len() < cell_count {
                cells.resize(cell_count, 0);
            }
            let start = values.len();
            values.resize(start + round.len().next_multiple_of(16), EMPTY);
            next_round.clear();
            next_round.resize(round.len().next_multiple_of(16), EMPTY);
            let (cells, kept) = (&mut cells[..cell_count], &mut values[start..]);
            let (kept, left) =
                dispatch!(level(), simd => sift(simd, round, multiplier, cells, kept, next_round));
            values.truncate(start + kept);
            next_round.truncate(left);
            std::mem::swap(round, next_round);
            multiplier = next_multiplier(multiplier);
        }
    }
}

/// One round. Returns how many values it put in `kept` and in `left`, which are whole lines.
#[simd]
fn sift<S: Simd>(
    simd: S,
    values: &[u32],
    multiplier: u32,
    cells: &mut [u32],
    kept: &mut [u32],
    left: &mut [u32],
) -> (usize, usize) {
    // Until they are packed, the outputs hold the position and the value last in each one's cell.
    for (cell, &value) in kept.iter_mut().zip(values) {
        *cell = bucket_of(value, multiplier, cells.len()) as u32;
    }
    (0..).zip(&kept[..values.len()]).for_each(|(at, &cell)| cells[cell as usize] = at);
    for (cell, last) in kept[..values.len()].iter_mut().zip(&mut *left) {
        *cell = cells[*cell as usize];
        *last = values[*cell as usize];
    }
    let (lines, rest) = values.as_chunks::<16>();
    let mut padded = [EMPTY; 16];
    padded[..rest.len()].copy_from_slice(rest);
    let (mut kept_count, mut left_count) = (0, 0);
    for start in (0..values.len()).step_by(16) {
        let line = u32x16::load_array_ref(simd, lines.get(start / 16).unwrap_or(&padded));
        let positions = u32x16::from_fn(simd, |lane| lane as u32) + start as u32;
        let is_kept = u32x16::from_slice(simd, &kept[start..][..16]).simd_eq(positions);
        let is_left = !u32x16::from_slice(simd, &left[start..][..16]).simd_eq(line);
        line.compress(is_kept).store_slice(&mut kept[kept_count..][..16]);
        line.compress(is_left).store_slice(&mut left[left_count..][..16]);
        kept_count += is_kept.to_bitmask().count_ones() as usize;
        left_count += is_left.to_bitmask().count_ones() as usize;
    }
    (kept_count, left_count)
}

/// A set whose bucket is one vector, compared at once.
#[derive(Default)]
pub struct ScratchSet {
    buckets: Vec<Line>,
    multiplier: u32,
}

impl ScratchSet {
    /// Makes the set hold `values`, which must be distinct and not 0.
    pub fn fill(&mut self, values: &[u32]) {
        self.multiplier = FIRST_MULTIPLIER;
        let mut bucket_count = values.len() / 4 + 1;
        loop {
            self.buckets.clear();
            self.buckets.resize(bucket_count, Line::ZERO);
            if dispatch!(level(), simd => fill_with(simd, self, values)) {
                return;
            }
            // About one bucket in a million overflows.
            bucket_count += bucket_count / 2 + 1;
            self.multiplier = next_multiplier(self.multiplier);
        }
    }

    /// How many of `values`, none of which may be 0, are in the set.
    pub fn count_members(&self, values: &[u32]) -> u32 {
        dispatch!(level(), simd => count_members_with(simd, self, values))
    }
}

#[inline(always)]
fn bucket_of(value: u32, multiplier: u32, bucket_count: usize) -> usize {
    ((u64::from(value.wrapping_mul(multiplier)) * u64::from(bucket_count as u32)) >> 32) as usize
}

#[simd]
fn fill_with<S: Simd>(simd: S, set: &mut ScratchSet, values: &[u32]) -> bool {
    let (buckets, multiplier) = (set.buckets.as_mut_slice(), set.multiplier);
    let mut held = u32x16::splat(simd, EMPTY);
    for &value in values {
        let line = &mut buckets[bucket_of(value, multiplier, buckets.len())];
        let bucket: u32x16<S> = u8x64::load_array_ref(simd, &line.0).bitcast();
        held |= bucket;
        line.0 = bucket.slide::<1>(value).to_bytes().into();
    }
    // Values move towards lane 0, so while that was never used none has been pushed out.
    held[0] == EMPTY
}

#[simd]
fn count_members_with<S: Simd>(simd: S, set: &ScratchSet, values: &[u32]) -> u32 {
    let (buckets, mut count) = (set.buckets.as_slice(), u32x16::splat(simd, 0));
    for &value in values {
        let line = &buckets[bucket_of(value, set.multiplier, buckets.len())];
        let bucket: u32x16<S> = u8x64::load_array_ref(simd, &line.0).bitcast();
        count = bucket.simd_eq(value).select(count + 1, count);
    }
    count.reduce_sum()
}
