//! What a collection can still leak: analytic bounds, and statistics of what is stored.

mod bounds;
mod summary;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{Mode, Settings};
use crate::privacy::{Mechanism, SymbolMechanism, collision_chance};

/// What a collection leaks, to whom.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = LeakageReport)]
pub struct Report {
    pub mode: Mode,
    /// Who can still learn what, in plain words.
    pub summary: String,
    #[schema(value_type = GuaranteeSchema)]
    pub guarantee: Guarantee,
    pub metrics: Vec<Metric>,
    /// Randomized sets, text and fields: g(J, theta), for sets of `typical_size`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub collision_curve: Option<Vec<Collision>>,
}

/// The chance that a slot of two sketches holds the same element.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Collision {
    /// The sets' Jaccard similarity, which without randomizing would be that chance.
    pub similarity: f64,
    /// For two stored records.
    pub between_records: f64,
    /// For a stored record and a query, which is not randomized.
    pub with_query: f64,
}

/// It takes milliseconds, so a collection works it out once.
pub fn collision_curve(mechanism: Option<Mechanism>) -> Option<Vec<Collision>> {
    let Mechanism::Symbols(SymbolMechanism::Masked(masked)) = mechanism? else { return None };
    let point = |tenths: u8| {
        let similarity = f64::from(tenths) / 10.0;
        let [between_records, with_query] = [true, false].map(|both| {
            (collision_chance(similarity, masked.theta(), both) * 1000.0).round() / 1000.0
        });
        Collision { similarity, between_records, with_query }
    };
    Some((0..=10).map(point).collect())
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum GuaranteeKind {
    None,
    EncryptionAtRest,
    DifferentialPrivacy,
}

#[derive(Debug, Serialize)]
pub struct Guarantee {
    pub kind: GuaranteeKind,
    #[serde(flatten)]
    pub privacy: Option<DifferentialPrivacy>,
}

#[derive(Debug, Serialize)]
pub struct DifferentialPrivacy {
    pub epsilon: f64,
    pub epsilon_per_release: f64,
    pub delta: f64,
    pub neighbours: String,
    pub epsilon_any_two: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sigma: Option<f64>,
}

/// The formal guarantee. All but `kind` appear only with `differential_privacy`.
// Flattening would put `allOf` in the spec, which SDK generators handle badly.
#[derive(ToSchema)]
#[schema(as = Guarantee)]
#[expect(dead_code, reason = "it only describes `Guarantee`")]
struct GuaranteeSchema {
    kind: GuaranteeKind,
    /// The privacy loss of one id, over all the releases that it may have.
    epsilon: Option<f64>,
    epsilon_per_release: Option<f64>,
    delta: Option<f64>,
    /// The pairs of records that epsilon makes hard to tell apart.
    neighbours: Option<String>,
    /// Epsilon between any two records at all; null if there is no bound.
    epsilon_any_two: Option<f64>,
    /// Vectors: the standard deviation of the noise in each coordinate.
    sigma: Option<f64>,
}

/// `upper`: no attacker does better. `lower`: an attack achieved it. `descriptive`: neither.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    Upper,
    Lower,
    Descriptive,
}

impl Bound {
    pub fn name(self) -> &'static str {
        match self {
            Self::Upper => "upper",
            Self::Lower => "lower",
            Self::Descriptive => "descriptive",
        }
    }
}

/// The fields after `meaning` come from an audit.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = LeakageMetric)]
pub struct Metric {
    pub name: String,
    /// Null where there is no bound, or nothing to measure.
    #[schema(required)]
    pub value: Option<f64>,
    pub unit: String,
    pub bound: Bound,
    pub meaning: String,
    /// The value's 95% interval.
    #[schema(required, value_type = Option<Vec<f64>>)]
    pub interval: Option<[f64; 2]>,
    /// The trials behind the value.
    #[schema(required)]
    pub n: Option<usize>,
    /// The result with no information.
    #[schema(required)]
    pub baseline: Option<f64>,
    /// The result with no protection.
    #[schema(required)]
    pub unprotected: Option<f64>,
    /// What the attacker knew.
    #[schema(required)]
    pub attacker: Option<String>,
}

impl Metric {
    pub fn new(name: &str, value: Option<f64>, unit: &str, bound: Bound, meaning: &str) -> Self {
        let (name, unit, meaning) = (name.into(), unit.into(), meaning.into());
        Self {
            name,
            value,
            unit,
            bound,
            meaning,
            interval: None,
            n: None,
            baseline: None,
            unprotected: None,
            attacker: None,
        }
    }
}

/// What the engine knows of a collection as it stands.
#[derive(Default)]
pub struct Facts {
    pub items: usize,
    /// Records in the index: deleted ones stay until it is rebuilt.
    pub indexed: usize,
    pub largest_bucket: Option<usize>,
    /// Noisy set sketches with most of their bins occupied.
    pub saturated: Option<usize>,
    pub key_shares_device: bool,
}

pub fn report(
    settings: &Settings,
    mechanism: Option<Mechanism>,
    facts: &Facts,
    collision_curve: Option<Vec<Collision>>,
) -> Report {
    let guarantee = guarantee(settings, mechanism);
    let releases = settings.noise().map_or(1, |noise| noise.max_releases);
    let share = |count: Option<usize>, of: usize| {
        count.filter(|_| facts.items > 0).map(|count| count as f64 / of as f64)
    };
    let mut metrics = bounds::metrics(mechanism, releases);
    metrics.push(Metric::new(
        "largest_bucket_share",
        share(facts.largest_bucket, facts.indexed),
        "share",
        Bound::Descriptive,
        "The share of the index's records in its fullest bucket, or that are copies of \
                  one set. Deleted ones count until the next purge. It is 1 until vectors are \
                  bucketed, and null for a collection that is empty or has no buckets. A sudden \
                  rise suggests flooding.",
    ));
    metrics.extend(facts.saturated.map(|_| {
        Metric::new(
            "saturated_share",
            share(facts.saturated, facts.items),
            "share",
            Bound::Descriptive,
            "The share of sketches with over three quarters of their bins occupied. They \
                  match each other whatever they hold; a larger typical_size avoids it.",
        )
    }));
    metrics.extend(settings.spec().compare.map(|compare| {
        Metric::new(
            "comparison_epsilon",
            Some(compare.budget),
            "nats",
            Bound::Upper,
            "The most that all homomorphic comparisons together can tell of one element of one \
             item. Each adds a delta of 1e-6. It does not cover queries or reads.",
        )
    }));
    let summary = summary::write(settings, mechanism, &guarantee, facts);
    Report { mode: settings.mode(), summary, guarantee, metrics, collision_curve }
}

pub fn guarantee(settings: &Settings, mechanism: Option<Mechanism>) -> Guarantee {
    let Some((noise, mechanism)) = settings.noise().zip(mechanism) else {
        let is_sealed = settings.mode() != Mode::None;
        let kind = if is_sealed { GuaranteeKind::EncryptionAtRest } else { GuaranteeKind::None };
        return Guarantee { kind, privacy: None };
    };
    let (releases, neighbours) = (noise.max_releases, summary::neighbours(settings, noise));
    let (epsilon, epsilon_per_release, delta, epsilon_any_two, sigma) = match mechanism {
        Mechanism::Gaussian(it) => (
            it.epsilon(releases),
            it.epsilon(1),
            it.delta(),
            it.epsilon_any_two(releases),
            Some(it.sigma()),
        ),
        Mechanism::Symbols(SymbolMechanism::Response(it)) => {
            (it.epsilon(releases), it.epsilon(1), 0.0, Some(it.epsilon_any_two(releases)), None)
        }
        Mechanism::Symbols(SymbolMechanism::Additive(it)) => (
            it.epsilon(releases),
            it.epsilon(1),
            it.delta().unwrap_or(0.0),
            Some(it.epsilon_any_two(releases)),
            None,
        ),
        Mechanism::Symbols(SymbolMechanism::Masked(_)) => unreachable!("it is not of noise mode"),
    };
    let privacy = DifferentialPrivacy {
        epsilon,
        epsilon_per_release,
        delta,
        neighbours,
        epsilon_any_two,
        sigma,
    };
    Guarantee { kind: GuaranteeKind::DifferentialPrivacy, privacy: Some(privacy) }
}
