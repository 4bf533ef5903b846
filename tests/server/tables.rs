//! CSV and TSV files, through `import`, `sketch` and `query`.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Ran, Server, client_settings, ids, merged, settings};

const CLEAN: &str = "id,name,street,ward\n007,Zoë Aaa,\"1 Bbb Road, Ccc\",x\n8,Ddd,,y\n";

fn stored() -> [Value; 2] {
    [
        json!({"id": "007", "fields": {"name": "Zoë Aaa", "street": "1 Bbb Road, Ccc"}, "payload": {"ward": "x"}}),
        json!({"id": "8", "fields": {"name": "Ddd"}, "payload": {"ward": "y"}}),
    ]
}

/// Runs a command whose file is `t.csv`.
fn run(server: &Server, command: &str, table: impl AsRef<[u8]>) -> Ran {
    fs::write(server.setup.path("t.csv"), table).unwrap();
    server.run(&format!("{command} t.csv"), &[])
}

#[test]
fn a_file_as_people_save_it_gives_the_same_items() {
    let server = Server::new();
    let separated = |by: &str| CLEAN.replace(',', by).replace(&format!("{by} "), ", ");
    let tables = [
        CLEAN.into(),
        separated(";").replace('"', ""),
        separated("\t"),
        separated("|"),
        format!("\u{feff}{}", CLEAN.replace("id,", "\"id\",")),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', ",,\n"),
        CLEAN.replace('\n', "\n\n,,,\n  \n"),
        CLEAN.trim_end().replace("id,name,street", " ID ,Na_me, STREET").replace("Ddd", " Ddd "),
        format!("sep=;\n\"Ward\" list, name and street;;;\n\n{}", separated(";")),
        CLEAN.replace("\n8", "\n\u{feff}id,name,street,ward\n8"),
    ];
    for (at, table) in tables.iter().enumerate() {
        let collection = server.create(&format!("c{at}"), settings("fields", "none"));
        run(&server, &format!("import c{at}"), table).saying("payload: ward").text();
        assert_eq!(collection.scroll(json!({})), stored(), "{table}");
    }
}

#[test]
fn a_file_that_could_be_misread_is_refused_by_line_and_cause() {
    let server = Server::new();
    let collection = server.create("c", settings("fields", "none"));
    let head = "id,name,street\r\n\r\n1,\"a\r\nb\",c\r\n\r\n";
    for (table, message) in [
        (format!("{head}2,a,b,c"), "line 6: the header has 3 cells, but this row has 4"),
        (format!("{head}2 rows"), "line 6: the header has 3 cells, but this row has 1"),
        (format!("{head}2,a,\"b\n3,c,d\n"), "line 6: a cell starts with a quote"),
        (format!("{head}2,a,\"b\n3,c,\"d\"\n"), "line 6: a cell starts with a quote"),
        (format!("{head},a,b"), "line 6: the id is empty"),
        (format!("{head}2,,"), "line 6: the server answered 422"),
        ("Title\nid;name;road\n1;a;b".into(), "line 2: no column is named street"),
        ("1,a,b".into(), "line 1: no column is named name or street"),
        ("id,Name,street,NAME\n1,a,b,c".into(), "line 1: columns 2 and 4 are both name"),
        ("id,name,street,x,x\n1,a,b,c,d".into(), "line 1: columns 4 and 5 are both x"),
        ("\n\n".into(), "the file is empty"),
    ] {
        run(&server, "import c", table).fails_with(message);
    }
    run(&server, "import c", b"id,name,street\n1,Zo\xeb,b").fails_with("line 2: is not UTF-8");
    let utf16 = format!("\u{feff}{CLEAN}");
    let utf16 = Vec::from_iter(utf16.encode_utf16().flat_map(u16::to_le_bytes));
    run(&server, "import c", utf16).fails_with("line 1: is not UTF-8");
    run(&server, "import c --id-column key", CLEAN).fails_with("no column is named key");
    run(&server, "import c --format jsonl", CLEAN).fails_with("pass --format csv");
    assert_eq!(collection.count(), 0);

    server.create("notes", settings("text", "none"));
    run(&server, "import notes", "key,body\n1,one\n2,text\n3,three")
        .fails_with("could be the header");
}

#[test]
fn ids_come_from_a_column_or_are_row_numbers_that_replace_nothing() {
    let server = Server::new();
    let collection = server.create("c", settings("text", "none"));
    let table = "Key,Text\nk,one\n\nl,\"two \"\"2\"\"\nlines\"\n";
    run(&server, "import c", table).saying("row numbers").text();
    run(&server, "import c", table.replace("one", "uno")).fails_with("--id-prefix");
    run(&server, "import c --id-prefix b-", table).text();
    run(&server, "import c --id-column key", table).text();
    let items = collection.scroll(json!({}));
    assert_eq!(ids(&json!(items)), ["0", "1", "b-0", "b-1", "k", "l"]);
    assert_eq!(items[1], json!({"id": "1", "text": "two \"2\"\nlines", "payload": {"Key": "l"}}));
    assert_eq!(items[4], json!({"id": "k", "text": "one"}));
    run(&server, "import c --id-prefix= --if-exists skip", table).saying("2 skipped").text();
}

#[test]
fn a_lone_column_has_no_separator_and_a_nameless_one_is_kept() {
    let server = Server::new();
    let collection = server.create("c", settings("text", "none"));
    run(&server, "import c", "text\na, b\n\"c; d\"\n").text();
    run(&server, "import c --id-prefix x", ";text\n5;e\n").text();
    let expected = json!([
        {"id": "0", "text": "a, b"},
        {"id": "1", "text": "c; d"},
        {"id": "x0", "text": "e", "payload": {"column_1": "5"}},
    ]);
    assert_eq!(json!(collection.scroll(json!({}))), expected);
}

#[test]
fn a_long_file_is_read_to_its_end() {
    let server = Server::new();
    let collection = server.create("c", settings("text", "none"));
    let text = |number: usize| format!("{number}\n\"{}", "é".repeat(500));
    let rows = (0..1200).map(|at| format!("\"{}\"\r\n", text(at).replace('"', "\"\"")));
    fs::write(server.setup.path("T.TSV"), format!("text\r\n{}", String::from_iter(rows))).unwrap();
    server.run("import c T.TSV", &[]).text();
    let items = collection.scroll(json!({"limit": 2000}));
    assert!(
        items.into_iter().eq((0..1200).map(|at| json!({"id": at.to_string(), "text": text(at)})))
    );
}

#[test]
fn sets_and_vectors_are_json_arrays() {
    let server = Server::new();
    for (kind, more) in [("set", json!({})), ("vector", json!({"dim": 2}))] {
        let collection = server.create(kind, merged(settings(kind, "none"), more));
        let import = |cell| run(&server, &format!("import {kind}"), format!("id;{kind}\na;{cell}"));
        import("1,5 2,5").fails_with(&format!("line 2: {kind}: must be"));
        import("[1, 2]").text();
        assert_eq!(
            collection.query(json!({kind: [1, 2], "threshold": 0.99}))["hits"][0]["id"],
            "a"
        );
    }
}

#[test]
fn other_columns_stay_here_unless_they_may_be_a_payload() {
    let server = Server::new();
    server.setup.keygen("secret");
    let strict = merged(settings("fields", "noise"), json!({"privacy": {"allow_payload": false}}));
    let noisy = server.create("noisy", strict);
    run(&server, "import noisy", CLEAN).saying("stay on this machine: ward").text();
    assert_eq!(noisy.scroll(json!({})), [json!({"id": "007"}), json!({"id": "8"})]);

    let collection = server.create("c", client_settings("fields", "encrypted"));
    run(&server, "import c", CLEAN).fails_with("line 2: not sent");
    let with_secret =
        |command: &str| run(&server, &format!("{command} c --secret-file secret"), CLEAN);
    let from_json = |flags: &str| {
        server.run(&format!("sketch c - --secret-file secret{flags}"), &stored()).lines()
    };
    let sketches = with_secret("sketch").saying("stay on this machine: ward").lines();
    assert_eq!(sketches, from_json(""));
    assert_eq!(with_secret("sketch --with-payloads").lines(), from_json(" --with-payloads"));
    collection.insert(sketches);
    let answers = with_secret("query --json").saying("stay on this machine: ward").lines();
    let found = answers.iter().map(|answer| (answer["id"].as_str().unwrap(), ids(answer)[0]));
    assert!(found.eq([("007", "007"), ("8", "8")]));
    run(&server, "sketch c --secret-file secret", "name,street\na,b").fails_with("--id-prefix");
}

#[test]
fn the_server_cannot_ask_for_more_columns_nor_get_a_field_as_an_id() {
    let server = Server::new();
    server.setup.keygen("secret");
    let with_fields = |fields| merged(client_settings("fields", "none"), json!({"fields": fields}));
    let collection = server.create("c", with_fields(["ID", "name"]));
    let sketch = || run(&server, "sketch c --secret-file secret", CLEAN);
    assert_eq!(ids(&json!(sketch().lines())), ["0", "1"]);
    collection.send("DELETE", "", "").ok();
    server.create("c", with_fields(["ward", "name"]));
    sketch().fails_with("settings differ");
}
