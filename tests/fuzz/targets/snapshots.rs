//! A snapshot: altered as it is, or with its rows altered and its lengths and tag made good.
#![no_main]

use std::sync::LazyLock;

use nearveil::api::ScrollReply;
use nearveil::crypto::Key;
use nearveil::engine::{Engine, SnapshotReader};
use nearveil::model::{CollectionName, IfExists, Query, Subject};
use nearveil_fuzz::{content, edited, every_setting, record};
use serde_json::{Value, json};

static ENGINE: LazyLock<Engine> = LazyLock::new(Engine::in_memory);

/// For each kind in mode `none`: the manifest's piece, the rows' and the end.
static SNAPSHOTS: LazyLock<Vec<Vec<Vec<u8>>>> = LazyLock::new(|| {
    let open = every_setting("server").into_iter().filter(|it| !it.0.mode().is_lossy());
    let snapshots = open.map(|(settings, _)| {
        let item = |id| {
            record(
                id,
                content(&settings, ["one two|three", "four"][id % 2]),
                Some(json!({"n": id})),
            )
        };
        let name = CollectionName::new("source").unwrap();
        let (collection, _) = ENGINE.create(name, settings.clone(), None).unwrap();
        collection.upsert((0..3).map(item).collect(), IfExists::Fail).unwrap();
        let pieces = collection.snapshot().unwrap().map(Result::unwrap).collect();
        ENGINE.drop_collection("source").unwrap();
        pieces
    });
    snapshots.collect()
});

fn forged(first: &[u8], rows: &[u8]) -> Vec<u8> {
    let head = |length: u32| [length.to_le_bytes(), (!length).to_le_bytes()].concat();
    let body = [first, &head(rows.len() as u32), rows, &head(0)].concat();
    let manifest: Value = serde_json::from_slice(&first[26..]).unwrap();
    let key = Key::from_hex(manifest["keys"][0].as_str().unwrap().as_bytes()).unwrap();
    let tag = key.derive("nearveil 1 snapshot").keyed_hash(blake3::hash(&body).as_bytes());
    [&body[..], &tag].concat()
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [choice, edits @ ..] = data else { return };
    let pieces = &SNAPSHOTS[usize::from(*choice) % SNAPSHOTS.len()];
    let restore = |bytes: &[u8]| {
        ENGINE.restore(CollectionName::new("c")?, SnapshotReader::new(bytes)?, None, None)
    };
    let altered = edited(&pieces.concat(), edits);
    assert!(altered == pieces.concat() || restore(&altered).is_err());

    let rows = edited(&pieces[1][8..], edits);
    let Ok(collection) = restore(&forged(&pieces[0], &rows)) else {
        return assert!(rows != pieces[1][8..]);
    };
    let page = collection.scroll(0, 100, None).unwrap();
    assert_eq!(page.items.len(), collection.count());
    serde_json::to_vec(&ScrollReply::from(&page)).unwrap();
    for item in page.items {
        let answer = collection.query(&Query::new(Subject::Item(item.id))).unwrap();
        assert!(answer.hits.iter().all(|hit| hit.score.is_finite()));
    }
    ENGINE.drop_collection("c").unwrap();
});
