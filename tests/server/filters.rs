//! Payload filters, in queries and in scrolls.

use serde_json::{Value, json};

use crate::support::{Server, content, ids, item, merged, settings};

#[test]
fn each_operator_selects_the_right_items() {
    let payloads = [
        ("a", json!({"n": 2, "tag": "red", "by": {"name": "ann"}, "on": true})),
        ("b", json!({"n": 2.5, "tag": ["red", "blue"], "by": {"name": "bob"}, "on": false})),
        ("c", json!({"n": -7, "tag": "green", "big": 9_007_199_254_740_993_u64})),
        ("d", json!({"n": "2", "tag": null, "big": 9_007_199_254_740_992_u64})),
        ("e", json!({"n": [1, 10], "big": u64::MAX})),
        ("f", Value::Null),
    ];
    let red = json!({"field": "tag", "eq": "red"});
    let cases = [
        (json!({"field": "n", "eq": 2.0}), "a"),
        (json!({"field": "n", "eq": 2.5}), "b"),
        (json!({"field": "n", "eq": "2"}), "d"),
        (json!({"field": "n", "in": [-7, 10]}), "ce"),
        (json!({"field": "n", "in": []}), ""),
        (json!({"field": "n", "gt": 2}), "be"),
        (json!({"field": "n", "gte": 2}), "abe"),
        (json!({"field": "n", "lt": 2}), "ce"),
        (json!({"field": "n", "lte": 2}), "ace"),
        (json!({"field": "n", "gt": 1, "lt": 10}), "ab"),
        (json!({"field": "n", "gt": 10, "lt": 1}), ""),
        (json!({"field": "big", "eq": 9_007_199_254_740_993_u64}), "c"),
        (json!({"field": "big", "gt": u64::MAX - 1}), "e"),
        (json!({"field": "on", "eq": false}), "b"),
        (json!({"field": "by.name", "gte": "b"}), "b"),
        (json!({"field": "tag", "exists": true}), "abc"),
        (json!({"field": "tag", "exists": false}), "def"),
        (json!({"field": "absent", "eq": 1}), ""),
        (red.clone(), "ab"),
        (json!({"not": red}), "cdef"),
        (json!({"all": [red, {"field": "on", "eq": true}]}), "a"),
        (json!({"any": [red, {"field": "n", "lt": 0}]}), "abc"),
    ];
    let server = Server::new();
    for (kind, mode) in [("vector", "encrypted"), ("set", "none")] {
        let collection = server.create(kind, settings(kind, mode));
        let with = |more| merged(content(kind, 0), more);
        collection.insert(payloads.iter().map(|(id, it)| with(json!({"id": id, "payload": it}))));
        for (filter, expected) in &cases {
            let answer = collection.query(with(json!({"filter": filter})));
            assert_eq!(ids(&answer).concat(), *expected, "{kind} query with {filter}");
            let items = collection.scroll(json!({"filter": filter, "limit": 2}));
            assert_eq!(ids(&items.into()).concat(), *expected, "{kind} scroll with {filter}");
        }
    }
}

#[test]
fn a_filter_follows_changes_of_payload() {
    let server = Server::new();
    let collection = server.create("c", settings("set", "encrypted"));
    let small = json!({"filter": {"field": "n", "lt": 3}});
    collection.insert((0..5).map(|number| item("set", number)));
    assert_eq!(ids(&collection.scroll(small.clone()).into()), ["0", "1", "2"]);
    collection.send("PUT", "/items/4/payload", json!({"n": 0})).ok();
    collection.insert([merged(item("set", 0), json!({"payload": {"n": 9}}))]);
    collection.delete([1]);
    assert_eq!(ids(&collection.scroll(small).into()), ["2", "4"]);
}

#[test]
fn a_filter_that_five_of_ten_thousand_pass_finds_all_five() {
    let server = Server::new();
    let collection = server.create("c", settings("vector", "none"));
    collection.insert((0..10_000).map(|number| item("vector", number)));
    collection.wait_until_trained();
    let filter = json!({"field": "n", "in": [1000, 3000, 5000, 7000, 9000]});
    let answer = collection.query(merged(content("vector", 0), json!({"k": 10, "filter": filter})));
    let mut found = ids(&answer);
    found.sort_unstable();
    assert_eq!(found, ["1000", "3000", "5000", "7000", "9000"]);
}

#[test]
fn bad_filters_are_refused_by_name() {
    let server = Server::new();
    let collection = server.create("c", settings("set", "none"));
    let nested =
        |depth| (1..depth).fold(json!({"field": "n", "eq": 1}), |it, _| json!({"not": it}));
    collection.post("/scroll", json!({"filter": nested(16)})).ok();
    for (filter, field) in [
        (nested(17), "filter"),
        (json!({"field": "n"}), "filter"),
        (json!({"eq": 1}), "filter"),
        (json!({"field": "n", "eq": null}), "filter.eq"),
        (json!({"field": "n", "eq": 1, "gt": 0}), "filter"),
        (json!({"field": "n", "gt": 1, "lt": "z"}), "filter"),
        (json!({"field": "", "eq": 1}), "filter.field"),
        (json!({"field": "n", "eq": [1]}), "filter.eq"),
        (json!({"field": "n", "in": [1, {}]}), "filter.in[1]"),
        (json!({"field": "n", "like": "a%"}), "filter.like"),
        (json!({"all": [{"field": "n", "gt": true}]}), "filter.all[0].gt"),
    ] {
        collection.post("/query", json!({"set": ["a"], "filter": filter})).invalid(field);
        for route in ["/scroll", "/delete"] {
            collection.post(route, json!({"filter": filter})).invalid(field);
        }
    }
}
