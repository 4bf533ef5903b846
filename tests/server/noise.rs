//! The release ledger, and the leakage report.

use serde_json::{Value, json};

use crate::support::{KINDS, MODES, Server, content, item, list, merged, scores, settings};

fn noisy(kind: &str, privacy: Value) -> Value {
    merged(settings(kind, "noise"), json!({"privacy": privacy}))
}

#[test]
fn an_id_gets_max_releases_across_deletes_purges_and_restarts() {
    let mut server = Server::new();
    let three = |kind| noisy(kind, json!({"max_releases": 3}));
    let collections = KINDS.map(|kind| (kind, server.create(kind, three(kind))));
    for attempt in 0..16 {
        for (kind, collection) in &collections {
            let reply = collection
                .post("/items", json!({"items": [item(kind, 100 + attempt), item(kind, 1)]}));
            if attempt < 3 {
                reply.ok();
            } else {
                assert_eq!(reply.problem(409, "privacy_budget_exhausted")["field"], "items[1].id");
            }
            if attempt % 2 == 1 {
                collection.delete([1]);
                collection.purge();
            }
        }
        match attempt {
            0 | 3 => server.restart(),
            1 | 2 => server.crash_and_restart(),
            _ => {}
        }
    }
    for (kind, collection) in &collections {
        assert_eq!(collection.count(), 3);
        let retry = json!({"items": [item(kind, 1), item(kind, 2)], "if_exists": "skip"});
        let written = collection.post("/items", retry).ok();
        assert_eq!(written, json!({"inserted": 1, "replaced": 0, "skipped": 1}));
    }
}

#[test]
fn refused_batches_and_new_payloads_spend_nothing() {
    let server = Server::new();
    let collection = server.create("c", settings("vector", "noise"));
    let thrice = json!({"items": vec![item("vector", 1); 3]});
    assert_eq!(
        collection.post("/items", thrice).problem(409, "privacy_budget_exhausted")["field"],
        "items[2].id"
    );
    collection.insert([item("vector", 1)]);
    for n in 0..3 {
        collection.send("PUT", "/items/1/payload", json!({"n": n})).ok();
    }
    assert_eq!(collection.insert([item("vector", 1)])["replaced"], 1);
}

#[test]
fn noise_is_drawn_once_for_each_write() {
    let mut server = Server::new();
    for (kind, privacy) in [("vector", json!({"radius": 0.2})), ("set", json!({"epsilon": 4}))] {
        let collection = server.create(kind, noisy(kind, privacy));
        collection.insert((0..20).map(|id| merged(content(kind, 1), json!({"id": id}))));
        let ask = || {
            let mut found = scores(&collection.query(merged(content(kind, 1), json!({"k": 20}))));
            found.sort_by(f64::total_cmp);
            found
        };
        let first = ask();
        assert!(first[0] < first[19], "equal records got equal noise: {first:?}");
        collection.send("PUT", "/items/0/payload", "{}").ok();
        collection.purge();
        server.restart();
        let again = ask();
        assert!(first.iter().zip(&again).all(|(a, b)| (a - b).abs() < 0.01), "{first:?} {again:?}");
    }
}

#[test]
fn payloads_are_refused_unless_allowed() {
    let server = Server::new();
    let collection =
        server.create("c", json!({"kind": "set", "privacy": {"mode": "noise", "epsilon": 2}}));
    collection.post("/items", json!({"items": [item("set", 1)]})).invalid("items[0].payload");
    let bare = json!({"items": [{"id": "a", "set": ["x"]}]});
    collection.post("/items", &bare).ok();
    collection.send("PUT", "/items/a/payload", json!({"n": 1})).invalid("payload");
    collection.post("/items", &bare).problem(409, "privacy_budget_exhausted");
}

#[track_caller]
fn metric<'a>(report: &'a Value, name: &str) -> &'a Value {
    list(&report["metrics"]).iter().find(|metric| metric["name"] == name).expect(name)
}

#[test]
fn the_report_states_each_modes_guarantee() {
    let server = Server::new();
    for kind in KINDS {
        for (mode, guarantee) in MODES.into_iter().zip([
            "none",
            "encryption_at_rest",
            "encryption_at_rest",
            "differential_privacy",
        ]) {
            let collection = server.create(&format!("{kind}-{mode}"), settings(kind, mode));
            assert!(
                metric(&collection.get("/leakage").ok(), "largest_bucket_share")["value"].is_null()
            );
            collection.insert((0..5).map(|number| item(kind, number)));
            let report = collection.get("/leakage").ok();
            assert_eq!([&report["mode"], &report["guarantee"]["kind"]], [mode, guarantee]);
            assert!(report["summary"].as_str().unwrap().len() > 50);
            for name in ["kl_divergence", "mutual_information"] {
                let metric = metric(&report, name);
                assert_eq!(metric["bound"], "upper");
                assert!(metric["unit"].is_string() && metric["meaning"].is_string());
                // No bound is null, never 0.
                assert_eq!(
                    metric["value"].as_f64().map(|it| it > 0.0),
                    (mode == "noise").then_some(true)
                );
            }
            let given = |name| report["guarantee"].get(name).is_some();
            assert_eq!(
                ["epsilon", "delta", "neighbours", "epsilon_any_two"].map(given),
                [mode == "noise"; 4]
            );
            assert_eq!(given("sigma"), mode == "noise" && kind == "vector");
        }
    }
}

#[test]
fn the_bounds_grow_with_epsilon_and_with_releases() {
    let server = Server::new();
    for kind in KINDS {
        let [base, looser, repeated] = [(1, 1), (4, 1), (1, 4)].map(|(epsilon, releases)| {
            let privacy = json!({"epsilon": epsilon, "max_releases": releases});
            let collection =
                server.create(&format!("{kind}-{epsilon}-{releases}"), noisy(kind, privacy));
            let report = collection.get("/leakage").ok();
            let total = report["guarantee"]["epsilon"].as_f64().unwrap();
            assert!(total <= f64::from(epsilon * releases) + 1e-9, "{report}");
            assert_eq!(collection.metric("epsilon"), total);
            let value = |name| metric(&report, name)["value"].as_f64().unwrap();
            [total, value("kl_divergence"), value("mutual_information")]
        });
        for more in [looser, repeated] {
            assert!(base.iter().zip(more).all(|(base, more)| *base < more), "{base:?} {more:?}");
        }
    }
}
