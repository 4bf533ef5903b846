use std::io::Write;

use indicatif::ProgressBar;
use serde_json::{Map, Value, json};

use super::display::{aligned, cell, list, table};
use super::input::{Input, OtherColumns, Purpose};
use super::lines::{self, Line, Place};
use super::places::Remote;
use super::secret::{Secret, ask_settings};
use super::{Failure, Outcome};
use crate::api::{self, QueryRequest};
use crate::model::{Shingle, ShingleUnit, Subject};
use crate::privacy::ClientSketcher;

const CONTENT_FIELDS: [&str; 6] = ["vector", "vector_b64", "set", "text", "fields", "sketch"];

#[derive(clap::Args)]
#[command(mut_arg("file", |file| file.required(false)))]
#[command(group(clap::ArgGroup::new("subject").required(true).args(["file", "text", "set", "vector", "id"])))]
pub struct Arguments {
    #[command(flatten)]
    remote: Remote,
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    secret: Secret,
    /// Search with this text, instead of with each record of a file
    #[arg(long)]
    text: Option<String>,
    /// Or with these elements
    #[arg(long, value_name = "ELEMENTS", value_delimiter = ',')]
    set: Option<Vec<String>>,
    /// Or with these coordinates
    #[arg(long, value_name = "NUMBERS", value_delimiter = ',', allow_hyphen_values = true)]
    vector: Option<Vec<f32>>,
    /// Or with a stored item
    #[arg(long)]
    id: Option<String>,
    /// Keep the items whose payloads pass this, such as '{"field": "year", "gte": 2020}'
    #[arg(long, value_name = "JSON", value_parser = |json: &str| serde_json::from_str::<Value>(json))]
    filter: Option<Value>,
    /// Sets, text and fields [default: jaccard]
    #[arg(long, value_parser = ["jaccard", "containment"])]
    measure: Option<String>,
    /// Show each hit's payload
    #[arg(long)]
    with_payload: bool,
    /// Print a line of JSON for each query, instead of a table
    #[arg(long)]
    json: bool,
    /// The most hits, for lines that do not say
    #[arg(short, long)]
    k: Option<u32>,
    /// Keep scores at least this good, for lines that do not say
    #[arg(long, allow_negative_numbers = true)]
    threshold: Option<f64>,
}

/// How content reaches the server.
enum Sending {
    AsItIs,
    Sketched(Box<ClientSketcher>),
    /// The collection takes sketches, and there is no secret to make them with.
    OnlySketches,
}

pub fn run(arguments: &Arguments) -> Outcome {
    let (client, path) = arguments.remote.connect()?;
    let (sending, settings) = match arguments.secret.sketcher(&arguments.remote)? {
        Some((sketcher, settings)) => (Sending::Sketched(sketcher.into()), settings),
        None => match ask_settings(&arguments.remote)? {
            settings if settings.is_sketched_by_client() => (Sending::OnlySketches, settings),
            settings => (Sending::AsItIs, settings),
        },
    };
    let answer = |batch: &[Line]| -> Outcome {
        let prepare = |line: &Line| prepare(line, arguments, &sending).map_err(|it| line.blame(it));
        let (labels, queries): (Vec<_>, Vec<_>) =
            batch.iter().map(prepare).collect::<Result<_, _>>()?;
        let reply = client.post(&format!("{path}/query/batch"), json!({"queries": queries}));
        let mut reply = reply.map_err(|it| lines::blame(batch, &it))?;
        let out = &mut std::io::stdout().lock();
        for ((answer, label), line) in
            reply["results"].as_array_mut().into_iter().flatten().zip(labels).zip(batch)
        {
            if arguments.json {
                label.into_iter().for_each(|id| answer["id"] = id);
                writeln!(out, "{answer}")?;
            } else if arguments.input.file.is_some() {
                let name = label.map_or(line.place.to_string(), |id| cell(&id));
                writeln!(out, "{name}:\n{}", hits_table(answer))?;
            } else {
                write!(out, "{}", hits_table(answer))?;
                let words = arguments.text.as_ref().map(|text| text.split_whitespace().count());
                if let (Some(words), Some(Shingle { unit: ShingleUnit::Word, size })) =
                    (words, settings.spec().shingle)
                    && list(&answer["hits"]).is_empty()
                    && words < size as usize
                {
                    eprintln!(
                        "texts are compared by their runs of {size} words, and the query has fewer"
                    );
                }
            }
        }
        Ok(())
    };
    if arguments.input.file.is_none() {
        let Arguments { text, set, vector, id, .. } = arguments;
        let mut query = json!({"text": text, "set": set, "vector": vector, "id": id});
        query.as_object_mut().expect("it is an object").retain(|_, value| !value.is_null());
        return answer(&[Line { place: Place::Flag, text: query.to_string() }]);
    }
    let purpose = Purpose { settings: settings.spec(), other_columns: OtherColumns::Options };
    let mut items = arguments.input.open(purpose, &ProgressBar::hidden())?;
    lines::batches(items.by_ref(), 100).try_for_each(|batch| answer(&batch?))?;
    items.print_notes();
    Ok(())
}

fn hits_table(answer: &Value) -> String {
    let hits = list(&answer["hits"]);
    let columns = if hits.iter().any(|hit| hit.get("payload").is_some()) { 3 } else { 2 };
    let row = |hit: &Value| {
        let score = hit["score"].as_f64().map_or("-".into(), |score| format!("{score:.4}"));
        [cell(&hit["id"]), score, cell(&hit["payload"])][..columns].into()
    };
    let score = if answer["estimated"] == true { "estimate" } else { "score" };
    let more = if answer["truncated"] == true { "(more items meet the threshold)\n" } else { "" };
    aligned(&table(&["id", score, "payload"][..columns], hits.iter().map(row))) + more
}

/// The line's label, which stays here, and the query to send.
fn prepare(
    line: &Line,
    arguments: &Arguments,
    sending: &Sending,
) -> Result<(Option<Value>, Value), Failure> {
    let mut query: Map<String, Value> = api::parse(line.text.as_bytes())?;
    let has_content = CONTENT_FIELDS.iter().any(|&field| query.contains_key(field));
    let label = has_content.then(|| query.remove("id")).flatten();
    for (field, value) in [
        ("k", json!(arguments.k)),
        ("threshold", json!(arguments.threshold)),
        ("filter", json!(arguments.filter)),
        ("measure", json!(arguments.measure)),
        ("with_payload", json!(arguments.with_payload)),
    ] {
        query.entry(field).or_insert(value);
    }
    // Parsing here keeps a misspelt field, which may hold a record, from being sent.
    let text = serde_json::to_vec(&query)?;
    let subject = api::parse::<QueryRequest>(&text)?.into_query()?.subject;
    match (subject, sending) {
        (Subject::Content(content), _) if content.field() == "sketch" => {}
        (Subject::Content(content), Sending::Sketched(sketcher)) => {
            query.retain(|field, _| !CONTENT_FIELDS.contains(&field.as_str()));
            query.insert("sketch".into(), api::encode_bytes(&sketcher.query(&content)?).into());
        }
        (Subject::Content(_), Sending::OnlySketches) => {
            return Err("not sent: this collection takes only sketches; pass --secret-file".into());
        }
        _ => {}
    }
    Ok((label, query.into()))
}
