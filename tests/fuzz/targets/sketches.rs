//! A client's sketch.
#![no_main]

use std::sync::LazyLock;

use nearveil::model::{Content, Settings};
use nearveil::privacy::{ClientSketcher, Guard};
use nearveil_fuzz::{content, edited, every_setting, key, record, search_among};

/// With a sound sketch of a record, and one of a query.
static SETTINGS: LazyLock<Vec<(Settings, Guard, [Vec<u8>; 2])>> = LazyLock::new(|| {
    let with_sketches = |(settings, guard)| {
        let (sketcher, content) =
            (ClientSketcher::new(&settings, &key()).unwrap(), content(&settings, "one two|three"));
        let sketches = [sketcher.record(&content).unwrap(), sketcher.query(&content).unwrap()];
        (settings, guard, sketches)
    };
    every_setting("client").into_iter().map(with_sketches).collect()
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [choice, edits @ ..] = data else { return };
    let (settings, guard, [of_record, of_query]) = &SETTINGS[usize::from(*choice) % SETTINGS.len()];
    let release = |bytes| guard.release(record(1, Content::Sketch(bytes), None));
    for bytes in [edited(of_record, edits), edited(of_query, edits), edits.to_vec()] {
        let sketch = Content::Sketch(bytes.clone());
        let _ = (guard.provenance(&sketch), guard.probe(&sketch));
        if let Ok(released) = release(bytes) {
            // Otherwise its collection's snapshot would not restore.
            assert!(guard.admits(&released));
            search_among(settings, guard, [&released, &release(of_record.clone()).unwrap()]);
        }
    }
});
