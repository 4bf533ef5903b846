//! MinHash signatures of 128 one-byte slots.

use bytemuck::{Pod, Zeroable};
use fearless_simd::{dispatch, prelude::*, u8x64, u32x16};
use fearless_simd_macros::simd;

use super::{level, prefetch, set_bits};

pub const SLOTS: usize = 128;

#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Signature(pub [u8; SLOTS]);

/// Signs a non-empty list of element hashes. Repeats and order make no difference.
///
/// One pass puts each element in the slot that its top bits name (one-permutation hashing).
/// A slot left empty takes the classic MinHash of all the elements under its own hash function,
/// which keeps the estimate unbiased and as accurate for small sets as for large.
pub fn sign(elements: &[u32]) -> Signature {
    dispatch!(level(), simd => sign_with(simd, elements))
}

#[simd]
fn sign_with<S: Simd>(simd: S, elements: &[u32]) -> Signature {
    let mut minima = [u32::MAX; SLOTS];
    for &element in elements {
        let least = &mut minima[(element >> 25) as usize];
        *least = element.min(*least);
    }

    let (lines, rest) = elements.as_chunks::<16>();
    let mut last = [elements[0]; 16];
    last[..rest.len()].copy_from_slice(rest);
    let last = u32x16::load_array(simd, last);
    for (half, minima) in minima.as_chunks_mut::<64>().0.iter_mut().enumerate() {
        let mut empty = 0;
        for (at, line) in minima.as_chunks::<16>().0.iter().enumerate() {
            empty |= u32x16::load_array_ref(simd, line).simd_eq(u32::MAX).to_bitmask() << (16 * at);
        }
        for slot in set_bits(empty) {
            let salt = mix((half * 64 + slot + 1) as u32);
            let multiplier = mix(salt) | 1;
            let mut least = (last ^ salt) * multiplier;
            for line in lines {
                least = least.min((u32x16::load_array_ref(simd, line) ^ salt) * multiplier);
            }
            minima[slot] = least.reduce_min();
        }
    }

    // A minimum's own top bits are nearly constant, so mix it before keeping a byte.
    let mut signature = Signature([0; SLOTS]);
    for (byte, least) in signature.0.iter_mut().zip(minima) {
        *byte = (mix(least) >> 24) as u8;
    }
    signature
}

#[inline(always)]
fn mix(value: u32) -> u32 {
    let value = value.wrapping_mul(0x9E37_79B1);
    (value ^ (value >> 15)).wrapping_mul(0x85EB_CA6B)
}

/// Replaces `out` with the number of slots in which each of `rows` agrees with `query`.
pub fn agreements(query: &Signature, signatures: &[Signature], rows: &[u32], out: &mut Vec<u8>) {
    out.resize(rows.len(), 0);
    dispatch!(level(), simd => agreements_with(simd, query, signatures, rows, &mut out[..]));
}

#[simd]
fn agreements_with<S: Simd>(
    simd: S,
    query: &Signature,
    signatures: &[Signature],
    rows: &[u32],
    out: &mut [u8],
) {
    const ROWS_AHEAD: usize = 16;
    let query = halves(simd, query);
    for (at, (&row, out)) in rows.iter().zip(out).enumerate() {
        let ahead = &signatures[*rows.get(at + ROWS_AHEAD).unwrap_or(&row) as usize];
        prefetch(&ahead.0[0]);
        prefetch(&ahead.0[64]);
        *out = agreeing(query, halves(simd, &signatures[row as usize])).count_ones() as u8;
    }
}

/// A bit for each slot in which two signatures agree.
pub fn agreeing_slots(a: &Signature, b: &Signature) -> u128 {
    dispatch!(level(), simd => agreeing(halves(simd, a), halves(simd, b)))
}

/// The number of slots in which two signatures agree.
pub fn agreement(a: &Signature, b: &Signature) -> u8 {
    agreeing_slots(a, b).count_ones() as u8
}

/// Gives `visit` the place of each of `others` that agrees with `query` in `least` slots or more,
/// and in how many.
pub fn close_to(
    query: &Signature,
    others: &[Signature],
    least: u8,
    mut visit: impl FnMut(usize, u8),
) {
    dispatch!(level(), simd => close_to_with(simd, query, others, least, &mut visit));
}

#[simd]
fn close_to_with<S: Simd>(
    simd: S,
    query: &Signature,
    others: &[Signature],
    least: u8,
    visit: &mut dyn FnMut(usize, u8),
) {
    let query = halves(simd, query);
    for (at, other) in others.iter().enumerate() {
        let slots = agreeing(query, halves(simd, other)).count_ones() as u8;
        if slots >= least {
            visit(at, slots);
        }
    }
}

#[inline(always)]
fn halves<S: Simd>(simd: S, signature: &Signature) -> [u8x64<S>; 2] {
    [u8x64::from_slice(simd, &signature.0[..64]), u8x64::from_slice(simd, &signature.0[64..])]
}

#[inline(always)]
fn agreeing<S: Simd>(a: [u8x64<S>; 2], b: [u8x64<S>; 2]) -> u128 {
    u128::from(a[0].simd_eq(b[0]).to_bitmask()) | u128::from(a[1].simd_eq(b[1]).to_bitmask()) << 64
}
