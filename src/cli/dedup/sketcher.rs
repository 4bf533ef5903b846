//! From a line to its sketch.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::layout::MOST_FIELDS;
use crate::api::{self, Text, Token};
use crate::cli::Failure;
use crate::crypto::Key;
use crate::model::{Content, Id, Invalid, Kind, Metric, Record, Scalar, Settings, Source};
use crate::privacy::{Guard, Release};

pub struct Sketcher<'a> {
    settings: &'a Settings,
    /// Plain lines have none.
    field: Option<&'a str>,
    pub guard: Guard,
    keep_field: Option<&'a str>,
}

/// Something from a line, and the line's value of `--keep-field`.
type Ranked<T> = (Option<T>, Option<Scalar>);

impl<'a> Sketcher<'a> {
    pub fn new(
        settings: &'a Settings,
        field: Option<&'a str>,
        keep_field: Option<&'a str>,
    ) -> Result<Self, Invalid> {
        // No sketch leaves the process, and a fixed key gives the same answer on every run.
        let key = Key::from_bytes(&[0; 32]).expect("a key has 32 bytes");
        Ok(Self { guard: Guard::new(settings, &key)?, settings, field, keep_field })
    }

    /// A line with nothing to compare has no release.
    pub fn sketch(&self, line: &[u8]) -> Result<Ranked<Release<'static>>, Failure> {
        let line = simdutf8::basic::from_utf8(line).map_err(|_| "not UTF-8")?;
        let (content, rank) = match self.field {
            None => (Some(Content::Text(line.into())), None),
            Some(_) if line.trim_ascii().is_empty() => (None, None),
            Some(field) => self.parse(line, field)?,
        };
        let Some(content) = content else { return Ok((None, None)) };
        let is_vector = matches!(content, Content::Vector(_));
        match self.guard.release(Record { id: Id::new("line")?, content, payload: None }) {
            Err(invalid) if is_vector => Err(invalid.into()),
            // The other kinds, as `parse` gives them, are refused only for having no element.
            release => Ok((release.ok(), rank)),
        }
    }

    fn parse<'l>(&self, line: &'l str, field: &str) -> Result<Ranked<Content<'l>>, Failure> {
        let blame = |expected: &str| -> Failure {
            match api::parse::<BTreeMap<String, IgnoredAny>>(line.as_bytes()) {
                Err(error) => error.into(),
                Ok(object) if !object.contains_key(field) => format!("has no {field}").into(),
                Ok(_) => format!("{field}: must be {expected}").into(),
            }
        };
        let names = Names { content: field, rank: self.keep_field };
        Ok(match self.settings.kind() {
            Kind::Vector { metric, .. } => {
                let (values, rank) =
                    names.pick::<Vec<f32>>(line).ok_or_else(|| blame("an array of numbers"))?;
                let is_void = |values: &[f32]| match metric {
                    Metric::Cosine => values.iter().all(|&value| value == 0.0),
                    _ => values.is_empty(),
                };
                (values.filter(|it| !is_void(it)).map(|it| Content::Vector(it.into())), rank)
            }
            Kind::Set(set) => match &set.source {
                Source::Text(_) => {
                    let (text, rank) =
                        names.pick_text(line).ok_or_else(|| blame("a string of valid Unicode"))?;
                    (text.map(|it| Content::Text(it.0)), rank)
                }
                Source::Set => {
                    let (set, rank) = (names.pick::<Vec<Token>>(line))
                        .ok_or_else(|| blame("an array of strings or integers"))?;
                    (set.map(|it| Content::Set(it.into_iter().map(|it| it.0).collect())), rank)
                }
                Source::Fields(numbers) => {
                    let (fields, rank) = (names.pick::<BTreeMap<String, Option<Token>>>(line))
                        .filter(|(it, _)| it.as_ref().is_none_or(|it| it.len() <= MOST_FIELDS))
                        .ok_or_else(|| {
                            blame(&format!("an object of up to {MOST_FIELDS} strings or integers"))
                        })?;
                    let values = fields.into_iter().flat_map(BTreeMap::into_values).flatten();
                    let named = numbers.iter().zip(values).map(|(a, b)| (a.clone().into(), b.0));
                    (Some(Content::Fields(named.collect())), rank)
                }
            },
        })
    }
}

/// The two entries that are wanted of a JSON object.
#[derive(Clone, Copy)]
struct Names<'a> {
    content: &'a str,
    rank: Option<&'a str>,
}

impl Names<'_> {
    /// `None` for a bad line. A parser's own error could quote it.
    fn pick<'l, T: Deserialize<'l>>(self, line: &'l str) -> Option<Ranked<T>> {
        let mut parser = serde_json::Deserializer::from_str(line);
        let picked = parser.deserialize_map(Picker(self, PhantomData)).ok()?;
        parser.end().ok().and(picked)
    }

    /// Unescaping is most of the work on text, and sonic-rs does it faster.
    fn pick_text(self, line: &str) -> Option<Ranked<Text<'_>>> {
        let mut parser = sonic_rs::Deserializer::from_str(line);
        let picked = parser.deserialize_map(Picker(self, PhantomData)).ok()?;
        parser.end().ok().and(picked)
    }

    /// If the rank lies at or under `key`: the rest of its dotted path, each part after a dot.
    fn path_to_rank(&self, key: &str) -> Option<&str> {
        self.rank?.strip_prefix(key).filter(|rest| rest.is_empty() || rest.starts_with('.'))
    }
}

struct Picker<'a, T>(Names<'a>, PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for Picker<'_, T> {
    type Value = Option<Ranked<T>>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let (mut content, mut rank) = (None, None);
        while let Some(Text(key)) = map.next_key()? {
            if key == self.0.content {
                content = Some(map.next_value()?);
            } else if let Some(path) = self.0.path_to_rank(&key) {
                let value: Value = map.next_value()?;
                let inner = path.split('.').skip(1).try_fold(&value, |value, name| value.get(name));
                rank = inner.and_then(Scalar::from_json).or(rank);
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(content.map(|content| (content, rank)))
    }
}
