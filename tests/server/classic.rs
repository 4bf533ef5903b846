//! Hyperplane and p-stable buckets.

use serde_json::{Value, json};

use crate::recall::{ITEMS, LOWEST_RECALL, Trial};
use crate::support::{Server, ids};

fn check(metric: &str, buckets: Value) {
    let mut server = Server::new();
    let trial = Trial::new(&server, metric, "encrypted", buckets.clone());
    let collection = &trial.collection;
    collection.wait_until_trained();
    let index = collection.get("").ok()["index"].take();
    assert!(index["tables"].is_u64() && index["hashes"].is_u64(), "{index}");
    assert_eq!(index["width"].is_number(), buckets["buckets"] == "p_stable");
    for name in ["tables", "hashes", "width"].into_iter().filter(|&it| !buckets[it].is_null()) {
        assert_eq!(index[name].as_f64(), buckets[name].as_f64(), "{name}");
    }

    trial.assert_recall(json!({"recall": 0.5}), |_| true, 0.42);
    let candidates = collection.metric("query_candidates_total") / trial.queries.len() as f64;
    assert!(candidates < ITEMS as f64 / 2.0, "{candidates} candidates a query is a scan");
    trial.assert_recall(json!({}), |_| true, LOWEST_RECALL);
    trial.assert_recall(json!({"filter": {"field": "n", "lt": 5000}}), |id| id < 5000, 0.9);

    // Too few changes to call for training.
    let trainings = collection.metric("trainings_total");
    collection.delete((1..ITEMS).step_by(20));
    trial.assert_recall(json!({}), |id| id % 20 != 1, LOWEST_RECALL);
    let added = || (ITEMS..).zip(&trial.queries).take(50);
    collection.insert(added().map(|(id, vector)| json!({"id": id, "vector": vector})));
    let before = trial.answers(&json!({}));
    for ((id, _), answer) in added().zip(&before) {
        assert!(ids(answer).contains(&id.to_string().as_str()), "{id} is not in {answer}");
    }
    assert_eq!(collection.metric("trainings_total"), trainings);

    for restart in [Server::restart, Server::crash_and_restart] {
        restart(&mut server);
        assert_eq!(collection.get("").ok()["index"], index);
        assert!(trial.answers(&json!({})) == before, "a restart changed the answers");
        assert_eq!(collection.metric("trainings_total"), 0.0);
    }
}

#[test]
fn hyperplanes_chosen_by_the_server() {
    check("cosine", json!({"buckets": "hyperplane"}));
}

#[test]
fn hyperplanes_set_by_hand() {
    check("dot", json!({"buckets": "hyperplane", "tables": 6, "hashes": 9}));
}

#[test]
fn p_stable_chosen_by_the_server() {
    check("l2", json!({"buckets": "p_stable"}));
}

#[test]
fn p_stable_set_by_hand() {
    check("l2", json!({"buckets": "p_stable", "tables": 8, "hashes": 6, "width": 12}));
}
