//! The trained part of a vector index, and how far the data has moved on from it.

use super::blocks::{Blocks, Position};
use super::effort::Calibration;
use super::router::{MISFIT_SHARE, NO_BUCKET, Routed, Router};
use super::{Frame, Rows};
use crate::index::Slot;

const NOWHERE: Position = Position::MAX;

pub struct Buckets {
    pub router: Router,
    pub blocks: Blocks,
    pub calibration: Calibration,
    /// Where each slot's entries are.
    positions: Vec<Position>,
    trained_on: usize,
    added: usize,
    removed: usize,
    /// Added records that lie far from every centroid.
    misfits: usize,
}

impl Buckets {
    /// `placements` are the buckets of `slots`, as [`Router::place`] gives them.
    pub fn new(
        frame: &Frame,
        router: Router,
        rows: &Rows,
        slots: &[Slot],
        placements: &[u32],
    ) -> Self {
        let mut sizes = vec![0; router.count()];
        for &bucket in placements.iter().filter(|&&bucket| bucket != NO_BUCKET) {
            sizes[bucket as usize] += 1;
        }
        let mut buckets = Self {
            blocks: Blocks::new(frame.width(), &sizes),
            router,
            calibration: Calibration::default(),
            positions: Vec::new(),
            trained_on: slots.len(),
            added: 0,
            removed: 0,
            misfits: 0,
        };
        buckets.fill(frame, rows, slots.iter().copied(), placements);
        buckets
    }

    fn fill(
        &mut self,
        frame: &Frame,
        rows: &Rows,
        slots: impl Iterator<Item = Slot>,
        placements: &[u32],
    ) {
        let (entries, mut vector) = (self.router.entries_per_record(), frame.zeros());
        self.positions.resize(rows.count() * entries, NOWHERE);
        for (slot, buckets) in slots.zip(placements.chunks(entries)) {
            rows.decode(slot, &mut vector);
            let positions = self.positions[slot as usize * entries..].iter_mut();
            for (position, &bucket) in positions.zip(buckets).filter(|it| *it.1 != NO_BUCKET) {
                *position = self.blocks.insert(
                    bucket,
                    slot,
                    &vector,
                    self.router.centre(bucket),
                    frame.objective(),
                );
            }
        }
    }

    /// Adds the rows from `first` on.
    pub fn append(&mut self, frame: &Frame, rows: &Rows, first: Slot, routed: &Routed) {
        let placements = self.router.place(routed);
        self.blocks.extend_to(self.router.count());
        self.fill(frame, rows, first..rows.count() as Slot, &placements);
        self.added += rows.count() - first as usize;
        self.misfits += self.router.misfits(routed);
    }

    pub fn remove(&mut self, slot: Slot) {
        let entries = self.router.entries_per_record();
        for &position in
            self.positions[slot as usize * entries..][..entries].iter().filter(|&&it| it != NOWHERE)
        {
            self.blocks.clear(position);
        }
        self.removed += 1;
    }

    /// Changes since training, as a share of what was trained on. Training again is due at 1:
    /// when the records have doubled, half have gone, or a twentieth are of a new sort.
    pub fn staleness(&self) -> f32 {
        let unexpected = (self.misfits as f32 - 3.0 * MISFIT_SHARE * self.added as f32).max(0.0);
        ((self.added + 2 * self.removed) as f32).max(20.0 * unexpected) / self.trained_on as f32
    }

    pub fn memory_bytes(&self) -> usize {
        self.router.memory_bytes() + self.blocks.memory_bytes() + size_of_val(&self.positions[..])
    }
}
