//! The quick first look at the pairs within a bucket, from copies that lie side by side.

use std::ops::Range;

use super::bands::gathered;
use super::sets::Sets;
use crate::kernel::footprint::{Footprint, Footprints};
use crate::kernel::minhash::{self, Signature};

pub enum Scan<'a> {
    /// Passes the pairs that agree in `least` slots.
    Signatures { all: &'a [Signature], least: u8, members: Vec<Signature> },
    /// For small sets. Unrelated ones, such as people of one town, often agree in that many.
    Footprints { all: Vec<Footprint>, members: Footprints },
}

impl<'a> Scan<'a> {
    pub fn new(sets: &'a Sets, threshold: f32) -> Self {
        match sets.footprints(threshold) {
            Some(all) => Self::Footprints { all, members: Footprints::default() },
            None => {
                let least = sets.least_likely(threshold);
                Self::Signatures { all: sets.signatures(), least, members: Vec::new() }
            }
        }
    }

    /// What a record costs in a pass, in looks at a pair.
    pub fn pass_cost(&self) -> f64 {
        match self {
            Self::Signatures { .. } => super::bands::PASS_COST,
            Self::Footprints { .. } => 4.0 * super::bands::PASS_COST,
        }
    }

    pub fn load(&mut self, records: &[u32]) {
        match self {
            Self::Signatures { all, members, .. } => {
                members.clear();
                members.extend(gathered(all, records, |it| it));
            }
            Self::Footprints { all, members } => members.refill(gathered(all, records, |it| it)),
        }
    }

    /// Replaces `out` with the places among `others` that may match the one at `at`.
    pub fn close_to(&self, at: usize, others: Range<usize>, out: &mut Vec<usize>) {
        match self {
            Self::Signatures { least, members, .. } => {
                out.clear();
                let (query, start) = (&members[at], others.start);
                minhash::close_to(query, &members[others], *least, |it, _| out.push(start + it));
            }
            Self::Footprints { members, .. } => members.close_to(at, others, out),
        }
    }
}
