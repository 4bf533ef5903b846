//! For each set, a short list of the earlier ones most like it, at a bounded cost.

use super::Result;
use super::bands::{Buckets, Join, PASS_COST, gathered};
use super::sets::{self, Sets};
use crate::kernel::minhash;
use crate::model::Pace;
use rayon::prelude::*;

const LENGTH: usize = 32;
/// Signatures compared between looks at whether a record has seen enough.
const STRIDE: usize = 64;
/// The likely matches in one bucket that a record passes over before it gives up.
const MOST_PASSED_OVER: usize = 256;

/// Earlier records that may match one, with the slots that they agree in, most first.
#[derive(Clone, Default)]
pub struct Shortlist(Vec<(u32, u8)>);

impl Shortlist {
    pub fn is_full(&self) -> bool {
        self.0.len() == LENGTH
    }

    /// The fewest agreeing slots that get in.
    fn bar(&self) -> u8 {
        self.0.get(LENGTH - 1).map_or(0, |worst| worst.1 + 1)
    }

    fn offer(&mut self, record: u32, agreeing: u8) {
        if agreeing >= self.bar() && !self.0.iter().any(|it| it.0 == record) {
            self.0.truncate(LENGTH - 1);
            self.0.insert(self.0.partition_point(|it| it.1 >= agreeing), (record, agreeing));
        }
    }

    pub fn records(&self) -> impl Iterator<Item = u32> {
        self.0.iter().map(|it| it.0)
    }
}

/// A list for each of `records` that `wants` one. `passes_over` is given two places in `records`.
pub fn shortlists(
    sets: &Sets,
    records: &[u32],
    wants: impl Fn(u32) -> bool + Sync,
    passes_over: impl Fn(u32, u32) -> bool + Sync,
    threshold: f32,
    pace: &dyn Pace,
) -> Result<Vec<Shortlist>> {
    let wants = |member: u32| wants(records[member as usize]);
    let pairs = (0..records.len() as u32).filter(|&it| wants(it)).map(f64::from).sum();
    let (least, strong) = (sets.least_likely(threshold), sets::least_agreeing(threshold));
    let join = Join { signatures: sets.signatures(), records, pairs, threshold, least };
    let (bands, mut buckets, mut signatures) = (join.bands(PASS_COST), Buckets::default(), vec![]);
    let mut lists = vec![Shortlist::default(); records.len()];
    for (done, &band) in bands.iter().enumerate() {
        pace.reached(done, bands.len())?;
        join.fill(&mut buckets, band, |members| members[1..].iter().any(|&it| wants(it)));
        let Buckets { members, starts, .. } = &buckets;
        signatures.clear();
        signatures.extend(gathered(join.signatures, members, |it| records[it as usize]));
        let improved = |run: std::ops::Range<usize>| {
            let mut improved = Vec::new();
            for at in run.filter(|&at| wants(members[at])) {
                let (old, mut new) = (&lists[members[at] as usize], None::<Shortlist>);
                let (mut end, mut strong_seen, mut passed_over) = (at, 0, 0);
                while end > starts[at] as usize
                    && strong_seen < LENGTH
                    && passed_over < MOST_PASSED_OVER
                {
                    let start = end.saturating_sub(STRIDE).max(starts[at] as usize);
                    minhash::close_to(
                        &signatures[at],
                        &signatures[start..end],
                        least,
                        |it, slots| {
                            let other = members[start + it];
                            if passes_over(members[at], other) {
                                return passed_over += 1;
                            }
                            strong_seen += usize::from(slots >= strong);
                            if slots >= new.as_ref().unwrap_or(old).bar() {
                                new.get_or_insert_with(|| old.clone())
                                    .offer(records[other as usize], slots);
                            }
                        },
                    );
                    end = start;
                }
                improved.extend(new.map(|list| (members[at], list)));
            }
            pace.check().and(Ok(improved))
        };
        let improved: Vec<_> = buckets.runs().map(improved).collect::<Result<_>>()?;
        improved.into_iter().flatten().for_each(|(member, list)| lists[member as usize] = list);
    }
    Ok(lists)
}
