//! Reads from a file the settings that the flags leave open.

use indicatif::ProgressBar;
use serde_json::json;

use crate::api::{self, NewItem};
use crate::cli::Failure;
use crate::cli::input::{Input, OtherColumns, Purpose};
use crate::cli::settings::Draft;
use crate::model::{Content, KindName, SettingsSpec};

/// `draft` with its `kind` and `dim`.
pub fn completed(mut draft: Draft, input: &Input) -> Result<SettingsSpec, Failure> {
    draft.fill(json!({"kind": input.evident_kind()}));
    let (kind, dim) = (&draft.0["kind"], &draft.0["dim"]);
    if !input.can_be_read_again() || !(kind.is_null() || (kind == "vector" && dim.is_null())) {
        return draft.spec();
    }
    if !kind.is_null() {
        return taken_as(KindName::Vector, draft, input);
    }
    let kinds = [KindName::Vector, KindName::Text, KindName::Set];
    let (fitting, failures): (Vec<_>, Vec<_>) =
        kinds.map(|kind| taken_as(kind, draft.clone(), input)).into_iter().partition(Result::is_ok);
    // The kind whose column is there has the error that matters.
    let mut errors = failures.into_iter().filter_map(Result::err);
    let is_telling = |error: &Failure| {
        !kinds.iter().any(|kind| error.to_string().contains(&format!("named {}", kind.name())))
    };
    let unknown = "no column is named vector, text or set; pass --kind with --content-column, or --fields, or for sketches the --settings that made them";
    match <[_; 1]>::try_from(fitting) {
        Ok([only]) => only,
        Err(none) if none.is_empty() => Err(errors.find(is_telling).unwrap_or(unknown.into())),
        Err(_) => Err("the records could be of more than one kind; pass --kind".into()),
    }
}

/// The settings, if the file's first record is of that kind.
fn taken_as(kind: KindName, mut draft: Draft, input: &Input) -> Result<SettingsSpec, Failure> {
    draft.fill(json!({"kind": kind}));
    let mut spec = draft.spec()?;
    let purpose = Purpose { settings: &spec, other_columns: OtherColumns::Payload };
    let first = input
        .open(purpose, &ProgressBar::hidden())?
        .first()
        .cloned()
        .ok_or("the file has no records")?;
    let item = api::parse::<NewItem>(first.text.as_bytes()).map_err(|error| first.blame(error))?;
    match (item.into_record().map_err(|error| first.blame(error))?.content, kind) {
        (Content::Vector(values), KindName::Vector) => {
            _ = spec.dim.get_or_insert(values.len() as u32)
        }
        (Content::Text(_), KindName::Text) | (Content::Set(_), KindName::Set) => {}
        (content, _) => return Err(first.blame(format!("has {}", content.field()))),
    }
    Ok(spec)
}
