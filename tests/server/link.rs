//! Link jobs, and the command that runs one.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::matching::{
    assert_scores, copy_threshold, every_setting, exact_settings, families, likeness, named, place,
    run_of,
};
use crate::support::{Server, client_settings, content, item, list, merged, settings};

const OTHER: &str = "other_id";

fn like(name: &str, settings: Value) -> Value {
    merged(settings, json!({"sketch_like": name}))
}

#[test]
fn the_best_pair_wins_an_item_unless_all_pairs_are_wanted() {
    let server = Server::new();
    let sets = settings("set", "encrypted");
    let a = server.filled(
        "a",
        sets.clone(),
        &[run_of("p", 0, 8), run_of("q", 0, 10), run_of("r", 50, 9)],
    );
    server.filled("b", like("a", sets.clone()), &[run_of("x", 0, 10), run_of("y", 0, 4)]);
    server.create("empty", like("a", sets));
    let best = a.job("link", json!({"with": "b"}));
    assert_eq!(best.pairs(OTHER), [("q", "x"), ("p", "y")]);
    let counts = ["items", "other_items", "pairs", "links", "estimated"];
    assert_eq!(json!(counts.map(|name| &best.result[name])), json!([3, 2, 3, 2, false]));
    let all = a.job("link", json!({"with": "b", "one_to_one": false}));
    assert_eq!(all.pairs(OTHER), [("q", "x"), ("p", "x"), ("p", "y")]);
    assert!(a.job("link", json!({"with": "empty"})).rows.is_empty());

    let printed = server.run("link a b", &[]).saying("2 links, from 3 pairs among 3 and 2 items");
    assert_eq!(printed.lines(), best.rows);
    assert_eq!(server.run("link a b --all-pairs --threshold 0.8", &[]).lines(), all.rows[..2]);
    server.run("link a a", &[]).fails_with("422");
}

#[test]
fn copies_are_linked_in_every_kind_and_mode() {
    let server = Server::new();
    server.setup.keygen("secret");
    for (name, kind, settings) in every_setting() {
        let ours = Vec::from_iter((0..12).map(|it| item(kind, it)));
        let theirs = Vec::from_iter((10..20).map(|it| named(format!("b{it}"), content(kind, it))));
        let (collection, with) =
            (server.filled(&name, settings.clone(), &ours), format!("{name}-b"));
        let is_by_client = name.ends_with("client");
        server.filled(&with, if is_by_client { settings } else { like(&name, settings) }, &theirs);
        let job = collection.job("link", json!({"with": with, "threshold": copy_threshold(kind)}));
        assert_eq!(job.sorted_pairs(OTHER), [("10", "b10"), ("11", "b11")], "{name}");
    }
}

#[test]
fn it_agrees_with_comparing_every_pair() {
    let server = Server::new();
    for (metric, threshold) in [("jaccard", 0.5), ("cosine", 0.93), ("l2", -0.9), ("dot", 6.0)] {
        let (kind, settings) = exact_settings(metric);
        let (ours, theirs, with) =
            (families(kind, 300, 1), families(kind, 240, 2), format!("{metric}-b"));
        let collection = server.filled(metric, settings.clone(), &ours);
        server.filled(&with, like(metric, settings), &theirs);
        let scores = likeness(metric, &ours, &theirs);
        let every_pair = || (0..300).flat_map(|a| (0..240).map(move |b| (a, b)));
        let passing =
            |least: f64| BTreeSet::from_iter(every_pair().filter(|&(a, b)| scores[a][b] >= least));
        let request = json!({"with": with, "threshold": f64::abs(threshold)});
        let pair = |row: &Value| (place(row, "id"), place(row, OTHER));

        let all = collection.job("link", merged(request.clone(), json!({"one_to_one": false})));
        assert!(all.rows.len() > 100 && all.rows.len() == passing(threshold).len(), "{metric}");
        assert_eq!(BTreeSet::from_iter(all.rows.iter().map(pair)), passing(threshold));
        let in_order = Vec::from_iter(all.rows.iter().map(pair).map(|(a, b)| scores[a][b]));
        assert!(in_order.is_sorted_by(|a, b| a + 1e-3 >= *b), "{metric}");
        all.rows.iter().zip(in_order).for_each(|(row, score)| assert_scores(row, score));

        // Ties are taken in the order of the full list.
        let (mut links, mut greedy) =
            (collection.job("link", request), Vec::<(usize, usize)>::new());
        for (a, b) in all.rows.iter().map(pair) {
            if greedy.iter().all(|it| it.0 != a && it.1 != b) {
                greedy.push((a, b));
            }
        }
        assert_eq!(Vec::from_iter(links.rows.iter().map(pair)), greedy, "{metric}");
        assert_eq!(links.result["pairs"], all.rows.len());

        let histogram = links.result["histogram"].take();
        assert!(list(&histogram).len() > 3);
        for bin in list(&histogram) {
            let [from, to, said] =
                ["from", "to", "estimated_pairs"].map(|it| bin[it].as_f64().unwrap());
            let edge = if metric == "l2" { -from.max(to) } else { from.min(to) };
            let [least, most] = [1e-4, -1e-4].map(|nudge| passing(edge + nudge).len() as f64);
            let slack = if bin["sampled"] == true { 0.2 * most + 50.0 } else { 0.0 };
            assert!((least - slack..=most + slack).contains(&said), "{metric}: {bin}, not {most}");
        }
    }
}

#[test]
fn collections_that_cannot_be_compared_are_a_conflict() {
    let server = Server::new();
    server.setup.keygen("secret");
    server.setup.keygen("other");
    let fill = |name, settings: Value| {
        let sample = [item(settings["kind"].as_str().unwrap(), 1)];
        server.filled(name, settings, &sample)
    };
    let (vectors, noisy) = (settings("vector", "none"), client_settings("set", "noise"));
    fill("sets", settings("set", "encrypted"));
    fill("other-key", settings("set", "encrypted"));
    fill("texts", settings("text", "encrypted"));
    fill("vectors", vectors.clone());
    fill("sealed-vectors", settings("vector", "encrypted"));
    fill("l2", merged(vectors.clone(), json!({"metric": "l2"})));
    server.create("short", merged(vectors, json!({"dim": 2})));
    fill("turned", settings("vector", "randomized"));
    fill("turned-otherwise", settings("vector", "randomized"));
    fill("client-vectors", client_settings("vector", "none"));
    fill("client", noisy.clone());
    fill("other-epsilon", merged(noisy.clone(), json!({"privacy": {"epsilon": 61}})));
    let foreign = server.create("other-secret", noisy);
    foreign
        .insert(server.run("sketch other-secret - --secret-file other", &[item("set", 1)]).lines());
    let link =
        |a: &str, b: &str| server.collection(a).post("/link", json!({"with": b, "threshold": 0.9}));
    for (a, b) in [
        ("sets", "other-key"),
        ("sets", "texts"),
        ("sets", "vectors"),
        ("sets", "client"),
        ("vectors", "l2"),
        ("vectors", "short"),
        ("vectors", "turned"),
        ("vectors", "client-vectors"),
        ("turned", "turned-otherwise"),
        ("client", "other-epsilon"),
        ("client", "other-secret"),
    ] {
        println!("{a} with {b}");
        link(a, b).problem(409, "sketches_not_comparable");
        link(b, a).problem(409, "sketches_not_comparable");
    }
    link("sets", "sets").invalid("with");
    assert!([404, 422].contains(&link("sets", "absent").status));
    let plain = server.collection("vectors");
    plain.post("/link", json!({"with": "sealed-vectors"})).invalid("threshold");
    assert!(server.jobs().is_empty());
    let job = plain.job("link", json!({"with": "sealed-vectors", "threshold": 0.9}));
    assert_eq!(job.pairs(OTHER), [("1", "1")]);
}
