//! Splits text into words and hashes runs of them, in flat passes over reused buffers.

use fearless_simd::{dispatch, prelude::*, u8x64, u32x16};
use fearless_simd_macros::simd;

use super::{level, prefetch};

/// Tokens read past the end by the last vector of windows.
const WINDOW_PADDING: usize = 16;

/// Lower-cased text with its words located. ASCII letters and digits, and all bytes outside
/// ASCII, belong to words: the caller has already turned other scripts' separators into spaces.
#[derive(Default)]
pub struct Words {
    /// Separators are 0. Padded, so that a word can be read 16 bytes at a time.
    folded: Vec<u8>,
    /// Each word's start and end. Only the first `edge_count` are this text's.
    edges: Vec<u32>,
    edge_count: usize,
}

impl Words {
    /// Returns whether the text is all ASCII, which it costs little to see on the way.
    pub fn split(&mut self, text: &[u8]) -> bool {
        let padded = (text.len() / 64 + 2) * 64;
        if self.folded.len() < padded {
            self.folded.resize(padded, 0);
            self.edges.resize(padded, 0);
        }
        dispatch!(level(), simd => split_with(simd, self, text))
    }

    fn spans(&self) -> &[[u32; 2]] {
        self.edges[..self.edge_count].as_chunks().0
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.spans().iter().map(|&[start, end]| &self.folded[start as usize..end as usize])
    }

    /// The first `count` bytes from `at`, or 16 at most, padded with zeros.
    #[inline(always)]
    fn piece(&self, at: usize, count: usize) -> u128 {
        const FIRST_BYTES: [u128; 17] = {
            let (mut masks, mut count) = ([u128::MAX; 17], 0);
            while count < 16 {
                masks[count] = (1 << (8 * count)) - 1;
                count += 1;
            }
            masks
        };
        let bytes = self.folded[at..at + 16].try_into().expect("16 bytes");
        u128::from_le_bytes(bytes) & FIRST_BYTES[count.min(16)]
    }

    /// Each word padded with zeros to 16 bytes, or what `shorten` makes of a longer one.
    pub fn blocks(&self, shorten: impl Fn(&[u8]) -> u128) -> impl Iterator<Item = u128> {
        self.spans().iter().map(move |&[start, end]| match (start as usize, end as usize) {
            (start, end) if end - start > 16 => shorten(&self.folded[start..end]),
            (start, end) => self.piece(start, end - start),
        })
    }

    /// Replaces `out` with a hash of each word: a seeded, folded multiply. It is not a PRF.
    pub fn hash(&self, seed: [u64; 2], out: &mut Vec<u32>) {
        let absorb = |state: u64, at: usize, count: usize| {
            let piece = self.piece(at, count);
            let product =
                u128::from(piece as u64 ^ seed[0]) * u128::from((piece >> 64) as u64 ^ state);
            product as u64 ^ (product >> 64) as u64
        };
        out.clear();
        out.reserve(self.spans().len() + WINDOW_PADDING);
        out.resize(self.spans().len(), 0);
        for (out, &[start, end]) in out.iter_mut().zip(self.spans()) {
            let (mut at, end) = (start as usize, end as usize);
            let mut state = absorb(seed[1], at, end - at);
            while end - at > 16 {
                at += 16;
                state = absorb(state, at, end - at);
            }
            *out = (state ^ (state >> 32)) as u32;
        }
    }
}

#[simd]
fn split_with<S: Simd>(simd: S, words: &mut Words, text: &[u8]) -> bool {
    const LINES_AHEAD: usize = 24;
    let (lines, rest) = text.as_chunks::<64>();
    lines.iter().take(LINES_AHEAD).for_each(prefetch);
    let mut last = [0; 64];
    last[..rest.len()].copy_from_slice(rest);
    let offsets = u8x64::from_fn(simd, |lane| lane as u8);
    let mut all_bits = u8x64::splat(simd, 0);
    let (edges, mut count, mut in_word) = (words.edges.as_mut_slice(), 0, 0);
    for (at, folded) in words.folded.as_chunks_mut::<64>().0[..=lines.len()].iter_mut().enumerate()
    {
        let bytes = u8x64::load_array_ref(simd, lines.get(at).unwrap_or(&last));
        lines.get(at + LINES_AHEAD).into_iter().for_each(prefetch);
        all_bits |= bytes;
        let lower = bytes | 0x20;
        let letter = (lower - b'a').simd_lt(26);
        let kept = letter | (bytes - b'0').simd_lt(10) | bytes.simd_ge(0x80);
        *folded = kept.select(letter.select(lower, bytes), u8x64::splat(simd, 0)).into();

        let kept = kept.to_bitmask();
        let changes = kept ^ (kept << 1 | in_word);
        in_word = kept >> 63;
        let (first, second) = offsets.compress(SimdMask::from_bitmask(simd, changes)).widen();
        let (out, found) = (&mut edges[count..][..64], changes.count_ones() as usize);
        let (start, (a, b)) = (at as u32 * 64, first.widen());
        (a + start).store_slice(&mut out[..16]);
        (b + start).store_slice(&mut out[16..32]);
        if found > 32 {
            let (c, d) = second.widen();
            (c + start).store_slice(&mut out[32..48]);
            (d + start).store_slice(&mut out[48..]);
        }
        count += found;
    }
    words.edge_count = count;
    !all_bits.simd_ge(0x80).any_true()
}

/// Replaces `tokens` with a hash of each run of `size` of them. Fewer than `size` make one run.
pub fn hash_windows(tokens: &mut Vec<u32>, size: usize, seed: u32) {
    if !tokens.is_empty() {
        let size = size.min(tokens.len());
        let windows = tokens.len() + 1 - size;
        tokens.resize(tokens.len() + WINDOW_PADDING, 0);
        dispatch!(level(), simd => hash_windows_with(simd, &mut tokens[..], windows, size, seed));
        tokens.truncate(windows);
    }
}

#[simd]
fn hash_windows_with<S: Simd>(simd: S, tokens: &mut [u32], windows: usize, size: usize, seed: u32) {
    // Hashing each window afresh vectorises; a rolling hash does not.
    for start in (0..windows).step_by(16) {
        let mut state = u32x16::splat(simd, seed);
        for run in tokens[start..][..size + 15].windows(16) {
            state = (state ^ u32x16::from_slice(simd, run)) * 0x9E37_79B1;
            state ^= state >> 15;
        }
        (state * 0x85EB_CA6B).store_slice(&mut tokens[start..][..16]);
    }
}
