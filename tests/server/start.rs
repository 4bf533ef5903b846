//! Starting safely, access, and stopping.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use rustix::process::Signal;
use serde_json::json;

use crate::support::{ADMIN_KEY, Server, Setup, contents, files_under, item, settings, wait_for};

#[track_caller]
fn assert_refused(setup: &Setup, reason: &str) {
    let folder = setup.data_dir().join("collections");
    let stored = || folder.exists().then(|| contents(&folder)).filter(|it| !it.is_empty());
    let (before, output) = (stored(), setup.refusal());
    assert!(stored() == before, "a refusal changed the data");
    assert!(output.contains(reason), "no {reason:?} in: {output}");
}

/// Stores one item in the private collection `c`, and stops the server.
fn store_private_data(setup: &Setup) {
    let mut server = setup.start();
    server.create("c", settings("set", "encrypted")).insert([item("set", 1)]);
    server.stop();
}

#[test]
fn without_an_api_key_host_and_origin_must_be_loopback() {
    let server = Server::new();
    for (header, value) in [
        ("host", "example.org"),
        ("host", "localhost.example.org:7420"),
        ("host", "127.0.0.1.example.org"),
        ("origin", "https://example.org"),
        ("origin", "http://localhost.example.org"),
        ("origin", "null"),
    ] {
        let client = server.with_header(header, value);
        client.get("/metrics").problem(403, "not_loopback");
        client
            .collection("c")
            .send("PUT", "", settings("set", "none"))
            .problem(403, "not_loopback");
    }
    for (header, value) in
        [("host", "localhost:7420"), ("host", "[::1]"), ("origin", "http://127.0.0.1:3000")]
    {
        let listed = server.with_header(header, value).get("/v1/collections").ok();
        assert_eq!(listed, json!({"collections": []}));
    }
}

#[test]
fn the_admin_key_must_be_sent_whole_as_a_bearer_token() {
    let setup = Setup::new().with_admin_key();
    let server = setup.start();
    for path in ["/healthz", "/readyz", "/docs", "/openapi.json"] {
        server.get(path).expect(200);
    }
    assert_eq!(server.get("/v1/info").header("www-authenticate"), "Bearer");
    for wrong in ["Bearer", "Bearer correct-hors", "Basic correct-horse", ADMIN_KEY] {
        server.with_header("authorization", wrong).get("/v1/info").problem(401, "unauthorized");
    }

    let admin = server.with_header("authorization", &format!("Bearer {ADMIN_KEY}"));
    admin.with_header("host", "search.example.org").create("c", settings("set", "none"));
    assert!(!admin.get("/metrics").expect(200).text.contains(ADMIN_KEY));
    assert!(!setup.log().contains(ADMIN_KEY));
}

#[test]
fn a_missing_or_empty_api_key_file_does_not_open_the_server() {
    let setup = Setup::new().flag("--api-key-file", "api.key");
    assert_refused(&setup, "cannot read the API key file");
    fs::write(setup.path("api.key"), " \n").unwrap();
    assert_refused(&setup, "must hold one line");
}

#[test]
fn other_addresses_than_loopback_need_an_api_key() {
    // The port is taken, so a server without the check would fail to bind and still expose nothing.
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("0.0.0.0:{}", taken.local_addr().unwrap().port());
    assert_refused(&Setup::new().flag("--listen", address), "--api-key-file");
}

#[test]
fn variables_stand_in_for_flags() {
    let setup = Setup::new().without("--listen").without("--data-dir").without("--key-file");
    let setup = setup
        .env("NEARVEIL_LISTEN", "127.0.0.1:0")
        .env("NEARVEIL_DATA_DIR", "elsewhere")
        .env("NEARVEIL_KEY_FILE", "master.key");
    store_private_data(&setup);
    assert!(setup.path("elsewhere/collections").is_dir());
    assert!(files_under(&setup.path("home")).is_empty());

    let server = setup.env("NEARVEIL_API_KEY_FILE", "master.key").start();
    server.get("/v1/info").problem(401, "unauthorized");
}

#[test]
fn the_default_master_key_is_made_on_first_need_and_never_again() {
    let setup = Setup::new().without("--key-file");
    let made = || files_under(&setup.path("home"));
    setup.start().create("open", settings("set", "none"));
    assert!(made().is_empty());

    store_private_data(&setup);
    let [key] = &made()[..] else { panic!("made {:?}", made()) };
    assert!(setup.log().contains(key.to_str().unwrap()));

    fs::rename(key, setup.path("moved.key")).unwrap();
    assert_refused(&setup, "is missing");
    assert!(made().is_empty());
    assert_eq!(setup.flag("--key-file", "moved.key").start().collection("c").count(), 1);
}

#[test]
fn a_missing_malformed_or_wrong_master_key_stops_the_start() {
    let setup = Setup::new();
    store_private_data(&setup);
    let other = setup.clone().flag("--key-file", "other.key");
    assert_refused(&other, "cannot read the key file");
    assert!(!setup.path("other.key").exists());
    fs::write(setup.path("other.key"), "hunter2").unwrap();
    assert_refused(&other, "is not a key file");
    fs::write(setup.path("other.key"), "07".repeat(32)).unwrap();
    assert_refused(&other, "wrong key");
    assert_eq!(setup.start().collection("c").count(), 1);
}

#[test]
fn the_master_key_may_not_be_inside_the_data_folder() {
    let setup = Setup::new();
    fs::create_dir(setup.data_dir()).unwrap();
    fs::copy(setup.key_file(), setup.path("data/master.key")).unwrap();
    std::os::unix::fs::symlink(setup.data_dir(), setup.path("link")).unwrap();
    for path in ["data/master.key", "link/master.key", "home/../data/master.key"] {
        assert_refused(&setup.clone().flag("--key-file", path), "inside the data folder");
    }
}

#[test]
fn a_second_server_on_one_folder_is_refused() {
    let server = Server::new();
    let collection = server.create("c", settings("set", "none"));
    assert_refused(&server.setup, "another server");
    assert_eq!(collection.insert([item("set", 1)])["inserted"], 1);
}

#[test]
fn a_newer_format_stops_the_start() {
    let setup = Setup::new();
    store_private_data(&setup);
    let files = files_under(&setup.data_dir());
    let path = files.iter().find(|path| path.ends_with("manifest.json")).unwrap();
    let manifest = fs::read_to_string(path).unwrap();
    fs::write(path, manifest.replace(r#""format": "#, r#""format": 9"#)).unwrap();
    assert_refused(&setup, "upgrade nearveil");
    fs::write(path, manifest).unwrap();
    assert_eq!(setup.start().collection("c").count(), 1);
}

#[test]
fn a_shutdown_finishes_the_write_in_flight() {
    for signal in [Signal::TERM, Signal::INT] {
        let mut server = Server::new();
        let collection = server.create("c", settings("set", "encrypted"));
        let body = json!({"items": [item("set", 1)]}).to_string();
        let mut stream = TcpStream::connect(server.address().unwrap()).unwrap();
        let (path, length) = (collection.path("/items"), body.len());
        let head = format!("POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}");
        write!(stream, "{head}\r\nExpect: 100-continue\r\n\r\n").unwrap();
        // The interim reply shows that the handler has begun.
        let mut interim = *b"HTTP/1.1 100 Continue\r\n\r\n";
        stream.read_exact(&mut interim).unwrap();
        assert!(interim.starts_with(b"HTTP/1.1 100"));

        server.signal(signal);
        wait_for("the shutdown", || server.setup.log().find("shutting down"));
        stream.write_all(body.as_bytes()).unwrap();
        let reply = std::io::read_to_string(stream).unwrap();
        assert!(reply.starts_with("HTTP/1.1 200"), "{reply}");
        assert!(server.wait().success());
        server.start();
        assert_eq!(collection.count(), 1);
    }
}
