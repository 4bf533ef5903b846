//! The scores of many vectors against many, by matrix products.

use nalgebra::DMatrix;

use super::Corpus;
use crate::index::{exact_score, score_of_products};
use crate::model::Metric;
use crate::privacy::{Probe, Sketch};

/// Vectors in one product, so that both sides stay in the cache.
const TILE: usize = 256;
/// A distance this small beside the lengths has lost its digits, and is worked out on its own.
const CANCELLED: f64 = 1e-7;

/// For each of `records`, its scores against `others`.
pub fn scores(corpus: &Corpus, metric: Metric, records: &[u32], others: &[u32]) -> Vec<Vec<f32>> {
    let columns = |records: &[u32]| {
        let dim = records.first().map_or(0, |&it| corpus.vector(it).len());
        let mut values = Vec::with_capacity(dim * records.len());
        for &record in records {
            values.extend(corpus.vector(record).iter().map(|&value| f64::from(value)));
        }
        let matrix = DMatrix::from_vec(dim, records.len(), values);
        (Vec::from_iter(matrix.column_iter().map(|it| it.norm_squared())), matrix)
    };
    let probe = |&record| match corpus.guard.probe_sketch(Sketch::Vector(corpus.vector(record))) {
        Probe::Vector(probe) => probe,
        _ => unreachable!("a vector makes a vector's probe"),
    };
    let (probes, (squares, left)) = (Vec::from_iter(records.iter().map(probe)), columns(records));
    let left = left.transpose();
    let mut scores = Vec::from_iter(records.iter().map(|_| Vec::with_capacity(others.len())));
    for tile in others.chunks(TILE).filter(|_| !records.is_empty()) {
        let (other_squares, right) = columns(tile);
        let products = &left * right;
        for (row, (scores, probe)) in scores.iter_mut().zip(&probes).enumerate() {
            scores.extend(tile.iter().enumerate().map(|(column, &other)| {
                let (product, a, b) =
                    (products[(row, column)], squares[row], other_squares[column]);
                if metric == Metric::L2 && a + b - 2.0 * product <= CANCELLED * (a + b) {
                    return exact_score(metric, probe, corpus.vector(other));
                }
                score_of_products(metric, probe, product, [a, b])
            }));
        }
    }
    scores
}
