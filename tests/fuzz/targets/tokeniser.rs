//! Text. The fast path must find as many shingles as the plain one, which `explain` shows.
#![no_main]

use std::collections::HashSet;
use std::sync::LazyLock;

use nearveil::matching::Corpus;
use nearveil::model::{Kind, Settings};
use nearveil::privacy::Guard;
use nearveil_fuzz::{content, every_setting, record};

static SETTINGS: LazyLock<Vec<(Settings, Guard)>> = LazyLock::new(|| every_setting("server"));

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let text = String::from_utf8_lossy(data);
    for (settings, guard) in SETTINGS.iter().filter(|it| matches!(it.0.kind(), Kind::Set(_))) {
        let (content, mut elements) = (content(settings, &text), HashSet::new());
        guard.for_each_element(&content, |element| _ = elements.insert(element.to_owned()));
        let Ok(release) = guard.release(record(1, content, None)) else {
            assert!(elements.is_empty());
            continue;
        };
        assert!(guard.admits(&release) && !elements.is_empty());
        let mut corpus = Corpus::new(settings, guard);
        corpus.push(release.sketch());
        // A fuzzer can find a few collisions of 32-bit hashes.
        let is_near =
            |size: usize| size <= elements.len() && elements.len() - size <= 2 + size / 50;
        assert!(corpus.size(0).is_none_or(is_near));
    }
});
