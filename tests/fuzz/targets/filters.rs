//! A filter's JSON. A filter and its negation must split the items between them.
#![no_main]

use std::sync::{Arc, LazyLock};

use nearveil::api::{self, ScrollRequest};
use nearveil::engine::{Collection, Engine};
use nearveil::model::{CollectionName, IfExists};
use nearveil_fuzz::{content, every_setting, record};
use serde_json::json;

static ENGINE: LazyLock<Engine> = LazyLock::new(Engine::in_memory);
static COLLECTION: LazyLock<Arc<Collection>> = LazyLock::new(|| {
    let (name, settings) = (CollectionName::new("c").unwrap(), every_setting("server").remove(0).0);
    let (collection, _) = ENGINE.create(name, settings.clone(), None).unwrap();
    let payloads = [
        Some(json!({"n": 1, "tags": ["x", 2, true], "a": {"b": "text"}})),
        Some(json!({"n": u64::MAX, "tags": [], "a": [{"b": -0.5}]})),
        Some(json!({"n": null})),
        None,
    ];
    let items = (0..).zip(payloads).map(|(id, it)| record(id, content(&settings, ""), it));
    collection.upsert(items.collect(), IfExists::Fail).unwrap();
    collection
});

fn matches(filter: &str) -> Option<usize> {
    let body = format!(r#"{{"filter": {filter}}}"#);
    let (_, _, filter) = api::parse::<ScrollRequest>(body.as_bytes()).ok()?.into_parts().ok()?;
    Some(COLLECTION.scroll(0, 10, Some(&filter?)).ok()?.items.len())
}

libfuzzer_sys::fuzz_target!(|filter: &str| {
    if let (Some(met), Some(unmet)) = (matches(filter), matches(&format!(r#"{{"not": {filter}}}"#)))
    {
        assert_eq!(met + unmet, COLLECTION.count());
    }
});
