//! Runs the shell blocks of the README and the guides as they are written.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use base64::Engine;
use serde_json::{Value, json};

use crate::support::{Server, files_under, in_repository};

fn shell_blocks(page: &str) -> Vec<String> {
    let text = fs::read_to_string(in_repository(page)).unwrap();
    text.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0.into()).collect()
}

/// Runs a script in the server's folder, and returns its standard error and then its output.
fn shell(server: &Server, script: &str) -> String {
    let binaries = Path::new(env!("CARGO_BIN_EXE_nearveil")).parent().unwrap();
    let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
    let mut command = Command::new("sh");
    command.args(["-euc", script]).current_dir(server.setup.path("")).env_clear();
    command.env("PATH", path).env("HOME", server.setup.path("home"));
    let output = command.env("NEARVEIL_URL", server.url()).output().unwrap();
    let said = String::from_utf8([output.stderr, output.stdout].concat()).unwrap();
    assert!(output.status.success(), "{said}");
    said
}

#[test]
fn linking_finds_the_people_in_common_and_shows_the_linker_no_name() {
    let (server, mut blocks) = (Server::new(), shell_blocks("docs/guides/linking.md"));
    let clean_up = blocks.pop().unwrap();
    let said = shell(&server, &blocks.concat());
    assert!(said.contains("stay on this machine: ward") && said.contains("these and better"));

    let read = |name: &str| fs::read_to_string(server.setup.path(name)).unwrap();
    let rows = |name| Vec::from_iter(read(name).lines().map(|it| it.parse::<Value>().unwrap()));
    let truth = BTreeSet::from_iter(read("truth.txt").lines().map(String::from));
    assert_eq!(truth.len(), 200);
    // The secret and the noise are random, so a few errors are allowed.
    for (name, most_errors) in [("links.jsonl", 3), ("noisy-links.jsonl", 10)] {
        let pair = |row: &Value| format!("{} {}", row["id"], row["other_id"]).replace('"', "");
        let links = BTreeSet::from_iter(rows(name).iter().map(pair));
        let errors = links.symmetric_difference(&truth).count();
        assert!(errors <= most_errors, "{errors} errors in {name}:\n{said}");
    }

    let tables = read("clinic.csv") + &read("registry.csv");
    let words = tables.split([',', ';', ' ', '\n']);
    let is_name = |word: &&str| word.len() >= 8 && word.bytes().all(|it| it.is_ascii_lowercase());
    let names = BTreeSet::from_iter(words.filter(is_name).map(|name| &name.as_bytes()[..8]));
    assert!(names.len() > 1200);
    let has_name = |bytes: &[u8]| bytes.windows(8).any(|it| names.contains(it));
    let server_has_name = || {
        let files = files_under(&server.setup.data_dir()).into_iter();
        files.chain([server.setup.path("log")]).any(|it| has_name(&fs::read(it).unwrap()))
    };
    assert!(!server_has_name());
    // The data folder is sealed, so look at what the linker was handed too.
    for name in ["clinic.jsonl", "registry.jsonl", "clinic-noisy.jsonl", "registry-noisy.jsonl"] {
        for row in rows(name) {
            let sketch = row["sketch"].as_str().unwrap();
            let bytes = base64::engine::general_purpose::STANDARD.decode(sketch).unwrap();
            assert!(!has_name(&bytes) && !has_name(row["id"].to_string().as_bytes()));
            assert_eq!(row.as_object().unwrap().len(), 2);
        }
    }

    let address = blocks.iter().flat_map(|it| it.lines()).find(|line| line.starts_with("C="));
    shell(&server, &format!("{}\n{clean_up}", address.unwrap()));
    assert_eq!(server.get("/v1/collections").ok(), json!({"collections": []}));
    assert!(server.jobs().is_empty());

    // The control: the same search does find names that are stored in the clear.
    server.create(
        "open",
        json!({"kind": "fields", "fields": ["surname"], "privacy": {"mode": "none"}}),
    );
    server.run("import open clinic.csv", &[]).text();
    assert!(server_has_name());
}

#[test]
fn the_readmes_first_search_prints_what_it_shows() {
    let (server, blocks) = (Server::new(), shell_blocks("README.md"));
    // The first block is `demo`, which has a test of its own, and the command that runs this one.
    assert!(blocks[0].starts_with("cargo run --release -- demo"));
    let said = shell(&server, &blocks[1..].concat());
    let readme = fs::read_to_string(in_repository("README.md")).unwrap();
    let shown = Vec::from_iter(
        readme.split("```\n```").skip(1).map(|rest| rest.split_once('\n').unwrap().1),
    );
    assert!(!shown.is_empty());
    for output in shown.iter().map(|rest| rest.split_once("\n```").unwrap().0) {
        assert!(said.contains(output), "no {output} in {said}");
    }
}

#[test]
fn the_other_pages_commands_run() {
    for (page, expected) in
        [("guides/deduplicating", "dropped: "), ("comparison", r#"{"id":"students""#)]
    {
        let said = shell(&Server::new(), &shell_blocks(&format!("docs/{page}.md")).concat());
        assert!(said.contains(expected), "{said}");
    }
}
