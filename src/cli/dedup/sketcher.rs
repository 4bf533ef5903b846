//! From a line to its sketch.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::layout::MOST_FIELDS;
use crate::api::{self, Text, Token};
use crate::cli::Failure;
use crate::crypto::Key;
use crate::model::{Content, Id, Invalid, Kind, Metric, Record, Settings, Source};
use crate::privacy::{Guard, Release};

pub struct Sketcher<'a> {
    settings: &'a Settings,
    /// Plain lines have none.
    field: Option<&'a str>,
    pub guard: Guard,
}

impl<'a> Sketcher<'a> {
    pub fn new(settings: &'a Settings, field: Option<&'a str>) -> Result<Self, Invalid> {
        // No sketch leaves the process, and a fixed key gives the same answer on every run.
        let key = Key::from_bytes(&[0; 32]).expect("a key has 32 bytes");
        Ok(Self { guard: Guard::new(settings, &key)?, settings, field })
    }

    /// A line with nothing to compare has no release.
    pub fn sketch(&self, line: &[u8]) -> Result<Option<Release<'static>>, Failure> {
        let line = simdutf8::basic::from_utf8(line).map_err(|_| "not UTF-8")?;
        let content = match self.field {
            None => Some(Content::Text(line.into())),
            Some(_) if line.trim_ascii().is_empty() => None,
            Some(field) => self.parse(line, field)?,
        };
        let Some(content) = content else { return Ok(None) };
        let is_vector = matches!(content, Content::Vector(_));
        match self.guard.release(Record { id: Id::new("line")?, content, payload: None }) {
            Err(invalid) if is_vector => Err(invalid.into()),
            // The other kinds, as `parse` gives them, are refused only for having no element.
            release => Ok(release.ok()),
        }
    }

    fn parse<'l>(&self, line: &'l str, field: &str) -> Result<Option<Content<'l>>, Failure> {
        let blame = |expected: &str| -> Failure {
            match api::parse::<BTreeMap<String, IgnoredAny>>(line.as_bytes()) {
                Err(error) => error.into(),
                Ok(object) if !object.contains_key(field) => format!("has no {field}").into(),
                Ok(_) => format!("{field}: must be {expected}").into(),
            }
        };
        Ok(match self.settings.kind() {
            Kind::Vector { metric, .. } => {
                let values =
                    pick::<Vec<f32>>(line, field).ok_or_else(|| blame("an array of numbers"))?;
                let is_void = |values: &[f32]| match metric {
                    Metric::Cosine => values.iter().all(|&value| value == 0.0),
                    _ => values.is_empty(),
                };
                values.filter(|it| !is_void(it)).map(|it| Content::Vector(it.into()))
            }
            Kind::Set(set) => match &set.source {
                Source::Text(_) => {
                    let text =
                        pick_text(line, field).ok_or_else(|| blame("a string of valid Unicode"))?;
                    text.map(|it| Content::Text(it.0))
                }
                Source::Set => {
                    let set = (pick::<Vec<Token>>(line, field))
                        .ok_or_else(|| blame("an array of strings or integers"))?;
                    set.map(|it| Content::Set(it.into_iter().map(|it| it.0).collect()))
                }
                Source::Fields(numbers) => {
                    let fields = (pick::<BTreeMap<String, Option<Token>>>(line, field))
                        .filter(|it| it.as_ref().is_none_or(|it| it.len() <= MOST_FIELDS))
                        .ok_or_else(|| {
                            blame(&format!("an object of up to {MOST_FIELDS} strings or integers"))
                        })?;
                    let values = fields.into_iter().flat_map(BTreeMap::into_values).flatten();
                    let named = numbers.iter().zip(values).map(|(a, b)| (a.clone().into(), b.0));
                    Some(Content::Fields(named.collect()))
                }
            },
        })
    }
}

/// The value of one field of a JSON object. `None` for a bad line: a parser's own error could
/// quote it.
fn pick<'l, T: Deserialize<'l>>(line: &'l str, field: &str) -> Option<Option<T>> {
    let mut parser = serde_json::Deserializer::from_str(line);
    let picked = parser.deserialize_map(Picker(field, PhantomData)).ok()?;
    parser.end().ok().and(picked)
}

/// Unescaping is most of the work on text, and sonic-rs does it faster.
fn pick_text<'l>(line: &'l str, field: &str) -> Option<Option<Text<'l>>> {
    let mut parser = sonic_rs::Deserializer::from_str(line);
    let picked = parser.deserialize_map(Picker(field, PhantomData)).ok()?;
    parser.end().ok().and(picked)
}

struct Picker<'a, T>(&'a str, PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for Picker<'_, T> {
    type Value = Option<Option<T>>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut content = None;
        while let Some(Text(key)) = map.next_key()? {
            if key == self.0 {
                content = Some(map.next_value()?);
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(content)
    }
}
