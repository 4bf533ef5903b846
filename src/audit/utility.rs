//! What protection costs: how well a server's search still finds the true neighbours.

use super::estimate::Estimate;
use super::sample::{Raw, Sample};
use super::stolen::{Searcher, Stolen, each, top};
use super::{Heading, Lab, Pace, Result};
use crate::index::Slot;
use crate::leakage::{Bound, Metric};
use crate::model::Query;

const K: usize = 10;
/// The hits over which average precision is taken.
const DEPTH: usize = 100;

/// For each query, the members that are as near as its tenth nearest.
pub struct Truth(Vec<Vec<Slot>>);

#[derive(Clone, Copy)]
pub struct Utility {
    pub precision: Estimate,
    pub recall: Estimate,
    pub f1: Estimate,
    pub map: Estimate,
}

fn searcher(stolen: &Stolen, pace: Option<&dyn Pace>) -> Result<Searcher> {
    Searcher::new(&stolen.settings, &stolen.guard, &stolen.releases, pace)
}

fn hits(
    stolen: &Stolen,
    searcher: &Searcher,
    raw: &Raw,
    query: &Query,
) -> Result<Vec<(Slot, f32)>> {
    Ok(searcher.search(&stolen.releases, &stolen.guard.probe(&raw.content())?, query).hits)
}

impl Truth {
    pub fn new(sample: &Sample, plain: &Stolen, pace: &dyn Pace) -> Result<Self> {
        let searcher = searcher(plain, None)?;
        let relevant = |raw: &Raw| {
            let hits = hits(plain, &searcher, raw, &top(DEPTH))?;
            let ties = hits.iter().skip(K).take_while(|hit| hit.1 == hits[K - 1].1).count();
            Ok(hits.iter().take(K + ties).map(|hit| hit.0).collect())
        };
        each(sample.outsiders(), pace, relevant).map(Self)
    }

    /// Through a trained index, with a query's defaults.
    pub fn measure(&self, sample: &Sample, stolen: &Stolen, pace: &dyn Pace) -> Result<Utility> {
        let searcher = searcher(stolen, Some(pace))?;
        let mut queries = Vec::from_iter(sample.outsiders().iter().zip(&self.0));
        queries.retain(|(_, relevant)| !relevant.is_empty());
        let scores = each(&queries, pace, |&(raw, relevant)| {
            let wanted = relevant.len().min(K);
            let first = hits(stolen, &searcher, raw, &top(K))?;
            let found = first.iter().filter(|hit| relevant.contains(&hit.0)).count() as f64;
            let (precision, recall) = (found / first.len().max(1) as f64, found / wanted as f64);
            let ranks = (1..)
                .zip(hits(stolen, &searcher, raw, &top(DEPTH))?)
                .filter(|it| relevant.contains(&it.1.0));
            let precisions = (1..)
                .zip(ranks)
                .take(wanted)
                .map(|(found, (rank, _))| f64::from(found) / f64::from(rank));
            let f1 = 2.0 * precision * recall / (precision + recall).max(f64::MIN_POSITIVE);
            Ok([precision, recall, f1, precisions.sum::<f64>() / wanted as f64])
        })?;
        let [precision, recall, f1, map] =
            [0, 1, 2, 3].map(|at| Estimate::mean(scores.iter().map(|it| it[at])).within(0.0, 1.0));
        Ok(Utility { precision, recall, f1, map })
    }
}

pub fn metrics(lab: &Lab) -> Result<Vec<Metric>> {
    let truth = Truth::new(lab.sample, &lab.plain, lab.pace)?;
    let measured = lab.both(|stolen| truth.measure(lab.sample, stolen, lab.pace))?;
    let members = lab.sample.members().len() as f64;
    let heading = |name, unit, meaning| Heading {
        name,
        unit,
        bound: Bound::Descriptive,
        attacker: "None: this is accuracy.",
        meaning,
    };
    let chance = K as f64 / members;
    // A random order has a relevant record at each rank with that chance.
    let chance_map =
        (1..=DEPTH).map(|rank| (1.0 + (rank - 1) as f64 * chance) / rank as f64).sum::<f64>()
            / members;
    Ok(vec![
        heading(
            "precision_at_10",
            "share",
            "The share of the first ten hits that are among the true ten nearest.",
        )
        .with(measured.map(|it| it.precision), chance),
        heading(
            "recall_at_10",
            "share",
            "The share of the true ten nearest that are in the first ten hits.",
        )
        .with(measured.map(|it| it.recall), chance),
        heading("f1_at_10", "share", "The harmonic mean of those two.")
            .with(measured.map(|it| it.f1), chance),
        heading(
            "map",
            "share",
            "Mean average precision for the true ten nearest, over a hundred hits.",
        )
        .with(measured.map(|it| it.map), chance_map),
        heading(
            "distortion",
            "nats",
            "The KL divergence from the histogram of true pair similarities to that of the scores.",
        )
        .with(lab.both(|stolen| distortion(lab, stolen))?, f64::NAN),
    ])
}

/// Over five separate groups of queries, each against every member.
fn distortion(lab: &Lab, stolen: &Stolen) -> Result<Estimate> {
    const BINS: usize = 20;
    let members = stolen.releases.len();
    let scores = |stolen: &Stolen| -> Result<Vec<Vec<f32>>> {
        let searcher = searcher(stolen, None)?;
        each(&lab.sample.outsiders()[..40], lab.pace, |raw| {
            let mut scores = Vec::from_iter(
                hits(stolen, &searcher, raw, &top(members))?.iter().map(|hit| hit.1),
            );
            // A set that shares nothing is no hit.
            scores.resize(members, 0.0);
            Ok(scores)
        })
    };
    let divergence = |(before, after): (&[Vec<f32>], &[Vec<f32>])| {
        let (before, after) = (before.concat(), after.concat());
        let (low, high) = before
            .iter()
            .fold((f32::MAX, f32::MIN), |(low, high), &it| (low.min(it), high.max(it)));
        let [before, after] = [before, after].map(|scores| {
            let mut counts = [0.5; BINS];
            scores.iter().for_each(|it| {
                counts[(((it - low) / (high - low) * BINS as f32) as usize).min(BINS - 1)] += 1.0
            });
            counts.map(|count| count / (scores.len() + BINS / 2) as f64)
        });
        before.iter().zip(after).map(|(before, after)| before * (before / after).ln()).sum()
    };
    let (before, after) = (scores(&lab.plain)?, scores(stolen)?);
    Ok(Estimate::mean(before.chunks(8).zip(after.chunks(8)).map(divergence)).within(0.0, f64::MAX))
}
