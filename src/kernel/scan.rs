//! Sign-bit sketches, and the table look-up that estimates 16 distances at once.
//!
//! For a vector `y` near a centroid `c`, with residual `r = y - c` and its signs `sg`:
//!
//! ```text
//! |q - y|² ~ |q - c|² + add - mul (sg.q)     mul = 2|r|² / sum|r_i|,  add = |r|² + mul (sg.c)
//! ```
//!
//! The last term does not depend on the centroid, so one set of tables serves every bucket.
//! A block holds 16 entries: for each 32 dimensions a line of four 16-byte rows (one byte of each
//! entry's signs), then a line of 16 packed `(add, mul)` pairs.

use fearless_simd::{dispatch, f32x16, i32x16, prelude::*, u8x64, u16x32, u32x16};
use fearless_simd_macros::simd;

use super::quantize::Objective;
use super::{Floats, Line, flat, level, prefetch};

pub const ENTRIES_PER_BLOCK: usize = 16;

/// The lines in a block, for vectors whose byte planes are `width` lines.
pub const fn block_lines(width: usize) -> usize {
    2 * width + 1
}

// A pair keeps f32's whole exponent range, so no scale of data overflows it: `add` is the top 19
// bits of a float, and `mul`, never negative, is the 13 bits after a float's sign.
const MUL_BITS: u32 = 13;
const MUL_MASK: u32 = (1 << MUL_BITS) - 1;
const MUL_SHIFT: u32 = 31 - MUL_BITS;

fn pairs(block: &mut [Line]) -> &mut [u32] {
    let last = block.len() - 1;
    bytemuck::cast_slice_mut(&mut block[last..])
}

/// Makes one entry's estimate infinite, so that no search selects it.
pub fn clear_entry(block: &mut [Line], entry: usize) {
    pairs(block)[entry] = f32::INFINITY.to_bits();
}

/// Sketches `vector` into one entry of a block.
pub fn write_entry(
    block: &mut [Line],
    entry: usize,
    vector: &[Floats],
    centroid: &[Floats],
    objective: Objective,
) {
    // The scan sums even and odd bytes apart, which undoes this interleaving.
    let column = 2 * (entry % 8) + entry / 8;
    let [squares, magnitudes, along_centroid] =
        dispatch!(level(), simd => write_signs(simd, block, column, vector, centroid));
    let mul = if magnitudes > 0.0 { 2.0 * squares / magnitudes } else { 0.0 };
    let mul_bits = (mul.to_bits() + (1 << (MUL_SHIFT - 1))) >> MUL_SHIFT;
    let add = match objective {
        Objective::Distance => squares + f32::from_bits(mul_bits << MUL_SHIFT) * along_centroid,
        Objective::Product => 0.0,
    };
    pairs(block)[entry] = (add.to_bits() + (1 << (MUL_BITS - 1))) & !MUL_MASK | mul_bits;
}

#[simd]
fn write_signs<S: Simd>(
    simd: S,
    block: &mut [Line],
    column: usize,
    vector: &[Floats],
    centroid: &[Floats],
) -> [f32; 3] {
    let zero = f32x16::splat(simd, 0.0);
    let (mut squares, mut magnitudes, mut along_centroid) = (zero, zero, zero);
    let rows: &mut [[[u8; 16]; 2]] = bytemuck::cast_slice_mut(block);
    for ((rows, vector), centroid) in rows.iter_mut().zip(vector).zip(centroid) {
        let centroid = f32x16::load_array_ref(simd, &centroid.0);
        let residual = f32x16::load_array_ref(simd, &vector.0) - centroid;
        let positive = residual.simd_ge(0.0);
        [rows[0][column], rows[1][column]] = (positive.to_bitmask() as u16).to_le_bytes();
        squares = residual.mul_add(residual, squares);
        magnitudes += residual.abs();
        along_centroid += positive.select(centroid, -centroid);
    }
    [squares.reduce_sum(), magnitudes.reduce_sum(), along_centroid.reduce_sum()]
}

/// For each four dimensions of a query, its product with all 16 patterns of signs, in bytes.
#[derive(Default)]
pub struct Tables {
    /// For each line of signs, the tables of its low and its high nibbles.
    lines: Vec<[Line; 2]>,
    /// `sg.q = unit * (sum of look-ups - zero)`
    unit: f32,
    zero: f32,
}

impl Tables {
    pub fn set(&mut self, query: &[Floats]) {
        self.lines.resize(query.len() / 2, [Line::ZERO; 2]);
        dispatch!(level(), simd => set_tables(simd, self, query));
    }
}

#[simd]
fn set_tables<S: Simd>(simd: S, tables: &mut Tables, query: &[Floats]) {
    let mut widest = f32x16::splat(simd, 0.0);
    for line in query {
        let sizes = f32x16::load_array_ref(simd, &line.0).abs();
        let pairs = sizes + sizes.slide_within_blocks::<1>(sizes);
        widest = widest.max(pairs + pairs.slide_within_blocks::<2>(pairs));
    }
    // Two look-ups must fit in a byte, and all of an entry's in 16 bits.
    let groups = query.len() * 4;
    let middle = (usize::from(u16::MAX) / (2 * groups)).min(63) as f32;
    tables.unit = (widest.reduce_max() / middle).max(1e-30);
    tables.zero = middle * groups as f32;

    let per_unit = tables.unit.recip();
    let mut signs = [f32x16::splat(simd, 0.0); 4];
    for (bit, signs) in signs.iter_mut().enumerate() {
        *signs = f32x16::from_fn(simd, |nibble| (nibble >> bit & 1) as f32 * 2.0 - 1.0) * per_unit;
    }
    let groups: &[[[[f32; 4]; 2]; 4]] = bytemuck::cast_slice(flat(query));
    for (lines, bytes) in tables.lines.iter_mut().zip(groups) {
        for (nibble, line) in lines.iter_mut().enumerate() {
            let mut rows = [i32x16::splat(simd, 0); 4];
            for (row, byte) in rows.iter_mut().zip(bytes) {
                let mut sum = f32x16::splat(simd, middle + 0.5);
                for (signs, &coordinate) in signs.iter().zip(&byte[nibble]) {
                    sum = signs.mul_add(coordinate, sum);
                }
                *row = sum.to_int();
            }
            let table = rows[0].narrow(rows[1]).narrow(rows[2].narrow(rows[3]));
            line.0 = table.cast_unsigned().into();
        }
    }
}

/// A block to scan, with the objective between the query and the block's centroid.
#[derive(Clone, Copy)]
pub struct Visit {
    pub block: u32,
    pub centroid_key: f32,
}

/// Estimates the objective for every entry of the visited blocks: one line of `out` a block.
pub fn estimate(tables: &Tables, arena: &[Line], visits: &[Visit], out: &mut [Floats]) {
    dispatch!(level(), simd => estimate_with(simd, tables, arena, visits, out));
}

#[simd]
fn estimate_with<S: Simd>(
    simd: S,
    tables: &Tables,
    arena: &[Line],
    visits: &[Visit],
    out: &mut [Floats],
) {
    const BYTES_AHEAD: usize = 8 << 10;
    let sign_lines = tables.lines.len();
    let block = |visit: &Visit| &arena[visit.block as usize * (sign_lines + 1)..][..=sign_lines];
    let blocks_ahead = BYTES_AHEAD.div_ceil(64 * (sign_lines + 1));
    visits.iter().take(blocks_ahead).flat_map(block).for_each(prefetch);

    for (at, (visit, out)) in visits.iter().zip(out).enumerate() {
        let (lines, ahead) = (block(visit), block(visits.get(at + blocks_ahead).unwrap_or(visit)));
        let (mut both, mut odd) = (u16x32::splat(simd, 0), u16x32::splat(simd, 0));
        for (([low, high], signs), ahead) in tables.lines.iter().zip(lines).zip(ahead) {
            prefetch(ahead);
            let signs = u8x64::load_array_ref(simd, &signs.0);
            let low = u8x64::load_array_ref(simd, &low.0).swizzle_dyn_within_blocks(signs & 15);
            let high = u8x64::load_array_ref(simd, &high.0).swizzle_dyn_within_blocks(signs >> 4);
            let words: u16x32<S> = (low + high).bitcast();
            both += words;
            odd += words >> 8;
        }
        prefetch(&ahead[sign_lines]);

        let (even, odd) = ((both - (odd << 8)).split(), odd.split());
        let (even, odd) = ((even.0 + even.1).split(), (odd.0 + odd.1).split());
        let sums = (even.0 + even.1).combine(odd.0 + odd.1).widen();
        let sums: f32x16<S> = sums.0.combine(sums.1).cast_signed().to_float();

        let (add, mul) = unpacked(simd, &lines[sign_lines]);
        let against = (f32x16::splat(simd, tables.zero) - sums) * tables.unit;
        out.0 = mul.mul_add(against, add + visit.centroid_key).into();
    }
}

/// A search for the entries within a squared distance of the query.
#[derive(Clone, Copy)]
pub struct Within {
    pub bound: f32,
    /// A centroid's key errs by at most `per_distance` times its distance, plus `fixed`.
    pub per_distance: f32,
    pub fixed: f32,
}

/// Makes infinite the estimates of the entries that cannot be `within`. Returns whether any were.
///
/// For an entry at `d = q - y`, the formula errs by `(2r - mul sg).d`. Under the random rotation
/// that has a deviation of about `0.6 mul |d|`, so the nearer an entry, the better its estimate.
pub fn rule_out(
    tables: &Tables,
    arena: &[Line],
    visits: &[Visit],
    within: Within,
    estimates: &mut [Floats],
) -> bool {
    dispatch!(level(), simd => rule_out_with(simd, tables, arena, visits, within, estimates))
}

#[simd]
fn rule_out_with<S: Simd>(
    simd: S,
    tables: &Tables,
    arena: &[Line],
    visits: &[Visit],
    within: Within,
    estimates: &mut [Floats],
) -> bool {
    const DEVIATIONS: f32 = 6.0;
    let (lines, distance) = (tables.lines.len() + 1, within.bound.max(0.0).sqrt());
    // Each look-up errs by up to half a unit, and equal coordinates make them all err alike.
    let look_ups = 8.0 * tables.lines.len() as f32;
    let per_mul = DEVIATIONS * 0.6 * distance + tables.unit * look_ups / 2.0;
    let mut any = 0;
    for (visit, estimates) in visits.iter().zip(estimates) {
        // No entry within the bound has a longer residual. `mul` is rounded by up to 1/64.
        let reach = visit.centroid_key.max(0.0).sqrt() + distance;
        let limit = within.bound + within.fixed + reach * (within.per_distance + reach / 30.0);
        let (add, mul) = unpacked(simd, &arena[(visit.block as usize + 1) * lines - 1]);
        let limits = mul.mul_add(per_mul, add.abs().mul_add(1.0 / 1024.0, limit));
        let values = f32x16::load_array_ref(simd, &estimates.0);
        let is_out = values.simd_gt(limits);
        any |= is_out.to_bitmask();
        estimates.0 = is_out.select(f32x16::splat(simd, f32::INFINITY), values).into();
    }
    any != 0
}

/// A block's `add` and `mul`.
#[inline(always)]
fn unpacked<S: Simd>(simd: S, pairs: &Line) -> (f32x16<S>, f32x16<S>) {
    let pairs: u32x16<S> = u8x64::load_array_ref(simd, &pairs.0).bitcast();
    (f32x16::from_bits(pairs & !MUL_MASK), f32x16::from_bits((pairs & MUL_MASK) << MUL_SHIFT))
}
