//! Marked data must show nowhere outside a private collection, and nowhere once it is purged.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use crate::support::{
    Collection, KINDS, Server, Setup, contains, files_under, ids, item, merged, settings,
    vector_b64, wait_for,
};

const ID: &str = "alice@example.org";
const PAYLOAD: &str = r#"{"dx":"HIV"}"#;
const FIELD: &str = "privatefieldname";
const VALUE: &str = "privatevalue";
const WORD: &str = "zanzibarquokka";
const COORDINATE: f32 = 0.731_234_5;

fn marks() -> [(&'static str, Vec<u8>); 8] {
    [
        ("id", ID.into()),
        ("payload", PAYLOAD.into()),
        ("payload field", FIELD.into()),
        ("payload value", VALUE.into()),
        ("word", WORD.into()),
        ("vector", [COORDINATE.to_le_bytes(); 3].concat()),
        ("vector in digits", COORDINATE.to_string().into()),
        ("vector in base64", vector_b64(&[COORDINATE; 3]).into()),
    ]
}

fn marks_in(bytes: &[u8]) -> BTreeSet<&'static str> {
    marks().into_iter().filter(|(_, mark)| contains(bytes, mark)).map(|(name, _)| name).collect()
}

/// The marks in the name or content of any file that the server could have written, its log too.
fn marks_on_disk(setup: &Setup) -> BTreeSet<&'static str> {
    let search = |path: &std::path::PathBuf| {
        marks_in(&[path.as_os_str().as_encoded_bytes(), &fs::read(path).unwrap()].concat())
    };
    files_under(&setup.path("")).iter().flat_map(search).collect()
}

fn marked_content(kind: &str) -> Value {
    match kind {
        "vector" => json!({"vector": vec![COORDINATE; 16]}),
        "set" => json!({"set": [WORD, "other"]}),
        "text" => json!({"text": format!("a note on the {WORD} and its habits")}),
        _ => json!({"fields": {"name": WORD}}),
    }
}

fn marked_item(kind: &str) -> Value {
    let payload = json!({"chart": {"dx": "HIV"}, FIELD: VALUE});
    merged(marked_content(kind), json!({"id": ID, "payload": payload}))
}

/// Takes a marked item through every route that it can reach, and returns all the errors.
fn exercise(collection: &Collection, kind: &str) -> String {
    // Enough vectors for the trained index to be stored too.
    let others = if kind == "vector" { 1100 } else { 20 };
    collection.insert((0..others).map(|number| item(kind, number)).chain([marked_item(kind)]));
    collection.insert([marked_item(kind)]);
    collection.wait_until_trained();
    let filter = json!({"field": FIELD, "eq": VALUE});
    assert_eq!(
        ids(&collection.query(merged(marked_content(kind), json!({"filter": filter})))),
        [ID]
    );
    assert_eq!(collection.get(&format!("/items/{ID}")).ok()["payload"][FIELD], VALUE);

    let batch = |change| json!({"items": [merged(marked_item(kind), change)]});
    let errors = [
        collection.post("/items", merged(batch(json!({})), json!({"if_exists": "fail"}))),
        collection.post("/items", merged(batch(json!({})), json!({"if_exists": WORD}))),
        collection.post("/items", batch(json!({"id": [ID]}))),
        collection.post("/items", batch(json!({"id": ID.repeat(40)}))),
        collection.post("/items", batch(json!({"payload": PAYLOAD}))),
        collection.post("/items", batch(json!({"vector": [WORD]}))),
        collection.post("/items", batch(json!({"vector": vec![COORDINATE; 3]}))),
        collection.post("/items", batch(json!({"vector_b64": format!("{WORD}!")}))),
        collection.post("/items", batch(json!({"set": WORD}))),
        collection.post("/items", batch(json!({"text": COORDINATE}))),
        collection.post("/items", batch(json!({"fields": WORD}))),
        collection.post("/items", json!({"items": [WORD]})),
        collection.post("/items", batch(json!({})).to_string().trim_end_matches('}')),
        collection.post("/query", json!({"id": format!("{ID}.absent")})),
        collection.post("/query", json!({"id": ID, "k": WORD})),
        collection.post("/query", json!({"id": ID, "filter": {"field": FIELD, "eq": [VALUE]}})),
        collection.post("/scroll", json!({"cursor": ID})),
        collection.get(&format!("/items/{ID}.absent")),
        collection.get(&format!("/{ID}")),
    ];
    assert!(errors.iter().all(|reply| (400..500).contains(&reply.status)));
    errors.map(|reply| reply.text).join("\n")
}

/// The marks on the disk at any stage of a collection's life. None may be in what the server says.
fn marks_left(kind: &str, mode: &str) -> BTreeSet<&'static str> {
    let mut server = Server::new();
    let collection = server.create("c", settings(kind, mode));
    let errors = exercise(&collection, kind);
    let reports = [server.get("/metrics"), collection.get("/leakage"), collection.get("")];
    let mut found = marks_on_disk(&server.setup);
    server.crash_and_restart();
    collection.purge();
    server.stop();
    found.extend(marks_on_disk(&server.setup));
    for text in reports.map(|reply| reply.text).into_iter().chain([errors, server.setup.log()]) {
        assert!(marks_in(text.as_bytes()).is_empty(), "{kind} in {mode}:\n{text}");
    }
    found
}

#[test]
fn a_private_collection_leaves_no_mark() {
    for kind in KINDS {
        for mode in ["encrypted", "randomized", "noise"] {
            assert_eq!(marks_left(kind, mode), BTreeSet::new(), "{kind} in {mode}");
        }
    }
}

/// The control: the same search does find what is stored in the clear.
#[test]
fn an_open_collection_leaves_every_mark() {
    for kind in KINDS {
        let content = if kind == "vector" { "vector" } else { "word" };
        let expected = ["id", "payload", "payload field", "payload value", content];
        assert_eq!(marks_left(kind, "none"), expected.into(), "{kind}");
    }
}

#[test]
fn a_purge_erases_deleted_and_replaced_items_and_returns_the_space() {
    let server = Server::new();
    let collection = server.create("c", settings("text", "none"));
    let bulky =
        |id| merged(marked_item("text"), json!({"id": id, "payload": {"pad": "x".repeat(20_000)}}));
    collection.insert((1..200).map(bulky).chain([marked_item("text"), bulky(0)]));
    collection.insert([item("text", 0)]);
    assert_eq!(collection.delete(1..200) + collection.delete([ID]), 200);
    assert!(marks_on_disk(&server.setup).contains("payload"));

    let size = || -> u64 {
        files_under(&server.setup.data_dir()).iter().map(|it| it.metadata().unwrap().len()).sum()
    };
    let before = size();
    collection.purge();
    assert_eq!(marks_on_disk(&server.setup), BTreeSet::new());
    assert!(size() < before / 3, "{before} bytes became {}", size());
    assert_eq!(collection.scroll(json!({})), [item("text", 0)]);
}

#[test]
fn a_delete_is_purged_unasked_even_after_a_crash() {
    let mut server = Server::new();
    let collection = server.create("c", settings("set", "none"));
    collection.insert([marked_item("set")]);
    collection.delete([ID]);
    server.kill();
    assert!(marks_on_disk(&server.setup).contains("id"));

    server.setup = server.setup.clone().flag("--purge-after", "1");
    server.start();
    wait_for("a purge", || (collection.metric("purges_total") > 0.0).then_some(()));
    assert_eq!(marks_on_disk(&server.setup), BTreeSet::new());
}
