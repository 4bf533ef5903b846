//! The signatures and elements of a collection's sets.
//!
//! Identical sets form a group, and only its first slot, the leader, has elements and enters the
//! bands and postings. So 100,000 copies of a page cost a query one comparison.

use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashMap, HashTable};

use super::postings::{UNLISTED, size_class};
use crate::index::Slot;
use crate::kernel::minhash::Signature;
use crate::kernel::{Line, Slab};
use crate::sketch::{Elements, SetSketch};

#[derive(Default)]
pub struct Records {
    signatures: Slab<Signature>,
    elements: Slab<u32>,
    /// Where each slot's elements end.
    ends: Vec<usize>,
    /// Each leader's class of size, in whole runs of 64. Other slots are unlisted.
    classes: Vec<Line>,
    /// Gives 64-bit elements 32-bit names that never collide.
    dictionary: HashMap<u64, u32>,
    /// Leaders, with the hash of their content.
    leaders: HashTable<(Slot, u32)>,
    hasher: DefaultHashBuilder,
    followers: HashMap<Slot, Vec<Slot>>,
    most_followers: usize,
}

impl Records {
    /// Adds the next slot, and returns the leader of its group.
    pub fn push(&mut self, sketch: &SetSketch) -> Slot {
        let slot = self.ends.len() as Slot;
        let named: Vec<u32>;
        let elements = match &sketch.elements {
            Elements::Narrow(hashes) => hashes.as_slice(),
            Elements::Wide(hashes) => {
                named = hashes.iter().map(|&hash| self.name(hash)).collect();
                &named
            }
            Elements::Dropped => &[],
        };
        let sum = elements.iter().fold(0u32, |sum, &element| sum.wrapping_add(element));
        let hash = self.hasher.hash_one((sketch.signature.0, sum)) as u32;
        let widened = |hash: u32| u64::from(hash) * 0x1_0000_0001;
        let leader = self.leaders.find(widened(hash), |&(leader, other)| {
            other == hash
                && self.signatures[leader as usize] == sketch.signature
                && self.elements(leader) == elements
        });
        let leader = leader.map(|&(leader, _)| leader);

        if slot.is_multiple_of(64) {
            self.classes.push(Line([UNLISTED; 64]));
        }
        if let Some(leader) = leader {
            let followers = self.followers.entry(leader).or_default();
            followers.push(slot);
            self.most_followers = self.most_followers.max(followers.len());
        } else {
            self.leaders.insert_unique(widened(hash), (slot, hash), |&(_, hash)| widened(hash));
            self.elements.extend(elements);
            self.classes[slot as usize / 64].0[slot as usize % 64] = size_class(elements.len());
        }
        self.signatures.push(sketch.signature);
        self.ends.push(self.elements.len());
        leader.unwrap_or(slot)
    }

    fn name(&mut self, element: u64) -> u32 {
        // An odd multiplier spreads the names like hashes, and keeps them distinct and nonzero.
        let next = (self.dictionary.len() as u32 + 1).wrapping_mul(0x9E37_79B1);
        *self.dictionary.entry(element).or_insert(next)
    }

    /// The names of those of `elements` that some record has.
    pub fn known_names(&self, elements: &[u64]) -> Vec<u32> {
        elements.iter().filter_map(|element| self.dictionary.get(element).copied()).collect()
    }

    pub fn slots(&self) -> usize {
        self.ends.len()
    }

    pub fn leaders(&self) -> Vec<Slot> {
        let classes: &[u8] = bytemuck::cast_slice(&self.classes);
        (0..).zip(classes).filter(|(_, class)| **class != UNLISTED).map(|it| it.0).collect()
    }

    pub fn largest_group(&self) -> usize {
        self.slots().min(1 + self.most_followers)
    }

    /// A leader and then its followers.
    pub fn group(&self, leader: Slot) -> impl Iterator<Item = Slot> {
        let followers = std::iter::once_with(move || self.followers.get(&leader));
        std::iter::once(leader).chain(followers.flatten().flatten().copied())
    }

    #[inline]
    pub fn elements(&self, leader: Slot) -> &[u32] {
        let start = leader.checked_sub(1).map_or(0, |before| self.ends[before as usize]);
        &self.elements[start..self.ends[leader as usize]]
    }

    /// The number of elements over all leaders.
    pub fn element_count(&self) -> usize {
        self.elements.len()
    }

    pub fn mean_size(&self) -> usize {
        self.elements.len() / self.leaders.len().max(1)
    }

    pub fn signatures(&self) -> &[Signature] {
        &self.signatures
    }

    pub fn classes(&self) -> &[Line] {
        &self.classes
    }

    pub fn memory_bytes(&self) -> usize {
        self.signatures.memory_bytes()
            + self.elements.memory_bytes()
            + self.slots() * (size_of::<usize>() + size_of::<u8>())
            + self.dictionary.allocation_size()
            + self.leaders.allocation_size()
            + self.followers.allocation_size()
            + (self.slots() - self.leaders.len()) * size_of::<Slot>()
    }
}
