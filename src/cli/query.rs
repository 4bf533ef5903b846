use std::io::Write;

use serde_json::{Map, Value, json};

use super::input::{Input, OtherColumns, Purpose};
use super::lines::{self, Line};
use super::places::Remote;
use super::secret::{Secret, ask_settings};
use super::{Failure, Outcome};
use crate::api::{self, QueryRequest};
use crate::model::Subject;
use crate::privacy::ClientSketcher;

const CONTENT_FIELDS: [&str; 6] = ["vector", "vector_b64", "set", "text", "fields", "sketch"];

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    remote: Remote,
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    secret: Secret,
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
    let other_columns = OtherColumns::LeftOut("A query has no use for them");
    let purpose = Purpose { settings: &settings, other_columns, stored_in: None };
    arguments.input.in_batches(&purpose, 100, |batch| {
        let prepare = |line: &Line| prepare(line, arguments, &sending).map_err(|it| line.blame(it));
        let (labels, queries): (Vec<_>, Vec<_>) =
            batch.iter().map(prepare).collect::<Result<_, _>>()?;
        let reply = client.post(&format!("{path}/query/batch"), json!({"queries": queries}));
        let mut reply = reply.map_err(|it| lines::blame(batch, it))?;
        let out = &mut std::io::stdout().lock();
        for (answer, label) in reply["results"].as_array_mut().into_iter().flatten().zip(labels) {
            answer
                .as_object_mut()
                .into_iter()
                .zip(label)
                .for_each(|(answer, id)| _ = answer.insert("id".into(), id));
            writeln!(out, "{answer}")?;
        }
        Ok(())
    })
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
    for (field, value) in [("k", json!(arguments.k)), ("threshold", json!(arguments.threshold))] {
        query.entry(field).or_insert(value);
    }
    // Parsing here keeps a misspelt field, which may hold a record, from being sent.
    let text = serde_json::to_vec(&query)?;
    let subject = api::parse::<QueryRequest>(&text)?.into_query()?.subject;
    match (subject, sending) {
        (Subject::Content(content), _) if content.field() == "sketch" => {}
        (Subject::Content(content), Sending::Sketched(sketcher)) => {
            query.retain(|field, _| !CONTENT_FIELDS.contains(&field.as_str()));
            query.insert("sketch".into(), api::encode_sketch(&sketcher.query(&content)?).into());
        }
        (Subject::Content(_), Sending::OnlySketches) => {
            return Err("not sent: this collection takes only sketches; pass --secret-file".into());
        }
        _ => {}
    }
    Ok((label, query.into()))
}
