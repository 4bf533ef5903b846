//! Which buckets a record goes in, and which a query looks in: by learned centroids, or by
//! classic hash tables. Everything after that is the same for both.

use bytemuck::{cast_slice, pod_collect_to_vec};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::blocks::Blocks;
use super::centroids::{Assignment, Centroids, RouteScratch};
use super::encoded::EncodedQuery;
use super::hash_tables::{Code, Family, HashTables};
use super::{Frame, Rows, kmeans};
use crate::index::Slot;
use crate::kernel::quantize::{Objective, Scale};
use crate::kernel::scan::Visit;
use crate::kernel::{Floats, Line, dot, flat};
use crate::model::{Classic, Metric};

pub const NO_BUCKET: u32 = u32::MAX;
/// The share of the training records that count as fitting their centroids badly.
pub const MISFIT_SHARE: f32 = 0.02;

/// What training measured of the centroids' fit. Its fields are format 1.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Fit {
    /// A record gets a second entry if its loss is under this, as half of them do.
    spill_below: f32,
    misfit_above: f32,
}

impl Fit {
    fn of(assignments: &[Assignment]) -> Self {
        let quantile = |share: f32, value: fn(&Assignment) -> f32| {
            let mut values = Vec::from_iter(assignments.iter().map(value));
            let at = (share * values.len() as f32) as usize;
            *values.select_nth_unstable_by(at, f32::total_cmp).1
        };
        Self {
            spill_below: quantile(0.5, |it| it.second_loss),
            misfit_above: quantile(1.0 - MISFIT_SHARE, |it| it.residual),
        }
    }
}

#[expect(clippy::large_enum_variant, reason = "there is one for each collection")]
pub enum Router {
    Learned(Centroids, Fit),
    /// Its sketches are taken round the origin, which the second field is.
    Hashed(HashTables, Vec<Floats>),
}

/// A router in a checkpoint. Its fields are format 1.
#[derive(Serialize, Deserialize)]
pub enum SavedRouter {
    Learned { planes: ByteBuf, scales: ByteBuf, fit: Fit },
    Hashed { family: Family, buckets: Vec<(u8, Code)> },
}

/// The slow part of placing records, which changes nothing. One of the two is empty.
#[derive(Default)]
pub struct Routed {
    assignments: Vec<Assignment>,
    codes: Vec<Code>,
}

impl Router {
    /// Learns from `sample`, which is shuffled, and places all the rows. `distinct` has one slot
    /// for each distinct row. `None` if told to stop.
    pub fn train(
        frame: &Frame,
        classic: Option<Classic>,
        rows: &Rows,
        (distinct, sample): (&[Slot], &[Slot]),
        should_stop: &(dyn Fn() -> bool + Sync),
    ) -> Option<(Self, Vec<u32>)> {
        let mut router = match classic {
            Some(classic) => Self::Hashed(
                HashTables::new(Family::choose(classic, rows, distinct)),
                frame.zeros(),
            ),
            None => {
                let count =
                    ((4.0 * (distinct.len() as f32).sqrt() / 64.0).round() as usize).max(1) * 64;
                let sample = &sample[..sample.len().min(count * kmeans::SAMPLES_PER_CENTROID)];
                let centroids = kmeans::train(
                    rows,
                    sample,
                    count,
                    frame.metric == Metric::Cosine,
                    should_stop,
                )?;
                Self::Learned(Centroids::new(centroids, frame.objective()), Fit::default())
            }
        };
        let slots = Vec::from_iter(0..rows.count() as Slot);
        let route = |slots: &[Slot]| (!should_stop()).then(|| router.route_records(rows, slots));
        let parts = slots.par_chunks(480).map(route).collect::<Option<Vec<_>>>()?;
        if let Self::Learned(_, fit) = &mut router {
            *fit = Fit::of(&Vec::from_iter(
                parts.iter().flat_map(|it| it.assignments.iter().copied()),
            ));
        }
        let placements = parts.into_iter().flat_map(|part| router.place(&part)).collect();
        Some((router, placements))
    }

    pub fn saved(&self) -> SavedRouter {
        match self {
            Self::Learned(centroids, fit) => {
                let planes = centroids.rows.planes();
                let (planes, scales) =
                    (cast_slice(planes.high).to_vec(), cast_slice(planes.scales).to_vec());
                SavedRouter::Learned { planes: planes.into(), scales: scales.into(), fit: *fit }
            }
            Self::Hashed(tables, _) => {
                SavedRouter::Hashed { family: tables.family.clone(), buckets: tables.listed() }
            }
        }
    }

    /// `None` if it does not fit the frame.
    pub fn restored(saved: SavedRouter, frame: &Frame) -> Option<Self> {
        match saved {
            SavedRouter::Learned { planes, scales, fit } => {
                let high: Vec<Line> = pod_collect_to_vec::<u8, _>(&planes);
                let scales: Vec<Scale> = pod_collect_to_vec::<u8, _>(&scales);
                let fits =
                    high.len() == scales.len() * frame.width() && scales.len().is_multiple_of(64);
                let rows = fits.then(|| Rows::coarse(frame.width(), &high, &scales))?;
                Some(Self::Learned(Centroids::new(rows, frame.objective()), fit))
            }
            SavedRouter::Hashed { family, buckets } => {
                let fits = family.fits(64 * frame.width())
                    && buckets.iter().all(|it| usize::from(it.0) < family.tables);
                let mut tables = fits.then(|| HashTables::new(family))?;
                buckets
                    .iter()
                    .for_each(|(table, code)| _ = tables.bucket(usize::from(*table), code));
                Some(Self::Hashed(tables, frame.zeros()))
            }
        }
    }

    /// The number of buckets.
    pub fn count(&self) -> usize {
        match self {
            Self::Learned(centroids, _) => centroids.count(),
            Self::Hashed(tables, _) => tables.count(),
        }
    }

    /// The most buckets that one record is in.
    pub fn entries_per_record(&self) -> usize {
        match self {
            Self::Learned(..) => 2,
            Self::Hashed(tables, _) => tables.family.tables,
        }
    }

    /// The point that a bucket's sketches are taken round.
    pub fn centre(&self, bucket: u32) -> &[Floats] {
        match self {
            Self::Learned(centroids, _) => centroids.value(bucket),
            Self::Hashed(_, origin) => origin,
        }
    }

    pub fn route_records(&self, rows: &Rows, slots: &[Slot]) -> Routed {
        match self {
            Self::Learned(centroids, _) => {
                Routed { assignments: centroids.assign(rows.planes(), slots), ..Routed::default() }
            }
            Self::Hashed(tables, _) => {
                Routed { codes: tables.codes(rows, slots), ..Routed::default() }
            }
        }
    }

    /// Each record's [`entries_per_record`](Self::entries_per_record) buckets, or [`NO_BUCKET`].
    pub fn place(&mut self, routed: &Routed) -> Vec<u32> {
        match self {
            Self::Learned(_, fit) => (routed.assignments.iter())
                .flat_map(|it| {
                    [
                        it.nearest,
                        if it.second_loss < fit.spill_below { it.second } else { NO_BUCKET },
                    ]
                })
                .collect(),
            Self::Hashed(tables, _) => {
                let numbers = (0..tables.family.tables).cycle();
                numbers.zip(&routed.codes).map(|(table, code)| tables.bucket(table, code)).collect()
            }
        }
    }

    /// How many of the records lie far from every centroid.
    pub fn misfits(&self, routed: &Routed) -> usize {
        let Self::Learned(_, fit) = self else { return 0 };
        routed.assignments.iter().filter(|it| it.residual > fit.misfit_above).count()
    }

    /// Fills the empty `visits` with the `probes` best buckets. With `surely`, content identical to
    /// the query is in one of them.
    pub fn route_query(
        &self,
        query: &EncodedQuery,
        (probes, surely): (usize, bool),
        scratch: &mut RouteScratch,
        blocks: &Blocks,
        visits: &mut Vec<Visit>,
    ) {
        match self {
            Self::Learned(centroids, fit) => {
                if !surely {
                    let likeliest = Centroids::shortlist_for(probes);
                    centroids.route(query, likeliest, probes, scratch, blocks, visits);
                    // Far from every centroid, their sketches are too rough to rank them.
                    if visits.iter().any(|visit| visit.centroid_key <= 4.0 * fit.misfit_above) {
                        return;
                    }
                    visits.clear();
                }
                centroids.route(query, centroids.count(), probes, scratch, blocks, visits);
            }
            Self::Hashed(tables, _) => {
                let remoteness = tables.remoteness(&query.values, &mut scratch.estimates);
                let buckets = scratch.selector.smallest(remoteness, probes);
                buckets.iter().for_each(|&bucket| blocks.prefetch(bucket));
                for &bucket in buckets {
                    blocks.visit(bucket, key_at_origin(query), visits);
                }
            }
        }
    }

    /// The key at each bucket's centre, and the orders in which a query would take the buckets.
    pub fn survey(&self, query: &EncodedQuery) -> (Vec<f32>, Vec<Ranking>) {
        let (mut keys, buffer) = (vec![key_at_origin(query); self.count()], &mut Vec::new());
        let rankings: Vec<Ranking> = match self {
            Self::Learned(centroids, _) => {
                let buckets = Vec::from_iter(0..self.count() as u32);
                dot::coarse_keys(
                    &query.bytes,
                    query.objective,
                    centroids.rows.planes(),
                    &buckets,
                    &mut keys,
                );
                let by_sketch = flat(centroids.estimate(query, buffer)).to_vec();
                vec![(keys.clone(), |probes| probes), (by_sketch, Centroids::shortlist_for)]
            }
            Self::Hashed(tables, _) => {
                vec![(flat(tables.remoteness(&query.values, buffer)).to_vec(), |probes| probes)]
            }
        };
        (keys, rankings)
    }

    pub fn memory_bytes(&self) -> usize {
        match self {
            Self::Learned(centroids, _) => centroids.memory_bytes(),
            Self::Hashed(tables, _) => tables.memory_bytes(),
        }
    }
}

/// A value for each bucket, and how many of the least are taken for a number of probes. A bucket
/// is probed only if every ranking takes it.
pub type Ranking = (Vec<f32>, fn(usize) -> usize);

fn key_at_origin(query: &EncodedQuery) -> f32 {
    if query.objective == Objective::Distance { query.bytes.scale.norm } else { 0.0 }
}
