//! Sixteen-bit quantisation, kept as two byte planes so that most reads touch only the first.
//!
//! A coordinate is `step * (high - 128 + low / 256)`, with `high` unsigned and `low` signed.

use bytemuck::{Pod, Zeroable};
use fearless_simd::{dispatch, f32x16, i8x64, i16x32, i32x16, prelude::*, u8x64};
use fearless_simd_macros::simd;

use super::{Floats, Line, level, prefetch};

/// What the byte planes of one vector leave out.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Scale {
    pub step: f32,
    /// The squared length of the vector that the high plane alone stands for.
    pub norm: f32,
}

/// Fills both planes. `values` has four lines for each line of a plane.
pub fn quantize(values: &[Floats], high: &mut [Line], low: &mut [Line]) -> Scale {
    dispatch!(level(), simd => quantize_with(simd, values, high, low))
}

#[simd]
fn quantize_with<S: Simd>(
    simd: S,
    values: &[Floats],
    high: &mut [Line],
    low: &mut [Line],
) -> Scale {
    let mut largest = f32x16::splat(simd, 0.0);
    for line in values {
        largest = largest.max(f32x16::load_array_ref(simd, &line.0).abs());
    }
    // The floor keeps the reciprocal finite for a zero vector.
    let step = (largest.reduce_max() / 127.0).max(1e-30);
    let per_unit = 256.0 / step;
    let mut squares = i32x16::splat(simd, 0);
    for ((quad, high), low) in values.as_chunks::<4>().0.iter().zip(high).zip(low) {
        let first = whole(simd, &quad[0], per_unit).narrow(whole(simd, &quad[1], per_unit));
        let second = whole(simd, &quad[2], per_unit).narrow(whole(simd, &quad[3], per_unit));
        let (first_high, second_high) = ((first + 128) >> 8, (second + 128) >> 8);
        squares += first_high.pairwise_dot_product(first_high);
        squares += second_high.pairwise_dot_product(second_high);
        high.0 = (first_high.narrow(second_high).cast_unsigned() ^ 0x80).into();
        low.0 = first.narrow(second).cast_unsigned().into();
    }
    Scale { step, norm: step * step * squares.reduce_sum() as f32 }
}

#[inline(always)]
fn whole<S: Simd>(simd: S, line: &Floats, factor: f32) -> i32x16<S> {
    (f32x16::load_array_ref(simd, &line.0) * factor).round_ties_even().to_int()
}

/// The 64 coordinates of one line of each plane, in 256ths of a step.
#[inline(always)]
fn join<S: Simd>(simd: S, high: &Line, low: &Line) -> [f32x16<S>; 4] {
    let high: i8x64<S> = (u8x64::load_array_ref(simd, &high.0) ^ 0x80).cast_signed();
    let low: i8x64<S> = u8x64::load_array_ref(simd, &low.0).cast_signed();
    let ((high_a, high_b), (low_a, low_b)) = (high.widen(), low.widen());
    let (first, second): (i16x32<S>, i16x32<S>) = ((high_a << 8) + low_a, (high_b << 8) + low_b);
    let ((a, b), (c, d)) = (first.widen(), second.widen());
    [a.to_float(), b.to_float(), c.to_float(), d.to_float()]
}

pub fn dequantize(high: &[Line], low: &[Line], step: f32, values: &mut [Floats]) {
    dispatch!(level(), simd => dequantize_with(simd, high, low, step, values));
}

#[simd]
fn dequantize_with<S: Simd>(simd: S, high: &[Line], low: &[Line], step: f32, out: &mut [Floats]) {
    for ((quad, high), low) in out.as_chunks_mut::<4>().0.iter_mut().zip(high).zip(low) {
        for (line, joined) in quad.iter_mut().zip(join(simd, high, low)) {
            line.0 = (joined * (step / 256.0)).into();
        }
    }
}

/// Quantised vectors, one after another, `width` lines each.
#[derive(Clone, Copy)]
pub struct Planes<'a> {
    pub width: usize,
    pub high: &'a [Line],
    pub low: &'a [Line],
    pub scales: &'a [Scale],
}

impl<'a> Planes<'a> {
    #[inline(always)]
    pub fn high(&self, row: u32) -> &'a [Line] {
        &self.high[row as usize * self.width..][..self.width]
    }

    #[inline(always)]
    pub fn low(&self, row: u32) -> &'a [Line] {
        &self.low[row as usize * self.width..][..self.width]
    }
}

/// What a search minimises.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Objective {
    /// `|q - x|²`
    #[default]
    Distance,
    /// `-2 q.x`: the same without the two norms, so that one scan serves both.
    Product,
}

/// The objective between a float query and each of `rows`, from all sixteen bits.
pub fn fine_keys(
    query: &[Floats],
    objective: Objective,
    planes: Planes,
    rows: &[u32],
    keys: &mut [f32],
) {
    dispatch!(level(), simd => fine_keys_with(simd, query, objective, planes, rows, keys));
}

#[simd]
fn fine_keys_with<S: Simd>(
    simd: S,
    query: &[Floats],
    objective: Objective,
    planes: Planes,
    rows: &[u32],
    keys: &mut [f32],
) {
    const ROWS_AHEAD: usize = 12;
    for &row in rows.iter().take(ROWS_AHEAD) {
        planes.low(row).iter().for_each(prefetch);
    }
    for (at, (&row, key)) in rows.iter().zip(keys).enumerate() {
        if let Some(&ahead) = rows.get(at + ROWS_AHEAD) {
            planes.low(ahead).iter().for_each(prefetch);
        }
        let unit = f32x16::splat(simd, planes.scales[row as usize].step / 256.0);
        let mut sums = [f32x16::splat(simd, 0.0); 4];
        let lines = planes.high(row).iter().zip(planes.low(row));
        for (quad, (high, low)) in query.as_chunks::<4>().0.iter().zip(lines) {
            for ((sum, query), stored) in sums.iter_mut().zip(quad).zip(join(simd, high, low)) {
                let query = f32x16::load_array_ref(simd, &query.0);
                *sum = match objective {
                    Objective::Distance => {
                        let gap = stored.mul_sub(unit, query);
                        gap.mul_add(gap, *sum)
                    }
                    Objective::Product => (stored * unit).mul_add(query, *sum),
                };
            }
        }
        let total = ((sums[0] + sums[1]) + (sums[2] + sums[3])).reduce_sum();
        *key = if objective == Objective::Distance { total } else { -2.0 * total };
    }
}
