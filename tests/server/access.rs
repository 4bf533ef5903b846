//! Scoped API keys.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::support::{
    Client, Server, Setup, contains, content, contents, ids, item, list, merged, settings,
    small_audit, wait_for,
};

const SCOPES: [&str; 6] = ["query", "read", "write", "compare", "metrics", "admin"];

/// For each operation, the scopes besides `admin` that get in. `*` is any key, `public` needs none,
/// and `all` needs an admin of every collection. A new route fails the test until it is here.
const ALLOWED: &[(&str, &str)] = &[
    ("health ready", "public"),
    ("get_info", "*"),
    ("metrics", "metrics"),
    ("list_collections get_collection", "query read write"),
    ("query query_batch", "query"),
    ("get_item get_items scroll_items explain get_leakage", "read"),
    ("start_dedup start_link start_clustering start_audit start_tuning", "read"),
    ("list_jobs get_job get_job_rows cancel_job", "read"),
    ("upsert_items import_items delete_item delete_items set_payload purge_collection", "write"),
    ("create_collection drop_collection get_snapshot restore_snapshot", ""),
    ("open_comparison answer_comparison", "compare"),
    ("create_key list_keys revoke_key open_key_session decrypt_answers", "all"),
];

/// A server with the collections `a` and `b`, of three sets each.
fn two_tenants() -> Server {
    let server = Setup::new().with_admin_key().start();
    server.admin().create("a", settings("set", "encrypted")).insert((0..3).map(|n| item("set", n)));
    let like_a = merged(settings("set", "encrypted"), json!({"sketch_like": "a"}));
    server.admin().create("b", like_a).insert((0..3).map(|n| item("set", n)));
    server
}

fn key(server: &Server, scopes: &[&str], collections: &[&str]) -> Client {
    server.admin().granted(json!({"scopes": scopes, "collections": collections})).0
}

#[test]
fn every_route_in_the_spec_admits_exactly_its_scopes_and_collections() {
    let server = Setup::new().with_admin_key().start();
    let limited = SCOPES.map(|scope| (scope, key(&server, &[scope], &["own"])));
    let unlimited =
        SCOPES.map(|scope| (scope, server.admin().granted(json!({"scopes": [scope]})).0));
    let (spec, mut operations) = (server.get("/openapi.json").ok(), 0);
    for (template, item) in spec["paths"].as_object().unwrap() {
        for (method, operation) in item.as_object().unwrap() {
            let id = operation["operationId"].as_str().unwrap();
            let listed = ALLOWED.iter().find(|(ids, _)| ids.split(' ').any(|it| it == id));
            let allowed = listed.unwrap_or_else(|| panic!("nothing says who may call {id}")).1;
            // The collections do not exist and the body is no JSON, so nothing changes.
            let status = |client: &Client, collection| {
                let path = template.replace("{collection}", collection).replace(['{', '}'], "");
                client.send(&method.to_uppercase(), &path, "?").status
            };
            operations += 1;
            if allowed == "public" {
                assert!(status(&server, "own") == 200 && operation.get("security").is_none());
                continue;
            }
            assert_eq!(status(&server, "own"), 401, "{id}");
            assert_eq!(status(&server.with_key("nv_0_0"), "own"), 401, "{id}");
            let admits =
                |scope: &str| scope == "admin" || allowed == "*" || allowed.contains(scope);
            let expect = |status: u16, is_admitted: bool, who: &str| {
                let is_refused = [401, 403].contains(&status);
                assert!(
                    if is_admitted { !is_refused } else { status == 403 },
                    "{id}, {who}: {status}"
                );
            };
            for (scope, client) in &unlimited {
                expect(status(client, "any"), admits(scope), scope);
            }
            for (scope, client) in &limited {
                expect(status(client, "own"), admits(scope) && allowed != "all", scope);
                if template.contains("{collection}") {
                    expect(status(client, "other"), false, scope);
                    expect(status(client, "own%2F..%2Fother"), false, scope);
                }
            }
        }
    }
    assert_eq!(operations, ALLOWED.iter().flat_map(|(ids, _)| ids.split(' ')).count());
}

#[test]
fn a_query_key_without_read_gets_ranks_only() {
    let server = two_tenants();
    let (ranks, full) =
        (key(&server, &["query"], &["a"]), key(&server, &["query", "read"], &["a"]));
    let (ranks, full, query) = (ranks.collection("a"), full.collection("a"), content("set", 1));
    assert_eq!(ranks.query(query.clone())["hits"], json!([{"id": "1"}]));
    assert_eq!(ranks.query_batch([query.clone()])[0]["hits"], json!([{"id": "1"}]));
    assert_eq!(full.query(query.clone())["hits"], json!([{"id": "1", "score": 1.0}]));
    for (field, refused) in [
        ("threshold", merged(query.clone(), json!({"threshold": 0.5}))),
        ("filter", merged(query.clone(), json!({"filter": {"field": "n", "eq": 1}}))),
        ("with_payload", merged(query.clone(), json!({"with_payload": true}))),
        ("id", json!({"id": "1"})),
    ] {
        full.query(refused.clone());
        assert_eq!(ranks.post("/query", &refused).problem(403, "forbidden")["field"], field);
        let batch = ranks.post("/query/batch", json!({"queries": [query, refused]}));
        assert_eq!(batch.problem(403, "forbidden")["field"], format!("queries[1].{field}"));
    }
}

#[test]
fn a_field_that_reaches_further_than_its_route_needs_more() {
    let server = two_tenants();
    let [writer, reader, admin] =
        ["write", "read", "admin"].map(|it| key(&server, &[it], &["a", "c"]));
    let like_b = merged(settings("set", "encrypted"), json!({"sketch_like": "b"}));
    let publishing = merged(small_audit("set", "encrypted"), json!({"publish_to": "a"}));
    for (client, method, path, body, field) in [
        (
            &writer,
            "POST",
            "collections/a/items",
            json!({"items": [], "unless_similar": 0.5}),
            "unless_similar",
        ),
        (
            &writer,
            "POST",
            "collections/a/delete",
            json!({"filter": {"field": "n", "eq": 1}}),
            "filter",
        ),
        (&reader, "POST", "collections/a/dedup", json!({"apply": true}), "apply"),
        (&reader, "POST", "leakage/audit", publishing, "publish_to"),
        (&admin, "POST", "collections/a/link", json!({"with": "b"}), "with"),
        (&admin, "POST", "collections/a/link", json!({"with": "absent"}), "with"),
        (&admin, "PUT", "collections/c", like_b, "sketch_like"),
    ] {
        let problem = client.send(method, &format!("/v1/{path}"), body).problem(403, "forbidden");
        assert_eq!(problem["field"], field);
    }
    let stolen = server.admin().collection("b").snapshot();
    admin.collection("c").restore(&stolen).problem(403, "forbidden");
    admin.collection("c").restore(&admin.collection("a").snapshot()).expect(201);
    key(&server, &["read"], &["a", "b"]).collection("a").job("link", json!({"with": "b"}));
}

#[test]
fn lists_jobs_and_metrics_show_a_key_only_its_own() {
    let server = two_tenants();
    let [of_a, of_b] = ["a", "b"].map(|it| key(&server, &["read", "metrics"], &[it]));
    let listed = of_a.get("/v1/collections").ok();
    assert_eq!(Vec::from_iter(list(&listed["collections"]).iter().map(|it| &it["name"])), ["a"]);
    let metrics = of_a.get("/metrics").expect(200).text;
    assert!(metrics.contains(r#"collection="a""#) && !metrics.contains(r#"collection="b""#));

    let start = |client: &Client, kind, body: Value| -> String {
        client.collection("a").post(kind, body).expect(202).header("location").into()
    };
    let audit = of_a.start_job("audit", &small_audit("set", "none"));
    let (dedup, link) =
        (start(&of_a, "/dedup", json!({})), start(&server.admin(), "/link", json!({"with": "b"})));
    for (path, stranger) in [(&audit, &of_b), (&dedup, &of_b), (&link, &of_a)] {
        server.admin().result_of(path);
        stranger.get(path).problem(404, "job_not_found");
        stranger.get(&format!("{path}/rows")).problem(404, "job_not_found");
        stranger.send("DELETE", path, "").problem(404, "job_not_found");
    }
    assert_eq!([&of_a, &of_b, &server.admin()].map(|it| it.jobs().len()), [2, 0, 3]);
    let colleague = key(&server, &["read"], &["a"]);
    colleague.get(&format!("{dedup}/rows")).expect(200);
    colleague.send("DELETE", &dedup, "").problem(403, "forbidden");
    colleague.get(&audit).problem(404, "job_not_found");
}

#[test]
fn a_key_outlasts_a_crash_until_it_is_revoked_and_its_secret_is_kept_nowhere() {
    let mut server = two_tenants();
    let grant = json!({"scopes": ["read"], "collections": ["a"], "label": "reports"});
    let made = server.admin().send("POST", "/v1/keys", grant).expect(201).json();
    let (id, secret) = (made["id"].as_str().unwrap(), made["secret"].as_str().unwrap());
    server.crash_and_restart();
    assert_eq!(server.with_key(secret).collection("a").count(), 3);
    let (start, last) = secret.split_at(secret.len() - 1);
    let altered = format!("{start}{}", if last == "0" { 1 } else { 0 });
    server.with_key(&altered).get("/v1/info").problem(401, "unauthorized");

    let keys = server.admin().get("/v1/keys").ok();
    assert!(ids(&keys["keys"]) == [id] && keys["keys"][0]["label"] == "reports");
    let random_part = &secret[secret.len() - 64..];
    assert!(!keys.to_string().contains(random_part) && !server.setup.log().contains(random_part));
    assert!(
        !contents(&server.setup.data_dir()).values().any(|it| contains(it, random_part.as_bytes()))
    );

    server
        .admin()
        .send("DELETE", &format!("/v1/keys/{}", &id[..4]), "")
        .problem(404, "key_not_found");
    server.admin().send("DELETE", &format!("/v1/keys/{id}"), "").ok();
    for _ in 0..2 {
        server.with_key(secret).get("/v1/info").problem(401, "unauthorized");
        server.crash_and_restart();
    }
}

#[test]
fn a_key_expires_and_cannot_make_one_that_outlives_it() {
    let server = Setup::new().with_admin_key().start();
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let (hourly, _) =
        server.admin().granted(json!({"scopes": ["admin"], "expires_at": now() + 3600}));
    hourly.send("POST", "/v1/keys", json!({"scopes": ["read"]})).problem(403, "forbidden");
    let (expires_at, brief) = wait_for("a key made in time", || {
        let expires_at = now() + 2;
        let reply =
            hourly.send("POST", "/v1/keys", json!({"scopes": ["read"], "expires_at": expires_at}));
        Some((expires_at, hourly.with_key(reply.json()["secret"].as_str()?)))
    });
    wait_for("the expiry", || (brief.get("/v1/info").status == 401).then_some(()));
    assert!(now() >= expires_at);
}

#[test]
fn a_rate_limit_counts_each_query_of_a_batch() {
    let server = two_tenants();
    let limited = || server.admin().granted(json!({"scopes": ["query"], "rate_limit": 1})).0;
    let (hasty, batching) = (limited(), limited());
    let refusal =
        wait_for("a refusal", || Some(hasty.get("/v1/info")).filter(|it| it.status != 200));
    let wait = refusal.header("retry-after").parse().unwrap();
    refusal.problem(429, "rate_limited");
    std::thread::sleep(Duration::from_secs(wait));
    hasty.get("/v1/info").ok();

    let too_many = json!({"queries": vec![content("set", 1); 101]});
    limited().collection("a").post("/query/batch", too_many).invalid("queries");
    batching.collection("a").query_batch(vec![content("set", 1); 100]);
    assert!(
        batching.get("/v1/info").expect(429).header("retry-after").parse::<u64>().unwrap() > 20
    );
}

#[test]
fn a_bad_grant_names_its_field_and_an_open_server_makes_no_keys() {
    let server = Setup::new().with_admin_key().start();
    for (field, value, blamed) in [
        ("scopes", json!([]), "scopes"),
        ("scopes", json!(["root"]), "scopes[0]"),
        ("collections", json!(["a", "*"]), "collections[1]"),
        ("expires_at", json!(1), "expires_at"),
        ("expires_at", json!(1_900_000_000_000u64), "expires_at"),
        ("rate_limit", json!(0), "rate_limit"),
    ] {
        let grant = merged(json!({"scopes": ["read"]}), json!({field: value}));
        server.admin().send("POST", "/v1/keys", grant).invalid(blamed);
    }
    Server::new()
        .send("POST", "/v1/keys", json!({"scopes": ["read"]}))
        .problem(409, "no_admin_key");
}
