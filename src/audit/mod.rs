//! Measures what a setting leaks, by attacking a sample, and what it costs in accuracy.
//!
//! The sample goes through the production mechanism under fresh keys, and nothing is kept: with a
//! collection's own keys an audit would be an oracle. Each attack runs on the protected sketches
//! and on the unprotected records, and states what guessing achieves.

mod attribute;
mod epsilon;
mod estimate;
mod flooding;
mod identity;
mod reconstruction;
mod sample;
mod stolen;
#[cfg(test)]
mod tests;
mod tune;
mod utility;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use sample::{FEWEST_ITEMS, Sample};
pub use tune::{CurvePoint, Goal, Tuning, tune};

use self::estimate::Estimate;
use self::stolen::Stolen;
use crate::crypto::Key;
use crate::leakage::{self, Bound, Facts, Metric};
use crate::model::{Halt, Pace, Settings};
use crate::privacy::Guard;

/// The releases of one record that colluders pool.
const COLLUDERS: u32 = 4;

type Result<T> = std::result::Result<T, Halt>;

/// A group of metrics.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[schema(as = AuditPart)]
pub enum Part {
    Utility,
    Linkage,
    Membership,
    Attribute,
    Reconstruction,
    Collusion,
    Flooding,
    Epsilon,
}

/// What attacks on a sample achieved, and how much accuracy is left.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Audit {
    /// The items that were protected. The others served as queries and as non-members.
    pub members: usize,
    pub metrics: Vec<Metric>,
}

/// One sample, protected and not.
struct Lab<'a> {
    sample: &'a Sample,
    protected: Stolen,
    plain: Stolen,
    pace: &'a dyn Pace,
}

impl Lab<'_> {
    /// An attack's results with protection and without.
    fn both<T>(&self, attack: impl Fn(&Stolen) -> Result<T>) -> Result<[T; 2]> {
        Ok([attack(&self.protected)?, attack(&self.plain)?])
    }

    /// More releases of the members, under the same keys as the first.
    fn colluders(&self, first: &Stolen) -> Result<Vec<Stolen>> {
        (1..COLLUDERS).map(|_| first.again(self.sample.members(), self.pace)).collect()
    }
}

/// What a metric is, apart from its numbers.
struct Heading {
    name: &'static str,
    unit: &'static str,
    bound: Bound,
    attacker: &'static str,
    meaning: &'static str,
}

impl Heading {
    fn with(self, [protected, plain]: [Estimate; 2], baseline: f64) -> Metric {
        Metric {
            interval: protected.value().map(|_| protected.interval),
            n: Some(protected.n),
            baseline: Some(baseline).filter(|it| it.is_finite()),
            unprotected: plain.value(),
            attacker: Some(self.attacker.into()),
            ..Metric::new(self.name, protected.value(), self.unit, self.bound, self.meaning)
        }
    }
}

/// Runs `parts`, or with none named, all.
pub fn audit(sample: &Sample, parts: &[Part], pace: &dyn Pace) -> Result<Audit> {
    let protected = Stolen::new(&sample.twin, Key::generate(), sample.members(), pace)?;
    let plain = Stolen::new(&sample.plain, Key::generate(), sample.members(), pace)?;
    let lab = Lab { sample, protected, plain, pace };
    let mut metrics = upper_bounds(&sample.settings)?;
    let all = <Part as clap::ValueEnum>::value_variants().iter();
    let parts = Vec::from_iter(all.filter(|part| parts.is_empty() || parts.contains(part)));
    for (done, part) in (1..).zip(&parts) {
        metrics.extend(match part {
            Part::Utility => utility::metrics(&lab)?,
            Part::Linkage => identity::linkage(&lab)?,
            Part::Membership => identity::membership(&lab)?,
            Part::Attribute => attribute::metrics(&lab)?,
            Part::Reconstruction => reconstruction::metrics(&lab)?,
            Part::Collusion => collusion(&lab)?,
            Part::Flooding => flooding::metrics(&lab)?,
            Part::Epsilon => vec![epsilon::metric(&lab)?],
        });
        pace.report(done as f32 / parts.len() as f32);
    }
    Ok(Audit { members: sample.members().len(), metrics })
}

/// The analytic bounds of the leakage report, with epsilon as one more.
fn upper_bounds(settings: &Settings) -> Result<Vec<Metric>> {
    let mechanism = Guard::new(settings, &Key::generate())?.mechanism();
    let report = leakage::report(settings, mechanism, &Facts::default(), None);
    let epsilon = report.guarantee.privacy.map(|privacy| privacy.epsilon);
    let meaning = "The privacy loss between neighbouring records. Null: there is no bound.";
    let metrics = report.metrics.into_iter().filter(|metric| metric.bound == Bound::Upper);
    let exact = |metric: Metric| Metric {
        interval: metric.value.map(|value| [value; 2]),
        baseline: Some(if metric.unit == "auc" { 0.5 } else { 0.0 }),
        attacker: Some("Anyone at all who has opened the storage.".into()),
        ..metric
    };
    Ok(metrics
        .chain([Metric::new("epsilon", epsilon, "nats", Bound::Upper, meaning)])
        .map(exact)
        .collect())
}

fn collusion(lab: &Lab) -> Result<Vec<Metric>> {
    let mut spec = lab.sample.settings.spec().clone();
    spec.privacy.max_releases = spec.privacy.max_releases.map(|most| most.max(COLLUDERS));
    let mut epsilon = upper_bounds(&spec.try_into()?)?.pop().expect("epsilon comes last");
    epsilon.name = "collusion_epsilon".into();
    epsilon.meaning =
        "Epsilon for four releases of a record, or max_releases if more. Null: there is no bound."
            .into();

    let targets = reconstruction::Targets::new(lab.sample);
    let [protected, plain] = lab.both(|first| {
        let others = lab.colluders(first)?;
        let pooled = Vec::from_iter([first].into_iter().chain(&others));
        Ok((identity::pooled_linkage(lab, &pooled)?, targets.with_key(lab, &pooled)?))
    })?;
    let heading = |name, unit, meaning| Heading {
        name,
        unit,
        bound: Bound::Lower,
        attacker: "Holds four releases of each record, and the keys.",
        meaning,
    };
    Ok(vec![
        epsilon,
        heading("collusion_linkage_top1", "share", "linkage_top1, with the releases pooled.")
            .with([protected.0, plain.0], identity::chance(lab.sample, 1)),
        heading(
            "collusion_reconstruction",
            targets.unit(),
            "reconstruction, with the releases pooled.",
        )
        .with([protected.1, plain.1], targets.baseline()),
    ])
}
