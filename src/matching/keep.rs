//! Which of several duplicates stays.

use std::cmp::Reverse;

use super::Corpus;
use crate::index::FieldValues;
use crate::model::{Invalid, Keep, Payload, Scalar, Settings};

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Preference {
    #[default]
    First,
    /// With the most elements.
    Largest,
    /// With the highest value of a payload field.
    FieldMax(String),
    FieldMin(String),
}

impl Preference {
    pub fn check(&self, settings: &Settings) -> Result<(), Invalid> {
        match self {
            Self::FieldMax(_) | Self::FieldMin(_) => settings.check_has_payloads("keep_field"),
            Self::Largest if settings.spec().keep != Some(Keep::Exact) => Err(Invalid::new(
                "keep",
                "\"largest\" counts elements, which vectors and bare sketches do not have",
            )),
            Self::First | Self::Largest => Ok(()),
        }
    }
}

/// Collects what a preference compares records by.
pub struct Ranking {
    preference: Preference,
    values: Vec<Option<Scalar>>,
}

impl Ranking {
    pub fn new(preference: Preference) -> Self {
        Self { preference, values: Vec::new() }
    }

    /// Takes the next record's payload.
    pub fn push(&mut self, payload: Option<&Payload>) {
        let (Preference::FieldMax(path) | Preference::FieldMin(path)) = &self.preference else {
            return;
        };
        let values = FieldValues::extract(payload, [path.as_str()].into_iter()).flatten();
        let values = values.filter(|value| *value != Scalar::Opaque);
        let is_max = matches!(self.preference, Preference::FieldMax(_));
        self.values.push(if is_max { values.max() } else { values.min() });
    }

    /// Puts the records most worth keeping first, and those without the field last. Equals keep
    /// their order.
    pub fn sort(&self, corpus: &Corpus, order: &mut [u32]) -> Result<(), Invalid> {
        if !self.values.is_empty() && self.values.iter().all(Option::is_none) {
            return Err(Invalid::new("keep_field", "no item has a value in that field"));
        }
        let value = |record: &u32| self.values[*record as usize].as_ref();
        match self.preference {
            Preference::First => {}
            Preference::Largest => order.sort_by_key(|&it| Reverse(corpus.size(it as usize))),
            Preference::FieldMax(_) => order.sort_by_key(|it| Reverse(value(it))),
            Preference::FieldMin(_) => order.sort_by_key(|it| (value(it).is_none(), value(it))),
        }
        Ok(())
    }
}
