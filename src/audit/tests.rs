//! Keys, noise and the sample's split cannot be seeded, so each margin is several standard
//! deviations wide.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::*;
use crate::model::Content;
use crate::sketch::standard_normal;

const DIM: usize = 32;

struct Unhurried;

impl Pace for Unhurried {
    fn should_stop(&self) -> bool {
        false
    }

    fn report(&self, _: f32) {}
}

/// Records of four labelled topics.
fn sample(mut settings: Value, privacy: Value) -> Sample {
    let random = &mut ChaCha8Rng::seed_from_u64(1);
    let is_vector = settings["kind"] == "vector";
    let item = |at: usize| {
        let topic = at % 4;
        let content = match is_vector {
            true => {
                let coordinate =
                    |axis| standard_normal(random) as f32 + if axis == topic { 5.0 } else { 0.0 };
                Content::Vector((0..DIM).map(coordinate).collect())
            }
            false => {
                let element = |_| (100 * topic + random.random_range(0..150)).to_string().into();
                Content::Set((0..30).map(element).collect())
            }
        };
        (content, Some(topic.to_string()))
    };
    settings["privacy"] = privacy;
    Sample::new(serde_json::from_value(settings).unwrap(), (0..1000).map(item).collect()).unwrap()
}

fn vectors(privacy: Value) -> Sample {
    sample(json!({"kind": "vector", "dim": DIM}), privacy)
}

fn sets(privacy: Value) -> Sample {
    sample(json!({"kind": "set"}), privacy)
}

struct Report(Vec<Metric>);

impl Report {
    fn of(sample: &Sample) -> Self {
        let report = Self(audit(sample, &[], &Unhurried).unwrap().metrics);
        println!("{}", json!(sample.settings()));
        for metric in report.0.iter().filter(|it| it.value.is_some()) {
            println!(
                "{} {:?} {:?} {:?}",
                metric.name, metric.value, metric.baseline, metric.unprotected
            );
            let (value, [low, high]) = (metric.value.unwrap(), metric.interval.unwrap());
            assert!(low <= value && value <= high && metric.attacker.is_some(), "{metric:?}");
        }
        for (lower, upper) in
            [("epsilon_lower", "epsilon"), ("mutual_information_lower", "mutual_information")]
        {
            assert!(report.value(lower) <= report.get(upper).value.unwrap_or(f64::MAX), "{lower}");
        }
        assert!(report.value("label_information_shuffled") < 0.05);
        report
    }

    fn get(&self, name: &str) -> &Metric {
        self.0.iter().find(|metric| metric.name == name).unwrap()
    }

    fn value(&self, name: &str) -> f64 {
        self.get(name).value.unwrap()
    }
}

const ATTACKS: [&str; 5] = [
    "linkage_top1",
    "membership_auc",
    "attribute_accuracy",
    "reconstruction",
    "collusion_reconstruction",
];

#[test]
fn attacks_succeed_where_nothing_stops_them() {
    for sample in [
        vectors(json!({"mode": "encrypted"})),
        sets(json!({"mode": "encrypted"})),
        vectors(json!({"mode": "randomized"})),
        sample(json!({"kind": "vector", "dim": DIM, "metric": "l2"}), json!({"mode": "none"})),
        sample(json!({"kind": "vector", "dim": DIM, "metric": "dot"}), json!({"mode": "none"})),
    ] {
        let report = Report::of(&sample);
        for name in ATTACKS.into_iter().chain(["recall_at_10", "reconstruction_from_scores"]) {
            assert!(report.value(name) > 0.93, "{:?}", report.get(name));
        }
        assert!(
            report.value("reconstruction_d_pairs") > 0.8 && report.value("epsilon_lower") > 6.0
        );
    }
}

#[test]
fn attacks_fall_to_their_baselines_at_a_tiny_epsilon() {
    for sample in [
        vectors(json!({"mode": "noise", "epsilon": 0.01, "radius": 1})),
        sets(json!({"mode": "noise", "epsilon": 0.01})),
    ] {
        let report = Report::of(&sample);
        for name in ATTACKS.into_iter().chain(["recall_at_10"]) {
            let metric = report.get(name);
            assert!((metric.value.unwrap() - metric.baseline.unwrap()).abs() < 0.15, "{metric:?}");
            assert!(metric.unprotected.unwrap() > 0.93, "{metric:?}");
        }
    }
}

#[test]
fn the_measured_epsilon_comes_near_the_claim_and_collusion_helps() {
    let report = Report::of(&sets(json!({"mode": "noise", "epsilon": 2})));
    assert!(report.value("epsilon_lower") > 1.8);
    assert!(report.value("collusion_reconstruction") > report.value("reconstruction") + 0.1);
    assert_eq!(report.value("collusion_epsilon"), 8.0);
}

#[test]
fn randomizing_falls_to_the_attacks_that_its_report_names() {
    let blocks = Report::of(&vectors(json!({"mode": "randomized", "block": 2})));
    assert!(blocks.value("reconstruction_10_pairs") > blocks.value("reconstruction") - 0.06);
    assert!(blocks.value("reconstruction") > 0.7);
    assert!(Report::of(&sets(json!({"mode": "randomized"}))).value("reconstruction") > 0.6);
}

#[test]
fn tuning_meets_its_goal_or_says_that_it_cannot() {
    let sample = vectors(json!({"mode": "noise", "epsilon": 1, "radius": 0.1}));
    let tuning = tune(&sample, Goal::MinRecall(0.6), &Unhurried).unwrap();
    assert!(
        tuning.curve.is_sorted_by(|a, b| a.epsilon < b.epsilon && a.recall_at_10 <= b.recall_at_10)
    );
    // A fresh sample is split afresh, so most of its queries are new.
    let again = vectors(json!(tuning.recommended.unwrap().privacy));
    let recall =
        Report(audit(&again, &[Part::Utility], &Unhurried).unwrap().metrics).value("recall_at_10");
    assert!((0.53..0.70).contains(&recall), "{recall}");

    let bits =
        tune(&sample, Goal::MaxMutualInformation(20.0), &Unhurried).unwrap().measured.unwrap();
    assert!((19.5..=20.0).contains(&bits.mutual_information.unwrap()));

    let sample = sets(json!({"mode": "noise", "epsilon": 1, "mechanism": "laplace"}));
    let tuning = tune(&sample, Goal::MinRecall(1.0), &Unhurried).unwrap();
    assert!(tuning.recommended.is_none() && tuning.verdict.starts_with("No epsilon reaches"));
}
