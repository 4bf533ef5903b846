//! Bad input and limits.

use serde_json::{Value, json};

use crate::support::{Server, content, item, merged, settings, vector_b64};

#[test]
fn a_bad_item_is_named_and_nothing_of_its_batch_is_stored() {
    let mut server = Server::new();
    let not_a_number = format!(r#""id":"x","vector_b64":"{}""#, vector_b64(&[1.0, f32::NAN]));
    let long_id = format!(r#""id":"{}","set":["a"]"#, "x".repeat(513));
    let big_payload =
        format!(r#""id":"x","set":["a"],"payload":{{"p":"{}"}}"#, "x".repeat(1 << 20));
    let vectors = [
        (r#""id":"x","vector":[0,0]"#, ".vector"),
        (r#""id":"x","vector":[null,3]"#, ".vector[0]"),
        (r#""id":"x","vector":[1e39,3]"#, ".vector[0]"),
        (r#""id":"x","vector":[3,1e999]"#, ".vector[1]"),
        (r#""id":"x","vector":[3,"4"]"#, ".vector[1]"),
        (r#""id":"x","vector":[1,2,3]"#, ".vector"),
        (r#""id":"x","vector":[]"#, ".vector"),
        (r#""id":"x","vector_b64":"not base64""#, ".vector_b64"),
        (r#""id":"x","vector_b64":"AAAA""#, ".vector_b64"),
        (&not_a_number, ".vector[1]"),
        (r#""id":"x","text":"a""#, ".text"),
    ];
    let sets = [
        (r#""id":"x","set":[]"#, ".set"),
        (r#""id":"x","set":["a",1.5]"#, ".set[1]"),
        (r#""id":"x","set":"a""#, ".set"),
        (r#""id":"x","set":["a"],"text":"a""#, ".text"),
        (r#""id":"x""#, ""),
        (r#""set":["a"]"#, ".id"),
        (r#""id":1.5,"set":["a"]"#, ".id"),
        (r#""id":"","set":["a"]"#, ".id"),
        (r#""id":null,"set":["a"]"#, ".id"),
        (r#""id":"\ud800","set":["a"]"#, ".id"),
        (&long_id, ".id"),
        (r#""id":"x","set":["a"],"payload":[1]"#, ".payload"),
        (&big_payload, ".payload"),
        (r#""id":"x","set":["a"],"metadata":{}"#, ".metadata"),
    ];
    let texts = [(r#""id":"x","text":"""#, ".text"), (r#""id":"x","text":"!!!""#, ".text")];
    let fields = [
        (r#""id":"x","fields":{}"#, ".fields"),
        (r#""id":"x","fields":{"age":"3"}"#, ".fields.age"),
        (r#""id":"x","fields":{"name":"a","name":"b"}"#, ".fields.name"),
        (r#""id":"x","fields":{"name":["a"]}"#, ".fields.name"),
    ];
    let mut collections = Vec::new();
    for (kind, shape, good, cases) in [
        ("vector", json!({"dim": 2}), json!({"id": "good", "vector": [1, 2]}), &vectors[..]),
        ("set", json!({}), item("set", 0), &sets),
        ("text", json!({}), item("text", 0), &texts),
        ("fields", json!({}), item("fields", 0), &fields),
    ] {
        let collection = server.create(kind, merged(settings(kind, "encrypted"), shape));
        for (bad, field) in cases {
            let body = format!(r#"{{"items":[{good},{{{bad}}}]}}"#);
            collection.post("/items", body).invalid(&format!("items[1]{field}"));
        }
        assert_eq!(collection.count(), 0);
        collections.push(collection);
    }
    server.restart();
    assert!(collections.iter().all(|collection| collection.count() == 0));
}

#[test]
fn a_bad_query_is_named_alone_and_in_a_batch() {
    let server = Server::new();
    for (kind, mode) in [("vector", "none"), ("set", "none"), ("text", "noise")] {
        server.create(kind, settings(kind, mode));
    }
    for (kind, change, field) in [
        ("vector", json!({"k": 0}), "k"),
        ("vector", json!({"k": -1}), "k"),
        ("vector", json!({"k": 1.5}), "k"),
        ("vector", json!({"k": 10_001}), "k"),
        ("vector", json!({"k": 99_999_999_999_999_999_u64}), "k"),
        ("vector", json!({"recall": 0}), "recall"),
        ("vector", json!({"recall": 1.01}), "recall"),
        ("vector", json!({"threshold": 1.5}), "threshold"),
        ("vector", json!({"measure": "jaccard"}), "measure"),
        ("vector", json!({"exact": "yes"}), "exact"),
        ("vector", json!({"vector": [1]}), "vector"),
        ("vector", json!({"id": "a"}), "id"),
        ("vector", json!({"limit": 3}), "limit"),
        ("set", json!({"set": []}), "set"),
        ("set", json!({"recall": 0.9}), "recall"),
        ("set", json!({"threshold": -0.1}), "threshold"),
        ("text", json!({"text": "!!!"}), "text"),
        ("text", json!({"measure": "containment"}), "measure"),
    ] {
        let (collection, query) = (server.collection(kind), merged(content(kind, 0), change));
        let detail = collection.post("/query", &query).invalid(field);
        assert!(field != "k" || detail.contains("1 to 10000"), "{detail}");
        let batch = json!({"queries": [content(kind, 0), query]});
        collection.post("/query/batch", batch).invalid(&format!("queries[1].{field}"));
    }
    let sets = server.collection("set");
    sets.post("/query", "{}").invalid("");
    assert_eq!(
        sets.post("/query", json!({"id": "a"})).problem(404, "item_not_found")["field"],
        "id"
    );
    let batch = sets.post("/query/batch", json!({"queries": [content("set", 0), {"id": "a"}]}));
    assert_eq!(batch.problem(404, "item_not_found")["field"], "queries[1].id");
}

#[test]
fn the_frameworks_own_errors_are_problems_too() {
    let server = Server::new();
    let collection = server.create("c", settings("set", "none"));
    server.get("/v2/nothing").problem(404, "route_not_found");
    server.collection("absent").post("/query", "{}").problem(404, "collection_not_found");
    let wrong_method = collection.get("/query");
    assert_eq!(wrong_method.header("allow"), "POST");
    wrong_method.problem(405, "method_not_allowed");
    collection.get("/items/%FF").invalid("path");
    for body in [&b""[..], b"items=1", br#"{"items":["#, br#"{"items":[]} x"#, b"\"\xff\""] {
        server.try_send("POST", &collection.path("/items"), body).unwrap().problem(400, "not_json");
    }
    collection.post("/items", "7").invalid("");
    collection.post("/items", "{}").invalid("items");
    collection.post("/scroll", json!({"cursor": "start"})).invalid("cursor");
    collection.post("/scroll", json!({"limit": 0})).invalid("limit");
}

#[test]
fn a_body_is_json_whatever_its_content_type() {
    let server = Server::new();
    let like_curl = server.with_header("content-type", "application/x-www-form-urlencoded");
    assert_eq!(
        like_curl.create("c", settings("set", "none")).insert([item("set", 1)])["inserted"],
        1
    );
}

#[test]
fn the_limits_shown_are_the_ones_enforced() {
    let server = Server::new();
    let info = server.get("/v1/info").ok();
    assert_eq!(info["version"], env!("CARGO_PKG_VERSION"));
    let limit = |name: &str| info["limits"][name].as_u64().unwrap() as usize;
    let names = ["body_bytes", "batch", "k", "hits_per_reply", "dim", "id_bytes", "payload_bytes"];
    assert_eq!(names.map(limit), [64 << 20, 10_000, 10_000, 1_000_000, 8192, 512, 1 << 20]);
    assert_eq!(["filter_depth", "collections"].map(limit), [16, 1000]);

    let collection = server.create("c", settings("set", "none"));
    let problem =
        collection.post("/items", " ".repeat((64 << 20) + 1)).problem(413, "body_too_large");
    let detail = problem["detail"].as_str().unwrap();
    assert!(detail.contains("64 MiB") && detail.contains("import"), "{detail}");

    let items = |count| (0..count).map(|id| json!({"id": id, "set": ["a"]}));
    collection.post("/items", json!({"items": Value::from_iter(items(10_001))})).invalid("items");
    collection.post("/get", json!({"ids": vec![1; 10_001]})).invalid("ids");
    let queries =
        |count, element| json!({"queries": vec![json!({"set": [element], "threshold": 1}); count]});
    collection.post("/query/batch", queries(10_001, "a")).invalid("queries");
    assert_eq!(collection.insert(items(10_000))["inserted"], 10_000);

    // The limit is on hits returned, not on the sum of `k`.
    collection.post("/query/batch", queries(101, "b")).ok();
    collection.post("/query/batch", queries(101, "a")).problem(422, "reply_too_large");

    let payload = json!({"p": "x".repeat((1 << 20) - r#"{"p":""}"#.len())});
    let largest = json!({"id": "x".repeat(512), "vector": vec![1.0; 8192], "payload": payload});
    let wide = server.create("wide", merged(settings("vector", "encrypted"), json!({"dim": 8192})));
    wide.insert([largest.clone()]);
    assert!(wide.scroll(json!({})) == [largest]);
}

#[test]
fn an_array_is_not_taken_for_an_object() {
    let server = Server::new();
    let collection = server.create("c", settings("set", "none"));
    collection.insert([item("set", 1)]);
    for route in ["/items", "/get", "/delete", "/scroll", "/query", "/query/batch"] {
        for body in ["[]", r#"[["1"]]"#, r#"[["1"],null]"#] {
            assert!(collection.post(route, body).invalid("").contains("must be an object"));
        }
    }
    collection.send("PUT", "", r#"["set"]"#).invalid("");
    assert_eq!(collection.count(), 1);
}

#[test]
fn a_null_operand_or_a_huge_filter_deletes_nothing() {
    let server = Server::new();
    let collection = server.create("c", settings("set", "none"));
    collection.insert([item("set", 1)]);
    let delete = |filter: Value| collection.post("/delete", json!({"filter": filter}));
    for operator in ["eq", "in", "gt", "gte", "lt", "lte", "exists"] {
        delete(json!({"field": "n", operator: null})).invalid(&format!("filter.{operator}"));
    }
    delete(json!({"field": "n", "gte": 0, "lt": null})).invalid("filter.lt");
    delete(json!({"field": "n", "in": vec![1; 10_001]})).invalid("filter.in");
    delete(json!({"field": "n", "in": [1, "x".repeat(1 << 20)]})).invalid("filter");
    collection.post("/delete", json!({"ids": vec![1; 10_001]})).invalid("ids");
    assert_eq!(delete(json!({"field": "n", "in": vec![1; 10_000]})).ok()["deleted"], 1);
}

#[test]
fn a_small_request_cannot_ask_for_too_many_huge_sketches() {
    let server = Server::new();
    let collection =
        server.create("c", merged(settings("set", "noise"), json!({"typical_size": 16_384})));
    let items = |count| Value::from_iter((0..count).map(|id| json!({"id": id, "set": ["a"]})));
    let detail = collection.post("/items", json!({"items": items(257)})).invalid("items");
    assert!(detail.contains("at most 256"), "{detail}");
    assert_eq!(collection.post("/items", json!({"items": items(2)})).ok()["inserted"], 2);
}
