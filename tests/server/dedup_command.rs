//! `nearveil dedup`, which needs no server.

use std::fs;
use std::io::Write;
use std::process::{Output, Stdio};

use serde_json::{Value, json};

use crate::support::Setup;

fn run(setup: &Setup, name: &str, file: &[u8], flags: &str) -> Output {
    fs::write(setup.path(name), file).unwrap();
    setup.command().args(["dedup", name]).args(flags.split(' ')).output().unwrap()
}

/// The kept lines, and the summary.
#[track_caller]
fn succeeded(output: Output) -> (String, String) {
    let summary = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{summary}");
    (String::from_utf8(output.stdout).unwrap(), summary)
}

fn report(setup: &Setup) -> Vec<Value> {
    let text = fs::read_to_string(setup.path("report")).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Checks that exactly the lines at `kept` come out.
#[track_caller]
fn assert_keeps(lines: &[Value], flags: &str, kept: &[usize]) {
    let file = String::from_iter(lines.iter().map(|line| format!("{line}\n")));
    let (out, _) = succeeded(run(&Setup::new(), "in.jsonl", file.as_bytes(), flags));
    assert_eq!(
        out,
        String::from_iter(kept.iter().map(|&at| format!("{}\n", lines[at]))),
        "{flags}"
    );
}

#[test]
fn kept_lines_come_out_unchanged_from_a_file_or_a_pipe() {
    let lines = [
        "\u{feff}{ \"n\": 1.50, \"text\":\"Caf\\u00e9 one\\ntwo\" , \"x\": [{}]}\r\n",
        "\r\n",
        "{\"text\": \"CAFÉ, one two!\", \"id\": 1e999}\r\n",
        "{\"text\": \"\"}\n",
        "{\"text\": \"\"}\n",
        "{\"text\": null}\n",
        "{\"text\": \"something else\"}",
    ];
    let (setup, file) = (Setup::new(), lines.concat());
    let from_file = succeeded(run(&setup, "a", file.as_bytes(), "--threshold 0.8 --report report"));
    assert_eq!(from_file.0, file.replace(lines[2], ""));
    assert_eq!(from_file.1, "lines: 7, kept: 6, dropped: 1\nkept with nothing to compare: 4\n");
    assert_eq!(report(&setup), [json!({"line": 3, "duplicate_of": 1, "score": 1})]);

    for name in ["-", "/dev/stdin"] {
        let mut command = setup.command();
        command.args(["dedup", name, "--threshold", "0.8"]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        child.stdin.take().unwrap().write_all(file.as_bytes()).unwrap();
        assert_eq!(succeeded(child.wait_with_output().unwrap()), from_file);
    }
}

#[test]
fn files_with_no_content_pass_through() {
    for file in ["", "\n \n", "\u{feff}", "{\"set\": []}\n{\"set\": []}\n"] {
        assert_eq!(succeeded(run(&Setup::new(), "a", file.as_bytes(), "--threshold 1")).0, file);
    }
}

#[test]
fn plain_lines_are_compared_by_their_shingles() {
    let (setup, file) = (Setup::new(), "\u{feff}a b c\nc b a\nA b c d\n");
    let kept = |name, flags| succeeded(run(&setup, name, file.as_bytes(), flags)).0;
    assert_eq!(kept("a.TXT", "--threshold 0.7"), file);
    assert_eq!(kept("a.csv", "--threshold 0.7 --lines --shingle-size 1"), "\u{feff}a b c\n");
    let by_characters = "--threshold 0.6 --shingle-unit char --shingle-size 2 --keep largest";
    assert_eq!(kept("a.txt", by_characters), "\u{feff}c b a\nA b c d\n");
}

#[test]
fn lines_may_cross_and_outgrow_the_read_buffer() {
    let line = |n: usize| format!("line {} {}\n", n % 3000, "-".repeat(n % 700));
    let long = "long ".repeat(500_000) + "\n";
    let first = String::from_iter((0..3000).map(line)) + &long;
    let file = first.clone() + &String::from_iter((3000..6000).map(line)) + &long + "end";
    let setup = Setup::new().env("RAYON_NUM_THREADS", "1");
    let (kept, summary) = succeeded(run(&setup, "a.txt", file.as_bytes(), "--threshold 0.9"));
    assert!(kept == first + "end");
    assert_eq!(summary, "lines: 6003, kept: 3002, dropped: 3001\n");
}

#[test]
fn every_kind_is_found_by_its_name_or_its_value() {
    for (name, values) in [
        ("text", json!([null, "a b", "A, b", "c"])),
        ("set", json!([[], ["a", 1], ["1", "a"], ["b"]])),
        ("fields", json!([{"a": null}, {"a": "Ann", "b": 7}, {"c": "7", "d": "ann"}, {"a": "Bo"}])),
        ("vector", json!([[0.0, 0.0], [1, 0.1], [2, 0.2], [0, 1]])),
    ] {
        let under = |name: &str| {
            Vec::from_iter(values.as_array().unwrap().iter().map(|it| json!({name: it, "id": 1})))
        };
        assert_keeps(&under(name), "--threshold 0.9", &[0, 1, 3]);
        assert_keeps(&under("body"), "--threshold 0.9 --field body", &[0, 1, 3]);
    }
    let integers = [json!({"v": [1, 9]}), json!({"v": [9, 1]}), json!({"v": [1, 8]})];
    assert_keeps(&integers, "--threshold 1 --field v --kind set", &[0, 2]);
    assert_keeps(&integers, "--threshold 1.5 --field v --kind vector --metric l2", &[0, 1]);
}

#[test]
fn keep_chooses_among_duplicates() {
    let lines = [
        json!({"text": "a b c d"}),
        json!({"text": "a b c d", "meta": {"year": 10}}),
        json!({"text": "a b c d e", "meta": {"year": 9.5}}),
        json!({"text": "a b c d", "meta": {"year": 9}}),
        json!({"text": "a b c d", "meta": {"year": 10}}),
    ];
    for (keep, kept) in [
        ("first", 0),
        ("field-max --keep-field meta.year", 1),
        ("largest", 2),
        ("field-min --keep-field meta.year", 3),
    ] {
        assert_keeps(&lines, &format!("--threshold 0.7 --shingle-size 1 --keep {keep}"), &[kept]);
    }
}

#[test]
fn only_connected_grouping_follows_a_chain() {
    let chain = [0, 1, 2].map(|from| json!({"set": Vec::from_iter(from..from + 9)}));
    assert_keeps(&chain, "--threshold 0.7", &[0, 2]);
    let (setup, file) = (Setup::new(), chain.map(|line| format!("{line}\n")).concat());
    succeeded(run(&setup, "a", file.as_bytes(), "--threshold 0.7 --connected --report report"));
    let row = |line, via| json!({"line": line, "duplicate_of": 1, "via": via, "score": 0.8});
    assert_eq!(report(&setup), [row(2, 1), row(3, 2)]);
}

#[test]
fn bad_input_is_named_before_any_output_and_never_quoted() {
    let setup = Setup::new();
    let refuses = |name: &str, file: &[u8], flags: &str, message: &str| {
        let output = run(&setup, name, file, format!("--threshold {flags}").trim());
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && output.stdout.is_empty(), "{message}");
        assert!(error.contains(message) && !error.contains("secret"), "{error}");
        assert_eq!(fs::read(setup.path(name)).unwrap(), file);
    };
    let (text, vector) = ("{\"text\": \"secret\"}\n", "{\"vector\": [1, 2]}\n");
    let deep = format!("{{\"text\": \"secret\", \"x\": {}", "[".repeat(1_000_000));
    for (first, second, message) in [
        (text, "{\"text\": \"secret", "line 3: not JSON"),
        (text, "{\"text\": \"secret\"} secret", "line 3: not JSON"),
        (text, &deep, "line 3: not JSON"),
        (text, "[\"secret\"]", "line 3: must be an object"),
        (text, "{\"body\": \"secret\"}", "line 3: has no text"),
        (text, "{\"text\": [\"secret\"]}", "line 3: text: must be a string"),
        (text, "{\"text\": \"secret\\ud800\"}", "line 3: text: must be a string of valid Unicode"),
        (vector, "{\"vector\": [\"secret\"]}", "line 3: vector: must be an array of numbers"),
        (vector, "{\"vector\": [1]}", "line 3: vector: has 1 coordinates"),
        ("\n", "secret words", "pass --lines"),
        ("\n", "{\"body\": \"secret\"}", "line 3: has none of"),
        ("\n", "{\"text\": \"secret\", \"vector\": [1]}", "both text and vector"),
    ] {
        refuses("a", format!("{first}\n{second}").as_bytes(), "0.8", message);
    }
    for (file, flags, message) in [
        (text, "80", "threshold"),
        (vector, "80", "threshold"),
        (vector, "NaN", "threshold"),
        (text, "0.8 --metric l2", "metric"),
        (text, "0.8 --keep field-max", "--keep-field"),
        (text, "0.8 --keep field-max --keep-field year", "no line has"),
        (text, "0.8 --report ./a", "would overwrite"),
        (vector, "0.8 --keep largest", "vectors do not have"),
        ("{\"v\": [1, 2]}", "0.8 --field v", "--kind"),
    ] {
        refuses("a", file.as_bytes(), flags, message);
    }
    refuses("a.txt", b"fine\nsecret\xff\n", "0.8", "line 2: not UTF-8");
    refuses("a.CSV", b"name\nsecret\n", "0.8", "nearveil duplicates");
}
