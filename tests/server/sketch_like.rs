//! Collections that share their hash keys.

use serde_json::{Value, json};

use crate::support::{OWNER_KEY, Server, list, merged, scores, settings};

fn like(name: &str, mode: &str) -> Value {
    json!({"kind": "set", "sketch_like": name, "privacy": {"mode": mode}})
}

#[test]
fn settings_left_out_are_copied_and_outlive_their_source() {
    let mut server = Server::new();
    let more = json!({"typical_size": 20, "privacy": {"mechanism": "laplace", "protect": 2}});
    let source = server.create("a", merged(settings("set", "noise"), more));
    let copy = server.create("b", like("a", "noise"));
    let sketch_settings = |it: Value| {
        let privacy = ["epsilon", "mechanism", "protect"].map(|name| &it["privacy"][name]);
        json!([it["typical_size"], privacy])
    };
    assert_eq!(sketch_settings(copy.get("").ok()), json!([20, [60.0, "laplace", 2]]));
    source.send("DELETE", "", "").ok();
    server.restart();
    assert_eq!(copy.send("PUT", "", like("a", "noise")).ok()["typical_size"], 20);
}

#[test]
fn another_kind_mode_sketch_setting_sketcher_or_custody_is_a_conflict() {
    let server = Server::new();
    let owner = server.with_header(OWNER_KEY, &"11".repeat(32));
    server.create("a", settings("set", "noise"));
    server.create("sealed", settings("set", "encrypted"));
    owner.create("owned", merged(settings("set", "encrypted"), json!({"key_custody": "owner"})));
    let changed = |change| merged(like("a", "noise"), change);
    for (client, settings) in [
        (&*server, like("a", "encrypted")),
        (&*server, like("sealed", "none")),
        (&*server, like("owned", "encrypted")),
        (&*server, changed(json!({"kind": "text", "privacy": {"epsilon": 60}}))),
        (&*server, changed(json!({"privacy": {"epsilon": 2}}))),
        (&*server, changed(json!({"typical_size": 9}))),
        (&*server, changed(json!({"sketched_by": "client"}))),
        (&owner, changed(json!({"key_custody": "owner"}))),
    ] {
        let reply = client.collection("b").send("PUT", "", &settings);
        assert_eq!(reply.problem(409, "sketch_settings_conflict")["field"], "sketch_like");
    }
    server.collection("b").send("PUT", "", like("absent", "none")).invalid("sketch_like");
    let owned = merged(like("owned", "encrypted"), json!({"key_custody": "owner"}));
    let stranger = server.with_header(OWNER_KEY, &"22".repeat(32)).collection("b");
    stranger.send("PUT", "", &owned).problem(403, "wrong_collection_key");
    assert_eq!(list(&server.get("/v1/collections").ok()["collections"]).len(), 3);
    owner.create("b", owned);
}

/// Estimates from signatures err by their hash key, so equal scores show equal signatures.
#[test]
fn the_two_collections_make_the_same_signatures() {
    let mut server = Server::new();
    let only_signatures = |settings| merged(settings, json!({"keep": "signature"}));
    let collections = [
        server.create("a", only_signatures(settings("set", "encrypted"))),
        server.create("b", only_signatures(like("a", "encrypted"))),
        server.create("unrelated", only_signatures(settings("set", "encrypted"))),
    ];
    server.restart();
    let [source, copy, unrelated] = collections.map(|collection| {
        collection.insert((1..30).map(|id| json!({"id": id, "set": Vec::from_iter(id..id + 100)})));
        scores(&collection.query(json!({"set": Vec::from_iter(0..100), "k": 30, "exact": true})))
    });
    assert_eq!(source, copy);
    assert_ne!(source, unrelated);
}
