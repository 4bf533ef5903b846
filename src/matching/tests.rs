//! The joins against brute force, on inputs large or crowded enough to need their shortcuts.

use std::collections::BTreeSet;

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::crypto::Key;
use crate::model::{Content, Id, Record, Settings, Unhurried};
use crate::privacy::Guard;

type Set = BTreeSet<u32>;

fn with_corpus<T>(sets: &[Set], work: impl FnOnce(Corpus) -> T) -> T {
    let settings: Settings =
        serde_json::from_str(r#"{"kind": "set", "privacy": {"mode": "none"}}"#).unwrap();
    let guard = Guard::new(&settings, &Key::from_bytes(&[3; 32]).unwrap()).unwrap();
    let mut corpus = Corpus::new(&settings, &guard);
    for set in sets {
        let content = Content::Set(set.iter().map(|it| it.to_string().into()).collect());
        let record = Record { id: Id::new("0").unwrap(), content, payload: None };
        corpus.push(guard.release(record).unwrap().sketch());
    }
    work(corpus)
}

fn jaccard(a: &Set, b: &Set) -> f32 {
    let shared = a.intersection(b).count();
    (shared as f64 / (a.len() + b.len() - shared) as f64) as f32
}

/// Variants of `families` sets, each with up to `most_changes` elements replaced.
fn variants(count: usize, families: u32, size: u32, most_changes: u32) -> Vec<Set> {
    let mut random = ChaCha8Rng::seed_from_u64(count as u64);
    let mut variant = || {
        let first = random.random_range(..families) * size;
        let mut elements = Vec::from_iter(first..first + size);
        for _ in 0..random.random_range(..=most_changes) {
            elements[random.random_range(..size as usize)] = random.random();
        }
        Set::from_iter(elements)
    };
    (0..count).map(|_| variant()).collect()
}

fn dropped(sets: &[Set], threshold: f64, grouping: Grouping) -> Vec<Dropped> {
    let (order, rule) = (Vec::from_iter(0..sets.len() as u32), Rule { threshold, grouping });
    with_corpus(sets, |corpus| dedup(corpus, &order, rule, &Unhurried).unwrap().dropped)
}

#[test]
fn a_record_goes_only_for_a_kept_match_and_few_matches_stay() {
    let crowded = variants(1200, 3, 30, 9);
    for (sets, threshold) in [(&variants(2000, 500, 40, 8), 0.8), (&crowded, 0.7), (&crowded, 0.5)]
    {
        let dropped = dropped(sets, threshold, Grouping::Kept);
        let gone = BTreeSet::from_iter(dropped.iter().map(|it| it.record));
        for it in &dropped {
            assert!(
                it.kept < it.record && !gone.contains(&it.kept) && it.score >= threshold as f32
            );
            assert_eq!(it.score, jaccard(&sets[it.record as usize], &sets[it.kept as usize]));
        }
        let kept =
            Vec::from_iter((0..).zip(sets).filter(|it| !gone.contains(&it.0)).map(|it| it.1));
        let has_match =
            |at: &usize| kept[..*at].iter().any(|it| jaccard(it, kept[*at]) >= threshold as f32);
        let missed = (0..kept.len()).filter(has_match).count();
        assert!(missed * 100 <= gone.len(), "{missed} missed and {} found", gone.len());
    }
}

#[test]
fn a_flood_of_near_copies_leaves_one() {
    for grouping in [Grouping::Kept, Grouping::Connected] {
        let dropped = dropped(&variants(20_000, 1, 50, 2), 0.8, grouping);
        assert_eq!(dropped.iter().filter(|it| it.kept == 0).count(), 19_999);
    }
}

#[test]
fn bands_find_each_pair_of_a_link_once() {
    let (sets, split) = (variants(8000, 2000, 20, 8), 4000);
    let found = with_corpus(&sets, |corpus| link(&corpus, split, 0.5, false, &Unhurried).unwrap());
    let pairs = BTreeSet::from_iter(found.links.iter().map(|it| (it.record, it.other)));
    assert_eq!(pairs.len(), found.pairs);

    let family = |record: u32| sets[record as usize].first().unwrap() / 20;
    let matches = |&(a, b): &(u32, u32)| {
        family(a) == family(b) && jaccard(&sets[a as usize], &sets[b as usize]) >= 0.5
    };
    let all = (0..split).flat_map(|a| (split..8000).map(move |b| (a, b)));
    let truth = BTreeSet::from_iter(all.filter(matches));
    assert!(pairs.is_subset(&truth) && pairs.len() * 100 >= truth.len() * 99);
    let at_threshold = found.histogram.iter().find(|bin| bin.from == 0.5).unwrap();
    assert_eq!((at_threshold.estimated_pairs, at_threshold.sampled), (pairs.len() as u64, false));
    assert!(found.histogram[0].estimated_pairs.abs_diff(16_000_000) < 20_000);
}

#[test]
fn a_record_joins_two_crowds_of_copies_or_near_copies() {
    for marks in [0, 1] {
        let crowd = |elements: std::ops::Range<u32>, first_mark: u32| {
            let copy = move |n: u32| elements.clone().chain((n..n + marks).map(|it| it + 5000));
            (first_mark..first_mark + 60).map(move |n| Set::from_iter(copy(n)))
        };
        let mut sets = Vec::from_iter(crowd(0..950, 0).chain(crowd(185..1000, 100)));
        sets.push((0..1000).collect());
        let dropped = dropped(&sets, 0.8, Grouping::Connected);
        assert!(dropped.len() == 120 && dropped.iter().all(|it| it.kept == 0));
    }
}

#[test]
fn at_threshold_zero_every_pair_links() {
    for size in [5, 200] {
        let sets = Vec::from_iter((0..40).map(|n| Set::from_iter(n * size..(n + 1) * size)));
        let links = with_corpus(&sets, |corpus| link(&corpus, 20, 0.0, false, &Unhurried));
        assert_eq!(links.unwrap().pairs, 400);
    }
}
