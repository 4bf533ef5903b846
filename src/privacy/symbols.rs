//! The lossy modes for sets, text and fields. Each keeps a symbol for each of a fixed number of
//! bins, so one index serves them all.

use super::RandomizedResponse;
use super::additive::{self, AdditiveNoise};
use super::bins::Bins;
use super::masked::{self, MaskedMinHash};
use super::noise_source::NoiseSource;
use crate::kernel::count::Wanted;
use crate::model::{Invalid, Neighbours, Noise, Privacy, Randomizing, Source};

#[derive(Debug, Clone, Copy)]
pub enum SymbolMechanism {
    Response(RandomizedResponse),
    Additive(AdditiveNoise),
    Masked(MaskedMinHash),
}

impl SymbolMechanism {
    /// `None` outside the lossy modes.
    pub(super) fn new(source: &Source, privacy: Privacy) -> Result<Option<Self>, Invalid> {
        Ok(match privacy {
            Privacy::Randomized(Randomizing::Sets { theta, typical_size }) => {
                Some(Self::Masked(MaskedMinHash::new(theta, typical_size)))
            }
            Privacy::Noise(Noise {
                epsilon,
                neighbours: Neighbours::Sets { protect, typical_size, additive },
                ..
            }) => {
                let bins = Bins::new(source, protect, typical_size);
                Some(match additive {
                    Some(additive) => Self::Additive(AdditiveNoise::new(bins, epsilon, additive)?),
                    None => Self::Response(RandomizedResponse::new(bins, epsilon)),
                })
            }
            _ => None,
        })
    }

    pub fn bins(&self) -> usize {
        match self {
            Self::Response(noise) => noise.bins(),
            Self::Additive(noise) => noise.bins(),
            Self::Masked(_) => masked::BINS,
        }
    }

    pub fn bits_per_symbol(&self) -> usize {
        match self {
            Self::Response(noise) => noise.bits_per_symbol(),
            Self::Additive(_) => additive::BITS_PER_SYMBOL,
            Self::Masked(_) => masked::BITS_PER_SYMBOL,
        }
    }

    /// A record's sketch, or without `noise` a query's.
    pub(super) fn sketch(&self, hashes: &[u64], noise: Option<&mut NoiseSource>) -> SymbolSketch {
        let symbols = match (self, noise) {
            (Self::Response(it), Some(noise)) => it.release(hashes, noise),
            (Self::Response(it), None) => it.clean_symbols(hashes),
            (Self::Additive(it), Some(noise)) => it.release(hashes, noise),
            (Self::Additive(it), None) => it.clean_symbols(hashes),
            (Self::Masked(it), noise) => it.symbols(hashes, noise),
        };
        SymbolSketch { symbols, bits_per_symbol: self.bits_per_symbol() as u8 }
    }

    pub(super) fn probe(
        &self,
        SymbolSketch { symbols, .. }: &SymbolSketch,
        is_stored: bool,
    ) -> SymbolProbe {
        let occupied = (0..).zip(symbols.iter().copied()).filter(|&(_, symbol)| symbol != 0);
        match self {
            Self::Response(_) => SymbolProbe::equal_to(occupied, is_stored),
            Self::Additive(noise) => {
                let wanted =
                    occupied.filter_map(|(bin, symbol)| noise.wanted(bin, symbol)).collect();
                SymbolProbe { wanted, is_stored, size_class: 0 }
            }
            Self::Masked(_) => MaskedMinHash::probe(symbols, is_stored),
        }
    }
}

#[derive(Clone)]
pub struct SymbolSketch {
    pub(super) symbols: Vec<u16>,
    pub(super) bits_per_symbol: u8,
}

impl SymbolSketch {
    pub fn symbols(&self) -> &[u16] {
        &self.symbols
    }

    pub fn nonzero(&self) -> usize {
        self.symbols.iter().filter(|&&symbol| symbol != 0).count()
    }

    /// The symbols from the low bits up. They always fill whole bytes.
    pub fn packed(&self) -> Vec<u8> {
        with_constant_bits(
            self.bits_per_symbol.into(),
            #[inline(always)]
            |bits| {
                let mut bytes = Vec::with_capacity(self.symbols.len() * bits / 8);
                let mut pack = |eight: &[u16]| {
                    let run = eight.iter().rfold(0, |run, &it| run << bits | u128::from(it));
                    bytes.extend_from_slice(&run.to_le_bytes()[..eight.len() * bits / 8]);
                };
                let (eights, rest) = self.symbols.as_chunks::<8>();
                eights.iter().for_each(|eight| pack(eight));
                pack(rest);
                bytes
            },
        )
    }

    pub fn unpacked(bytes: &[u8], bits_per_symbol: u8) -> Option<Self> {
        let symbols = with_constant_bits(
            Some(usize::from(bits_per_symbol)).filter(|bits| (1..16).contains(bits))?,
            #[inline(always)]
            |bits| {
                let unpack = |bytes: &[u8]| -> [u16; 8] {
                    let run = bytes.iter().rfold(0, |run, &byte| run << 8 | u128::from(byte));
                    std::array::from_fn(|at| (run >> (at * bits)) as u16 & ((1 << bits) - 1))
                };
                let (mut symbols, runs) =
                    (Vec::with_capacity(bytes.len() * 8 / bits), bytes.chunks_exact(bits));
                let rest = runs.remainder();
                runs.for_each(|run| symbols.extend_from_slice(&unpack(run)));
                symbols.extend_from_slice(&unpack(rest)[..rest.len() * 8 / bits]);
                symbols
            },
        );
        Some(Self { symbols, bits_per_symbol })
    }
}

/// Compiles `work` apart for each usual size of symbol. Shifts by a variable are many times slower.
#[inline(always)]
fn with_constant_bits<T>(bits: usize, work: impl Fn(usize) -> T) -> T {
    match bits {
        1 => work(1),
        2 => work(2),
        4 => work(4),
        8 => work(8),
        _ => work(bits),
    }
}

/// The symbols that a query looks for.
pub struct SymbolProbe {
    pub wanted: Vec<Wanted>,
    /// The query is a stored sketch, so it carries randomness of its own.
    pub(super) is_stored: bool,
    /// Randomized mode: the set's size, in half octaves.
    pub(super) size_class: u16,
}

impl SymbolProbe {
    /// The bins in which `stored` has a wanted symbol.
    pub fn matches(&self, stored: &SymbolSketch) -> usize {
        let is_met = |it: &&Wanted| (it.low..=it.high).contains(&stored.symbols[it.bin as usize]);
        self.wanted.iter().filter(is_met).count()
    }

    pub(super) fn equal_to(symbols: impl Iterator<Item = (u32, u16)>, is_stored: bool) -> Self {
        let wanted = symbols.map(|(bin, symbol)| Wanted { bin, low: symbol, high: symbol });
        Self { wanted: wanted.collect(), is_stored, size_class: 0 }
    }
}
