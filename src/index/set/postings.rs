//! An exact inverted index: for each element, the records that have it.

use hashbrown::HashMap;

use super::lists::Lists;
use crate::index::{Bitset, Slot};
use crate::kernel::count::{self, Bar, MOST_PER_PASS};
use crate::kernel::{self, Floats, Line, flat, set_bits};

/// Sorting and scoring one posting takes about as long as tallying this many slots.
const SLOTS_PER_SORTED: usize = 256;

pub struct Postings {
    pub(super) lists: Lists,
    /// Common elements also have a bitmap, which is faster to add up than a long list.
    bitmaps: HashMap<u32, Bitset>,
}

fn is_common(holders: usize, slots: usize) -> bool {
    holders >= 256 && holders * 64 > slots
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

    /// Each record that has any of the distinct `elements`, in order, with how many. `None` if they
    /// are too common for that to be quicker than a [`tally`](Self::tally) of all `slots`.
    pub fn overlaps_if_few(&self, elements: &[u32], slots: usize) -> Option<Vec<(Slot, u32)>> {
        let (most, mut total, mut holders) = (slots / SLOTS_PER_SORTED, 0, Vec::new());
        if elements.len() > most {
            return None;
        }
        self.lists.for_each(elements, |_, more| {
            total += more.len();
            if total <= most {
                holders.extend_from_slice(more);
            }
        });
        (total <= most).then(|| {
            holders.sort_unstable();
            holders.chunk_by(Slot::eq).map(|run| (run[0], run.len() as u32)).collect()
        })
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
        if !totals.is_empty() {
            count::drain(counters, totals);
            let counts: &mut [u8] = bytemuck::cast_slice_mut(counters);
            kernel::vectorized(
                #[inline(always)]
                || counts.iter_mut().zip(flat(totals)).for_each(|(it, &total)| *it = total as u8),
            );
        }
    }

    pub fn memory_bytes(&self) -> usize {
        let bitmaps: usize = self.bitmaps.values().map(|bitmap| size_of_val(bitmap.words())).sum();
        self.lists.memory_bytes() + bitmaps
    }
}

/// The least size in each class of record. Small sets tie often, so their classes are exact.
const CLASS_SIZES: [u32; 15] = [1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 32, 100, 400];
/// The class of a slot that is in no list.
pub const UNLISTED: u8 = CLASS_SIZES.len() as u8;

pub fn size_class(size: usize) -> u8 {
    CLASS_SIZES.partition_point(|&least| least as usize <= size).saturating_sub(1) as u8
}

/// The bar for records that need an overlap of at least `base + per_element * size`.
pub fn bar(base: f64, per_element: f64) -> Bar {
    let mut bar = [u8::MAX; 16];
    for (needed, size) in bar.iter_mut().zip(CLASS_SIZES) {
        // Rounds up, but not for float error.
        *needed = (base + per_element * f64::from(size) + (1.0 - 1e-9)) as u8;
    }
    bar
}

/// Each record's overlap with a query.
#[derive(Default)]
pub struct Tally {
    /// They stop at 255.
    counters: Vec<Line>,
    /// The whole counts, if the query has more elements than that.
    totals: Vec<Floats>,
}

impl Tally {
    /// Gives `offer` each record that clears the bar, with its overlap. `offer` returns a new bar
    /// when a good hit raises it.
    pub fn sweep(
        &self,
        classes: &[Line],
        mut bar: Bar,
        mut offer: impl FnMut(Slot, u32) -> Option<Bar>,
    ) {
        const MOST_LINES: usize = 64;
        let counts: &[u8] = bytemuck::cast_slice(&self.counters);
        let (mut first, mut passed) = (0, [0; MOST_LINES]);
        while first < self.counters.len() {
            // The bar starts low, so the first steps are short.
            let end = self.counters.len().min(first + (first / 2).clamp(1, MOST_LINES));
            let lines =
                count::clear_bar(&self.counters[first..end], &classes[first..], &bar, &mut passed);
            for line in set_bits(lines) {
                for slot in set_bits(passed[line]).map(|bit| 64 * (first + line) + bit) {
                    let total = flat(&self.totals).get(slot).map(|&total| total as u32);
                    bar = offer(slot as Slot, total.unwrap_or(counts[slot].into())).unwrap_or(bar);
                }
            }
            first = end;
        }
    }
}
