//! Strings on the wire.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;

/// A string that is borrowed unless it has escapes. A bare `Option<Cow<str>>` would always copy.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// An id, a set's element or a field's value: a string, or an integer taken as its exact spelling.
pub struct Token<'a>(pub Cow<'a, str>);

impl<'de: 'a, 'a> Deserialize<'de> for Token<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = <&RawValue>::deserialize(deserializer)?.get();
        if json.strip_prefix('-').unwrap_or(json).bytes().all(|byte| byte.is_ascii_digit()) {
            return Ok(Self(json.into()));
        }
        match serde_json::from_str(json) {
            Ok(Text(text)) => Ok(Self(text)),
            Err(_) => Err(de::Error::custom("must be a string of valid Unicode, or an integer")),
        }
    }
}
