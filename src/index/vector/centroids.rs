//! The centres of the buckets: which a record goes in, and which a query looks in.

use super::blocks::Blocks;
use super::encoded::EncodedQuery;
use super::rows::Rows;
use crate::kernel::dot::{self, Panels, SignedBytes};
use crate::kernel::quantize::{Objective, Planes};
use crate::kernel::scan::Visit;
use crate::kernel::select::Selector;
use crate::kernel::{Floats, flat, flat_mut};

/// Rows assigned in one pass over the centroids.
pub const ROWS_PER_PASS: usize = 48;
/// The centroids after the nearest that may take a record's second entry.
const SPILL_CHOICES: usize = 12;

/// The buckets that suit a record.
#[derive(Clone, Copy)]
pub struct Assignment {
    pub nearest: u32,
    /// The squared distance to the nearest centroid.
    pub residual: f32,
    /// The bucket that best covers the queries for which the nearest would be passed over.
    pub second: u32,
    /// How poor a cover that is, relative to the residual.
    pub second_loss: f32,
}

pub struct Centroids {
    pub rows: Rows,
    /// The same values as floats.
    values: Vec<Floats>,
    panels: Panels,
    /// The centroids' own sign sketches, as one bucket round the origin.
    sketches: Blocks,
    all_sketches: Vec<Visit>,
}

#[derive(Default)]
pub struct RouteScratch {
    pub estimates: Vec<Floats>,
    shortlist: Vec<u32>,
    keys: Vec<Floats>,
    pub selector: Selector,
}

impl Centroids {
    /// `rows` must be coarse, and a multiple of 64 in number.
    pub fn new(rows: Rows, objective: Objective) -> Self {
        let (width, count) = (rows.planes().width, rows.count());
        let origin = vec![Floats::ZERO; 4 * width];
        let mut values = origin.repeat(count);
        let mut sketches = Blocks::new(width, &[count]);
        for (at, value) in (0..).zip(values.chunks_mut(4 * width)) {
            rows.decode(at, value);
            sketches.insert(0, at, value, &origin, objective);
        }
        let mut all_sketches = Vec::new();
        sketches.visit(0, 0.0, &mut all_sketches);
        Self { panels: Panels::new(rows.planes()), rows, values, sketches, all_sketches }
    }

    pub fn count(&self) -> usize {
        self.rows.count()
    }

    pub fn value(&self, bucket: u32) -> &[Floats] {
        let lines = 4 * self.rows.planes().width;
        &self.values[bucket as usize * lines..][..lines]
    }

    /// Assigns each of `rows`. A second bucket whose residual is nearly at right angles to the
    /// first one's fails on different queries (the SOAR rule of Sun and others, 2023).
    pub fn assign(&self, planes: Planes, rows: &[u32]) -> Vec<Assignment> {
        let own = self.rows.planes();
        let (mut distances, mut selector) = (Vec::new(), Selector::default());
        let (mut signed, mut assignments) =
            (SignedBytes::default(), Vec::with_capacity(rows.len()));
        for rows in rows.chunks(ROWS_PER_PASS) {
            self.panels.distances(planes, rows, &mut distances);
            for distances in distances.chunks(self.count() / 16) {
                let choices = selector.smallest(distances, SPILL_CHOICES + 1);
                let distance = |bucket: u32| flat(distances)[bucket as usize];
                let nearest =
                    choices.iter().copied().min_by(|&a, &b| distance(a).total_cmp(&distance(b)));
                let nearest = nearest.expect("distances are finite");
                let residual = distance(nearest).max(f32::MIN_POSITIVE);

                let mut apart = [0.0; SPILL_CHOICES + 1];
                signed.set(own.high(nearest), own.scales[nearest as usize]);
                dot::coarse_keys(&signed, Objective::Distance, own, choices, &mut apart);
                let losses =
                    choices.iter().zip(apart).filter(|(bucket, _)| **bucket != nearest).map(
                        |(&bucket, apart)| {
                            let along = (distance(bucket) + residual - apart) / (2.0 * residual);
                            (bucket, distance(bucket) / residual + 1.5 * along * along)
                        },
                    );
                let (second, second_loss) =
                    losses.min_by(|a, b| a.1.total_cmp(&b.1)).expect("there are 64 or more");
                assignments.push(Assignment { nearest, residual, second, second_loss });
            }
        }
        assignments
    }

    /// How many centroids are shortlisted by sketch, to be scored in eight bits, for `probes`.
    pub fn shortlist_for(probes: usize) -> usize {
        2 * probes + 10
    }

    /// The estimated key of every centroid.
    pub fn estimate<'a>(&self, query: &EncodedQuery, buffer: &'a mut Vec<Floats>) -> &'a [Floats] {
        self.sketches.estimate(&query.tables, &self.all_sketches, buffer)
    }

    /// Adds to `visits` the `probes` best of the `shortlist` likeliest buckets of `blocks`.
    pub fn route(
        &self,
        query: &EncodedQuery,
        shortlist: usize,
        probes: usize,
        scratch: &mut RouteScratch,
        blocks: &Blocks,
        visits: &mut Vec<Visit>,
    ) {
        let RouteScratch { estimates, shortlist: buckets, keys, selector } = scratch;
        let scores_all = 2 * shortlist >= self.count();
        if scores_all && query.objective == Objective::Distance {
            self.panels.distances(query.planes(), &[0], keys);
            let best = selector.smallest(keys, probes);
            best.iter().for_each(|&bucket| blocks.prefetch(bucket));
            return best.iter().for_each(|&it| blocks.visit(it, flat(keys)[it as usize], visits));
        }
        buckets.clear();
        if scores_all {
            buckets.extend(0..self.count() as u32);
        } else {
            buckets.extend(selector.smallest(self.estimate(query, estimates), shortlist));
        }
        buckets.iter().for_each(|&bucket| blocks.prefetch(bucket));
        keys.clear();
        keys.resize(buckets.len().div_ceil(16), Floats::INFINITE);
        dot::coarse_keys(
            &query.bytes,
            query.objective,
            self.rows.planes(),
            buckets,
            flat_mut(keys),
        );
        for &at in selector.smallest(keys, probes) {
            blocks.visit(buckets[at as usize], flat(keys)[at as usize], visits);
        }
    }

    pub fn memory_bytes(&self) -> usize {
        // The panels are as large as one plane.
        self.rows.memory_bytes() * 3 / 2
            + size_of_val(&self.values[..])
            + self.sketches.memory_bytes()
    }
}
