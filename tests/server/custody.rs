//! Keys that the owner holds, and rotating the master key.

use std::fs;

use serde_json::{Value, json};

use crate::support::{
    Collection, OWNER_KEY, Server, contains, content, files_under, ids, item, merged, settings,
};

const KEY: &str = "c0ffee11223344556677889900aabbccddeeff0123456789abcdef0fedcba987";

fn owned_settings(kind: &str, mode: &str) -> Value {
    merged(settings(kind, mode), json!({"key_custody": "owner"}))
}

fn create_owned(server: &Server, name: &str, mode: &str) -> Collection {
    let collection = server.with_header(OWNER_KEY, KEY).create(name, owned_settings("set", mode));
    collection.insert((0..5).map(|number| item("set", number)));
    collection
}

#[track_caller]
fn assert_searchable(collection: &Collection) {
    assert_eq!(ids(&collection.query(content("set", 3)))[0], "3");
}

fn assert_every_route_needs_the_key(server: &Server) {
    let wrong = server.with_header(OWNER_KEY, &"77".repeat(32)).collection("c");
    for (method, route, body) in [
        ("GET", "", json!({})),
        ("PUT", "", owned_settings("set", "encrypted")),
        ("GET", "/leakage", json!({})),
        ("GET", "/items/1", json!({})),
        ("DELETE", "/items/1", json!({})),
        ("PUT", "/items/1/payload", json!({})),
        ("POST", "/items", json!({"items": [item("set", 9)]})),
        ("POST", "/get", json!({"ids": [1]})),
        ("POST", "/delete", json!({"ids": [1]})),
        ("POST", "/scroll", json!({})),
        ("POST", "/purge", json!({})),
        ("POST", "/query", json!({"id": 1})),
        ("POST", "/explain", json!({"a": {"id": 1}})),
        ("POST", "/query/batch", json!({"queries": [{"id": 1}]})),
    ] {
        server.collection("c").send(method, route, &body).problem(423, "collection_locked");
        wrong.send(method, route, &body).problem(403, "wrong_collection_key");
    }
}

#[test]
fn an_owners_collection_needs_its_key_every_time_and_is_locked_by_a_restart() {
    let mut server = Server::new();
    let collection = create_owned(&server, "c", "encrypted");
    let listed = |server: &Server| {
        let entry = &server.get("/v1/collections").ok()["collections"][0];
        json!([entry["name"], entry["index"]["state"], entry["count"]])
    };
    assert_every_route_needs_the_key(&server);
    for restart in [Server::restart, Server::crash_and_restart] {
        restart(&mut server);
        server.get("/readyz").expect(200);
        assert_every_route_needs_the_key(&server);
        assert_eq!(listed(&server), json!(["c", "locked", null]));
        assert_searchable(&collection);
        assert_eq!(listed(&server), json!(["c", "ready", 5]));
        assert_every_route_needs_the_key(&server);
    }
}

#[test]
fn the_key_and_the_custody_setting_go_together() {
    let server = Server::new();
    server.collection("c").send("PUT", "", owned_settings("set", "noise")).invalid("key_custody");
    let put = |key, settings| {
        server.with_header(OWNER_KEY, key).collection("c").send("PUT", "", settings)
    };
    put(KEY, settings("set", "encrypted")).invalid("key_custody");
    let malformed = put(&KEY[1..], owned_settings("set", "noise")).problem(422, "invalid");
    assert!(!malformed.to_string().contains(&KEY[1..]));
    assert_eq!(server.get("/v1/collections").ok(), json!({"collections": []}));
}

#[test]
fn the_owners_key_survives_a_purge_and_is_in_no_file_or_log() {
    let mut server = Server::new();
    let collections = ["encrypted", "randomized", "noise"].map(|it| create_owned(&server, it, it));
    let assert_nowhere = |server: &Server| {
        for path in files_under(&server.setup.path("")) {
            let bytes = fs::read(&path).unwrap();
            for mark in [KEY.into(), hex::decode(KEY).unwrap()] {
                assert!(!contains(&bytes, &mark), "{}", path.display());
            }
        }
    };
    assert_nowhere(&server);
    for collection in &collections {
        collection.delete([0]);
        collection.purge();
    }
    assert!(!server.get("/metrics").text.contains(KEY));
    // The master key plays no part.
    server.kill();
    fs::write(server.setup.key_file(), "77".repeat(32)).unwrap();
    server.start();
    for collection in &collections {
        server.collection(&collection.name).get("").problem(423, "collection_locked");
        assert_searchable(collection);
        assert_eq!(collection.count(), 4);
    }
    server.stop();
    assert_nowhere(&server);
}

#[test]
fn a_locked_collection_can_be_dropped_without_its_key() {
    let mut server = Server::new();
    let collection = create_owned(&server, "c", "encrypted");
    server.restart();
    assert_eq!(server.collection("c").send("DELETE", "", "").ok(), json!({"deleted": null}));
    collection.get("").problem(404, "collection_not_found");
    assert!(files_under(&server.setup.data_dir().join("collections")).is_empty());
    server.create("c", settings("text", "none"));
    server.restart();
    assert_eq!(server.collection("c").count(), 0);
}

#[test]
fn commands_send_the_owners_key_from_a_file() {
    let server = Server::new();
    let collection = create_owned(&server, "c", "encrypted");
    fs::write(server.setup.path("owner.key"), KEY).unwrap();
    server.run("import c -", &[item("set", 7)]).fails_with("423");
    server.run("import c - --collection-key-file owner.key", &[item("set", 7)]).lines();
    assert_eq!(collection.count(), 6);
}

#[test]
fn after_a_rotation_only_the_new_master_key_opens_the_data() {
    let mut server = Server::new();
    let mut collections = vec![create_owned(&server, "owned", "encrypted")];
    for mode in ["none", "encrypted", "noise"] {
        let collection = server.create(mode, settings("set", mode));
        collection.insert((0..5).map(|number| item("set", number)));
        collections.push(collection);
    }
    let setup = server.setup.clone();
    setup.keygen("new.key");
    setup.keygen("wrong.key");
    let rotate =
        |old, new| setup.run(&format!("rotate-key {new} --data-dir data --key-file {old}"), &[]);
    rotate("master.key", "new.key").fails_with("another server");
    server.stop();
    rotate("wrong.key", "new.key").fails_with("wrong key");
    rotate("master.key", "master.key").fails_with("same");
    server.start();
    server.stop();

    rotate("master.key", "new.key").lines();
    assert!(setup.refusal().contains("does not open"));
    server.setup = setup.clone().flag("--key-file", "new.key");
    server.start();
    server.collection("owned").get("").problem(423, "collection_locked");
    for collection in &collections {
        collection.delete([0]);
        collection.purge();
    }
    server.restart();
    collections.iter().for_each(assert_searchable);
}

#[test]
fn a_key_is_refused_by_a_collection_that_it_does_not_protect() {
    let server = Server::new();
    let collection = server.create("c", settings("set", "encrypted"));
    let keyed = server.with_header(OWNER_KEY, KEY).collection("c");
    for (method, route) in [("GET", ""), ("POST", "/items"), ("DELETE", "")] {
        let reply = keyed.send(method, route, json!({"items": [item("set", 1)]}));
        reply.problem(403, "wrong_collection_key");
    }
    assert_eq!(collection.count(), 0);
}

#[test]
fn a_wrong_key_drops_nothing() {
    let mut server = Server::new();
    let collection = create_owned(&server, "c", "encrypted");
    let wrong = server.with_header(OWNER_KEY, &"77".repeat(32)).collection("c");
    wrong.send("DELETE", "", "").problem(403, "wrong_collection_key");
    server.restart();
    wrong.send("DELETE", "", "").problem(403, "wrong_collection_key");
    assert_eq!(collection.send("DELETE", "", "").ok(), json!({"deleted": 5}));
}
