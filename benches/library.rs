//! Times the library on an in-memory engine.
//!
//! It loads a data set and prints a line of JSON about that. Then each line of standard input is
//! the options of a query, which it runs for all the data set's queries. With `seconds` it prints
//! the rate of the fastest pass, and otherwise the rows that each query found. With
//! `sketched_by` too, it times sketching them as records on that side. With `link`, a threshold,
//! it times sketching the records and the queries and linking them, and prints the links.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::{CommandFactory, Parser};
use nearveil::api::QueryRequest;
use nearveil::crypto::Key;
use nearveil::engine::{Collection, Engine};
use nearveil::matching::{self, Corpus};
use nearveil::model::{
    CollectionName, Content, Id, IfExists, Payload, Query, Record, Settings, SettingsSpec, Subject,
    Unhurried,
};
use nearveil::privacy::{ClientSketcher, Guard};
use serde::Deserialize;
use serde_json::{Map, Value, json};

const RECORDS_PER_WRITE: usize = 256;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Loads a data set, then answers each line of query options with a line of JSON.
#[derive(Parser)]
struct Arguments {
    /// A folder with `base` and `queries`, as `.npy` or `.jsonl`.
    #[arg(requires = "settings")]
    data_set: Option<PathBuf>,
    /// The collection's settings, as JSON.
    settings: Option<String>,
    /// A payload for each record, one a line.
    #[arg(long)]
    payloads: Option<PathBuf>,
    /// Passed by `cargo bench`.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Deserialize)]
struct SetLine {
    text: Option<String>,
    set: Option<Vec<u64>>,
    fields: Option<BTreeMap<String, String>>,
}

fn read_contents(folder: &Path, part: &str) -> Result<Vec<Content<'static>>> {
    let vectors = folder.join(format!("{part}.npy"));
    if vectors.exists() {
        let file = npyz::NpyFile::new(BufReader::new(File::open(vectors)?))?;
        let dim = file.shape()[1] as usize;
        let values = file.into_vec::<f32>()?;
        return Ok(values.chunks(dim).map(|row| Content::Vector(row.to_vec().into())).collect());
    }
    let content = |line| match serde_json::from_str(line)? {
        SetLine { text: Some(text), .. } => Ok(Content::Text(text.into())),
        SetLine { set: Some(set), .. } => {
            Ok(Content::Set(set.iter().map(|element| element.to_string().into()).collect()))
        }
        SetLine { fields: Some(fields), .. } => {
            Ok(Content::Fields(fields.into_iter().map(|(a, b)| (a.into(), b.into())).collect()))
        }
        _ => Err("a line has no text, set or fields".into()),
    };
    fs::read_to_string(folder.join(format!("{part}.jsonl")))?.lines().map(content).collect()
}

/// The seconds from the first record to a ready index.
fn ingest(collection: &Collection, base: &[Content], payloads: &str) -> Result<f64> {
    let mut payloads = payloads.lines().map(Payload::new);
    let mut records = Vec::new();
    for (row, content) in base.iter().enumerate() {
        let (id, payload) = (Id::new(&row.to_string())?, payloads.next().transpose()?);
        records.push(Record { id, content: content.borrowed(), payload });
    }
    let (start, mut records) = (Instant::now(), records.into_iter());
    while records.len() > 0 {
        collection.upsert(records.by_ref().take(RECORDS_PER_WRITE).collect(), IfExists::Fail)?;
    }
    collection.train()?;
    Ok(start.elapsed().as_secs_f64())
}

fn answer(
    collection: &Collection,
    folder: &Path,
    contents: &[Content],
    line: &str,
) -> Result<Value> {
    let mut options: Map<String, Value> = serde_json::from_str(line)?;
    if let Some(threshold) = options.get("link").and_then(Value::as_f64) {
        return time_link(
            collection.settings(),
            [&read_contents(folder, "base")?, contents],
            threshold,
        );
    }
    let seconds = options.remove("seconds").and_then(|seconds| seconds.as_f64());
    if let (Some(side), Some(seconds)) = (options.remove("sketched_by"), seconds) {
        return time_sketching(collection.settings(), side, contents, seconds);
    }
    options.insert("id".into(), "replaced by each query's content".into());
    let options = Value::from(options).to_string();
    let options = serde_json::from_str::<QueryRequest>(&options)?.into_query()?;
    let queries = contents
        .iter()
        .map(|content| Query { subject: Subject::Content(content.borrowed()), ..options.clone() });
    let queries = Vec::from_iter(queries);

    let Some(seconds) = seconds else {
        let rows = |query| -> Result<Vec<u64>> {
            collection.query(query)?.hits.iter().map(|hit| Ok(hit.id.as_str().parse()?)).collect()
        };
        return Ok(json!({"rows": queries.iter().map(rows).collect::<Result<Vec<_>>>()?}));
    };
    best_rate(&queries, seconds, |query| Ok(collection.query(query)?))
}

fn time_sketching(
    settings: &Settings,
    side: Value,
    contents: &[Content],
    seconds: f64,
) -> Result<Value> {
    let spec =
        SettingsSpec { sketched_by: serde_json::from_value(side)?, ..settings.spec().clone() };
    let (settings, key, id) = (Settings::try_from(spec)?, Key::generate(), Id::new("0")?);
    if settings.is_sketched_by_client() {
        let sketcher = ClientSketcher::new(&settings, &key)?;
        return best_rate(contents, seconds, |content| Ok(sketcher.record(content)?));
    }
    let guard = Guard::new(&settings, &key)?;
    best_rate(contents, seconds, |content| {
        Ok(guard.release(Record { id: id.clone(), content: content.borrowed(), payload: None })?)
    })
}

fn time_link(settings: &Settings, sides: [&[Content]; 2], threshold: f64) -> Result<Value> {
    let (start, id, split) = (Instant::now(), Id::new("0")?, sides[0].len() as u32);
    let guard = Guard::new(settings, &Key::generate())?;
    let mut corpus = Corpus::new(settings, &guard);
    for content in sides.into_iter().flatten() {
        let record = Record { id: id.clone(), content: content.borrowed(), payload: None };
        corpus.push(guard.release(record)?.sketch());
    }
    let links = matching::link(&corpus, split, threshold, true, &Unhurried)?.links;
    let seconds = start.elapsed().as_secs_f64();
    let links = Vec::from_iter(links.iter().map(|pair| (pair.record, pair.other - split)));
    Ok(json!({"seconds": seconds, "links": links}))
}

/// The inputs a second in the fastest pass over them.
fn best_rate<I, O>(inputs: &[I], seconds: f64, work: impl Fn(&I) -> Result<O>) -> Result<Value> {
    let mut passes = Vec::new();
    while passes.len() < 2 || passes.iter().sum::<f64>() < seconds {
        let start = Instant::now();
        for input in inputs {
            std::hint::black_box(work(input)?);
        }
        passes.push(start.elapsed().as_secs_f64());
    }
    let fastest = passes.into_iter().fold(f64::INFINITY, f64::min);
    Ok(json!({"queries_per_second": inputs.len() as f64 / fastest}))
}

fn main() -> Result<()> {
    let Arguments { data_set: Some(folder), settings: Some(settings), payloads, .. } =
        Arguments::parse()
    else {
        // A bare `cargo bench`, or `cargo test --all-targets`.
        return Ok(Arguments::command().print_help()?);
    };
    let (base, queries) = (read_contents(&folder, "base")?, read_contents(&folder, "queries")?);
    let payloads = payloads.map(fs::read_to_string).transpose()?.unwrap_or_default();
    let engine = Engine::in_memory();
    let (name, settings): (_, Settings) =
        (CollectionName::new("bench")?, serde_json::from_str(&settings)?);
    let mut passes = Vec::new();
    let collection = loop {
        let (collection, _) = engine.create(name.clone(), settings.clone(), None)?;
        passes.push(ingest(&collection, &base, &payloads)?);
        // As with the peers, a short ingest is repeated: the first pays for fresh memory.
        if passes.len() == 3 || collection.statistics().trainings > 0 {
            break collection;
        }
        engine.drop_collection(name.as_str())?;
    };
    let seconds = passes.into_iter().fold(f64::INFINITY, f64::min);
    let simd = nearveil::simd_level();
    println!("{}", json!({"records": base.len(), "ingest_seconds": seconds, "simd": simd}));
    drop(base);
    for line in io::stdin().lines() {
        println!("{}", answer(&collection, &folder, &queries, &line?)?);
    }
    Ok(())
}
