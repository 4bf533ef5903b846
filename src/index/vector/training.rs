//! Learns an index's buckets, and restores them from a checkpoint.

use std::hash::BuildHasher;

use bytemuck::{cast_slice, pod_collect_to_vec};
use hashbrown::HashMap;
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::buckets::{Buckets, Learned, NO_BUCKET};
use super::calibrate::{self, Calibrator};
use super::centroids::Centroids;
use super::{Frame, Rows, VectorIndex, kmeans};
use crate::index::Slot;
use crate::kernel::Line;
use crate::kernel::quantize::Scale;
use crate::model::Metric;

/// Below this many records, comparing with all of them takes microseconds.
pub const FEWEST_RECORDS: usize = 1024;

/// All that training found, so that a restart need not train. Its fields are format 1.
#[derive(Serialize, Deserialize)]
pub struct Checkpoint {
    centre: Vec<f32>,
    centroid_planes: ByteBuf,
    centroid_scales: ByteBuf,
    learned: Learned,
    /// The buckets of each record that was alive, in the order of their rows.
    placements: Vec<[u32; 2]>,
}

impl Checkpoint {
    /// The frame that the records must be projected in before [`VectorIndex::restore`].
    pub fn frame(&self, uncentred: &Frame) -> Option<Frame> {
        uncentred.with_centre(&self.centre)
    }
}

impl VectorIndex {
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

        let count = ((4.0 * (distinct.len() as f32).sqrt() / 64.0).round() as usize).max(1) * 64;
        let sample = &sample[..sample.len().min(count * kmeans::SAMPLES_PER_CENTROID)];
        let equal_norms = self.frame.metric == Metric::Cosine;
        let centroids = kmeans::train(rows, sample, count, equal_norms, should_stop)?;
        let centroids = Centroids::new(centroids, self.frame.objective());

        let assign = |slots: &[Slot]| (!should_stop()).then(|| centroids.assign(planes, slots));
        let assignments = slots.par_chunks(960).map(assign).collect::<Option<Vec<_>>>()?.concat();
        let learned = Learned::from_assignments(&assignments);
        let placements = Vec::from_iter(assignments.iter().map(|it| learned.placement(it)));
        drop(assignments);
        let mut buckets = Buckets::new(&self.frame, centroids, learned, rows, &slots, &placements);

        let Buckets { centroids, blocks, .. } = &buckets;
        let calibrator =
            Calibrator { frame: &self.frame, rows, centroids, blocks, contents: &contents };
        buckets.learned.calibration = calibrator.run(&queries, slots.len(), should_stop)?;

        let centroids = buckets.centroids.rows.planes();
        let checkpoint = Checkpoint {
            centre: self.frame.centre().to_vec(),
            centroid_planes: ByteBuf::from(cast_slice(centroids.high)),
            centroid_scales: ByteBuf::from(cast_slice(centroids.scales)),
            learned: buckets.learned.clone(),
            placements,
        };
        self.buckets = Some(buckets);
        Some(checkpoint)
    }

    /// Gives an untrained index the checkpoint's buckets. `alive` are the slots of the records
    /// that it was trained on. `None` if the checkpoint does not fit them.
    pub fn restore(&mut self, checkpoint: Checkpoint, alive: &[Slot]) -> Option<()> {
        let Checkpoint { centroid_planes, centroid_scales, learned, placements, .. } = checkpoint;
        let high: Vec<Line> = pod_collect_to_vec::<u8, _>(&centroid_planes);
        let scales: Vec<Scale> = pod_collect_to_vec::<u8, _>(&centroid_scales);
        let is_bucket = |&bucket: &u32| bucket == NO_BUCKET || (bucket as usize) < scales.len();
        let fits = high.len() == scales.len() * self.frame.width()
            && scales.len().is_multiple_of(64)
            && placements.len() == alive.len()
            && placements.as_flattened().iter().all(is_bucket);
        fits.then(|| {
            let centroids = Rows::coarse(self.frame.width(), &high, &scales);
            let centroids = Centroids::new(centroids, self.frame.objective());
            self.buckets =
                Some(Buckets::new(&self.frame, centroids, learned, &self.rows, alive, &placements));
        })
    }
}
