//! The bytes of a snapshot: a line, frames, an empty frame, and a tag over all of those.
//!
//! A frame is its length as a little-endian u32, the complement of that, and its bytes.

use std::io::Read;

use crate::crypto::Key;
use crate::engine::{Error, Result};
use crate::memory::{self, Reservation};

const FIRST_LINE: &[u8] = b"nearveil snapshot\n";
/// The copies that a restore makes of a frame.
const COPIES: usize = 3;
const STEP_BYTES: usize = 2 << 20;

pub const ALTERED: Error = Error::BadSnapshot("it was altered or damaged");

fn tag(hasher: &blake3::Hasher, hash_key: &Key) -> blake3::Hash {
    hash_key.derive("nearveil 1 snapshot").keyed_hash(hasher.finalize().as_bytes()).into()
}

#[derive(Default)]
pub struct FrameWriter(blake3::Hasher);

impl FrameWriter {
    pub fn frame(&mut self, bytes: &[u8]) -> Vec<u8> {
        let start = if self.0.count() == 0 { FIRST_LINE } else { &[] };
        let length = u32::try_from(bytes.len()).expect("a request's limits bound a row");
        let framed = [start, &length.to_le_bytes(), &(!length).to_le_bytes(), bytes].concat();
        self.0.update(&framed);
        framed
    }

    pub fn end(mut self, hash_key: &Key) -> Vec<u8> {
        [&self.frame(&[])[..], tag(&self.0, hash_key).as_bytes()].concat()
    }
}

pub struct FrameReader<R> {
    source: R,
    hasher: blake3::Hasher,
}

impl<R: Read> FrameReader<R> {
    pub fn new(source: R) -> Result<Self> {
        let mut reader = Self { source, hasher: blake3::Hasher::new() };
        match reader.take(FIRST_LINE.len()) {
            Ok(line) if line == FIRST_LINE => Ok(reader),
            _ => Err(Error::BadSnapshot(
                "it does not start as one; with curl, send it with -T or --data-binary",
            )),
        }
    }

    /// The buffer grows with what arrives, and not with what a length claims.
    fn take(&mut self, length: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(length.min(STEP_BYTES));
        while bytes.len() < length {
            memory::check(bytes.len())?;
            let step = STEP_BYTES.min(length - bytes.len());
            if self.source.by_ref().take(step as u64).read_to_end(&mut bytes).ok() != Some(step) {
                return Err(Error::BadSnapshot("it is cut short"));
            }
        }
        self.hasher.update(&bytes);
        Ok(bytes)
    }

    /// `None` at the empty frame.
    pub fn frame(&mut self) -> Result<Option<(Vec<u8>, Reservation)>> {
        let [length, complement]: [u32; 2] = bytemuck::pod_read_unaligned(&self.take(8)?);
        if length != !complement {
            return Err(ALTERED);
        }
        let bytes = self.take(length as usize)?;
        let room = memory::reserve(COPIES * bytes.len())?;
        Ok(Some((bytes, room)).filter(|_| length > 0))
    }

    pub fn check_end(mut self, hash_key: &Key) -> Result<()> {
        let expected = tag(&self.hasher, hash_key);
        if expected == self.take(blake3::OUT_LEN)?[..] && self.take(1).is_err() {
            return Ok(());
        }
        Err(ALTERED)
    }
}
