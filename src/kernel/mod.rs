//! The only SIMD in the crate. Each kernel is written once, generically, and the widest level
//! that the CPU has is chosen at run time.
//!
//! A public function dispatches once and then loops, because dispatching for each row costs about
//! half the time. Helpers that a kernel calls must be `#[inline(always)]`, or they silently lose
//! the level's instructions.

pub mod count;
pub mod distinct;
pub mod dot;
pub mod footprint;
pub mod minhash;
mod primitives;
pub mod quantize;
pub mod rotate;
pub mod scan;
pub mod select;
mod slab;
#[cfg(test)]
pub(crate) mod tests;
pub mod words;

use std::sync::LazyLock;

use bytemuck::{Pod, Zeroable};
use fearless_simd::Level;

pub use primitives::prefetch;
pub use slab::Slab;

/// One aligned cache line of bytes.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Line(pub [u8; 64]);

/// One aligned cache line of floats.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Floats(pub [f32; 16]);

impl Line {
    pub const ZERO: Self = Self([0; 64]);
}

impl Floats {
    pub const ZERO: Self = Self([0.0; 16]);
    pub const INFINITE: Self = Self([f32::INFINITY; 16]);
}

pub fn flat(lines: &[Floats]) -> &[f32] {
    bytemuck::cast_slice(lines)
}

pub fn flat_mut(lines: &mut [Floats]) -> &mut [f32] {
    bytemuck::cast_slice_mut(lines)
}

/// The positions of the set bits, lowest first.
#[inline(always)]
pub fn set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let position = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        position
    })
}

/// The levels that this CPU can run, widest first.
fn available_levels() -> Vec<(&'static str, Level)> {
    let best = Level::new();
    #[cfg(target_arch = "x86_64")]
    let levels = [
        ("avx512", best.as_avx512().map(Level::Avx512)),
        ("avx2", best.as_avx2().map(Level::Avx2)),
        ("sse4.2", best.as_sse4_2().map(Level::Sse4_2)),
        ("sse2", best.as_sse2().map(Level::Sse2)),
    ];
    #[cfg(not(target_arch = "x86_64"))]
    let levels = [(if best.is_fallback() { "plain" } else { "neon" }, Some(best))];
    levels.into_iter().filter_map(|(name, level)| Some((name, level?))).collect()
}

/// The widest level, or the one that `NEARVEIL_SIMD` names if the CPU has it.
static CHOSEN: LazyLock<(&str, Level)> = LazyLock::new(|| {
    let (levels, wanted) = (available_levels(), std::env::var("NEARVEIL_SIMD").unwrap_or_default());
    *levels.iter().find(|(name, _)| *name == wanted).unwrap_or(&levels[0])
});

/// The instruction set that the kernels use.
pub fn level_name() -> &'static str {
    CHOSEN.0
}

#[inline]
fn level() -> Level {
    #[cfg(test)]
    if let Some(level) = tests::FORCED.get() {
        return level;
    }
    CHOSEN.1
}

/// Runs a plain loop compiled for the widest level, for the compiler to vectorise.
/// Mark the closure, and what it calls, `#[inline(always)]`.
#[inline]
pub fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    fearless_simd::dispatch!(level(), _simd => work())
}
