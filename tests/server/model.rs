//! Random sequences of operations on the engine, against a map and a plain search.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use nearveil::engine::{Collection, Engine, Error, MasterKeyFile, Options};
use nearveil::model::{CollectionName, Content, Id, IfExists, Payload, Query, Record, Subject};
use proptest::collection::vec;
use proptest::prelude::{Just, Strategy, any, prop_oneof};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use rand::RngExt;
use serde_json::{Value, json};

use crate::support::{Setup, point, random, settings};

/// Few enough that operations often meet on one id.
const IDS: Range<u32> = 0..24;
/// Enough for a vector index to be trained.
const BULK_IDS: Range<u32> = 0..1100;

#[derive(Debug, Clone)]
enum Operation {
    /// Ids, each with the seed of its content.
    Write(Vec<(u32, u64)>, IfExists),
    WriteBulk(u64),
    SetPayload(u32, u64),
    Delete(Vec<u32>),
    DeleteBulk,
    Purge,
    Restart,
    Query {
        seed: u64,
        k: usize,
    },
    QueryById {
        id: u32,
        k: usize,
    },
}

fn operation() -> impl Strategy<Value = Operation> {
    let if_exists = prop_oneof![3 => Just(IfExists::Replace), 1 => Just(IfExists::Skip), 1 => Just(IfExists::Fail)];
    prop_oneof![
        8 => (vec((IDS, 0..60u64), 0..8), if_exists).prop_map(|(items, how)| Operation::Write(items, how)),
        1 => (0..60u64).prop_map(Operation::WriteBulk),
        2 => (IDS, any::<u64>()).prop_map(|(id, mark)| Operation::SetPayload(id, mark)),
        4 => vec(IDS, 0..8).prop_map(Operation::Delete),
        1 => Just(Operation::DeleteBulk),
        2 => Just(Operation::Purge),
        3 => Just(Operation::Restart),
        6 => (0..60u64, 1..30usize).prop_map(|(seed, k)| Operation::Query { seed, k }),
        2 => (IDS, 1..30usize).prop_map(|(id, k)| Operation::QueryById { id, k }),
    ]
}

fn vector(seed: u64) -> Content<'static> {
    Content::Vector(point(&mut random(seed), 16).into())
}

fn set(seed: u64) -> Content<'static> {
    let mut random = random(seed);
    let size = random.random_range(1..12);
    let elements = BTreeSet::from_iter((0..size).map(|_| random.random_range(0..20)));
    Content::Set(elements.iter().map(|element| element.to_string().into()).collect())
}

/// The cosine or the Jaccard similarity.
fn similarity(a: &Content, b: &Content) -> f32 {
    match (a, b) {
        (Content::Vector(a), Content::Vector(b)) => {
            let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
            dot(a, b) / (dot(a, a) * dot(b, b)).sqrt()
        }
        (Content::Set(a), Content::Set(b)) => {
            let shared = a.iter().filter(|element| b.contains(element)).count();
            shared as f32 / (a.len() + b.len() - shared) as f32
        }
        _ => unreachable!("a collection has one kind"),
    }
}

fn id(number: u32) -> Id {
    Id::new(&number.to_string()).unwrap()
}

fn payload(mark: u64) -> Payload {
    Payload::new(&json!({"mark": mark}).to_string()).unwrap()
}

struct Model {
    content: fn(u64) -> Content<'static>,
    /// How far a score may be from the true one.
    tolerance: f32,
    items: BTreeMap<u32, (Content<'static>, Payload)>,
}

impl Model {
    fn write(&mut self, collection: &Collection, items: &[(u32, u64)], if_exists: IfExists) {
        let record = |&(number, seed): &(u32, u64)| Record {
            id: id(number),
            content: (self.content)(seed),
            payload: Some(payload(seed)),
        };
        let outcome = collection.upsert(items.iter().map(record).collect(), if_exists);
        let (mut after, mut counts) = (self.items.clone(), [0; 3]);
        for (at, &(number, seed)) in items.iter().enumerate() {
            match (after.contains_key(&number), if_exists) {
                (true, IfExists::Fail) => {
                    return assert!(matches!(outcome, Err(Error::ItemExists(it)) if it == at));
                }
                (true, IfExists::Skip) => counts[2] += 1,
                (exists, _) => {
                    counts[usize::from(exists)] += 1;
                    after.insert(number, ((self.content)(seed), payload(seed)));
                }
            }
        }
        let written = outcome.unwrap();
        assert_eq!([written.inserted, written.replaced, written.skipped], counts);
        self.items = after;
    }

    fn delete(&mut self, collection: &Collection, numbers: &[u32]) {
        let deleted = numbers.iter().filter_map(|number| self.items.remove(number)).count();
        assert_eq!(collection.delete(numbers.iter().copied().map(id).collect()).unwrap(), deleted);
    }

    fn check_query(&self, collection: &Collection, like: &Content, except: Option<u32>, k: usize) {
        let others = self.items.iter().filter(|(number, _)| Some(**number) != except);
        let truth =
            BTreeMap::from_iter(others.map(|(number, it)| (*number, similarity(like, &it.0))));
        let mut best = Vec::from_iter(truth.values().copied());
        // Sets that share nothing are not hits.
        best.retain(|&score| score > 0.0 || matches!(like, Content::Vector(_)));
        best.sort_by(|a, b| b.total_cmp(a));
        best.truncate(k);

        for exact in [true, false] {
            let subject = except.map_or(Subject::Content(like.clone()), |it| Subject::Item(id(it)));
            let query = Query { k: Some(k), exact, with_payload: true, ..Query::new(subject) };
            let hits = collection.query(&query).unwrap().hits;
            assert_eq!(hits.len(), best.len());
            let mut seen = BTreeSet::new();
            for (hit, best) in hits.iter().zip(&best) {
                let number: u32 = hit.id.as_str().parse().unwrap();
                assert!(seen.insert(number), "{number} is a hit twice");
                assert_eq!(hit.payload.as_ref(), Some(&self.items[&number].1));
                assert!((hit.score - truth[&number]).abs() <= self.tolerance, "{hit:?}");
                // Only a trained vector index may miss a neighbour.
                if exact || matches!(like, Content::Set(_)) {
                    assert!((hit.score - best).abs() <= self.tolerance, "{hit:?}, not {best}");
                }
            }
        }
    }

    fn check_items(&self, collection: &Collection) {
        let items = collection.scroll(0, 10_000, None).unwrap().items;
        assert_eq!([items.len(), collection.count()], [self.items.len(); 2]);
        let stored = items.into_iter().map(|item| {
            (item.id.as_str().parse().unwrap(), (item.content.unwrap(), item.payload.unwrap()))
        });
        assert!(BTreeMap::from_iter(stored) == self.items, "the stored items differ");
    }
}

fn run(settings: &Value, mut model: Model, operations: Vec<Operation>) {
    let setup = Setup::new();
    let options = Options {
        data_dir: setup.data_dir(),
        master_key: MasterKeyFile::Given(setup.key_file()),
        purge_deadline: Options::PURGE_DEADLINE,
    };
    let mut engine = Engine::open(&options).unwrap();
    let settings = serde_json::from_value(settings.clone()).unwrap();
    engine.create(CollectionName::new("c").unwrap(), settings, None).unwrap();
    for operation in operations.into_iter().chain([Operation::Restart]) {
        let collection = engine.collection("c").unwrap();
        match operation {
            Operation::Write(items, if_exists) => model.write(&collection, &items, if_exists),
            Operation::WriteBulk(seed) => {
                let items = Vec::from_iter(BULK_IDS.map(|id| (id, seed + u64::from(id))));
                model.write(&collection, &items, IfExists::Replace);
                collection.train().unwrap();
            }
            Operation::SetPayload(number, mark) => {
                let outcome = collection.set_payload(&id(number), payload(mark));
                match (model.items.get_mut(&number), outcome) {
                    (Some(item), Ok(())) => item.1 = payload(mark),
                    (None, Err(Error::NoSuchItem)) => {}
                    (_, outcome) => panic!("setting a payload gave {outcome:?}"),
                }
            }
            Operation::Delete(numbers) => model.delete(&collection, &numbers),
            Operation::DeleteBulk => model.delete(&collection, &Vec::from_iter(BULK_IDS.skip(12))),
            Operation::Purge => collection.purge().unwrap(),
            Operation::Restart => {
                drop((collection, engine));
                engine = Engine::open(&options).unwrap();
            }
            Operation::Query { seed, k } => {
                model.check_query(&collection, &(model.content)(seed), None, k);
            }
            Operation::QueryById { id: number, k } => match model.items.get(&number) {
                Some((content, _)) => model.check_query(&collection, content, Some(number), k),
                None => {
                    let outcome = collection.query(&Query::new(Subject::Item(id(number))));
                    assert!(matches!(outcome, Err(Error::NoSuchSubject(_))));
                }
            },
        }
        model.check_items(&engine.collection("c").unwrap());
    }
}

fn check(settings: Value, content: fn(u64) -> Content<'static>, tolerance: f32) {
    let config = Config {
        cases: 20,
        max_shrink_iters: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&vec(operation(), 1..40), |operations| {
        run(&settings, Model { content, tolerance, items: BTreeMap::new() }, operations);
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn vectors_behave_like_the_model() {
    check(settings("vector", "encrypted"), vector, 1e-3);
}

#[test]
fn sets_behave_like_the_model() {
    check(settings("set", "encrypted"), set, 1e-6);
}
