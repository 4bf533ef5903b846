//! Finds the pairs between two collections.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

use super::Result;
use super::bands::{Buckets, Join};
use super::corpus::{Corpus, Held};
use super::histogram::{HistogramBin, histogram};
use super::scan::Scan;
use super::sets::Sets;
use super::targets::Targets;
use crate::index::Bitset;
use crate::kernel::minhash;
use crate::model::{Invalid, Pace, Stage, limits};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Pair {
    pub record: u32,
    pub other: u32,
    pub score: f32,
}

pub struct Links {
    /// Best first.
    pub links: Vec<Pair>,
    /// How many pairs met the threshold.
    pub pairs: usize,
    pub histogram: Vec<HistogramBin>,
}

/// Pairs the records before `split` with the others. With `one_to_one`, the best pairs are taken
/// first, and no record twice.
pub fn link(
    corpus: &Corpus,
    split: u32,
    threshold: f64,
    one_to_one: bool,
    pace: &dyn Pace,
) -> Result<Links> {
    let (others, quota) = (split..corpus.count() as u32, Quota::default());
    let mut targets = Targets::to_search(corpus, others.clone(), pace)?;
    let mut pairs = match &corpus.held {
        Held::Sets(sets) => join(sets, split, threshold as f32, &quota, pace)?,
        Held::Vectors(_) | Held::Symbols(..) => {
            targets.close_saturated();
            search(&targets, split, threshold, &quota, &Stage(pace, 0.2..1.0))?
        }
    };
    let merit = |pair: &Pair| corpus.settings.merit(pair.score);
    pairs.par_sort_unstable_by(|a, b| {
        merit(b).total_cmp(&merit(a)).then((a.record, a.other).cmp(&(b.record, b.other)))
    });
    let histogram = histogram(corpus.settings, &targets, others, &pairs, threshold as f32);

    let (count, mut taken) = (pairs.len(), Bitset::default());
    pairs.retain(|it| {
        let is_free = !taken.contains(it.record) && !taken.contains(it.other);
        !one_to_one || (is_free && taken.insert(it.record) && taken.insert(it.other))
    });
    Ok(Links { links: pairs, pairs: count, histogram })
}

/// Counts the pairs found, so that a threshold that everything meets ends in a refusal.
#[derive(Default)]
struct Quota(AtomicUsize);

impl Quota {
    fn spend(&self, pairs: usize) -> Result<()> {
        if self.0.fetch_add(pairs, Ordering::Relaxed) + pairs <= limits::LINK_PAIRS {
            return Ok(());
        }
        let detail = format!(
            "more than {} pairs meet it; make it stricter, or deduplicate the collections first",
            limits::LINK_PAIRS
        );
        Err(Invalid::new("threshold", detail).into())
    }
}

fn search(
    targets: &Targets,
    split: u32,
    threshold: f64,
    quota: &Quota,
    pace: &dyn Pace,
) -> Result<Vec<Pair>> {
    let done = AtomicUsize::new(0);
    let pairs_of = |record: u32| {
        if record.is_multiple_of(16) {
            pace.reached(done.fetch_add(16, Ordering::Relaxed), split as usize)?;
        }
        let hits = targets.search(record, threshold, limits::LINK_PAIRS + 1).hits;
        quota.spend(hits.len())?;
        Ok(Vec::from_iter(hits.into_iter().map(|(other, score)| Pair { record, other, score })))
    };
    Ok((0..split).into_par_iter().map(pairs_of).collect::<Result<Vec<_>>>()?.concat())
}

fn join(
    sets: &Sets,
    split: u32,
    threshold: f32,
    quota: &Quota,
    pace: &dyn Pace,
) -> Result<Vec<Pair>> {
    let (signatures, least) = (sets.signatures(), sets.least_likely(threshold));
    let records = &Vec::from_iter(0..signatures.len() as u32);
    let pairs = f64::from(split) * (records.len() - split as usize) as f64;
    let join = Join { signatures, records, pairs, threshold, least };
    let (mut scan, mut buckets) = (Scan::new(sets, threshold), Buckets::default());
    let (bands, mut found) = (join.bands(scan.pass_cost()), Vec::new());
    for (done, &band) in bands.iter().enumerate() {
        pace.reached(done, bands.len())?;
        join.fill(&mut buckets, band, |it| it[0] < split && it[it.len() - 1] >= split);
        let Buckets { members, starts, .. } = &buckets;
        scan.load(members);
        let pairs_of = |run: Range<usize>| {
            let (mut pairs, mut close, mut scorer) = (Vec::new(), Vec::new(), sets.scorer());
            // A bucket lists the first collection's records before the other's.
            let mut firsts = 0..0;
            for at in run.filter(|&at| members[at] >= split) {
                let (start, before, other) = (starts[at] as usize, pairs.len(), members[at]);
                if firsts.is_empty() || firsts.start != start {
                    firsts = start..start + members[start..at].partition_point(|&it| it < split);
                }
                scan.close_to(at, firsts.clone(), &mut close);
                for record in close.iter().map(|&place| members[place]) {
                    let [a, b] = [record, other].map(|it| &signatures[it as usize]);
                    let slots = minhash::agreeing_slots(a, b);
                    // A pair meets in many bands, and is scored in the first.
                    if slots.count_ones() >= least.into()
                        && bands.iter().position(|band| band.is_within(slots)) == Some(done)
                    {
                        let score = scorer.score(other, record);
                        pairs.extend((score >= threshold).then_some(Pair { record, other, score }));
                    }
                }
                if pairs.len() > before {
                    quota.spend(pairs.len() - before)?;
                }
            }
            pace.check().and(Ok(pairs))
        };
        found.extend(buckets.runs().map(pairs_of).collect::<Result<Vec<_>>>()?.concat());
    }
    Ok(found)
}
