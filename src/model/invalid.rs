use std::fmt::Display;

/// Input that is refused. The text says what to do, and never repeats content, ids or keys.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{field}{}{detail}", if field.is_empty() { "" } else { ": " })]
pub struct Invalid {
    /// Where the fault is, such as `items[17].vector[0]`. Empty for the input as a whole.
    pub field: String,
    pub detail: String,
}

impl Invalid {
    pub fn new(field: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { field: field.into(), detail: detail.into() }
    }

    /// Puts the field under `parent`.
    pub fn within(mut self, parent: impl Display) -> Self {
        let dot = if self.field.is_empty() { "" } else { "." };
        self.field = format!("{parent}{dot}{}", self.field);
        self
    }

    /// Puts the field under entry `index` of `list`.
    pub fn at(self, list: &str, index: usize) -> Self {
        self.within(format_args!("{list}[{index}]"))
    }

    /// Passes `value` through if it lies in `range`.
    pub fn unless_in<T: PartialOrd + Display>(
        field: &str,
        value: T,
        range: std::ops::RangeInclusive<T>,
    ) -> Result<T, Self> {
        if range.contains(&value) {
            return Ok(value);
        }
        Err(Self::new(field, format!("must be from {} to {}", range.start(), range.end())))
    }

    /// Passes `value` through if it is above 0 and at most `most`.
    pub fn unless_positive(field: &str, value: f64, most: f64) -> Result<f64, Self> {
        if value > 0.0 && value <= most {
            return Ok(value);
        }
        Err(Self::new(field, format!("must be above 0 and at most {most}")))
    }
}
