//! `import` and `export` in every format, and the streaming route.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;

use npyz::WriterBuilder;
use serde_json::{Value, json};

use crate::support::{
    KINDS, Ran, Server, client_settings, figure, files_under, ids, item, merged, settings,
};

fn write(server: &Server, name: &str, bytes: impl AsRef<[u8]>) {
    fs::write(server.setup.path(name), bytes).unwrap();
}

fn json_lines(items: impl IntoIterator<Item = Value>) -> String {
    items.into_iter().map(|item| format!("{item}\n")).collect()
}

fn run(server: &Server, words: &str) -> Ran {
    server.run(words, &[])
}

fn all(server: &Server, name: &str) -> Vec<Value> {
    server.collection(name).scroll(json!({"limit": 10_000}))
}

fn npy<T: npyz::AutoSerialize>(shape: &[u64], order: npyz::Order, values: Vec<T>) -> Vec<u8> {
    let mut bytes = Vec::new();
    let options = npyz::WriteOptions::new().default_dtype().order(order).shape(shape);
    let mut writer = options.writer(&mut bytes).begin_nd().unwrap();
    writer.extend(values).unwrap();
    writer.finish().unwrap();
    bytes
}

#[test]
fn an_export_imports_as_the_same_items_in_every_kind_and_format() {
    let server = Server::new();
    for kind in KINDS {
        let source = server.create(kind, settings(kind, "encrypted"));
        let awkward = ["=1+1", "'@x", "-5", "a,\"b\"\n\tc é"].into_iter().zip(0..);
        source.insert(awkward.map(|(id, n)| {
            merged(item(kind, n), json!({"id": id, "payload": {"deep": [{"a": null}]}}))
        }));
        source.insert([merged(crate::support::content(kind, 9), json!({"id": "bare"}))]);
        source.send("PUT", "/items/-5/payload", "{\n  \"spread\": 1\n}").ok();
        for ending in ["jsonl", "jsonl.gz", "CSV", "tsv.zst", "parquet", "parquet.gz"] {
            let (file, copy) =
                (format!("{kind}.{ending}"), format!("{kind}-{}", ending.replace('.', "-")));
            run(&server, &format!("export {kind} --output {file}")).text();
            let flags = if kind == "fields" { " --fields name,street" } else { "" };
            run(&server, &format!("import {copy} {file} --mode none{flags}")).text();
            assert_eq!(all(&server, &copy), all(&server, kind), "{file}");
        }
        assert_eq!(run(&server, &format!("export {kind}")).lines(), all(&server, kind));
    }
    let path = server.setup.path("text.CSV");
    assert!(fs::read_to_string(&path).unwrap().contains("\n'=1+1,"));
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    run(&server, "export vector -o v.npy").saying("v.npy.jsonl").text();
    run(&server, "import from-npy v.npy.jsonl --vectors v.npy --mode none").text();
    assert_eq!(all(&server, "from-npy"), all(&server, "vector"));
    run(&server, "export text -o t.npy").fails_with("keeps none");
    assert!(!server.setup.path("t.npy").exists());
}

#[test]
fn arrays_of_each_type_give_vectors_and_others_say_what_is_wrong() {
    use npyz::Order::{C, Fortran};
    let server = Server::new();
    let values = || [1u8, 2, 3, 4, 5, 200].into_iter();
    let floats = npy(&[2, 3], C, values().map(f32::from).collect());
    let arrays = [
        npy(&[2, 3], C, values().collect()),
        npy(&[2, 3], C, values().map(half::f16::from).collect()),
        npy(&[2, 3], C, values().map(f64::from).collect()),
        floats.clone(),
        npy(&[2, 3], Fortran, vec![1f32, 4.0, 2.0, 5.0, 3.0, 200.0]),
    ];
    for (at, array) in arrays.iter().enumerate() {
        write(&server, "a.npy", array);
        run(&server, &format!("import c{at} a.npy --mode encrypted --metric l2")).text();
        let expected = json!([{"id": "0", "vector": [1.0, 2.0, 3.0]}, {"id": "1", "vector": [4.0, 5.0, 200.0]}]);
        assert_eq!(json!(all(&server, &format!("c{at}"))), expected);
    }
    write(&server, "lone.npy", npy(&[3], C, vec![4f32, 5.0, 199.0]));
    assert_eq!(ids(&run(&server, "query c0 lone.npy -k 1 --json").lines()[0]), ["1"]);
    for (array, message) in [
        (npy(&[6], C, values().collect()), "two dimensions"),
        (npy(&[2, 3], C, values().map(i64::from).collect()), "astype"),
        (
            npy(&[2, 3], C, vec![1.0, 2.0, 3.0, 4.0, f32::NAN, 6.0]),
            "row 1: the server answered 422",
        ),
        (floats[..floats.len() - 1].into(), "row 1: is cut short"),
        (floats.repeat(2), "goes on after its array"),
        (b"1,2,3".into(), "not a .npy file"),
    ] {
        write(&server, "bad.npy", array);
        run(&server, "import c0 bad.npy --id-prefix x").fails_with(message);
    }
    write(&server, "ids.csv", "id\nonly\n");
    run(&server, "import c0 ids.csv --vectors a.npy").fails_with("1 rows, and 2 vectors");
    assert_eq!(server.collection("c0").count(), 2);
}

#[test]
fn columns_are_mapped_by_flags_and_the_rest_become_the_payload() {
    let server = Server::new();
    write(
        &server,
        "a.jsonl",
        r#"{"Key": 7, "embedding": [1, 2], "text": "hi", "payload": {"n": 1}}"#,
    );
    run(&server, "import a a.jsonl").fails_with("--mode");
    run(
        &server,
        "import a a.jsonl --mode none --kind vector --id-column key --content-column embedding",
    )
    .saying("payload: text")
    .text();
    assert_eq!(
        all(&server, "a"),
        [json!({"id": "7", "vector": [1.0, 2.0], "payload": {"text": "hi", "n": 1}})]
    );

    write(&server, "b.csv", "id;x1;x0;xenon;year\na;\u{2212}2,5;1e0;007;2024\n");
    run(&server, "import b b.csv --mode none --content-column x* --number-columns year").text();
    let payload = json!({"xenon": "007", "year": 2024});
    assert_eq!(all(&server, "b"), [json!({"id": "a", "vector": [1.0, -2.5], "payload": payload})]);
    run(&server, "import b b.csv --content-column x* --number-columns xenon")
        .fails_with("line 2: xenon");

    for (table, message) in [("x0;x1\n1;1,234", "line 2: x1"), ("x0;x2\n1;2", "x2 follows x0")] {
        write(&server, "bad.csv", table);
        run(&server, "import b bad.csv --content-column x*").fails_with(message);
    }

    for (lines, message) in [
        (r#"{"id": 1, "vector": [1], "text": "hi"}"#, "more than one kind"),
        ("{\"id\": 1, \"text\": \"a\"}\n{\"text\": \"b\"}", "line 2: some lines have an id"),
        ("[{\"id\": 1, \"text\": \"a\"}]", "is an array"),
        ("{\"id\": 1, \"text\": \"a\"},{\"id\": 2, \"text\": \"b\"}", "not a whole JSON object"),
    ] {
        write(&server, "bad.jsonl", lines);
        run(&server, "import bad bad.jsonl --mode none").fails_with(message);
    }
}

#[test]
fn an_import_goes_on_once_its_bad_line_is_fixed() {
    let server = Server::new();
    let noise = merged(settings("text", "noise"), json!({"privacy": {"max_releases": 1}}));
    let collection = server.create("c", noise.clone());
    let file = |last: &str| {
        json_lines(
            (0..4500)
                .map(|n| json!({"text": if n < 4499 { format!("word {n}") } else { last.into() }})),
        )
    };
    write(&server, "a.jsonl", file("!!!"));
    run(&server, "import c a.jsonl").saying("4000 inserted").fails_with("line 4500");
    write(&server, "a.jsonl", file("fixed"));
    run(&server, "import c a.jsonl")
        .saying("resuming after 4000")
        .saying("500 inserted, 0 replaced, 0 skipped")
        .text();
    run(&server, "import c a.jsonl --if-exists fail").fails_with("409");
    run(&server, "import c a.jsonl --if-exists skip").saying("4500 skipped").text();
    write(&server, "a.jsonl", file("another"));
    run(&server, "import c a.jsonl").fails_with("--id-prefix");
    assert!(
        files_under(&server.setup.path("home"))
            .iter()
            .all(|it| !fs::read_to_string(it).unwrap().contains("word"))
    );

    // A collection of the same name is another, and has none of the items.
    write(&server, "b.jsonl", file("!!!"));
    run(&server, "import c b.jsonl --id-prefix b").fails_with("line 4500");
    collection.send("DELETE", "", "").ok();
    server.create("c", noise);
    run(&server, "import c b.jsonl --id-prefix b").saying("4000 inserted").fails_with("line 4500");
}

#[test]
fn a_batch_whose_answer_was_lost_is_not_noised_twice() {
    let server = Server::new();
    let collection = server.create("c", settings("set", "noise"));
    write(&server, "a.jsonl", json_lines((0..2500).map(|n| item("set", n))));
    let (proxy, address) = (TcpListener::bind("127.0.0.1:0").unwrap(), server.address().unwrap());
    let url = format!("http://{}", proxy.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut client, mut upstream) =
            (proxy.accept().unwrap().0, TcpStream::connect(address).unwrap());
        let (mut from, mut to) = (client.try_clone().unwrap(), upstream.try_clone().unwrap());
        std::thread::spawn(move || std::io::copy(&mut from, &mut to));
        let mut reply = [0; 4096];
        while let count @ 1.. = upstream.read(&mut reply).unwrap() {
            if crate::support::contains(&reply[..count], b"inserted") {
                return client.shutdown(std::net::Shutdown::Both).unwrap();
            }
            client.write_all(&reply[..count]).unwrap();
        }
    });
    server.setup.run(&format!("import c a.jsonl --url {url}"), &[]).fails_with("cannot reach");
    assert_eq!(collection.count(), 2000);
    run(&server, "import c a.jsonl").saying("500 inserted, 0 replaced, 2000 skipped").text();
}

#[test]
fn the_route_streams_lines_and_names_the_one_at_fault() {
    let server = Server::new();
    let collection = server.create("c", settings("set", "encrypted"));
    let good = format!("\u{feff}{}\r\n", json_lines((0..2500).map(|n| item("set", n))));
    assert_eq!(
        collection.post("/import", &good).ok(),
        json!({"inserted": 2500, "replaced": 0, "skipped": 0})
    );
    assert_eq!(collection.post("/import?if_exists=skip", good.trim_end()).ok()["skipped"], 2500);
    collection.post("/import?if_exists=merge", "").invalid("if_exists");
    for (last, status, cause) in
        [(r#"{"id": "x", "set": []}"#, 422, "line 2502: set: "), ("{", 400, "line 2502: ")]
    {
        let problem = collection.post("/import", format!("{good}{last}")).expect(status).json();
        let detail = problem["detail"].as_str().unwrap();
        assert!(
            detail.starts_with(cause) && detail.contains("first 2000 lines are stored"),
            "{detail}"
        );
    }
    assert_eq!(collection.count(), 2500);

    // The batch after the one that fails has been read by then, and must not be stored.
    let numbers = (10_000..12_100).chain([7]).chain(20_000..25_000);
    let clashing = json_lines(numbers.map(|n| item("set", n)));
    let problem = collection.post("/import?if_exists=fail", clashing).expect(409).json();
    let detail = problem["detail"].as_str().unwrap();
    assert!(detail.starts_with("line 2101: ") && detail.contains("first 2000 lines"), "{detail}");
    assert_eq!(collection.count(), 4500);
}

#[test]
fn commands_print_tables_in_which_ids_stay_text_or_else_json() {
    let server = Server::new();
    run(&server, "create notes --kind text").fails_with("--mode");
    let created = run(&server, "create notes --kind text --mode encrypted").text();
    assert_eq!(created, run(&server, "list").text());
    assert_eq!(
        created,
        "name   kind  dim  mode       epsilon  items  state\nnotes  text  -    encrypted  -        0      ready\n"
    );
    assert_eq!(run(&server, "list --json").lines(), [server.get("/v1/collections").ok()]);

    let notes = server.collection("notes");
    notes.insert([
        json!({"id": "a\u{1b}[2J", "text": "cat", "payload": {"n": 1}}),
        json!({"id": "b", "text": "cat"}),
    ]);
    let hits = run(&server, "query notes --id b --with-payload").text();
    assert_eq!(hits, "id          score   payload\na\\u{1b}[2J  1.0000  {\"n\":1}\n");
    assert_eq!(ids(&run(&server, "query notes --text cat -k 1 --json").lines()[0]).len(), 1);
    assert!(run(&server, "leakage notes").text().starts_with("guarantee"));
    assert_eq!(run(&server, "leakage notes --json").lines(), [notes.get("/leakage").ok()]);
    run(&server, "health").text();
}

#[test]
fn the_console_needs_no_key_and_may_load_nothing_from_elsewhere() {
    let server = crate::support::Setup::new().with_admin_key().start();
    let page = server.get("/").expect(200);
    assert!(page.header("content-security-policy").starts_with("default-src 'none'"));
    assert!(page.text.contains("main.js"));
    server.get("/console/main.js").expect(200);
}

#[test]
fn a_file_that_grows_is_still_the_same_file_after_a_refusal() {
    let server = Server::new();
    let import = |lines: &str| {
        write(&server, "a.jsonl", format!("{{\"vector\": [1, 2]}}\n{lines}"));
        run(&server, "import c a.jsonl --mode none")
    };
    import("").text();
    import(r#"{"vector": [1, 2, 3]}"#).fails_with("line 2");
    import(r#"{"vector": [2, 3]}"#).saying("1 inserted, 1 replaced").text();
}

#[test]
fn names_and_quotes_that_could_mislead_do_not() {
    let server = Server::new();
    let import = |name: &str, table: &str, flags: &str| {
        write(&server, "t.csv", table);
        run(&server, &format!("import {name} t.csv --mode none --kind text{flags}"))
    };
    let swallowing = "id\ttext\n1\t\"It was late\n2\tand we left.\"\n";
    for (table, message) in [
        ("lang,type,text\nen,img,one\nid,text,two\nen,img,three", "could be the header"),
        (swallowing, "--quotes text"),
        ("id,text\n1,one\ntext,id\ntwo,2", "another order"),
        ("id,text,\u{1b}[2Jx,\u{1b}[2Jx\n1,a,b,c", "both \\u{1b}[2Jx"),
    ] {
        import("bad", table, "").fails_with(message);
    }
    import("raw", swallowing, " --quotes text").saying("2 inserted").text();
    import("joined", &"\u{feff}\"id\",\"text\",fields\n1, \"a b\",physics\n".repeat(2), "").text();
    assert_eq!(
        all(&server, "joined"),
        [json!({"id": "1", "text": "a b", "payload": {"fields": "physics"}})]
    );

    let person = json!({"id": "ann", "fields": {"id": "123", "name": "Ann"}});
    server
        .run("import people - --mode none --fields id,name", std::slice::from_ref(&person))
        .text();
    assert_eq!(all(&server, "people"), [person]);
    let query = json!({"name": "Ann", "payload": {}, "filter": {"field": "n", "exists": true}});
    assert!(
        ids(&server.run("query people - --json --id-prefix x", &[query]).lines()[0]).is_empty()
    );
}

#[test]
fn a_frame_is_not_taken_for_something_else_in_silence() {
    let server = Server::new();
    write(&server, "e.jsonl", r#"{"id": "a", "text": "some words", "Embedding": [1, 2]}"#);
    run(&server, "import e e.jsonl --mode none").fails_with("more than one kind");
    run(&server, "import e e.jsonl --mode none --kind vector").saying("vector").text();
    assert_eq!(all(&server, "e")[0]["vector"], json!([1.0, 2.0]));

    write(&server, "f.csv", ",text,size,zip\nann,one,10,007\nbob,two,2.5,123\n");
    run(&server, "import f f.csv --mode none").fails_with("--id-column column_1");
    run(&server, "import f f.csv --mode none --id-column column_1")
        .saying("--number-columns size\n")
        .text();
    assert_eq!(ids(&all(&server, "f").into()), ["ann", "bob"]);
}

#[test]
fn the_commands_alone_link_deduplicate_filter_and_drop() {
    let server = Server::new();
    write(&server, "a.csv", "id,name,n\na,José Müller,1\nb,Ann Smith,2\nc,ann smith,3\n");
    write(&server, "b.csv", "id,name\nx,Jose Muller\n");
    run(&server, "import a a.csv --mode encrypted --fields name --number-columns n").text();
    run(&server, "import b b.csv --mode encrypted --fields name --sketch-like a").text();
    assert_eq!(
        run(&server, "link a b").lines(),
        [json!({"id": "a", "other_id": "x", "score": 1.0})]
    );

    let found = run(&server, r#"query a --id b --json --filter {"field":"n","gte":3}"#).lines();
    assert_eq!(ids(&found[0]), ["c"]);
    let dropped =
        run(&server, "duplicates a --threshold 0.9 --keep field-max --keep-field n --apply");
    assert_eq!(ids(&dropped.saying("1 duplicates among 3").lines().into()), ["b"]);
    run(&server, "drop a").saying("with 2 items").text();
    server.collection("a").get("").problem(404, "collection_not_found");
}

#[test]
fn sketches_of_numbered_rows_do_not_replace_each_other_and_no_id_is_noised_too_often() {
    let server = Server::new();
    server.create("c", client_settings("text", "noise"));
    server.setup.keygen("secret");
    for name in ["a", "b"] {
        write(&server, "rows.csv", format!("text\nwords of {name}\n"));
        write(&server, name, run(&server, "sketch c rows.csv --secret-file secret").text());
    }
    run(&server, "import c a").text();
    run(&server, "import c b").fails_with("--id-prefix");
    run(&server, "import c b --id-prefix b").saying("1 inserted").text();
    write(&server, "rows.csv", "id,text\nx,one\nx,one\nx,one\n");
    run(&server, "sketch c rows.csv --secret-file secret").fails_with("max_releases");
}

#[test]
fn an_audit_reads_a_table_with_its_labels() {
    let server = Server::new();
    let row = |number| format!("{},{},other\n", item("text", number)["text"], number % 2);
    write(
        &server,
        "s.csv",
        String::from_iter(["Text,Label,more\n".into()].into_iter().chain((0..200).map(row))),
    );
    let audit = server.setup.run("audit s.csv --json", &[]).lines().remove(0);
    assert_eq!(audit["collection"]["kind"], "text");
    assert!(
        figure(&audit, "attribute_accuracy").is_some_and(|it| it["value"].is_number()),
        "{audit}"
    );
}
