//! Several nodes on one database. These need PostgreSQL, so `.ci/postgres` runs them.

mod failures;
mod fixture;
mod replicas;
mod setup;
mod shards;

use std::ops::Range;

use serde_json::{Value, json};

use crate::support::{Collection, Server, Setup, item};

/// A node for each of `shards`, all on one new database.
fn nodes<const N: usize>(setup: Setup, shards: [&str; N]) -> [Server; N] {
    let setup = setup.on_database();
    shards.map(|shard| setup.clone().flag("--shard", shard).start())
}

fn two_replicas() -> [Server; 2] {
    nodes(Setup::new(), ["1/1"; 2])
}

fn two_shards() -> [Server; 2] {
    nodes(Setup::new(), ["1/2", "2/2"])
}

fn items(kind: &str, numbers: Range<u64>) -> Vec<Value> {
    numbers.map(|number| item(kind, number)).collect()
}

/// The ids that a collection has, as numbers, ascending.
fn stored_numbers(collection: &Collection) -> Vec<u64> {
    let items = collection.scroll(json!({"limit": 5000}));
    let mut numbers = Vec::from_iter(items.iter().map(|it| it["payload"]["n"].as_u64().unwrap()));
    numbers.sort_unstable();
    numbers
}

/// Runs `work` on each of `inputs` at once.
fn at_once<I: Send, T: Send>(
    inputs: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> T + Sync,
) -> Vec<T> {
    std::thread::scope(|scope| {
        let threads = Vec::from_iter(inputs.into_iter().map(|input| scope.spawn(|| work(input))));
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}
