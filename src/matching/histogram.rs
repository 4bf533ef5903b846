//! How many pairs a link would have at each threshold.

use std::ops::Range;

use rayon::prelude::*;
use serde::Serialize;
use utoipa::ToSchema;

use super::Pair;
use super::targets::Targets;
use crate::model::{Kind, Metric, Settings};

const BINS: usize = 20;
/// The pairs under the threshold are too many to find, so one in 1,000 stands for them, within
/// these bounds.
const SAMPLED_PAIRS: (usize, usize) = (25_000, 250_000);
/// A record's scores rise and fall together, so a sample needs many records.
const SAMPLED_RECORDS: usize = 500;

/// The pairs whose scores lie in one range.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct HistogramBin {
    /// The lowest score in the bin.
    pub from: f32,
    /// The highest. An edge belongs to the bin of which it is the worse one.
    pub to: f32,
    pub pairs: u64,
    /// The pairs in this bin and all better ones: what a threshold at its worse edge would give.
    pub estimated_pairs: u64,
    /// Some of the bin misses the job's threshold, and is counted from a sample.
    pub sampled: bool,
}

/// Lowest scores first. `found` has the pairs that meet `threshold`.
pub fn histogram(
    settings: &Settings,
    targets: &Targets,
    others: Range<u32>,
    found: &[Pair],
    threshold: f32,
) -> Vec<HistogramBin> {
    let spread = |all: Range<u32>, most: usize| {
        Vec::from_iter(all.clone().step_by(all.len().div_ceil(most).max(1)))
    };
    let all_pairs = f64::from(others.start) * others.len() as f64;
    let records = spread(0..others.start, SAMPLED_RECORDS);
    let sampled = (all_pairs as usize / 1000).clamp(SAMPLED_PAIRS.0, SAMPLED_PAIRS.1);
    let others = spread(others, sampled / records.len().max(1));
    let sample: Vec<f32> =
        records.par_chunks(64).flat_map_iter(|run| targets.scores(run, &others).concat()).collect();
    let weight = all_pairs / sample.len() as f64;

    let merit = |score| settings.merit(score);
    let missing = sample.iter().filter(|&&it| merit(it) < merit(threshold)).map(|&it| (it, weight));
    let scores = found.iter().map(|it| (it.score, 1.0)).chain(missing);
    let (lowest, highest) = match settings.kind() {
        Kind::Set(_) => (0.0, 1.0),
        Kind::Vector { metric: Metric::Cosine, .. } => (-1.0, 1.0),
        Kind::Vector { .. } => {
            scores.clone().fold((threshold, threshold), |(a, b), (it, _)| (it.min(a), it.max(b)))
        }
    };
    let edge = |at| f64::from(lowest) + f64::from(highest - lowest) * at as f64 / BINS as f64;
    let mut edges = Vec::from_iter((0..=BINS).map(|at| edge(at) as f32));
    edges.sort_by(|&a, &b| merit(b).total_cmp(&merit(a)));

    let mut counts = [0.0; BINS];
    for (score, weight) in scores {
        counts[edges[1..BINS].partition_point(|&edge| merit(edge) > merit(score))] += weight;
    }
    let mut estimated_pairs = 0;
    let mut bins = Vec::from_iter(edges.windows(2).zip(counts).map(|(edges, pairs)| {
        let (better, worse, pairs) = (edges[0], edges[1], pairs.round() as u64);
        estimated_pairs += pairs;
        let sampled = merit(worse) < merit(threshold);
        let (from, to) = (better.min(worse), better.max(worse));
        HistogramBin { from, to, pairs, estimated_pairs, sampled }
    }));
    bins.sort_by(|a, b| a.from.total_cmp(&b.from));
    bins
}
