mod html;
mod tables;

use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use rand::RngExt;
use serde_json::{Value, json};

use super::lines::{self, Line};
use super::{Failure, Outcome};
use crate::api::{self, SampleItem};
use crate::audit::{self, Goal, Part, Sample};
use crate::model::Pace;
use crate::model::{Content, Invalid, Settings, SettingsSpec, limits};

#[derive(clap::Args)]
pub struct Arguments {
    /// Records as JSON lines, each with an optional `label`. Of over 10,000, that many are drawn
    file: PathBuf,
    /// A collection's settings as JSON [default: from the first line, and the flags below]
    #[arg(long, value_name = "FILE", conflicts_with_all = ["mode", "epsilon", "radius", "metric"])]
    settings: Option<PathBuf>,
    /// [default: noise, given an epsilon or a goal, and otherwise encrypted]
    #[arg(long, value_parser = ["none", "encrypted", "randomized", "noise"])]
    mode: Option<String>,
    /// Noise: the privacy loss of one record
    #[arg(long)]
    epsilon: Option<f64>,
    /// Noise, vectors: the distance within which two vectors should be hard to tell apart
    #[arg(long)]
    radius: Option<f64>,
    /// Vectors [default: cosine]
    #[arg(long, value_parser = ["cosine", "l2", "dot"])]
    metric: Option<String>,
    /// Find the least epsilon with this recall@10, and audit that
    #[arg(long, value_name = "SHARE", conflicts_with = "max_mutual_information")]
    min_recall: Option<f64>,
    /// Find the greatest epsilon at which a sketch tells at most this much, and audit that
    #[arg(long, value_name = "BITS")]
    max_mutual_information: Option<f64>,
    /// Measure only these groups
    #[arg(long, value_delimiter = ',', value_name = "GROUPS")]
    only: Vec<Part>,
    /// Print JSON instead of tables
    #[arg(long)]
    json: bool,
    /// Also write a report with plots, as one HTML file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

struct Progress(&'static str);

impl Pace for Progress {
    fn should_stop(&self) -> bool {
        false
    }

    fn report(&self, share: f32) {
        if std::io::stderr().is_terminal() {
            eprint!("{} {:3.0}%\r", self.0, 100.0 * share);
        }
    }
}

pub fn run(arguments: &Arguments) -> Outcome {
    let lines = draw(arguments)?;
    let is_tuning = arguments.min_recall.or(arguments.max_mutual_information).is_some();
    let spec = match &arguments.settings {
        Some(path) => {
            let read =
                || -> Result<SettingsSpec, Failure> { Ok(api::parse(&std::fs::read(path)?)?) };
            read().map_err(|error| format!("{}: {error}", path.display()))?
        }
        None => inferred(arguments, &lines, is_tuning)?,
    };
    let mut settings = if is_tuning { api::tunable(spec)? } else { spec.try_into()? };
    let mut tuning = None;
    if is_tuning {
        let goal = Goal::new(&settings, arguments.min_recall, arguments.max_mutual_information)?;
        let found =
            tuning.insert(audit::tune(&sample(&settings, &lines)?, goal, &Progress("tuning  "))?);
        settings = found.recommended.clone().map_or(Ok(settings), Settings::try_from)?;
    }
    let has_setting = tuning.as_ref().is_none_or(|it| it.recommended.is_some());
    let run_audit = || -> Result<_, Failure> {
        Ok(audit::audit(&sample(&settings, &lines)?, &arguments.only, &Progress("auditing"))?)
    };
    let audit = has_setting.then(run_audit).transpose()?;

    let out = &mut std::io::stdout();
    if arguments.json {
        let parts = [json!({"collection": settings}), json!(tuning), json!(audit)];
        let fields = parts
            .into_iter()
            .filter_map(|part| if let Value::Object(it) = part { Some(it) } else { None });
        writeln!(out, "{}", Value::from_iter(fields.flatten()))?;
    } else {
        write!(out, "{}", tables::text(&settings, tuning.as_ref(), audit.as_ref()))?;
    }
    if let Some(path) = &arguments.html {
        let page = html::page(&settings, tuning.as_ref(), audit.as_ref());
        std::fs::write(path, page)
            .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    }
    if has_setting { Ok(()) } else { Err("no setting meets the goal".into()) }
}

/// A uniform sample of the file's lines.
fn draw(arguments: &Arguments) -> Result<Vec<Line>, Failure> {
    let (mut drawn, mut seen, random) = (Vec::new(), 0, &mut rand::rng());
    lines::in_batches(&arguments.file, 1000, |batch| {
        for line in batch {
            seen += 1;
            if drawn.len() < limits::BATCH {
                drawn.push(line.clone());
            } else if let Some(place) = drawn.get_mut(random.random_range(0..seen)) {
                *place = line.clone();
            }
        }
        Ok(())
    })?;
    if seen > drawn.len() {
        eprintln!("drew {} of {seen} records at random", drawn.len());
    }
    Ok(drawn)
}

fn item(line: &Line) -> Result<(Content<'_>, Option<String>), Failure> {
    let item = api::parse::<SampleItem>(line.text.as_bytes()).map_err(|it| line.blame(it))?;
    item.into_parts().map_err(|it| line.blame(it))
}

fn sample(settings: &Settings, lines: &[Line]) -> Result<Sample, Failure> {
    let items = lines.iter().map(item).collect::<Result<_, _>>()?;
    Sample::new(settings.clone(), items).map_err(|Invalid { field, detail }| {
        let place = field.strip_prefix("items[").and_then(|rest| rest.split_once("]."));
        match place.and_then(|(at, field)| Some((lines.get(at.parse::<usize>().ok()?)?, field))) {
            Some((line, field)) => line.blame(Invalid::new(field, detail)),
            None => Invalid { field, detail }.into(),
        }
    })
}

fn inferred(
    arguments: &Arguments,
    lines: &[Line],
    is_tuning: bool,
) -> Result<SettingsSpec, Failure> {
    let first = item(lines.first().ok_or("the file has no records")?)?.0;
    let usual = if is_tuning || arguments.epsilon.is_some() { "noise" } else { "encrypted" };
    let privacy = json!({"mode": arguments.mode.as_deref().unwrap_or(usual), "epsilon": arguments.epsilon, "radius": arguments.radius});
    let mut spec = json!({"kind": first.field(), "metric": arguments.metric, "privacy": privacy});
    match first {
        Content::Vector(values) => spec["dim"] = values.len().into(),
        Content::Fields(_) => {
            let mut names = std::collections::BTreeSet::new();
            for line in lines {
                if let Content::Fields(fields) = item(line)?.0 {
                    names.extend(fields.into_iter().map(|(name, _)| name));
                }
            }
            spec["fields"] = json!(names);
        }
        _ => {}
    }
    Ok(serde_json::from_value(spec)?)
}
