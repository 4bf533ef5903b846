//! Homomorphic comparisons between real processes.

use std::collections::BTreeSet;
use std::fs;

use nearveil::protocol::{Answers, Asked, Blob, KeyHolder, Method, Question, Requester};
use serde_json::{Value, json};

use crate::support::{Client, Collection, Ran, Server, Setup, contains, figure, merged, settings};

fn elements(numbers: std::ops::Range<u32>) -> BTreeSet<String> {
    numbers.map(|number| format!("element-{number}")).collect()
}

fn opted_in(epsilon: f64, budget: f64) -> Value {
    merged(settings("set", "encrypted"), json!({"compare": {"epsilon": epsilon, "budget": budget}}))
}

/// The requester has the elements 0 to 99.
fn supporting(client: &Client, epsilon: f64, budget: f64) -> Collection {
    let collection = client.create("c", opted_in(epsilon, budget));
    let sets = [("same", 0..100), ("half", 50..150), ("other", 100..200)];
    collection.insert(sets.map(|(id, numbers)| json!({"id": id, "set": elements(numbers)})));
    collection
}

fn run(server: &Server, more: &str) -> Ran {
    for (name, end) in [("mine", 100), ("universe", 200)] {
        let lines = Vec::from_iter(elements(0..end)).join(" \r\n\r\n");
        fs::write(server.setup.path(name), format!("\u{feff}{lines}")).unwrap();
    }
    server
        .setup
        .run(&format!("compare mine --supporter {} --collection c {more}", server.url()), &[])
}

fn anonymizer() -> Server {
    Setup::new().env("NEARVEIL_ANONYMIZER", "true").start()
}

const RUSSELL_RAO: &str = "--measure russell-rao --universe universe";

fn offer(method: Method, id: &str, key: Blob) -> (nearveil::protocol::Offered, Value) {
    let requester = Requester::new(elements(0..10), method).unwrap();
    let (offered, offer) = requester.offer(vec![id.into()], key).unwrap();
    (offered, json!(offer))
}

fn small_universe() -> Method {
    Method::RussellRao { universe: elements(0..20) }
}

/// Opens a session, and returns the offer and the question.
fn ask(collection: &Collection, method: Method, key: Blob) -> (Asked, Value, Question) {
    let (offered, offer) = offer(method, "same", key);
    let terms = collection.post("/compare", &offer).expect(201).json();
    let (asked, question) = offered.ask(serde_json::from_value(terms).unwrap()).unwrap();
    (asked, offer, question)
}

fn own_key() -> Blob {
    KeyHolder::generate().public_key()
}

#[test]
fn two_or_three_parties_compare_several_items_by_either_measure() {
    let (server, third) = (Server::new(), anonymizer());
    supporting(&server, 100.0, 1000.0);
    for parties in [String::new(), format!(" --anonymizer {}", third.url())] {
        let results = |measure| {
            run(&server, &format!("--id same --id other --id half {measure}{parties}")).lines()
        };
        let similarities = |results: &[Value]| {
            Vec::from_iter(results.iter().map(|it| it["similarity"].as_f64().unwrap()))
        };
        assert_eq!(similarities(&results(RUSSELL_RAO)), [0.5, 0.0, 0.25]);
        let jaccard = results("--bins 256");
        let half = similarities(&jaccard)[2];
        assert!(
            similarities(&jaccard)[..2] == [1.0, 0.0] && (half - 1.0 / 3.0).abs() < 0.15,
            "{jaccard:?}"
        );
        let interval = [0, 1].map(|at| jaccard[2]["interval"][at].as_f64().unwrap());
        assert!(interval[0] < half && half < interval[1]);
        assert_eq!(
            json!([jaccard[2]["id"], jaccard[2]["epsilon"], jaccard[2]["delta"]]),
            json!(["half", 100.0, 1e-6])
        );
    }
}

#[test]
fn no_server_plays_both_roles() {
    let (server, third) = (Server::new(), anonymizer());
    supporting(&server, 1.0, 1.0);
    run(&server, &format!("--id same --anonymizer {}", server.url())).fails_with("--anonymizer");
    third.collection("c").send("PUT", "", opted_in(1.0, 1.0)).problem(404, "wrong_role");
    third.collection("c").post("/compare", "{}").problem(404, "wrong_role");
    assert!(!third.setup.data_dir().exists());
    run(&server, "--id same").lines();
}

#[test]
fn the_budget_outlasts_a_crash_a_delete_a_purge_and_a_restore() {
    let mut server = Server::new();
    let collection = supporting(&server, 0.1, 0.3);
    run(&server, "--id same").lines();
    server.crash_and_restart();
    run(&server, &format!("--id same {RUSSELL_RAO}")).lines();
    collection.delete(["same"]);
    collection.purge();
    collection.insert([json!({"id": "same", "set": ["new"]})]);
    run(&server, "--id same").lines();
    let restored = server.collection("restored");
    restored.restore(&collection.snapshot()).expect(201);
    for (collection, method) in
        [(&collection, small_universe()), (&restored, Method::Jaccard { bins: 16 })]
    {
        let refusal = collection.post("/compare", offer(method, "same", own_key()).1);
        assert_eq!(refusal.problem(409, "privacy_budget_exhausted")["field"], "ids[0]");
    }
    // One spent item refuses the session, and the others are not charged.
    run(&server, "--id half --id same").fails_with("budget");
    (0..3).for_each(|_| _ = run(&server, "--id half").lines());
    assert_eq!(
        figure(&collection.get("/leakage").ok(), "comparison_epsilon").unwrap()["value"],
        0.3
    );
}

#[test]
fn sessions_opened_together_cannot_overspend() {
    let server = Server::new();
    let collection = supporting(&server, 1.0, 2.0);
    let questions = [(); 6].map(|()| json!(ask(&collection, small_universe(), own_key()).2));
    let mut statuses = std::thread::scope(|scope| {
        let asking = questions
            .each_ref()
            .map(|it| scope.spawn(|| collection.post("/compare/answer", it.clone()).status));
        asking.map(|thread| thread.join().unwrap())
    });
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 200, 409, 409, 409, 409]);
}

#[test]
fn a_refusal_before_any_reply_costs_nothing() {
    let server = Server::new();
    let collection = supporting(&server, 1.0, 1.0);
    let jaccard = offer(Method::Jaccard { bins: 16 }, "same", own_key()).1;
    let russell_rao = offer(small_universe(), "same", own_key()).1;
    for (base, change, field) in [
        (&jaccard, json!({"public_key": Blob(vec![0; 32])}), "public_key"),
        (&jaccard, json!({"public_key": Blob(vec![0xff; 32])}), "public_key"),
        (&jaccard, json!({"public_key": "?"}), "public_key"),
        (&jaccard, json!({"bins": 5000}), "bins"),
        (&jaccard, json!({"universe_size": 5}), "universe_size"),
        (&jaccard, json!({"ids": ["same", "same"]}), "ids[1]"),
        (&russell_rao, json!({"universe_size": 100_001}), "universe_size"),
    ] {
        collection.post("/compare", merged(base.clone(), change)).invalid(field);
    }
    collection
        .post("/compare", merged(jaccard, json!({"ids": ["same", "absent"]})))
        .problem(404, "item_not_found");

    let (_, _, earlier) = ask(&collection, small_universe(), own_key());
    let (_, _, question) = ask(&collection, small_universe(), own_key());
    let moved = Question { session: question.session.clone(), ..earlier };
    assert!(
        collection.post("/compare/answer", json!(moved)).invalid("ciphertexts").contains("proof")
    );
    collection.post("/compare/answer", json!(question)).problem(404, "session_not_found");
    run(&server, "--id same").lines();
    run(&server, "--id same").fails_with("budget");
}

#[test]
fn no_step_is_replayed_and_no_message_holds_an_element() {
    let (server, third) = (Server::new(), anonymizer());
    let collection = supporting(&server, 1.0, 10.0);
    for method in [small_universe(), Method::Jaccard { bins: 16 }] {
        let session = third.send("POST", "/v1/anonymizer/sessions", "").expect(201).json();
        let key = serde_json::from_value(session["public_key"].clone()).unwrap();
        let (asked, offer, question) = ask(&collection, method, key);
        let answers = collection.post("/compare/answer", json!(question)).ok();
        collection.post("/compare/answer", json!(question)).problem(404, "session_not_found");

        let (_, relayed) =
            asked.relay(serde_json::from_value::<Answers>(answers.clone()).unwrap()).unwrap();
        let request =
            json!({"token": session["token"], "measure": offer["measure"], "answers": relayed});
        let decrypt = |request: &Value| third.send("POST", "/v1/anonymizer/decrypt", request);
        decrypt(&merged(request.clone(), json!({"token": session["public_key"]})))
            .problem(404, "session_not_found");
        let results = decrypt(&request).ok();
        decrypt(&request).problem(404, "session_not_found");

        let messages = json!([offer, question, answers, request, results]).to_string();
        let blobs =
            messages.split('"').filter_map(|text| serde_json::from_value::<Blob>(text.into()).ok());
        let bytes = Vec::from_iter(blobs.flat_map(|blob| blob.0).chain(messages.bytes()));
        assert!(bytes.len() > messages.len() * 3 / 2 && !contains(&bytes, b"element-"));
    }
}

#[test]
fn a_compare_key_suffices_and_only_a_collection_that_opted_in_answers() {
    let server = Setup::new().with_admin_key().start();
    supporting(&server.admin(), 1.0, 5.0);
    let key =
        server.admin().send("POST", "/v1/keys", json!({"scopes": ["compare"]})).expect(201).json();
    fs::write(server.setup.path("compare.key"), key["secret"].as_str().unwrap()).unwrap();
    run(&server, "--id same").fails_with("401");
    run(&server, "--id same --api-key-file compare.key").lines();

    let plain = server.admin().create("plain", settings("set", "none"));
    plain
        .post("/compare", offer(small_universe(), "a", own_key()).1)
        .problem(409, "comparison_not_enabled");
    for (change, field) in [
        (json!({"kind": "text"}), "compare"),
        (json!({"keep": "signature"}), "compare"),
        (json!({"privacy": {"mode": "randomized"}}), "compare"),
        (json!({"compare": {"epsilon": 0}}), "compare.epsilon"),
        (json!({"compare": {"budget": 0.5}}), "compare.budget"),
    ] {
        server
            .admin()
            .collection("bad")
            .send("PUT", "", merged(opted_in(1.0, 5.0), change))
            .invalid(field);
    }
}

#[test]
fn the_command_names_what_is_wrong_with_its_files() {
    let server = Server::new();
    fs::write(server.setup.path("short"), "element-1\n").unwrap();
    run(&server, "--id a --measure russell-rao --universe short").fails_with("lacks 99");
    run(&server, "--id a --measure russell-rao").fails_with("needs --universe");
    run(&server, "--id a --universe universe").fails_with("goes with");
}
