//! The vector index: k-means buckets, sign-bit sketches of rotated residuals, and a re-rank at
//! eight and sixteen bits. The literature calls it IVF with RaBitQ codes and SOAR-style spilling.
//! Classic LSH tables can take the place of the k-means buckets.

mod blocks;
mod buckets;
mod calibrate;
mod centroids;
mod denoiser;
mod effort;
mod encoded;
mod frame;
mod hash_tables;
mod kmeans;
mod ladder;
mod router;
mod rows;
mod scoring;
mod search;
mod training;

pub use denoiser::Denoiser;
pub use frame::Frame;
pub use scoring::{exact_score, score_of_products};
pub use training::Checkpoint;

use self::buckets::Buckets;
use self::router::{Routed, Router};
use self::rows::Rows;
use super::Slot;
use crate::model::Classic;

/// In so few dimensions neighbours lie too close for sixteen bits to score, and most hits would
/// be read from the disk.
const ORIGINALS_UP_TO_DIM: usize = 16;

pub struct VectorIndex {
    frame: Frame,
    classic: Option<Classic>,
    rows: Rows,
    /// The vectors as given, if they are short.
    originals: Vec<f32>,
    /// Until it is trained, every query compares with every row.
    buckets: Option<Buckets>,
}

/// Records projected and assigned, ready to append.
pub struct Batch {
    rows: Rows,
    originals: Vec<f32>,
    routed: Routed,
}

impl VectorIndex {
    pub fn new(frame: Frame, classic: Option<Classic>) -> Self {
        Self {
            rows: Rows::new(frame.width()),
            originals: Vec::new(),
            frame,
            classic,
            buckets: None,
        }
    }

    /// The classic tables in use, with what training chose for them.
    pub fn tables(&self) -> Option<Classic> {
        let Router::Hashed(tables, _) = &self.buckets.as_ref()?.router else { return None };
        let (tables, hashes, width) =
            (tables.family.tables, tables.family.hashes, tables.family.width);
        Some(Classic {
            is_p_stable: width.is_some(),
            tables: Some(tables),
            hashes: Some(hashes),
            width,
        })
    }

    pub fn is_denoised(&self) -> bool {
        self.frame.denoiser.is_some()
    }

    pub fn stage<'a>(&self, vectors: impl Iterator<Item = &'a [f32]>) -> Batch {
        let (mut rows, mut projected) = (Rows::new(self.frame.width()), self.frame.zeros());
        let mut originals = Vec::new();
        for vector in vectors {
            if vector.len() <= ORIGINALS_UP_TO_DIM {
                originals.extend(vector);
            }
            self.frame.project_record(vector, &mut projected);
            rows.push(&projected);
        }
        self.rows.prepare_for(&rows);
        self.buckets.iter().for_each(|it| it.blocks.prepare_for(rows.count()));
        let all = Vec::from_iter(0..rows.count() as u32);
        let route = |buckets: &Buckets| buckets.router.route_records(&rows, &all);
        Batch { routed: self.buckets.as_ref().map(route).unwrap_or_default(), rows, originals }
    }

    pub fn append(&mut self, batch: &Batch) {
        let first = self.rows.count() as Slot;
        self.rows.append(&batch.rows);
        self.originals.extend(&batch.originals);
        if let Some(buckets) = &mut self.buckets {
            buckets.append(&self.frame, &self.rows, first, &batch.routed);
        }
    }

    pub fn remove(&mut self, slot: Slot) {
        if let Some(buckets) = &mut self.buckets {
            buckets.remove(slot);
        }
    }

    /// Training is due once this reaches 1.
    pub fn staleness(&self, alive: usize) -> f32 {
        match &self.buckets {
            Some(buckets) => buckets.staleness(),
            None => alive as f32 / training::FEWEST_RECORDS as f32,
        }
    }

    pub fn largest_bucket(&self) -> usize {
        let largest = self.buckets.as_ref().and_then(|buckets| buckets.blocks.sizes().max());
        largest.unwrap_or(self.rows.count())
    }

    pub fn memory_bytes(&self) -> usize {
        self.rows.memory_bytes()
            + size_of_val(&self.originals[..])
            + self.buckets.as_ref().map_or(0, Buckets::memory_bytes)
    }
}
