//! Everything that the commands send for a collection sketched by the client, as a relay between
//! them and the test's own server sees it.

use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::Engine;
use serde_json::{Value, json};

use crate::support::{KINDS, MODES, Server, client_settings, contains, content, merged, settings};

/// Runs `session` with the relay's URL, and returns all that was sent to it.
fn capture(server: &Server, session: impl FnOnce(&str) + Send) -> Vec<u8> {
    let (listener, target) = (TcpListener::bind("127.0.0.1:0").unwrap(), server.address().unwrap());
    let address = listener.local_addr().unwrap();
    let (sent, is_over) = (Mutex::new(Vec::new()), AtomicBool::new(false));
    let relay = |mut client: &TcpStream| {
        let upstream = TcpStream::connect(&target).unwrap();
        std::thread::scope(|scope| {
            let (mut from, mut to) = (&upstream, client);
            scope.spawn(move || io::copy(&mut from, &mut to));
            let (mut seen, mut buffer) = (Vec::new(), [0; 4096]);
            while let Ok(count @ 1..) = client.read(&mut buffer) {
                seen.extend(&buffer[..count]);
                (&upstream).write_all(&buffer[..count]).unwrap();
            }
            let _ = upstream.shutdown(Shutdown::Both);
            sent.lock().unwrap().append(&mut seen);
        });
    };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for client in listener.incoming().take_while(|_| !is_over.load(Ordering::SeqCst)) {
                scope.spawn(|| relay(&client.unwrap()));
            }
        });
        let outcome = scope.spawn(move || session(&format!("http://{address}"))).join();
        is_over.store(true, Ordering::SeqCst);
        TcpStream::connect(address).unwrap();
        outcome.unwrap();
    });
    sent.into_inner().unwrap()
}

/// Coordinates are given many digits, so that none turns up by chance.
fn record(kind: &str, number: u64) -> Value {
    let mut record = content(kind, number);
    for value in record.get_mut("vector").and_then(Value::as_array_mut).into_iter().flatten() {
        *value =
            format!("{:.5}1", value.as_f64().unwrap() + 0.012_34).parse::<f64>().unwrap().into();
    }
    merged(record, json!({"id": number}))
}

/// Every word, element and coordinate in `value`, in each form that it could be sent in.
fn marks(value: &Value) -> Vec<Vec<u8>> {
    match value {
        Value::String(text) => text.split(' ').map(Vec::from).collect(),
        Value::Number(number) => {
            let coordinate = number.as_f64().unwrap() as f32;
            vec![number.to_string().into(), coordinate.to_le_bytes().into()]
        }
        Value::Array(values) => values.iter().flat_map(marks).collect(),
        Value::Object(fields) => fields.values().flat_map(marks).collect(),
        _ => unreachable!("no content holds {value}"),
    }
}

/// The capture, followed by the bytes of every sketch and encoded vector in it, and the number of
/// sketches.
fn with_sketches_decoded(sent: Vec<u8>) -> (Vec<u8>, usize) {
    let text = String::from_utf8(sent).unwrap();
    let decode = |rest: &str| {
        base64::engine::general_purpose::STANDARD.decode(rest.split_once('"').unwrap().0).unwrap()
    };
    let sketches = Vec::from_iter(text.split(r#""sketch":""#).skip(1).map(decode));
    let vectors = text.split(r#""vector_b64":""#).skip(1).flat_map(decode).collect();
    ([text.into_bytes(), vectors, sketches.concat()].concat(), sketches.len())
}

#[test]
fn a_client_sketched_session_sends_no_content_and_no_secret() {
    let server = Server::new();
    let secret = server.setup.keygen("secret");
    for (kind, mode) in KINDS.into_iter().flat_map(|kind| MODES.map(|mode| (kind, mode))) {
        let name = format!("{kind}-{mode}");
        let collection = server.create(&name, client_settings(kind, mode));
        let records = Vec::from_iter((0..4).map(|number| record(kind, number)));
        let sent = capture(&server, |url| {
            let run = |command: &str, flags: &str, input: &[Value]| {
                server.setup.run(&format!("{command} {name} - --url {url}{flags}"), input)
            };
            let with_secret = " --secret-file secret";
            run("import", "", &run("sketch", with_secret, &records).lines()).lines();
            assert_eq!(run("query", " --json --secret-file secret", &records).lines().len(), 4);
            // Mistakes must not send a record either.
            run("import", "", &records).fails_with("not sent");
            run("query", "", &records).fails_with("not sent");
            run("query", with_secret, &[json!({"id": 0, "txet": records[0][kind]})])
                .fails_with("txet");
            run("query", " --secret-file secret --api-key-file secret", &records)
                .fails_with("secret");
        });
        assert_eq!(collection.count(), 4);
        let (sent, sketches) = with_sketches_decoded(sent);
        assert_eq!(sketches, 8);
        let secrets = [secret.clone().into(), hex::decode(&secret).unwrap()];
        for mark in records.iter().flat_map(|record| marks(&record[kind])).chain(secrets) {
            assert!(!contains(&sent, &mark), "{name} sent {}", mark.escape_ascii());
        }
    }
}

/// The control: the same capture and search do find what is sent raw.
#[test]
fn a_server_sketched_session_sends_its_content() {
    let server = Server::new();
    for kind in KINDS {
        server.create(kind, settings(kind, "encrypted"));
        let records = [record(kind, 0)];
        for command in ["import", "query"] {
            let sent = capture(&server, |url| {
                server.setup.run(&format!("{command} {kind} - --url {url}"), &records).text();
            });
            let (sent, _) = with_sketches_decoded(sent);
            let marks = BTreeSet::from_iter(marks(&records[0][kind]));
            let found = marks.iter().filter(|mark| contains(&sent, mark)).count();
            // Coordinates go as digits or as bytes, and not as both.
            assert_eq!(found, marks.len() / if kind == "vector" { 2 } else { 1 }, "{kind}");
        }
    }
}
