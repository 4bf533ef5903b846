//! Counts, for many records at once, how many of a query's features each has.
//! A line of counters covers 64 records, as one word of a bitmap does.

use fearless_simd::{dispatch, f32x16, mask8x64, prelude::*, u8x16, u8x64};
use fearless_simd_macros::simd;

use super::{Floats, Line, level, prefetch};

/// The most features that may be counted between two calls of [`drain`].
pub const MOST_PER_PASS: usize = u8::MAX as usize;

/// Adds 1 to the counter of each bit set in `bitmap`.
pub fn add_bitmap(counters: &mut [Line], bitmap: &[u64]) {
    dispatch!(level(), simd => add_bitmap_with(simd, counters, bitmap));
}

#[simd]
fn add_bitmap_with<S: Simd>(simd: S, counters: &mut [Line], bitmap: &[u64]) {
    for (line, &bits) in counters.iter_mut().zip(bitmap) {
        line.0 = increment(u8x64::load_array_ref(simd, &line.0), bits).into();
    }
}

#[inline(always)]
fn increment<S: Simd>(counts: u8x64<S>, bits: u64) -> u8x64<S> {
    mask8x64::from_bitmask(counts.token(), bits).select(counts + 1, counts)
}

/// The words of one bit plane for 512 records.
pub type Plane = [u64; 8];

/// The symbols from `low` to `high`, in one bin.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub bin: u32,
    pub low: u16,
    pub high: u16,
}

/// For 512 records, counts the bins in which each has a wanted symbol. `tile` holds `depth` planes
/// for each bin: one for each bit of the symbol, lowest first. `next` is the tile to fetch meanwhile.
pub fn add_symbols(
    counters: &mut [Line; 8],
    [tile, next]: [&[Plane]; 2],
    depth: usize,
    wanted: &[Wanted],
) {
    dispatch!(level(), simd => add_symbols_with(simd, counters, tile, next, depth, wanted));
}

#[simd]
fn add_symbols_with<S: Simd>(
    simd: S,
    counters: &mut [Line; 8],
    tile: &[Plane],
    next: &[Plane],
    depth: usize,
    wanted: &[Wanted],
) {
    let mut counts = [u8x64::splat(simd, 0); 8];
    for &Wanted { bin, low, high } in wanted {
        next[bin as usize * depth..][..depth].iter().for_each(prefetch);
        let planes = &tile[bin as usize * depth..][..depth];
        let within = if low == high { equal_to(planes, low) } else { between(planes, low, high) };
        for (count, within) in counts.iter_mut().zip(within) {
            *count = increment(*count, within);
        }
    }
    for (line, count) in counters.iter_mut().zip(counts) {
        line.0 = (u8x64::load_array_ref(simd, &line.0) + count).into();
    }
}

/// All ones if that bit of `symbol` is 0.
#[inline(always)]
fn unless_set(symbol: u16, bit: usize) -> u64 {
    u64::from(symbol >> bit & 1).wrapping_sub(1)
}

#[inline(always)]
fn equal_to(planes: &[Plane], symbol: u16) -> Plane {
    let mut equal = [u64::MAX; 8];
    for (bit, plane) in planes.iter().enumerate() {
        equal.iter_mut().zip(plane).for_each(|(it, word)| *it &= word ^ unless_set(symbol, bit));
    }
    equal
}

#[inline(always)]
fn between(planes: &[Plane], low: u16, high: u16) -> Plane {
    // A higher bit decides a comparison if it differs, and otherwise passes on the lower ones'.
    let majority = |a: u64, b: u64, c: u64| a & b | c & (a | b);
    let (mut at_least, mut at_most) = ([u64::MAX; 8], [u64::MAX; 8]);
    for (bit, plane) in planes.iter().enumerate() {
        for ((at_least, at_most), &word) in at_least.iter_mut().zip(&mut at_most).zip(plane) {
            *at_least = majority(word, unless_set(low, bit), *at_least);
            *at_most = majority(!word, !unless_set(high, bit), *at_most);
        }
    }
    std::array::from_fn(|word| at_least[word] & at_most[word])
}

#[inline(always)]
fn as_floats<S: Simd>(counts: u8x64<S>) -> [f32x16<S>; 4] {
    let (first, second) = counts.widen();
    let ((a, b), (c, d)) = (first.widen(), second.widen());
    [
        a.cast_signed().to_float(),
        b.cast_signed().to_float(),
        c.cast_signed().to_float(),
        d.cast_signed().to_float(),
    ]
}

/// Adds the counters to `totals` and zeroes them.
pub fn drain(counters: &mut [Line], totals: &mut [Floats]) {
    dispatch!(level(), simd => drain_with(simd, counters, totals));
}

#[simd]
fn drain_with<S: Simd>(simd: S, counters: &mut [Line], totals: &mut [Floats]) {
    for (line, totals) in counters.iter_mut().zip(totals.as_chunks_mut::<4>().0) {
        let counts = as_floats(u8x64::load_array_ref(simd, &line.0));
        for (total, count) in totals.iter_mut().zip(counts) {
            total.0 = (f32x16::load_array_ref(simd, &total.0) + count).into();
        }
        *line = Line::ZERO;
    }
}

/// The least count with which a record of each of 16 classes passes.
pub type Bar = [u8; 16];

/// Marks in `passed`, a word for each line, the records whose count clears their class's bar.
/// Returns a bit for each line that has any.
pub fn clear_bar(counters: &[Line], classes: &[Line], bar: &Bar, passed: &mut [u64; 64]) -> u64 {
    dispatch!(level(), simd => clear_bar_with(simd, counters, classes, bar, passed))
}

#[simd]
fn clear_bar_with<S: Simd>(
    simd: S,
    counters: &[Line],
    classes: &[Line],
    bar: &Bar,
    passed: &mut [u64; 64],
) -> u64 {
    let mut lines = 0;
    let bar = u8x64::block_splat(u8x16::load_array_ref(simd, bar));
    for (at, ((counts, classes), passed)) in counters.iter().zip(classes).zip(passed).enumerate() {
        let needed = bar.swizzle_dyn_within_blocks(u8x64::load_array_ref(simd, &classes.0));
        *passed = u8x64::load_array_ref(simd, &counts.0).simd_ge(needed).to_bitmask();
        lines |= u64::from(*passed != 0) << at;
    }
    lines
}
