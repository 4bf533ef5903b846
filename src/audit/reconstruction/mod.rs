//! Rebuilds records from their sketches. A record is a column: a vector's coordinates, or for a
//! set a 1 for each common element that it has.

mod known_pairs;
mod sets;
mod vectors;

use std::cmp::Reverse;
use std::collections::HashMap;

use nalgebra::{DMatrix, DVector, DVectorView};

use super::estimate::Estimate;
use super::sample::{Raw, Sample};
use super::stolen::{Searcher, Stolen, each, top};
use super::{Heading, Lab, Result};
use crate::leakage::{Bound, Metric};
use crate::model;

/// The commonest elements, which an attacker on sets guesses among.
const CANDIDATES: usize = 4096;
/// The targets of the attack through queries.
const QUERIED: usize = 200;

pub struct Targets {
    /// `None` for vectors. Each is a set of one element.
    candidates: Option<Vec<Raw>>,
    is_cosine: bool,
    truth: DMatrix<f32>,
    /// The outsiders' mean column: the best guess with no sketch.
    prior: DVector<f32>,
}

impl Targets {
    pub fn new(sample: &Sample) -> Self {
        let mut counts: HashMap<&str, usize> = HashMap::new();
        sample
            .outsiders()
            .iter()
            .flat_map(Raw::elements)
            .for_each(|it| *counts.entry(it).or_default() += 1);
        let mut common = Vec::from_iter(counts);
        common.sort_unstable_by_key(|&(element, count)| (Reverse(count), element));
        let candidates =
            Vec::from_iter(common.iter().take(CANDIDATES).map(|it| Raw::Set(it.0.into())));
        let mut targets = Self {
            candidates: Some(candidates).filter(|it| !it.is_empty()),
            is_cosine: sample.twin.spec().metric == Some(model::Metric::Cosine),
            truth: DMatrix::zeros(0, 0),
            prior: DVector::zeros(0),
        };
        (targets.truth, targets.prior) =
            (targets.columns(sample.targets()), targets.columns(sample.outsiders()).column_mean());
        targets
    }

    fn columns(&self, records: &[Raw]) -> DMatrix<f32> {
        let Some(candidates) = &self.candidates else {
            let values = records.iter().flat_map(Raw::vector).copied();
            let mut columns =
                DMatrix::from_iterator(records[0].vector().len(), records.len(), values);
            columns
                .column_iter_mut()
                .filter(|_| self.is_cosine)
                .for_each(|mut it| _ = it.try_normalize_mut(0.0));
            return columns;
        };
        let rows: HashMap<&str, usize> =
            candidates.iter().flat_map(Raw::elements).zip(0..).collect();
        let mut columns = DMatrix::zeros(rows.len(), records.len());
        for (mut column, raw) in columns.column_iter_mut().zip(records) {
            raw.elements()
                .filter_map(|element| rows.get(element))
                .for_each(|&row| column[row] = 1.0);
        }
        columns
    }

    pub fn unit(&self) -> &'static str {
        if self.candidates.is_some() { "precision" } else { "cosine" }
    }

    /// How close `guess` is to the target: the cosine, or the share of its best candidates, as many
    /// as the target has, that are right.
    fn closeness(&self, target: usize, guess: DVectorView<f32>) -> f64 {
        let truth = self.truth.column(target);
        if self.candidates.is_none() {
            let (truth, guess) =
                (truth.into_owned().cast::<f64>(), guess.into_owned().cast::<f64>());
            return truth.dot(&guess) / truth.norm() / guess.norm().max(f64::MIN_POSITIVE);
        }
        let (size, mut rows) = (truth.sum() as usize, Vec::from_iter(0..truth.len()));
        rows.select_nth_unstable_by(size.max(1) - 1, |&a, &b| {
            guess[b].total_cmp(&guess[a]).then(a.cmp(&b))
        });
        rows[..size].iter().map(|&row| f64::from(truth[row])).sum::<f64>() / size as f64
    }

    /// `guesses` are for the first targets.
    fn judge(&self, guesses: &DMatrix<f32>) -> Estimate {
        Estimate::mean(
            (0..).zip(guesses.column_iter()).map(|(at, guess)| self.closeness(at, guess)),
        )
        .within(-1.0, 1.0)
    }

    /// The attacker is granted the best of a few blends with what records are usually like.
    fn judge_with_prior(&self, guesses: &DMatrix<f32>) -> Estimate {
        let size = guesses.norm()
            / (guesses.ncols() as f32).sqrt()
            / self.prior.norm().max(f32::MIN_POSITIVE);
        let blended = |weight: f32| {
            let mut guesses = guesses.clone();
            guesses
                .column_iter_mut()
                .for_each(|mut guess| guess.axpy(weight * size, &self.prior, 1.0));
            self.judge(&guesses)
        };
        [0.3, 1.0, 3.0, 100.0]
            .map(blended)
            .into_iter()
            .fold(self.judge(guesses), |best, it| if it.value > best.value { it } else { best })
    }

    pub fn baseline(&self) -> f64 {
        Estimate::mean((0..self.truth.ncols()).map(|at| self.closeness(at, self.prior.column(0))))
            .value
    }

    /// From one or more releases of each target, by someone with the hash key.
    pub fn with_key(&self, lab: &Lab, releases: &[&Stolen]) -> Result<Estimate> {
        Ok(match &self.candidates {
            Some(candidates) => self.judge(&sets::guess(lab, self, candidates, releases)?),
            None => (vectors::guesses(lab, self, releases)?.iter())
                .map(|guesses| self.judge_with_prior(guesses))
                .max_by(|a, b| a.value.total_cmp(&b.value))
                .expect("there is always one"),
        })
    }

    /// By a query for each coordinate or candidate, through the same search as the server's.
    fn by_scores(&self, lab: &Lab, stolen: &Stolen) -> Result<Estimate> {
        let releases = &stolen.releases[..stolen.releases.len().min(QUERIED)];
        let searcher = Searcher::new(&stolen.settings, &stolen.guard, releases, None)?;
        let scores = |raw: &Raw| -> Result<DVector<f32>> {
            let mut scores = DVector::zeros(releases.len());
            let found = searcher.search(
                releases,
                &stolen.guard.probe(&raw.content())?,
                &top(releases.len()),
            );
            found.hits.iter().for_each(|&(slot, score)| scores[slot as usize] = score);
            Ok(scores)
        };
        // Long queries keep a distance well above the noise that is taken off it.
        let length = (10.0 * self.truth.column(0).norm()).clamp(1e-6, model::limits::COORDINATE);
        let rows = each(&Vec::from_iter(0..self.truth.nrows()), lab.pace, |&row| {
            let along = |length| scores(&vectors::axis(self.truth.nrows(), row, length));
            Ok(match (&self.candidates, stolen.metric()) {
                (Some(candidates), _) => {
                    scores(&candidates[row])?.map(|score| (score + 1e-4) * self.prior[row].sqrt())
                }
                (None, Some(model::Metric::L2)) => {
                    along(-length)?.map(|it| it * it) - along(length)?.map(|it| it * it)
                }
                (None, _) => along(1.0)?,
            })
        })?;
        let guesses = DMatrix::from_columns(&rows).transpose();
        Ok(self.judge_with_prior(&guesses))
    }
}

pub fn metrics(lab: &Lab) -> Result<Vec<Metric>> {
    let targets = Targets::new(lab.sample);
    let (unit, baseline) = (targets.unit(), targets.baseline());
    let meaning = match targets.candidates {
        Some(_) => {
            "Of the common elements that the attack takes a record to have, the share that it has."
        }
        None => "The cosine between a record and what the attack rebuilds.",
    };
    let heading = |name, attacker| Heading { name, unit, bound: Bound::Lower, attacker, meaning };
    let mut metrics = vec![
        heading(
            "reconstruction",
            "Has opened the storage, holds the hash key, and knows other records like the target.",
        )
        .with(lab.both(|stolen| targets.with_key(lab, &[stolen]))?, baseline),
        heading(
            "reconstruction_from_scores",
            "Can query, with any secret that queries need, and sees scores.",
        )
        .with(lab.both(|stolen| targets.by_scores(lab, stolen))?, baseline),
    ];
    for (name, pairs, attacker) in [
        (
            "reconstruction_10_pairs",
            10,
            "Has the sketches but no key, and knows the records of 10 others.",
        ),
        (
            "reconstruction_100_pairs",
            100,
            "Has the sketches but no key, and knows the records of 100 others, or of half of them if that is fewer.",
        ),
        (
            "reconstruction_d_pairs",
            targets.truth.nrows().min(1024),
            "Has the sketches but no key, and knows as many other records as there are dimensions, up to 1,024 or half of them.",
        ),
    ] {
        let results = lab.both(|stolen| known_pairs::attack(lab, &targets, stolen, pairs))?;
        metrics.push(heading(name, attacker).with(results, baseline));
    }
    Ok(metrics)
}
