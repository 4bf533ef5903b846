//! Recall of the trained vector index, against a plain search of generated clusters.

use rand::RngExt;
use serde_json::{Value, json};

use crate::support::{
    Collection, Server, ids, merged, point, random, scores, settings, vector_b64,
};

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

/// Such a search drops entries on their sketches alone. Its margin is thinnest for a hit right at
/// the threshold, in few dimensions, and in clusters that are tight or far from the centre.
#[test]
fn a_threshold_at_the_nearest_item_finds_it() {
    let server = Server::new();
    let shapes = [(2, 0.3), (5, 0.01), (64, 1.0), (64, 0.003), (200, 0.3)];
    for (metric, (dim, spread)) in
        ["cosine", "l2"].into_iter().flat_map(|it| shapes.map(|shape| (it, shape)))
    {
        let shape = json!({"dim": dim, "metric": metric});
        let name = format!("{metric}-{dim}-{}", spread * 1000.0);
        let collection = server.create(&name, merged(settings("vector", "none"), shape));
        let mut random = random(2);
        let mut near = |centre: &[f32], by: f32| -> Vec<f32> {
            centre.iter().map(|it| it + by * random.random_range(-1.0..1.0)).collect()
        };
        let centres = Vec::from_iter((0..20).map(|_| near(&vec![0.0; dim], 1.0)));
        let items = Vec::from_iter((0..3000).map(|at| near(&centres[at % 20], spread)));
        let item = |(id, it): (usize, &Vec<f32>)| json!({"id": id, "vector_b64": vector_b64(it)});
        collection.insert(items.iter().enumerate().map(item));
        collection.wait_until_trained();

        let moved = |at: usize| near(&items[at], spread * [0.0, 0.01, 0.3][at % 3]);
        let queries = Vec::from_iter((0..600).map(moved).map(|it| json!({"vector": it, "k": 1})));
        let exact = collection
            .query_batch(queries.iter().map(|it| merged(it.clone(), json!({"exact": true}))));
        let at_its_score = |(query, answer)| {
            merged(query, json!({"threshold": scores(answer)[0], "recall": 0.99}))
        };
        let found = collection.query_batch(queries.into_iter().zip(&exact).map(at_its_score));
        let missed = found.iter().filter(|answer| ids(answer).is_empty()).count();
        assert!(missed <= 6, "{name} missed {missed} of 600");
    }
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
