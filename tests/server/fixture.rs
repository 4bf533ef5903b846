//! Data that an earlier build wrote must still open. `tests/fixtures/format-1.tar.gz` holds a data
//! folder, a snapshot of each of its collections, and keys that protect nothing else.
//!
//! Format 1 is frozen, so never rewrite it. A new format gets a fixture of its own, which
//! `NEARVEIL_WRITE_FIXTURE=1` writes if it is missing.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{
    Client, Collection, KINDS, MODES, OWNER_KEY, Server, Setup, client_settings, content, figure,
    ids, in_a_plane, in_repository, is_lossy, is_switched_on, item, list, merged, scores, settings,
    small_audit,
};

/// The name, kind, mode, further settings and number of items written.
type Row = (String, &'static str, &'static str, Value, u64);

fn collections() -> Vec<Row> {
    let plain =
        KINDS.into_iter().flat_map(|kind| MODES.map(|mode| (mode, kind, mode, json!({}), 8)));
    let by = |mechanism| json!({"privacy": {"mechanism": mechanism}});
    let special = [
        ("trained", "vector", "encrypted", json!({}), 1100),
        ("p-stable", "vector", "none", json!({"buckets": "p_stable", "tables": 4}), 1100),
        ("blocks", "vector", "randomized", json!({"privacy": {"block": 4}}), 8),
        ("hash", "vector", "noise", merged(by("hash"), json!({"privacy": {"width": 0.01}})), 8),
        ("laplace", "set", "noise", by("laplace"), 8),
        ("owner", "set", "encrypted", json!({"key_custody": "owner"}), 8),
    ];
    let row = |(name, kind, mode, more, count)| (format!("{kind}-{name}"), kind, mode, more, count);
    plain.chain(special).map(row).collect()
}

/// The owner's key, and the secret of the client's sketches.
const KEY: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";

fn client_for(server: &Server, settings: &Value) -> Client {
    match settings["key_custody"].as_str() {
        Some("owner") => server.with_header(OWNER_KEY, KEY),
        _ => Client::clone(server),
    }
}

fn sketched(server: &Server, secret: &str) -> Vec<Value> {
    fs::write(server.setup.path("secret"), secret).unwrap();
    let items = Vec::from_iter((0..8).map(|number| item("text", number)));
    server.run("sketch sketched - --secret-file secret", &items).lines()
}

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

const FILES: [&str; 4] = ["data", "master.key", "snapshots", "scoped.key"];

pub fn tar(action: &str, archive: &Path, setup: &Setup, files: &[&str]) {
    let mut command = Command::new("tar");
    command.arg(action).arg(archive).arg("-C").arg(setup.path("")).args(files);
    assert!(command.status().expect("tar is installed").success());
}

/// Stores all that a fixture holds, and stops the server.
pub fn fill(mut server: Server) {
    fs::create_dir(server.setup.path("snapshots")).unwrap();
    for (name, kind, mode, more, count) in collections() {
        let settings = merged(settings(kind, mode), more);
        let collection = client_for(&server, &settings).create(&name, settings);
        collection.insert([PURGED].into_iter().chain(0..count).map(|number| item(kind, number)));
        collection.delete([PURGED]);
        collection.purge();
        collection.wait_until_trained();
        collection.delete([DELETED]);
        collection.insert([final_item(kind, REPLACED)]);
        let payload = &final_item(kind, AMENDED)["payload"];
        collection.send("PUT", &format!("/items/{AMENDED}/payload"), payload).ok();
        fs::write(server.setup.path("snapshots").join(name), collection.snapshot()).unwrap();
    }
    server.create("sketched", client_settings("text", "encrypted")).insert(sketched(&server, KEY));
    let noisy = json!({"metric": "l2", "privacy": {"radius": 0.2}});
    let denoised = server.create("denoised", merged(settings("vector", "noise"), noisy));
    denoised.insert((0..1100).map(|id| json!({"id": id, "vector": in_a_plane(id)})));
    denoised.wait_until_trained();
    server.audit(&merged(small_audit("set", "noise"), json!({"publish_to": "set-noise"})));
    server.setup = server.setup.clone().with_admin_key();
    server.restart();
    let grant = json!({"scopes": ["read"], "collections": ["set-none"]});
    let key = server.admin().send("POST", "/v1/keys", grant).expect(201).json();
    fs::write(server.setup.path("scoped.key"), key["secret"].as_str().unwrap()).unwrap();
    server.stop();
}

fn check_items(collection: &Collection, kind: &str, mode: &str, count: u64) {
    let mut expected = Vec::from_iter((REPLACED..count).map(|number| final_item(kind, number)));
    for item in expected.iter_mut().take(6) {
        let answer = collection.query(json!({kind: item[kind], "k": 1, "with_payload": true}));
        assert_eq!(ids(&answer), [&item["id"]], "{}", collection.name);
        assert_eq!(answer["hits"][0]["payload"], item["payload"]);
        assert!(scores(&answer)[0] > if is_lossy(mode) { 0.5 } else { 0.999 }, "{answer}");
        // A threshold takes sets through their stored signatures.
        let answer = collection.query(json!({kind: item[kind], "k": 1, "threshold": 0.5}));
        assert_eq!(ids(&answer), [&item["id"]], "{}", collection.name);
    }
    if is_lossy(mode) {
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

fn check_sketched(server: &Server) {
    let collection = server.collection("sketched");
    let foreign = json!({"items": sketched(server, &"77".repeat(32))});
    collection.post("/items", foreign).problem(409, "fingerprint_mismatch");
    for item in sketched(server, KEY) {
        let answer = collection.query(json!({"sketch": item["sketch"], "threshold": 0.99}));
        assert_eq!(ids(&answer), [&item["id"]]);
    }
}

fn check_denoised(collection: &Collection) {
    assert_eq!(collection.get("").ok()["index"], json!({"state": "ready", "denoised": true}));
    for id in 0..6 {
        let answer = collection.query(json!({"vector": in_a_plane(id), "k": 30}));
        assert!(ids(&answer).contains(&id.to_string().as_str()), "{answer}");
    }
    assert_eq!(collection.metric("trainings_total"), 0.0);
}

fn check_audit(server: &Server) {
    let [job] = &server.jobs()[..] else { panic!("there is not exactly one job") };
    assert_eq!(job["kind"], "audit");
    let result = server.result_of(&format!("/v1/jobs/{}", job["id"].as_str().unwrap()));
    let linkage = figure(&result, "linkage_top1").unwrap();
    assert!(result["members"] == 160 && linkage["value"].as_f64().unwrap() > 0.9, "{result}");
    let report = server.collection("set-noise").get("/leakage").ok();
    assert_eq!(figure(&report, "linkage_top1"), Some(linkage));
}

#[test]
fn format_1_opens_with_all_that_it_held() {
    let archive = in_repository("tests/fixtures/format-1.tar.gz");
    if is_switched_on("NEARVEIL_WRITE_FIXTURE") && !archive.exists() {
        let setup = Setup::new();
        fill(setup.start());
        tar("-czf", &archive, &setup, &FILES);
    }
    let setup = Setup::new();
    tar("-xzf", &archive, &setup, &FILES);
    check(setup);
}

/// Starts a server on what [`fill`] stored.
pub fn check(setup: Setup) {
    // Its deletes are long overdue, and a purge would rewrite it before it was read.
    let mut server = setup.flag("--purge-after", u32::MAX.to_string()).start();
    assert_eq!(
        list(&server.get("/v1/collections").ok()["collections"]).len(),
        collections().len() + 2
    );
    for (name, kind, mode, more, count) in collections() {
        let settings = merged(settings(kind, mode), more);
        let collection = client_for(&server, &settings).collection(&name);
        assert_eq!(collection.send("PUT", "", settings).ok()["index"]["state"], "ready");
        check_items(&collection, kind, mode, count);
        assert_eq!(collection.metric("trainings_total"), 0.0);
        collection.purge();
        check_items(&collection, kind, mode, count);
        if mode == "noise" {
            check_ledger(&collection, kind);
        }
    }
    check_sketched(&server);
    check_audit(&server);
    check_denoised(&server.collection("denoised"));

    server.setup = server.setup.clone().with_admin_key();
    server.restart();
    let reader = server.with_key(&fs::read_to_string(server.setup.path("scoped.key")).unwrap());
    assert_eq!(reader.collection("set-none").count(), 6);
    reader.collection("text-none").get("").problem(403, "forbidden");
}

#[test]
fn snapshots_of_format_1_restore_with_all_that_they_held() {
    let setup = Setup::new();
    tar("-xzf", &in_repository("tests/fixtures/format-1.tar.gz"), &setup, &FILES);
    let server = setup.flag("--data-dir", "empty").start();
    for (name, kind, mode, more, count) in collections() {
        let settings = merged(settings(kind, mode), more);
        let collection = client_for(&server, &settings).collection(&name);
        let snapshot = fs::read(server.setup.path("snapshots").join(name)).unwrap();
        collection.restore(&snapshot).expect(201);
        collection.send("PUT", "", settings).ok();
        collection.wait_until_trained();
        check_items(&collection, kind, mode, count);
        if mode == "noise" {
            check_ledger(&collection, kind);
        }
    }
}
