//! How often each id has been released. Fresh noise on every rewrite would average out, so the
//! count is committed with each record and outlives its deletion.

use std::collections::HashMap;

use crate::crypto::Key;
use crate::model::Id;

/// Ids fall into this many partitions, which shards share out. Stored data depends on it.
pub const PARTITIONS: u8 = 64;

pub type Partition = u8;

/// A keyed hash of an id, so that the ledger holds no deleted id.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct LedgerKey(pub(super) [u8; 16]);

impl LedgerKey {
    pub(super) fn partition(self) -> Partition {
        self.0[0] % PARTITIONS
    }
}

pub(super) struct IdHasher(Key);

impl IdHasher {
    pub fn new(hash_key: &Key) -> Self {
        Self(hash_key.derive("nearveil 1 ledger"))
    }

    pub fn key(&self, id: &Id) -> LedgerKey {
        let hash = self.0.keyed_hash(id.as_str().as_bytes());
        LedgerKey(*hash.first_chunk().expect("a hash has 32 bytes"))
    }
}

#[derive(Clone, Default)]
pub struct Ledger(HashMap<LedgerKey, u32>);

impl Ledger {
    pub fn releases(&self, key: LedgerKey) -> u32 {
        self.0.get(&key).copied().unwrap_or(0)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Notes that `key` has had at least that many releases.
    pub fn record(&mut self, key: LedgerKey, releases: u32) {
        let known = self.0.entry(key).or_default();
        *known = releases.max(*known);
    }

    /// Strikes `key` out if that is its count, and returns whether it was.
    pub fn take(&mut self, key: LedgerKey, releases: u32) -> bool {
        self.releases(key) == releases && self.0.remove(&key).is_some()
    }

    pub fn memory_bytes(&self) -> usize {
        self.0.capacity() * size_of::<(LedgerKey, u32)>()
    }
}
