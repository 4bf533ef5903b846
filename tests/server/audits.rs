//! Audits of every kind and mode, publishing them, and the `audit` command.

use std::fs;

use serde_json::{Value, json};

use crate::support::{
    KINDS, MODES, OWNER_KEY, Server, Setup, figure, list, merged, sample, settings, small_audit,
};

#[test]
fn every_kind_and_mode_can_be_audited() {
    let server = Server::new();
    for (kind, mode) in KINDS.into_iter().flat_map(|kind| MODES.map(|mode| (kind, mode))) {
        let only = json!({"only": ["utility", "linkage", "attribute"]});
        let result = server.audit(&merged(small_audit(kind, mode), only));
        // The noise of these settings is too faint to hide a record.
        let linkage = figure(&result, "linkage_top1").unwrap();
        assert!(linkage["value"].as_f64().unwrap() > 0.9, "{kind} in {mode}: {linkage}");
        assert!(figure(&result, "recall_at_10").is_some(), "{kind} in {mode}");
        assert_eq!(figure(&result, "membership_auc"), None);
        assert_eq!(figure(&result, "epsilon").unwrap()["value"].is_number(), mode == "noise");
    }
}

#[test]
fn a_part_named_twice_runs_once() {
    let server = Server::new();
    let count = |only: Value| {
        let result = server.audit(&merged(small_audit("set", "none"), json!({"only": only})));
        list(&result["metrics"]).len()
    };
    assert_eq!(
        count(json!(["linkage", "membership", "linkage"])),
        count(json!(["linkage", "membership"]))
    );
}

#[test]
fn an_audit_shows_only_where_it_was_published_and_goes_with_the_collection() {
    let mut server = Server::new();
    let agreed = settings("set", "noise");
    let collection = server.create("c", agreed.clone());
    server.create("other", agreed.clone());
    let shown = |server: &Server, name: &str| {
        let labels = format!(r#"bound="lower",collection="{name}",metric="linkage_top1""#);
        let gauge = server.metric(&format!("nearveil_collection_leakage{{{labels}}}"));
        let metric = figure(&server.collection(name).get("/leakage").ok(), "linkage_top1").cloned();
        assert_eq!(gauge, metric.as_ref().map(|it| it["value"].as_f64().unwrap()));
        metric
    };
    server.audit(&small_audit("set", "noise"));
    assert_eq!(shown(&server, "c"), None);

    let request = merged(small_audit("set", "noise"), json!({"publish_to": "c"}));
    for count in [200, 250] {
        let result = server.audit(&merged(request.clone(), json!({"items": sample("set", count)})));
        assert_eq!(shown(&server, "c").as_ref(), Some(figure(&result, "linkage_top1").unwrap()));
    }
    assert_eq!(shown(&server, "other"), None);

    collection.send("DELETE", "", "").ok();
    assert!(!server.get("/metrics").text.contains("linkage_top1"));
    server.create("c", agreed);
    assert_eq!(shown(&server, "c"), None);
    server.restart();
    assert_eq!(shown(&server, "c"), None);
}

#[test]
fn publishing_needs_the_collections_settings_and_its_owners_key() {
    let server = Server::new();
    let owner = server.with_header(OWNER_KEY, &"11".repeat(32));
    server.create("c", settings("set", "noise"));
    let owned =
        owner.create("owned", merged(settings("set", "noise"), json!({"key_custody": "owner"})));
    let to = |name: &str, request| merged(request, json!({"publish_to": name}));
    let post = |request: Value| server.send("POST", "/v1/leakage/audit", request);
    let request = small_audit("set", "noise");
    for other in [
        small_audit("set", "encrypted"),
        small_audit("vector", "noise"),
        merged(request.clone(), json!({"collection": {"privacy": {"epsilon": 1}}})),
    ] {
        assert_eq!(post(to("c", other)).problem(409, "settings_conflict")["field"], "publish_to");
    }
    post(to("absent", request.clone())).problem(404, "collection_not_found");
    post(to("owned", request.clone())).problem(423, "collection_locked");
    assert!(server.jobs().is_empty());
    owner.audit(&to("owned", request));
    assert!(figure(&owned.get("/leakage").ok(), "linkage_top1").is_some());
}

#[test]
fn the_command_prints_a_table_or_json() {
    let (setup, items) = (Setup::new(), sample("set", 200));
    fs::write(setup.path("items"), String::from_iter(items.iter().map(|it| format!("{it}\n"))))
        .unwrap();
    let text = setup.run("audit items --only linkage", &[]).text();
    let row = |name| text.lines().find(|line| line.starts_with(name)).expect(&text);
    assert_eq!(row("linkage_top1 ").find("1.000"), Some(row("metric ").find("value").unwrap()));
    assert!(text.contains("160 records") && !text.contains("membership_auc "), "{text}");

    let report = setup.run("audit items --only linkage --epsilon 2 --json", &[]).lines().remove(0);
    assert_eq!(report["collection"]["privacy"]["mode"], "noise");
    assert_eq!(figure(&report, "epsilon").unwrap()["value"], 2.0);
    assert_eq!(figure(&report, "linkage_top1").unwrap()["unprotected"], 1.0);
}

#[test]
fn the_command_tunes_and_then_audits_what_it_recommends() {
    let (setup, items) = (Setup::new(), sample("vector", 200));
    let command = "audit - --only linkage --radius 0.1 --min-recall 0.7";
    let report = setup.run(&format!("{command} --json"), &items).lines().remove(0);
    assert!(report["measured"]["recall_at_10"].as_f64().unwrap() >= 0.7);
    let epsilon = &report["recommended"]["privacy"]["epsilon"];
    assert!(epsilon.is_number() && *epsilon == figure(&report, "epsilon").unwrap()["value"]);

    let text = setup.run(&format!("{command} --html page"), &items).text();
    assert!(text.starts_with("epsilon ") && text.contains("linkage_top1"), "{text}");
    assert_eq!(fs::read_to_string(setup.path("page")).unwrap().matches("<svg").count(), 2);
    setup.run("audit - --mode encrypted --min-recall 0.7", &items).fails_with("must be noise");
}

#[test]
fn the_page_is_self_contained_and_a_field_name_stays_text() {
    let setup = Setup::new();
    let record = |it: &Value| json!({"fields": {"<script>": it["fields"]["name"]}});
    let items = Vec::from_iter(sample("fields", 200).iter().map(record));
    setup.run("audit - --only linkage --html page", &items).text();
    let page = fs::read_to_string(setup.path("page")).unwrap();
    for shown in ["<!doctype html>", "<svg", "<td>linkage_top1</td>", "&lt;script&gt;"] {
        assert!(page.contains(shown), "no {shown} in {page}");
    }
    let record = items[0]["fields"]["<script>"].as_str().unwrap();
    for absent in ["<script", "<link", "src=", "href=", "url(", "@import", "://", record] {
        assert!(!page.contains(absent), "{absent} in {page}");
    }
}

#[test]
fn the_command_names_the_line_at_fault() {
    let setup = Setup::new();
    for (bad, words) in [
        (json!({"vector": [1, 2]}), "line 8: vector"),
        (json!({"vector": "one"}), "line 8: vector"),
        (json!({"label": 1}), "line 8: give one of"),
    ] {
        let mut items = sample("vector", 200);
        items[7] = bad;
        setup.run("audit -", &items).fails_with(words);
    }
    setup.run("audit -", &sample("vector", 199)).fails_with("at least 200");
    setup.run("audit -", &[]).fails_with("no records");
    setup.run("audit absent", &[]).fails_with("cannot read absent");
}
