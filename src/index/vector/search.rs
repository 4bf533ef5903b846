//! Runs a vector query: through the buckets when that is cheaper, else against every match.

use std::cell::RefCell;

use super::VectorIndex;
use super::buckets::Buckets;
use super::centroids::RouteScratch;
use super::effort::{Costs, Effort};
use super::encoded::EncodedQuery;
use super::ladder::{Goal, Ladder};
use super::scoring::Scoring;
use crate::index::{Bitset, Found, Scope, Slot};
use crate::kernel::Floats;
use crate::kernel::scan::{ENTRIES_PER_BLOCK, Visit};
use crate::kernel::select::Selector;
use crate::model::Query;
use crate::privacy::VectorProbe;

/// A threshold query starts by looking for this many, and looks further while hits keep coming.
const FIRST_THRESHOLD_REACH: usize = 30;
/// For each record within reach, of which there are several candidates.
const FILTER_NANOSECONDS: f32 = 60.0;

#[derive(Default)]
struct Scratch {
    query: EncodedQuery,
    route: RouteScratch,
    visits: Vec<Visit>,
    estimates: Vec<Floats>,
    selector: Selector,
    seen: Bitset,
    ladder: Ladder,
}

thread_local!(static SCRATCH: RefCell<Scratch> = RefCell::default());

impl VectorIndex {
    pub fn search<E>(
        &self,
        probe: &VectorProbe,
        query: &Query,
        scope: &Scope,
        original: impl Fn(Slot) -> Result<Vec<f32>, E>,
    ) -> Result<Found, E> {
        let denoised = self.frame.denoised_probe(probe);
        let probe = denoised.as_ref().unwrap_or(probe);
        SCRATCH.with_borrow_mut(|scratch| {
            let project = |out: &mut [Floats]| self.frame.project_query(&probe.values, out);
            let scale = scratch.query.set(&self.frame, project);
            let scoring = Scoring { metric: self.frame.metric, probe, scale };
            let goal = Goal {
                count: Found::limit(query),
                bound: query.threshold.map_or(f32::INFINITY, |threshold| scoring.bound(threshold)),
                is_certain: query.exact,
            };

            let mut members = None;
            let through_buckets =
                self.buckets.as_ref().filter(|_| !query.exact).and_then(|buckets| {
                    let share = scope.broad_share().unwrap_or_else(|| {
                        members.insert(scope.members()).len() as f32 / scope.alive_count as f32
                    });
                    self.search_buckets(buckets, query, goal, scope, share, scratch)
                });
            let candidates = through_buckets.unwrap_or_else(|| {
                let members = members.unwrap_or_else(|| scope.members());
                scratch.ladder.narrow_all(&scratch.query, self.rows.planes(), goal, &members);
                members.len()
            });
            if !query.exact {
                scratch.ladder.thin_copies(goal.count);
            }
            scoring.finish(&scratch.ladder, query, candidates, |slot| {
                let held = self.originals.chunks(probe.values.len()).nth(slot as usize);
                let values = held.map_or_else(|| original(slot), |values| Ok(values.to_vec()))?;
                Ok(self.frame.denoised(&values).unwrap_or(values))
            })
        })
    }

    /// About how many nanoseconds `query` could take.
    pub fn cost(&self, query: &Query, alive: usize) -> f32 {
        let scan = alive as f32 * Costs::new(self.frame.width()).scanned;
        let buckets = self.buckets.as_ref().filter(|_| !query.exact);
        let reach = query.k.unwrap_or(FIRST_THRESHOLD_REACH) as f32;
        let usual = buckets.and_then(|it| effort(it, reach, query)).map_or(scan, |it| it.cost);
        // A filter may end in a scan of the records that pass it.
        if query.filter.is_some() { usual.max(scan / 4.0) } else { usual.min(scan) }
    }

    /// Leaves the hits in the ladder and returns the entries scanned, or gives up with `None` when
    /// comparing with all of the `share` of records in scope would be cheaper.
    ///
    /// The best k that pass a filter are among the best `k / share` of all, if the filter has
    /// nothing to do with the query. So search for that many, and look further if too few pass.
    fn search_buckets(
        &self,
        buckets: &Buckets,
        query: &Query,
        goal: Goal,
        scope: &Scope,
        share: f32,
        scratch: &mut Scratch,
    ) -> Option<usize> {
        let mut budget = share * scope.alive_count as f32 * Costs::new(self.frame.width()).scanned;
        let is_open = query.threshold.is_some();
        let mut wanted = if is_open { FIRST_THRESHOLD_REACH } else { goal.count };
        let mut dilution = if scope.filter.is_some() { 2.0 / share } else { 1.0 };
        let mut scanned = 0;
        loop {
            let reach = wanted as f32 * dilution + f32::from(scope.except.is_some());
            // Calibration does not count testing the filter on each of those.
            let testing = if scope.filter.is_some() { reach * FILTER_NANOSECONDS } else { 0.0 };
            let effort = effort(buckets, reach, query).filter(|it| it.cost + testing < budget)?;
            budget -= effort.cost + testing;
            let passed = shortlist(buckets, effort, reach as usize, goal, is_open, scope, scratch);
            scanned += scratch.visits.len() * ENTRIES_PER_BLOCK;
            if passed < wanted {
                dilution *= 2.0 * wanted as f32 / (passed as f32).max(0.25);
                continue;
            }
            scratch.ladder.narrow(&scratch.query, self.rows.planes(), goal);
            let hits = scratch.ladder.slots.len();
            if !is_open || 3 * hits < wanted || (hits >= goal.count && wanted >= goal.count) {
                return Some(scanned);
            }
            wanted = 4 * wanted.max(hits);
        }
    }
}

/// An index that has changed since it was calibrated is searched as if for more hits.
fn effort(buckets: &Buckets, reach: f32, query: &Query) -> Option<Effort> {
    let reach = reach * (1.0 + buckets.staleness());
    buckets.calibration.effort(reach, query.wanted_recall() as f32)
}

/// Puts in the ladder the slots in scope that have the best estimates. Returns about how many of
/// the best `reach` were in scope.
fn shortlist(
    buckets: &Buckets,
    effort: Effort,
    reach: usize,
    goal: Goal,
    routes_exactly: bool,
    scope: &Scope,
    Scratch { query, route, visits, estimates, selector, seen, ladder }: &mut Scratch,
) -> usize {
    let Buckets { router, blocks, .. } = buckets;
    visits.clear();
    router.route_query(
        query,
        (effort.probes.ceil() as usize, routes_exactly),
        route,
        blocks,
        visits,
    );
    let estimates = blocks.estimate(&query.tables, visits, estimates);
    let within = goal.within(query);
    let has_ruled_out =
        within.is_some_and(|it| blocks.rule_out(&query.tables, visits, it, estimates));

    // A record may have several entries, and this many hold at least `reach` records.
    let length = (effort.shortlist.ceil() as usize).max(router.entries_per_record() * reach);
    let slots = &mut ladder.slots;
    slots.clear();
    slots.extend(blocks.slots_at(visits, selector.smallest(estimates, length)));
    seen.drop_repeats(slots);
    let listed = slots.len();
    slots.retain(|&slot| scope.allows(slot));
    if has_ruled_out && listed < reach {
        // The best `reach` go past the threshold, so looking further could add nothing.
        return reach;
    }
    if slots.len() + usize::from(scope.except.is_some()) >= listed {
        return slots.len();
    }
    let mut best = Vec::from_iter(blocks.slots_at(
        visits,
        selector.smallest(estimates, reach * (router.entries_per_record() + 1) / 2),
    ));
    seen.drop_repeats(&mut best);
    best.into_iter().filter(|&slot| scope.allows(slot)).count()
}
