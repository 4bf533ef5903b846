//! Check and insert.

use serde_json::{Value, json};

use crate::support::{Collection, KINDS, Server, ids, item, list, merged, settings};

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
fn random_scores_and_impossible_thresholds_are_refused() {
    let server = Server::new();
    for (kind, mode, threshold) in [
        ("vector", "noise", 0.9),
        ("set", "noise", 0.9),
        ("set", "randomized", 0.9),
        ("set", "none", 1.5),
    ] {
        let collection = server.create(&format!("{kind}-{mode}"), settings(kind, mode));
        collection
            .post("/items", json!({"items": [item(kind, 1)], "unless_similar": threshold}))
            .invalid("unless_similar");
        assert_eq!(collection.count(), 0);
    }
}
