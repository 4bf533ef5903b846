//! What a node asks of its keys and its connection, and what the database gets to see.

use std::fs;
use std::net::TcpListener;

use serde_json::json;

use super::{items, nodes, stored_numbers, two_shards};
use crate::support::{KINDS, MODES, Postgres, Setup, content, item, merged, settings, wait_for};

/// Every row of every table, with bytes in hex.
fn dump(setup: &Setup) -> String {
    let tables = setup.sql("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()");
    tables.lines().map(|table| setup.sql(&format!("SELECT t FROM {table} t"))).collect()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_database_sees_no_id_content_payload_or_key_unless_the_mode_is_none() {
    let [node, _other] = nodes(Setup::new().with_admin_key(), ["1/2", "2/2"]);
    let (admin, word, coordinate) = (node.admin(), "zanzibarquokka", 0.731_234_5f32);
    let marks = [
        &b"alice@example.org"[..],
        b"privatevalue",
        word.as_bytes(),
        &[coordinate.to_le_bytes(); 3].concat(),
    ];
    let marks = marks.map(hex::encode);
    let found = || {
        Vec::from_iter(marks.iter().filter({
            let dump = dump(&node.setup);
            move |mark| dump.contains(*mark)
        }))
    };
    let fill = |kind: &str, mode: &str| {
        let content = match kind {
            "vector" => json!({"vector": vec![coordinate; 16]}),
            "set" => json!({"set": [word, "other"]}),
            "text" => json!({"text": format!("a note on the {word} and its habits")}),
            _ => json!({"fields": {"name": word}}),
        };
        let marked =
            |id| merged(content.clone(), json!({"id": id, "payload": {"note": "privatevalue"}}));
        let collection = admin.create(&format!("{kind}-{mode}"), settings(kind, mode));
        collection.insert([marked("alice@example.org"), marked("alice@example.org again")]);
        collection.job("dedup", json!({"threshold": 0.5}));
        collection
    };
    let secret =
        admin.send("POST", "/v1/keys", json!({"scopes": ["read"]})).json()["secret"].take();
    KINDS.iter().for_each(|kind| MODES[1..].iter().for_each(|mode| _ = fill(kind, mode)));
    assert_eq!(found(), [""; 0]);
    let keys = ["5a".repeat(32), secret.as_str().unwrap().into()];
    let dump = dump(&node.setup);
    assert!(keys.iter().all(|key| !dump.contains(key) && !dump.contains(&hex::encode(key))));

    let plain = KINDS.map(|kind| fill(kind, "none"));
    assert_eq!(found().len(), marks.len());
    for collection in plain {
        collection.delete(["alice@example.org", "alice@example.org again"]);
        collection.purge();
    }
    assert_eq!(found(), [""; 0]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn only_a_holder_of_the_master_key_is_a_node() {
    let [node, mut other] = two_shards();
    node.create("c", settings("set", "none")).insert(items("set", 0..10));
    node.send("POST", "/node", "hello").problem(403, "not_a_node");
    node.with_header("nearveil-node-pass", "guess")
        .send("POST", "/node", "hello")
        .problem(403, "not_a_node");

    node.setup.keygen("other.key");
    assert!(node.setup.clone().flag("--key-file", "other.key").refusal().contains("copy theirs"));
    assert!(node.setup.clone().without("--key-file").refusal().contains("is missing"));

    // Whoever can write to the database cannot send nodes elsewhere.
    let trap = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", trap.local_addr().unwrap());
    other.kill();
    node.setup.sql(&format!("UPDATE nearveil_nodes SET url = '{url}' WHERE shard = 2"));
    node.collection("c").post("/query", content("set", 1)).problem(503, "shard_unavailable");
    trap.set_nonblocking(true).unwrap();
    assert!(trap.accept().is_err());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_message_between_nodes_shows_no_query_and_an_altered_one_gets_no_answer() {
    use std::io::{Read, Write};
    let tap = TcpListener::bind("127.0.0.1:0").unwrap();
    let setup = Setup::new().on_database();
    let asking = setup.clone().flag("--shard", "1/2").start();
    let advertised = format!("http://{}", tap.local_addr().unwrap());
    let asked = setup.flag("--shard", "2/2").flag("--advertise", advertised).start();
    let collection = asking.create("c", settings("text", "none"));

    std::thread::scope(|scope| {
        scope.spawn(|| {
            let (mut stream, mut bytes) = (tap.accept().unwrap().0, Vec::new());
            let (head, body) = wait_for("the message", || {
                let mut piece = [0; 4096];
                let count = stream.read(&mut piece).unwrap();
                bytes.extend(&piece[..count]);
                let end = bytes.windows(4).position(|it| it == b"\r\n\r\n")? + 4;
                let head = String::from_utf8(bytes[..end].into()).unwrap();
                head.contains(&format!("content-length: {}\r", bytes.len() - end))
                    .then(|| (head, bytes[end..].to_vec()))
            });
            assert!(!crate::support::contains(&body, b"zanzibarquokka"));
            let pass = head.lines().find_map(|it| it.strip_prefix("nearveil-node-pass: ")).unwrap();
            let send = |body: &[u8]| {
                asked
                    .with_header("nearveil-node-pass", pass)
                    .try_send("POST", "/node", body)
                    .unwrap()
            };
            send(&[&body[1..], b"x"].concat()).problem(403, "not_a_node");

            let mut reply = send(&body).expect(200).bytes;
            reply[0] ^= 1;
            write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", reply.len()).unwrap();
            stream.write_all(&reply).unwrap();
        });
        collection
            .post("/query", json!({"text": "the zanzibarquokka"}))
            .problem(503, "shard_unavailable");
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn tls_to_the_database_is_verified() {
    let (postgres, setup) = (Postgres::new(), Setup::new());
    let [own, other] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
    postgres.give("server.crt", &own.cert.pem());
    postgres.give("server.key", &own.signing_key.serialize_pem());
    postgres.give("pg_hba.conf", "hostssl all all 127.0.0.1/32 trust");
    postgres.configure("ssl = on");
    postgres.control("start");
    let trusting = |certificate: String| {
        fs::write(setup.path("root.crt"), certificate).unwrap();
        let url =
            format!("{}?sslmode=verify-full&sslrootcert=root.crt", Postgres::url(&[&postgres]));
        fs::write(setup.path("url"), url + "\n").unwrap();
        setup.clone().flag("--database-url-file", "url")
    };
    assert!(trusting(other.cert.pem()).refusal().contains("certificate"));
    let node = trusting(own.cert.pem()).start();
    assert_eq!(node.create("c", settings("set", "none")).insert([item("set", 1)])["inserted"], 1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_commands_verify_a_database_and_rotate_its_key() {
    let setup = Setup::new().on_database();
    let mut node = setup.start();
    node.create("c", settings("set", "encrypted")).insert(items("set", 0..30));
    setup.keygen("new.key");
    let rotate = || setup.run("rotate-key new.key --key-file master.key", &[]);
    rotate().fails_with("stop them all");
    assert!(setup.run("verify --key-file master.key", &[]).text().contains("c: ok, 30 items"));

    node.stop();
    rotate().text();
    assert!(setup.refusal().contains("copy theirs"));
    let setup = setup.flag("--key-file", "new.key");
    assert_eq!(stored_numbers(&setup.start().collection("c")), Vec::from_iter(0..30));

    setup.sql("DELETE FROM nearveil_rows WHERE number = 7");
    setup.run("verify --key-file new.key", &[]).fails_with("damaged collections: 1");
    setup.start().collection("c").get("").problem(500, "collection_damaged");
    setup.sql("INSERT INTO nearveil_migrations VALUES (99)");
    assert!(setup.refusal().contains("upgrade nearveil"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn every_key_of_a_table_that_grows_starts_with_the_collection_and_the_partition() {
    let node = Setup::new().on_database().start();
    let indexes =
        node.setup.sql("SELECT indexdef FROM pg_indexes WHERE schemaname = current_schema()");
    let small = ["migrations", "cluster", "nodes", "catalog"].map(|it| format!(".nearveil_{it} "));
    let large =
        Vec::from_iter(indexes.lines().filter(|it| !small.iter().any(|name| it.contains(name))));
    assert!(
        large.len() == 4 && large.iter().all(|it| it.contains("(collection, partition, ")),
        "{large:?}"
    );
}

#[test]
fn flags_that_cannot_work_stop_the_start() {
    assert!(Setup::new().flag("--shard", "1/2").refusal().contains("NEARVEIL_DATABASE_URL"));
    let setup =
        Setup::new().with_admin_key().env("NEARVEIL_DATABASE_URL", "postgres://127.0.0.1/none");
    assert!(setup.clone().flag("--listen", "0.0.0.0:0").refusal().contains("--advertise"));
    let misused = setup.command().args(["serve", "--shard", "3/2"]).output().unwrap();
    assert!(String::from_utf8_lossy(&misused.stderr).contains("I from 1 to N"));
}
