use super::Slot;
use crate::kernel::set_bits;

/// A set of slots.
#[derive(Clone, Default)]
pub struct Bitset(Vec<u64>);

impl Bitset {
    #[inline]
    pub fn contains(&self, slot: Slot) -> bool {
        self.0.get(slot as usize / 64).is_some_and(|word| word >> (slot % 64) & 1 == 1)
    }

    /// Whether the slot is new to the set.
    #[inline]
    pub fn insert(&mut self, slot: Slot) -> bool {
        let (at, bit) = (slot as usize / 64, 1 << (slot % 64));
        if at >= self.0.len() {
            self.0.resize(at + 1, 0);
        }
        let is_new = self.0[at] & bit == 0;
        self.0[at] |= bit;
        is_new
    }

    #[inline]
    pub fn remove(&mut self, slot: Slot) {
        self.0[slot as usize / 64] &= !(1 << (slot % 64));
    }

    pub fn words(&self) -> &[u64] {
        &self.0
    }

    /// The slots, ascending.
    pub fn to_vec(&self) -> Vec<Slot> {
        let mut slots = Vec::new();
        for (at, &word) in self.0.iter().enumerate() {
            let first = at as Slot * 64;
            match word {
                u64::MAX => slots.extend(first..first + 64),
                _ => slots.extend(set_bits(word).map(|bit| first + bit as Slot)),
            }
        }
        slots
    }

    /// Drops the repeats from `slots`, keeping their order. The set must be empty, and stays so.
    pub fn drop_repeats(&mut self, slots: &mut Vec<Slot>) {
        let mut kept = 0;
        for at in 0..slots.len() {
            slots[kept] = slots[at];
            kept += usize::from(self.insert(slots[at]));
        }
        slots.truncate(kept);
        slots.iter().for_each(|&slot| self.0[slot as usize / 64] = 0);
    }
}
