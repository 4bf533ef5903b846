//! Similarity of sets, text and fields.

use std::collections::BTreeSet;
use std::ops::Range;

use serde_json::{Value, json};

use crate::support::{Collection, Server, content, ids, merged, scores, settings};

fn elements(numbers: Range<usize>) -> Value {
    numbers.collect()
}

fn texts(server: &Server, change: Value, texts: &[&str]) -> Collection {
    let collection = server.create("texts", merged(settings("text", "encrypted"), change));
    collection.insert(texts.iter().enumerate().map(|(id, text)| json!({"id": id, "text": text})));
    collection
}

/// The similarity of a stored item to the nearest other, which is 0 if none shares anything.
fn best_score(collection: &Collection, id: u32) -> f64 {
    scores(&collection.query(json!({"id": id, "exact": true}))).first().copied().unwrap_or(0.0)
}

#[test]
fn hits_are_verified_against_the_threshold() {
    let server = Server::new();
    let collection = server.create("c", settings("set", "encrypted"));
    collection.insert([
        json!({"id": "wide", "set": ["a", "b", "c", "d", "f"]}),
        json!({"id": "same", "set": ["b", "a", "b"]}),
        json!({"id": "apart", "set": ["x"]}),
    ]);
    let hits =
        |options| collection.query(merged(json!({"set": ["a", "b"]}), options))["hits"].take();
    let (same, wide) = (json!({"id": "same", "score": 1.0}), json!({"id": "wide", "score": 0.4}));
    assert_eq!(hits(json!({"threshold": 1})), json!([same]));
    assert_eq!(hits(json!({"threshold": 0.5})), json!([same]));
    assert_eq!(hits(json!({"threshold": 0.4})), json!([same, wide]));

    let contained =
        json!({"set": ["a", "c", "d", "z"], "measure": "containment", "threshold": 0.25});
    let expected = json!([{"id": "wide", "score": 0.75}, {"id": "same", "score": 0.25}]);
    assert_eq!(hits(contained), expected);
}

#[test]
fn pairs_at_the_threshold_are_found_and_a_lower_one_only_adds_hits() {
    let server = Server::new();
    let tuned = merged(settings("set", "encrypted"), json!({"threshold": 0.8}));
    let collection = server.create("c", tuned);
    // Each query shares 400 of 500 elements with its item.
    let set = |pair: usize, shift: usize| elements(1000 * pair + shift..1000 * pair + shift + 450);
    collection.insert((0..300).map(|pair| json!({"id": pair, "set": set(pair, 0)})));
    let mut found = BTreeSet::new();
    for threshold in [0.8, 0.79, 0.5, 0.1] {
        let queries = (0..300).map(|pair| json!({"set": set(pair, 50), "threshold": threshold}));
        for (pair, answer) in collection.query_batch(queries).iter().enumerate() {
            if found.contains(&pair) || !ids(answer).is_empty() {
                assert_eq!(answer["hits"], json!([{"id": pair.to_string(), "score": 0.8}]));
                found.insert(pair);
            }
        }
        // Hash keys are random. At 99% a pair, 16 misses happen once in ten million runs.
        assert!(found.len() >= if threshold > 0.5 { 285 } else { 300 }, "{}", found.len());
    }
}

#[test]
fn rare_and_common_elements_are_counted_alike_in_a_large_collection() {
    let server = Server::new();
    let sets = server.create("c", settings("set", "none"));
    // Neighbours share two of three numbers, and every record has the fourth element.
    let item = |n: usize| json!({"id": n, "set": [n, n + 1, n + 2, 1_000_000]});
    sets.insert((0..8000).map(item).chain([merged(item(100), json!({"id": "copy"}))]));
    sets.delete([101]);
    let ask = |query: Value| sets.post("/query", query).ok();

    let rare = ask(json!({"set": [100, 101, 102]}));
    assert_eq!(ids(&rare), ["100", "copy", "99", "98", "102"]);
    assert_eq!(scores(&rare)[..3], [0.75, 0.75, 0.4]);
    let common = ask(json!({"set": [100, 101, 102, 1_000_000], "k": 6}));
    assert_eq!(ids(&common), ["100", "copy", "99", "98", "102", "0"]);
    assert_eq!(ids(&ask(json!({"set": [100, 101, 102], "threshold": 0, "k": 7}))).len(), 7);
}

#[test]
fn texts_shorter_than_a_shingle_match_only_their_equals() {
    let server = Server::new();
    let collection = texts(&server, json!({}), &["cat", "dog", "cat"]);
    let answer = collection.query(json!({"id": 0, "threshold": 0.01}));
    assert_eq!(answer["hits"], json!([{"id": "2", "score": 1.0}]));
    assert_eq!(best_score(&collection, 1), 0.0);
}

#[test]
fn text_in_any_script_is_compared() {
    let server = Server::new();
    let sentences = [
        "今天上午我们一起去图书馆看书然后在附近的餐厅吃了午饭再回学校上课",
        "今天上午我们一起去图书馆看书然后在附近的餐厅吃了晚饭再回学校上课",
        "ذهب الولد إلى المدرسة في الصباح الباكر مع أخيه",
        "تشتهر هذه المدينة بأسواقها القديمة وحدائقها الواسعة جدا",
        "Die Straße zum Café ist heute gesperrt.",
        "die STRASSE zum cafe\u{301},  ist heute gesperrt",
    ];
    let collection = texts(&server, json!({}), &sentences);
    assert!((0.5..1.0).contains(&best_score(&collection, 0)));
    assert_eq!(best_score(&collection, 2), 0.0);
    assert_eq!(best_score(&collection, 4), 1.0);
}

#[test]
fn the_shingle_setting_decides_the_elements() {
    for (shingle, pair) in [
        (json!({"unit": "word", "size": 2}), ["a b c d", "b c d e"]),
        (json!({"unit": "char", "size": 3}), ["abcde", "bcdef"]),
    ] {
        let server = Server::new();
        assert_eq!(best_score(&texts(&server, json!({"shingle": shingle}), &pair), 0), 0.5);
    }
}

#[test]
fn containment_finds_the_text_that_a_passage_is_from() {
    let server = Server::new();
    let [first, second] =
        [1, 2].map(|seed| content("text", seed)["text"].as_str().unwrap().to_owned());
    let collection = texts(&server, json!({}), &[&first, &second]);
    let passage = Vec::from_iter(second.split(' ').skip(10).take(8)).join(" ");
    let query = json!({"text": passage, "threshold": 0.5});
    assert_eq!(collection.query(query.clone())["hits"], json!([]));
    let answer = collection.query(merged(query, json!({"measure": "containment"})));
    assert_eq!(answer["hits"], json!([{"id": "1", "score": 1.0}]));
}

#[test]
fn a_short_quotation_is_found_in_a_long_text_through_writes_and_deletes() {
    // With 5 words to a shingle, n shingles take n + 4 words.
    let words = |first: usize, shingles: usize| {
        Vec::from_iter((first..first + shingles + 4).map(|word| format!("w{word}"))).join(" ")
    };
    let long = |id: &str, first| json!({"id": id, "text": words(first, 10_000)});
    let quotation = json!({"text": words(7000, 50), "measure": "containment", "threshold": 0.5});
    let mut server = Server::new();
    for mode in ["none", "encrypted"] {
        let collection = server.create(mode, settings("text", mode));
        let hits = || collection.query(quotation.clone())["hits"].take();
        let hit = |id: &str, score: f64| json!({"id": id, "score": score});
        collection.insert([long("source", 0), long("other", 20_000)]);
        assert_eq!(hits(), json!([hit("source", 1.0)]));

        collection.insert([long("most", 7010), long("little", 7030)]);
        assert_eq!(hits(), json!([hit("source", 1.0), hit("most", 0.8)]));
        collection.delete(["source"]);
        assert_eq!(hits(), json!([hit("most", 0.8)]));
        collection.insert([long("most", 40_000), long("other", 5000)]);
        assert_eq!(hits(), json!([hit("other", 1.0)]));
        collection.purge();
        assert_eq!(hits(), json!([hit("other", 1.0)]));
        server.restart();
        assert_eq!(hits(), json!([hit("other", 1.0)]));
    }
}

#[test]
fn fields_match_despite_a_typo_or_a_gap() {
    let server = Server::new();
    let collection = server.create("c", settings("fields", "encrypted"));
    collection.insert([
        json!({"id": "m", "fields": {"name": "Margaret Olsen", "street": "12 Harbour Road"}}),
        json!({"id": "k", "fields": {"name": "Kwame Boateng", "street": "7 Mill Lane"}}),
    ]);
    for fields in [
        json!({"street": "12 harbor road", "name": "Margret Olsen"}),
        json!({"name": "MARGARET OLSEN"}),
    ] {
        let answer = collection.query(json!({"fields": fields, "threshold": 0.3}));
        assert_eq!(ids(&answer), ["m"]);
        assert!(scores(&answer)[0] < 1.0);
    }
}

/// Comparing each copy with each other would take hours, so finishing shows that nothing does.
#[test]
fn a_hundred_thousand_copies_of_one_page_cost_linear_work() {
    let server = Server::new();
    let collection = server.create("c", settings("text", "none"));
    let page = "this page is not found on this server so please go back";
    let batches = || (0..10).map(|batch| 10_000 * batch..10_000 * (batch + 1));
    for batch in batches() {
        collection.insert(batch.map(|id| json!({"id": id, "text": page})));
        let answer = collection.query(json!({"text": page, "threshold": 0.8, "k": 10}));
        assert_eq!((scores(&answer), &answer["truncated"]), (vec![1.0; 10], &json!(true)));
    }
    assert!(collection.metric("query_candidates_total") <= 10.0 * 100_000.0);
    assert!(collection.metric("index_memory_bytes") < 100_000.0 * 2000.0);
    assert_eq!(batches().map(|batch| collection.delete(batch)).sum::<u64>(), 100_000);
    assert_eq!(collection.query(json!({"text": page, "threshold": 0.8}))["hits"], json!([]));
}
