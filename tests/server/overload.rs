//! Slow clients, abandoned requests and the memory budget. `tests/drills` has the long runs.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Reply, Server, Setup, content, item, merged, settings, wait_for};

fn connect(server: &Server, bytes: impl AsRef<[u8]>) -> TcpStream {
    let mut stream = TcpStream::connect(server.address().unwrap()).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
    stream.write_all(bytes.as_ref()).unwrap();
    stream
}

fn head(route: &str, length: usize) -> String {
    let path = format!("/v1/collections/c{route}");
    format!("POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n")
}

fn wait_until_only_ours_is_open(server: &Server) {
    wait_for("connections to close", || {
        server.metric("nearveil_http_connections").filter(|&it| it <= 1.0)
    });
}

#[test]
fn connections_that_keep_the_server_waiting_are_closed() {
    let server = Setup::new().flag("--idle-timeout", "1").start();
    server.create("c", settings("set", "none"));
    let health = "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n";
    let stalled = head("/items", 1000) + "{";
    let cases = [("", ""), ("GET /hea", ""), (health, "HTTP/1.1 200"), (&stalled, "HTTP/1.1 408")];
    let streams = cases.map(|(sent, reply)| (connect(&server, sent), reply));

    let mut trickle = connect(&server, head("/items", 1_000_000));
    wait_for("a trickle to be cut off", || {
        std::thread::sleep(Duration::from_millis(100));
        trickle.write_all(b" ").err()
    });
    for (stream, expected) in streams {
        assert!(std::io::read_to_string(stream).unwrap().starts_with(expected));
    }
}

#[test]
fn a_client_that_reads_nothing_is_dropped() {
    let server = Setup::new().flag("--idle-timeout", "2").start();
    let payload = json!({"payload": {"filler": "x".repeat(1_000_000)}});
    server.create("c", settings("set", "none")).insert([merged(item("set", 1), payload)]);
    let body = json!({"ids": vec!["1"; 60]}).to_string();
    let mut stream = connect(&server, head("/get", body.len()) + &body);
    stream.read_exact(&mut [0; 12]).unwrap();
    wait_until_only_ours_is_open(&server);
    let mut rest = Vec::new();
    assert!(stream.read_to_end(&mut rest).is_err() || rest.len() < 60_000_000);
}

#[test]
fn connections_past_the_limit_are_closed_at_once() {
    let server = Setup::new().flag("--memory-limit", "128MiB").start();
    assert_eq!(server.get("/v1/info").ok()["limits"]["connections"], 256);
    let mut streams = Vec::from_iter((0..300).map(|_| connect(&server, "")));
    assert_eq!(streams[299].read(&mut [0]).unwrap(), 0);
    assert_eq!(server.metric("nearveil_http_refused_connections_total"), Some(45.0));
    drop(streams);
    wait_until_only_ours_is_open(&server);
    connect(&server, "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
        .read_exact(&mut [0; 12])
        .unwrap();
}

#[test]
fn an_abandoned_batch_stops() {
    let server = Server::new();
    let collection = server.create("c", settings("vector", "none"));
    for first in (0..40_000).step_by(10_000) {
        collection.insert((first..first + 10_000).map(|n| item("vector", n)));
    }
    let slow = merged(content("vector", 1), json!({"exact": true, "k": 100}));
    let body = json!({"queries": vec![slow; 10_000]}).to_string();
    let stream = connect(&server, head("/query/batch", body.len()) + &body);
    wait_for("the batch to start", || (collection.metric("queries_total") > 0.0).then_some(()));
    drop(stream);
    wait_until_only_ours_is_open(&server);
    let mut answered = 0.0;
    wait_for("the count to settle", || {
        std::thread::sleep(Duration::from_millis(300));
        (std::mem::replace(&mut answered, collection.metric("queries_total")) == answered)
            .then_some(())
    });
    assert!(answered < 10_000.0);
}

/// A client that does as a 503 tells it.
fn patiently(mut send: impl FnMut() -> Reply) -> Reply {
    wait_for("memory", || Some(send()).filter(|reply| reply.status != 503))
}

#[test]
fn a_request_too_large_for_memory_is_refused() {
    let server = Setup::new().flag("--memory-limit", "200MiB").start();
    let collection = server.create("c", settings("set", "none"));
    let many = format!(r#"{{"items": [{{"id": 1, "set": [{}1]}}]}}"#, "1,".repeat(4_000_000));
    patiently(|| collection.post("/items", &many)).problem(507, "memory_full");

    let large = merged(item("set", 1), json!({"payload": {"filler": "x".repeat(1_000_000)}}));
    patiently(|| collection.post("/items", json!({"items": [large]}))).ok();
    let refusal = collection.post("/get", json!({"ids": vec!["1"; 250]}));
    assert!([503, 507].contains(&refusal.status) && refusal.text.contains("--memory-limit"));
    patiently(|| collection.get("/items/1")).ok();
}

#[test]
fn full_indexes_refuse_inserts_until_items_are_deleted_and_purged() {
    let server = Setup::new().flag("--memory-limit", "200MiB").start();
    let collection = server.create("c", settings("set", "none"));
    let insert = |batch: u64| {
        let payload = json!({"batch": batch, "filler": "x".repeat(950)});
        let item = |n| json!({"id": 2000 * batch + n, "set": [n], "payload": payload});
        let body = json!({"items": Value::from_iter((0..2000).map(item))});
        patiently(|| collection.post("/items", &body))
    };
    let (batches, refusal) =
        (0..100).map(|it| (it, insert(it))).find(|it| it.1.status != 200).unwrap();
    refusal.problem(507, "memory_full");
    assert!(batches > 10 && collection.count() as u64 == 2000 * batches);
    collection.query(json!({"set": [1]}));
    collection.delete(0..10_000);
    patiently(|| collection.post("/purge", "")).ok();
    insert(batches).ok();
}

#[test]
fn without_memory_for_a_lookup_a_query_scans() {
    let server = Setup::new().flag("--memory-limit", "200MiB").start();
    let collection =
        server.create("c", merged(settings("text", "none"), json!({"keep_text": false})));
    let words =
        |range: std::ops::Range<u32>| Vec::from_iter(range.map(|it| it.to_string())).join(" ");
    for batch in 0..30 {
        let item = |n: u32| json!({"id": n, "text": words(n * 1000..(n + 1) * 1000)});
        let body = json!({"items": Value::from_iter((100 * batch..100 * (batch + 1)).map(item))});
        patiently(|| collection.post("/items", &body)).ok();
    }
    let before = collection.metric("index_memory_bytes");
    // Among three million shingles, some 32-bit hashes collide, and would trail the true hits.
    let quoted =
        collection.query(json!({"text": words(7100..7200), "measure": "containment", "k": 1}));
    assert_eq!(quoted["hits"], json!([{"id": "7", "score": 1.0}]));
    let straddling = collection.query(json!({"text": words(7900..8300), "k": 2}));
    assert_eq!(crate::support::ids(&straddling), ["8", "7"]);
    assert_eq!(collection.metric("index_memory_bytes"), before);
}
