//! Data that an earlier build wrote must still open. `tests/fixtures/format-1.tar.gz` holds a data
//! folder and its master key, which protects nothing else.
//!
//! `NEARVEIL_WRITE_FIXTURE=1` rewrites it. Once a format is released, add a fixture instead.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{
    Collection, Setup, content, ids, in_repository, is_switched_on, item, list, merged, scores,
    settings,
};

/// The name, kind, mode and number of items written.
const COLLECTIONS: [(&str, &str, &str, u64); 13] = [
    ("vector-none", "vector", "none", 8),
    ("vector-encrypted", "vector", "encrypted", 8),
    ("vector-noise", "vector", "noise", 8),
    ("vector-trained", "vector", "encrypted", 1100),
    ("set-none", "set", "none", 8),
    ("set-encrypted", "set", "encrypted", 8),
    ("set-noise", "set", "noise", 8),
    ("text-none", "text", "none", 8),
    ("text-encrypted", "text", "encrypted", 8),
    ("text-noise", "text", "noise", 8),
    ("fields-none", "fields", "none", 8),
    ("fields-encrypted", "fields", "encrypted", 8),
    ("fields-noise", "fields", "noise", 8),
];

/// Written twice and deleted before a purge, so that only the ledger knows of it.
const PURGED: u64 = 0;
const DELETED: u64 = 1;
const REPLACED: u64 = 2;
const AMENDED: u64 = 3;

fn final_item(kind: &str, number: u64) -> Value {
    match number {
        REPLACED => merged(item(kind, number), content(kind, 1 << 20)),
        AMENDED => merged(item(kind, number), json!({"payload": {"amended": true}})),
        _ => item(kind, number),
    }
}

fn tar(action: &str, archive: &Path, setup: &Setup) {
    let mut command = Command::new("tar");
    command.arg(action).arg(archive).arg("-C").arg(setup.path("")).args(["data", "master.key"]);
    assert!(command.status().expect("tar is installed").success());
}

fn write(archive: &Path) {
    let mut server = Setup::new().start();
    for (name, kind, mode, count) in COLLECTIONS {
        let collection = server.create(name, settings(kind, mode));
        collection.insert([PURGED].into_iter().chain(0..count).map(|number| item(kind, number)));
        collection.delete([PURGED]);
        collection.purge();
        collection.wait_until_trained();
        collection.delete([DELETED]);
        collection.insert([final_item(kind, REPLACED)]);
        let payload = &final_item(kind, AMENDED)["payload"];
        collection.send("PUT", &format!("/items/{AMENDED}/payload"), payload).ok();
    }
    server.stop();
    tar("-czf", archive, &server.setup);
}

fn check_items(collection: &Collection, kind: &str, mode: &str, count: u64) {
    let mut expected = Vec::from_iter((REPLACED..count).map(|number| final_item(kind, number)));
    for item in expected.iter_mut().take(6) {
        let answer = collection.query(json!({kind: item[kind], "k": 1, "with_payload": true}));
        assert_eq!(ids(&answer), [&item["id"]], "{}", collection.name);
        assert_eq!(answer["hits"][0]["payload"], item["payload"]);
        assert!(scores(&answer)[0] > if mode == "noise" { 0.5 } else { 0.999 }, "{answer}");
        // A threshold takes sets through their stored signatures.
        let answer = collection.query(json!({kind: item[kind], "k": 1, "threshold": 0.5}));
        assert_eq!(ids(&answer), [&item["id"]], "{}", collection.name);
    }
    if mode == "noise" {
        expected.iter_mut().for_each(|item| _ = item.as_object_mut().unwrap().remove(kind));
    }
    assert!(collection.scroll(json!({"limit": 1000})) == expected, "{}", collection.name);
    let amended = collection.scroll(json!({"filter": {"field": "amended", "eq": true}}));
    assert_eq!(ids(&amended.into()), [AMENDED.to_string()]);
}

/// Each id may have two releases.
fn check_ledger(collection: &Collection, kind: &str) {
    for (number, left) in [(PURGED, 0), (DELETED, 1), (REPLACED, 0), (AMENDED, 1)] {
        let write = || collection.post("/items", json!({"items": [item(kind, number)]}));
        for _ in 0..left {
            write().ok();
        }
        write().problem(409, "privacy_budget_exhausted");
    }
}

#[test]
fn format_1_opens_with_all_that_it_held() {
    let archive = in_repository("tests/fixtures/format-1.tar.gz");
    if is_switched_on("NEARVEIL_WRITE_FIXTURE") {
        write(&archive);
    }
    let setup = Setup::new();
    tar("-xzf", &archive, &setup);
    // Its deletes are long overdue, and a purge would rewrite it before it was read.
    let server = setup.flag("--purge-after", u32::MAX.to_string()).start();
    assert_eq!(list(&server.get("/v1/collections").ok()["collections"]).len(), COLLECTIONS.len());
    for (name, kind, mode, count) in COLLECTIONS {
        let collection = server.collection(name);
        assert_eq!(
            collection.send("PUT", "", settings(kind, mode)).ok()["index"]["state"],
            "ready"
        );
        check_items(&collection, kind, mode, count);
        assert_eq!(collection.metric("trainings_total"), 0.0);
        collection.purge();
        check_items(&collection, kind, mode, count);
        if mode == "noise" {
            check_ledger(&collection, kind);
        }
    }
}
