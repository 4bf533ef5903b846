//! The randomized Walsh-Hadamard transform, and the float arithmetic around it.

use fearless_simd::{dispatch, f32x16, prelude::*};
use fearless_simd_macros::simd;

use super::{Floats, level};

/// Multiplies `values` by `factors`, then applies the unnormalised Walsh-Hadamard transform.
/// The length must be a power of two, and two lines or more.
pub fn hadamard(values: &mut [Floats], factors: &[Floats]) {
    dispatch!(level(), simd => hadamard_with(simd, values, factors));
}

#[simd]
fn hadamard_with<S: Simd>(simd: S, values: &mut [Floats], factors: &[Floats]) {
    let load = |line: &Floats| f32x16::load_array_ref(simd, &line.0);
    for (pair, factors) in values.as_chunks_mut::<2>().0.iter_mut().zip(factors.as_chunks::<2>().0)
    {
        let mut low = load(&pair[0]) * load(&factors[0]);
        let mut high = load(&pair[1]) * load(&factors[1]);
        // Five identical butterflies make the 32-point transform.
        for _ in 0..5 {
            let (even, odd) = low.deinterleave(high);
            (low, high) = (even + odd, even - odd);
        }
        *pair = [Floats(low.into()), Floats(high.into())];
    }
    let mut span = 2;
    while span < values.len() {
        for group in values.chunks_exact_mut(2 * span) {
            let (lows, highs) = group.split_at_mut(span);
            for (low, high) in lows.iter_mut().zip(highs) {
                let (a, b) = (load(low), load(high));
                (low.0, high.0) = ((a + b).into(), (a - b).into());
            }
        }
        span *= 2;
    }
}

/// Replaces `values` with `values * factor + other * other_factor`.
pub fn combine(values: &mut [Floats], factor: f32, other: &[Floats], other_factor: f32) {
    dispatch!(level(), simd => combine_with(simd, values, factor, other, other_factor));
}

#[simd]
fn combine_with<S: Simd>(
    simd: S,
    values: &mut [Floats],
    factor: f32,
    other: &[Floats],
    other_factor: f32,
) {
    for (value, other) in values.iter_mut().zip(other) {
        let scaled = f32x16::load_array_ref(simd, &value.0) * factor;
        value.0 = (scaled + f32x16::load_array_ref(simd, &other.0) * other_factor).into();
    }
}

pub fn inner_product(a: &[Floats], b: &[Floats]) -> f32 {
    dispatch!(level(), simd => inner_product_with(simd, a, b))
}

#[simd]
fn inner_product_with<S: Simd>(simd: S, a: &[Floats], b: &[Floats]) -> f32 {
    let mut sum = f32x16::splat(simd, 0.0);
    for (a, b) in a.iter().zip(b) {
        sum += f32x16::load_array_ref(simd, &a.0) * f32x16::load_array_ref(simd, &b.0);
    }
    sum.reduce_sum()
}
