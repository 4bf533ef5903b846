//! A scratch set of 32-bit values with no branches: a bucket is one vector, compared at once.

use fearless_simd::{dispatch, prelude::*, u8x64, u32x16};
use fearless_simd_macros::simd;

use super::{Line, level};

/// Marks an empty lane, so it cannot be a member. [`ScratchSet::fill`] takes it as 1.
const EMPTY: u32 = 0;

#[derive(Default)]
pub struct ScratchSet {
    buckets: Vec<Line>,
    multiplier: u32,
}

impl ScratchSet {
    /// Makes the set hold `values`, and drops the repeats from them, keeping their order.
    pub fn fill(&mut self, values: &[u32], distinct: &mut Vec<u32>) {
        self.multiplier = 0x9E37_79B1;
        let mut bucket_count = values.len() / 4 + 1;
        distinct.clear();
        distinct.resize(values.len().next_multiple_of(16), EMPTY);
        loop {
            self.buckets.clear();
            self.buckets.resize(bucket_count, Line::ZERO);
            let out = distinct.as_mut_slice();
            if let Some(count) = dispatch!(level(), simd => fill_with(simd, self, values, out)) {
                return distinct.truncate(count);
            }
            // About one bucket in a million overflows.
            bucket_count += bucket_count / 2 + 1;
            self.multiplier = self.multiplier.wrapping_mul(0x85EB_CA6B);
        }
    }

    /// How many of `values`, none of which may be 0, are in the set.
    pub fn count_members(&self, values: &[u32]) -> u32 {
        dispatch!(level(), simd => count_members_with(simd, self, values))
    }
}

#[inline(always)]
fn bucket_of(value: u32, multiplier: u32, bucket_count: usize) -> usize {
    ((u64::from(value.wrapping_mul(multiplier)) * bucket_count as u64) >> 32) as usize
}

#[simd]
fn fill_with<S: Simd>(
    simd: S,
    set: &mut ScratchSet,
    values: &[u32],
    distinct: &mut [u32],
) -> Option<usize> {
    let (buckets, multiplier) = (set.buckets.as_mut_slice(), set.multiplier);
    let mut held = u32x16::splat(simd, EMPTY);
    // Packing the new values as they are found would make each load wait for the one before.
    for (&value, out) in values.iter().zip(&mut *distinct) {
        let value = value.max(EMPTY + 1);
        let line = &mut buckets[bucket_of(value, multiplier, buckets.len())];
        let bucket: u32x16<S> = u8x64::load_array_ref(simd, &line.0).bitcast();
        let is_new = !bucket.simd_eq(value).any_true();
        let pushed = bucket.slide::<1>(value);
        let updated = <u32x16<S> as SimdBase<S>>::Mask::splat(simd, is_new).select(pushed, bucket);
        line.0 = updated.to_bytes().into();
        held |= updated;
        *out = std::hint::select_unpredictable(is_new, value, EMPTY);
    }
    // Values move towards lane 0, so while that was never used none has been pushed out.
    if held[0] != EMPTY {
        return None;
    }
    let mut count = 0;
    for start in (0..distinct.len()).step_by(16) {
        let line = u32x16::from_slice(simd, &distinct[start..][..16]);
        let is_new = !line.simd_eq(EMPTY);
        line.compress(is_new).store_slice(&mut distinct[count..][..16]);
        count += is_new.to_bitmask().count_ones() as usize;
    }
    Some(count)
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
