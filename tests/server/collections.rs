//! Creating, describing and dropping collections.

use serde_json::json;

use crate::support::{KINDS, MODES, Server, files_under, item, list, merged, settings};

#[test]
fn creation_is_idempotent_and_settings_are_fixed() {
    let server = Server::new();
    let plain = json!({"kind": "vector", "dim": 3, "privacy": {"mode": "none"}});
    let collection = server.create("a-Z_9", plain.clone());
    collection.send("PUT", "", &plain).expect(200);
    collection.send("PUT", "", merged(plain.clone(), json!({"metric": "cosine"}))).expect(200);
    for change in [json!({"dim": 4}), json!({"privacy": {"mode": "encrypted"}})] {
        collection.send("PUT", "", merged(plain.clone(), change)).problem(409, "settings_conflict");
    }
    let state = json!({"name": "a-Z_9", "count": 0, "index": {"state": "ready"}});
    let defaults = json!({"metric": "cosine", "buckets": "learned", "sketched_by": "server"});
    let described = collection.get("").ok();
    let state = merged(state, json!({"instance": described["instance"].as_str().unwrap()}));
    assert_eq!(described, merged(merged(plain, defaults), state));
}

#[test]
fn every_kind_and_mode_is_listed_and_survives_a_restart() {
    let mut server = Server::new();
    assert_eq!(server.get("/v1/collections").ok(), json!({"collections": []}));
    for kind in KINDS {
        for mode in MODES {
            server.create(&format!("{kind}-{mode}"), settings(kind, mode)).insert([item(kind, 1)]);
        }
    }
    let before = server.get("/v1/collections").ok();
    let collections = list(&before["collections"]);
    assert_eq!(collections.len(), KINDS.len() * MODES.len());
    assert!(collections.is_sorted_by_key(|collection| collection["name"].as_str()));
    assert!(collections.iter().all(|collection| collection["count"] == 1));
    server.restart();
    assert_eq!(server.get("/v1/collections").ok(), before);
}

#[test]
fn a_dropped_collection_leaves_no_files_and_frees_its_name() {
    let mut server = Server::new();
    let files = files_under(&server.setup.data_dir());
    let collection = server.create("c", settings("set", "encrypted"));
    collection.insert([item("set", 1)]);
    assert_eq!(collection.send("DELETE", "", "").ok(), json!({"deleted": 1}));
    assert_eq!(files_under(&server.setup.data_dir()), files);
    server.crash_and_restart();
    collection.get("").problem(404, "collection_not_found");
    collection.send("DELETE", "", "").problem(404, "collection_not_found");
    assert_eq!(server.create("c", settings("text", "none")).count(), 0);
}

#[test]
fn bad_names_are_refused() {
    let server = Server::new();
    for name in ["a.b", "a%20b", "a%2Fb", "caf%C3%A9", &"x".repeat(65)] {
        server.collection(name).send("PUT", "", settings("set", "none")).invalid("name");
    }
    server.create(&"x".repeat(64), settings("set", "none"));
}

#[test]
fn bad_and_unused_settings_are_refused_by_name() {
    let server = Server::new();
    for (kind, mode, change, field) in [
        ("vector", "none", json!({"kind": "image"}), "kind"),
        ("vector", "none", json!({"dim": null}), "dim"),
        ("vector", "none", json!({"dim": 0}), "dim"),
        ("vector", "none", json!({"dim": 8193}), "dim"),
        ("vector", "none", json!({"dim": -1}), "dim"),
        ("vector", "none", json!({"metric": "jaccard"}), "metric"),
        ("vector", "none", json!({"threshold": 0.5}), "threshold"),
        ("vector", "none", json!({"probes": 8}), "probes"),
        ("vector", "none", json!({"privacy": {"mode": "secret"}}), "privacy.mode"),
        ("vector", "encrypted", json!({"privacy": {"epsilon": 1}}), "privacy.epsilon"),
        ("vector", "noise", json!({"privacy": {"radius": null}}), "privacy.radius"),
        ("vector", "noise", json!({"privacy": {"delta": 0}}), "privacy.delta"),
        ("vector", "noise", json!({"privacy": {"protect": 2}}), "privacy.protect"),
        ("set", "none", json!({"dim": 3}), "dim"),
        ("set", "none", json!({"threshold": 0}), "threshold"),
        ("set", "none", json!({"threshold": 1.1}), "threshold"),
        ("set", "none", json!({"shingle": {"size": 2}}), "shingle"),
        ("set", "none", json!({"typical_size": 9}), "typical_size"),
        ("set", "noise", json!({"privacy": {"epsilon": null}}), "privacy.epsilon"),
        ("set", "noise", json!({"privacy": {"epsilon": 0}}), "privacy.epsilon"),
        ("set", "noise", json!({"privacy": {"radius": 1}}), "privacy.radius"),
        ("set", "noise", json!({"privacy": {"max_releases": 0}}), "privacy.max_releases"),
        ("set", "noise", json!({"keep": "exact"}), "keep"),
        ("text", "noise", json!({"keep_text": true}), "keep_text"),
        ("text", "none", json!({"shingle": {"size": 0}}), "shingle.size"),
        ("text", "none", json!({"shingle": {"unit": "line"}}), "shingle.unit"),
        ("fields", "none", json!({"fields": []}), "fields"),
        ("fields", "none", json!({"fields": ["a", "a"]}), "fields"),
        ("vector", "none", json!({"tables": 4}), "tables"),
        ("vector", "none", json!({"hashes": 4}), "hashes"),
        ("vector", "none", json!({"buckets": "hyperplane", "width": 1}), "width"),
        ("vector", "none", json!({"buckets": "hyperplane", "tables": 65}), "tables"),
        ("vector", "none", json!({"buckets": "p_stable", "hashes": 0}), "hashes"),
        ("vector", "none", json!({"buckets": "p_stable", "width": 0}), "width"),
        ("set", "none", json!({"buckets": "hyperplane"}), "buckets"),
        ("set", "none", json!({"key_custody": "owner"}), "key_custody"),
        ("set", "none", json!({"sketched_by": "client", "keep": "exact"}), "keep"),
        ("text", "none", json!({"sketched_by": "client", "keep_text": true}), "keep_text"),
        ("vector", "randomized", json!({"metric": "l2"}), "metric"),
        ("vector", "randomized", json!({"typical_size": 9}), "typical_size"),
        ("set", "randomized", json!({"keep": "exact"}), "keep"),
        ("vector", "randomized", json!({"privacy": {"theta": 1}}), "privacy.theta"),
        ("vector", "randomized", json!({"privacy": {"block": 5}}), "privacy.block"),
        ("vector", "randomized", json!({"privacy": {"block": 1}}), "privacy.block"),
        ("vector", "encrypted", json!({"privacy": {"block": 2}}), "privacy.block"),
        ("set", "randomized", json!({"privacy": {"block": 2}}), "privacy.block"),
        ("set", "randomized", json!({"privacy": {"theta": -1}}), "privacy.theta"),
        ("set", "randomized", json!({"privacy": {"epsilon": 1}}), "privacy.epsilon"),
        ("set", "randomized", json!({"privacy": {"mechanism": "laplace"}}), "privacy.mechanism"),
        ("set", "noise", json!({"privacy": {"theta": 1}}), "privacy.theta"),
        ("set", "noise", json!({"privacy": {"tolerance": 32}}), "privacy.tolerance"),
        ("set", "noise", json!({"privacy": {"delta": 0.001}}), "privacy.delta"),
        ("set", "noise", json!({"privacy": {"mechanism": "hash"}}), "privacy.mechanism"),
        ("vector", "noise", json!({"privacy": {"mechanism": "laplace"}}), "privacy.mechanism"),
        ("vector", "noise", json!({"privacy": {"tolerance": 32}}), "privacy.tolerance"),
        ("vector", "noise", json!({"privacy": {"width": 1}}), "privacy.width"),
        (
            "set",
            "noise",
            json!({"privacy": {"mechanism": "laplace", "delta": 0.01}}),
            "privacy.delta",
        ),
        (
            "vector",
            "noise",
            json!({"buckets": "learned", "privacy": {"mechanism": "hash"}}),
            "buckets",
        ),
    ] {
        server.collection("c").send("PUT", "", merged(settings(kind, mode), change)).invalid(field);
    }
    server.collection("c").send("PUT", "", json!({"kind": "set"})).invalid("privacy");
    assert_eq!(server.get("/v1/collections").ok(), json!({"collections": []}));
}
