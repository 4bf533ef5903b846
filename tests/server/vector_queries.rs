//! Vector scores, and the query options that all kinds share.

use serde_json::{Value, json};

use crate::support::{
    KINDS, MODES, Server, content, ids, is_lossy, item, merged, scores, settings, vector_b64,
};

#[test]
fn each_metric_scores_and_cuts_off_as_defined() {
    let server = Server::new();
    for (metric, order, expected) in [
        ("cosine", "abcd", [1.0, 0.6, 0.0, -1.0]),
        ("dot", "bacd", [3.0, 1.0, 0.0, -4.0]),
        ("l2", "acbd", [0.0, 2f64.sqrt(), 20f64.sqrt(), 5.0]),
    ] {
        let shape = json!({"dim": 2, "metric": metric});
        let collection = server.create(metric, merged(settings("vector", "encrypted"), shape));
        let points = [("a", [1, 0]), ("b", [3, 4]), ("c", [0, 1]), ("d", [-4, 0])];
        collection.insert(points.map(|(id, vector)| json!({"id": id, "vector": vector})));
        let answer = collection.query(json!({"vector": [1, 0]}));
        assert_eq!(ids(&answer).concat(), order);
        assert_eq!(collection.query(json!({"vector_b64": vector_b64(&[1.0, 0.0])})), answer);
        for (at, (score, expected)) in scores(&answer).into_iter().zip(expected).enumerate() {
            assert!((score - expected).abs() < 1e-3, "{metric}: {answer}");
            // A score equal to the threshold counts.
            let cut = collection.query(json!({"vector": [1, 0], "threshold": expected}));
            assert_eq!(ids(&cut).concat(), order[..=at], "{metric} at {expected}");
        }
    }
}

#[test]
fn the_shared_options_work_in_every_kind_and_mode() {
    let server = Server::new();
    for (kind, mode) in KINDS.into_iter().flat_map(|kind| MODES.map(|mode| (kind, mode))) {
        println!("{kind} in {mode}");
        let collection = server.create(&format!("{kind}-{mode}"), settings(kind, mode));
        let like = |options| merged(content(kind, 7), options);
        let empty = json!({"hits": [], "estimated": is_lossy(mode), "truncated": false});
        assert_eq!(collection.query(like(json!({}))), empty);

        // Twelve copies, more than the default k, among unrelated items.
        let copy = |number| merged(item(kind, number), content(kind, 7));
        collection.insert((100..150).map(|number| item(kind, number)).chain((0..12).map(copy)));
        let found = |query| {
            let answer = collection.query(query);
            assert_eq!(answer["estimated"], is_lossy(mode));
            assert!(scores(&answer).is_sorted_by(|a, b| a >= b), "{answer}");
            let mut numbers = Vec::from_iter(ids(&answer).iter().map(|id| id.parse().unwrap()));
            numbers.sort_unstable();
            assert!(numbers.iter().all(|&number: &u64| number < 12), "{answer}");
            (numbers, answer["truncated"] == true)
        };
        let threshold = if kind == "vector" { 0.9 } else { 0.5 };
        assert_eq!(found(like(json!({}))).0.len(), 10);
        assert_eq!(found(like(json!({"k": 3}))).0.len(), 3);
        for exact in [false, true] {
            let all = (Vec::from_iter(0..12), false);
            assert_eq!(found(like(json!({"threshold": threshold, "exact": exact}))), all);
            assert_eq!(found(like(json!({"threshold": threshold, "exact": exact, "k": 12}))), all);
            assert!(found(like(json!({"threshold": threshold, "exact": exact, "k": 11}))).1);
        }
        assert_eq!(found(json!({"id": 0, "k": 11})).0, Vec::from_iter(1..12));

        let only_five = like(json!({"filter": {"field": "n", "eq": 5}}));
        assert_eq!(collection.query(only_five.clone())["hits"][0].get("payload"), None);
        let with_payload = merged(only_five, json!({"with_payload": true}));
        let answer = collection.query(with_payload.clone());
        assert_eq!((ids(&answer), &answer["hits"][0]["payload"]), (vec!["5"], &json!({"n": 5})));

        // Enough queries for the batch to run in parallel.
        let queries = (100..110).map(|seed| content(kind, seed));
        let queries = Vec::from_iter(queries.chain([with_payload, json!({"id": "3"})]));
        let singly = Vec::from_iter(queries.iter().map(|query| collection.query(query.clone())));
        assert_eq!(collection.query_batch(queries), singly);
        assert!((100..110).zip(&singly).all(|(seed, answer)| ids(answer)[0] == seed.to_string()));
    }
}

#[test]
fn rounding_costs_no_hit_at_k_or_at_a_threshold() {
    let server = Server::new();
    for metric in ["cosine", "l2", "dot"] {
        let settings = merged(settings("vector", "none"), json!({"metric": metric}));
        let collection = server.create(metric, settings);
        collection.insert((0..200).map(|number| item("vector", number)));
        let queries = |options: Value| {
            (1000..1200).map(move |seed| merged(content("vector", seed), options.clone()))
        };
        assert!(collection.query_batch(queries(json!({}))).iter().all(|it| ids(it).len() == 10));

        let exact = collection.query_batch(queries(json!({"exact": true})));
        let at_last_score =
            |(query, answer)| merged(query, json!({"threshold": scores(answer)[9]}));
        let cut = collection.query_batch(queries(json!({})).zip(&exact).map(at_last_score));
        for (cut, exact) in cut.iter().zip(&exact) {
            assert!(
                ids(exact).iter().all(|id| ids(cut).contains(id)),
                "{cut} lacks some of {exact}"
            );
        }
    }
}
