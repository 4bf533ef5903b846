//! How often each id has been released. Fresh noise on every rewrite would average out, so the
//! count is committed with each record and outlives its deletion.

use std::collections::HashMap;

/// A keyed hash of an id, so that the ledger holds no deleted id.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct LedgerKey(pub(super) [u8; 16]);

#[derive(Clone, Default)]
pub struct Ledger(HashMap<LedgerKey, u32>);

impl Ledger {
    pub fn releases(&self, key: LedgerKey) -> u32 {
        self.0.get(&key).copied().unwrap_or(0)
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
