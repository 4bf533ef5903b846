//! Learns an index's buckets, and restores them from a checkpoint.

use std::hash::BuildHasher;

use bytemuck::cast_slice;
use hashbrown::HashMap;
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use super::VectorIndex;
use super::buckets::Buckets;
use super::calibrate::{self, Calibrator};
use super::denoiser::Denoiser;
use super::effort::Calibration;
use super::router::{NO_BUCKET, Router, SavedRouter};
use crate::index::Slot;
use crate::kernel::Line;

/// Below this many records, comparing with all of them takes microseconds.
pub const FEWEST_RECORDS: usize = 1024;

/// All that training found, so that a restart need not train. Its fields are format 1.
#[derive(Serialize, Deserialize)]
pub struct Checkpoint {
    centre: Vec<f32>,
    denoiser: Option<Denoiser>,
    router: SavedRouter,
    calibration: Calibration,
    /// The buckets of each record that was alive, in the order of their rows.
    placements: Vec<u32>,
}

impl VectorIndex {
    /// How many of `records` to give [`fit`](Self::fit).
    pub fn sample_size(&self, records: usize) -> usize {
        self.frame.sample_size(records >= FEWEST_RECORDS)
    }

    /// Fits an empty index's frame to a sample of the records that it is about to get.
    pub fn fit(&mut self, sample: &[Vec<f32>]) {
        self.frame.fit(sample, sample.len() >= FEWEST_RECORDS);
    }

    /// Gives an empty index the frame that `checkpoint` was trained in. `None` if it does not fit.
    pub fn fit_like(&mut self, checkpoint: &Checkpoint) -> Option<()> {
        self.frame.restore(&checkpoint.centre, checkpoint.denoiser.clone())
    }

    /// Learns buckets for an untrained index whose slots are all alive. `None` if there are too
    /// few records, or `should_stop` says so.
    pub fn train(&mut self, should_stop: &(dyn Fn() -> bool + Sync)) -> Option<Checkpoint> {
        let (rows, planes) = (&self.rows, self.rows.planes());
        let slots = Vec::from_iter(0..rows.count() as Slot);
        if slots.len() < FEWEST_RECORDS {
            return None;
        }

        // Copies would pull centroids towards them, and no split could ever spread them.
        let hasher = hashbrown::DefaultHashBuilder::default();
        let content = |&slot: &Slot| {
            let planes = [planes.high(slot), planes.low(slot)].map(cast_slice::<Line, u8>);
            hasher.hash_one((planes, rows.planes().scales[slot as usize].step.to_bits()))
        };
        let contents = Vec::from_iter(slots.iter().map(content));
        let mut copies: HashMap<u64, usize> = HashMap::with_capacity(slots.len());
        let mut distinct = slots.clone();
        distinct.retain(|&slot| {
            let count = copies.entry(contents[slot as usize]).or_default();
            *count += 1;
            *count == 1
        });
        distinct.shuffle(&mut ChaCha8Rng::seed_from_u64(slots.len() as u64));
        let (queries, sample) = distinct.split_at(calibrate::QUERIES.min(distinct.len() / 3));
        let queries =
            Vec::from_iter(queries.iter().map(|&it| (it, copies[&contents[it as usize]])));
        drop(copies);

        let (router, placements) =
            Router::train(&self.frame, self.classic, rows, (&distinct, sample), should_stop)?;
        let mut buckets = Buckets::new(&self.frame, router, rows, &slots, &placements);
        let Buckets { router, blocks, .. } = &buckets;
        let calibrator =
            Calibrator { frame: &self.frame, rows, router, blocks, contents: &contents };
        buckets.calibration = calibrator.run(&queries, slots.len(), should_stop)?;
        let checkpoint = Checkpoint {
            centre: self.frame.centre().to_vec(),
            denoiser: self.frame.denoiser.clone(),
            router: buckets.router.saved(),
            calibration: buckets.calibration.clone(),
            placements,
        };
        self.buckets = Some(buckets);
        Some(checkpoint)
    }

    /// Gives an untrained index the checkpoint's buckets. `alive` are the slots of the records
    /// that it was trained on. `None` if the checkpoint does not fit them.
    pub fn restore(&mut self, checkpoint: Checkpoint, alive: &[Slot]) -> Option<()> {
        let Checkpoint { router, calibration, placements, .. } = checkpoint;
        let router = Router::restored(router, &self.frame)?;
        let fits = placements.len() == alive.len() * router.entries_per_record()
            && placements.iter().all(|&it| it == NO_BUCKET || (it as usize) < router.count());
        fits.then(|| {
            let buckets = Buckets::new(&self.frame, router, &self.rows, alive, &placements);
            self.buckets.insert(buckets).calibration = calibration;
        })
    }
}
