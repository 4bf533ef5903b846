//! What the targets share. An input is mostly changes to something valid, so that the fuzzer gets
//! past the first check.

use nearveil::crypto::Key;
use nearveil::matching::{self, Corpus, Cut, Grouping, Linkage, Rule};
use nearveil::model::{Content, Id, Kind, Payload, Record, Settings, Source, Unhurried};
use nearveil::privacy::{Guard, Release};
use serde_json::{Value, json};

pub fn key() -> Key {
    Key::from_bytes(&[7; 32]).unwrap()
}

/// Each kind, in each mode that has its own sketch.
pub fn every_setting(sketched_by: &str) -> Vec<(Settings, Guard)> {
    let none = json!({"mode": "none"});
    let noisy = |mechanism: &str| json!({"mode": "noise", "epsilon": 8, "mechanism": mechanism});
    let vector = |metric: &str, privacy: Value| json!({"kind": "vector", "dim": 4, "metric": metric, "privacy": privacy});
    let specs = [
        vector("cosine", none.clone()),
        vector("l2", none.clone()),
        vector("dot", none.clone()),
        json!({"kind": "set", "privacy": none}),
        json!({"kind": "text", "shingle": {"unit": "word", "size": 2}, "privacy": none}),
        json!({"kind": "text", "shingle": {"unit": "char", "size": 3}, "privacy": none}),
        json!({"kind": "fields", "fields": ["a", "b"], "privacy": none}),
        vector("cosine", json!({"mode": "randomized", "block": 2})),
        vector("cosine", json!({"mode": "noise", "epsilon": 8, "radius": 0.1})),
        json!({"kind": "set", "privacy": {"mode": "randomized"}}),
        json!({"kind": "text", "typical_size": 4, "privacy": noisy("response")}),
        json!({"kind": "set", "typical_size": 4, "privacy": noisy("laplace")}),
    ];
    let with_guard = |mut spec: Value| {
        spec["sketched_by"] = sketched_by.into();
        let settings: Settings = serde_json::from_value(spec).unwrap();
        let guard = Guard::new(&settings, &key()).unwrap();
        (settings, guard)
    };
    specs.map(with_guard).into()
}

/// `text` as content of the settings' kind. Vectors are all the same.
pub fn content<'a>(settings: &Settings, text: &'a str) -> Content<'a> {
    match settings.kind() {
        Kind::Vector { .. } => Content::Vector(vec![1.0, 2.0, 3.0, 4.0].into()),
        Kind::Set(set) => match set.source {
            Source::Set => Content::Set(text.split(' ').map(Into::into).collect()),
            Source::Text(_) => Content::Text(text.into()),
            Source::Fields(_) => {
                let names = ["a", "b"].map(Into::into).into_iter();
                Content::Fields(names.zip(text.splitn(2, '|').map(Into::into)).collect())
            }
        },
    }
}

pub fn record(id: usize, content: Content, payload: Option<Value>) -> Record {
    let payload = payload.map(|it| Payload::new(&it.to_string()).unwrap());
    Record { id: Id::new(&id.to_string()).unwrap(), content, payload }
}

/// `valid`, with every four bytes of `edits` overwriting, inserting or cutting at some place.
pub fn edited(valid: &[u8], edits: &[u8]) -> Vec<u8> {
    let mut bytes = valid.to_vec();
    for &[how, low, high, byte] in edits.as_chunks().0 {
        let at = usize::from(u16::from_le_bytes([low, high])) % (bytes.len() + 1);
        match (how % 8, at < bytes.len()) {
            (0, _) | (_, false) => bytes.insert(at, byte),
            (1, _) => _ = bytes.remove(at),
            (2, _) => bytes[at..].iter_mut().take(how.into()).for_each(|it| *it = byte),
            _ => bytes[at] = byte,
        }
    }
    bytes
}

/// Whatever a guard accepts must be fit to index and to score.
pub fn search_among(settings: &Settings, guard: &Guard, releases: [&Release; 2]) {
    let mut corpus = Corpus::new(settings, guard);
    [0, 1, 0].iter().for_each(|&at| corpus.push(releases[at].sketch()));
    let order = [0, 1, 2];
    let clustering =
        matching::cluster(&corpus, &order, Linkage::Average, Cut::Clusters(1), &Unhurried);
    assert!(clustering.unwrap().dendrogram.iter().all(|merge| merge.score.is_finite()));
    let rule = Rule { threshold: 1.0, grouping: Grouping::Kept };
    matching::dedup(corpus, &order, rule, &Unhurried).unwrap();
}
