//! Measures a lower bound on epsilon, by telling the releases of two neighbours apart.

use super::estimate::{Estimate, wilson};
use super::sample::Raw;
use super::stolen::{Stolen, agreement, each, release};
use super::{Heading, Lab, Result};
use crate::leakage::{Bound, Metric};
use crate::model;

/// Each of the two rates is bounded with 99.9% confidence.
const Z: f64 = 3.09;
/// The coordinates or bins to draw noise for, for each neighbour.
const DRAWS: usize = 6_000_000;

pub fn metric(lab: &Lab) -> Result<Metric> {
    let heading = Heading {
        name: "epsilon_lower",
        unit: "nats",
        bound: Bound::Lower,
        attacker: "Has opened the storage, holds the hash key, and knows that the record is one of two neighbours.",
        meaning: "The least epsilon that explains how well the two were told apart. The number of trials caps it at 7 or 8.",
    };
    let neighbours = neighbours(lab);
    Ok(heading.with(lab.both(|stolen| measure(lab, stolen, &neighbours))?, 0.0))
}

/// As far apart as the settings allow, or outside noise mode as the defaults would.
fn neighbours(lab: &Lab) -> [Raw; 2] {
    let spec = lab.sample.twin.spec();
    let Some(dim) = spec.dim else {
        return [1, 0]
            .map(|more| Raw::from_hashes(0..=more * u64::from(spec.privacy.protect.unwrap_or(1))));
    };
    let (half, is_cosine) = (
        spec.privacy.radius.unwrap_or(0.1) as f32 / 2.0,
        spec.metric == Some(model::Metric::Cosine),
    );
    // A hair inside the radius, so that rounding cannot put them outside it.
    let half = 0.9999 * if is_cosine { half.min(1.0) } else { half };
    [half, -half].map(|first| {
        let second = if is_cosine { (1.0 - half * half).sqrt() } else { 0.0 };
        // In one dimension, two unit vectors within the radius are equal.
        let first = if is_cosine && dim == 1 { 1.0 } else { first };
        Raw::Vector(
            [first, second].into_iter().chain(std::iter::repeat(0.0)).take(dim as usize).collect(),
        )
    })
}

fn measure(lab: &Lab, stolen: &Stolen, neighbours: &[Raw; 2]) -> Result<Estimate> {
    let (guard, contents) = (&stolen.guard, neighbours.each_ref().map(Raw::content));
    let probes = [guard.probe(&contents[0])?, guard.probe(&contents[1])?];
    let size = neighbours[0].vector().len() + guard.sketch_bytes() / 16;
    let runs = vec![(); (DRAWS / size).clamp(1000, 40_000)];
    let leanings = |raw| {
        each(&runs, lab.pace, |()| {
            let release = release(guard, raw)?;
            Ok(agreement(&probes[0], release.sketch()) - agreement(&probes[1], release.sketch()))
        })
    };
    let (first, second) = (leanings(&neighbours[0])?, leanings(&neighbours[1])?);
    let delta = stolen.settings.spec().privacy.delta.unwrap_or(0.0);
    let proven = |first: &[f32], second: &[f32], bar: f32| {
        let [right, wrong] = [first, second]
            .map(|it| wilson(it.iter().filter(|&&it| it > bar).count(), it.len(), Z));
        [(right[0] - delta) / wrong[1], right[1] / wrong[0].max(1.0 / second.len() as f64)]
            .map(|odds| odds.max(1.0).ln())
    };

    // The bar is chosen on a quarter of the trials, and the bound taken from the rest.
    let ((first_trial, first), (second_trial, second)) =
        (first.split_at(runs.len() / 4), second.split_at(runs.len() / 4));
    let mut sorted = second_trial.to_vec();
    sorted.sort_by(|a, b| b.total_cmp(a));
    let bars = (0..)
        .map(|step| 1.3f32.powi(step) as usize - 1)
        .map_while(|rank| sorted.get(rank).copied());
    let tried = bars.map(|bar| (proven(first_trial, second_trial, bar)[0], bar));
    let (_, bar) = tried.max_by(|a, b| a.0.total_cmp(&b.0)).expect("there were trials");
    let interval = proven(first, second, bar);
    Ok(Estimate { value: interval[0], interval, n: 2 * first.len() })
}
