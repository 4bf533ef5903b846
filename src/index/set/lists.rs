//! A map from 32-bit hashes to lists of slots, for bands and postings alike.
//!
//! Most lists have one slot, which is kept in the table itself; longer ones share an arena. A map
//! of vectors takes several times the memory, and cannot be prefetched.

use crate::index::Slot;
use crate::kernel::{Slab, prefetch};

/// A cell's value is 0 when it is empty, a slot with this bit, or else a list's place in the arena.
const SINGLE: u32 = 1 << 31;
/// Lists start at multiples of this, so that 31 bits reach further.
const UNIT: usize = 4;
const KEYS_AHEAD: usize = 24;

pub struct Lists {
    /// Keys and values, open-addressed in key order, so that growing walks memory in order.
    cells: Slab<[u32; 2]>,
    used: usize,
    /// Each list is its length and then its slots, in a space whose size is a power of two.
    arena: Slab<u32>,
    longest: usize,
}

impl Lists {
    pub fn with_room_for(keys: usize) -> Self {
        let cells = Slab::zeroed(keys * 3 / 2 + 64);
        Self { cells, used: 0, arena: Slab::zeroed(UNIT), longest: 0 }
    }

    /// Adds each slot to its key's list. `on_shared` hears of each list that now has several.
    pub fn add_all(&mut self, pairs: &[(u32, Slot)], mut on_shared: impl FnMut(u32, &[Slot])) {
        if (self.used + pairs.len()) * 4 > self.cells.len() * 3 {
            self.grow_to(2 * self.cells.len().max(self.used + pairs.len()));
        }
        let cells = &mut *self.cells;
        pairs.iter().take(KEYS_AHEAD).for_each(|&(key, _)| prefetch(&cells[home(cells, key)]));
        for (at, &(key, slot)) in pairs.iter().enumerate() {
            if let Some(&(ahead, _)) = pairs.get(at + KEYS_AHEAD) {
                prefetch(&cells[home(cells, ahead)]);
            }
            // By now that key's cell has arrived, and most likely names its list.
            if let Some(&(nearer, _)) = pairs.get(at + KEYS_AHEAD / 2) {
                let value = cells[home(cells, nearer)][1];
                if value != 0 && value & SINGLE == 0 {
                    prefetch(&self.arena[value as usize * UNIT]);
                }
            }
            let cell = &mut cells[find(cells, key)];
            if cell[1] == 0 {
                *cell = [key, SINGLE | slot];
                self.used += 1;
            } else {
                cell[1] = extend(&mut self.arena, cell[1], slot);
                let list = list(&self.arena, cell[1]);
                self.longest = self.longest.max(list.len());
                on_shared(key, list);
            }
        }
    }

    /// Gives `visit` each key's list, oldest slot first, if it has one.
    #[inline]
    pub fn for_each(&self, keys: &[u32], mut visit: impl FnMut(u32, &[Slot])) {
        let (cells, arena) = (&*self.cells, &*self.arena);
        keys.iter().take(KEYS_AHEAD).for_each(|&key| prefetch(&cells[home(cells, key)]));
        for (at, &key) in keys.iter().enumerate() {
            if let Some(&ahead) = keys.get(at + KEYS_AHEAD) {
                prefetch(&cells[home(cells, ahead)]);
            }
            match cells[find(cells, key)][1] {
                0 => {}
                value if value & SINGLE != 0 => visit(key, &[value ^ SINGLE]),
                value => visit(key, list(arena, value)),
            }
        }
    }

    pub fn longest(&self) -> usize {
        self.longest.max(self.used.min(1))
    }

    pub fn memory_bytes(&self) -> usize {
        self.cells.memory_bytes() + self.arena.memory_bytes()
    }

    fn grow_to(&mut self, size: usize) {
        let old = std::mem::replace(&mut self.cells, Slab::zeroed(size));
        let cells = &mut *self.cells;
        for &cell in old.iter().filter(|cell| cell[1] != 0) {
            cells[find(cells, cell[0])] = cell;
        }
    }
}

#[inline(always)]
fn home(cells: &[[u32; 2]], key: u32) -> usize {
    ((u128::from(key) * cells.len() as u128) >> 32) as usize
}

/// The cell that holds `key`, or the empty one where it would go.
#[inline(always)]
fn find(cells: &[[u32; 2]], key: u32) -> usize {
    let mut at = home(cells, key);
    while (cells[at][1] != 0) & (cells[at][0] != key) {
        at = if at + 1 == cells.len() { 0 } else { at + 1 };
    }
    at
}

#[inline(always)]
fn list(arena: &[u32], value: u32) -> &[Slot] {
    let start = value as usize * UNIT;
    &arena[start + 1..][..arena[start] as usize]
}

/// Appends a slot to the list that `value` stands for, and returns the value that now does.
fn extend(arena: &mut Slab<u32>, value: u32, slot: Slot) -> u32 {
    let mut start = arena.len();
    if value & SINGLE != 0 {
        arena.extend(&[2, value ^ SINGLE, slot, 0]);
    } else {
        let old = value as usize * UNIT;
        let taken = arena[old] as usize + 1;
        if taken.is_power_of_two() {
            arena.grow(2 * taken);
            arena.copy_within(old..old + taken, start);
        } else {
            start = old;
        }
        arena[start] += 1;
        arena[start + taken] = slot;
    }
    assert!(start / UNIT < SINGLE as usize, "the lists outgrew 32 GiB");
    (start / UNIT) as u32
}
