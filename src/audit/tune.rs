//! Traces accuracy against epsilon, and finds the setting that just meets a goal.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::sample::{Sample, twin};
use super::stolen::Stolen;
use super::utility::{Truth, Utility};
use super::{Pace, Result, identity, upper_bounds};
use crate::crypto::Key;
use crate::model::{Invalid, Settings, SettingsSpec};

/// The curve doubles epsilon this many times, and further until a recall is met.
const GRID: usize = 8;
const HIGHEST_GRID: usize = 13;
const BISECTIONS: usize = 5;
const EPSILONS: (f64, f64) = (0.01, 1e6);

#[derive(Debug, Clone, Copy)]
pub enum Goal {
    /// The least epsilon with this recall@10.
    MinRecall(f64),
    /// The greatest epsilon whose upper bound on mutual information is this many bits at most.
    MaxMutualInformation(f64),
}

impl Goal {
    /// Refuses a goal that `settings` cannot be tuned for.
    pub fn new(
        settings: &Settings,
        min_recall: Option<f64>,
        max_mutual_information: Option<f64>,
    ) -> std::result::Result<Self, Invalid> {
        if settings.noise().is_none() {
            return Err(Invalid::new(
                "collection.privacy.mode",
                "must be noise: no other mode has an epsilon to tune",
            ));
        }
        match (min_recall, max_mutual_information) {
            (Some(recall), None) => {
                Invalid::unless_positive("min_recall", recall, 1.0).map(Self::MinRecall)
            }
            (None, Some(_)) if information(settings).is_none() => Err(Invalid::new(
                "max_mutual_information",
                "has no bound for vectors of any length; use cosine, or min_recall",
            )),
            (None, Some(bits)) => Invalid::unless_positive("max_mutual_information", bits, 1e9)
                .map(Self::MaxMutualInformation),
            _ => Err(Invalid::new(
                "min_recall",
                "give exactly one of min_recall and max_mutual_information",
            )),
        }
    }
}

/// On a curve, each accuracy is the best at this epsilon or any lower.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct CurvePoint {
    pub epsilon: f64,
    pub recall_at_10: f64,
    /// Its 95% interval.
    #[schema(value_type = Vec<f64>)]
    pub recall_interval: [f64; 2],
    pub precision_at_10: f64,
    pub f1_at_10: f64,
    pub map: f64,
    /// How often someone with the key and a record finds its sketch.
    pub linkage_top1: f64,
    /// The upper bound, in bits.
    #[schema(required)]
    pub mutual_information: Option<f64>,
}

impl CurvePoint {
    /// By a standard error, which guards against stopping on a lucky draw.
    fn reaches(&self, recall: f64) -> bool {
        self.recall_at_10.midpoint(self.recall_interval[0]) >= recall
    }
}

/// Accuracy against epsilon, and the settings that meet the goal.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Tuning {
    pub curve: Vec<CurvePoint>,
    /// Settings that are ready to `PUT`. Null if no epsilon meets the goal.
    #[schema(required)]
    pub recommended: Option<SettingsSpec>,
    /// What was measured at those settings.
    #[schema(required)]
    pub measured: Option<CurvePoint>,
    /// The outcome, in plain words.
    pub verdict: String,
}

fn information(settings: &Settings) -> Option<f64> {
    upper_bounds(settings)
        .ok()?
        .into_iter()
        .find(|metric| metric.name == "mutual_information")?
        .value
}

/// To three digits, by `round`.
fn short(epsilon: f64, round: fn(f64) -> f64) -> f64 {
    let exponent = epsilon.log10().floor() as i32 - 2;
    format!("{}e{exponent}", round(epsilon / 10f64.powi(exponent))).parse().unwrap_or(epsilon)
}

struct Tuner<'a> {
    sample: &'a Sample,
    truth: Truth,
    pace: &'a dyn Pace,
}

impl Tuner<'_> {
    /// `None` if the mechanism does not go to that epsilon.
    fn settings(&self, epsilon: f64) -> Option<Settings> {
        let mut spec = self.sample.settings.spec().clone();
        spec.privacy.epsilon = Some(epsilon);
        Settings::try_from(spec).ok().filter(|settings| upper_bounds(settings).is_ok())
    }

    fn measure(&self, epsilon: f64) -> Result<Option<CurvePoint>> {
        let Some(settings) = self.settings(epsilon) else { return Ok(None) };
        let stolen =
            Stolen::new(&twin(&settings)?, Key::generate(), self.sample.members(), self.pace)?;
        let Utility { precision, recall, f1, map } =
            self.truth.measure(self.sample, &stolen, self.pace)?;
        if recall.n == 0 {
            return Err(Invalid::new(
                "items",
                "no two items are alike at all, so there is no recall to measure",
            )
            .into());
        }
        Ok(Some(CurvePoint {
            epsilon,
            recall_at_10: recall.value,
            recall_interval: recall.interval,
            precision_at_10: precision.value,
            f1_at_10: f1.value,
            map: map.value,
            linkage_top1: identity::top1(self.sample, &stolen, self.pace)?.value,
            mutual_information: information(&settings),
        }))
    }

    fn curve(&self, goal: Goal) -> Result<Vec<CurvePoint>> {
        // A set's noise depends on the epsilon of one element.
        let first = self
            .sample
            .twin
            .spec()
            .privacy
            .protect
            .map_or(0.5, |elements| f64::from(elements) / 4.0);
        let mut curve: Vec<CurvePoint> = Vec::new();
        for step in 0..=HIGHEST_GRID {
            let is_unmet =
                matches!(goal, Goal::MinRecall(least) if !curve.iter().any(|it| it.reaches(least)));
            if step < GRID || is_unmet {
                curve.extend(self.measure(first * f64::from(1 << step))?);
                self.pace.report(step.min(GRID) as f32 / (GRID + BISECTIONS + 1) as f32);
            }
        }
        Ok(curve)
    }

    fn least_with_recall(&self, least: f64, curve: &[CurvePoint]) -> Result<Option<CurvePoint>> {
        let Some(at) = curve.iter().position(|point| point.reaches(least)) else {
            return Ok(None);
        };
        let (mut low, mut best) =
            (curve[..at].last().map_or(EPSILONS.0, |it| it.epsilon), curve[at].clone());
        for step in 1..=BISECTIONS {
            let middle = short((low * best.epsilon).sqrt(), f64::ceil);
            match self.measure(middle)? {
                Some(point) if point.reaches(least) => best = point,
                _ => low = middle,
            }
            self.pace.report((GRID + step) as f32 / (GRID + BISECTIONS + 1) as f32);
        }
        Ok(Some(best))
    }

    fn greatest_under(&self, bits: f64) -> Result<Option<CurvePoint>> {
        // A mechanism refuses only epsilons that are too small, which leak little.
        let fits = |epsilon| {
            self.settings(epsilon).and_then(|it| information(&it)).is_none_or(|it| it <= bits)
        };
        let (low, _) = (0..40).fold(EPSILONS, |(low, high), _| {
            let middle = (low * high).sqrt();
            if fits(middle) { (middle, high) } else { (low, middle) }
        });
        let point = self.measure(short(low, f64::floor))?;
        Ok(point.filter(|point| point.mutual_information.is_some_and(|it| it <= bits)))
    }
}

pub fn tune(sample: &Sample, goal: Goal, pace: &dyn Pace) -> Result<Tuning> {
    let plain = Stolen::new(&sample.plain, Key::generate(), sample.members(), pace)?;
    let tuner = Tuner { sample, truth: Truth::new(sample, &plain, pace)?, pace };
    let mut curve = tuner.curve(goal)?;
    let measured = match goal {
        Goal::MinRecall(least) => tuner.least_with_recall(least, &curve)?,
        Goal::MaxMutualInformation(bits) => tuner.greatest_under(bits)?,
    };
    for at in 1..curve.len() {
        let (before, point) = (curve[at - 1].clone(), &mut curve[at]);
        if before.recall_at_10 > point.recall_at_10 {
            (point.recall_at_10, point.recall_interval) =
                (before.recall_at_10, before.recall_interval);
        }
        point.precision_at_10 = point.precision_at_10.max(before.precision_at_10);
        (point.f1_at_10, point.map) =
            (point.f1_at_10.max(before.f1_at_10), point.map.max(before.map));
    }
    let verdict = match (&measured, goal, curve.last()) {
        (Some(it), ..) => format!(
            "Epsilon {} gives recall@10 of {:.2} ({:.2} to {:.2}) among {} records; expect less in a larger collection. There, someone with the key and a record finds its sketch {:.0}% of the time.",
            it.epsilon,
            it.recall_at_10,
            it.recall_interval[0],
            it.recall_interval[1],
            sample.members().len(),
            100.0 * it.linkage_top1
        ),
        (None, Goal::MinRecall(least), Some(last)) => format!(
            "No epsilon reaches recall@10 of {least} by a safe margin: the best, up to epsilon {}, is {:.2}. Mode \"encrypted\" keeps all the recall.",
            last.epsilon, last.recall_at_10
        ),
        (None, ..) => "No epsilon meets that goal with these settings.".into(),
    };
    let recommended = measured.as_ref().and_then(|it| tuner.settings(it.epsilon)).map(Into::into);
    Ok(Tuning { curve, recommended, measured, verdict })
}
