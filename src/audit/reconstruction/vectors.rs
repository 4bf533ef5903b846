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

pub fn guess(lab: &Lab, targets: &Targets, releases: &[&Stolen]) -> Result<DMatrix<f32>> {
    let (stolen, (dim, count)) = (releases[0], targets.truth.shape());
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
    let mut sketches = Vec::from_iter((0..stolen.releases.len()).map(mean));
    let denoiser = match stolen.guard.mechanism() {
        Some(Mechanism::Gaussian(noise)) => Denoiser::fit(&sketches, &noise, releases.len()),
        _ => None,
    };
    sketches.truncate(count);
    if let Some((denoiser, _)) = denoiser {
        sketches = each(&sketches, lab.pace, |sketch| Ok(denoiser.apply(sketch)))?;
    }
    let sketches = DMatrix::from_vec(sketches[0].len(), count, sketches.concat());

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
