//! `create`, `list`, `drop` and `leakage`.

use std::io::Write;

use serde_json::{Value, json};

use super::Outcome;
use super::display::{aligned, cell, list, table};
use super::places::{Remote, ServerFlags};
use super::settings::{Draft, SettingsFlags};

const WIDTH: usize = 96;

#[derive(clap::Args)]
pub struct Create {
    #[command(flatten)]
    remote: Remote,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: SettingsFlags,
}

#[derive(clap::Args)]
pub struct List {
    #[command(flatten)]
    server: ServerFlags,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct Leakage {
    #[command(flatten)]
    remote: Remote,
    /// Print JSON instead of text
    #[arg(long)]
    json: bool,
}

fn print(reply: &Value, as_json: bool, readable: impl FnOnce() -> String) -> Outcome {
    let text = if as_json { format!("{reply}\n") } else { readable() };
    Ok(std::io::stdout().write_all(text.as_bytes())?)
}

pub fn overview(collections: &[Value]) -> String {
    let row = |it: &Value| {
        let privacy = &it["privacy"];
        [
            &it["name"],
            &it["kind"],
            &it["dim"],
            &privacy["mode"],
            &privacy["epsilon"],
            &it["count"],
            &it["index"]["state"],
        ]
        .map(cell)
        .into()
    };
    aligned(&table(
        &["name", "kind", "dim", "mode", "epsilon", "items", "state"],
        collections.iter().map(row),
    ))
}

pub fn create(arguments: &Create) -> Outcome {
    let spec = arguments.settings.draft()?.unwrap_or(Draft(json!({}))).spec()?;
    let (client, path) = arguments.remote.connect()?;
    let created = client.put(&path, json!(spec))?;
    print(&created, arguments.json, || overview(std::slice::from_ref(&created)))
}

pub fn list_all(arguments: &List) -> Outcome {
    let reply = arguments.server.client()?.get("/v1/collections")?;
    print(&reply, arguments.json, || overview(list(&reply["collections"])))
}

pub fn erase(remote: &Remote) -> Outcome {
    let (client, path) = remote.connect()?;
    let count = client.delete(&path)?["deleted"].as_u64();
    eprintln!("dropped{}", count.map_or(String::new(), |count| format!(", with {count} items")));
    Ok(())
}

pub fn leakage(arguments: &Leakage) -> Outcome {
    let (client, path) = arguments.remote.connect()?;
    let report = client.get(&format!("{path}/leakage"))?;
    print(&report, arguments.json, || describe_leakage(&report))
}

pub fn describe_leakage(report: &Value) -> String {
    let row = |metric: &Value| {
        let (unit, value) = (cell(&metric["unit"]), metric["value"].as_f64());
        let unit =
            if unit == "auc" || unit == "share" { String::new() } else { format!(" {unit}") };
        let value = match (value, metric["bound"].as_str()?) {
            (Some(value), "upper") => format!("at most {value:.2}{unit}"),
            (Some(value), "lower") => format!("{value:.4}{unit}, reached by an attack"),
            (Some(value), _) => format!("{value:.4}"),
            (None, "upper") => "no bound".into(),
            (None, _) => return None,
        };
        Some(vec![cell(&metric["name"]), value])
    };
    let guarantee = cell(&report["guarantee"]["kind"]);
    let figures =
        table(&["guarantee", &guarantee], list(&report["metrics"]).iter().filter_map(row));
    format!("{}{}\n", aligned(&figures), textwrap::fill(&cell(&report["summary"]), WIDTH))
}
