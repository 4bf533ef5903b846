//! Infers a label from a sketch, by logistic regression on labelled sketches.

use std::cmp::Reverse;
use std::collections::HashMap;

use nalgebra::{DMatrix, DVector};
use rand::seq::SliceRandom;

use super::estimate::Estimate;
use super::{Heading, Lab, Pace, Result};
use crate::leakage::{Bound, Metric};

/// The commonest labels are classes, if they have this many records. The rest make one more.
const FEWEST_IN_CLASS: usize = 10;
const MOST_CLASSES: usize = 63;
const MOST_STEPS: usize = 120;

#[derive(Clone, Copy)]
struct Inference {
    accuracy: Estimate,
    /// In bits, as are the next two.
    cross_entropy: Estimate,
    information: Estimate,
    entropy: f64,
    chance: f64,
}

const NO_INFERENCE: Inference = Inference {
    accuracy: Estimate::NONE,
    cross_entropy: Estimate::NONE,
    information: Estimate::NONE,
    entropy: f64::NAN,
    chance: f64::NAN,
};

pub fn metrics(lab: &Lab) -> Result<Vec<Metric>> {
    let labelled = Vec::from_iter(
        (0..).zip(&lab.sample.labels).filter_map(|(at, label)| Some((at, (*label)?))),
    );
    let (members, labels): (Vec<usize>, Vec<usize>) = labelled.into_iter().unzip();
    let classes = classes(&labels);
    let mut shuffled = classes.clone();
    shuffled.shuffle(&mut rand::rng());
    let [protected, plain] = lab.both(|stolen| {
        if classes.iter().all(|&class| class == 0) {
            return Ok([NO_INFERENCE; 2]);
        }
        let features = standardised(stolen.features(&stolen.releases).select_columns(&members));
        Ok([infer(&features, &classes, lab.pace)?, infer(&features, &shuffled, lab.pace)?])
    })?;

    let (real, control) = ([protected[0], plain[0]], [protected[1], plain[1]]);
    let attacker = "Has opened the storage, and knows the labels of other sketches.";
    let heading = |name, unit, bound, meaning| Heading { name, unit, bound, attacker, meaning };
    Ok(vec![
        heading("attribute_accuracy", "share", Bound::Lower, "Balanced accuracy at guessing held-out labels. Null: the sample has no two common labels.")
            .with(real.map(|it| it.accuracy), real[0].chance),
        heading("label_information", "bits", Bound::Lower, "What a sketch tells about its label: the label's entropy less the held-out cross-entropy.")
            .with(real.map(|it| it.information), 0.0),
        heading("label_information_shuffled", "bits", Bound::Descriptive, "The same with the labels shuffled: a control, which should be 0.")
            .with(control.map(|it| it.information), 0.0),
        heading("conditional_entropy", "bits", Bound::Descriptive, "The held-out cross-entropy of the label. A better attacker would lower it, so it overstates privacy.")
            .with(real.map(|it| it.cross_entropy), real[0].entropy),
    ])
}

/// Each label's class, from 0.
fn classes(labels: &[usize]) -> Vec<usize> {
    let mut counts: HashMap<usize, usize> = HashMap::new();
    labels.iter().for_each(|&label| *counts.entry(label).or_default() += 1);
    let mut common =
        Vec::from_iter(counts.into_iter().filter(|&(_, count)| count >= FEWEST_IN_CLASS));
    common.sort_by_key(|&(_, count)| Reverse(count));
    common.truncate(MOST_CLASSES);
    labels
        .iter()
        .map(|label| common.iter().position(|it| it.0 == *label).unwrap_or(common.len()))
        .collect()
}

/// Centred, and scaled so that the widest direction has variance 1.
fn standardised(mut features: DMatrix<f32>) -> DMatrix<f32> {
    let mean = features.column_mean();
    features.column_iter_mut().for_each(|mut column| column -= &mean);
    features /= features.amax().max(f32::MIN_POSITIVE);
    let (mut direction, mut variance) =
        (DVector::from_fn(mean.len(), |_, _| rand::random::<f32>() - 0.5).normalize(), 0.0);
    for _ in 0..12 {
        direction = &features * features.tr_mul(&direction) / features.ncols() as f32;
        variance = direction.try_normalize_mut(0.0).unwrap_or(1.0);
    }
    features / variance.sqrt()
}

/// The records are in random order: three fifths train, the last quarter tests, and those between
/// say when to stop.
fn infer(features: &DMatrix<f32>, classes: &[usize], pace: &dyn Pace) -> Result<Inference> {
    let (count, kinds) = (classes.len(), classes.iter().max().map_or(0, |last| last + 1));
    let [training, checking, testing] =
        [0..count * 3 / 5, count * 3 / 5..count * 3 / 4, count * 3 / 4..count]
            .map(|range| (features.columns_range(range.clone()).into_owned(), &classes[range]));
    let mut prior = DVector::from_element(kinds, 1.0f32);
    training.1.iter().for_each(|&class| prior[class] += 1.0);
    prior /= prior.sum();
    let log_prior = prior.map(f32::ln);

    let chances = |weights: &DMatrix<f32>, features: &DMatrix<f32>| {
        let mut logits = weights * features;
        for mut column in logits.column_iter_mut() {
            column += &log_prior;
            let largest = column.max();
            column.apply(|logit| *logit = (*logit - largest).exp());
            column /= column.sum();
        }
        logits
    };
    let surprises = |chances: &DMatrix<f32>, classes: &[usize]| {
        Vec::from_iter(
            classes
                .iter()
                .enumerate()
                .map(|(at, &class)| -f64::from(chances[(class, at)].max(1e-9)).log2()),
        )
    };
    let loss = |weights: &DMatrix<f32>| {
        surprises(&chances(weights, &checking.0), checking.1).iter().sum::<f64>()
    };

    // Nesterov's method. Stopping early is what keeps it from fitting the noise.
    let rate = 1.0 / (4.0 * prior.max()).min(0.5) / training.1.len() as f32;
    let zero = DMatrix::zeros(kinds, features.nrows());
    let (mut weights, mut ahead, mut best) = (zero.clone(), zero.clone(), (loss(&zero), 0, zero));
    for step in 1..=MOST_STEPS {
        pace.check()?;
        let mut errors = chances(&ahead, &training.0);
        training.1.iter().enumerate().for_each(|(at, &class)| errors[(class, at)] -= 1.0);
        let next = &ahead - (&training.0 * errors.transpose()).transpose() * rate;
        ahead = &next + (&next - &weights) * ((step - 1) as f32 / (step + 2) as f32);
        weights = next;
        match loss(&weights) {
            loss if loss < best.0 => best = (loss, step, weights.clone()),
            _ if step > best.1 + 8 => break,
            _ => {}
        }
    }

    let (chances, classes) = (chances(&best.2, &testing.0), testing.1);
    // The test labels' own entropy is a little low, which is the safe side for a lower bound.
    let mut shares = vec![0.0f64; kinds];
    classes.iter().for_each(|&class| shares[class] += 1.0 / classes.len() as f64);
    let (with_sketch, without) =
        (surprises(&chances, classes), classes.iter().map(|&class| -shares[class].log2()));
    // Dividing by the prior makes every class count alike.
    let guesses =
        Vec::from_iter(chances.column_iter().map(|it| it.component_div(&prior).argmax().0));
    let recall = |class| {
        Estimate::share(
            classes.iter().zip(&guesses).filter(|it| *it.0 == class).map(|it| *it.1 == class),
        )
    };
    let recalls = Vec::from_iter((0..kinds).map(recall).filter(|it| it.n > 0));
    let chance = 1.0 / recalls.len() as f64;
    let variance: f64 =
        recalls.iter().map(|it| ((it.interval[1] - it.interval[0]) / 3.92).powi(2)).sum();
    let accuracy = recalls.iter().map(|it| it.value).sum::<f64>() * chance;
    Ok(Inference {
        accuracy: Estimate::around(accuracy, variance.sqrt() * chance, classes.len())
            .within(0.0, 1.0),
        information: Estimate::mean(without.clone().zip(&with_sketch).map(|(a, b)| a - b))
            .within(0.0, f64::MAX),
        cross_entropy: Estimate::mean(with_sketch).within(0.0, f64::MAX),
        entropy: Estimate::mean(without).value,
        chance,
    })
}
