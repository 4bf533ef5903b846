//! Filters on the wire.

use std::ops::Bound;

use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::json::parse_part;
use super::list::List;
use crate::model::{Condition, Filter, Invalid, Scalar, limits};

/// A condition on the payload: `field` with one operator (or a lower and an upper bound), or else
/// one of `all`, `any` and `not`. An array field matches if one of its elements does.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Filter, examples(json!({"field": "year", "gte": 2020})))]
pub struct FilterSpec {
    /// A path into the payload, such as `author.name`.
    field: Option<String>,
    /// A string, a number or a boolean.
    #[serde(default, deserialize_with = "never_absent")]
    eq: Option<Value>,
    #[serde(rename = "in", default, deserialize_with = "never_absent")]
    #[schema(value_type = Option<Vec<Value>>, nullable = false)]
    one_of: Option<List<Value>>,
    /// A number or a string, as are the other bounds.
    #[serde(default, deserialize_with = "never_absent")]
    gt: Option<Value>,
    #[serde(default, deserialize_with = "never_absent")]
    gte: Option<Value>,
    #[serde(default, deserialize_with = "never_absent")]
    lt: Option<Value>,
    #[serde(default, deserialize_with = "never_absent")]
    lte: Option<Value>,
    /// Whether the field is present and not null.
    #[serde(default, deserialize_with = "never_absent")]
    #[schema(nullable = false)]
    exists: Option<bool>,
    #[schema(no_recursion, value_type = Option<Vec<FilterSpec>>)]
    all: Option<List<FilterSpec>>,
    #[schema(no_recursion, value_type = Option<Vec<FilterSpec>>)]
    any: Option<List<FilterSpec>>,
    #[schema(no_recursion)]
    not: Option<Box<FilterSpec>>,
}

/// Taking a null operand for an absent one would widen a delete.
fn never_absent<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    json: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(json).map(Some)
}

/// Converts a request's `filter` field. Its size is checked before it is parsed.
pub fn convert(json: Option<&RawValue>) -> Result<Option<Filter>, Invalid> {
    let convert = |json: &RawValue| {
        if json.get().len() > limits::FILTER_BYTES {
            return Err(Invalid::new(
                "",
                format!("a filter is at most {} bytes", limits::FILTER_BYTES),
            ));
        }
        parse_part::<FilterSpec>(json.get())?.into_filter()
    };
    json.map(|json| convert(json).map_err(|error| error.within("filter"))).transpose()
}

impl FilterSpec {
    fn into_filter(self) -> Result<Filter, Invalid> {
        let Self { field, eq, one_of, gt, gte, lt, lte, exists, all, any, not } = self;
        let range = range(bound(("gt", gt), ("gte", gte))?, bound(("lt", lt), ("lte", lte))?)?;
        match (field, eq, one_of, range, exists, all, any, not) {
            (Some(path), ..) if !(1..=1024).contains(&path.len()) => {
                Err(Invalid::new("field", "must be a path of 1 to 1024 bytes"))
            }
            (Some(path), Some(value), None, None, None, None, None, None) => {
                let value = scalar(&value).map_err(|error| error.within("eq"))?;
                Ok(Filter::Field(path, Condition::OneOf([value].into())))
            }
            (Some(path), None, Some(values), None, None, None, None, None) => {
                let values = values.each("in", |value| scalar(&value))?;
                Ok(Filter::Field(path, Condition::OneOf(values.into_iter().collect())))
            }
            (Some(path), None, None, Some(range), None, None, None, None) => {
                Ok(Filter::Field(path, range))
            }
            (Some(path), None, None, None, Some(exists), None, None, None) => {
                let present = Filter::Field(path, Condition::Exists);
                Ok(if exists { present } else { Filter::Not(present.into()) })
            }
            (None, None, None, None, None, Some(parts), None, None) => {
                parts_of("all", parts).map(Filter::All)
            }
            (None, None, None, None, None, None, Some(parts), None) => {
                parts_of("any", parts).map(Filter::Any)
            }
            (None, None, None, None, None, None, None, Some(part)) => {
                Ok(Filter::Not(part.into_filter().map_err(|error| error.within("not"))?.into()))
            }
            _ => Err(Invalid::new(
                "",
                "give field with one of eq, in, exists and a range (gt, gte, lt, lte), or else \
                 just one of all, any and not",
            )),
        }
    }
}

/// An empty `all` would match everything, which a delete must never do by accident.
fn parts_of(field: &str, parts: List<FilterSpec>) -> Result<Vec<Filter>, Invalid> {
    if parts.is_empty() {
        return Err(Invalid::new(field, "must hold at least one filter"));
    }
    parts.each(field, FilterSpec::into_filter)
}

fn scalar(value: &Value) -> Result<Scalar, Invalid> {
    Scalar::from_json(value).ok_or_else(|| {
        Invalid::new(
            "",
            "must be a string, a number or a boolean; to match null, use exists: false",
        )
    })
}

type Operand = (&'static str, Option<Value>);

fn bound(excluding: Operand, including: Operand) -> Result<Bound<Scalar>, Invalid> {
    let limit = |field, value: Value| match Scalar::from_json(&value) {
        Some(limit @ (Scalar::Number(_) | Scalar::Text(_))) => Ok(limit),
        _ => Err(Invalid::new(field, "must be a number or a string")),
    };
    match (excluding, including) {
        ((_, None), (_, None)) => Ok(Bound::Unbounded),
        ((field, Some(value)), (_, None)) => limit(field, value).map(Bound::Excluded),
        ((_, None), (field, Some(value))) => limit(field, value).map(Bound::Included),
        ((first, _), (second, _)) => Err(Invalid::new(second, format!("cannot go with {first}"))),
    }
}

fn range(from: Bound<Scalar>, to: Bound<Scalar>) -> Result<Option<Condition>, Invalid> {
    if let (Bound::Unbounded, Bound::Unbounded) = (&from, &to) {
        return Ok(None);
    }
    let mixed = || Invalid::new("", "a range's bounds must be both numbers or both strings");
    Condition::range(from, to).map(Some).ok_or_else(mixed)
}
