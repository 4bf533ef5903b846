//! Snapshots and restores. The fixture's tests restore one of every kind and mode.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::support::{
    OWNER_KEY, Server, Setup, client_settings, contains, contents, item, list, merged, settings,
    wait_for,
};

#[test]
fn a_snapshot_among_writes_and_purges_holds_whole_batches() {
    const ITEMS: u64 = 600;
    let (server, elsewhere) = (Server::new(), Server::new());
    let collection = server.create("c", settings("text", "encrypted"));
    let write = |version: u64| {
        let payload = json!({"payload": {"version": version, "filler": "x".repeat(4000)}});
        collection.insert((0..ITEMS).map(|n| merged(item("text", n), payload.clone())));
    };
    write(0);
    let is_done = AtomicBool::new(false);
    let snapshots = std::thread::scope(|scope| {
        let taking = scope.spawn(|| {
            let mut snapshots = vec![collection.snapshot()];
            while !is_done.load(Ordering::Relaxed) {
                snapshots.truncate(5);
                snapshots.push(collection.snapshot());
            }
            snapshots
        });
        let writing =
            scope.spawn(|| (1..5).for_each(|it| (write(it), collection.purge()).1)).join();
        is_done.store(true, Ordering::Relaxed);
        writing.and(taking.join()).unwrap()
    });
    for (number, snapshot) in snapshots.iter().enumerate() {
        let restored = elsewhere.collection(&number.to_string());
        assert_eq!(restored.restore(snapshot).expect(201).json()["count"], ITEMS);
        let items = restored.scroll(json!({"limit": 1000}));
        assert!(items.iter().all(|it| it["payload"]["version"] == items[0]["payload"]["version"]));
    }
}

#[test]
fn a_private_snapshot_shows_nothing_and_none_holds_a_deleted_item() {
    let server = Server::new();
    for mode in ["none", "encrypted", "randomized", "noise"] {
        let collection = server.create(mode, settings("text", mode));
        let marked = |mark| json!({"id": mark, "text": mark, "payload": {"note": mark}});
        collection.insert([marked("markedandkept"), marked("markedandgone")]);
        collection.delete(["markedandgone"]);
        let snapshot = collection.snapshot();
        assert_eq!(contains(&snapshot, b"markedandkept"), mode == "none");
        assert!(!contains(&snapshot, b"markedandgone"));
    }
}

#[test]
fn a_cut_or_altered_snapshot_is_refused_and_leaves_nothing() {
    let server = Server::new();
    for mode in ["none", "encrypted"] {
        let collection = server.create(mode, settings("set", mode));
        collection.insert((0..3).map(|n| item("set", n)));
        let (snapshot, target) = (collection.snapshot(), server.collection("restored"));
        let before = contents(&server.setup.data_dir());
        let places = (0..snapshot.len()).step_by(97).chain([
            18,
            22,
            snapshot.len() - 33,
            snapshot.len() - 1,
        ]);
        for at in places {
            let mut altered = snapshot.clone();
            altered[at] ^= 1;
            target.restore(&altered).problem(422, "bad_snapshot");
            target.restore(&snapshot[..at]).problem(422, "bad_snapshot");
        }
        target.restore(&[&snapshot[..], b"\n"].concat()).problem(422, "bad_snapshot");
        collection.restore(&snapshot).problem(409, "collection_exists");
        target.get("").expect(404);
        assert!(contents(&server.setup.data_dir()) == before);
    }
}

#[test]
fn a_snapshot_needs_the_key_that_it_was_taken_under() {
    let (server, other) = (Server::new(), Setup::new().without("--key-file"));
    let collection = server.create("c", settings("set", "encrypted"));
    collection.insert([item("set", 1)]);
    let (snapshot, mut elsewhere) = (collection.snapshot(), other.start());
    let with_key = |key: &str| elsewhere.with_header("Nearveil-Snapshot-Key", key).collection("c");
    elsewhere.collection("c").restore(&snapshot).problem(422, "foreign_snapshot");
    with_key(&"07".repeat(32)).restore(&snapshot).problem(422, "foreign_snapshot");
    assert!(contents(&other.path("home")).is_empty());
    with_key(&"5a".repeat(32)).restore(&snapshot).expect(201);
    elsewhere.crash_and_restart();
    assert_eq!(elsewhere.collection("c").scroll(json!({})), [item("set", 1)]);

    let owner = |server: &Server, digits: &str| server.with_header(OWNER_KEY, &digits.repeat(32));
    let owned = merged(settings("set", "encrypted"), json!({"key_custody": "owner"}));
    let snapshot = owner(&server, "11").create("owned", owned).snapshot();
    elsewhere.collection("d").restore(&snapshot).problem(423, "collection_locked");
    owner(&elsewhere, "22").collection("d").restore(&snapshot).problem(403, "wrong_collection_key");
    owner(&elsewhere, "11").collection("d").restore(&snapshot).expect(201);
    elsewhere.collection("d").get("").problem(423, "collection_locked");
}

#[test]
fn a_restored_collection_still_refuses_sketches_of_another_secret() {
    let server = Server::new();
    let collection = server.create("c", client_settings("text", "encrypted"));
    let sketched = |secret: &str| -> Value {
        server.setup.keygen(secret);
        json!({"items": server.run(&format!("sketch c - --secret-file {secret}"), &[item("text", 1)]).lines()})
    };
    let (own, foreign) = (sketched("own"), sketched("foreign"));
    collection.post("/items", &own).ok();
    let restored = server.collection("restored");
    restored.restore(&collection.snapshot()).expect(201);
    restored.post("/items", foreign).problem(409, "fingerprint_mismatch");
    assert_eq!(
        list(&restored.query(json!({"sketch": own["items"][0]["sketch"]}))["hits"]).len(),
        1
    );
}

#[test]
fn verify_reads_a_snapshot_through() {
    let server = Server::new();
    let collection = server.create("c", settings("set", "encrypted"));
    collection.insert((0..3).map(|n| item("set", n)));
    let (snapshot, setup) = (collection.snapshot(), &server.setup);
    fs::write(setup.path("whole"), &snapshot).unwrap();
    fs::write(setup.path("cut"), &snapshot[..snapshot.len() - 1]).unwrap();
    assert_eq!(
        setup.run("verify --snapshot whole --key-file master.key", &[]).text(),
        "c: ok, 3 items\n"
    );
    setup.run("verify --snapshot cut --key-file master.key", &[]).fails_with("cut short");
    setup.run("verify --snapshot whole", &[]).fails_with("--key-file");
}

#[test]
fn deleted_items_give_their_space_back_with_no_call() {
    let server = Setup::new().flag("--purge-after", "2").start();
    let collection = server.create("c", settings("set", "encrypted"));
    let payload = json!({"payload": {"filler": "x".repeat(20_000)}});
    collection.insert((0..400).map(|n| merged(item("set", n), payload.clone())));
    assert!(collection.metric("disk_bytes") > 8e6);
    collection.delete(1..400);
    wait_for("the purge", || (collection.metric("purges_total") > 0.0).then_some(()));
    let bytes: usize = contents(&server.setup.data_dir()).values().map(Vec::len).sum();
    assert!(bytes < 2_000_000 && collection.metric("unpurged_age_seconds") == 0.0, "{bytes}");
}
