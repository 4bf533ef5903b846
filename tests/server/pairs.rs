//! Every kind, mode and setting with every feature: each works, or is refused at once with a reason.

use serde_json::{Value, json};

use crate::support::matching::named;
use crate::support::{Client, OWNER_KEY, Reply, Server, content, ids, merged, settings};

const PROTECTIONS: [&str; 8] =
    ["none", "encrypted", "randomized", "block", "gaussian", "hash", "response", "laplace"];

/// A kind under a protection, with one more setting.
struct Case {
    name: String,
    kind: &'static str,
    metric: &'static str,
    protection: &'static str,
    option: &'static str,
    settings: Value,
}

fn options() -> [(&'static str, Value); 10] {
    [
        ("plain", json!({})),
        ("client", json!({"sketched_by": "client"})),
        ("owner", json!({"key_custody": "owner"})),
        ("signature", json!({"keep": "signature"})),
        ("textless", json!({"keep_text": false})),
        ("chars", json!({"shingle": {"unit": "char", "size": 4}})),
        ("hyperplane", json!({"buckets": "hyperplane"})),
        ("p_stable", json!({"buckets": "p_stable"})),
        ("compare", json!({"compare": {"epsilon": 2, "budget": 20}})),
        ("payloads", json!({"privacy": {"allow_payload": true}})),
    ]
}

/// Randomness cannot be seeded, so it is too faint to hide a copy or to make false matches likely.
fn privacy(kind: &str, protection: &str) -> Value {
    let noise = json!({"mode": "noise", "mechanism": protection, "epsilon": 2000});
    match (protection, kind) {
        ("none" | "encrypted", _) | ("randomized", "vector") => json!({"mode": protection}),
        ("randomized", _) => json!({"mode": "randomized", "theta": 0.25}),
        ("block", _) => json!({"mode": "randomized", "block": 4}),
        (_, "vector") => merged(noise, json!({"epsilon": 8, "radius": 0.001})),
        _ => noise,
    }
}

impl Case {
    fn is_vector(&self) -> bool {
        self.kind == "vector"
    }

    fn is_noisy(&self) -> bool {
        self.settings["privacy"]["mode"] == "noise"
    }

    fn is_valid(&self) -> bool {
        let protection_fits = match self.protection {
            "randomized" => !matches!(self.metric, "l2" | "dot"),
            "block" => self.metric == "cosine",
            "hash" => self.is_vector(),
            "response" | "laplace" => !self.is_vector(),
            _ => true,
        };
        let option_fits = match self.option {
            "owner" => self.protection != "none",
            "signature" => !self.is_vector(),
            "textless" | "chars" => self.kind == "text",
            "hyperplane" => self.is_vector() && self.protection != "hash",
            "p_stable" => self.is_vector(),
            "compare" => self.kind == "set" && self.has("elements"),
            "payloads" => self.is_noisy(),
            _ => true,
        };
        protection_fits && option_fits
    }

    /// Whether it has a feature. The others must be refused. Every case has the empty one.
    fn has(&self, feature: &str) -> bool {
        let keeps = matches!(self.protection, "none" | "encrypted") && self.option != "client";
        let pairs = self.is_vector() || !matches!(self.protection, "laplace" | "gaussian");
        match feature {
            "rewrites" => !self.is_noisy(),
            "payloads" => !self.is_noisy() || self.option == "payloads",
            "elements" => keeps && !self.is_vector() && self.option != "signature",
            "content" if self.kind == "text" => keeps && self.option != "textless",
            "content" => keeps && self.option != "signature",
            "raw content" => self.option != "client",
            "pairs" => pairs,
            "removal" => pairs && self.protection != "block",
            "recall" => self.is_vector(),
            _ => feature.is_empty(),
        }
    }

    /// The reply, if the case has all these features. If not, checks that it is a refusal.
    #[track_caller]
    fn allowed(&self, features: &[&str], reply: Reply) -> Option<Reply> {
        let context = format!("{} with {features:?}: {} {}", self.name, reply.status, reply.text);
        if features.iter().all(|feature| self.has(feature)) {
            assert!(reply.status < 300, "{context}");
            return Some(reply);
        }
        assert!(matches!(reply.status, 409 | 422), "not refused: {context}");
        assert!(reply.json()["detail"].as_str().is_some_and(|it| it.len() > 20), "{context}");
        None
    }

    /// Copies meet it, and unrelated content does not.
    fn threshold(&self) -> f64 {
        match self.metric {
            "cosine" => 0.97,
            "l2" => 0.2,
            "dot" => 3.8,
            _ => 0.75,
        }
    }

    /// Vectors have length 2, so that under `dot` too a copy scores best.
    fn content(&self, seed: u64) -> Value {
        if !self.is_vector() {
            return content(self.kind, seed);
        }
        let sign = |place: u64| if (place & (seed + 1)).count_ones() & 1 == 0 { 0.5 } else { -0.5 };
        json!({"vector": Vec::from_iter((0..16).map(sign))})
    }

    /// Items 0 to 3, of which 3 is a copy of 0, and a query for item 1.
    fn records(&self, server: &Server) -> (Vec<Value>, Value) {
        let mut items = Vec::from_iter((0..4).map(|n: u64| named(n, self.content(n % 3))));
        let mut query = self.content(1);
        if self.option == "client" {
            let command = format!("sketch {} - --secret-file secret", self.name);
            let sketched = server.run(&format!("{command} --queries"), &items[1..2]).lines();
            query = json!({"sketch": sketched[0]["sketch"]});
            items = server.run(&command, &items).lines();
        }
        if self.has("payloads") {
            items.iter_mut().enumerate().for_each(|(n, item)| item["payload"] = json!({"n": n}));
        }
        (items, query)
    }

    fn try_features(&self, server: &Server, client: &Client) {
        let (name, threshold) = (self.name.as_str(), self.threshold());
        let (collection, (items, query)) = (client.collection(name), self.records(server));
        let post = |needs: &[&str], route: &str, body: Value| {
            self.allowed(needs, collection.post(route, body))
        };
        let job = |needs: &[&str], route: &str, body: Value| {
            let reply = post(needs, route, merged(body, json!({"threshold": threshold})))?;
            Some(client.finished(reply.header("location")))
        };

        assert!(ids(&collection.query(query.clone())).is_empty(), "{name}");
        assert_eq!(collection.insert(items.clone())["inserted"], 4, "{name}");
        if let Some(reply) = post(&["rewrites"], "/items", json!({"items": [items[2]]})) {
            assert_eq!(reply.json()["replaced"], 1, "{name}");
        }
        self.allowed(&["payloads"], collection.send("PUT", "/items/1/payload", json!({"n": 1})));

        for (need, more) in [
            ("", json!({"threshold": threshold})),
            ("", json!({"k": 1, "exact": true})),
            ("recall", json!({"k": 1, "recall": 0.9})),
            ("elements", json!({"measure": "containment", "threshold": 0.9})),
            ("payloads", json!({"filter": {"field": "n", "eq": 1}})),
        ] {
            if let Some(reply) = post(&[need], "/query", merged(query.clone(), more.clone())) {
                assert_eq!(ids(&reply.json()), ["1"], "{name} {more}");
            }
        }
        if let Some(reply) = post(&["pairs"], "/query", json!({"id": "0", "k": 1})) {
            assert_eq!(ids(&reply.json()), ["3"], "{name}");
        }
        for (need, side) in [("content", json!({"id": "0"})), ("raw content", self.content(0))] {
            if let Some(reply) = post(&[need], "/explain", json!({"a": side, "b": side})) {
                let reply = reply.json();
                let score = reply.get("jaccard").unwrap_or(&reply["score"]).as_f64().unwrap();
                assert_eq!(score <= threshold, self.metric == "l2", "{name} {reply}");
            }
        }
        assert_eq!(collection.get("/leakage").ok()["mode"], self.settings["privacy"]["mode"]);

        let other = format!("{name}-other");
        let like = merged(self.settings.clone(), json!({"sketch_like": name}));
        let like = client.create(&other, like);
        let screened = json!({"items": [items[0], items[3]], "unless_similar": threshold});
        if let Some(reply) = self.allowed(&["removal"], like.post("/items", screened)) {
            assert_eq!(ids(&reply.json()["duplicates"]), ["3"], "{name}");
        } else {
            like.insert([items[0].clone()]);
        }
        if let Some(link) = job(&["pairs"], "/link", json!({"with": other, "one_to_one": false})) {
            assert_eq!(link.sorted_pairs("other_id"), [("0", "0"), ("3", "0")], "{name}");
        }
        if let Some(clustering) = job(&["pairs"], "/cluster", json!({})) {
            assert_eq!(clustering.result["clusters"], 3, "{name}");
        }
        for (need, request, row) in [
            ("elements", json!({"keep": "largest", "grouping": "connected"}), ("3", "0")),
            ("payloads", json!({"keep": "field_max", "keep_field": "n"}), ("0", "3")),
            ("removal", json!({"apply": true}), ("3", "0")),
        ] {
            if let Some(dedup) = job(&["pairs", need], "/dedup", request) {
                assert_eq!(dedup.pairs("duplicate_of"), [row], "{name} {need}");
            }
        }

        like.send("DELETE", "", "").ok();
        like.restore(&collection.snapshot()).expect(201);
        assert_eq!(like.count(), if self.has("removal") { 3 } else { 4 }, "{name}");
        assert_eq!(ids(&like.query(merged(query, json!({"k": 1})))), ["1"], "{name}");
    }
}

fn cross(kind: &'static str, metric: &'static str) {
    let server = Server::new();
    server.setup.keygen("secret");
    let owner = server.with_header(OWNER_KEY, &server.setup.keygen("owner"));
    let measured = if kind == "vector" { json!({"metric": metric}) } else { json!({}) };
    let shape = merged(settings(kind, "none"), measured);
    for protection in PROTECTIONS {
        for (option, more) in options() {
            let name = format!("{kind}-{metric}-{protection}-{option}");
            let protected = merged(shape.clone(), json!({"privacy": privacy(kind, protection)}));
            let settings = merged(protected, more);
            let case = Case { name, kind, metric, protection, option, settings };
            let client: &Client = if option == "owner" { &owner } else { &server };
            let reply = client.collection(&case.name).send("PUT", "", &case.settings);
            assert_eq!(reply.status == 201, case.is_valid(), "{}: {}", case.name, reply.text);
            if case.is_valid() {
                case.try_features(&server, client);
            } else {
                assert!(reply.problem(422, "invalid")["field"].is_string(), "{}", case.name);
            }
        }
    }
}

#[test]
fn each_feature_of_vectors_works_or_is_refused_at_once() {
    ["cosine", "l2", "dot"].into_iter().for_each(|metric| cross("vector", metric));
}

#[test]
fn each_feature_of_sets_text_and_fields_works_or_is_refused_at_once() {
    ["set", "text", "fields"].into_iter().for_each(|kind| cross(kind, "jaccard"));
}
