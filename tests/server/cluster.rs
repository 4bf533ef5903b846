//! Cluster jobs.

use serde_json::{Value, json};

use crate::support::matching::{
    Finished, assert_scores, every_setting, exact_settings, families, likeness, named,
};
use crate::support::{Server, content, ids, list, settings};

const LINKAGES: [&str; 3] = ["single", "complete", "average"];

struct Merge {
    /// The numbers of the two clusters, the lower first.
    of: [usize; 2],
    score: f64,
    members: Vec<usize>,
}

/// Joins the two most alike clusters until one is left, scoring each pair from its members.
fn naive(scores: &[Vec<f64>], linkage: &str) -> Vec<Merge> {
    let between = |a: &[usize], b: &[usize]| {
        let all = a.iter().flat_map(|&a| b.iter().map(move |&b| scores[a][b]));
        match linkage {
            "single" => all.fold(f64::MIN, f64::max),
            "complete" => all.fold(f64::MAX, f64::min),
            _ => all.sum::<f64>() / (a.len() * b.len()) as f64,
        }
    };
    let mut clusters = Vec::from_iter((0..scores.len()).map(|at| (at, vec![at])));
    let mut merges = Vec::new();
    while clusters.len() > 1 {
        let pairs = (0..clusters.len()).flat_map(|b| (0..b).map(move |a| (a, b)));
        let scored = pairs.map(|(a, b)| (between(&clusters[a].1, &clusters[b].1), a, b));
        let (score, a, b) = scored.max_by(|x, y| x.0.total_cmp(&y.0)).unwrap();
        let (b, a) = (clusters.remove(b), clusters.remove(a));
        let members = [a.1, b.1].concat();
        clusters.push((scores.len() + merges.len(), members.clone()));
        merges.push(Merge { of: [a.0, b.0], score, members });
    }
    merges
}

/// For each item, the first item of its cluster.
fn partition(job: &Finished) -> Vec<usize> {
    let first = |row: &Value| job.rows.iter().position(|it| it["cluster"] == row["cluster"]);
    job.rows.iter().map(|row| first(row).unwrap()).collect()
}

fn partition_after(merges: &[Merge], count: usize) -> Vec<usize> {
    let last = |at| merges.iter().rfind(|merge| merge.members.contains(&at));
    (0..count).map(|at| last(at).map_or(at, |it| *it.members.iter().min().unwrap())).collect()
}

#[test]
fn each_linkage_agrees_with_the_naive_method() {
    let server = Server::new();
    let items = families("vector", 60, 1);
    let mut cases = Vec::from_iter(["cosine", "l2", "dot"].map(|it| (it, exact_settings(it).1)));
    // Randomizing whole vectors keeps every cosine, and so every cluster.
    cases.push(("cosine", settings("vector", "randomized")));
    for (at, (metric, settings)) in cases.into_iter().enumerate() {
        let collection = server.filled(&format!("c{at}"), settings, &items);
        for linkage in LINKAGES {
            println!("{at}: {metric}, {linkage}");
            let merges = naive(&likeness(metric, &items, &items), linkage);
            let job = collection.job("cluster", json!({"linkage": linkage, "clusters": 7}));
            assert_eq!(ids(&json!(job.rows)), ids(&json!(items)));
            assert_eq!(partition(&job), partition_after(&merges[..53], 60));
            assert_eq!([&job.result["items"], &job.result["clusters"]], [60, 7]);
            let dendrogram = list(&job.result["dendrogram"]);
            assert_eq!(dendrogram.len(), 59);
            for (step, Merge { of, score, members }) in dendrogram.iter().zip(&merges) {
                assert_eq!(
                    [&step["left"], &step["right"], &step["size"]],
                    [of[0], of[1], members.len()]
                );
                assert_scores(step, *score);
            }
            let between = (merges[29].score + merges[30].score).abs() / 2.0;
            let job = collection.job("cluster", json!({"linkage": linkage, "threshold": between}));
            assert_eq!(partition(&job), partition_after(&merges[..30], 60));
        }
    }
}

/// Jaccard scores tie, so these sets are nested, with sizes whose ratios all differ.
#[test]
fn sets_agree_with_the_naive_method_and_the_default_is_average() {
    let server = Server::new();
    let sizes = [11, 53, 13, 97, 29, 71, 17, 41, 7, 89];
    let items =
        Vec::from_iter(sizes.map(|size| named(size, json!({"set": Vec::from_iter(0..size)}))));
    let collection = server.filled("c", settings("set", "none"), &items);
    for linkage in LINKAGES.map(Some).into_iter().chain([None]) {
        let merges = naive(&likeness("jaccard", &items, &items), linkage.unwrap_or("average"));
        let job = collection.job("cluster", json!({"linkage": linkage, "clusters": 3}));
        assert_eq!(partition(&job), partition_after(&merges[..7], 10));
        let steps = list(&job.result["dendrogram"]).iter().zip(&merges);
        steps.for_each(|(step, merge)| assert_scores(step, merge.score));
    }
}

#[test]
fn copies_cluster_in_every_kind_and_mode() {
    let server = Server::new();
    server.setup.keygen("secret");
    for (name, kind, settings) in every_setting() {
        let items = Vec::from_iter((0..9).map(|id| named(id, content(kind, id % 3))));
        let job = server.filled(&name, settings, &items).job("cluster", json!({"clusters": 3}));
        assert_eq!(partition(&job), [0, 1, 2].repeat(3), "{name}");
    }
}

#[test]
fn sizes_from_nothing_to_past_the_limit() {
    let server = Server::new();
    let collection = server.create("c", settings("set", "none"));
    let set = |id: u32| json!({"id": id, "set": [id]});
    for count in 0..3 {
        let job = collection.job("cluster", json!({"threshold": 0.5}));
        assert_eq!(partition(&job), Vec::from_iter(0..count as usize));
        assert_eq!(job.result["clusters"], count);
        collection.insert([set(count)]);
    }
    for request in [json!({}), json!({"clusters": 2, "threshold": 0.5}), json!({"clusters": 0})] {
        collection.post("/cluster", request).invalid("clusters");
    }
    collection.post("/cluster", json!({"threshold": 2})).invalid("threshold");
    collection.post("/cluster", json!({"clusters": 2, "linkage": "ward"})).invalid("linkage");
    collection.insert((3..=10_000).map(set));
    let problem = collection.post("/cluster", json!({"clusters": 2})).problem(422, "invalid");
    assert!(problem["detail"].as_str().unwrap().replace(',', "").contains("10000"), "{problem}");
}
