//! Measures what effort reaches what recall, since no formula gives it.
//!
//! Stored records that training did not see stand in for queries. One full scan for each shows,
//! for each of its true neighbours, how many probes reach it and how long a shortlist then holds
//! it. That fills the whole table of recall by probes and shortlist, with no search repeated.

use rayon::prelude::*;

use super::blocks::Blocks;
use super::effort::{Calibration, Costs, Curve, Effort};
use super::encoded::EncodedQuery;
use super::ladder::{Goal, Ladder};
use super::router::Router;
use super::{Frame, Rows};
use crate::index::{Bitset, Slot};
use crate::kernel::scan::{ENTRIES_PER_BLOCK, Visit};
use crate::kernel::select::Selector;
use crate::kernel::{Floats, flat};

pub const QUERIES: usize = 1000;
const KS: [usize; 7] = [1, 3, 10, 30, 100, 300, 1000];
/// Recall at a large k varies little between queries, so only one in eight goes that deep.
const DEEP_EVERY: usize = 8;
const SHALLOW_K: usize = 30;
/// Standard errors by which a measured recall must clear the one asked for. They also cover the
/// chance in whatever queries a user checks it with.
const CONFIDENCE: f32 = 3.5;
/// Sizes tried, for probes and for the shortlist.
const LEVELS: usize = 64;

pub struct Calibrator<'a> {
    pub frame: &'a Frame,
    pub rows: &'a Rows,
    pub router: &'a Router,
    pub blocks: &'a Blocks,
    /// A hash of each slot's content. A query's own copies would make it look easy.
    pub contents: &'a [u64],
}

/// Rising sizes from 1 to `most`, as close together as [`LEVELS`] of them can be.
struct Levels(Vec<usize>);

impl Levels {
    fn up_to(most: usize) -> Self {
        let mut sizes = vec![1];
        for left in (1..LEVELS).rev() {
            let last = sizes[sizes.len() - 1];
            let ratio = (most as f32 / last as f32).powf(1.0 / left as f32);
            sizes.push(((last as f32 * ratio).round() as usize).max(last + 1));
        }
        Self(sizes)
    }

    /// The first level that takes in the thing at `rank`, counted from 0. It may be `LEVELS`.
    fn reaching(&self, rank: usize) -> usize {
        self.0.partition_point(|&size| size <= rank)
    }
}

/// Sums over the queries.
struct Counts {
    queries: [u32; KS.len()],
    /// By k and probe level: the true neighbours that each shortlist level is the first to hold.
    found: Vec<[[u32; LEVELS + 1]; LEVELS]>,
    /// The blocks that each probe level adds.
    blocks: [u64; LEVELS + 1],
}

impl Counts {
    fn new() -> Self {
        let found = vec![[[0; LEVELS + 1]; LEVELS]; KS.len()];
        Self { queries: [0; KS.len()], found, blocks: [0; LEVELS + 1] }
    }

    fn merged(mut self, other: Self) -> Self {
        self.queries.iter_mut().zip(other.queries).for_each(|(sum, more)| *sum += more);
        self.blocks.iter_mut().zip(other.blocks).for_each(|(sum, more)| *sum += more);
        let found = self.found.as_flattened_mut().as_flattened_mut();
        found.iter_mut().zip(other.found.as_flattened().as_flattened()).for_each(|(a, b)| *a += b);
        self
    }
}

#[derive(Default)]
struct Scratch {
    query: EncodedQuery,
    visits: Vec<Visit>,
    /// The probe level that reaches each visit.
    visit_levels: Vec<u8>,
    estimates: Vec<Floats>,
    selector: Selector,
    ladder: Ladder,
    seen: Bitset,
}

/// An entry of a query's longest shortlist.
struct Entry {
    slot: Slot,
    probe_level: usize,
}

impl Calibrator<'_> {
    /// `queries` are slots, each with the number of records identical to it. `None` if stopped.
    pub fn run(
        &self,
        queries: &[(Slot, usize)],
        records: usize,
        should_stop: &(dyn Fn() -> bool + Sync),
    ) -> Option<Calibration> {
        let probes = Levels::up_to(self.router.count());
        let shortlists = Levels::up_to((records / 4).min(8192) * self.router.entries_per_record());
        let start = || (Counts::new(), Scratch::default());
        let counts = (queries.par_iter().enumerate().with_min_len(32))
            .fold(start, |(mut counts, mut scratch), (at, &(slot, copies))| {
                let deepest =
                    if at % DEEP_EVERY == 0 { (records / 16).max(SHALLOW_K) } else { SHALLOW_K };
                let depth = KS.into_iter().rfind(|&k| k <= deepest).unwrap_or(1);
                if !should_stop() {
                    self.scan_everything(slot, &probes, &mut scratch, &mut counts);
                    let (entries, truth) = self.neighbours(slot, copies, depth, &mut scratch);
                    tally(&entries, &truth, &shortlists, &mut counts);
                }
                (counts, scratch)
            })
            .map(|(counts, _)| counts)
            .reduce(Counts::new, Counts::merged);
        let costs = Costs::new(self.frame.width());
        let curves = (0..KS.len()).filter(|&at| counts.queries[at] >= 16);
        let curves =
            curves.map(|at| curve(&counts, at, &probes, &shortlists, costs, queries.len()));
        (!should_stop()).then(|| Calibration(curves.collect()))
    }

    /// Encodes the query, visits every bucket, and notes the probe level that would reach each.
    fn scan_everything(
        &self,
        slot: Slot,
        probes: &Levels,
        scratch: &mut Scratch,
        counts: &mut Counts,
    ) {
        let Scratch { query, visits, visit_levels, .. } = scratch;
        query.set(self.frame, |values| {
            self.rows.decode(slot, values);
            self.frame.record_to_query(values);
        });
        let buckets = Vec::from_iter(0..self.router.count() as u32);
        let ((keys, rankings), mut levels) = (self.router.survey(query), vec![0; buckets.len()]);
        for (values, taken) in rankings {
            let mut level = 0;
            for (rank, bucket) in ascending(&values, &buckets).enumerate() {
                level += usize::from(level < LEVELS && taken(probes.0[level]) <= rank);
                levels[bucket as usize] = level.max(levels[bucket as usize]);
            }
        }

        visits.clear();
        visit_levels.clear();
        for ((bucket, key), level) in buckets.into_iter().zip(keys).zip(levels) {
            self.blocks.visit(bucket, key, visits);
            counts.blocks[level] += (visits.len() - visit_levels.len()) as u64;
            visit_levels.resize(visits.len(), level as u8);
        }
    }

    /// The entries with the best estimates, in order, and the query's `depth` nearest records.
    fn neighbours(
        &self,
        slot: Slot,
        copies: usize,
        depth: usize,
        scratch: &mut Scratch,
    ) -> (Vec<Entry>, Vec<Slot>) {
        let Scratch { query, visits, visit_levels, estimates, selector, ladder, seen } = scratch;
        let estimates = self.blocks.estimate(&query.tables, visits, estimates);
        let per_record = self.router.entries_per_record();
        let mut length = (3 * depth + 100) * per_record.max(2);
        loop {
            let places = selector.smallest(estimates, length + per_record * copies);
            let is_everything = places.len() < length + per_record * copies;
            let places = Vec::from_iter(ascending(flat(estimates), places));
            let entries: Vec<Entry> = (self.blocks.slots_at(visits, &places).zip(&places))
                .filter(|&(other, _)| self.contents[other as usize] != self.contents[slot as usize])
                .map(|(slot, &place)| Entry {
                    slot,
                    probe_level: visit_levels[place as usize / ENTRIES_PER_BLOCK].into(),
                })
                .collect();

            ladder.slots.clear();
            ladder.slots.extend(entries.iter().map(|entry| entry.slot));
            seen.drop_repeats(&mut ladder.slots);
            let early = Vec::from(&ladder.slots[..ladder.slots.len() / 2]);
            ladder.narrow(
                query,
                self.rows.planes(),
                Goal { count: depth, bound: f32::INFINITY, is_certain: false },
            );
            let order = ascending(&ladder.keys, &Vec::from_iter(0..ladder.slots.len() as u32));
            let truth = Vec::from_iter(order.take(depth).map(|at| ladder.slots[at as usize]));

            // Neighbours late in the list mean that others lie beyond it.
            early.iter().for_each(|&slot| _ = seen.insert(slot));
            let late = truth.iter().filter(|&&slot| !seen.contains(slot)).count();
            early.iter().for_each(|&slot| seen.remove(slot));
            if is_everything || late <= depth / 25 {
                return (entries, truth);
            }
            length *= 4;
        }
    }
}

/// `places`, in rising order of their values, and among equals in their own order.
fn ascending(values: &[f32], places: &[u32]) -> impl Iterator<Item = u32> + use<> {
    let ordered = |value: f32| value.to_bits() ^ ((value.to_bits() as i32 >> 31) as u32 | 1 << 31);
    let keyed = |&place: &u32| u64::from(ordered(values[place as usize])) << 32 | u64::from(place);
    let mut keys = Vec::from_iter(places.iter().map(keyed));
    keys.sort_unstable();
    keys.into_iter().map(|key| key as u32)
}

/// Counts, at each probe level, how long a shortlist each true neighbour needs.
fn tally(entries: &[Entry], truth: &[Slot], shortlists: &Levels, counts: &mut Counts) {
    let rank_of: hashbrown::HashMap<Slot, usize> = truth.iter().copied().zip(0..).collect();
    let mut needed = vec![[LEVELS as u8; LEVELS]; truth.len()];
    // For each probe level, the entries so far that it reaches, and the shortlist level for that.
    let (mut ahead, mut levels) = ([0u32; LEVELS], [0u8; LEVELS]);
    for entry in entries {
        if let Some(&rank) = rank_of.get(&entry.slot) {
            for at in entry.probe_level..LEVELS {
                if shortlists
                    .0
                    .get(usize::from(levels[at]))
                    .is_some_and(|&size| size <= ahead[at] as usize)
                {
                    levels[at] = shortlists.reaching(ahead[at] as usize) as u8;
                }
                needed[rank][at] = needed[rank][at].min(levels[at]);
            }
        }
        (0..)
            .zip(&mut ahead)
            .for_each(|(at, count)| *count += u32::from(at >= entry.probe_level as u32));
    }
    for (at, k) in KS.into_iter().enumerate().take_while(|&(_, k)| k <= truth.len()) {
        counts.queries[at] += 1;
        for needed in &needed[..k] {
            counts.found[at]
                .iter_mut()
                .zip(needed)
                .for_each(|(row, &level)| row[usize::from(level)] += 1);
        }
    }
}

/// The efforts that no cheaper one matches in recall.
fn curve(
    counts: &Counts,
    at: usize,
    probes: &Levels,
    shortlists: &Levels,
    costs: Costs,
    scans: usize,
) -> Curve {
    let (k, queries) = (KS[at] as f32, counts.queries[at] as f32);
    let (mut points, mut blocks) = (Vec::new(), 0.0);
    for ((row, &probes), &more_blocks) in counts.found[at].iter().zip(&probes.0).zip(&counts.blocks)
    {
        blocks += more_blocks as f32 / scans as f32;
        let mut found = 0;
        for (&more, &shortlist) in row.iter().zip(&shortlists.0) {
            found += more;
            let missed = 1.0 - (found as f32 - 1.0) / (k * queries);
            // Misses come a query at a time as well as one by one, hence the constant.
            let error = (missed * (1.0 / k + 0.07) / queries).sqrt();
            let (probes, shortlist) = (probes as f32, shortlist as f32);
            let cost = blocks * costs.block + probes * costs.probe + shortlist * costs.shortlisted;
            points.push((1.0 - missed - CONFIDENCE * error, Effort { probes, shortlist, cost }));
        }
    }
    points.sort_by(|a, b| a.1.cost.total_cmp(&b.1.cost));
    let mut best = 0.0;
    points.retain(|&(recall, _)| {
        let is_better = recall > best;
        best = recall.max(best);
        is_better
    });
    Curve { k, points }
}
