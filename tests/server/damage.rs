//! Flipped bytes and cut files. `NEARVEIL_DAMAGE_ROUNDS` sets how many for each file.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use rand::RngExt;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::support::{
    Server, Setup, content, contents, files_under, ids, item, list, random, rounds, settings,
};

const ITEMS: u64 = 120;
const VERIFY: &str = "verify --data-dir data --key-file master.key";

fn folder_of(setup: &Setup, name: &str) -> PathBuf {
    let is_it =
        |path: &PathBuf| path.ends_with("name") && fs::read(path).unwrap() == name.as_bytes();
    files_under(&setup.data_dir()).into_iter().find(is_it).unwrap().parent().unwrap().into()
}

/// A stopped server with a healthy collection, and `c`, which was written in several runs.
fn stored(mode: &str) -> (Server, Vec<Value>) {
    let mut server = Server::new();
    server.create("healthy", settings("set", "encrypted")).insert([item("set", 1)]);
    let collection = server.create("c", settings("text", mode));
    for first in (0..ITEMS).step_by(20) {
        collection.insert((first..first + 20).map(|n| item("text", n)));
        collection.delete([first]);
        if first == 40 {
            server.restart();
        }
    }
    let items = collection.scroll(json!({"limit": 1000}));
    server.stop();
    (server, items)
}

/// Returns whether `c` says that it is damaged. If it does not, it must be whole.
fn is_noticed(server: &mut Server, items: &[Value], what: &str) -> bool {
    let verified = server.setup.command().args(VERIFY.split(' ')).output().unwrap();
    server.try_start().unwrap_or_else(|output| panic!("{what}: {output}"));
    assert_eq!(server.collection("healthy").count(), 1);
    let (collection, listed) = (server.collection("c"), server.get("/v1/collections").ok());
    let is_damaged = listed["collections"][0]["index"]["state"] == "damaged";
    assert_eq!(verified.status.code(), Some(is_damaged.into()), "{what}");
    if is_damaged {
        collection.post("/query", content("text", 1)).problem(500, "collection_damaged");
        collection.send("PUT", "", settings("text", "none")).problem(500, "collection_damaged");
    } else {
        assert!(collection.scroll(json!({"limit": 1000})) == items, "{what}");
        assert_eq!(ids(&collection.query(content("text", 119))), ["119"], "{what}");
    }
    server.kill();
    is_damaged
}

fn put_back(folder: &Path, files: &BTreeMap<PathBuf, Vec<u8>>) {
    fs::remove_dir_all(folder).unwrap();
    for (path, bytes) in files {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
}

#[test]
fn damage_is_reported_or_harmless_and_the_other_collections_serve() {
    let (mut random, mut tried, mut noticed) = (random(7), 0, 0);
    for mode in ["none", "encrypted"] {
        let (mut server, items) = stored(mode);
        let folder = folder_of(&server.setup, "c");
        let whole = contents(&folder);
        for (path, bytes) in &whole {
            // Most of sled's file is padding.
            let used = Vec::from_iter((0..bytes.len()).filter(|&at| bytes[at] != 0));
            let weight = if path.ends_with("db") { 5 } else { 1 };
            for round in 0..2 * weight * rounds("NEARVEIL_DAMAGE_ROUNDS", 1) {
                let (mut damaged, at) = (bytes.clone(), used[random.random_range(..used.len())]);
                match round % 2 {
                    0 => damaged[at] ^= 1 << random.random_range(0..8),
                    _ => damaged.truncate(at),
                }
                fs::write(path, damaged).unwrap();
                let what = format!("{} at {at} in round {round}", path.display());
                noticed += u32::from(is_noticed(&mut server, &items, &what));
                tried += 1;
                put_back(&folder, &whole);
            }
        }
    }
    println!("{tried} faults, of which {noticed} were reported and the rest harmless");
    assert!(2 * noticed > tried);
}

#[test]
fn a_damaged_collection_stays_so_until_it_is_dropped_and_restored() {
    let (mut server, items) = stored("encrypted");
    server.start();
    let (collection, folder) = (server.collection("c"), folder_of(&server.setup, "c"));
    let snapshot = collection.snapshot();
    server.stop();
    fs::write(folder.join("1/sled/db"), "").unwrap();
    for _ in 0..2 {
        assert!(is_noticed(&mut server, &items, "an emptied database"));
    }
    server.start();
    assert_eq!(server.metric(r#"nearveil_collection_damaged{collection="c"}"#), Some(1.0));
    collection.restore(&snapshot).problem(409, "collection_exists");
    assert_eq!(collection.send("DELETE", "", "").ok(), json!({"deleted": null}));
    collection.restore(&snapshot).expect(201);
    assert!(collection.scroll(json!({"limit": 1000})) == items && !folder.exists());
}

#[test]
fn damage_to_the_servers_own_records_locks_scoped_keys_out_and_no_more() {
    let mut server = Setup::new().with_admin_key().start();
    let (admin, grant) = (server.admin(), json!({"scopes": ["read"]}));
    admin.create("c", settings("set", "encrypted")).insert([item("set", 1)]);
    let (reader, _) = admin.granted(grant.clone());
    server.stop();
    fs::write(folder_of(&server.setup, ".archive").join("1/manifest.json"), "{").unwrap();
    server.start();
    reader.collection("c").get("").expect(401);
    assert_eq!(list(&admin.get("/v1/collections").ok()["collections"])[0]["name"], ".archive");
    admin.send("POST", "/v1/keys", &grant).problem(500, "collection_damaged");
    admin.collection(".archive").send("DELETE", "", "").ok();
    assert_eq!(admin.granted(grant).0.collection("c").count(), 1);
}

#[test]
fn verify_changes_nothing_and_refuses_a_folder_in_use_or_absent() {
    let (mut server, _) = stored("none");
    let (setup, before) = (server.setup.clone(), contents(&server.setup.data_dir()));
    let report = setup.run(VERIFY, &[]).text();
    assert!(report.contains("c: ok, 114 items\n") && report.contains("healthy: ok"), "{report}");
    assert!(contents(&setup.data_dir()) == before);
    setup.run("verify --data-dir absent", &[]).fails_with("cannot use the data folder");
    server.start();
    setup.run(VERIFY, &[]).fails_with("another server");
}

#[test]
fn records_that_the_master_key_did_not_seal_are_not_taken_for_the_servers_own() {
    let mut server = Server::new();
    server.create("c", settings("set", "none")).insert([item("set", 1)]);
    server.stop();
    // Nothing in a manifest of mode `none` is secret, so anyone can write one under any name.
    let path = folder_of(&server.setup, "c").join("1/manifest.json");
    let text = fs::read_to_string(&path).unwrap();
    let fields: BTreeMap<&str, &RawValue> = serde_json::from_str(&text).unwrap();
    let manifest: Value = serde_json::from_str(&text).unwrap();
    let [id, key, checksum] = [&manifest["id"], &manifest["keys"][0], &manifest["checksum"]]
        .map(|it| it.as_str().unwrap());
    let covered = format!("nearveil 1 {id} .archive {}{key}", fields["settings"]);
    let forged = text.replace(checksum, &blake3::hash(covered.as_bytes()).to_hex()[..32]);
    fs::write(path, forged.replace(r#""name": "c""#, r#""name": ".archive""#)).unwrap();
    server.start();
    let listed = server.get("/v1/collections").ok();
    assert_eq!(listed["collections"][0]["index"]["damage"], "it is not under the master key");
}
