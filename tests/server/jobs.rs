//! The life of a job: its results, its queue, and what is kept of it.

use std::fs;

use serde_json::{Value, json};

use crate::support::{
    Server, contains, content, figure, files_under, ids, item, list, merged, sample, settings,
    small_audit, vector_b64, wait_for,
};

/// Far more work than the requests that a test makes while it runs.
fn long_audit() -> Value {
    sized_audit(512)
}

fn sized_audit(typical_size: u32) -> Value {
    let privacy = json!({"mode": "noise", "epsilon": 8, "mechanism": "laplace"});
    let collection = json!({"kind": "set", "typical_size": typical_size, "privacy": privacy});
    json!({"collection": collection, "items": sample("set", 10_000)})
}

#[test]
fn a_sample_whose_sketches_would_fill_memory_is_refused() {
    let server = Server::new();
    let detail = server.send("POST", "/v1/leakage/audit", sized_audit(1024)).invalid("items");
    assert!(detail.contains("256 MiB"), "{detail}");
}

fn tuning(goal: Value) -> Value {
    let collection =
        json!({"kind": "vector", "dim": 16, "privacy": {"mode": "noise", "radius": 0.1}});
    merged(json!({"collection": collection, "items": sample("vector", 200)}), goal)
}

fn rows(server: &Server, path: &str) -> Value {
    let reply = server.get(&format!("{path}/rows")).expect(200);
    assert_eq!(reply.header("content-type"), "application/x-ndjson");
    reply.text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect()
}

fn states(server: &Server) -> Vec<Value> {
    server.jobs().iter().map(|job| job["state"].clone()).collect()
}

#[test]
fn an_audit_gives_its_result_its_rows_and_a_line_in_the_list() {
    let server = Server::new();
    assert!(server.jobs().is_empty());
    let request = merged(small_audit("vector", "encrypted"), json!({"only": null}));
    let path = server.start_job("audit", &request);
    let result = server.result_of(&path);
    assert_eq!(result["members"], 160);
    for name in ["recall_at_10", "linkage_top1", "membership_auc", "reconstruction"] {
        let metric = figure(&result, name).expect(name);
        assert!(metric["value"].as_f64().unwrap() > 0.9, "{metric}");
        for field in ["bound", "interval", "attacker", "baseline", "unprotected"] {
            assert!(!metric[field].is_null(), "no {field} in {metric}");
        }
    }
    assert_eq!(rows(&server, &path), result["metrics"]);

    let mut job = server.get(&path).ok();
    assert_eq!(server.send("DELETE", &path, "").ok(), job);
    job.as_object_mut().unwrap().remove("result");
    assert_eq!(server.jobs(), [job]);
    for id in ["absent", &"a".repeat(2000)] {
        for (method, route) in [("GET", ""), ("GET", "/rows"), ("DELETE", "")] {
            server.send(method, &format!("/v1/jobs/{id}{route}"), "").problem(404, "job_not_found");
        }
    }
}

#[test]
fn a_tuning_recommends_settings_that_put_accepts() {
    let server = Server::new();
    for (name, goal, measure, range) in [
        ("useful", json!({"min_recall": 0.7}), "recall_at_10", 0.7..=1.0),
        ("private", json!({"max_mutual_information": 9}), "mutual_information", 8.0..=9.0),
    ] {
        let path = server.start_job("tune", &tuning(goal));
        let result = server.result_of(&path);
        assert!(range.contains(&result["measured"][measure].as_f64().unwrap()), "{result}");
        assert!(list(&result["curve"]).len() > 2);
        assert_eq!(rows(&server, &path), result["curve"]);
        let created = server.create(name, result["recommended"].clone()).get("").ok();
        assert_eq!(created["privacy"]["epsilon"], result["measured"]["epsilon"]);
    }
}

#[test]
fn a_request_that_cannot_run_is_refused_before_it_becomes_a_job() {
    let server = Server::new();
    let tune = tuning(json!({"min_recall": 0.5}));
    for (kind, request) in [("audit", small_audit("vector", "noise")), ("tune", tune.clone())] {
        let post = |request| server.send("POST", &format!("/v1/leakage/{kind}"), request);
        let changed = |change| post(merged(request.clone(), change));
        assert!(changed(json!({"items": sample("vector", 199)})).invalid("items").contains("200"));
        changed(json!({"collection": {"dim": 0}})).invalid("collection.dim");
        for (bad, field) in [
            (json!({"vector": [1, 2]}), "items[7].vector"),
            (json!({"vector": ["one"]}), "items[7].vector[0]"),
            (content("set", 0), "items[7].set"),
            (json!({"label": 1}), "items[7]"),
            (merged(content("vector", 0), json!({"label": [1]})), "items[7].label"),
        ] {
            let mut request = request.clone();
            request["items"][7] = bad;
            post(request).invalid(field);
        }
    }
    for (change, field) in [
        (json!({"min_recall": null}), "min_recall"),
        (json!({"min_recall": 1.5}), "min_recall"),
        (json!({"max_mutual_information": 3}), "min_recall"),
        (
            json!({"collection": {"privacy": {"mode": "none", "radius": null}}}),
            "collection.privacy.mode",
        ),
    ] {
        server.send("POST", "/v1/leakage/tune", merged(tune.clone(), change)).invalid(field);
    }
    assert!(server.jobs().is_empty());
}

#[test]
fn the_queue_is_bounded_and_cancelling_makes_room() {
    let mut server = Server::new();
    let collection = server.create("c", settings("set", "encrypted"));
    let small = small_audit("set", "encrypted");
    let published = merged(small.clone(), json!({"publish_to": "c"}));
    let long = server.start_job("audit", &long_audit());
    let waiting = Vec::from_iter((1..8).map(|_| server.start_job("audit", &published)));
    let refused = server.send("POST", "/v1/leakage/audit", &small);
    assert!(refused.header("retry-after").parse::<u32>().unwrap() > 0);
    refused.problem(429, "too_many_jobs");
    server.get(&format!("{long}/rows")).problem(409, "job_not_done");
    collection.insert([item("set", 1)]);
    assert_eq!(ids(&collection.query(content("set", 1))), ["1"]);
    assert_eq!(states(&server), ["running"; 8]);

    for path in waiting.iter().chain([&long]) {
        assert_eq!(server.send("DELETE", path, "").ok()["state"], "cancelled");
    }
    let next = wait_for("room in the queue", || {
        Some(server.send("POST", "/v1/leakage/audit", &small)).filter(|it| it.status != 429)
    });
    server.result_of(next.expect(202).header("location"));
    server.restart();
    assert_eq!(states(&server), [&["cancelled"; 8][..], &["done"]].concat());
    assert_eq!(server.get(&long).ok().get("result"), None);
    assert_eq!(figure(&collection.get("/leakage").ok(), "linkage_top1"), None);
}

#[test]
fn a_job_that_is_cut_off_reads_failed() {
    let mut server = Server::new();
    for restart in [Server::crash_and_restart, Server::restart] {
        let path = server.start_job("audit", &long_audit());
        restart(&mut server);
        let job = server.get(&path).ok();
        assert_eq!(job["state"], "failed");
        assert!(job["error"].as_str().unwrap().contains("stopped"));
        assert_eq!(server.send("DELETE", &path, "").ok(), job);
    }
    server.audit(&small_audit("set", "none"));
    assert_eq!(states(&server), ["failed", "failed", "done"]);
}

#[test]
fn results_survive_a_crash_a_restart_and_a_new_master_key() {
    let mut server = Server::new();
    let collection = server.create("c", settings("set", "noise"));
    let audit = merged(small_audit("set", "noise"), json!({"publish_to": "c"}));
    let tune = tuning(json!({"min_recall": 0.5}));
    let paths = [server.start_job("audit", &audit), server.start_job("tune", &tune)];
    let read = |server: &Server| {
        let results = paths.each_ref().map(|path| server.result_of(path));
        let report = collection.get("/leakage").ok();
        json!([results, server.jobs(), figure(&report, "linkage_top1").unwrap()])
    };
    let before = read(&server);
    for restart in [Server::crash_and_restart, Server::restart] {
        restart(&mut server);
        assert_eq!(read(&server), before);
    }
    server.stop();
    server.setup.keygen("new.key");
    server.setup.run("rotate-key new.key --data-dir data --key-file master.key", &[]).lines();
    server.setup = server.setup.clone().flag("--key-file", "new.key");
    server.start();
    assert_eq!(read(&server), before);
}

#[test]
fn neither_a_sample_nor_a_result_is_readable_in_any_file_or_the_log() {
    const WORD: &str = "zanzibarquokka";
    const LABEL: &str = "privatediagnosis";
    const COORDINATE: f32 = 0.731_234_5;
    let of_sample: [Vec<u8>; 5] = [
        WORD.into(),
        LABEL.into(),
        [COORDINATE.to_le_bytes(); 3].concat(),
        COORDINATE.to_string().into(),
        vector_b64(&[COORDINATE; 3]).into(),
    ];
    let of_result = ["linkage_top1", "attribute_accuracy", "recall_at_10"].map(Vec::from);
    let mut server = Server::new();
    let found = |server: &Server| {
        let files = files_under(&server.setup.path(""));
        let files = Vec::from_iter(files.iter().map(|path| fs::read(path).unwrap()));
        let marks = of_sample.iter().chain(&of_result);
        let marks = marks.filter(|mark| files.iter().any(|bytes| contains(bytes, mark)));
        Vec::from_iter(marks.map(|mark| String::from_utf8_lossy(mark).into_owned()))
    };
    let mut results = Vec::new();
    for (kind, marked) in [("text", json!(WORD)), ("vector", json!(vec![COORDINATE; 16]))] {
        // Even an open collection's audit is sealed.
        server.create(kind, settings(kind, "none"));
        let more = json!({"only": ["utility", "linkage", "attribute"], "publish_to": kind});
        let mut request = merged(small_audit(kind, "none"), more);
        for item in request["items"].as_array_mut().unwrap().iter_mut().step_by(2) {
            *item = json!({kind: marked, "label": LABEL, "id": WORD, "payload": {"note": WORD}});
        }
        results.push(server.audit(&request));
    }
    let results = json!(results).to_string().into_bytes();
    assert!(of_result.iter().all(|mark| contains(&results, mark)));
    assert!(!of_sample.iter().any(|mark| contains(&results, mark)));
    assert_eq!(found(&server), [""; 0]);
    server.restart();
    assert_eq!(found(&server), [""; 0]);

    // The control: the same search finds what is stored in the clear.
    server.collection("text").insert([json!({"id": LABEL, "text": "open"})]);
    server.stop();
    assert_eq!(found(&server), [LABEL]);
}

#[test]
fn the_collection_that_holds_the_results_is_out_of_reach() {
    let mut server = Server::new();
    let path = server.start_job("audit", &small_audit("set", "encrypted"));
    let result = server.result_of(&path);
    for _ in 0..2 {
        assert_eq!(server.get("/v1/collections").ok(), json!({"collections": []}));
        assert!(!server.get("/metrics").expect(200).text.contains("archive"));
        for archive in [".archive", "%2Earchive"].map(|name| server.collection(name)) {
            for (method, route, body) in [
                ("GET", "", json!({})),
                ("GET", "/leakage", json!({})),
                ("POST", "/scroll", json!({})),
                ("POST", "/query", json!({"set": [""]})),
                ("POST", "/items", json!({"items": [item("set", 1)]})),
                ("POST", "/delete", json!({"ids": [path.replace("/v1/jobs/", "job ")]})),
                ("POST", "/purge", json!({})),
                ("DELETE", "", json!({})),
            ] {
                archive.send(method, route, body).problem(404, "collection_not_found");
            }
            archive.send("PUT", "", settings("set", "encrypted")).problem(422, "invalid");
        }
        let alike = merged(settings("set", "encrypted"), json!({"sketch_like": ".archive"}));
        server.collection("c").send("PUT", "", alike).invalid("sketch_like");
        let publish = merged(small_audit("set", "encrypted"), json!({"publish_to": ".archive"}));
        server.send("POST", "/v1/leakage/audit", publish).problem(404, "collection_not_found");
        server.restart();
        assert_eq!(server.result_of(&path), result);
    }
}
