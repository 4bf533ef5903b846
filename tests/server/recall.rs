//! Recall of the trained vector index, against a plain search of generated clusters.

use rand::RngExt;
use serde_json::{Value, json};

use crate::support::{Collection, Server, ids, merged, point, random, settings, vector_b64};

const DIM: usize = 64;
pub const ITEMS: usize = 10_000;
const QUERIES: usize = 200;
/// The aim is 0.95. The margin is for the sample, and for the index's random rotation.
pub const LOWEST_RECALL: f64 = 0.92;

/// Overlapping clusters, with lengths that vary so that the metrics disagree.
fn clustered(count: usize) -> Vec<Vec<f32>> {
    let mut random = random(1);
    let centres = Vec::from_iter((0..100).map(|_| point(&mut random, DIM)));
    let member = |_| {
        let centre = &centres[random.random_range(0..centres.len())];
        let length: f32 = random.random_range(0.7..1.3);
        point(&mut random, DIM).iter().zip(centre).map(|(a, b)| (a + b) * length).collect()
    };
    (0..count).map(member).collect()
}

/// Lower is nearer.
fn distance(metric: &str, a: &[f32], b: &[f32]) -> f32 {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    match metric {
        "cosine" => -dot(a, b) / dot(b, b).sqrt(),
        "dot" => -dot(a, b),
        _ => dot(b, b) - 2.0 * dot(a, b),
    }
}

pub struct Trial {
    pub collection: Collection,
    pub queries: Vec<Vec<f32>>,
    /// For each query, every item from the nearest to the farthest.
    rankings: Vec<Vec<usize>>,
}

impl Trial {
    pub fn new(server: &Server, metric: &str, mode: &str, more: Value) -> Self {
        let shape = merged(json!({"dim": DIM, "metric": metric}), more);
        let collection = server.create("c", merged(settings("vector", mode), shape));
        let mut items = clustered(ITEMS + QUERIES);
        let queries = items.split_off(ITEMS);
        collection.insert(items.iter().enumerate().map(|(id, vector)| {
            json!({"id": id, "vector_b64": vector_b64(vector), "payload": {"n": id}})
        }));
        let rank = |query: &Vec<f32>| {
            let distances = Vec::from_iter(items.iter().map(|item| distance(metric, query, item)));
            let mut ranking = Vec::from_iter(0..ITEMS);
            ranking.sort_unstable_by(|&a, &b| distances[a].total_cmp(&distances[b]));
            ranking
        };
        Self { collection, rankings: queries.iter().map(rank).collect(), queries }
    }

    pub fn answers(&self, options: &Value) -> Vec<Value> {
        let query = |vector: &Vec<f32>| merged(json!({"vector": vector}), options.clone());
        self.collection.query_batch(self.queries.iter().map(query))
    }

    #[track_caller]
    pub fn assert_recall(&self, options: Value, is_eligible: impl Fn(usize) -> bool, lowest: f64) {
        let (mut found, mut wanted) = (0, 0);
        for (answer, ranking) in self.answers(&options).iter().zip(&self.rankings) {
            let truth = Vec::from_iter(ranking.iter().filter(|&&id| is_eligible(id)).take(10));
            let hits = Vec::from_iter(ids(answer).iter().map(|id| id.parse::<usize>().unwrap()));
            assert!(
                hits.len() == truth.len() && hits.iter().all(|&id| is_eligible(id)),
                "{answer}"
            );
            found += truth.iter().filter(|id| hits.contains(id)).count();
            wanted += truth.len();
        }
        let recall = found as f64 / wanted as f64;
        println!("recall {recall:.3} with {options}");
        assert!(recall >= lowest, "recall {recall:.3} with {options}");
    }
}

fn check(metric: &str, mode: &str) {
    let mut server = Server::new();
    let trial = Trial::new(&server, metric, mode, json!({}));
    let collection = &trial.collection;
    collection.wait_until_trained();
    assert!(collection.metric("trainings_total") >= 1.0);

    trial.assert_recall(json!({}), |_| true, LOWEST_RECALL);
    let candidates = collection.metric("query_candidates_total") / QUERIES as f64;
    assert!(candidates < ITEMS as f64 / 2.0, "{candidates} candidates a query is a scan");
    trial.assert_recall(json!({"recall": 0.99}), |_| true, 0.97);
    trial.assert_recall(json!({"recall": 0.5}), |_| true, 0.45);
    trial.assert_recall(json!({"exact": true}), |_| true, 0.998);
    for passing in [ITEMS / 2, ITEMS / 100, ITEMS / 2000] {
        let filter = json!({"filter": {"field": "n", "lt": passing}});
        trial.assert_recall(filter, |id| id < passing, LOWEST_RECALL);
    }

    // Too few deletes to call for training: the restart must apply them to the stored index.
    collection.delete((1..ITEMS).step_by(20));
    trial.assert_recall(json!({}), |id| id % 20 != 1, LOWEST_RECALL);
    let before = trial.answers(&json!({}));
    for restart in [Server::restart, Server::crash_and_restart] {
        restart(&mut server);
        assert_eq!(collection.get("").ok()["index"]["state"], "ready");
        assert!(trial.answers(&json!({})) == before, "a restart changed the answers");
        assert_eq!(collection.metric("trainings_total"), 0.0);
    }

    collection.delete((1..ITEMS).step_by(2));
    trial.assert_recall(json!({}), |id| id % 2 == 0, LOWEST_RECALL);
    collection.wait_until_trained();
    assert!(collection.metric("trainings_total") >= 1.0);
    trial.assert_recall(json!({}), |id| id % 2 == 0, LOWEST_RECALL);
}

#[test]
fn cosine() {
    check("cosine", "encrypted");
}

#[test]
fn l2() {
    check("l2", "none");
}

#[test]
fn dot() {
    check("dot", "encrypted");
}
