//! How numbered byte strings lie in sled.
//!
//! Neighbouring rows share a parcel, since sled's cost is mostly for each key. A parcel is cut
//! into values of at most 4 KB, since sled moves larger pages to blob files that it never syncs.
//! A key is a family byte, the parcel's last number, and a countdown of its parts. Keys therefore
//! ascend as they are written, and the first key at or after a number starts that number's parcel.

use std::ops::Range;

use serde_bytes::Bytes;
use sled::IVec;

use super::{READ_BYTES, Result, StoreError};

const VALUE_BYTES: usize = 4096;
/// The most that a row's number and length take.
const ROW_HEADER_BYTES: usize = 15;
/// sled evicts from each of its 256 cache shards only at every 64th access, so pages that are read
/// once would fill 500 MB, whatever the cache's capacity. More accesses keep that under 30 MB.
const TOUCHES_PER_VALUE: usize = 7;
const TOUCHES_PER_READ: usize = 12;
const LAST_PART: u32 = u32::MAX;

#[derive(Clone, Copy)]
pub enum Family {
    Rows = b'r' as isize,
    Checkpoints = b'c' as isize,
}

pub type Key = [u8; 13];

fn key(family: Family, number: u64, part: u32) -> Key {
    let mut key = [family as u8; 13];
    key[1..9].copy_from_slice(&number.to_be_bytes());
    key[9..].copy_from_slice(&part.to_be_bytes());
    key
}

/// The keys of the parcels whose last number is in `span`.
pub fn keys(family: Family, span: Range<u64>) -> Range<Key> {
    key(family, span.start, 0)..key(family, span.end, 0)
}

/// The keys and values that hold `rows`, in order.
pub fn pack<'a>(
    family: Family,
    rows: impl Iterator<Item = (u64, &'a [u8])>,
) -> impl Iterator<Item = (Key, IVec)> {
    let mut rows = rows.peekable();
    let parcels = std::iter::from_fn(move || {
        let mut parcel = Vec::with_capacity(VALUE_BYTES);
        let mut last = None;
        while let Some((number, bytes)) = rows.next_if(|(_, bytes)| {
            parcel.is_empty() || parcel.len() + ROW_HEADER_BYTES + bytes.len() <= VALUE_BYTES
        }) {
            parcel = postcard::to_extend(&(number, Bytes::new(bytes)), parcel).expect("it grows");
            last = Some(number);
        }
        Some((last?, parcel))
    });
    parcels.flat_map(move |(last, parcel)| {
        let parts = parcel.len().div_ceil(VALUE_BYTES);
        (0..parts).map(move |at| {
            let value = &parcel[at * VALUE_BYTES..parcel.len().min((at + 1) * VALUE_BYTES)];
            (key(family, last, LAST_PART - (parts - 1 - at) as u32), value.into())
        })
    })
}

/// The first rows in `span`: whole parcels, up to about [`READ_BYTES`].
pub fn read(tree: &sled::Tree, family: Family, span: Range<u64>) -> Result<Vec<(u64, Vec<u8>)>> {
    let (mut rows, mut parcel, mut bytes_read) = (Vec::new(), Vec::new(), 0);
    for pair in tree.range(keys(family, span.start..u64::MAX)) {
        let (key, value) = pair?;
        for _ in 0..if rows.is_empty() && parcel.is_empty() {
            TOUCHES_PER_READ
        } else {
            TOUCHES_PER_VALUE
        } {
            tree.contains_key(&key)?;
        }
        parcel.extend_from_slice(&value);
        if !key.ends_with(&LAST_PART.to_be_bytes()) {
            continue;
        }
        let (mut rest, mut next) = (parcel.as_slice(), 0);
        while !rest.is_empty() {
            let (number, bytes): (u64, &Bytes);
            ((number, bytes), rest) = postcard::take_from_bytes(rest)
                .map_err(|_| StoreError::Damaged("a parcel of rows is cut short".into()))?;
            if span.contains(&number) {
                rows.push((number, bytes.to_vec()));
            }
            next = number.saturating_add(1);
        }
        bytes_read += parcel.len();
        parcel.clear();
        if next >= span.end || bytes_read >= READ_BYTES {
            break;
        }
    }
    Ok(rows)
}
