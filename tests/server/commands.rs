//! The commands other than `serve`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::{Setup, files_under, settings};

#[test]
fn keygen_writes_a_private_key_and_never_overwrites_one() {
    let setup = Setup::new();
    let keygen = |name: &str| setup.command().args(["keygen", name]).output().unwrap();
    let read = |name: &str| fs::read_to_string(setup.path(name)).unwrap();
    let first = keygen("first.key");
    assert!(first.status.success() && keygen("second.key").status.success());
    let key = read("first.key");
    assert_ne!(key, read("second.key"));
    assert_eq!(setup.path("first.key").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(
        !String::from_utf8([first.stdout, first.stderr].concat()).unwrap().contains(key.trim())
    );

    let again = keygen("first.key");
    assert!(!again.status.success());
    assert!(String::from_utf8(again.stderr).unwrap().contains("already exists"));
    assert_eq!(read("first.key"), key);

    let server = setup.flag("--key-file", "first.key").start();
    server.create("c", settings("set", "encrypted"));
}

#[test]
fn demo_shows_each_mode_and_leaves_nothing_behind() {
    let setup = Setup::new();
    let output = setup.command().arg("demo").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8(output.stdout).unwrap();
    for shown in ["none/leakage", "encryption_at_rest", "differential_privacy", "(estimated)"] {
        assert!(text.contains(shown), "no {shown} in:\n{text}");
    }
    assert!(text.matches("/query\n  history-0 ").count() >= 2, "{text}");
    assert!(
        files_under(&setup.path("home")).is_empty() && files_under(&setup.path("tmp")).is_empty()
    );
}
