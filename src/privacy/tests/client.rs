//! The published test vectors of client sketches, `tests/fixtures/client-sketches.json`.
//!
//! `NEARVEIL_WRITE_FIXTURE=1` rewrites them. Once a format is released, they must not change.

use serde_json::{Value, json};

use super::settings;
use crate::api::{self, QueryRequest};
use crate::crypto::Key;
use crate::kernel::tests::at_every_level;
use crate::model::Subject;
use crate::privacy::ClientSketcher;

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/client-sketches.json");

/// Every kind in every mode and under every mechanism, each without its sketch.
fn cases() -> Vec<Value> {
    let vector = json!({"vector": [0.5, -1.25, 3.0, 0.0, 0.1, -7.0]});
    let long = Vec::from_iter((0..150).map(|at| f64::from(at * 37 % 101 - 50) / 8.0));
    let text = json!({"text": "Zoë was seen on Tuesday, with a COUGH; Straße 12, 東京. No fever."});
    let shapes = [
        (json!({"kind": "vector", "dim": 6}), vector.clone()),
        (json!({"kind": "set"}), json!({"set": ["apple", "pear", "Pear", "17", "café", "apple"]})),
        (json!({"kind": "text"}), text.clone()),
        (
            json!({"kind": "fields", "fields": ["given_name", "surname"]}),
            json!({"fields": {"given_name": "Zoë", "surname": "O'Neill"}}),
        ),
    ];
    let mut cases = Vec::new();
    let mut add = |mut spec: Value, privacy: Value, content: &Value| {
        if spec["kind"] != "vector"
            && ["randomized", "noise"].iter().any(|it| privacy["mode"] == *it)
        {
            spec["typical_size"] = 8.into();
        }
        (spec["privacy"], spec["sketched_by"]) = (privacy, "client".into());
        let secret = hex::encode(Vec::from_iter(0..32u8));
        cases.push(json!({"secret": secret, "settings": spec, "content": content}));
    };
    for (shape, content) in shapes {
        let mut modes =
            Vec::from(["none", "encrypted", "randomized"].map(|it| json!({"mode": it})));
        let noise =
            |name: &str, epsilon| json!({"mode": "noise", "mechanism": name, "epsilon": epsilon});
        if shape["kind"] == "vector" {
            modes.push(json!({"mode": "randomized", "block": 3}));
            for mut privacy in [noise("gaussian", 8), noise("hash", 8)] {
                privacy["radius"] = 0.1.into();
                modes.push(privacy);
            }
        } else {
            modes.extend([2, 4, 80].map(|epsilon| noise("response", epsilon)));
            modes.extend([noise("laplace", 8), noise("gaussian", 8)]);
        }
        modes.into_iter().for_each(|privacy| add(shape.clone(), privacy, &content));
    }
    let words = Vec::from_iter((0..120).map(|at| format!("word{at}")));
    for (shape, content) in [
        (json!({"kind": "vector", "dim": 6, "metric": "l2"}), vector.clone()),
        (json!({"kind": "vector", "dim": 6, "metric": "dot"}), vector),
        (json!({"kind": "vector", "dim": 150}), json!({"vector": long})),
        (json!({"kind": "text", "shingle": {"unit": "char", "size": 3}}), text),
        (json!({"kind": "text"}), json!({"text": words.join(" ")})),
    ] {
        add(shape, json!({"mode": "encrypted"}), &content);
    }
    cases
}

fn query_sketch(case: &Value) -> String {
    let secret = Key::from_hex(case["secret"].as_str().unwrap().as_bytes()).unwrap();
    let sketcher = ClientSketcher::new(&settings(case["settings"].clone()), &secret).unwrap();
    let text = case["content"].to_string();
    let query = api::parse::<QueryRequest>(text.as_bytes()).unwrap().into_query().unwrap();
    let Subject::Content(content) = query.subject else { panic!("a case has content") };
    api::encode_bytes(&sketcher.query(&content).unwrap())
}

fn write() {
    let entry = |case: &Value| {
        let fields = ["secret", "settings", "content"].map(|it| format!("\"{it}\": {}", case[it]));
        let (fields, sketch) = (fields.join(",\n    "), query_sketch(case));
        format!("  {{\n    {fields},\n    \"query_sketch\": \"{sketch}\"\n  }}")
    };
    let entries = Vec::from_iter(cases().iter().map(entry)).join(",\n");
    std::fs::write(PATH, format!("[\n{entries}\n]\n")).unwrap();
}

#[test]
fn the_published_sketches_are_made_at_every_level() {
    if std::env::var("NEARVEIL_WRITE_FIXTURE").is_ok_and(|value| value == "1") {
        write();
    }
    let published: Vec<Value> = serde_json::from_slice(&std::fs::read(PATH).unwrap()).unwrap();
    assert_eq!(published.len(), cases().len());
    at_every_level(|| {
        for case in &published {
            assert_eq!(query_sketch(case), case["query_sketch"], "{}", case["settings"]);
        }
    });
}
