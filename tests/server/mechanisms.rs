//! Randomized mode, the reference noise mechanisms and the denoiser.

use serde_json::{Value, json};

use crate::support::{
    KINDS, Server, content, ids, in_a_plane, item, list, merged, point, random, scores, settings,
};

#[test]
fn randomized_mode_finds_records_and_claims_nothing_for_its_randomness() {
    let mut server = Server::new();
    for kind in KINDS {
        let collection = server.create(kind, settings(kind, "randomized"));
        collection.insert((0..600).map(|number| item(kind, number)));
        let answers = || collection.query_batch((0..600).step_by(50).map(|it| content(kind, it)));
        let before = answers();
        for (number, answer) in (0..).step_by(50).zip(&before) {
            assert_eq!(ids(answer)[0], number.to_string(), "{kind}");
            assert!(scores(answer)[0] > 0.55 && scores(answer)[0] <= 1.0, "{kind}: {answer}");
        }
        server.crash_and_restart();
        assert_eq!(answers(), before);

        let report = collection.get("/leakage").ok();
        assert_eq!(report["guarantee"], json!({"kind": "encryption_at_rest"}));
        assert!(report["summary"].as_str().unwrap().contains("no formal guarantee"));
        assert_eq!(report["collision_curve"].is_array(), kind != "vector");
    }
}

#[test]
fn a_threshold_on_randomized_sets_keeps_every_hit_that_a_full_scan_scores_as_high() {
    let server = Server::new();
    let collection = server.create("sets", settings("set", "randomized"));
    let set = |from: u32| Vec::from_iter((from..from + 40).map(|it| it.to_string()));
    collection.insert((0..1100).map(|it| json!({"id": it.to_string(), "set": set(100 * it)})));
    for (shift, number) in (0..30).zip((0..1100).step_by(37)) {
        let query = json!({"set": set(100 * number + shift), "k": 1});
        let ask = |more| collection.query(merged(query.clone(), more));
        let best = ask(json!({"threshold": 0}));
        assert_eq!(ids(&best), [number.to_string()]);
        for share in [0.999, 0.7, 0.3] {
            let found = ask(json!({"threshold": scores(&best)[0] * share}));
            assert_eq!(found["hits"], best["hits"], "shifted by {shift}, at {share}");
        }
    }
}

#[test]
fn the_collision_curve_rises_with_similarity_and_falls_with_theta() {
    let server = Server::new();
    for (theta, at_one) in [(0, 1.0), (1, 0.81), (4, 0.49), (16, 0.21)] {
        let settings = merged(settings("set", "randomized"), json!({"privacy": {"theta": theta}}));
        let report = server.create(&theta.to_string(), settings).get("/leakage").ok();
        let [similarity, records, query] =
            ["similarity", "between_records", "with_query"].map(|it| {
                Vec::from_iter(
                    list(&report["collision_curve"]).iter().map(|p| p[it].as_f64().unwrap()),
                )
            });
        assert_eq!(similarity, Vec::from_iter((0..=10).map(|it| f64::from(it) / 10.0)));
        for curve in [&records, &query] {
            assert!(curve[0] == 0.0 && curve.is_sorted_by(|a, b| a < b), "{curve:?}");
        }
        assert!((records[10] - at_one).abs() < 0.02, "theta {theta}: {records:?}");
        assert!(records[10] <= query[10] && query[10] <= 1.0);
    }
}

#[test]
fn randomized_vectors_score_the_cosine_or_the_mean_of_the_blocks() {
    let server = Server::new();
    let (stored, query) = (json!([3, 4, 0, 20]), json!([4, 3, 1, 0]));
    for (name, block, expected) in
        [("whole", None, 24.0 / (425f64 * 26.0).sqrt()), ("blocks", Some(2), 0.48)]
    {
        let more = json!({"dim": 4, "privacy": {"block": block}});
        let collection = server.create(name, merged(settings("vector", "randomized"), more));
        collection
            .insert([json!({"id": "a", "vector": stored}), json!({"id": "b", "vector": query})]);
        for answer in [json!({"vector": query}), json!({"id": "b"})].map(|it| collection.query(it))
        {
            assert!((scores(&answer).last().unwrap() - expected).abs() < 0.001, "{name}: {answer}");
        }
    }
}

#[test]
fn the_reference_mechanisms_find_records_and_state_their_guarantee() {
    let mut server = Server::new();
    let mut cases = vec![("vector", json!({"mechanism": "hash", "epsilon": 60, "width": 0.02}))];
    for kind in ["set", "text", "fields"] {
        let by = |name| json!({"mechanism": name, "epsilon": 2000, "tolerance": 40});
        cases.extend([(kind, by("laplace")), (kind, by("gaussian"))]);
    }
    for (at, (kind, privacy)) in cases.into_iter().enumerate() {
        let settings = merged(settings(kind, "noise"), json!({"privacy": privacy}));
        let once = json!({"privacy": {"max_releases": 1}});
        let collection = server.create(&at.to_string(), merged(settings, once));
        collection.insert((0..40).map(|number| item(kind, number)));
        let answers = || collection.query_batch((0..10).map(|number| content(kind, number)));
        let before = answers();
        for (number, answer) in before.iter().enumerate() {
            assert_eq!(ids(answer)[0], number.to_string(), "{kind} by {privacy}");
            assert!(scores(answer)[0] > 0.5 && answer["estimated"] == true, "{answer}");
        }
        server.restart();
        assert_eq!(answers(), before);
        if kind != "vector" {
            collection.post("/query", json!({"id": "0"})).invalid("id");
        }
        let again = collection.post("/items", json!({"items": [item(kind, 0)]}));
        again.problem(409, "privacy_budget_exhausted");

        let guarantee = collection.get("/leakage").ok()["guarantee"].take();
        assert_eq!(guarantee["kind"], "differential_privacy");
        assert_eq!(guarantee["epsilon"].as_f64(), privacy["epsilon"].as_f64());
        assert_eq!(guarantee["delta"], if privacy["mechanism"] == "laplace" { 0.0 } else { 1e-6 });
    }
}

#[test]
fn the_denoiser_is_fitted_on_low_rank_data_and_declined_on_isotropic_data() {
    let mut server = Server::new();
    let isotropic = |seed| point(&mut random(seed), 16);
    let shapes = [(in_a_plane as fn(u64) -> Vec<f32>, true), (isotropic, false)];
    for (metric, radius) in [("l2", 0.2), ("cosine", 0.05)] {
        for (vector, is_denoised) in shapes {
            let more = json!({"metric": metric, "privacy": {"radius": radius}});
            let name = format!("{metric}-{is_denoised}");
            let collection = server.create(&name, merged(settings("vector", "noise"), more));
            assert_eq!(collection.get("").ok()["index"]["denoised"], false);
            collection.insert((0..1500).map(|id| json!({"id": id, "vector": vector(id)})));
            collection.wait_until_trained();
            let answers = || -> Vec<Value> {
                assert_eq!(collection.get("").ok()["index"]["denoised"], is_denoised, "{name}");
                collection.query_batch((0..50).map(|id| json!({"vector": vector(id), "k": 100})))
            };
            let before = answers();
            let has_own = |(id, answer): &(usize, &Value)| ids(answer).contains(&&*id.to_string());
            let found = before.iter().enumerate().filter(has_own).count();
            assert!(found >= 42, "{name}: {found} of 50");
            server.restart();
            assert!(answers() == before, "{name}: a restart changed the answers");
        }
    }
}

#[test]
fn the_denoiser_keeps_a_record_unlike_its_sample() {
    let server = Server::new();
    let noisy = json!({"metric": "l2", "privacy": {"radius": 0.2}});
    let collection = server.create("c", merged(settings("vector", "noise"), noisy));
    collection.insert((0..1100).map(|id| json!({"id": id, "vector": in_a_plane(id)})));
    collection.wait_until_trained();
    assert_eq!(collection.get("").ok()["index"]["denoised"], true);
    // It lies about 20 from the plane, and the noise moves it by less than 1.
    let unusual = Vec::from_iter(point(&mut random(1), 16).iter().map(|it| 10.0 * it));
    collection.insert([json!({"id": "unusual", "vector": unusual})]);
    let answer = collection.query(json!({"vector": unusual, "k": 1, "exact": true}));
    assert_eq!(ids(&answer), ["unusual"]);
    assert!(scores(&answer)[0].abs() < 4.0, "{answer}");
}
