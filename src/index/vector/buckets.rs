//! The trained part of a vector index, and how far the data has moved on from it.

use serde::{Deserialize, Serialize};

use super::blocks::{Blocks, Position};
use super::centroids::{Assignment, Centroids};
use super::effort::Calibration;
use super::{Frame, Rows};
use crate::index::Slot;
use crate::kernel::Floats;

pub const NO_BUCKET: u32 = u32::MAX;
const NOWHERE: Position = Position::MAX;
/// The share of the training records that count as fitting their centroids badly.
const MISFIT_SHARE: f32 = 0.02;

/// What training measured. Its fields are format 1.
#[derive(Clone, Serialize, Deserialize)]
pub struct Learned {
    /// A record gets a second entry if its loss is under this, as half of them do.
    spill_below: f32,
    misfit_above: f32,
    pub calibration: Calibration,
}

impl Learned {
    pub fn from_assignments(assignments: &[Assignment]) -> Self {
        let quantile = |share: f32, value: fn(&Assignment) -> f32| {
            let mut values = Vec::from_iter(assignments.iter().map(value));
            let at = (share * values.len() as f32) as usize;
            *values.select_nth_unstable_by(at, f32::total_cmp).1
        };
        Self {
            spill_below: quantile(0.5, |it| it.second_loss),
            misfit_above: quantile(1.0 - MISFIT_SHARE, |it| it.residual),
            calibration: Calibration::default(),
        }
    }

    pub fn placement(&self, assignment: &Assignment) -> [u32; 2] {
        let spills = assignment.second_loss < self.spill_below;
        [assignment.nearest, if spills { assignment.second } else { NO_BUCKET }]
    }
}

pub struct Buckets {
    pub centroids: Centroids,
    pub blocks: Blocks,
    pub learned: Learned,
    /// Where each slot's entries are.
    positions: Vec<[Position; 2]>,
    trained_on: usize,
    added: usize,
    removed: usize,
    /// Added records that lie far from every centroid.
    misfits: usize,
}

impl Buckets {
    pub fn new(
        frame: &Frame,
        centroids: Centroids,
        learned: Learned,
        rows: &Rows,
        slots: &[Slot],
        placements: &[[u32; 2]],
    ) -> Self {
        let mut sizes = vec![0; centroids.count()];
        for &bucket in placements.as_flattened().iter().filter(|&&bucket| bucket != NO_BUCKET) {
            sizes[bucket as usize] += 1;
        }
        let mut buckets = Self {
            blocks: Blocks::new(frame.width(), &sizes),
            centroids,
            learned,
            positions: vec![[NOWHERE; 2]; rows.count()],
            trained_on: slots.len(),
            added: 0,
            removed: 0,
            misfits: 0,
        };
        let mut vector = frame.zeros();
        for (&slot, &placement) in slots.iter().zip(placements) {
            rows.decode(slot, &mut vector);
            buckets.positions[slot as usize] = buckets.place(frame, slot, &vector, placement);
        }
        buckets
    }

    fn place(
        &mut self,
        frame: &Frame,
        slot: Slot,
        vector: &[Floats],
        buckets: [u32; 2],
    ) -> [Position; 2] {
        buckets.map(|bucket| match bucket {
            NO_BUCKET => NOWHERE,
            _ => self.blocks.insert(
                bucket,
                slot,
                vector,
                self.centroids.value(bucket),
                frame.objective(),
            ),
        })
    }

    /// Adds the next slot.
    pub fn push(&mut self, frame: &Frame, vector: &[Floats], assignment: &Assignment) {
        let slot = self.positions.len() as Slot;
        let positions = self.place(frame, slot, vector, self.learned.placement(assignment));
        self.positions.push(positions);
        self.added += 1;
        self.misfits += usize::from(assignment.residual > self.learned.misfit_above);
    }

    pub fn remove(&mut self, slot: Slot) {
        for position in self.positions[slot as usize].into_iter().filter(|&it| it != NOWHERE) {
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
        self.centroids.memory_bytes()
            + self.blocks.memory_bytes()
            + size_of_val(&self.positions[..])
    }
}
