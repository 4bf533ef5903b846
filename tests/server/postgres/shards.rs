//! Sharded nodes answer as one node on sled does.

use std::collections::BTreeSet;

use nearveil::protocol::{KeyHolder, Method, Requester};
use serde_json::{Value, json};

use super::{items, nodes, stored_numbers, two_shards};
use crate::support::matching::{exact_settings, families};
use crate::support::{
    Collection, KINDS, MODES, Server, Setup, content, ids, list, merged, settings,
};

/// The same collection on sled, with the same keys and noise.
fn copy_on_sled(collection: &Collection, sled: &Server) -> Collection {
    let copy = sled.collection(&collection.name);
    copy.restore(&collection.snapshot()).expect(201);
    copy
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_snapshot_moves_every_kind_and_mode_both_ways() {
    let (sled, [first, second]) = (Server::new(), two_shards());
    for (kind, mode) in KINDS.into_iter().flat_map(|kind| MODES.map(|mode| (kind, mode))) {
        let source = sled.create(&format!("{kind}-{mode}"), settings(kind, mode));
        source.insert(items(kind, 0..60).into_iter().chain(items(kind, 5..7)));
        source.delete([5, 9]);
        first.collection(&source.name).restore(&source.snapshot()).expect(201);

        let (sharded, back) = (second.collection(&source.name), sled.collection("back"));
        back.restore(&sharded.snapshot()).expect(201);
        for moved in [&sharded, &back] {
            assert_eq!(
                moved.scroll(json!({"limit": 7})),
                source.scroll(json!({})),
                "{kind} {mode}"
            );
            assert_eq!(ids(&moved.query(merged(content(kind, 33), json!({"k": 1})))), ["33"]);
            let third_release = moved.post("/items", json!({"items": items(kind, 5..6)}));
            assert_eq!(third_release.status, if mode == "noise" { 409 } else { 200 });
        }
        back.send("DELETE", "", "").ok();
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn exact_queries_and_jobs_give_what_sled_gives() {
    let (sled, nodes) = (Server::new(), nodes(Setup::new(), ["1/3", "2/3", "3/3"]));
    for (metric, threshold) in [("cosine", 0.9), ("l2", 1.0), ("jaccard", 0.5)] {
        let (kind, settings) = exact_settings(metric);
        let records = families(kind, 400, 1);
        let with_payload =
            |(at, it): (usize, &Value)| merged(it.clone(), json!({"payload": {"n": at}}));
        let written = nodes[0].create(metric, settings);
        written.insert(records.iter().enumerate().map(with_payload));
        written.delete([3, 4]);
        let (sharded, whole) = (nodes[1].collection(metric), copy_on_sled(&written, &sled));

        let options = [
            json!({"k": 3, "with_payload": true}),
            json!({"threshold": threshold}),
            json!({"threshold": threshold, "k": 1}),
            json!({"k": 2, "filter": {"field": "n", "lt": 200}}),
        ];
        let queries =
            Vec::from_iter((10..60).flat_map(|id| {
                options.clone().map(|it| merged(it, json!({"id": id, "exact": true})))
            }));
        // Which of two items with one score comes first is up to the index.
        let outline = |answer: &Value| {
            let scores = Vec::from_iter(list(&answer["hits"]).iter().map(|it| it["score"].clone()));
            (scores, answer["truncated"].clone())
        };
        let answers = [&sharded, &whole].map(|it| it.query_batch(queries.clone()));
        assert!(answers[0].iter().map(outline).eq(answers[1].iter().map(outline)), "{metric}");
        assert!(answers[0].iter().any(|it| it["truncated"] == true), "{metric}");
        let of_threshold = |at: usize| {
            answers[at].iter().skip(1).step_by(4).map(|it| BTreeSet::from_iter(ids(it)))
        };
        assert!(of_threshold(0).eq(of_threshold(1)));

        for (job, request) in [
            ("cluster", json!({"clusters": 20})),
            ("dedup", json!({"threshold": threshold, "grouping": "connected"})),
            ("dedup", json!({"threshold": threshold, "apply": true})),
        ] {
            let [ours, theirs] = [&sharded, &whole].map(|it| it.job(job, request.clone()));
            assert!(!ours.rows.is_empty());
            assert_eq!((ours.result, ours.rows), (theirs.result, theirs.rows), "{metric} {job}");
        }
        assert_eq!(stored_numbers(&nodes[2].collection(metric)), stored_numbers(&whole));
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn another_number_of_shards_moves_no_row() {
    let [mut first, mut second] = two_shards();
    first.create("c", settings("set", "encrypted")).insert(items("set", 0..1200));
    let share = |node: &Server| {
        assert_eq!(node.collection("c").count(), 1200);
        node.collection("c").metric("items") / 1200.0
    };
    assert!([&first, &second].into_iter().map(share).all(|it| (0.4..0.6).contains(&it)));
    let rows = || {
        first.setup.sql(
            "SELECT md5(string_agg(xmin || ' ' || number, ' ' ORDER BY number)) FROM nearveil_rows",
        )
    };
    let before = rows();

    let thirds =
        ["1/3", "2/3", "3/3"].map(|shard| first.setup.clone().flag("--shard", shard).start());
    assert_eq!(rows(), before);
    assert!(thirds.iter().map(share).all(|it| (0.25..0.42).contains(&it)));
    // Both layouts serve meanwhile.
    second.collection("c").delete([0]);
    [&mut first, &mut second].into_iter().for_each(Server::stop);
    assert_eq!(stored_numbers(&thirds[1].collection("c")), Vec::from_iter(1..1200));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_missing_shard_is_a_503_and_never_a_part_of_the_answer() {
    let [first, mut second] = two_shards();
    let collection = first.create("c", settings("set", "encrypted"));
    collection.insert(items("set", 0..100));
    second.kill();

    first.get("/readyz").expect(200);
    for (route, body) in [
        ("/query", content("set", 1)),
        ("/query/batch", json!({"queries": [content("set", 1)]})),
        ("/scroll", json!({})),
        ("/get", json!({"ids": Vec::from_iter(0..100)})),
        ("/items", json!({"items": items("set", 100..200)})),
        ("/delete", json!({"filter": {"field": "n", "gte": 0}})),
    ] {
        let problem = collection.post(route, body).problem(503, "shard_unavailable");
        assert!(problem["detail"].as_str().unwrap().contains("2/2"));
    }
    for route in ["", "/leakage"] {
        collection.get(route).problem(503, "shard_unavailable");
    }
    // These read the database alone.
    assert_eq!(collection.job("dedup", json!({})).result["items"], 100);
    let sled = Server::new();
    assert_eq!(copy_on_sled(&collection, &sled).count(), 100);

    second.start();
    assert_eq!(stored_numbers(&collection), Vec::from_iter(0..100));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_comparison_opened_on_one_node_is_answered_once_on_another() {
    let [first, second] = two_shards();
    let settings =
        merged(settings("set", "encrypted"), json!({"compare": {"epsilon": 1, "budget": 1}}));
    first.create("c", settings).insert(items("set", 0..8));
    let requester = Requester::new(["a".to_owned()].into(), Method::Jaccard { bins: 16 }).unwrap();
    let ids = Vec::from_iter((0..8).map(|id| id.to_string()));
    let (offered, offer) = requester.offer(ids, KeyHolder::generate().public_key()).unwrap();
    let terms = first.collection("c").post("/compare", json!(offer)).expect(201).json();
    let question = json!(offered.ask(serde_json::from_value(terms).unwrap()).unwrap().1);

    let answers = second.collection("c").post("/compare/answer", &question).ok();
    assert_eq!(list(&answers["answers"]).len(), 8);
    first.collection("c").post("/compare/answer", &question).problem(404, "session_not_found");
    second.collection("c").post("/compare", json!(offer)).problem(409, "privacy_budget_exhausted");
}
