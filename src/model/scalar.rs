use std::cmp::Ordering;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One value of a payload field, in the order that filters compare by. It has no `Debug`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Scalar {
    /// An object or an empty array: it exists, and equals nothing.
    Opaque,
    Bool(bool),
    Number(Number),
    Text(CompactString),
}

impl Scalar {
    /// `None` for anything but a boolean, a number or a string.
    pub fn from_json(value: &Value) -> Option<Self> {
        match value {
            Value::Bool(flag) => Some(Self::Bool(*flag)),
            Value::String(text) => Some(Self::Text(text.as_str().into())),
            Value::Number(number) => {
                // Adding zero turns -0 into 0.
                let nearest = number.as_f64()? + 0.0;
                let excess = number.as_i128().map_or(0, |whole| whole - nearest as i128) as i16;
                Some(Self::Number(Number { nearest, excess }))
            }
            Value::Null | Value::Array(_) | Value::Object(_) => None,
        }
    }

    /// The least value of the same type.
    pub(super) fn least_of_type(&self) -> Self {
        match self {
            Self::Opaque => Self::Opaque,
            Self::Bool(_) => Self::Bool(false),
            Self::Number(_) => Self::Number(Number { nearest: f64::NEG_INFINITY, excess: 0 }),
            Self::Text(_) => Self::Text("".into()),
        }
    }

    pub(super) fn same_type(&self, other: &Self) -> bool {
        std::mem::discriminant(self) == std::mem::discriminant(other)
    }
}

/// A float, plus what rounding took from a 64-bit integer: so 2 equals 2.0, and large integers
/// that share a float stay apart.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Number {
    nearest: f64,
    excess: i16,
}

impl Eq for Number {}

impl Ord for Number {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nearest.total_cmp(&other.nearest).then(self.excess.cmp(&other.excess))
    }
}

impl PartialOrd for Number {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
