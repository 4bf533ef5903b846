//! Works out where a file's content is, and what kind it is, from its first line that has any.

use serde_json::{Map, Value, json};

use super::Arguments;
use crate::api::{self, BadJson};
use crate::cli::Failure;
use crate::model::{Settings, SettingsSpec, Shingle};

const CONTENT_FIELDS: [&str; 4] = ["text", "set", "fields", "vector"];
/// Fields are compared without their names, so the values of a line go under numbers.
pub const MOST_FIELDS: usize = 256;

pub struct Layout<'a> {
    /// The name of the content in each JSON line. Plain lines have none.
    pub field: Option<&'a str>,
    kind: &'a str,
    /// Of a vector.
    dim: usize,
}

impl<'a> Layout<'a> {
    /// `None` if the line does not show it, for want of content.
    pub fn of(line: &[u8], arguments: &'a Arguments) -> Result<Option<Self>, Failure> {
        if arguments.has_plain_lines() {
            return Ok(Some(Self { field: None, kind: "text", dim: 0 }));
        }
        if line.trim_ascii().is_empty() {
            return Ok(None);
        }
        let object: Map<String, Value> = api::parse(line).map_err(|error| match error {
            BadJson::Syntax(_) => format!("{error}. For lines of plain text, pass --lines"),
            BadJson::Wrong(_) => error.to_string(),
        })?;
        let field = arguments.field.as_deref().map_or_else(|| content_field(&object), Ok)?;
        let (kind, dim) = match object.get(field).ok_or_else(|| format!("has no {field}"))? {
            Value::Null => return Ok(None),
            Value::Array(values) if values.is_empty() => return Ok(None),
            Value::Array(values) => (array_kind(field, values, arguments)?, values.len()),
            Value::String(_) => ("text", 0),
            Value::Object(_) => ("fields", 0),
            _ => return Err(format!("{field}: must be a string, an array or an object").into()),
        };
        Ok(Some(Self { field: Some(field), kind, dim }))
    }

    pub fn settings(&self, arguments: &Arguments) -> Result<Settings, Failure> {
        let kind = self.kind;
        let mut spec =
            json!({"kind": kind, "metric": arguments.metric, "privacy": {"mode": "none"}});
        match kind {
            "vector" => spec["dim"] = self.dim.into(),
            _ => spec["threshold"] = arguments.threshold.into(),
        }
        match kind {
            "text" => spec["keep_text"] = false.into(),
            "fields" => spec["fields"] = (0..MOST_FIELDS).map(|at| at.to_string()).collect(),
            _ => {}
        }
        if arguments.shingle_size.is_some() || arguments.shingle_unit.is_some() {
            spec["shingle"] = json!({
                "size": arguments.shingle_size.unwrap_or(Shingle::default().size),
                "unit": arguments.shingle_unit.as_ref().map_or(json!(Shingle::default().unit), |it| json!(it)),
            });
        }
        Ok(serde_json::from_value::<SettingsSpec>(spec)?.try_into()?)
    }
}

fn content_field(object: &Map<String, Value>) -> Result<&'static str, String> {
    let mut present = CONTENT_FIELDS.into_iter().filter(|&name| object.contains_key(name));
    let problem = match (present.next(), present.next()) {
        (Some(only), None) => return Ok(only),
        (Some(one), Some(other)) => format!("both {one} and {other}"),
        (None, _) => format!("none of {}", CONTENT_FIELDS.join(", ")),
    };
    Err(format!("has {problem}. Name the one to compare with --field"))
}

fn array_kind<'a>(
    field: &'a str,
    values: &[Value],
    arguments: &'a Arguments,
) -> Result<&'a str, String> {
    match (arguments.kind.as_deref(), field) {
        (Some(kind), _) | (None, kind @ ("set" | "vector")) => Ok(kind),
        _ if values.iter().any(Value::is_string) => Ok("set"),
        _ if values.iter().any(Value::is_f64) => Ok("vector"),
        _ => Err(format!("{field}: could be a set or a vector. Say which with --kind")),
    }
}
