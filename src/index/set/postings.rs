//! An exact inverted index: for each element, the records that have it.

use hashbrown::HashMap;

use super::lists::Lists;
use crate::index::{Bitset, Slot};
use crate::kernel::count::{self, Bar, MOST_PER_PASS};
use crate::kernel::{Floats, Line, flat, set_bits};

pub struct Postings {
    pub(super) lists: Lists,
    /// Common elements also have a bitmap, which is faster to add up than a long list.
    bitmaps: HashMap<u32, Bitset>,
}

fn is_common(holders: usize, slots: usize) -> bool {
    holders >= 256 && holders * 32 > slots
}

impl Postings {
    pub fn new(elements: usize) -> Self {
        Self { lists: Lists::with_room_for(elements), bitmaps: HashMap::new() }
    }

    /// Adds `(element, slot)` pairs. Slots must come in ascending order.
    pub fn add(&mut self, pairs: &[(u32, Slot)]) {
        self.lists.add_all(pairs, |element, slots| {
            let newest = slots[slots.len() - 1];
            if !is_common(slots.len(), 0) {
                return;
            }
            if let Some(bitmap) = self.bitmaps.get_mut(&element) {
                bitmap.insert(newest);
            } else if is_common(slots.len(), newest as usize) {
                let bitmap = self.bitmaps.entry(element).or_default();
                slots.iter().for_each(|&slot| _ = bitmap.insert(slot));
            }
        });
    }

    /// Counts, for each of `slots` records, how many of the distinct `elements` it has.
    pub fn tally(&self, elements: &[u32], slots: usize, tally: &mut Tally) {
        let Tally { counters, totals } = tally;
        counters.clear();
        counters.resize(slots.div_ceil(64), Line::ZERO);
        totals.clear();
        let mut added = 0;
        self.lists.for_each(elements, |element, holders| {
            if added == MOST_PER_PASS {
                totals.resize(4 * counters.len(), Floats::ZERO);
                count::drain(counters, totals);
                added = 0;
            }
            added += 1;
            match is_common(holders.len(), slots).then(|| self.bitmaps.get(&element)).flatten() {
                Some(bitmap) => count::add_bitmap(counters, bitmap.words()),
                None => {
                    let counters: &mut [u8] = bytemuck::cast_slice_mut(counters);
                    holders.iter().for_each(|&slot| counters[slot as usize] += 1);
                }
            }
        });
    }

    pub fn memory_bytes(&self) -> usize {
        let bitmaps: usize = self.bitmaps.values().map(|bitmap| size_of_val(bitmap.words())).sum();
        self.lists.memory_bytes() + bitmaps
    }
}

/// Each record's overlap with a query.
#[derive(Default)]
pub struct Tally {
    counters: Vec<Line>,
    /// What the one-byte counters were emptied into, if the query has that many elements.
    totals: Vec<Floats>,
}

impl Tally {
    /// Gives `offer` each record that clears the bar, with its overlap. `offer` returns the bar
    /// from then on, so that it rises as good hits are found.
    pub fn sweep(&self, sizes: &[Floats], mut bar: Bar, mut offer: impl FnMut(Slot, u32) -> Bar) {
        const MOST_LINES: usize = 32;
        let counts: &[u8] = bytemuck::cast_slice(&self.counters);
        let (mut first, mut passed) = (0, [0; MOST_LINES]);
        while first < self.counters.len() {
            // The bar starts low, so the first steps are short.
            let end = self.counters.len().min(first + (first / 2).clamp(1, MOST_LINES));
            let (totals, sizes) = (self.totals.get(4 * first..4 * end), &sizes[4 * first..]);
            count::clear_bar(&self.counters[first..end], totals, sizes, bar, &mut passed);
            for (line, &bits) in (first..end).zip(&passed) {
                for slot in set_bits(bits).map(|bit| 64 * line + bit) {
                    let total = flat(&self.totals).get(slot).map_or(0, |&total| total as u32);
                    bar = offer(slot as Slot, total + u32::from(counts[slot]));
                }
            }
            first = end;
        }
    }
}
