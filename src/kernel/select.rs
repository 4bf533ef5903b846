//! Finds the smallest values without a heap, whose branches would cost more than the scan.
//! Infinite values are padding, and are never selected.

use fearless_simd::{dispatch, f32x16, prelude::*, u32x16};
use fearless_simd_macros::simd;

use super::{Floats, flat_mut, level, set_bits};

/// Reusable buffers for [`Selector::smallest`].
#[derive(Default)]
pub struct Selector {
    minima: Vec<Floats>,
    kept: Vec<Floats>,
    positions: Vec<u32>,
}

impl Selector {
    /// The positions, ascending, of the `count` smallest values. Earlier ones win a tie.
    pub fn smallest(&mut self, values: &[Floats], count: usize) -> &[u32] {
        let found = dispatch!(level(), simd => smallest_with(simd, self, values, count));
        &self.positions[..found]
    }
}

#[simd]
fn smallest_with<S: Simd>(simd: S, space: &mut Selector, values: &[Floats], count: usize) -> usize {
    // The `count`-th smallest of some groups' minima is a cheap, close bound on the true one.
    let groups = (2 * count).div_ceil(16).max(2);
    let mut bound = f32::MAX;
    if values.len() >= 2 * groups {
        space.minima.clear();
        space.minima.resize(groups, Floats::INFINITE);
        for run in values.chunks(groups) {
            for (least, line) in space.minima.iter_mut().zip(run) {
                let line = f32x16::load_array_ref(simd, &line.0);
                least.0 = f32x16::load_array_ref(simd, &least.0).min(line).into();
            }
        }
        bound = bisect(simd, &space.minima, count, count / 8);
    }

    if space.kept.len() <= values.len() {
        space.kept.resize(values.len() + 1, Floats::INFINITE);
        space.positions.resize((values.len() + 1) * 16, 0);
    }
    let (kept, mut found) = (flat_mut(&mut space.kept), 0);
    let mut positions = u32x16::from_fn(simd, |lane| lane as u32);
    for line in values {
        let line = f32x16::load_array_ref(simd, &line.0);
        let under = line.simd_le(bound);
        line.compress(under).store_slice(&mut kept[found..][..16]);
        positions.compress(under).store_slice(&mut space.positions[found..][..16]);
        found += under.to_bitmask().count_ones() as usize;
        positions += 16;
    }
    if found <= count {
        return found;
    }

    kept[found..][..16].fill(f32::INFINITY);
    let kept = &space.kept[..found.div_ceil(16)];
    let bound = bisect(simd, kept, count, 0);
    let mut ties_wanted = count - count_at_most(simd, kept, bound.next_down());
    let mut selected = 0;
    for (at, line) in kept.iter().enumerate() {
        let line = f32x16::load_array_ref(simd, &line.0);
        let mut chosen = line.simd_lt(bound).to_bitmask();
        for tie in set_bits(line.simd_eq(bound).to_bitmask()).take(ties_wanted) {
            chosen |= 1 << tie;
            ties_wanted -= 1;
        }
        let positions = u32x16::from_slice(simd, &space.positions[16 * at..][..16]);
        let positions = positions.compress(SimdMask::from_bitmask(simd, chosen));
        positions.store_slice(&mut space.positions[selected..][..16]);
        selected += chosen.count_ones() as usize;
    }
    selected
}

/// A value that the `count` smallest do not exceed, and no other does unless it ties.
pub fn cutoff(values: &[Floats], count: usize) -> f32 {
    dispatch!(level(), simd => cutoff_with(simd, values, count))
}

#[simd]
fn cutoff_with<S: Simd>(simd: S, values: &[Floats], count: usize) -> f32 {
    let bound = bisect(simd, values, count, 0);
    if bound == f32::MAX { bound } else { largest_at_most(simd, values, bound) }
}

/// The position of the least value.
pub fn least(values: &[Floats]) -> usize {
    dispatch!(level(), simd => least_with(simd, values))
}

#[simd]
fn least_with<S: Simd>(simd: S, values: &[Floats]) -> usize {
    let least = minimum(simd, values);
    for (at, line) in values.iter().enumerate() {
        let lanes = f32x16::load_array_ref(simd, &line.0).simd_eq(least).to_bitmask();
        if lanes != 0 {
            return at * 16 + lanes.trailing_zeros() as usize;
        }
    }
    0
}

/// A bound with `count` to `count + slack` values at or under it, or more where values tie.
/// With fewer than `count` finite values it is `f32::MAX`.
#[inline(always)]
fn bisect<S: Simd>(simd: S, values: &[Floats], count: usize, slack: usize) -> f32 {
    let mut under_high = count_at_most(simd, values, f32::MAX);
    if under_high < count {
        return f32::MAX;
    }
    let mut low = minimum(simd, values).next_down();
    let mut high = largest_at_most(simd, values, f32::MAX);
    while under_high > count + slack {
        let middle = 0.5 * low + 0.5 * high;
        if !(low < middle && middle < high) {
            break;
        }
        let under = count_at_most(simd, values, middle);
        (low, high, under_high) = std::hint::select_unpredictable(
            under >= count,
            (low, middle, under),
            (middle, high, under_high),
        );
    }
    high
}

#[inline(always)]
fn count_at_most<S: Simd>(simd: S, values: &[Floats], bound: f32) -> usize {
    let mut count = 0;
    for line in values {
        count += f32x16::load_array_ref(simd, &line.0).simd_le(bound).to_bitmask().count_ones();
    }
    count as usize
}

#[inline(always)]
fn minimum<S: Simd>(simd: S, values: &[Floats]) -> f32 {
    let mut least = f32x16::splat(simd, f32::INFINITY);
    for line in values {
        least = least.min(f32x16::load_array_ref(simd, &line.0));
    }
    least.reduce_min()
}

#[inline(always)]
fn largest_at_most<S: Simd>(simd: S, values: &[Floats], bound: f32) -> f32 {
    let mut largest = f32x16::splat(simd, f32::MIN);
    for line in values {
        let line = f32x16::load_array_ref(simd, &line.0);
        largest = line.simd_le(bound).select(largest.max(line), largest);
    }
    largest.reduce_max()
}
