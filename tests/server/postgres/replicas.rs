//! Whatever one node has acknowledged, the next request to any other sees.

use serde_json::json;

use super::{at_once, items, nodes, stored_numbers, two_replicas, two_shards};
use crate::support::matching::named;
use crate::support::{
    OWNER_KEY, Setup, content, ids, item, list, merged, settings, small_audit, wait_for,
};

#[test]
#[ignore = "needs PostgreSQL"]
fn each_write_is_seen_by_the_next_query_while_others_write_too() {
    for nodes in [two_replicas(), two_shards()] {
        nodes[0].create("c", settings("vector", "encrypted"));
        let both = nodes.each_ref().map(|node| node.collection("c"));
        at_once(0..4, |writer: u64| {
            for number in (0..40).map(|round| 1000 * writer + round) {
                let [here, there] =
                    [number, number + 1].map(|it| &both[((it + writer) % 2) as usize]);
                here.insert([item("vector", number)]);
                let query = merged(content("vector", number), json!({"k": 1}));
                assert_eq!(ids(&there.query(query.clone())), [number.to_string()]);
                if number % 4 == 0 {
                    assert_eq!(there.delete([number]), 1);
                    assert_ne!(ids(&here.query(query)), [number.to_string()]);
                }
            }
        });
        assert_eq!(both.each_ref().map(|it| stored_numbers(it).len()), [120; 2]);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn of_racing_writers_on_different_nodes_exactly_one_wins() {
    for nodes in [two_replicas(), two_shards()] {
        nodes[0].create("plain", settings("set", "encrypted"));
        nodes[1].create("noisy", settings("set", "noise"));
        let clients = nodes.each_ref().map(|node| (**node).clone());
        for round in 0..10 {
            let race = |name: &str, body: &(dyn Fn(usize) -> serde_json::Value + Sync)| {
                at_once(0..6, |at| clients[at % 2].collection(name).post("/items", body(at)))
            };
            let same_id = |_| json!({"items": [item("set", round)], "if_exists": "fail"});
            assert_eq!(race("plain", &same_id).iter().filter(|it| it.status == 200).count(), 1);

            let copy = |at| named(format!("{round} {at}"), content("set", 100 + round));
            let replies = race("plain", &|at| json!({"items": [copy(at)], "unless_similar": 0.9}));
            let inserted = replies.into_iter().map(|it| it.ok()["inserted"].as_u64().unwrap());
            assert_eq!(inserted.sum::<u64>(), 1);

            // The settings allow two releases.
            let replies = race("noisy", &|_| json!({"items": [item("set", round)]}));
            let (stored, refused): (Vec<_>, Vec<_>) =
                replies.into_iter().partition(|it| it.status == 200);
            assert_eq!(stored.len(), 2);
            refused.into_iter().for_each(|it| _ = it.problem(409, "privacy_budget_exhausted"));
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_batch_shows_on_another_replica_whole_or_not_at_all() {
    let [first, second] = two_replicas();
    let (writing, reading) = (first.create("c", settings("text", "none")), second.collection("c"));
    assert_eq!(reading.count(), 0);
    std::thread::scope(|scope| {
        // Each is several times what a node reads at once.
        scope.spawn(|| {
            (0..3).for_each(|it| _ = writing.insert(items("text", 5000 * it..5000 * (it + 1))))
        });
        wait_for("the batches", || {
            let count = reading.metric("items");
            assert_eq!(count % 5000.0, 0.0);
            (count == 15000.0).then_some(())
        });
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn collections_and_keys_come_and_go_on_every_node_at_once() {
    let [first, second] =
        nodes(Setup::new().with_admin_key(), ["1/1"; 2]).map(|it| (it.admin(), it));
    let (first, second) = (&first.0, &second.0);
    let statuses = at_once([first, second, first, second], |node| {
        node.send("PUT", "/v1/collections/c", settings("set", "encrypted")).status
    });
    assert_eq!(statuses.iter().map(|it| it - 200).sum::<u16>(), 1, "{statuses:?}");

    let key = first.send("POST", "/v1/keys", json!({"scopes": ["read"]})).expect(201).json();
    let reader = second.with_key(key["secret"].as_str().unwrap()).collection("c");
    assert_eq!(reader.count(), 0);
    first.send("DELETE", &format!("/v1/keys/{}", key["id"].as_str().unwrap()), "").ok();
    reader.get("").problem(401, "unauthorized");

    first.collection("c").insert(items("set", 0..5));
    assert_eq!(second.collection("c").send("DELETE", "", "").ok()["deleted"], 5);
    first.collection("c").get("").problem(404, "collection_not_found");
    second.create("c", settings("text", "none")).insert(items("text", 7..8));
    assert_eq!(stored_numbers(&first.collection("c")), [7]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_new_replica_starts_from_the_stored_checkpoint() {
    let setup = Setup::new().on_database();
    let first = setup.start();
    let collection = first.create("c", settings("vector", "encrypted"));
    collection.insert(items("vector", 0..3000));
    collection.wait_until_trained();
    collection.insert(items("vector", 3000..3100));

    let second = setup.start();
    let replica = second.collection("c");
    assert_eq!(replica.get("").ok()["index"]["state"], "ready");
    assert_eq!(replica.metric("trainings_total"), 0.0);
    let queries = || (5000..5050).map(|seed| content("vector", seed));
    assert_eq!(replica.query_batch(queries()), collection.query_batch(queries()));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn purges_on_any_node_lose_no_write_and_fail_no_request() {
    for nodes in [two_replicas(), two_shards()] {
        nodes[0].create("c", settings("vector", "encrypted")).insert(items("vector", 0..1500));
        let both = nodes.each_ref().map(|node| node.collection("c"));
        at_once(0..4, |worker: u64| {
            let collection = &both[worker as usize % 2];
            for round in 0..if worker < 2 { 4 } else { 60 } {
                if worker < 2 {
                    collection.delete([10 * round + worker]);
                    collection.purge();
                } else {
                    let number = 1000 * worker + round;
                    collection.insert([item("vector", number)]);
                    assert_eq!(
                        collection.get(&format!("/items/{number}")).ok()["payload"]["n"],
                        number
                    );
                    assert_eq!(
                        ids(&collection.query(json!({"id": number, "exact": true}))).len(),
                        10
                    );
                }
            }
        });
        let is_deleted = |it: &u64| *it < 40 && it % 10 < 2;
        let expected = Vec::from_iter(
            (0..1500).filter(|it| !is_deleted(it)).chain(2000..2060).chain(3000..3060),
        );
        both.iter().for_each(|collection| assert_eq!(stored_numbers(collection), expected));
        let rows = nodes[0].setup.sql("SELECT count(*) FROM nearveil_rows");
        assert_eq!(rows, expected.len().to_string());
        assert!(!nodes[0].setup.log().contains("loading again"));
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_job_is_followed_read_and_cancelled_from_another_node() {
    let [first, second] = two_replicas();
    let path = first.start_job("audit", &small_audit("set", "none"));
    assert_eq!(second.result_of(&path), first.result_of(&path));
    assert_eq!(second.get(&format!("{path}/rows")).text, first.get(&format!("{path}/rows")).text);

    let long = json!({"collection": settings("text", "noise"), "items": items("text", 0..5000), "min_recall": 0.9});
    let paths = [(); 2].map(|()| first.start_job("tune", &long));
    assert_eq!(second.send("DELETE", &paths[1], "").ok()["state"], "cancelled");
    assert_eq!(first.get(&paths[1]).ok()["state"], "cancelled");
    assert_eq!(second.jobs().len(), 3);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_owners_key_opens_its_collection_on_whichever_node_needs_it() {
    let nodes = two_shards();
    let owners = nodes.each_ref().map(|node| node.with_header(OWNER_KEY, &"7c".repeat(32)));
    let settings = merged(settings("set", "encrypted"), json!({"key_custody": "owner"}));
    owners[0].create("c", settings).insert(items("set", 0..50));
    owners[0].collection("c").delete([0]);
    owners[0].collection("c").purge();
    nodes[1].collection("c").get("").problem(423, "collection_locked");
    assert_eq!(stored_numbers(&owners[1].collection("c")), Vec::from_iter(1..50));
    assert_eq!(list(&nodes[1].get("/v1/collections").ok()["collections"]).len(), 1);
}
