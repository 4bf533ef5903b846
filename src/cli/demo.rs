//! A tour of the privacy modes, through the real server, on generated data.

use std::io::Write;

use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::Outcome;
use super::collections::describe_leakage;
use super::display::list;
use crate::client::Client;
use crate::engine::{Engine, MasterKeyFile, Options};
use crate::server::{Config, Server};

const BASKETS: usize = 2000;
const PRODUCTS: u32 = 5000;
const BASKET_SIZE: usize = 60;

pub fn run() -> Outcome {
    let folder = tempfile::tempdir()?;
    let options = Options {
        data_dir: folder.path().join("data"),
        master_key: MasterKeyFile::MadeOnNeed(folder.path().join("master.key")),
        purge_deadline: Options::PURGE_DEADLINE,
    };
    tokio::runtime::Runtime::new()?.block_on(async {
        let server = Server::bind(Config::loopback()).await?;
        let client = Client::new(&server.url(), None)?;
        let tour = tokio::task::spawn_blocking(move || tour(&client));
        let mut outcome = Ok(Ok(()));
        server
            .run(move || Engine::open(&options).map(Into::into), async { outcome = tour.await })
            .await?;
        outcome?
    })
}

fn tour(client: &Client) -> Outcome {
    let out = &mut std::io::stdout();
    let (items, query) = sample();
    writeln!(
        out,
        "The sample is {BASKETS} generated purchase histories of {BASKET_SIZE} products each. The \
         query is history-0 with\na tenth of it changed; history-1 and history-2 share less and \
         less with it."
    )?;
    for privacy in [
        json!({"mode": "none"}),
        json!({"mode": "encrypted"}),
        json!({"mode": "randomized", "theta": 1}),
        json!({"mode": "noise", "epsilon": 2}),
    ] {
        let path = format!("/v1/collections/{}", text(&privacy["mode"]));
        let settings = json!({"kind": "set", "privacy": privacy});
        client.put(&path, &settings)?;
        client.post(&format!("{path}/items"), json!({"items": items}))?;
        writeln!(out, "\nPUT {path} {settings}\n\nPOST {path}/query")?;
        let answer = client.post(&format!("{path}/query"), json!({"set": query, "k": 3}))?;
        let note = if answer["estimated"] == true { " (estimated)" } else { "" };
        for hit in list(&answer["hits"]) {
            let score = hit["score"].as_f64().unwrap_or_default();
            writeln!(out, "  {:<14} score {score:.2}{note}", text(&hit["id"]))?;
        }
        writeln!(out, "\nGET {path}/leakage")?;
        let report = describe_leakage(&client.get(&format!("{path}/leakage"))?);
        write!(out, "{}", textwrap::indent(&report, "  "))?;
    }
    Ok(writeln!(out, "\nFor your own data, run `nearveil serve` and open http://127.0.0.1:7420")?)
}

/// The items, and a query that the first three resemble.
fn sample() -> (Vec<Value>, Vec<u32>) {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let mut vary = |basket: &[u32], changes: usize| {
        let mut varied = Vec::from_iter(basket.sample(&mut random, BASKET_SIZE - changes).copied());
        varied.resize_with(BASKET_SIZE, || random.random_range(0..PRODUCTS));
        varied
    };
    let query = vary(&[], BASKET_SIZE);
    let item = |at: usize| {
        let changes = [6, 15, 27].get(at).copied().unwrap_or(BASKET_SIZE);
        json!({"id": format!("history-{at}"), "set": vary(&query, changes)})
    };
    ((0..BASKETS).map(item).collect(), query)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
