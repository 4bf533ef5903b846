//! Attacks on whose record a sketch is, and on whether a record is there at all.

use std::collections::HashMap;

use super::estimate::Estimate;
use super::sample::{Raw, Sample};
use super::stolen::{Stolen, each};
use super::{Heading, Lab, Pace, Result};
use crate::index::Slot;
use crate::leakage::{Bound, Metric};
use crate::model;

const KNOWS_RECORD: &str =
    "Has opened the storage, holds the hash key, and knows the target's record.";
const KNOWS_HALF: &str =
    "Has opened the storage, holds the hash key, and knows half of the target's record.";

type Hits = Vec<(Slot, f32)>;

/// How often `k` random guesses include the target's record.
pub fn chance(sample: &Sample, k: usize) -> f64 {
    let mut copies = vec![0.0; sample.originals.len()];
    sample.originals.iter().for_each(|&original| copies[original] += 1.0);
    let missed = |original: &usize| (1.0 - copies[*original] / copies.len() as f64).powi(k as i32);
    1.0 - Estimate::mean(sample.originals[..sample.targets().len()].iter().map(missed)).value
}

/// The share of targets whose record, or an identical one, is among their first `k` hits.
fn linked(sample: &Sample, hits: &[Hits], k: usize) -> Estimate {
    let original = |slot: Slot| sample.originals[slot as usize];
    Estimate::share(
        (0..).zip(hits).map(|(target, hits)| {
            hits.iter().take(k).any(|hit| original(hit.0) == original(target))
        }),
    )
}

pub fn top1(sample: &Sample, stolen: &Stolen, pace: &dyn Pace) -> Result<Estimate> {
    Ok(linked(sample, &each(sample.targets(), pace, |raw| Ok(stolen.nearest(raw, 1)))?, 1))
}

pub fn linkage(lab: &Lab) -> Result<Vec<Metric>> {
    let (sample, mut unknown) = (lab.sample, lab.sample.mean());
    if lab.plain.metric() == Some(model::Metric::Cosine) {
        unknown.fill(0.0);
    }
    let half = |raw: &Raw| match raw {
        Raw::Vector(values) => {
            let pairs = values.iter().zip(&unknown).enumerate();
            Raw::Vector(
                pairs
                    .map(|(at, (&known, &unknown))| if at % 2 == 0 { known } else { unknown })
                    .collect(),
            )
        }
        Raw::Set(_) => Raw::Set(raw.elements().step_by(2).collect()),
    };
    let whole =
        lab.both(|stolen| each(sample.targets(), lab.pace, |raw| Ok(stolen.nearest(raw, 10))))?;
    let halved = lab.both(|stolen| {
        each(sample.targets(), lab.pace, |raw| Ok(stolen.nearest(&half(raw), 10)))
    })?;
    let (first, ten) = (
        "How often the best match among all the members is the target's sketch.",
        "How often the ten best matches include it.",
    );
    let mut metrics = Vec::from_iter(
        [
            ("linkage_top1", KNOWS_RECORD, first, &whole, 1),
            ("linkage_top10", KNOWS_RECORD, ten, &whole, 10),
            ("linkage_half_top1", KNOWS_HALF, first, &halved, 1),
            ("linkage_half_top10", KNOWS_HALF, ten, &halved, 10),
        ]
        .map(|(name, attacker, meaning, hits, k)| {
            let heading = Heading { name, unit: "share", bound: Bound::Lower, attacker, meaning };
            heading.with(hits.each_ref().map(|hits| linked(sample, hits, k)), chance(sample, k))
        }),
    );

    // Fano's inequality. Here finding a mere copy is a miss, since it tells nothing more.
    let bits = (sample.members().len() as f64).log2();
    let information = |hits: &Vec<Hits>| {
        let is_own =
            |(target, hits): (Slot, &Hits)| hits.first().is_some_and(|hit| hit.0 == target);
        Estimate::share((0..).zip(hits).map(is_own)).map(|share| (share * bits - 1.0).max(0.0))
    };
    let heading = Heading {
        name: "mutual_information_lower",
        unit: "bits",
        bound: Bound::Lower,
        attacker: KNOWS_RECORD,
        meaning: "What a sketch must tell about its record for linkage to work that well. The sample's size caps it.",
    };
    metrics.push(heading.with(whole.each_ref().map(information), 0.0));
    Ok(metrics)
}

/// Adds up each sketch's scores over the releases. One that is not listed gets the list's lowest.
pub fn pooled_linkage(lab: &Lab, releases: &[&Stolen]) -> Result<Estimate> {
    let best = each(lab.sample.targets(), lab.pace, |raw| {
        let mut totals: HashMap<Slot, f32> = HashMap::new();
        for hits in releases.iter().map(|stolen| stolen.nearest(raw, 200)) {
            let lowest = hits.last().map_or(0.0, |hit| hit.1);
            hits.iter()
                .for_each(|&(slot, score)| *totals.entry(slot).or_default() += score - lowest);
        }
        Ok(Vec::from_iter(totals.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))))
    })?;
    Ok(linked(lab.sample, &best, 1))
}

pub fn membership(lab: &Lab) -> Result<Vec<Metric>> {
    // A new outsider passes the bar with the chance `(accused + 1) / places`.
    let places = lab.sample.outsiders().len() + 1;
    let accused = (places / 100).saturating_sub(1);
    let measured = lab.both(|stolen| {
        let best = |raw: &Raw| Ok(stolen.nearest(raw, 1).first().map_or(0.0, |hit| hit.1));
        let (members, mut outsiders) = (
            each(lab.sample.targets(), lab.pace, best)?,
            each(lab.sample.outsiders(), lab.pace, best)?,
        );
        outsiders.sort_by(f32::total_cmp);
        // Members that tie with the bar, as copies do, are accused by lot.
        let found = |rank: usize| {
            let bar = outsiders[outsiders.len() - 1 - rank];
            let above = outsiders.iter().filter(|&&score| score > bar).count();
            let tied = outsiders.iter().filter(|&&score| score == bar).count();
            let by_lot = || rand::random_range(0..=tied) <= rank - above;
            Estimate::share(members.iter().map(|&score| score > bar || (score == bar && by_lot())))
        };
        // The bar is itself uncertain, by about two deviations of the count above it.
        let reach = 2 * (accused + 1).isqrt();
        let (estimate, low, high) =
            (found(accused), found(accused.saturating_sub(reach)), found(accused + reach));
        let interval = [low.interval[0].min(estimate.value), high.interval[1].max(estimate.value)];
        Ok([auc(&members, &outsiders), Estimate { interval, ..estimate }])
    })?;
    let heading = |name, unit, meaning| Heading {
        name,
        unit,
        bound: Bound::Lower,
        attacker: KNOWS_RECORD,
        meaning,
    };
    Ok(vec![
        heading(
            "membership_auc",
            "auc",
            "How well the best match's score tells stored records from others.",
        )
        .with(measured.map(|it| it[0]), 0.5),
        heading(
            "membership_tpr_at_1pct_fpr",
            "share",
            "The stored records that it finds while it accuses 1% of the others, or as few as a small sample allows: the baseline.",
        )
        .with(measured.map(|it| it[1]), (accused + 1) as f64 / places as f64),
    ])
}

/// With Hanley and McNeil's standard error. `negatives` are sorted.
fn auc(positives: &[f32], negatives: &[f32]) -> Estimate {
    let beaten = |&score: &f32| {
        negatives.partition_point(|&it| it < score) + negatives.partition_point(|&it| it <= score)
    };
    let (m, n) = (positives.len() as f64, negatives.len() as f64);
    let auc = positives.iter().map(beaten).sum::<usize>() as f64 / (2.0 * m * n);
    let shared = (m - 1.0) * (auc / (2.0 - auc) - auc * auc)
        + (n - 1.0) * (2.0 * auc * auc / (1.0 + auc) - auc * auc);
    let variance = (auc * (1.0 - auc) + shared) / (m * n);
    Estimate::around(auc, variance.sqrt().max(1.0 / m.min(n)), positives.len() + negatives.len())
        .within(0.0, 1.0)
}
