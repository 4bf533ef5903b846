//! With the key: test each candidate element against a sketch.
//!
//! The attacker sketches records of its own, to learn how many matches an element leaves when it is
//! there and when it is not. So one attack is tuned to whatever the mechanism is.

use nalgebra::{DMatrix, DVector};

use super::Targets;
use crate::audit::sample::Raw;
use crate::audit::stolen::{Stolen, agreement, each, release};
use crate::audit::{Lab, Result};
use crate::privacy::Release;

/// Counts of matches from this on are one case.
const CASES: usize = 12;
/// How many of an element's own observations weigh as much as the pooled ones.
const POOLED_WEIGHT: f32 = 20.0;

/// For an element that is absent and one that is present, how often each case came up.
type Table = [[f32; CASES]; 2];

/// The log odds of each candidate in each target.
pub fn guess(
    lab: &Lab,
    targets: &Targets,
    candidates: &[Raw],
    releases: &[&Stolen],
) -> Result<DMatrix<f32>> {
    let guard = &releases[0].guard;
    let own = each(lab.sample.outsiders(), lab.pace, |raw| release(guard, raw))?;
    let (own_truth, count) = (targets.columns(lab.sample.outsiders()), targets.truth.ncols());
    let observed =
        each(&Vec::from_iter(candidates.iter().enumerate()), lab.pace, |&(row, candidate)| {
            let content = candidate.content();
            let probe = guard.probe(&content)?;
            let case = |release: &Release| {
                (agreement(&probe, release.sketch()) as u8).min(CASES as u8 - 1)
            };
            let mut table = Table::default();
            for (release, &is_there) in own.iter().zip(&own_truth.row(row)) {
                table[is_there as usize][usize::from(case(release))] += 1.0;
            }
            Ok((
                table,
                Vec::from_iter(
                    releases.iter().flat_map(|stolen| stolen.releases[..count].iter().map(case)),
                ),
            ))
        })?;

    let mut pooled = [[0.01; CASES]; 2];
    for (table, _) in &observed {
        pooled
            .as_flattened_mut()
            .iter_mut()
            .zip(table.as_flattened())
            .for_each(|(sum, it)| *sum += it);
    }
    let odds = |((table, cases), &prior): (&(Table, Vec<u8>), &f32)| {
        let chance = |is_there: usize, case: usize| {
            let usual = pooled[is_there][case] / pooled[is_there].iter().sum::<f32>();
            (table[is_there][case] + POOLED_WEIGHT * usual)
                / (table[is_there].iter().sum::<f32>() + POOLED_WEIGHT)
        };
        let evidence: [f32; CASES] =
            std::array::from_fn(|case| (chance(1, case) / chance(0, case)).ln());
        let mut odds = DVector::from_element(count, (prior / (1.0 - prior).max(1e-4)).ln());
        (0..count)
            .cycle()
            .zip(cases)
            .for_each(|(target, &case)| odds[target] += evidence[usize::from(case)]);
        odds
    };
    Ok(DMatrix::from_columns(&Vec::from_iter(observed.iter().zip(&targets.prior).map(odds)))
        .transpose())
}
