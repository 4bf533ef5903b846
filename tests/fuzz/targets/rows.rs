//! A stored row, as damage or a snapshot in mode `none` could present it.
#![no_main]

use std::sync::LazyLock;

use nearveil::model::Settings;
use nearveil::privacy::{CollectionId, CollectionKeys, Entry, Guard, Sealer, Version};
use nearveil_fuzz::{content, edited, every_setting, record, search_among};

static SETTINGS: LazyLock<Vec<(Settings, Guard)>> = LazyLock::new(|| every_setting("server"));

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [choice, edits @ ..] = data else { return };
    let (settings, guard) = &SETTINGS[usize::from(*choice) % SETTINGS.len()];
    let sealer = Sealer::new(CollectionId([0; 16]), &CollectionKeys::generate(false));
    let payload = settings.noise().is_none().then(|| serde_json::json!({"n": [1]}));
    let sound = guard.release(record(1, content(settings, "one two|three"), payload)).unwrap();
    assert!(guard.admits(&sound));
    let entry = Entry::Put(sound.clone(), Version { first_row: 0, releases: 0, written_at: 0 });
    for row in [edited(sealer.seal_entry(0, &entry).bytes(), edits), edits.to_vec()] {
        if let Ok(Entry::Put(release, _)) = sealer.open_row(0, row).unwrap().entry()
            && guard.admits(&release)
        {
            search_among(settings, guard, [&release, &sound]);
        }
    }
});
