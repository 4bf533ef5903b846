//! Jaccard similarity, from signatures and from elements.

use crate::kernel::minhash::SLOTS;

/// The similarity that `agreeing` slots stand for, less the 1 in 256 that agree by chance.
pub fn estimate(agreeing: u8) -> f32 {
    (f32::from(agreeing) * (256 / SLOTS) as f32 - 1.0) / 255.0
}

/// The lowest estimate worth verifying. Three deviations of slack lose about one pair in a
/// thousand at the threshold.
pub fn lowest_likely(threshold: f32) -> f32 {
    threshold - 3.0 * (threshold * (1.0 - threshold) / SLOTS as f32).sqrt()
}

pub fn jaccard(shared: u32, size: u32, other_size: u32) -> f32 {
    (f64::from(shared) / f64::from(size + other_size - shared)) as f32
}
