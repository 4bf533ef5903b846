//! Deduplicates sets with signatures, at a bounded cost for each record.
//!
//! A page with 100,000 near copies has five billion pairs, so they are never listed. Each record
//! gets a short list of the earlier ones most like it. Those that were dropped stand for the record
//! that was kept in their place. If its list was too short to be sure, a record waits for another
//! round, from which the dropped ones are gone.

use super::connect::connect;
use super::sets::Sets;
use super::shortlist::{Shortlist, shortlists};
use super::{Dropped, Duplicates, Grouping, Result, Rule};
use crate::model::{Pace, Stage};

const MOST_ROUNDS: usize = 6;

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Open,
    Kept,
    DroppedFor(u32),
}

pub fn dedup(sets: &Sets, order: &[u32], rule: Rule, pace: &dyn Pace) -> Result<Duplicates> {
    // Of identical sets only the first takes part, and the others share its fate.
    let mut firsts = vec![None; order.len()];
    let mut first_like = |record: u32| *firsts[sets.leader(record) as usize].get_or_insert(record);
    let (distinct, copies): (Vec<_>, Vec<_>) = order.iter().partition(|&&it| first_like(it) == it);
    let mut duplicates = match rule.grouping {
        Grouping::Kept => in_rounds(sets, distinct, rule.threshold as f32, pace)?,
        Grouping::Connected => connect(sets, &distinct, rule.threshold as f32, pace)?,
    };
    let dropped = &mut duplicates.dropped;
    dropped.sort_unstable_by_key(|it| it.record);
    let distinct = dropped.len();
    for record in copies {
        let first = first_like(record);
        let fate = dropped[..distinct].binary_search_by_key(&first, |it| it.record);
        let identical = Dropped { record, kept: first, via: first, score: 1.0 };
        dropped.push(fate.map_or(identical, |at| Dropped { record, ..dropped[at] }));
    }
    Ok(duplicates)
}

fn in_rounds(
    sets: &Sets,
    mut records: Vec<u32>,
    threshold: f32,
    pace: &dyn Pace,
) -> Result<Duplicates> {
    let (mut fates, mut duplicates) =
        (vec![Fate::Open; sets.signatures().len()], Duplicates::default());
    for round in 1..=MOST_ROUNDS {
        let stage = Stage(pace, if round == 1 { 0.0..0.8 } else { 0.9..0.9 });
        let is_open = |record: u32| fates[record as usize] == Fate::Open;
        let lists = shortlists(sets, &records, is_open, |_, _| false, threshold, &stage)?;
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
    }
    Ok(duplicates)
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
