//! The log of who did what.

use std::fs;

use serde_json::{Value, json};

use crate::support::{ADMIN_KEY, Setup, content, merged, settings, wait_for};

#[test]
fn it_has_every_call_with_its_key_and_no_content() {
    let mut server = Setup::new().with_admin_key().flag("--audit-log", "audit.jsonl").start();
    let secret_item =
        json!({"id": "alice@example.org", "text": "marked words", "payload": {"dx": "HIV"}});
    server.admin().create("notes", settings("text", "encrypted")).insert([secret_item]);
    let (reader, id) = server.admin().granted(json!({"scopes": ["read", "query"]}));
    let notes = reader.collection("notes");
    notes.get("/items/alice@example.org").ok();
    (0..20).for_each(|n| _ = notes.query(merged(content("text", n), json!({"k": 1}))));
    notes.send("DELETE", "", "").expect(403);
    reader.collection("alice@example.org").get("").expect(404);
    server.with_key("guessed").get("/v1/collections/marked").expect(401);
    server.get("/healthz").expect(200);
    server.stop();

    let text = fs::read_to_string(server.setup.path("audit.jsonl")).unwrap();
    for hidden in ["alice", "marked", "HIV", "guessed", "nv_", ADMIN_KEY] {
        assert!(!text.contains(hidden), "{text}");
    }
    let lines: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let count = |wanted: Value| -> u64 {
        let matches = |line: &&Value| merged((*line).clone(), wanted.clone()) == **line;
        lines.iter().filter(matches).map(|line| line["count"].as_u64().unwrap()).sum()
    };
    let route = |rest| format!("/v1/collections/{{collection}}{rest}");
    assert_eq!(
        count(json!({"key": "admin", "method": "PUT", "collection": "notes", "status": 201})),
        1
    );
    assert_eq!(count(json!({"key": "admin", "route": "/v1/keys", "object": id})), 1);
    assert_eq!(count(json!({"key": id, "route": route("/query"), "collection": "notes"})), 20);
    assert_eq!(count(json!({"key": id, "method": "DELETE", "route": route(""), "status": 403})), 1);
    assert_eq!(count(json!({"key": null, "status": 401})), 1);
    assert_eq!(count(json!({"peer": "127.0.0.1"})), 27);
}

#[test]
fn it_goes_to_standard_error_by_default_and_a_bad_path_stops_the_start() {
    let server = Setup::new().with_admin_key().start();
    server.admin().get("/v1/info").ok();
    wait_for("the line", || server.setup.log().find(r#""route":"/v1/info","status":200"#));
    assert!(Setup::new().flag("--audit-log", "absent/log").refusal().contains("audit log"));
}
