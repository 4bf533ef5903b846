//! The leakage report in plain words: each attacker, and what they get.

use super::{DifferentialPrivacy, Facts, Guarantee};
use crate::model::{Kind, Metric, Mode, Neighbours, Noise, Settings, ShingleUnit, Source};
use crate::privacy::Mechanism;

/// Past this, the odds between neighbours may move by over 50 to 1.
const WEAK_EPSILON: f64 = 4.0;

pub fn neighbours(settings: &Settings, noise: Noise) -> String {
    const NORMALISED: &str = "counted after Unicode normalisation and case folding";
    match (noise.neighbours, settings.kind()) {
        (Neighbours::Vectors { radius, .. }, Kind::Vector { metric: Metric::Cosine, .. }) => {
            let cosine = (1.0 - radius * radius / 2.0).max(-1.0);
            format!(
                "two vectors within L2 distance {radius} once scaled to length 1 (cosine \
                 {cosine:.4} or more)"
            )
        }
        (Neighbours::Vectors { radius, .. }, _) => {
            format!("two vectors within L2 distance {radius}")
        }
        (Neighbours::Sets { protect, .. }, kind) => {
            let plural = if protect == 1 { "" } else { "s" };
            let (records, unit) = match kind {
                Kind::Set(set) => match &set.source {
                    Source::Text(shingle) if shingle.unit == ShingleUnit::Word => ("texts", "word"),
                    Source::Text(_) => ("texts", "character"),
                    Source::Fields(_) => ("records", "character"),
                    Source::Set => {
                        return format!(
                            "two sets that differ by {protect} element{plural} added or removed"
                        );
                    }
                },
                Kind::Vector { .. } => unreachable!("settings pair vectors with a radius"),
            };
            format!(
                "two {records} that differ by {protect} {unit}{plural} changed, added or \
                 removed, {NORMALISED}"
            )
        }
    }
}

pub fn write(
    settings: &Settings,
    mechanism: Option<Mechanism>,
    guarantee: &Guarantee,
    facts: &Facts,
) -> String {
    let querier = match settings.kind() {
        Kind::Vector { .. } => "A client that can query can rebuild any stored vector from scores.",
        Kind::Set(_) => "A client that can query can test guesses about any record's contents.",
    };
    if settings.mode() == Mode::None {
        return format!(
            "Nothing is protected. Anyone with a copy of the data folder reads every id, record \
             and payload, and so does the operator. {querier}"
        );
    }
    let mut sentences = vec![
        "A copy of the data folder, without the master key, shows the collection's name and \
         settings, the number and sizes of its rows, and when files changed."
            .to_string(),
    ];
    if facts.key_shares_device {
        sentences.push(
            "The key file is on the same device as the data, so whoever takes that disk has both."
                .into(),
        );
    }
    match (&guarantee.privacy, settings.noise().zip(mechanism)) {
        (Some(privacy), Some((noise, mechanism))) => {
            sentences.extend(noisy(privacy, noise, mechanism))
        }
        _ => sentences.push(format!(
            "The operator, and anyone with the master key, sees every id, record, payload and \
             query. {querier}"
        )),
    }
    sentences.join(" ")
}

fn noisy(privacy: &DifferentialPrivacy, noise: Noise, mechanism: Mechanism) -> Vec<String> {
    let DifferentialPrivacy { epsilon, delta, neighbours, .. } = privacy;
    let delta = if *delta > 0.0 { format!("with delta {delta:e} ") } else { String::new() };
    let releases = match noise.max_releases {
        1 => "the one write".to_string(),
        count => format!("all {count} writes"),
    };
    let mut sentences = vec![
        format!(
            "Someone with the key, a client that can query, and the operator after ingest see only \
             noisy sketches. Epsilon {} {delta}bounds how well they can tell apart \
             {neighbours}, over {releases} that an id may have.",
            (epsilon * 1000.0).ceil() / 1000.0
        ),
        "The noise hides such detail, not whose record it is or its topic: where search works, \
         re-identification works."
            .into(),
    ];
    let element_epsilon = match mechanism {
        Mechanism::Response(response) => response.epsilon_per_bin(),
        Mechanism::Gaussian(_) => 0.0,
    };
    if element_epsilon > WEAK_EPSILON {
        sentences.push(
            "At this epsilon the noise protects little: someone with the key can usually tell \
             whether a record holds a given element."
                .into(),
        );
    }
    let payloads = if noise.allow_payload { "payloads, " } else { "" };
    sentences.push(format!(
        "Epsilon does not cover ids, that a record exists, {payloads}queries, or the raw record \
         while the server ingests it. The same record stored under another id, in another \
         collection, or in this one recreated or restored, adds its own epsilon, and the server \
         cannot detect that."
    ));
    sentences
}
