//! Why two records match.

use serde_json::{Value, json};

use crate::support::{
    Collection, KINDS, MODES, Server, client_settings, content, is_lossy, item, list, merged,
    scores, settings,
};

fn explain(collection: &Collection, a: Value, b: Value) -> Value {
    collection.post("/explain", json!({"a": a, "b": b})).ok()
}

fn listed(elements: &[&str]) -> Value {
    json!({"count": elements.len(), "elements": elements})
}

/// The whole reply is compared, and each collection has its own key, so it holds no hash.
#[test]
fn two_texts_get_the_same_explanation_in_every_mode() {
    let server = Server::new();
    for mode in MODES {
        let pairs = json!({"shingle": {"unit": "word", "size": 2}});
        let texts = server.create(mode, merged(settings("text", mode), pairs));
        let (a, b) = ("The cat, the CAT sat on Straße", "on strasse the cat");
        let expected = json!({
            "a": listed(&["the cat", "cat the", "cat sat", "sat on", "on strasse"]),
            "b": listed(&["on strasse", "strasse the", "the cat"]),
            "shared": listed(&["the cat", "on strasse"]),
            "only_a": listed(&["cat the", "cat sat", "sat on"]),
            "only_b": listed(&["strasse the"]),
            "jaccard": 0.33333334, "containment_a_in_b": 0.4, "containment_b_in_a": 0.6666667,
        });
        assert_eq!(explain(&texts, json!({"text": a}), json!({"text": b})), expected);
        assert_eq!(texts.count(), 0);
    }
}

#[test]
fn one_record_shows_its_elements() {
    let server = Server::new();
    for (kind, content, elements) in [
        ("set", json!(["b ", 17, "B", "b "]), &["b ", "17", "B"][..]),
        ("fields", json!({"name": "Jo", "street": "J"}), &[" j", "jo", "o ", "j "]),
    ] {
        let collection = server.create(kind, settings(kind, "encrypted"));
        let reply = collection.post("/explain", json!({"a": {kind: content}})).ok();
        assert_eq!(reply, json!({"a": listed(elements)}));
    }
}

#[test]
fn stored_items_score_as_in_a_query_and_need_their_content() {
    let server = Server::new();
    for (kind, mode) in KINDS.into_iter().flat_map(|kind| MODES.map(|mode| (kind, mode))) {
        let collection = server.create(&format!("{kind}-{mode}"), settings(kind, mode));
        collection.insert([item(kind, 1), item(kind, 2)]);
        if is_lossy(mode) {
            let request = json!({"a": content(kind, 1), "b": {"id": 2}});
            assert!(collection.post("/explain", request).invalid("b.id").contains("no content"));
            continue;
        }
        let reply = explain(&collection, json!({"id": 1}), json!({"id": 2}));
        assert_eq!(reply, explain(&collection, content(kind, 1), content(kind, 2)));
        let found = collection.query(json!({"id": 1, "exact": true, "threshold": 0}));
        let score = reply[if kind == "vector" { "score" } else { "jaccard" }].as_f64().unwrap();
        assert_eq!(scores(&found), Vec::from_iter((score >= 0.0).then_some(score)), "{kind}");
        collection.post("/explain", json!({"a": {"id": 3}})).problem(404, "item_not_found");
    }
}

#[test]
fn vectors_get_their_score_without_noise() {
    let server = Server::new();
    for (metric, score) in [("cosine", 0.8), ("dot", 16.0), ("l2", 3.0)] {
        let loud = json!({"dim": 2, "metric": metric, "privacy": {"radius": 1}});
        let points = server.create(metric, merged(settings("vector", "noise"), loud));
        let reply = explain(&points, json!({"vector": [0, 4]}), json!({"vector": [3, 4]}));
        assert_eq!(reply, json!({"score": score}));
        points.post("/explain", json!({"a": {"vector": [0, 4]}})).invalid("b");
    }
}

#[test]
fn long_lists_are_cut_and_still_counted() {
    let server = Server::new();
    let sets = server.create("sets", settings("set", "none"));
    let [a, b] = [0..3000, 1500..6000].map(|range| json!({"set": Vec::from_iter(range)}));
    let reply = explain(&sets, a, b);
    assert_eq!((&reply["shared"]["count"], &reply["jaccard"]), (&json!(1500), &json!(0.25)));
    let shown = list(&reply["shared"]["elements"]);
    assert_eq!((shown.len(), &shown[999]), (1000, &json!("2499")));
}

#[test]
fn what_cannot_be_explained_is_refused() {
    let server = Server::new();
    let texts =
        server.create("texts", merged(settings("text", "none"), json!({"keep_text": false})));
    texts.insert([item("text", 1)]);
    for (request, field) in [
        (json!({"a": {"id": 1}}), "a.id"),
        (json!({"a": {}}), "a"),
        (json!({"a": {"text": "x", "id": 1}}), "a.id"),
        (json!({"a": {"text": "x"}, "b": {"text": "!"}}), "b.text"),
        (json!({"a": {"set": ["x"]}}), "a.set"),
        (json!({"a": {"text": "x".repeat((1 << 20) + 1)}}), "a"),
    ] {
        texts.post("/explain", request).invalid(field);
    }
    let sketched = server.create("sketched", client_settings("text", "encrypted"));
    let detail = sketched.post("/explain", json!({"a": {"text": "x"}})).invalid("");
    assert!(detail.contains("sketched by the client"));
}
