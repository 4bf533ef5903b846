//! Runs dedup, link and cluster jobs, and scores pairs the slow way.

use std::collections::BTreeSet;

use rand::RngExt;
use serde_json::{Value, json};

use super::{Client, Collection, Server, client_settings, list, merged, random, settings};

pub struct Finished {
    pub path: String,
    pub result: Value,
    pub rows: Vec<Value>,
}

impl Finished {
    /// Each row's id, and its field of that name.
    pub fn pairs(&self, field: &str) -> Vec<(&str, &str)> {
        let text = |row, field| Value::as_str(Value::get(row, field).unwrap()).unwrap();
        self.rows.iter().map(|row| (text(row, "id"), text(row, field))).collect()
    }

    pub fn sorted_pairs(&self, field: &str) -> Vec<(&str, &str)> {
        let mut pairs = self.pairs(field);
        pairs.sort();
        pairs
    }

    pub fn mentions(&self, id: &str) -> bool {
        json!([self.result, self.rows]).to_string().contains(id)
    }
}

impl Client {
    #[track_caller]
    pub fn finished(&self, path: &str) -> Finished {
        let result = self.result_of(path);
        let reply = self.get(&format!("{path}/rows")).expect(200);
        assert_eq!(reply.header("content-type"), "application/x-ndjson");
        let rows = reply.text.lines().map(|line| line.parse().unwrap()).collect();
        Finished { path: path.into(), result, rows }
    }
}

impl Collection {
    /// Runs a `dedup`, `link` or `cluster` that must succeed.
    #[track_caller]
    pub fn job(&self, kind: &str, request: Value) -> Finished {
        let reply = self.post(&format!("/{kind}"), request).expect(202);
        assert_eq!(reply.json()["kind"], kind);
        self.client.finished(reply.header("location"))
    }
}

impl Server {
    /// A collection of these items. A client sketches them under the key file `secret`.
    pub fn filled(&self, name: &str, settings: Value, items: &[Value]) -> Collection {
        let is_by_client = settings["sketched_by"] == "client";
        let collection = self.create(name, settings);
        if is_by_client {
            let command = format!("sketch {name} - --secret-file secret");
            collection.insert(self.run(&command, items).lines());
        } else {
            collection.insert(items.to_vec());
        }
        collection
    }
}

/// A name and settings for every kind and mode, sketched by the server and by the client.
pub fn every_setting() -> impl Iterator<Item = (String, &'static str, Value)> {
    let pairs = super::KINDS.into_iter().flat_map(|kind| super::MODES.map(|mode| (kind, mode)));
    pairs.flat_map(|(kind, mode)| {
        [
            (format!("{kind}-{mode}"), kind, settings(kind, mode)),
            (format!("{kind}-{mode}-client"), kind, client_settings(kind, mode)),
        ]
    })
}

/// A threshold that copies of `content` pass in every mode, and unrelated content does not.
pub fn copy_threshold(kind: &str) -> f64 {
    if kind == "vector" { 0.97 } else { 0.6 }
}

pub fn named(id: impl ToString, content: Value) -> Value {
    merged(content, json!({"id": id.to_string()}))
}

/// The set of `count` numbers from `first`.
pub fn run_of(id: &str, first: u32, count: u32) -> Value {
    json!({"id": id, "set": Vec::from_iter(first..first + count)})
}

/// Sets or vectors of 16 dimensions, each a few changes from one of `count / 4` originals. Their
/// ids are their places.
pub fn families(kind: &str, count: usize, seed: u64) -> Vec<Value> {
    let dice = &mut random(seed);
    let member = |id| {
        let original = &mut random(dice.random_range(0..count as u64 / 4));
        let change = dice.random_range(0.0..0.3);
        let content = if kind == "set" {
            let element = |_| {
                let usual = original.random::<u32>();
                if dice.random_bool(change) { dice.random() } else { usual }
            };
            Value::from_iter((0..20).map(element))
        } else {
            let coordinate =
                |_| original.random_range(-1.0..1.0) + 2.0 * change * dice.random_range(-1.0..1.0);
            Value::from_iter((0..16).map(coordinate))
        };
        named(id, json!({kind: content}))
    };
    (0..count).map(member).collect()
}

/// The score of each of `these` with each of `those`. Distances are negated, so more is better.
pub fn likeness(metric: &str, these: &[Value], those: &[Value]) -> Vec<Vec<f64>> {
    let numbers = |item: &Value| {
        let content = list(item.get("set").unwrap_or(&item["vector"]));
        Vec::from_iter(content.iter().map(|it| it.as_f64().unwrap()))
    };
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let score = |a: &[f64], b: &[f64]| match metric {
        "jaccard" => {
            let all = BTreeSet::from_iter(a.iter().chain(b).map(|it| it.to_bits())).len();
            (a.len() + b.len() - all) as f64 / all as f64
        }
        "cosine" => dot(a, b) / (dot(a, a) * dot(b, b)).sqrt(),
        "dot" => dot(a, b),
        _ => -(dot(a, a) + dot(b, b) - 2.0 * dot(a, b)).max(0.0).sqrt(),
    };
    let those = Vec::from_iter(those.iter().map(numbers));
    these.iter().map(numbers).map(|a| those.iter().map(|b| score(&a, b)).collect()).collect()
}

/// The kind and the settings of a collection that scores exactly by this metric.
pub fn exact_settings(metric: &str) -> (&'static str, Value) {
    match metric {
        "jaccard" => ("set", settings("set", "encrypted")),
        _ => ("vector", merged(settings("vector", "encrypted"), json!({"metric": metric}))),
    }
}

/// A row's id, or another of its fields, as a place among [`families`].
pub fn place(row: &Value, field: &str) -> usize {
    row[field].as_str().unwrap().parse().unwrap()
}

/// Checks a reported score against [`likeness`].
#[track_caller]
pub fn assert_scores(row: &Value, likeness: f64) {
    let score = row["score"].as_f64().unwrap();
    assert!((score.abs() - likeness.abs()).abs() < 1e-3, "{row} should score {likeness}");
}
