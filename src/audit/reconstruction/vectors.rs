//! With the key: average the releases, filter out the noise, and undo any rotation.

use nalgebra::DMatrix;

use super::Targets;
use crate::audit::sample::Raw;
use crate::audit::stolen::{Stolen, each};
use crate::audit::{Lab, Result};
use crate::index::Denoiser;
use crate::model::{MechanismName, Mode};
use crate::privacy::{Mechanism, Probe, Sketch};

pub fn axis(dim: usize, along: usize, length: f32) -> Raw {
    Raw::Vector((0..dim).map(|at| if at == along { length } else { 0.0 }).collect())
}

/// The guesses of each filter that applies.
pub fn guesses(lab: &Lab, targets: &Targets, releases: &[&Stolen]) -> Result<Vec<DMatrix<f32>>> {
    let (stolen, count) = (releases[0], targets.truth.ncols());
    let mean = |member: usize| {
        let mut mean = Vec::new();
        for stolen in releases {
            let Sketch::Vector(values) = stolen.releases[member].sketch() else {
                unreachable!("they are vectors")
            };
            mean.resize(values.len(), 0.0);
            mean.iter_mut().zip(values).for_each(|(mean, it)| *mean += it / releases.len() as f32);
        }
        mean
    };
    let sketches = Vec::from_iter((0..stolen.releases.len()).map(mean));
    let unrotate = |sketches: &[Vec<f32>]| {
        unrotated(lab, stolen, DMatrix::from_vec(sketches[0].len(), count, sketches.concat()))
    };
    let unfiltered = unrotate(&sketches[..count])?;
    let Some(Mechanism::Gaussian(noise)) = stolen.guard.mechanism() else {
        return Ok(vec![unfiltered]);
    };
    let Some((denoiser, _)) = Denoiser::fit(&sketches, &noise, releases.len()) else {
        return Ok(vec![unfiltered]);
    };
    // Under light noise the many sketches show the data's shape best, and under heavy noise the
    // attacker's few clean records do.
    let by_sketches = unrotate(&each(&sketches[..count], lab.pace, |it| Ok(denoiser.apply(it)))?)?;
    let variance = noise.sigma().powi(2) as f32 / releases.len() as f32;
    Ok(match filtered_by_outsiders(lab, targets, unfiltered, variance) {
        Some(by_outsiders) => vec![(&by_sketches + &by_outsiders) / 2.0, by_sketches, by_outsiders],
        None => vec![by_sketches],
    })
}

/// A Wiener filter, `I - variance (C + variance I)^-1`, with C from the outsiders.
fn filtered_by_outsiders(
    lab: &Lab,
    targets: &Targets,
    noisy: DMatrix<f32>,
    variance: f32,
) -> Option<DMatrix<f32>> {
    let [records, offsets] =
        [targets.columns(lab.sample.outsiders()), noisy.clone()].map(|mut columns| {
            columns.column_iter_mut().for_each(|mut column| column -= &targets.prior);
            columns
        });
    let (dim, count) = records.shape();
    let covariance = &records * records.transpose() / (count as f32 * variance);
    // Few records exaggerate the differences between directions.
    let evenness = dim as f32 / (dim + count) as f32;
    let diagonal = 1.0 + evenness * covariance.trace() / dim as f32;
    let total = covariance * (1.0 - evenness) + DMatrix::identity(dim, dim) * diagonal;
    Some(noisy - total.cholesky()?.inverse() * offsets)
}

fn unrotated(lab: &Lab, stolen: &Stolen, sketches: DMatrix<f32>) -> Result<DMatrix<f32>> {
    let dim = lab.sample.members()[0].vector().len();
    let privacy = &stolen.settings.spec().privacy;
    if privacy.mode != Mode::Randomized && privacy.mechanism != Some(MechanismName::Hash) {
        return Ok(sketches);
    }
    // Sketching each axis gives the rotation, whose transpose undoes it.
    let axes = each(&Vec::from_iter(0..dim), lab.pace, |&along| {
        match stolen.guard.probe(&axis(dim, along, 1.0).content())? {
            Probe::Vector(probe) => Ok(probe.values.into_owned()),
            _ => unreachable!("it is a vector"),
        }
    })?;
    Ok(DMatrix::from_row_iterator(dim, sketches.nrows(), axes.into_iter().flatten()) * sketches)
}
