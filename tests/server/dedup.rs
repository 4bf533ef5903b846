//! Dedup jobs.

use serde_json::{Value, json};

use crate::support::matching::{
    assert_scores, copy_threshold, every_setting, exact_settings, families, likeness, named, place,
    run_of,
};
use crate::support::{Server, content, ids, item, list, merged, settings};

const OF: &str = "duplicate_of";

#[test]
fn of_equal_texts_one_stays_however_short_they_are() {
    let server = Server::new();
    let texts = [("a", "cat"), ("b", "dog"), ("c", "cat")];
    let texts = texts.map(|(id, text)| json!({"id": id, "text": text}));
    let collection = server.filled("c", settings("text", "none"), &texts);
    for request in [json!({}), json!({"threshold": 1})] {
        let job = collection.job("dedup", request);
        assert_eq!(job.rows, [json!({"id": "c", "duplicate_of": "a", "score": 1.0})]);
        let result = &job.result;
        let counts = ["items", "duplicates", "applied", "estimated"].map(|name| &result[name]);
        assert_eq!(json!(counts), json!([3, 1, false, false]));
        assert!((result["share_removed"].as_f64().unwrap() - 1.0 / 3.0).abs() < 1e-3);
        assert_eq!(result["largest_groups"], json!([{"id": "a", "size": 2}]));
    }
    assert_eq!(collection.count(), 3);
    let empty = server.create("empty", settings("text", "none")).job("dedup", json!({}));
    assert!(empty.rows.is_empty() && empty.result["share_removed"] == 0.0, "{}", empty.result);
}

#[test]
fn a_chain_is_followed_only_when_asked() {
    let server = Server::new();
    let chain = [run_of("a", 1, 10), run_of("b", 2, 10), run_of("c", 3, 10)];
    let collection = server.filled("c", settings("set", "none"), &chain);
    let kept = collection.job("dedup", json!({"threshold": 0.8}));
    assert_eq!(kept.pairs(OF), [("b", "a")]);
    assert_eq!(ids(&kept.result["near_threshold"]), ["b"]);
    let connected = collection.job("dedup", json!({"threshold": 0.8, "grouping": "connected"}));
    assert_eq!(connected.sorted_pairs(OF), [("b", "a"), ("c", "a")]);
    assert_eq!(connected.sorted_pairs("via"), [("b", "a"), ("c", "b")]);
    connected.rows.iter().for_each(|row| assert_scores(row, 9.0 / 11.0));
    assert!(collection.job("dedup", json!({"threshold": 1})).rows.is_empty());
}

#[test]
fn a_pair_right_at_the_threshold_counts_and_one_below_does_not() {
    let server = Server::new();
    let pair =
        |at: u32| [(80, "a"), (100, "b")].map(|(n, id)| run_of(&format!("{id}{at}"), 100 * at, n));
    let sets = Vec::from_iter((0..300).flat_map(pair));
    let tuned = merged(settings("set", "none"), json!({"threshold": 0.8}));
    let collection = server.filled("c", tuned, &sets);
    let found =
        |threshold: f64| collection.job("dedup", json!({"threshold": threshold})).rows.len();
    assert!(found(0.8) >= 288);
    assert_eq!([found(0.81), found(0.3)], [0, 300]);
}

#[test]
fn each_keep_chooses_its_item_and_apply_deletes_the_rest() {
    let mut server = Server::new();
    let with = |id, size, payload| merged(run_of(id, 0, size), json!({"payload": payload}));
    let items = [
        with("first", 20, json!({})),
        with("largest", 22, json!({"a": {"n": 9}})),
        with("max", 20, json!({"a": {"n": 10}})),
        with("min", 21, json!({"a": {"n": -0.5}})),
        run_of("apart", 100, 20),
    ];
    for grouping in ["kept", "connected"] {
        for (stays, keep) in [
            ("first", json!({})),
            ("largest", json!({"keep": "largest"})),
            ("max", json!({"keep": "field_max", "keep_field": "a.n"})),
            ("min", json!({"keep": "field_min", "keep_field": "a.n"})),
        ] {
            let name = format!("{grouping}-{stays}");
            let collection = server.filled(&name, settings("set", "encrypted"), &items);
            let job = collection.job(
                "dedup",
                merged(keep, json!({"grouping": grouping, "threshold": 0.5, "apply": true})),
            );
            assert_eq!(Vec::from_iter(job.pairs(OF).iter().map(|it| it.1)), [stays; 3]);
            assert_eq!(job.result["applied"], true);
            assert_eq!(ids(&collection.scroll(json!({})).into()), [stays, "apart"]);
        }
    }
    server.crash_and_restart();
    assert_eq!(server.collection("connected-min").count(), 2);
}

#[test]
fn copies_are_found_in_every_kind_and_mode() {
    let server = Server::new();
    server.setup.keygen("secret");
    for (name, kind, settings) in every_setting() {
        let copies = [named("x", content(kind, 3)), named("y", content(kind, 7))];
        let items = Vec::from_iter((0..20).map(|it| item(kind, it)).chain(copies));
        let collection = server.filled(&name, settings, &items);
        let job = collection.job("dedup", json!({"threshold": copy_threshold(kind)}));
        assert_eq!(job.sorted_pairs(OF), [("x", "3"), ("y", "7")], "{name}");
        let answer = collection.query(json!({"id": "x"}));
        assert_eq!(job.result["estimated"], answer["estimated"], "{name}");
        if name.contains("noise") {
            assert!(job.result["predicted_false_matches"].is_number(), "{name}");
        }
    }
}

#[test]
fn it_agrees_with_comparing_every_pair() {
    let server = Server::new();
    for (metric, threshold) in [("jaccard", 0.5), ("cosine", 0.93), ("l2", -0.9), ("dot", 6.0)] {
        let (kind, settings) = exact_settings(metric);
        let items = families(kind, 600, 1);
        let (collection, scores) =
            (server.filled(metric, settings, &items), likeness(metric, &items, &items));
        let are_alike = |a: usize, b: usize| scores[a][b] >= threshold;
        let run = |grouping| {
            let mut rows = collection
                .job("dedup", json!({"threshold": f64::abs(threshold), "grouping": grouping}))
                .rows;
            rows.sort_by_key(|row| place(row, "id"));
            rows
        };

        let (mut kept, mut dropped) = (Vec::new(), Vec::new());
        for at in 0..items.len() {
            let is_duplicate = kept.iter().any(|&other| are_alike(at, other));
            if is_duplicate { &mut dropped } else { &mut kept }.push(at);
        }
        assert!(dropped.len() > 50 && kept.len() > 200, "{metric}: {}", dropped.len());
        let rows = run("kept");
        assert_eq!(Vec::from_iter(rows.iter().map(|row| place(row, "id"))), dropped, "{metric}");
        for row in &rows {
            let (at, other) = (place(row, "id"), place(row, OF));
            assert!(kept.contains(&other) && are_alike(at, other), "{row}");
            assert_scores(row, scores[at][other]);
        }

        let mut first = Vec::from_iter(0..items.len());
        for (a, b) in (0..items.len()).flat_map(|a| (0..a).map(move |b| (a, b))) {
            if are_alike(a, b) {
                let (low, high) = (first[a].min(first[b]), first[a].max(first[b]));
                first.iter_mut().filter(|it| **it == high).for_each(|it| *it = low);
            }
        }
        let rows = run("connected");
        let expected = Vec::from_iter(first.into_iter().enumerate().filter(|(at, of)| at != of));
        let found = Vec::from_iter(rows.iter().map(|row| (place(row, "id"), place(row, OF))));
        assert_eq!(found, expected, "{metric}");
        for row in &rows {
            assert!(are_alike(place(row, "id"), place(row, "via")), "{row}");
            assert_scores(row, scores[place(row, "id")][place(row, "via")]);
        }
    }
}

/// Comparing all their pairs would outlast the test's patience.
#[test]
fn a_hundred_thousand_copies_leave_one() {
    let server = Server::new();
    let collection = server.create("c", settings("text", "none"));
    let page = json!({"text": "this page could not be found"});
    for batch in 0..10 {
        collection.insert((0..10_000).map(|at| named(10_000 * batch + at, page.clone())));
    }
    collection.post("/dedup", json!({"apply": true})).invalid("threshold");
    for request in [json!({"grouping": "connected"}), json!({"threshold": 0.9, "apply": true})] {
        let job = collection.job("dedup", request);
        assert!(job.rows.len() == 99_999 && job.rows.iter().all(|row| row[OF] == "0"));
        assert_eq!(list(&job.result["largest_groups"]), [json!({"id": "0", "size": 100_000})]);
    }
    assert_eq!(collection.count(), 1);
}

#[test]
fn scores_that_are_mostly_noise_delete_nothing() {
    let server = Server::new();
    for (kind, privacy) in [("set", json!({"epsilon": 0.5})), ("vector", json!({"radius": 2}))] {
        let loud = merged(settings(kind, "noise"), json!({"privacy": privacy}));
        let collection =
            server.filled(kind, loud, &Vec::from_iter((0..200).map(|it| item(kind, it))));
        collection.post("/dedup", json!({"threshold": 0.5, "apply": true})).invalid("apply");
        let job = collection.job("dedup", json!({"threshold": 0.5}));
        assert!(job.result["predicted_false_matches"].as_f64().unwrap() > 1.0, "{}", job.result);
        assert_eq!(collection.count(), 200);
    }
}

#[test]
fn a_request_that_makes_no_sense_is_refused_by_name() {
    let server = Server::new();
    let signatures = merged(settings("set", "none"), json!({"keep": "signature"}));
    let sets = server.create("sets", signatures);
    let vectors = server.create("vectors", settings("vector", "none"));
    let refusals: [(_, Value, _); 8] = [
        (&vectors, json!({}), "threshold"),
        (&vectors, json!({"threshold": 0.9, "keep": "largest"}), "keep"),
        (&sets, json!({"threshold": 1.5}), "threshold"),
        (&sets, json!({"keep": "largest"}), "keep"),
        (&sets, json!({"keep": "last"}), "keep"),
        (&sets, json!({"keep": "field_max"}), "keep_field"),
        (&sets, json!({"keep_field": "n"}), "keep_field"),
        (&sets, json!({"grouping": "all"}), "grouping"),
    ];
    for (collection, request, field) in refusals {
        collection.post("/dedup", request).invalid(field);
    }
    server.collection("absent").post("/dedup", "{}").expect(404);
    assert!(server.jobs().is_empty());
}

#[test]
fn under_noise_unusual_sets_are_not_taken_for_duplicates() {
    let server = Server::new();
    let usual = |n: u32| {
        let own = 10_000 + 10 * n;
        json!({"id": n, "set": Vec::from_iter((0..30).chain(own..own + 10))})
    };
    let mut items = Vec::from_iter((0..600).map(usual));
    items.extend([run_of("a", 1000, 40), run_of("b", 1030, 40)]);
    let noise = json!({"kind": "set", "privacy": {"mode": "noise", "epsilon": 200}});
    let collection = server.filled("c", noise, &items);
    let answer = collection.query(json!({"id": "a", "k": 1}));
    assert!(answer["hits"][0]["score"].as_f64().unwrap() < 0.3, "{answer}");
    assert!(collection.job("dedup", json!({"threshold": 0.9, "apply": true})).rows.is_empty());
}

#[test]
fn block_scores_remove_nothing() {
    let server = Server::new();
    let blocks = merged(settings("vector", "randomized"), json!({"privacy": {"block": 2}}));
    let collection = server.filled("c", blocks, &[item("vector", 1)]);
    collection.post("/dedup", json!({"threshold": 0.9, "apply": true})).invalid("apply");
    let screened = json!({"items": [item("vector", 2)], "unless_similar": 0.9});
    collection.post("/items", screened).invalid("unless_similar");
}

#[test]
fn saturated_sketches_are_counted_by_a_dedup_and_refused_by_a_clustering() {
    let server = Server::new();
    let large = Vec::from_iter((0..3).map(|n| run_of(&n.to_string(), 20_000 * n, 20_000)));
    let collection = server.filled("c", settings("set", "noise"), &large);
    let job = collection.job("dedup", json!({}));
    assert!(job.rows.is_empty() && job.result["saturated"] == 3, "{}", job.result);
    assert!(
        collection.post("/cluster", json!({"clusters": 2})).invalid("").contains("typical_size")
    );
}
