//! The leakage report in plain words: each attacker, and what they get.

use super::{DifferentialPrivacy, Facts, Guarantee};
use crate::model::{
    Kind, Metric, Mode, Neighbours, Noise, Privacy, Randomizing, Settings, ShingleUnit, Source,
};
use crate::privacy::{Mechanism, SymbolMechanism};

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
    let mut sentences = vec![thief(settings, facts)];
    match (&guarantee.privacy, settings.noise().zip(mechanism)) {
        (Some(privacy), Some((noise, mechanism))) => {
            sentences.extend(noisy(privacy, noise, mechanism, settings))
        }
        _ => sentences.extend([operator(settings), querier(settings)]),
    }
    if let Privacy::Randomized(randomizing) = settings.privacy() {
        sentences.push(randomized(randomizing));
    }
    if settings.is_sketched_by_client() {
        sentences.push(client(settings));
    }
    sentences.extend(settings.spec().compare.map(|compare| {
        format!(
            "A client that can only compare learns which ids exist, and a noisy similarity to each \
             item at most {} times, at epsilon {} each.",
            compare.most(),
            compare.epsilon
        )
    }));
    sentences.join(" ")
}

fn thief(settings: &Settings, facts: &Facts) -> String {
    if settings.mode() == Mode::None {
        return match settings.is_sketched_by_client() {
            true => "Nothing is encrypted. Anyone with a copy of the data folder reads every id, sketch and payload.",
            false => "Nothing is protected. Anyone with a copy of the data folder reads every id, record and payload.",
        }
        .into();
    }
    let (key, custody) = match (settings.has_owner_key(), facts.key_shares_device) {
        (true, _) => (
            "owner's",
            " The server never stores that key, but sees it in each request and holds it in memory until it restarts.",
        ),
        (false, true) => (
            "master",
            " The key file is on the same device as the data, so whoever takes that disk has both.",
        ),
        (false, false) => ("master", ""),
    };
    format!(
        "A copy of the data folder, without the {key} key, shows the collection's name and \
         settings, the number and sizes of its rows, and when files changed.{custody}"
    )
}

fn operator(settings: &Settings) -> String {
    match (settings.is_sketched_by_client(), settings.mode()) {
        (true, _) => "The operator sees every id, sketch and payload.",
        (false, Mode::None) => "So does the operator.",
        (false, Mode::Randomized) => {
            "The operator sees every id, payload and query, and each record as it arrives."
        }
        (false, _) => {
            "The operator, and anyone with the key, sees every id, record, payload and query."
        }
    }
    .into()
}

fn querier(settings: &Settings) -> String {
    let who = if settings.is_sketched_by_client() {
        "can query, and has the secret,"
    } else {
        "can query"
    };
    match settings.kind() {
        Kind::Vector { .. } => {
            format!("A client that {who} can rebuild any stored vector from scores.")
        }
        Kind::Set(_) => {
            format!("A client that {who} can test guesses about any record's contents.")
        }
    }
}

fn randomized(randomizing: Randomizing) -> String {
    let attack = match randomizing {
        Randomizing::Sets { .. } => {
            "Every slot holds a token of a real element, so whoever has the hash key recovers many \
             of a record's elements by testing guesses, and learns its rough size."
        }
        Randomizing::Vectors { block: None } => {
            "It keeps every cosine, and whoever has the hash key undoes it. So does anyone who \
             knows as many records, with their sketches, as there are dimensions; fewer may do."
        }
        Randomizing::Vectors { block: Some(_) } => {
            "It hides only the length of each block. Whoever has the hash key undoes the rotation, \
             and one known record with its sketch can reveal it."
        }
    };
    format!("The randomizing gives no formal guarantee. {attack}")
}

fn client(settings: &Settings) -> String {
    let attack = match settings.kind() {
        Kind::Vector { .. } => {
            "With as many known records as there are dimensions it can undo the rotation."
        }
        Kind::Set(_) => {
            "With known records, or from how often tokens occur, it can decode common elements."
        }
    };
    format!(
        "The server gets sketches, and never a record or the secret. It learns which items and \
         queries resemble each other, and when a query is repeated. {attack} It cannot check that \
         a client applied the mode."
    )
}

fn noisy(
    privacy: &DifferentialPrivacy,
    noise: Noise,
    mechanism: Mechanism,
    settings: &Settings,
) -> Vec<String> {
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
        Mechanism::Symbols(SymbolMechanism::Response(response)) => response.epsilon_per_bin(),
        _ => 0.0,
    };
    if element_epsilon > WEAK_EPSILON {
        sentences.push(
            "At this epsilon the noise protects little: someone with the key can usually tell \
             whether a record holds a given element."
                .into(),
        );
    }
    let payloads = if noise.allow_payload { "payloads, " } else { "" };
    let arriving = match settings.is_sketched_by_client() {
        true => "a record that a client sketches twice",
        false => "the raw record while the server ingests it",
    };
    sentences.push(format!(
        "Epsilon does not cover ids, that a record exists, {payloads}queries, or {arriving}. The \
         same record stored under another id, in another collection, or in this one recreated or \
         restored, adds its own epsilon, and the server cannot detect that."
    ));
    sentences
}
