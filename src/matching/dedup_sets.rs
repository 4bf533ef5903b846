//! Deduplicates sets with signatures, at a bounded cost for each record.
//!
//! A page with 100,000 near copies has five billion pairs, so they are never listed. Each record
//! gets a short list of the earlier ones most like it. Those that were dropped stand for the record
//! that was kept in their place. If its list was too short to be sure, a record waits for another
//! round, from which the dropped ones are gone.

use rayon::prelude::*;

use super::bands::{Buckets, Join};
use super::sets::{self, Sets};
use super::{Dropped, Duplicates, Grouping, Result, Rule};
use crate::kernel::minhash;
use crate::model::{Pace, Stage};

const SHORTLIST: usize = 32;
const MOST_ROUNDS: usize = 6;
/// Signatures compared between looks at whether a record has seen enough.
const STRIDE: usize = 64;

/// Earlier records that may match one, with the slots that they agree in, most first.
#[derive(Clone, Default)]
struct Shortlist(Vec<(u32, u8)>);

impl Shortlist {
    fn is_full(&self) -> bool {
        self.0.len() == SHORTLIST
    }

    /// The fewest agreeing slots that get in.
    fn bar(&self) -> u8 {
        self.0.get(SHORTLIST - 1).map_or(0, |worst| worst.1 + 1)
    }

    fn offer(&mut self, record: u32, agreeing: u8) {
        if agreeing >= self.bar() && !self.0.iter().any(|it| it.0 == record) {
            self.0.truncate(SHORTLIST - 1);
            self.0.insert(self.0.partition_point(|it| it.1 >= agreeing), (record, agreeing));
        }
    }

    fn records(&self) -> impl Iterator<Item = u32> {
        self.0.iter().map(|it| it.0)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Open,
    Kept,
    DroppedFor(u32),
}

pub fn dedup(sets: &Sets, order: &[u32], rule: Rule, pace: &dyn Pace) -> Result<Duplicates> {
    let (threshold, mut fates) = (rule.threshold as f32, vec![Fate::Open; order.len()]);
    let mut lists = shortlists(sets, order, &fates, threshold, &Stage(pace, 0.0..0.8))?;
    if rule.grouping == Grouping::Connected {
        return connect(sets, order, &lists, threshold, pace);
    }
    let (mut records, mut duplicates) = (order.to_vec(), Duplicates::default());
    for round in 1..=MOST_ROUNDS {
        let (before, may_wait) = (duplicates.dropped.len(), round < MOST_ROUNDS);
        let settle = |may_wait, fates: &mut [Fate], duplicates: &mut Duplicates| {
            settle(sets, records.iter().zip(&lists), threshold, may_wait, fates, duplicates, pace)
        };
        let waiting = settle(may_wait, &mut fates, &mut duplicates)?;
        // With nothing dropped, another round would make the same lists.
        if waiting == 0 || duplicates.dropped.len() == before {
            settle(false, &mut fates, &mut duplicates)?;
            break;
        }
        records.retain(|&it| !matches!(fates[it as usize], Fate::DroppedFor(_)));
        lists = shortlists(sets, &records, &fates, threshold, &Stage(pace, 0.9..0.9))?;
    }
    Ok(duplicates)
}

/// For each of `records` that is open, a list of those before it.
fn shortlists(
    sets: &Sets,
    records: &[u32],
    fates: &[Fate],
    threshold: f32,
    pace: &dyn Pace,
) -> Result<Vec<Shortlist>> {
    let is_open = |member: u32| fates[records[member as usize] as usize] == Fate::Open;
    let pairs = (0..records.len() as u32).filter(|&it| is_open(it)).map(f64::from).sum();
    let (least, strong) = (sets.least_likely(threshold), sets::least_agreeing(threshold));
    let join = Join { signatures: sets.signatures(), records, pairs, threshold, least };
    let (bands, mut buckets) = (join.bands(), Buckets::default());
    let mut lists = vec![Shortlist::default(); records.len()];
    for (done, &band) in bands.iter().enumerate() {
        pace.reached(done, bands.len())?;
        join.fill(&mut buckets, band, |members| members[1..].iter().any(|&it| is_open(it)));
        let Buckets { members, starts, signatures, .. } = &buckets;
        let improved = |run: std::ops::Range<usize>| {
            let (mut improved, mut close) = (Vec::new(), Vec::new());
            for at in run.filter(|&at| is_open(members[at])) {
                let (old, mut new) = (&lists[members[at] as usize], None::<Shortlist>);
                let (mut end, mut strong_seen) = (at, 0);
                while end > starts[at] as usize && strong_seen < SHORTLIST {
                    let start = end.saturating_sub(STRIDE).max(starts[at] as usize);
                    minhash::close_to(&signatures[at], &signatures[start..end], least, &mut close);
                    for &(offset, slots) in &close {
                        let agreeing = slots.count_ones() as u8;
                        strong_seen += usize::from(agreeing >= strong);
                        if agreeing >= new.as_ref().unwrap_or(old).bar() {
                            let other = records[members[start + offset as usize] as usize];
                            new.get_or_insert_with(|| old.clone()).offer(other, agreeing);
                        }
                    }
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

/// Keeps or drops each open record in turn, and returns how many are left waiting.
fn settle<'a>(
    sets: &Sets,
    listed: impl Iterator<Item = (&'a u32, &'a Shortlist)>,
    threshold: f32,
    may_wait: bool,
    fates: &mut [Fate],
    duplicates: &mut Duplicates,
    pace: &dyn Pace,
) -> Result<usize> {
    let (mut scorer, mut keepers, mut waiting) = (sets.scorer(), Vec::new(), 0);
    for (at, (&record, list)) in listed.enumerate() {
        if at % 4096 == 0 {
            pace.check()?;
        }
        if fates[record as usize] != Fate::Open {
            continue;
        }
        keepers.clear();
        keepers.extend(list.records().filter_map(|other| match fates[other as usize] {
            Fate::Open => None,
            Fate::Kept => Some(other),
            Fate::DroppedFor(kept) => Some(kept),
        }));
        keepers.sort_unstable();
        keepers.dedup();
        let scored = keepers.iter().map(|&kept| (kept, scorer.score(record, kept)));
        let best = scored.filter(|it| it.1 >= threshold).min_by(|a, b| b.1.total_cmp(&a.1));
        let mut open = list.records().filter(|&other| fates[other as usize] == Fate::Open);
        if let Some((kept, score)) = best {
            duplicates.dropped.push(Dropped { record, kept, via: kept, score });
            fates[record as usize] = Fate::DroppedFor(kept);
        } else if may_wait
            && (list.is_full() || open.any(|other| scorer.score(record, other) >= threshold))
        {
            waiting += 1;
        } else {
            duplicates.crowded += usize::from(list.is_full());
            fates[record as usize] = Fate::Kept;
        }
    }
    Ok(waiting)
}

/// Joins records into groups by every listed pair that meets the threshold.
fn connect(
    sets: &Sets,
    order: &[u32],
    lists: &[Shortlist],
    threshold: f32,
    pace: &dyn Pace,
) -> Result<Duplicates> {
    let mut places = vec![0; order.len()];
    (0..).zip(order).for_each(|(place, &record)| places[record as usize] = place);
    // A forest over places, in which each group's root is its first.
    let mut parents = Vec::from_iter(0..order.len() as u32);
    let (mut links, mut scorer) = (vec![None; order.len()], sets.scorer());
    for (place, (&record, list)) in (0..).zip(order.iter().zip(lists)) {
        if place % 4096 == 0 {
            pace.check()?;
        }
        for other in list.records() {
            let [ours, theirs] = [place, places[other as usize]].map(|it| root(&mut parents, it));
            let score = (ours != theirs).then(|| scorer.score(record, other));
            if let Some(score) = score.filter(|&score| score >= threshold) {
                parents[ours.max(theirs) as usize] = ours.min(theirs);
                links[record as usize].get_or_insert((other, score));
                links[other as usize].get_or_insert((record, score));
            }
        }
    }
    let mut duplicates = Duplicates::default();
    for (place, (&record, list)) in (0..).zip(order.iter().zip(lists)) {
        let kept = order[root(&mut parents, place) as usize];
        match links[record as usize].filter(|_| kept != record) {
            Some((via, score)) => duplicates.dropped.push(Dropped { record, kept, via, score }),
            None => duplicates.crowded += usize::from(list.is_full()),
        }
    }
    Ok(duplicates)
}

fn root(parents: &mut [u32], mut place: u32) -> u32 {
    while parents[place as usize] != place {
        parents[place as usize] = parents[parents[place as usize] as usize];
        place = parents[place as usize];
    }
    place
}
