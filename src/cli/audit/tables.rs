//! A report's figures as tables, for the terminal and for the page.

use crate::audit::{Audit, CurvePoint, Tuning};
use crate::cli::display::{Table, aligned, table};
use crate::leakage::{Bound, Metric};
use crate::model::Settings;

pub fn number(value: f64) -> String {
    let decimals = if value.abs() >= 100.0 { 0 } else { 3 };
    format!("{value:.decimals$}")
}

fn optional(value: Option<f64>) -> String {
    value.map_or("-".into(), number)
}

pub fn curve(tuning: &Tuning) -> Table {
    let row = |it: &CurvePoint| {
        let shares =
            [it.recall_at_10, it.precision_at_10, it.f1_at_10, it.map, it.linkage_top1].map(number);
        [it.epsilon.to_string()]
            .into_iter()
            .chain(shares)
            .chain([optional(it.mutual_information)])
            .collect()
    };
    table(
        &["epsilon", "recall@10", "precision", "F1", "mAP", "linkage", "bits at most"],
        tuning.curve.iter().map(row),
    )
}

pub fn metrics(audit: &Audit) -> Table {
    let row = |it: &Metric| {
        let value = if it.value.is_none() && it.bound == Bound::Upper {
            "no bound".into()
        } else {
            optional(it.value)
        };
        let interval = it.interval.filter(|_| it.n.is_some());
        let interval = interval
            .map_or("-".into(), |[low, high]| format!("{} to {}", number(low), number(high)));
        vec![
            it.name.clone(),
            value,
            it.unit.clone(),
            it.bound.name().into(),
            interval,
            optional(it.baseline),
            optional(it.unprotected),
        ]
    };
    table(
        &["metric", "value", "unit", "bound", "95% interval", "guessing", "unprotected"],
        audit.metrics.iter().map(row),
    )
}

pub fn introduction(audit: &Audit) -> String {
    format!(
        "{} records were protected under fresh keys, and attacked as by someone who has opened the \
         storage. No attacker passes an upper bound. A lower bound is what an attack achieved, and \
         a better one may do more.",
        audit.members
    )
}

pub fn text(settings: &Settings, tuning: Option<&Tuning>, audit: Option<&Audit>) -> String {
    let wrapped = |text: &str| textwrap::fill(text, 96) + "\n";
    let mut parts = Vec::new();
    if let Some(tuning) = tuning {
        parts.extend([aligned(&curve(tuning)), wrapped(&tuning.verdict)]);
    }
    if let Some(audit) = audit {
        let settings = format!("Settings: {}\n", serde_json::json!(settings));
        parts.extend([settings, wrapped(&introduction(audit)), aligned(&metrics(audit))]);
    }
    parts.join("\n")
}
