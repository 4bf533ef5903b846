//! Narrows candidates by ever finer copies of the vectors: eight bits, then sixteen.
//!
//! Each rung gives a key and a bound on its error, and keeps whatever could still be among the
//! best. So data that eight bits cannot tell apart costs more time, and loses no hits.

use super::encoded::EncodedQuery;
use crate::index::Slot;
use crate::kernel::quantize::{self, Objective, Planes};
use crate::kernel::scan::Within;
use crate::kernel::{self, Floats, dot, flat_mut, select};

/// Where squares underflow, every key ties.
const LEAST_ERROR: f32 = f32::MIN_POSITIVE * 1e4;

/// What a search is after: the `count` least keys that are at most `bound`.
#[derive(Clone, Copy)]
pub struct Goal {
    pub count: usize,
    pub bound: f32,
    /// Allow for the worst rounding possible, and not just the likely.
    pub is_certain: bool,
}

impl Goal {
    /// What a scan may rule entries out by, if the goal limits their distance.
    pub fn within(self, query: &EncodedQuery) -> Option<Within> {
        let ErrorModel { linear, square, .. } = ErrorModel::new(false, self, query.planes().width);
        let step = query.bytes.scale.step + query.least_step;
        (self.bound.is_finite() && query.objective == Objective::Distance).then_some(Within {
            bound: self.bound,
            per_distance: 2.0 * linear * step,
            fixed: square * step * step + LEAST_ERROR,
        })
    }
}

#[derive(Default)]
pub struct Ladder {
    pub slots: Vec<Slot>,
    pub keys: Vec<f32>,
    pub errors: Vec<f32>,
    uppers: Vec<Floats>,
}

/// How a key's error follows from the step s that its two vectors were rounded to:
/// `2 linear s distance + square s²`.
#[derive(Clone, Copy)]
struct ErrorModel {
    query_share: f32,
    record_share: f32,
    linear: f32,
    square: f32,
}

impl ErrorModel {
    fn new(is_fine: bool, goal: Goal, width: usize) -> Self {
        let dim = 64.0 * width as f32;
        // Rounding moves each coordinate by at most half a step, and typically by 0.29 of one.
        // A score equal to a threshold counts, so there the typical error is not margin enough.
        // Nor is any but the worst in few dimensions, whose rotated coordinates round alike.
        let is_certain = goal.is_certain || (goal.bound.is_finite() && width == 1);
        let (linear, square) = match (is_certain, is_fine || goal.bound.is_finite()) {
            (true, _) => (dim.sqrt() / 2.0, dim / 4.0),
            (false, true) => (2.0, dim / 8.0),
            (false, false) => (0.3, dim / 24.0),
        };
        // At sixteen bits the query is exact, but for the float error of projecting it.
        let (query_share, record_share) = if is_fine { (1e-4, 1.0 / 250.0) } else { (1.0, 1.0) };
        Self { query_share, record_share, linear, square }
    }
}

impl Ladder {
    /// Narrows `self.slots` to those that may meet the goal, with their sixteen-bit keys.
    pub fn narrow(&mut self, query: &EncodedQuery, planes: Planes, goal: Goal) {
        self.score(query, planes, goal, false, 0);
        self.prune(goal, 0, true);
        self.score(query, planes, goal, true, 0);
        self.prune(goal, 0, true);
    }

    /// The same for any number of `slots`, taken a few at a time so that memory stays small.
    pub fn narrow_all(&mut self, query: &EncodedQuery, planes: Planes, goal: Goal, slots: &[Slot]) {
        self.slots.clear();
        let mut prune_at = 2 * goal.count;
        // A bound found at eight bits may be a little too tight for the keys at sixteen.
        let mut coarse_goal = goal;
        for run in slots.chunks(1024) {
            let start = self.slots.len();
            self.slots.extend(run);
            self.score(query, planes, goal, false, start);
            self.prune(coarse_goal, start, false);
            if self.slots.len() > prune_at {
                coarse_goal.bound = self.prune(coarse_goal, 0, true);
                prune_at = prune_at.max(2 * self.slots.len());
            }
        }
        self.prune(coarse_goal, 0, true);
        self.score(query, planes, goal, true, 0);
        self.prune(goal, 0, true);
    }

    /// Keeps only the first `count` of each group that sixteen bits cannot tell apart at all, so
    /// that a flood of copies is not read from the disk.
    pub fn thin_copies(&mut self, count: usize) {
        if self.slots.len() <= 2 * count {
            return;
        }
        let scores = self.keys.iter().zip(&self.errors).map(|(a, b)| [a.to_bits(), b.to_bits()]);
        let mut scored = Vec::from_iter(scores.zip(self.slots.drain(..)));
        scored.sort_unstable();
        self.keys.clear();
        self.errors.clear();
        for &([key, error], slot) in
            scored.chunk_by(|a, b| a.0 == b.0).flat_map(|it| it.iter().take(count))
        {
            self.slots.push(slot);
            self.keys.push(f32::from_bits(key));
            self.errors.push(f32::from_bits(error));
        }
    }

    /// Sets the keys and errors of the slots from `start` on.
    fn score(
        &mut self,
        query: &EncodedQuery,
        planes: Planes,
        goal: Goal,
        is_fine: bool,
        start: usize,
    ) {
        self.keys.resize(self.slots.len(), 0.0);
        self.errors.resize(self.slots.len(), 0.0);
        let (slots, keys, errors) =
            (&self.slots[start..], &mut self.keys[start..], &mut self.errors[start..]);
        if is_fine {
            quantize::fine_keys(&query.values, query.objective, planes, slots, keys);
        } else {
            dot::coarse_keys(&query.bytes, query.objective, planes, slots, keys);
        }

        let ErrorModel { query_share, record_share, linear, square } =
            ErrorModel::new(is_fine, goal, planes.width);
        let query_step = query.bytes.scale.step * query_share + query.least_step;
        let scales = slots.iter().map(|&slot| planes.scales[slot as usize]);
        if query.objective == Objective::Product {
            for (error, scale) in errors.iter_mut().zip(scales) {
                let step = scale.step * record_share;
                let reach = step + query_step * scale.norm.sqrt();
                *error = 2.0 * (linear * reach + square * step * query_step) + LEAST_ERROR;
            }
            return;
        }
        errors.iter_mut().zip(scales).for_each(|(error, scale)| *error = scale.step);
        kernel::vectorized(
            #[inline(always)]
            || {
                for (error, key) in errors.iter_mut().zip(keys) {
                    let step = *error * record_share + query_step;
                    *error = step * (2.0 * linear * key.abs().sqrt() + square * step) + LEAST_ERROR;
                }
            },
        );
    }

    /// Drops those from `start` on that cannot meet the goal, and returns the bound that it used:
    /// the goal's, or with `tightens` the worst that the best `count` could be.
    fn prune(&mut self, goal: Goal, start: usize, tightens: bool) -> f32 {
        let Self { slots, keys, errors, uppers } = self;
        keys.truncate(slots.len());
        let mut bound = goal.bound;
        if tightens && slots.len() > goal.count {
            uppers.clear();
            uppers.resize(slots.len().div_ceil(16), Floats::INFINITE);
            for (upper, (key, error)) in flat_mut(uppers).iter_mut().zip(keys.iter().zip(&*errors))
            {
                *upper = key + error;
            }
            bound = bound.min(select::cutoff(uppers, goal.count));
        }
        let (mut kept, count) = (start, slots.len());
        let (slot_of, key_of, error_of) =
            (&mut slots[..count], &mut keys[..count], &mut errors[..count]);
        for at in start..count {
            let (slot, key, error) = (slot_of[at], key_of[at], error_of[at]);
            (slot_of[kept], key_of[kept], error_of[kept]) = (slot, key, error);
            kept += usize::from(key - error <= bound);
        }
        slots.truncate(kept);
        keys.truncate(kept);
        errors.truncate(kept);
        bound
    }
}
