//! Buckets of sign sketches, in blocks of 16 entries from one arena.

use crate::index::Slot;
use crate::kernel::quantize::Objective;
use crate::kernel::scan::{self, ENTRIES_PER_BLOCK, Tables, Visit, Within};
use crate::kernel::{Floats, Line, Slab, prefetch};

/// An entry's place in the arena.
pub type Position = u32;

#[derive(Default)]
struct Bucket {
    /// The run of blocks reserved for it at training.
    first: u32,
    reserved: u32,
    entries: u32,
    /// The blocks added since.
    later: Vec<u32>,
}

pub struct Blocks {
    block_lines: usize,
    arena: Slab<Line>,
    /// The slot of each position.
    slots: Slab<Slot>,
    buckets: Vec<Bucket>,
}

impl Blocks {
    /// Empty buckets, each with neighbouring blocks for its expected number of entries.
    pub fn new(width: usize, expected: &[usize]) -> Self {
        let (arena, slots) = (Slab::default(), Slab::default());
        let mut blocks =
            Self { block_lines: scan::block_lines(width), arena, slots, buckets: vec![] };
        for entries in expected {
            let reserved = entries.div_ceil(ENTRIES_PER_BLOCK) as u32;
            let first = blocks.allocate(reserved);
            blocks.buckets.push(Bucket { first, reserved, ..Bucket::default() });
        }
        blocks
    }

    /// Adds empty buckets until there are `count`.
    pub fn extend_to(&mut self, count: usize) {
        self.buckets.resize_with(count, Bucket::default);
    }

    fn allocate(&mut self, count: u32) -> u32 {
        let first = self.slots.len() / ENTRIES_PER_BLOCK;
        self.slots.grow(count as usize * ENTRIES_PER_BLOCK);
        for block in self.arena.grow(count as usize * self.block_lines).chunks_mut(self.block_lines)
        {
            (0..ENTRIES_PER_BLOCK).for_each(|entry| scan::clear_entry(block, entry));
        }
        first as u32
    }

    pub fn prepare_for(&self, entries: usize) {
        self.arena.prepare_for(entries * self.block_lines);
    }

    fn locate(&mut self, position: Position) -> (&mut [Line], usize) {
        let (block, entry) =
            (position as usize / ENTRIES_PER_BLOCK, position as usize % ENTRIES_PER_BLOCK);
        (&mut self.arena[block * self.block_lines..][..self.block_lines], entry)
    }

    pub fn insert(
        &mut self,
        bucket: u32,
        slot: Slot,
        vector: &[Floats],
        centroid: &[Floats],
        objective: Objective,
    ) -> Position {
        const PER_BLOCK: u32 = ENTRIES_PER_BLOCK as u32;
        let at = bucket as usize;
        let Bucket { first, reserved, entries, .. } = self.buckets[at];
        if entries / PER_BLOCK >= reserved && entries.is_multiple_of(PER_BLOCK) {
            let block = self.allocate(1);
            self.buckets[at].later.push(block);
        }
        let bucket = &mut self.buckets[at];
        bucket.entries += 1;
        let block = bucket.later.last().copied().unwrap_or(first + entries / PER_BLOCK);
        let position = block * PER_BLOCK + entries % PER_BLOCK;
        self.slots[position as usize] = slot;
        let (block, entry) = self.locate(position);
        scan::write_entry(block, entry, vector, centroid, objective);
        position
    }

    /// Leaves a hole, until the next training.
    pub fn clear(&mut self, position: Position) {
        let (block, entry) = self.locate(position);
        scan::clear_entry(block, entry);
    }

    pub fn prefetch(&self, bucket: u32) {
        prefetch(&self.buckets[bucket as usize]);
    }

    /// Adds a bucket's blocks to `visits`.
    #[inline]
    pub fn visit(&self, bucket: u32, centroid_key: f32, visits: &mut Vec<Visit>) {
        let Bucket { first, reserved, later, .. } = &self.buckets[bucket as usize];
        // Adding a fixed number and cutting back is faster than a loop of unforeseen length.
        let end = visits.len() + *reserved as usize;
        let added = (*reserved).max(1).next_multiple_of(16);
        visits.extend((*first..first + added).map(|block| Visit { block, centroid_key }));
        visits.truncate(end);
        visits.extend(later.iter().map(|&block| Visit { block, centroid_key }));
    }

    /// The estimated key of every entry visited. `buffer` only ever grows.
    pub fn estimate<'a>(
        &self,
        tables: &Tables,
        visits: &[Visit],
        buffer: &'a mut Vec<Floats>,
    ) -> &'a mut [Floats] {
        if buffer.len() < visits.len() {
            buffer.resize(visits.len(), Floats::ZERO);
        }
        scan::estimate(tables, &self.arena, visits, buffer);
        &mut buffer[..visits.len()]
    }

    /// See [`scan::rule_out`].
    pub fn rule_out(
        &self,
        tables: &Tables,
        visits: &[Visit],
        within: Within,
        estimates: &mut [Floats],
    ) -> bool {
        scan::rule_out(tables, &self.arena, visits, within, estimates)
    }

    /// The slots of the entries at `places` among the estimates for `visits`.
    #[inline]
    pub fn slots_at(&self, visits: &[Visit], places: &[u32]) -> impl Iterator<Item = Slot> {
        let slots = &*self.slots;
        places.iter().map(move |&place| {
            let (visit, entry) =
                (place as usize / ENTRIES_PER_BLOCK, place as usize % ENTRIES_PER_BLOCK);
            slots[visits[visit].block as usize * ENTRIES_PER_BLOCK + entry]
        })
    }

    /// Each bucket's entries, holes included.
    pub fn sizes(&self) -> impl Iterator<Item = usize> {
        self.buckets.iter().map(|bucket| bucket.entries as usize)
    }

    pub fn memory_bytes(&self) -> usize {
        self.arena.memory_bytes() + self.slots.memory_bytes() + size_of_val(&self.buckets[..])
    }
}
