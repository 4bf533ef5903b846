//! Without the key: learn the map from sketches to records by ridge regression on known pairs.

use nalgebra::{DMatrix, DVector};

use super::Targets;
use crate::audit::estimate::Estimate;
use crate::audit::stolen::Stolen;
use crate::audit::{Lab, Result};

/// Shares of the mean squared length. The attacker is granted whichever works best.
const RIDGES: [f32; 3] = [1e-4, 0.05, 2.0];

pub fn attack(lab: &Lab, targets: &Targets, stolen: &Stolen, pairs: usize) -> Result<Estimate> {
    // The known records are the last members, and the targets among the first.
    let members = lab.sample.members();
    let known = members.len() - pairs.min(members.len() / 2)..;
    let unknown = stolen.features(&stolen.releases[..targets.truth.ncols().min(known.start)]);
    let (sketches, records) =
        (stolen.features(&stolen.releases[known.clone()]), targets.columns(&members[known]));
    if let Some(block) = stolen.settings.spec().privacy.block {
        return Ok(targets.judge(&by_blocks(block as usize, &sketches, &records, &unknown)));
    }

    // A few pairs give poor means, and the attacker has better: all the sketches, and the prior.
    let (sketch_mean, record_mean) = match pairs {
        ..=100 => (unknown.column_mean(), targets.prior.clone()),
        _ => (sketches.column_mean(), records.column_mean()),
    };
    let moved = |mut columns: DMatrix<f32>, by: &DVector<f32>| {
        columns.column_iter_mut().for_each(|mut column| column += by);
        columns
    };
    let (sketches, unknown) = (moved(sketches, &-&sketch_mean), moved(unknown, &-&sketch_mean));
    let (records, rows) = (moved(records, &-&record_mean), sketches.transpose());
    let (gram, likeness) = (&rows * sketches, rows * unknown);
    let mut best =
        targets.judge(&moved(DMatrix::zeros(records.nrows(), likeness.ncols()), &record_mean));
    for ridge in RIDGES {
        lab.pace.check()?;
        let Some(inverse) = ridged_inverse(&gram, ridge) else { continue };
        let result = targets.judge(&moved(&records * (inverse * &likeness), &record_mean));
        if result.value > best.value {
            best = result;
        }
    }
    Ok(best)
}

fn ridged_inverse(gram: &DMatrix<f32>, ridge: f32) -> Option<DMatrix<f32>> {
    let size = gram.nrows();
    Some(
        (gram + DMatrix::identity(size, size) * (ridge * gram.trace() / size as f32))
            .cholesky()?
            .inverse(),
    )
}

/// One small rotation serves every block, so each known record gives many pairs.
fn by_blocks(
    block: usize,
    sketches: &DMatrix<f32>,
    records: &DMatrix<f32>,
    unknown: &DMatrix<f32>,
) -> DMatrix<f32> {
    let [sketches, records, blocks] = [sketches, records, unknown].map(|columns| {
        let mut blocks =
            DMatrix::from_column_slice(block, columns.len() / block, columns.as_slice());
        blocks.column_iter_mut().for_each(|mut it| _ = it.try_normalize_mut(0.0));
        blocks
    });
    let inverse = ridged_inverse(&(&sketches * sketches.transpose()), RIDGES[0]);
    let guesses = records
        * sketches.transpose()
        * inverse.unwrap_or_else(|| DMatrix::identity(block, block))
        * blocks;
    DMatrix::from_column_slice(unknown.nrows(), unknown.ncols(), guesses.as_slice())
}
