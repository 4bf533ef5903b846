//! Writing, reading, scrolling and deleting items.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{
    KINDS, MODES, Server, content, ids, is_lossy, item, merged, settings, vector_b64,
};

#[test]
fn an_item_lives_the_same_life_in_every_kind_and_mode() {
    let mut server = Server::new();
    let mut expected = Vec::new();
    for (kind, mode) in KINDS.into_iter().flat_map(|kind| MODES.map(|mode| (kind, mode))) {
        let collection = server.create(&format!("{kind}-{mode}"), settings(kind, mode));
        let kept = |mut item: Value| {
            item.as_object_mut().unwrap().retain(|field, _| !is_lossy(mode) || field != kind);
            item
        };
        let written = collection.insert((0..5).map(|number| item(kind, number)));
        assert_eq!(written, json!({"inserted": 5, "replaced": 0, "skipped": 0}));
        assert_eq!(collection.get("/items/0").ok(), kept(item(kind, 0)));

        // A replacement without a payload has none.
        let replacement = merged(content(kind, 100), json!({"id": "1"}));
        assert_eq!(collection.insert([replacement.clone()])["replaced"], 1);
        collection.send("PUT", "/items/2/payload", json!({"n": "two"})).ok();
        assert_eq!(collection.send("DELETE", "/items/3", "").ok(), json!({"deleted": 1}));
        assert_eq!(collection.delete(["4", "4", "3", "absent"]), 1);
        for (method, route) in
            [("GET", "/items/3"), ("DELETE", "/items/3"), ("PUT", "/items/3/payload")]
        {
            collection.send(method, route, "{}").problem(404, "item_not_found");
        }
        let amended = merged(item(kind, 2), json!({"payload": {"n": "two"}}));
        expected.push((collection, [item(kind, 0), replacement, amended].map(kept)));
    }

    let check = || {
        for (collection, items) in &expected {
            assert_eq!(collection.scroll(json!({"limit": 2})), items, "{}", collection.name);
            let asked = collection.post("/get", json!({"ids": ["2", "3", 0]})).ok();
            assert_eq!(asked, json!({"items": [items[2], items[0]]}), "{}", collection.name);
            assert_eq!(collection.count(), 3);
        }
    };
    check();
    server.crash_and_restart();
    check();
    expected.iter().for_each(|(collection, _)| collection.purge());
    check();
    server.restart();
    check();
}

#[test]
fn a_batch_applies_in_order_and_honours_if_exists() {
    let server = Server::new();
    let collection = server.create("c", settings("set", "none"));
    let write = |if_exists: &str, items: &[(&str, &str)]| {
        let items = Value::from_iter(items.iter().map(|(id, it)| json!({"id": id, "set": [it]})));
        collection.post("/items", json!({"items": items, "if_exists": if_exists}))
    };
    let counts = |i: u32, r: u32, s: u32| json!({"inserted": i, "replaced": r, "skipped": s});
    assert_eq!(write("replace", &[("a", "x"), ("a", "y")]).ok(), counts(1, 1, 0));
    assert_eq!(write("skip", &[("a", "z"), ("b", "x"), ("b", "y")]).ok(), counts(1, 0, 2));
    assert_eq!(write("replace", &[]).ok(), counts(0, 0, 0));
    for taken in ["a", "c"] {
        let problem = write("fail", &[("c", "x"), (taken, "x")]).problem(409, "item_exists");
        assert_eq!(problem["field"], "items[1].id");
    }
    write("merge", &[("c", "x")]).invalid("if_exists");
    let stored = [json!({"id": "a", "set": ["y"]}), json!({"id": "b", "set": ["x"]})];
    assert_eq!(collection.scroll(json!({})), stored);
}

#[test]
fn ids_and_payloads_come_back_unchanged() {
    let server = Server::new();
    let collection = server.create("c", settings("set", "encrypted"));
    let payload = r#"{"z":18446744073709551615,"a":1.10,"nested":[null,{"é":"\n"}]}"#;
    let items = format!(
        r#"{{"items":[{{"id":215250709085334181,"set":[17],"payload":{payload}}},
            {{"id":"a/b c","set":["17"]}}, {{"id":"\u6771\"","set":["17"]}}]}}"#
    );
    collection.post("/items", items).ok();
    let all = ["215250709085334181", "a/b c", "東\""];
    assert_eq!(ids(&collection.query(json!({"set": ["17"], "threshold": 1}))), all);
    for (id, encoded) in all.into_iter().zip([all[0], "a%2Fb%20c", "%E6%9D%B1%22"]) {
        assert_eq!(collection.get(&format!("/items/{encoded}")).ok()["id"], id);
    }
    assert!(collection.get("/items/215250709085334181").text.contains(payload));
}

#[test]
fn vectors_come_back_bit_for_bit() {
    let server = Server::new();
    let values = [0.1, -0.0, 1e-40, 16_777_216.0, -1e15, std::f32::consts::PI];
    for metric in ["cosine", "l2", "dot"] {
        let shape = json!({"dim": values.len(), "metric": metric});
        let collection = server.create(metric, merged(settings("vector", "encrypted"), shape));
        collection.insert([
            json!({"id": "numbers", "vector": values}),
            json!({"id": "base64", "vector_b64": vector_b64(&values)}),
        ]);
        for id in ["numbers", "base64"] {
            let stored = collection.get(&format!("/items/{id}")).ok()["vector"].take();
            let stored: [f32; 6] = serde_json::from_value(stored).unwrap();
            assert_eq!(stored.map(f32::to_bits), values.map(f32::to_bits));
        }
    }
}

#[test]
fn content_that_is_not_kept_is_still_searched() {
    let server = Server::new();
    for (kind, change) in
        [("text", json!({"keep_text": false})), ("set", json!({"keep": "signature"}))]
    {
        let collection = server.create(kind, merged(settings(kind, "none"), change));
        collection.insert([item(kind, 1), item(kind, 2)]);
        assert_eq!(collection.get("/items/1").ok(), json!({"id": "1", "payload": {"n": 1}}));
        let answer = collection.query(merged(content(kind, 1), json!({"threshold": 0.5})));
        assert_eq!(answer["hits"], json!([{"id": "1", "score": 1.0}]));
        assert_eq!(answer["estimated"], kind == "set");
    }
}

#[test]
fn a_delete_never_matches_everything_by_accident() {
    let server = Server::new();
    let collection = server.create("c", settings("set", "none"));
    collection.insert((0..10).map(|number| item("set", number)));
    assert_eq!(collection.post("/delete", json!({"ids": []})).ok(), json!({"deleted": 0}));
    let below_four = json!({"field": "n", "lt": 4});
    for (body, field) in [
        (json!({}), "ids"),
        (json!({"filter": {}}), "filter"),
        (json!({"filter": {"all": []}}), "filter.all"),
        (json!({"filter": {"not": {"any": []}}}), "filter.not.any"),
        (json!({"ids": ["1"], "filter": below_four}), "ids"),
    ] {
        collection.post("/delete", body).invalid(field);
    }
    assert_eq!(collection.post("/delete", json!({"filter": below_four})).ok()["deleted"], 4);
    assert_eq!(ids(&collection.scroll(json!({})).into()), ["4", "5", "6", "7", "8", "9"]);
}

#[test]
fn a_scroll_among_writes_neither_misses_nor_repeats_an_item() {
    let mut server = Server::new();
    let collection = server.create("c", settings("set", "encrypted"));
    collection.insert((0..300).map(|number| item("set", number)));
    let (mut seen, mut cursor) = (BTreeSet::new(), Value::Null);
    for step in 0.. {
        let page = collection.post("/scroll", json!({"limit": 20, "cursor": cursor})).ok();
        for id in ids(&page) {
            assert!(seen.insert(id.parse::<u64>().unwrap()), "{id} came twice");
        }
        cursor = page["next_cursor"].clone();
        if cursor.is_null() {
            break;
        }
        // Even items stay and odd ones go, on both sides of the cursor.
        collection.insert([2 * step, 298 - 2 * step, 1000 + step].map(|it| item("set", it)));
        collection.delete([2 * step + 1, 299 - 2 * step]);
        match step {
            3 | 9 => collection.purge(),
            6 => server.restart(),
            _ => {}
        }
    }
    assert!((0..300).step_by(2).all(|number| seen.contains(&number)));
}

#[test]
fn of_concurrent_writers_of_one_id_exactly_one_inserts_it() {
    let server = Server::new();
    let collection = server.create("c", settings("set", "encrypted"));
    let write = || -> u64 {
        let inserted = |number| collection.insert([item("set", number)])["inserted"].as_u64();
        (0..40).filter_map(inserted).sum()
    };
    let inserted: u64 = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(write)).map(|writer| writer.join().unwrap()).iter().sum()
    });
    assert_eq!((inserted, collection.count()), (40, 40));
}

/// A purge that took the state's read lock twice hung when a writer came between the two. Purges
/// with nothing to erase are quick, so they meet a writer there most often.
#[test]
fn purges_and_writes_at_once_all_finish() {
    let server = Server::new();
    for (kind, replaces, purges) in [("set", false, 3000), ("set", true, 10), ("vector", true, 10)]
    {
        let collection = server.create(&format!("{kind}-{replaces}"), settings(kind, "encrypted"));
        collection.insert([item(kind, 0)]);
        std::thread::scope(|scope| {
            let purging = scope.spawn(|| (0..purges).for_each(|_| collection.purge()));
            let mut next = 1;
            while !purging.is_finished() && next < 5000 {
                let numbers = [next].into_iter().chain(replaces.then_some(next / 2));
                collection.insert(numbers.map(|number| item(kind, number)));
                next += 1;
            }
            purging.join().unwrap();
            assert_eq!(collection.count() as u64, next);
        });
    }
}
