//! `/metrics`.

use serde_json::json;

use crate::support::{Server, content, item, settings};

#[test]
fn requests_are_counted_and_timed_by_route_template() {
    let server = Server::new();
    let collection = server.create("c", settings("set", "none"));
    collection.insert([item("set", 1), item("set", 2)]);
    for id in 1..=3 {
        collection.get(&format!("/items/{id}"));
    }
    let labels = r#"method="GET",route="/v1/collections/{collection}/items/{id}""#;
    let requests = |status| {
        server.metric(&format!("nearveil_http_requests_total{{{labels},status=\"{status}\"}}"))
    };
    assert_eq!([200, 404].map(requests), [Some(2.0), Some(1.0)]);
    let durations = "nearveil_http_request_duration_seconds";
    assert_eq!(server.metric(&format!("{durations}_count{{{labels}}}")), Some(3.0));
    assert!(server.metric(&format!("{durations}_bucket{{{labels},le=\"0.00002\"}}")).is_some());

    let reply = server.get("/metrics");
    assert!(reply.header("content-type").starts_with("text/plain"));
    for line in reply.text.lines() {
        assert!(["# ", "nearveil_", "process_"].iter().any(|it| line.starts_with(it)), "{line}");
    }
    #[cfg(target_os = "linux")]
    assert!(server.metric("process_resident_memory_bytes").unwrap() > 0.0);
}

#[test]
fn each_collection_reports_its_state() {
    let server = Server::new();
    let collection = server.create("c", settings("vector", "encrypted"));
    collection.insert((0..50).map(|number| item("vector", number)));
    collection.delete(0..10);
    collection.purge();
    collection.query(content("vector", 1));
    collection.query_batch([json!({"id": 20}), json!({"id": 21})]);
    let exact = ["items", "queries_total", "purges_total", "trainings_total", "training"];
    assert_eq!(exact.map(|name| collection.metric(name)), [40.0, 3.0, 1.0, 0.0, 0.0]);
    for name in
        ["index_memory_bytes", "disk_bytes", "query_candidates_total", "largest_bucket_items"]
    {
        assert!(collection.metric(name) > 0.0, "{name}");
    }
    assert_eq!(server.metric(r#"nearveil_collection_epsilon{collection="c"}"#), None);
}

#[test]
fn dropped_collections_and_unknown_paths_leave_no_series() {
    let server = Server::new();
    let churn = |number: u32| {
        let collection = server.create(&format!("c{number}"), settings("set", "none"));
        if number.is_multiple_of(100) {
            assert_eq!(collection.metric("items"), 0.0);
        }
        collection.send("DELETE", "", "").ok();
        collection.get("").expect(404);
        server.get(&format!("/unknown/{number}")).expect(404);
    };
    let series = || server.get("/metrics").text.lines().count();
    churn(0);
    let before = series();
    (1..=1000).for_each(churn);
    assert_eq!(series(), before);
}
