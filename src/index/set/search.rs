//! Answers a set query by bands, by postings, or by a scan. A lookup that is missing,
//! for want of memory, makes a query slower and no less right.

use std::cell::RefCell;
use std::cmp::Reverse;

use super::postings::{self, Postings, Tally};
use super::similarity::{estimate, jaccard, lowest_likely};
use super::{LookupKind, SetIndex};
use crate::index::best::Best;
use crate::index::{Bitset, Found, Scope, Slot};
use crate::kernel::distinct::{ScratchSet, Sieve};
use crate::kernel::minhash;
use crate::kernel::prefetch;
use crate::model::{Measure, Query};
use crate::sketch::{Elements, SetSketch};

/// Bounds on the work in a flooded bucket: entries taken from one, and candidates verified beyond
/// twice the hits wanted. A query that meets either is marked truncated.
const MOST_FROM_BUCKET: usize = 100_000;
const SPARE_VERIFICATIONS: usize = 10_000;
/// Unrelated signatures reach this estimate about once in a million.
const CHANCE_ESTIMATE: f32 = 0.05;

/// Without a threshold, a record that shares nothing is no hit.
const SHARES_SOMETHING: f32 = 1e-8;

#[derive(Default)]
struct Scratch {
    seen: Bitset,
    leaders: Vec<Slot>,
    agreements: Vec<u8>,
    query: QueryElements,
    tally: Tally,
}

thread_local!(static SCRATCH: RefCell<Scratch> = RefCell::default());

#[derive(Default)]
struct QueryElements {
    sieve: Sieve,
    set: ScratchSet,
    /// Those that a record could have.
    distinct: Vec<u32>,
    size: u32,
}

impl SetIndex {
    pub fn search(&self, probe: &SetSketch, query: &Query, scope: &Scope) -> Found {
        SCRATCH.with_borrow_mut(|scratch| {
            match (self.lookup_for_query(query), &self.bands, &self.postings) {
                (Some(LookupKind::Bands), Some(bands), _) => {
                    let leaders = &mut scratch.leaders;
                    let is_flooded = bands.candidates(&probe.signature, MOST_FROM_BUCKET, leaders);
                    scratch.seen.drop_repeats(leaders);
                    let found = self.rank_candidates(probe, query, scope, scratch);
                    Found { truncated: found.truncated || is_flooded, ..found }
                }
                (Some(LookupKind::Postings), _, Some(postings)) => {
                    self.search_postings(postings, probe, query, scope, scratch)
                }
                (Some(LookupKind::Postings), _, None) => {
                    self.scan_elements(probe, query, scope, scratch)
                }
                (None | Some(LookupKind::Bands), ..) => {
                    scratch.leaders = self.records.leaders();
                    self.rank_candidates(probe, query, scope, scratch)
                }
            }
        })
    }

    /// Scores `scratch.leaders`: by signature, and then exactly where elements are kept.
    fn rank_candidates(
        &self,
        probe: &SetSketch,
        query: &Query,
        scope: &Scope,
        scratch: &mut Scratch,
    ) -> Found {
        let Scratch { leaders, agreements, query: elements, .. } = scratch;
        minhash::agreements(&probe.signature, self.records.signatures(), leaders, agreements);
        let estimates = leaders.iter().copied().zip(agreements.iter().copied());
        let mut best = Best::new(query, CHANCE_ESTIMATE);
        if !self.keeps_elements {
            estimates
                .for_each(|(leader, count)| self.offer(&mut best, estimate(count), leader, scope));
            return best.finish(query, leaders.len());
        }

        let lowest = lowest_likely(best.floor());
        let mut likely: Vec<(Slot, u8)> = estimates
            .filter(|&(leader, count)| {
                estimate(count) >= lowest && self.records.group(leader).any(|it| scope.allows(it))
            })
            .collect();
        let most = 2 * query.most_hits() + SPARE_VERIFICATIONS;
        let is_cut = likely.len() > most;
        if is_cut {
            likely.sort_unstable_by_key(|&(leader, count)| (Reverse(count), leader));
            likely.truncate(most);
        }
        if !likely.is_empty() {
            self.load_query(probe, elements);
            elements.set.fill(&elements.distinct);
        }
        for (at, &(leader, _)) in likely.iter().enumerate() {
            if let Some(&(next, _)) = likely.get(at + 1) {
                self.records.elements(next).iter().step_by(16).take(16).for_each(prefetch);
            }
            let stored = self.records.elements(leader);
            let score = |shared| jaccard(shared, elements.size, stored.len() as u32);
            if score(elements.size.min(stored.len() as u32)) >= best.floor() {
                self.offer(&mut best, score(elements.set.count_members(stored)), leader, scope);
            }
        }
        let found = best.finish(query, leaders.len());
        Found { truncated: found.truncated || is_cut, ..found }
    }

    fn scan_elements(
        &self,
        probe: &SetSketch,
        query: &Query,
        scope: &Scope,
        Scratch { query: elements, .. }: &mut Scratch,
    ) -> Found {
        self.load_query(probe, elements);
        elements.set.fill(&elements.distinct);
        let (mut best, leaders) = (Best::new(query, SHARES_SOMETHING), self.records.leaders());
        for &leader in &leaders {
            let stored = self.records.elements(leader);
            let shared = elements.set.count_members(stored);
            let is_containment = query.measure == Some(Measure::Containment);
            let size = if is_containment { shared } else { stored.len() as u32 };
            self.offer(&mut best, jaccard(shared, elements.size, size), leader, scope);
        }
        best.finish(query, leaders.len())
    }

    fn search_postings(
        &self,
        postings: &Postings,
        probe: &SetSketch,
        query: &Query,
        scope: &Scope,
        Scratch { query: elements, tally, .. }: &mut Scratch,
    ) -> Found {
        self.load_query(probe, elements);
        let is_containment = query.measure == Some(Measure::Containment);
        let query_size = elements.size;
        let bar = |best: &Best| {
            // Slots come in order, so once the hits are full a tie loses.
            let least = if best.is_full() { best.floor().next_up() } else { best.floor() };
            // The lowest ratio that rounds to that score.
            let least = f64::midpoint(least.into(), least.next_down().into());
            let share = if is_containment { least } else { least / (1.0 + least) };
            postings::bar(share * f64::from(query_size), if is_containment { 0.0 } else { share })
        };
        let (mut best, mut candidates) = (Best::new(query, SHARES_SOMETHING), 0);
        let mut consider = |best: &mut Best, leader, shared| {
            let size = self.records.elements(leader).len() as u32;
            let score = jaccard(shared, query_size, if is_containment { shared } else { size });
            self.offer(best, score, leader, scope);
            candidates += 1;
        };
        // At a threshold of 0, a record that shares nothing is a hit too.
        let (slots, must_share) = (self.records.slots(), best.floor() > 0.0);
        if must_share && let Some(few) = postings.overlaps_if_few(&elements.distinct, slots) {
            few.into_iter().for_each(|(leader, shared)| consider(&mut best, leader, shared));
        } else {
            postings.tally(&elements.distinct, slots, tally);
            tally.sweep(self.records.classes(), bar(&best), |leader, shared| {
                let floor = (best.floor(), best.is_full());
                consider(&mut best, leader, shared);
                (floor != (best.floor(), best.is_full())).then(|| bar(&best))
            });
        }
        best.finish(query, candidates)
    }

    fn load_query(&self, probe: &SetSketch, query: &mut QueryElements) {
        query.size = match &probe.elements {
            Elements::Narrow(hashes) => {
                query.distinct.clone_from(hashes);
                query.sieve.distinct(&mut query.distinct);
                query.distinct.len()
            }
            Elements::Wide(hashes) => {
                query.distinct = self.records.known_names(hashes);
                hashes.len()
            }
            Elements::Dropped => unreachable!("a probe has elements when the records do"),
        } as u32;
    }

    #[inline]
    fn offer(&self, best: &mut Best, score: f32, leader: Slot, scope: &Scope) {
        for slot in self.records.group(leader) {
            if !best.wants(score, leader, slot) {
                break;
            }
            if scope.allows(slot) {
                best.keep(score, leader, slot);
            }
        }
    }
}
