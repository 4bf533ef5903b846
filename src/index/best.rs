//! The best hits so far, for indexes whose scores are similarities.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Found, Slot};
use crate::model::Query;

/// Orders as the score does, and among equals puts the earlier group, then slot, first.
type Rank = (i32, Reverse<(Slot, Slot)>);

pub struct Best {
    /// The worst is on top.
    heap: BinaryHeap<Reverse<Rank>>,
    limit: usize,
    floor: f32,
}

/// An integer that orders as the float does. It is its own inverse.
fn ordered(bits: i32) -> i32 {
    bits ^ (((bits >> 31) as u32) >> 1) as i32
}

fn score_of(rank: &Rank) -> f32 {
    f32::from_bits(ordered(rank.0) as u32)
}

impl Best {
    /// `lowest` is the floor for a query with no threshold.
    pub fn new(query: &Query, lowest: f32) -> Self {
        let floor = query.threshold.map_or(lowest, |threshold| threshold as f32);
        Self { heap: BinaryHeap::with_capacity(16), limit: Found::limit(query), floor }
    }

    /// No lower score can get in.
    pub fn floor(&self) -> f32 {
        self.floor
    }

    pub fn is_full(&self) -> bool {
        self.heap.len() == self.limit
    }

    /// Whether a hit would be kept. `group` is the first slot of the identical records that it is
    /// one of.
    #[inline]
    pub fn wants(&self, score: f32, group: Slot, slot: Slot) -> bool {
        let beats = |worst: &Reverse<Rank>| Self::rank(score, group, slot) > worst.0;
        score >= self.floor && (self.heap.len() < self.limit || self.heap.peek().is_some_and(beats))
    }

    /// Keeps a hit that it [`wants`](Self::wants).
    pub fn keep(&mut self, score: f32, group: Slot, slot: Slot) {
        let hit = Reverse(Self::rank(score, group, slot));
        if !self.is_full() {
            self.heap.push(hit);
        } else if let Some(mut worst) = self.heap.peek_mut() {
            *worst = hit;
        }
        if self.is_full() {
            self.floor = self.heap.peek().map_or(self.floor, |worst| score_of(&worst.0));
        }
    }

    pub fn finish(self, query: &Query, candidates: usize) -> Found {
        let hit = |Reverse(rank): Reverse<Rank>| (rank.1.0.1, score_of(&rank).clamp(0.0, 1.0));
        let mut ranks = self.heap.into_vec();
        ranks.sort_unstable();
        Found::new(ranks.into_iter().map(hit).collect(), query, candidates)
    }

    fn rank(score: f32, group: Slot, slot: Slot) -> Rank {
        (ordered(score.to_bits() as i32), Reverse((group, slot)))
    }
}
