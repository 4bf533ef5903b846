//! What dedup, link and cluster jobs share: who may read their rows, and for how long.

use std::fs;

use serde_json::json;

use crate::support::matching::{Finished, named};
use crate::support::{Client, OWNER_KEY, Server, contains, content, files_under, merged, settings};

fn id(name: &str) -> String {
    format!("{name}@example.org")
}

/// Runs each kind of job on `a`, which holds two pairs of copies. `b` has one of each pair.
fn run_all(client: &Client, settings: serde_json::Value) -> [Finished; 3] {
    let item = |(name, seed)| named(id(name), content("set", seed));
    let a = client.create("a", settings.clone());
    a.insert([("one", 1), ("one-again", 1), ("two", 2), ("two-again", 2)].map(item));
    let b = client.create("b", merged(settings, json!({"sketch_like": "a"})));
    b.insert([("first", 1), ("second", 2)].map(item));
    [
        a.job("dedup", json!({})),
        a.job("link", json!({"with": "b", "one_to_one": false})),
        a.job("cluster", json!({"clusters": 2})),
    ]
}

fn is_on_disk(server: &Server, text: &str) -> bool {
    let files = files_under(&server.setup.path(""));
    files.iter().any(|path| contains(&fs::read(path).unwrap(), text.as_bytes()))
}

#[test]
fn rows_survive_a_restart_and_show_no_private_id_on_disk() {
    let mut server = Server::new();
    let jobs = run_all(&server, settings("set", "encrypted"));
    assert_eq!(jobs.each_ref().map(|job| job.rows.len()), [2, 4, 4]);
    for restart in [Server::crash_and_restart, Server::restart] {
        restart(&mut server);
        for job in &jobs {
            let again = server.finished(&job.path);
            assert_eq!((&again.rows, &again.result), (&job.rows, &job.result));
        }
    }
    assert!(!is_on_disk(&server, "example.org"));
}

#[test]
fn a_purged_id_leaves_every_row_and_result() {
    for mode in ["none", "encrypted"] {
        let mut server = Server::new();
        let jobs = run_all(&server, settings("set", mode));
        assert_eq!(is_on_disk(&server, &id("one")), mode == "none");
        // An id that others point to, and then one of the other collection.
        for (collection, gone, left) in [("a", "one", [1, 3, 3]), ("b", "second", [1, 1, 3])] {
            assert!(jobs.iter().any(|job| server.finished(&job.path).mentions(&id(gone))));
            server.collection(collection).delete([id(gone)]);
            server.collection(collection).purge();
            for _ in 0..2 {
                let now = jobs.each_ref().map(|job| server.finished(&job.path));
                assert!(now.iter().all(|job| !job.mentions(&id(gone))), "{gone} in {mode}");
                assert_eq!(now.map(|job| job.rows.len()), left);
                assert!(!is_on_disk(&server, &id(gone)));
                server.crash_and_restart();
            }
        }
    }
}

#[test]
fn jobs_go_with_either_of_their_collections() {
    let mut server = Server::new();
    let [dedup, link, cluster] = run_all(&server, settings("set", "none"));
    for (name, gone, left) in [("b", vec![link], 2), ("a", vec![dedup, cluster], 0)] {
        server.collection(name).send("DELETE", "", "").ok();
        for _ in 0..2 {
            assert_eq!(server.jobs().len(), left);
            for job in &gone {
                server.get(&job.path).expect(404);
                server.get(&format!("{}/rows", job.path)).expect(404);
            }
            server.crash_and_restart();
        }
    }
    assert!(!is_on_disk(&server, "example.org"));
}

#[test]
fn an_owners_jobs_need_the_owners_key() {
    let mut server = Server::new();
    let [owner, stranger] = ["11", "22"].map(|key| server.with_header(OWNER_KEY, &key.repeat(32)));
    let owned = merged(settings("set", "encrypted"), json!({"key_custody": "owner"}));
    let jobs = run_all(&owner, owned);
    for _ in 0..2 {
        for (client, status) in [(&*server, 423), (&stranger, 403)] {
            for (route, request) in [
                ("/dedup", json!({})),
                ("/link", json!({"with": "b"})),
                ("/cluster", json!({"clusters": 2})),
            ] {
                client.collection("a").post(route, request).expect(status);
            }
            for job in &jobs {
                client.get(&job.path).expect(status);
                client.get(&format!("{}/rows", job.path)).expect(status);
                assert!(!client.send("DELETE", &job.path, "").text.contains("example.org"));
            }
            assert!(!client.get("/v1/jobs").text.contains("example.org"));
        }
        jobs.iter().for_each(|job| assert_eq!(owner.finished(&job.path).rows, job.rows));
        server.restart();
    }

    // Plain vectors compare without a shared key, which must not open an owner's collection.
    let vectors = settings("vector", "encrypted");
    owner.create("owned", merged(vectors.clone(), json!({"key_custody": "owner"})));
    let request = json!({"with": "owned", "threshold": 0.5});
    server.create("open", vectors).post("/link", request).expect(423);
}

#[test]
fn the_additive_mechanisms_are_refused() {
    let server = Server::new();
    for mechanism in ["laplace", "gaussian"] {
        let additive =
            merged(settings("set", "noise"), json!({"privacy": {"mechanism": mechanism}}));
        let (collection, with) =
            (server.create(mechanism, additive.clone()), format!("{mechanism}-b"));
        server.create(&with, merged(additive, json!({"sketch_like": mechanism})));
        collection.post("/dedup", json!({})).problem(422, "invalid");
        collection.post("/link", json!({"with": with})).problem(422, "invalid");
        collection.post("/cluster", json!({"clusters": 1})).problem(422, "invalid");
    }
}
