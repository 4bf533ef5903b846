//! Hierarchical agglomerative clustering.

use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Result;
use super::corpus::Corpus;
use super::targets::Targets;
use crate::model::Pace;

const ROWS_AT_ONCE: usize = 192;

/// How alike two clusters are.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Linkage {
    /// As their best pair.
    Single,
    /// As their worst pair.
    Complete,
    /// As the mean of their pairs.
    #[default]
    Average,
}

/// Where merging stops.
#[derive(Debug, Clone, Copy)]
pub enum Cut {
    Clusters(usize),
    /// At the first merge whose score misses it.
    Threshold(f64),
}

/// A step of the dendrogram. With n items, numbers under n are items in the order of the rows, and
/// step i makes cluster n + i.
#[derive(Debug, Clone, Copy, Serialize, ToSchema)]
pub struct Merge {
    pub left: usize,
    pub right: usize,
    pub score: f32,
    /// The items in the merged cluster.
    pub size: usize,
}

pub struct Clustering {
    /// Numbered from 0 as they first appear.
    pub labels: Vec<usize>,
    pub clusters: usize,
    /// Every step, past the cut too.
    pub dendrogram: Vec<Merge>,
}

/// Clusters the records, which the result lists as `order` does. It holds a score for every pair.
pub fn cluster(
    corpus: &Corpus,
    order: &[u32],
    linkage: Linkage,
    cut: Cut,
    pace: &dyn Pace,
) -> Result<Clustering> {
    let (count, merit) = (order.len(), |score| corpus.settings.merit(score));
    let method = match linkage {
        Linkage::Single => kodama::Method::Single,
        Linkage::Complete => kodama::Method::Complete,
        Linkage::Average => kodama::Method::Average,
    };
    let steps = kodama::linkage(&mut distances(corpus, order, pace)?, count, method);
    let dendrogram = Vec::from_iter(steps.steps().iter().map(|step| Merge {
        left: step.cluster1,
        right: step.cluster2,
        score: merit(-step.dissimilarity),
        size: step.size,
    }));
    let merges = match cut {
        Cut::Clusters(clusters) => count.saturating_sub(clusters),
        Cut::Threshold(it) => dendrogram.partition_point(|at| merit(at.score) >= merit(it as f32)),
    };

    // From the last merge down, each cluster hands on the one that it ends up in.
    let mut tops = Vec::from_iter(0..count + merges);
    for (step, merge) in dendrogram[..merges].iter().enumerate().rev() {
        (tops[merge.left], tops[merge.right]) = (tops[count + step], tops[count + step]);
    }
    let mut numbers = hashbrown::HashMap::new();
    let labels = Vec::from_iter(tops[..count].iter().map(|top| {
        let next = numbers.len();
        *numbers.entry(top).or_insert(next)
    }));
    Ok(Clustering { labels, clusters: count - merges, dendrogram })
}

/// The upper triangle, row by row. The linkages need only order and means, so a similarity is
/// negated, which rounds nothing.
fn distances(corpus: &Corpus, order: &[u32], pace: &dyn Pace) -> Result<Vec<f32>> {
    let targets = Targets::to_score(corpus, 0..order.len() as u32, pace)?;
    let mut distances = vec![0.0; order.len() * order.len().saturating_sub(1) / 2];
    let (total, done, mut rest) = (distances.len(), AtomicUsize::new(0), &mut distances[..]);
    let lengths = (1..order.len()).rev();
    let mut rows = Vec::from_iter(lengths.filter_map(|length| rest.split_off_mut(..length)));
    rows.par_chunks_mut(ROWS_AT_ONCE).enumerate().try_for_each(|(number, rows)| {
        let later = &order[number * ROWS_AT_ONCE..];
        let scores = targets.scores(&later[..rows.len()], &later[1..]);
        for (at, (row, scores)) in rows.iter_mut().zip(scores).enumerate() {
            let distances = scores[at..].iter().map(|&score| -corpus.settings.merit(score));
            row.iter_mut().zip(distances).for_each(|(it, distance)| *it = distance);
            done.fetch_add(row.len(), Ordering::Relaxed);
        }
        pace.reached(done.load(Ordering::Relaxed), total)
    })?;
    Ok(distances)
}
