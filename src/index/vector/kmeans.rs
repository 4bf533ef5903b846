//! Lloyd's k-means on quantised rows.

use rayon::prelude::*;

use super::centroids::ROWS_PER_PASS;
use super::rows::Rows;
use crate::index::Slot;
use crate::kernel::dot::Panels;
use crate::kernel::rotate::{combine, inner_product};
use crate::kernel::{Floats, select};

pub const SAMPLES_PER_CENTROID: usize = 64;
/// The samples for each centroid in each round. Early rounds move far, and need few.
const ROUNDS: [usize; 8] = [8, 8, 16, 16, 32, 32, 64, 64];

/// `count` coarse centroids for `sample`, which must be shuffled. `None` if told to stop.
///
/// With `equal_norms` they all get one length. Otherwise, among unit vectors, the short centroids
/// of loose clusters are near to everything and their buckets swell.
pub fn train(
    rows: &Rows,
    sample: &[Slot],
    count: usize,
    equal_norms: bool,
    should_stop: &(dyn Fn() -> bool + Sync),
) -> Option<Rows> {
    let lines = 4 * rows.planes().width;
    let mut means = vec![vec![Floats::ZERO; lines]; count];
    means.iter_mut().zip(sample.iter().cycle()).for_each(|(mean, &slot)| rows.decode(slot, mean));
    for (round, per_centroid) in ROUNDS.into_iter().enumerate() {
        let mut sample = sample[..sample.len().min(count * per_centroid)].to_vec();
        sample.sort_unstable();
        let nearest = nearest(&quantised(&means), rows, &sample, should_stop)?;

        let mut sizes = vec![0usize; count];
        let mut vector = vec![Floats::ZERO; lines];
        for (&slot, at) in sample.iter().zip(nearest) {
            rows.decode(slot, &mut vector);
            sizes[at] += 1;
            let weight = 1.0 / sizes[at] as f32;
            combine(&mut means[at], 1.0 - weight, &vector, weight);
        }
        if round + 1 < ROUNDS.len() {
            split_largest(&mut means, &mut sizes, rows, &sample);
        }
        if equal_norms {
            equalise_norms(&mut means);
        }
    }
    Some(quantised(&means))
}

fn quantised(means: &[Vec<Floats>]) -> Rows {
    let mut rows = Rows::new(means[0].len() / 4);
    means.iter().for_each(|mean| rows.push(mean));
    let planes = rows.planes();
    Rows::coarse(planes.width, planes.high, planes.scales)
}

fn nearest(
    centroids: &Rows,
    rows: &Rows,
    sample: &[Slot],
    should_stop: &(dyn Fn() -> bool + Sync),
) -> Option<Vec<usize>> {
    let panels = Panels::new(centroids.planes());
    let passes = sample.par_chunks(ROWS_PER_PASS).map_init(Vec::new, |distances, slots| {
        (!should_stop()).then(|| {
            panels.distances(rows.planes(), slots, distances);
            Vec::from_iter(distances.chunks(centroids.count() / 16).map(select::least))
        })
    });
    Some(passes.collect::<Option<Vec<_>>>()?.concat())
}

/// Moves each centroid that holds almost nothing next to the fullest one, to share its records.
fn split_largest(means: &mut [Vec<Floats>], sizes: &mut [usize], rows: &Rows, sample: &[Slot]) {
    let too_few = sample.len() / sizes.len() / 8;
    let mut nudge = means[0].clone();
    for at in 0..sizes.len() {
        if sizes[at] > too_few {
            continue;
        }
        let largest = (0..sizes.len()).max_by_key(|&other| sizes[other]).unwrap_or(at);
        if sizes[largest] < 4 * (too_few + 1) {
            return;
        }
        rows.decode(sample[at % sample.len()], &mut nudge);
        means[at] = means[largest].clone();
        combine(&mut means[at], 0.98, &nudge, 0.02);
        combine(&mut means[largest], 1.02, &nudge, -0.02);
        sizes[largest] /= 2;
        sizes[at] = sizes[largest];
    }
}

fn equalise_norms(means: &mut [Vec<Floats>]) {
    let lengths = Vec::from_iter(means.iter().map(|mean| inner_product(mean, mean).sqrt()));
    let usual = lengths.iter().sum::<f32>() / lengths.len() as f32;
    for (mean, length) in means.iter_mut().zip(lengths).filter(|(_, length)| *length > 1e-12) {
        crate::kernel::flat_mut(mean).iter_mut().for_each(|value| *value *= usual / length);
    }
}
