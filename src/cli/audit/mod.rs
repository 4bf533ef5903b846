mod html;
mod tables;

use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use rand::RngExt;
use serde_json::{Value, json};

use super::display::progress_bar;
use super::input::{Input, OtherColumns, Purpose};
use super::lines::{self, Line};
use super::settings::{Draft, SettingsFlags};
use super::{Failure, Outcome, inference};
use crate::api::{self, SampleItem};
use crate::audit::{self, Goal, Part, Sample};
use crate::model::Pace;
use crate::model::{Content, Invalid, Settings, SettingsSpec, limits};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    input: Input,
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
    /// The mode is by default noise, given an epsilon or a goal, and otherwise encrypted
    #[command(flatten)]
    settings: SettingsFlags,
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
    let is_tuning = arguments.min_recall.or(arguments.max_mutual_information).is_some();
    let (spec, lines) = read(arguments, is_tuning)?;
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

/// The settings, with what the flags leave open taken from the file, and a sample of its records.
fn read(arguments: &Arguments, is_tuning: bool) -> Result<(SettingsSpec, Vec<Line>), Failure> {
    let (input, bar) = (&arguments.input, progress_bar("reading", 0));
    let mut draft = arguments.settings.draft()?.unwrap_or(Draft(json!({})));
    let is_noisy = is_tuning || !draft.0["privacy"]["epsilon"].is_null();
    draft.fill(json!({"privacy": {"mode": if is_noisy { "noise" } else { "encrypted" }}}));
    if input.is_mapped() {
        let spec = inference::completed(draft, input)?;
        let lines = draw(
            input.open(Purpose { settings: &spec, other_columns: OtherColumns::Label }, &bar)?,
        )?;
        return Ok((spec, lines));
    }
    // Items say what they are, even through a pipe.
    let lines = draw(lines::read(lines::open(input.path(), &bar)?))?;
    Ok((inferred(draft, &lines)?, lines))
}

/// A uniform sample.
fn draw(lines: impl Iterator<Item = Result<Line, Failure>>) -> Result<Vec<Line>, Failure> {
    let (mut drawn, mut seen, random) = (Vec::new(), 0, &mut rand::rng());
    for line in lines {
        let line = line?;
        seen += 1;
        if drawn.len() < limits::BATCH {
            drawn.push(line);
        } else if let Some(place) = drawn.get_mut(random.random_range(0..seen)) {
            *place = line;
        }
    }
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

fn inferred(mut draft: Draft, lines: &[Line]) -> Result<SettingsSpec, Failure> {
    let first = item(lines.first().ok_or("the file has no records")?)?.0;
    let mut spec = json!({"kind": first.field()});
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
    draft.fill(spec);
    draft.spec()
}
