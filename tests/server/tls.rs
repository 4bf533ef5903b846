//! HTTPS, from the server and from the commands.

use std::fs;

use serde_json::json;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::support::{Setup, item, settings};

/// Writes `NAME.crt` and `NAME.key`, and returns the first.
fn certify(setup: &Setup, name: &str) -> String {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    fs::write(setup.path(&format!("{name}.crt")), made.cert.pem()).unwrap();
    fs::write(setup.path(&format!("{name}.key")), made.signing_key.serialize_pem()).unwrap();
    made.cert.pem()
}

#[test]
fn a_command_talks_only_to_a_server_whose_certificate_it_trusts() {
    let setup = Setup::new().flag("--tls-cert-file", "own.crt").flag("--tls-key-file", "own.key");
    let certificate = Certificate::from_pem(certify(&setup, "own").as_bytes()).unwrap();
    certify(&setup, "other");
    let server = setup.start();
    let url = format!("https://{}", server.address().unwrap());
    assert!(server.try_send("GET", "/healthz", &[]).is_err());

    let tls = TlsConfig::builder().root_certs(RootCerts::new_with_certs(&[certificate])).build();
    let agent: ureq::Agent =
        ureq::Agent::config_builder().proxy(None).tls_config(tls).build().into();
    agent.put(format!("{url}/v1/collections/c")).send_json(settings("set", "none")).unwrap();
    let run = |words: &str| setup.run(&format!("{words} --url {url}"), &[item("set", 1)]);
    run("import c -").fails_with("certificate");
    run("import c - --ca-file other.crt").fails_with("certificate");
    run("import c - --ca-file own.crt").saying("1 inserted").text();
    let stored = agent.get(format!("{url}/v1/collections/c/items/1")).call().unwrap();
    assert_eq!(stored.into_body().read_json::<serde_json::Value>().unwrap()["id"], json!("1"));
}

#[test]
fn a_missing_or_mismatched_key_stops_the_start() {
    let setup = Setup::new().flag("--tls-cert-file", "own.crt").flag("--tls-key-file", "other.key");
    certify(&setup, "own");
    assert!(setup.refusal().contains("cannot read the TLS key"));
    certify(&setup, "other");
    assert!(setup.refusal().contains("cannot use own.crt with other.key"));
}
