//! Collections sketched by the client, through `sketch`, `import` and `query`.

use std::fs;

use serde_json::{Value, json};

use crate::support::{
    KINDS, MODES, Server, client_settings, content, ids, is_lossy, item, merged, scores, settings,
};

fn server_with_secrets() -> Server {
    let server = Server::new();
    server.setup.keygen("secret");
    server.setup.keygen("other");
    server
}

fn items(kind: &str, count: u64) -> Vec<Value> {
    (0..count).map(|number| item(kind, number)).collect()
}

fn check_life(kind: &str, mode: &str) {
    println!("{kind} in {mode}");
    let mut server = server_with_secrets();
    let collection = server.create("c", client_settings(kind, mode));
    let items = items(kind, 20);
    let write = |sketches: &[Value]| collection.post("/items", json!({"items": sketches}));
    let ask = |sketch: &Value| collection.post("/query", json!({"sketch": sketch["sketch"]}));
    let sketch = |flags: &str| server.run(&format!("sketch c - {flags}"), &items).lines();
    let (ours, foreign) = (sketch("--secret-file secret"), sketch("--secret-file other"));
    let our_query = sketch("--secret-file secret --queries").remove(3);
    let foreign_query = sketch("--secret-file other --queries").remove(3);

    write(&items).invalid(&format!("items[0].{kind}"));
    collection.post("/query", content(kind, 0)).invalid(kind);
    // A batch that is refused fixes no fingerprint.
    let mixed = write(&[foreign[0].clone(), ours[1].clone()]);
    assert_eq!(mixed.problem(409, "fingerprint_mismatch")["field"], "items[1].sketch");
    server.run("import c -", &ours).lines();
    assert_eq!(collection.count(), 20);
    assert_eq!(collection.get("/items/3").ok(), json!({"id": "3"}));
    if is_lossy(mode) {
        write(std::slice::from_ref(&our_query)).invalid("items[0].sketch");
        ask(&ours[3]).invalid("sketch");
    } else {
        assert_eq!(our_query, ours[3]);
    }

    let queries = Vec::from_iter((0..5).map(|it| merged(content(kind, it), json!({"id": it}))));
    let answers = server.run("query c - --json --secret-file secret -k 2", &queries).lines();
    assert_eq!(answers.len(), 5);
    for (number, answer) in answers.iter().enumerate() {
        let id = number.to_string();
        assert_eq!((ids(answer)[0], &answer["id"]), (&*id, &json!(id)));
        assert!(scores(answer)[0] > if is_lossy(mode) { 0.5 } else { 0.999 }, "{answer}");
    }
    server.run("query c - --json --secret-file other", &queries).fails_with("409");

    let refuses_foreign = || {
        write(&foreign).problem(409, "fingerprint_mismatch");
        assert_eq!(ask(&foreign_query).problem(409, "fingerprint_mismatch")["field"], "sketch");
    };
    refuses_foreign();
    server.crash_and_restart();
    refuses_foreign();
    assert_eq!(ids(&ask(&our_query).ok())[0], "3");
    collection.delete(0..20);
    collection.purge();
    refuses_foreign();
    server.restart();
    refuses_foreign();
    write(&ours).ok();
}

#[test]
fn vectors_in_every_mode() {
    MODES.into_iter().for_each(|mode| check_life("vector", mode));
}

#[test]
fn sets_text_and_fields_in_every_mode() {
    for kind in &KINDS[1..] {
        MODES.into_iter().for_each(|mode| check_life(kind, mode));
    }
}

#[test]
fn every_other_sketch_setting_works_too() {
    let server = server_with_secrets();
    for (at, (kind, mode, more)) in [
        ("vector", "encrypted", json!({"metric": "l2", "buckets": "p_stable"})),
        ("vector", "noise", json!({"metric": "l2"})),
        ("vector", "randomized", json!({"privacy": {"block": 4}})),
        ("vector", "noise", json!({"privacy": {"mechanism": "hash", "width": 0.01}})),
        ("set", "noise", json!({"privacy": {"mechanism": "laplace"}})),
        ("set", "noise", json!({"privacy": {"mechanism": "gaussian", "epsilon": 500}})),
    ]
    .into_iter()
    .enumerate()
    {
        let collection =
            server.create(&format!("c{at}"), merged(client_settings(kind, mode), more));
        let items = items(kind, if kind == "vector" { 1100 } else { 20 });
        collection
            .insert(server.run(&format!("sketch c{at} - --secret-file secret"), &items).lines());
        collection.wait_until_trained();
        let queries = Vec::from_iter((0..5).map(|it| content(kind, it)));
        let answers =
            server.run(&format!("query c{at} - --json --secret-file secret"), &queries).lines();
        assert!(answers.iter().map(|it| ids(it)[0]).eq(["0", "1", "2", "3", "4"]), "{at}");
    }
}

#[test]
fn settings_from_a_file_need_no_server_and_must_be_the_collections() {
    let mut server = server_with_secrets();
    let agreed = client_settings("set", "noise");
    let collection = server.create("c", agreed.clone());
    let weaker = merged(agreed.clone(), json!({"privacy": {"epsilon": 61}}));
    let url = server.url();
    let sketch = |settings: &Value, flags: &str| {
        fs::write(server.setup.path("settings"), settings.to_string()).unwrap();
        // The server has no collection of this name, so asking it would fail.
        let command =
            format!("sketch absent - --url {url} --secret-file secret --settings settings");
        server.setup.run(&(command + flags), &items("set", 3))
    };
    sketch(&settings("set", "noise"), "").fails_with("sketched_by");
    let refused = collection.post("/items", json!({"items": sketch(&weaker, "").lines()}));
    refused.problem(409, "fingerprint_mismatch");
    let query = json!({"sketch": sketch(&weaker, " --queries").lines()[0]["sketch"]});
    collection.post("/query", query).problem(409, "fingerprint_mismatch");
    collection.insert(sketch(&agreed, "").lines());
    server.restart();
    let answers = server
        .run("query c - --json --secret-file secret --settings settings", &[content("set", 1)]);
    assert_eq!(ids(&answers.lines()[0])[0], "1");
}

#[test]
fn payloads_are_passed_on_only_when_asked() {
    let server = server_with_secrets();
    let collection = server.create("c", client_settings("text", "encrypted"));
    for (flags, stored) in
        [("", json!({"id": "0"})), (" --with-payloads", json!({"id": "0", "payload": {"n": 0}}))]
    {
        let sketches =
            server.run(&format!("sketch c - --secret-file secret{flags}"), &items("text", 1));
        server.run("import c - --if-exists replace", &sketches.lines()).lines();
        assert_eq!(collection.scroll(json!({})), [stored]);
    }
}

#[test]
fn a_broken_or_misplaced_sketch_is_refused() {
    let server = server_with_secrets();
    for (kind, mode) in [("vector", "encrypted"), ("set", "encrypted"), ("set", "noise")] {
        let name = format!("{kind}-{mode}");
        let collection = server.create(&name, client_settings(kind, mode));
        let made = server.run(&format!("sketch {name} - --secret-file secret"), &items(kind, 1));
        let whole = made.lines()[0]["sketch"].as_str().unwrap().to_string();
        let batch = |sketch: &str| json!({"items": [{"id": "a", "sketch": sketch}]});
        let other_version = format!("B{}", &whole[1..]);
        for broken in ["", "!", &whole[..24], &whole[..whole.len() - 8], &other_version] {
            collection.post("/items", batch(broken)).invalid("items[0].sketch");
        }
        let ordinary = server.create(&format!("{name}-ordinary"), settings(kind, mode));
        ordinary.post("/items", batch(&whole)).invalid("items[0].sketch");
        collection.post("/items", batch(&whole)).ok();
    }
}

#[test]
fn the_servers_settings_are_noted_beside_the_secret_and_may_not_change() {
    let server = server_with_secrets();
    let agreed = client_settings("set", "noise");
    let collection = server.create("c", agreed.clone());
    let run =
        |command| server.run(&format!("{command} c - --secret-file secret"), &items("set", 1));
    let note = server.setup.path("secret.c.json");
    let noted = || serde_json::from_slice::<Value>(&fs::read(&note).unwrap()).unwrap();
    run("sketch").lines();
    run("sketch").lines();
    collection.send("DELETE", "", "").ok();
    server.create("c", merged(agreed, json!({"privacy": {"epsilon": 61}})));
    run("sketch").fails_with("differ from those in secret.c.json");
    run("query").fails_with("differ from those in secret.c.json");
    assert_eq!(noted()["privacy"]["epsilon"], 60.0);
    fs::remove_file(&note).unwrap();
    run("sketch").lines();
    assert_eq!(noted()["privacy"]["epsilon"], 61.0);
}

#[test]
fn import_does_not_send_a_querys_sketch() {
    let server = server_with_secrets();
    server.create("c", client_settings("set", "noise"));
    let sketch = |flags: &str| {
        server.run(&format!("sketch c - --secret-file secret{flags}"), &items("set", 1)).lines()
    };
    let was_sent = || server.get("/metrics").text.contains("/items\"");
    let mixed = [sketch(""), sketch(" --queries")].concat();
    server.run("import c -", &mixed).fails_with("line 2: not sent");
    assert!(!was_sent());
    server.run("import c -", &mixed[..1]).lines();
    assert!(was_sent());
}

#[test]
fn a_collection_sketched_like_another_takes_only_the_same_secret() {
    let mut server = server_with_secrets();
    let sketch = |server: &Server, name: &str, secret: &str| {
        server.run(&format!("sketch {name} - --secret-file {secret}"), &items("set", 2)).lines()
    };
    let agreed = client_settings("set", "encrypted");
    server.create("a", agreed.clone()).insert(sketch(&server, "a", "secret"));
    let copy = server.create("b", merged(agreed, json!({"sketch_like": "a"})));
    let foreign = json!({"items": sketch(&server, "b", "other")});
    copy.post("/items", &foreign).problem(409, "fingerprint_mismatch");
    server.crash_and_restart();
    copy.post("/items", &foreign).problem(409, "fingerprint_mismatch");
    copy.insert(sketch(&server, "b", "secret"));
}
