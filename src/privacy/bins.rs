//! One-permutation hashing without any filling of empty bins, so that one element changes at most
//! one bin. The noise mechanisms for sets rest on that.

use crate::model::Source;

#[derive(Debug, Clone, Copy)]
pub struct Bins {
    pub count: usize,
    /// m: how many elements, and so bins, may differ between neighbours.
    pub sensitivity: u32,
}

impl Bins {
    pub fn new(source: &Source, protect: u32, typical_size: u32) -> Self {
        let sensitivity = source.elements_changed(protect);
        Self { count: (16 * typical_size as usize).next_multiple_of(64), sensitivity }
    }
}

/// For each bin, 0 if it is empty, and otherwise a symbol from its least hash.
pub fn symbols(hashes: &[u64], bins: usize, symbol_count: usize) -> Vec<u16> {
    let mut least = vec![u64::MAX; bins];
    for &hash in hashes {
        let bin = (u64::from(hash as u32) * bins as u64) >> 32;
        least[bin as usize] = least[bin as usize].min(hash >> 32);
    }
    // The low bits of a minimum are still uniform.
    let nonzero = symbol_count as u64 - 1;
    let symbol =
        |least: u64| if least == u64::MAX { 0 } else { 1 + (((least & 0xffff) * nonzero) >> 16) };
    least.into_iter().map(|least| symbol(least) as u16).collect()
}
