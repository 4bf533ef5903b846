//! What memory holds of each item besides its sketch: its id, its row, and a small payload.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};

use hashbrown::HashTable;

use crate::index::{Bitset, Slot};
use crate::kernel::prefetch;
use crate::model::{Id, Payload};
use crate::privacy::Release;
use crate::store::RowNumber;

/// Larger payloads are read from the store when they are asked for.
const PAYLOAD_IN_MEMORY_BYTES: usize = 1024;

pub struct Stored {
    pub row: RowNumber,
    pub first_row: RowNumber,
    pub bytes: u32,
    /// So that the id table can grow without hashing every id again.
    id_hash: u32,
    pub has_large_payload: bool,
    pub small_payload: Option<Payload>,
}

#[derive(Default)]
pub struct Items {
    /// Apart from the rest, since a hit needs nothing else.
    ids: Vec<Id>,
    stored: Vec<Stored>,
    alive: Bitset,
    by_id: HashTable<Slot>,
    hasher: RandomState,
    /// The order of scrolling, which replacing an item does not change.
    by_first_row: BTreeMap<RowNumber, Slot>,
    heap_bytes: usize,
}

fn widened(hash: u32) -> u64 {
    u64::from(hash) * 0x1_0000_0001
}

impl Items {
    /// Adds the next slot. It is not alive until it is [`published`](Self::publish).
    pub fn push(&mut self, release: &Release, row: RowNumber, first_row: RowNumber, bytes: u32) {
        let payload = release.payload().filter(|it| it.as_json().len() <= PAYLOAD_IN_MEMORY_BYTES);
        let id_bytes = release.id().as_str().len();
        self.heap_bytes += payload.map_or(0, |payload| payload.as_json().len());
        self.heap_bytes += if id_bytes > size_of::<Id>() { id_bytes } else { 0 };
        self.stored.push(Stored {
            row,
            first_row,
            bytes,
            id_hash: self.hash(release.id()),
            has_large_payload: payload.is_none() && release.payload().is_some(),
            small_payload: payload.cloned(),
        });
        self.ids.push(release.id().clone());
    }

    /// Makes `slot` the item with its id, and returns the slot that it replaces.
    pub fn publish(&mut self, slot: Slot) -> Option<Slot> {
        let Stored { id_hash, first_row, .. } = self.stored[slot as usize];
        let replaced = self.find_hashed(&self.ids[slot as usize], id_hash);
        replaced.inspect(|&replaced| self.remove(replaced));
        let hash_of = |&slot: &Slot| widened(self.stored[slot as usize].id_hash);
        self.by_id.insert_unique(widened(id_hash), slot, hash_of);
        self.by_first_row.insert(first_row, slot);
        self.alive.insert(slot);
        replaced
    }

    pub fn remove(&mut self, slot: Slot) {
        let stored = &mut self.stored[slot as usize];
        if let Ok(entry) = self.by_id.find_entry(widened(stored.id_hash), |&other| other == slot) {
            entry.remove();
        }
        self.heap_bytes -= stored.small_payload.take().map_or(0, |payload| payload.as_json().len());
        stored.has_large_payload = false;
        self.by_first_row.remove(&stored.first_row);
        self.alive.remove(slot);
    }

    pub fn find(&self, id: &Id) -> Option<Slot> {
        self.find_hashed(id, self.hash(id))
    }

    fn find_hashed(&self, id: &Id, hash: u32) -> Option<Slot> {
        self.by_id.find(widened(hash), |&slot| self.ids[slot as usize] == *id).copied()
    }

    fn hash(&self, id: &Id) -> u32 {
        self.hasher.hash_one(id) as u32
    }

    pub fn id(&self, slot: Slot) -> &Id {
        &self.ids[slot as usize]
    }

    pub fn prefetch_id(&self, slot: Slot) {
        prefetch(self.id(slot));
    }

    pub fn stored(&self, slot: Slot) -> &Stored {
        &self.stored[slot as usize]
    }

    /// The live slots, in the order of scrolling, from `first_row` on.
    pub fn from(&self, first_row: RowNumber) -> impl Iterator<Item = Slot> {
        self.by_first_row.range(first_row..).map(|(_, &slot)| slot)
    }

    /// The rows of the live items, ascending.
    pub fn live_rows(&self) -> Vec<RowNumber> {
        self.alive.to_vec().into_iter().map(|slot| self.stored(slot).row).collect()
    }

    pub fn alive(&self) -> &Bitset {
        &self.alive
    }

    pub fn count(&self) -> usize {
        self.by_id.len()
    }

    /// Dead and unpublished ones included.
    pub fn slots(&self) -> Slot {
        self.ids.len() as Slot
    }

    pub fn memory_bytes(&self) -> usize {
        // A B-tree filled in order is about half full.
        let order = self.count() * 2 * (size_of::<RowNumber>() + size_of::<Slot>());
        let slots = size_of_val(&self.ids[..]) + size_of_val(&self.stored[..]);
        slots + order + self.by_id.allocation_size() + self.heap_bytes
    }
}
