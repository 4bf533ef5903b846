//! Parses a request body, with errors that name the field and never quote a value.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::model::Invalid;

#[derive(Debug, thiserror::Error)]
pub enum BadJson {
    #[error("not JSON: {0}")]
    Syntax(String),
    #[error(transparent)]
    Wrong(Invalid),
}

pub fn parse<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, BadJson> {
    // Checking the whole body once is faster than checking each string in it.
    let text = simdutf8::basic::from_utf8(body).map_err(|_| BadJson::Syntax("not UTF-8".into()))?;
    parse_part(text).map_err(|invalid| match serde_json::from_str::<IgnoredAny>(text) {
        Ok(_) => BadJson::Wrong(invalid),
        Err(error) => BadJson::Syntax(error.to_string()),
    })
}

/// Parses a JSON object.
pub fn parse_part<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, Invalid> {
    // serde would fill a struct from an array, by position.
    if !text.trim_start().starts_with('{') {
        return Err(Invalid::new("", "must be an object"));
    }
    // Tracking the path costs time, so it is done only on a second pass, after a failure.
    serde_json::from_str(text).map_err(|_| explain::<T>(text))
}

fn explain<'a, T: Deserialize<'a>>(text: &'a str) -> Invalid {
    let reader = &mut serde_json::Deserializer::from_str(text);
    let Err(error) = serde_path_to_error::deserialize::<_, T>(reader) else {
        return Invalid::new("", "has more after the object");
    };
    let path =
        if error.path().iter().len() == 0 { String::new() } else { error.path().to_string() };
    let message = error.inner().to_string();
    let message = message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message);
    // serde quotes the offending value before it says what it expected.
    let expected = message.rsplit_once(", expected ").map(|(_, expected)| expected);

    if let Some(field) = message.strip_prefix("missing field `") {
        let missing = Invalid::new(field.trim_end_matches('`'), "is required");
        if path.is_empty() { missing } else { missing.within(path) }
    } else if message.starts_with("unknown field") {
        let known = expected.unwrap_or("none");
        Invalid::new(
            format!("{path:.256}"),
            format!("is not a field of this request; expected {known}"),
        )
    } else {
        let detail = match expected {
            Some(expected) if expected.starts_with("struct ") => "must be an object".into(),
            Some("a sequence") => "must be an array".into(),
            Some("f32" | "f64") => "must be a number".into(),
            Some("u32") => format!("must be a whole number from 0 to {}", u32::MAX),
            Some(expected) => format!("must be {expected}"),
            None if message == "expected value" => {
                "must be one of this field's string values".into()
            }
            None => message.into(),
        };
        Invalid::new(format!("{path:.256}"), detail)
    }
}
