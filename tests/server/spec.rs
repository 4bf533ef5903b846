//! The OpenAPI spec, and the page that shows it.

use std::fs;

use crate::support::{Server, in_repository, is_switched_on};

#[test]
fn the_committed_spec_is_the_served_one() {
    let served = format!("{:#}\n", Server::new().get("/openapi.json").ok());
    let path = in_repository("openapi/openapi.json");
    if is_switched_on("NEARVEIL_UPDATE_OPENAPI") {
        fs::write(&path, &served).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == served,
        "openapi/openapi.json is stale; run NEARVEIL_UPDATE_OPENAPI=1 cargo test --test server spec"
    );
}

#[test]
fn every_reference_in_the_spec_resolves() {
    let spec = Server::new().get("/openapi.json").ok();
    let text = spec.to_string();
    let references = Vec::from_iter(text.split(r##""$ref":"#"##).skip(1));
    assert!(!references.is_empty());
    for rest in references {
        let pointer = rest.split_once('"').unwrap().0;
        assert!(spec.pointer(pointer).is_some(), "{pointer}");
    }
}

#[test]
fn the_docs_page_needs_no_other_host() {
    let server = Server::new();
    let page = server.get("/docs").expect(200);
    assert!(page.header("content-type").starts_with("text/html"));
    assert!(!page.text.contains("://"), "{}", page.text);
    assert!(page.text.contains("swagger-ui-bundle.js"));
    server.get("/docs/swagger-ui-bundle.js").expect(200);
    let script = server.get("/docs/swagger-initializer.js").expect(200).text;
    assert!(script.contains("/openapi.json") && script.contains(r#""validatorUrl": "none""#));
}
