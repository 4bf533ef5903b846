//! Check and insert.

use serde_json::{Value, json};

use crate::support::{Collection, KINDS, Server, ids, in_a_plane, item, list, merged, settings};

fn screened(
    collection: &Collection,
    threshold: f64,
    items: impl IntoIterator<Item = Value>,
) -> Value {
    collection
        .post("/items", json!({"items": Vec::from_iter(items), "unless_similar": threshold}))
        .ok()
}

fn copy(kind: &str, number: u64, id: &str) -> Value {
    merged(item(kind, number), json!({"id": id}))
}

fn run(id: &str, first: u32) -> Value {
    json!({"id": id, "set": Vec::from_iter(first..first + 10)})
}

fn pairs(reply: &Value) -> Vec<(&str, &str)> {
    list(&reply["duplicates"])
        .iter()
        .map(|it| (it["id"].as_str().unwrap(), it["duplicate_of"].as_str().unwrap()))
        .collect()
}

#[test]
fn copies_of_stored_and_earlier_items_are_turned_away_and_a_retry_is_not_its_own() {
    let server = Server::new();
    let modes = KINDS.into_iter().map(|kind| (kind, "encrypted")).chain([("vector", "randomized")]);
    for (kind, mode) in modes {
        let collection = server.create(&format!("{kind}-{mode}"), settings(kind, mode));
        collection.insert((0..1100).map(|number| item(kind, number)));
        collection.wait_until_trained();
        let batch = [copy(kind, 7, "old"), item(kind, 5000), copy(kind, 5000, "new")];
        for (inserted, replaced) in [(1, 0), (0, 1)] {
            let reply = screened(&collection, 0.999, batch.clone());
            assert_eq!(pairs(&reply), [("old", "7"), ("new", "5000")], "{kind}");
            assert_eq!([&reply["inserted"], &reply["replaced"]], [inserted, replaced]);
        }
        assert_eq!(collection.count(), 1101);
    }
}

#[test]
fn only_what_is_kept_turns_others_away() {
    let server = Server::new();
    let sets = server.create("sets", settings("set", "none"));
    let reply = screened(&sets, 0.8, [run("a", 1), run("b", 2), run("c", 3)]);
    assert_eq!(pairs(&reply), [("b", "a")]);
    assert_eq!(reply["duplicates"][0]["score"].as_f64().unwrap() as f32, 9.0 / 11.0);

    // What an id held before this batch replaced it, once or twice, no longer counts.
    let reply = screened(&sets, 0.9, [run("a", 100), run("a", 200), run("d", 1), run("e", 100)]);
    assert_eq!(pairs(&reply), []);
    // An item that is turned away leaves its id's stored item as it was.
    assert_eq!(pairs(&screened(&sets, 0.9, [run("c", 1), run("f", 3)])), [("c", "d"), ("f", "c")]);
    assert_eq!(ids(&sets.scroll(json!({})).into()), ["a", "c", "d", "e"]);
}

#[test]
fn the_nearest_is_named_under_l2() {
    let server = Server::new();
    let points = server.create(
        "points",
        json!({"kind": "vector", "dim": 1, "metric": "l2", "privacy": {"mode": "none"}}),
    );
    let point = |id: &str, x: f32| json!({"id": id, "vector": [x]});
    points.insert([point("a", 0.0)]);
    let reply = screened(
        &points,
        2.0,
        [point("b", 3.0), point("c", 1.0), point("d", 2.0), point("e", 5.0)],
    );
    assert_eq!(pairs(&reply), [("c", "a"), ("d", "b"), ("e", "b")]);
}

#[test]
fn of_concurrent_copies_exactly_one_is_stored() {
    let server = Server::new();
    let texts = server.create("texts", settings("text", "encrypted"));
    std::thread::scope(|scope| {
        for writer in 0..6 {
            let texts = &texts;
            let write = move |number| {
                screened(texts, 0.9, [copy("text", number, &format!("{writer}-{number}"))])
            };
            scope.spawn(move || (0..15).for_each(|number| _ = write(number)));
        }
    });
    assert_eq!(texts.count(), 15);
}

#[test]
fn random_scores_and_impossible_thresholds_are_refused_and_spend_nothing() {
    let server = Server::new();
    let once = |privacy| json!({"privacy": merged(privacy, json!({"max_releases": 1}))});
    for (kind, mode, change, threshold, reason) in [
        ("vector", "noise", once(json!({"radius": 1})), 0.9, "the limit is 0.01"),
        ("set", "noise", once(json!({"epsilon": 1})), 0.9, "the limit is 0.01"),
        ("text", "noise", once(json!({"mechanism": "laplace"})), 0.9, "mechanism"),
        ("set", "randomized", json!({"typical_size": 4}), 0.9, "the limit is 0.01"),
        ("set", "none", json!({}), 1.5, "from 0 to 1"),
    ] {
        let collection =
            server.create(&format!("{kind}-{mode}"), merged(settings(kind, mode), change));
        let items = Vec::from_iter((0..20).map(|number| item(kind, number)));
        let reply = collection.post("/items", json!({"items": items, "unless_similar": threshold}));
        let detail = reply.invalid("unless_similar");
        assert!(detail.contains(reason), "{detail}");
        assert_eq!(collection.insert(items)["inserted"], 20);
    }
}

/// Randomness so faint that a copy always scores above 0.7, and false matches are far off.
fn faint(kind: &str, mode: &str) -> Value {
    let privacy = match (kind, mode) {
        ("vector", "noise") => json!({"max_releases": 1}),
        (_, "noise") => json!({"max_releases": 1, "epsilon": 200}),
        ("vector", _) => json!({}),
        _ => json!({"theta": 0.25}),
    };
    merged(settings(kind, mode), json!({"privacy": privacy}))
}

#[test]
fn faint_randomness_is_screened_whoever_sketches() {
    let server = Server::new();
    server.setup.keygen("secret");
    let cases = KINDS.into_iter().flat_map(|kind| [(kind, "noise"), (kind, "randomized")]);
    for ((kind, mode), by) in cases.flat_map(|case| [(case, "server"), (case, "client")]) {
        let name = format!("{kind}-{mode}-{by}");
        let collection =
            server.create(&name, merged(faint(kind, mode), json!({"sketched_by": by})));
        let mut items = Vec::from_iter((0..10).map(|number| item(kind, number)));
        items.extend([copy(kind, 7, "old"), item(kind, 50), copy(kind, 50, "new")]);
        if by == "client" {
            items = server.run(&format!("sketch {name} - --secret-file secret"), &items).lines();
        }
        let batch = items.split_off(10);
        assert_eq!(pairs(&screened(&collection, 0.75, items)), [], "{name}");
        let reply = screened(&collection, 0.75, batch);
        assert_eq!(pairs(&reply), [("old", "7"), ("new", "50")], "{name}");
        assert_eq!(collection.count(), 11);
    }
}

#[test]
fn the_limit_is_over_the_whole_collection() {
    let server = Server::new();
    let noisy = json!({"privacy": {"radius": 0.1}});
    let points = server.create("points", merged(settings("vector", "noise"), noisy));
    screened(&points, 0.9, [item("vector", 0), item("vector", 1)]);
    points.insert((2..500).map(|number| item("vector", number)));
    let request = json!({"items": [item("vector", 500)], "unless_similar": 0.9});
    assert!(points.post("/items", request).invalid("unless_similar").contains("125500 pairs"));
}

#[test]
fn an_item_turned_away_has_spent_its_release_for_good() {
    let mut server = Server::new();
    let sets = server.create("sets", faint("set", "noise"));
    let batch = [item("set", 1), copy("set", 1, "copy"), item("set", 2)];
    // A batch that fails spends nothing, even on what it had turned away.
    let twice = [&batch[..], &[copy("set", 3, "copy")]].concat();
    sets.post("/items", json!({"items": twice, "unless_similar": 0.8}))
        .problem(409, "privacy_budget_exhausted");
    assert_eq!(pairs(&screened(&sets, 0.8, batch.clone())), [("copy", "1")]);

    let is_spent = || {
        sets.post("/items", json!({"items": [batch[1]]})).problem(409, "privacy_budget_exhausted");
        let retry = json!({"items": batch, "unless_similar": 0.8, "if_exists": "skip"});
        assert_eq!(sets.post("/items", retry).ok()["skipped"], 3);
    };
    is_spent();
    server.crash_and_restart();
    is_spent();
    sets.delete([2]);
    sets.purge();
    server.restart();
    is_spent();
    assert_eq!(ids(&sets.scroll(json!({})).into()), ["1"]);
}

fn numbers(id: &str, range: std::ops::Range<u32>) -> Value {
    json!({"id": id, "set": Vec::from_iter(range)})
}

#[test]
fn a_set_is_no_duplicate_of_its_small_part_whatever_the_usual_size() {
    let server = Server::new();
    let sets = server.create("sets", faint("set", "noise"));
    let batch = [numbers("part", 0..40), numbers("whole", 0..160), numbers("copy", 0..160)];
    assert_eq!(pairs(&screened(&sets, 0.8, batch)), [("copy", "whole")]);
    let stored = server.create("stored", faint("set", "noise"));
    stored.insert([numbers("part", 0..40)]);
    assert_eq!(pairs(&screened(&stored, 0.8, [numbers("whole", 0..160)])), []);
}

#[test]
fn saturated_sketches_neither_match_nor_are_matched() {
    let server = Server::new();
    let sets = server.create("sets", faint("set", "noise"));
    // Of 1,024 bins, 1,200 elements fill about 69% and 1,700 fill 81%. They score about 0.7.
    sets.insert([numbers("full", 0..1700), numbers("roomy", 5000..6200)]);
    let batch = [numbers("a", 0..1700), numbers("b", 0..1200), numbers("c", 5000..6700)];
    let reply = screened(&sets, 0.6, batch.into_iter().chain([numbers("d", 5000..6200)]));
    assert_eq!(pairs(&reply), [("d", "roomy")]);
}

#[test]
fn the_denoiser_does_not_decide_what_is_a_duplicate() {
    let server = Server::new();
    let wide = json!({"metric": "l2", "dim": 256});
    let points = server.create("points", merged(faint("vector", "noise"), wide));
    let point = |id: &str, seed, shift: f32| {
        let values = in_a_plane(seed).repeat(16).into_iter().map(|value| value + shift);
        json!({"id": id, "vector": Vec::from_iter(values)})
    };
    points.insert((0..1100).map(|seed| point(&seed.to_string(), seed, 0.0)));
    points.wait_until_trained();
    assert_eq!(points.get("").ok()["index"]["denoised"], true);
    // Far from the plane the denoiser leaves the noise in, and would put copies 0.15 apart.
    points.insert([point("far", 7, 1.0)]);
    let batch = [point("copy", 7, 1.0), point("near", 7, 1.015), point("usual", 9, 0.0)];
    assert_eq!(pairs(&screened(&points, 0.115, batch)), [("copy", "far"), ("usual", "9")]);
}
