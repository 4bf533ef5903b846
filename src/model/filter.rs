//! Conditions on payloads.

use std::collections::BTreeSet;
use std::ops::{Bound, RangeBounds};

use serde::{Deserialize, Serialize};

use super::{Invalid, Scalar, Settings, limits};

/// `F` names a field: by its dotted path, or, once bound to an index, by its column.
#[derive(Clone, Serialize, Deserialize)]
pub enum Filter<F = String> {
    /// Some value of the field meets the condition.
    Field(F, Condition),
    All(Vec<Filter<F>>),
    Any(Vec<Filter<F>>),
    Not(Box<Filter<F>>),
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Condition {
    Exists,
    OneOf(BTreeSet<Scalar>),
    /// Values of the same type as `from`, which is never unbounded.
    Range {
        from: Bound<Scalar>,
        to: Bound<Scalar>,
    },
}

impl Condition {
    /// `None` if there is no bound, or the bounds are of two types.
    pub fn range(from: Bound<Scalar>, to: Bound<Scalar>) -> Option<Self> {
        let from = match (limit(&from), limit(&to)) {
            (None, Some(to)) => Bound::Included(to.least_of_type()),
            (Some(low), to) if to.is_none_or(|to| to.same_type(low)) => from,
            _ => return None,
        };
        Some(Self::Range { from, to })
    }

    pub fn accepts(&self, value: &Scalar) -> bool {
        match self {
            Self::Exists => true,
            Self::OneOf(values) => values.contains(value),
            Self::Range { from, to } => {
                limit(from).is_some_and(|from| from.same_type(value))
                    && (from.as_ref(), to.as_ref()).contains(&value)
            }
        }
    }
}

fn limit(bound: &Bound<Scalar>) -> Option<&Scalar> {
    match bound {
        Bound::Included(value) | Bound::Excluded(value) => Some(value),
        Bound::Unbounded => None,
    }
}

impl<F> Filter<F> {
    /// The same filter with each field named another way, or `None` if one has no such name.
    pub fn bind<'a, G>(&'a self, name: &impl Fn(&'a F) -> Option<G>) -> Option<Filter<G>> {
        let each =
            |parts: &'a [Self]| parts.iter().map(|part| part.bind(name)).collect::<Option<_>>();
        Some(match self {
            Self::Field(field, condition) => Filter::Field(name(field)?, condition.clone()),
            Self::All(parts) => Filter::All(each(parts)?),
            Self::Any(parts) => Filter::Any(each(parts)?),
            Self::Not(part) => Filter::Not(Box::new(part.bind(name)?)),
        })
    }

    /// The field of each condition.
    pub fn fields(&self) -> Vec<&F> {
        match self {
            Self::Field(field, _) => vec![field],
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::fields).collect(),
            Self::Not(part) => part.fields(),
        }
    }

    fn depth(&self) -> usize {
        1 + match self {
            Self::Field(..) => 0,
            Self::All(parts) | Self::Any(parts) => parts.iter().map(Self::depth).max().unwrap_or(0),
            Self::Not(part) => part.depth(),
        }
    }
}

impl Filter {
    pub fn check(&self, settings: &Settings) -> Result<(), Invalid> {
        settings.check_has_payloads("filter")?;
        let fields = self.fields();
        let (most, what) = if self.depth() > limits::FILTER_DEPTH {
            (limits::FILTER_DEPTH, "levels")
        } else if fields.len() > limits::FILTER_CONDITIONS {
            (limits::FILTER_CONDITIONS, "conditions")
        } else if BTreeSet::from_iter(fields).len() > limits::FILTER_FIELDS {
            (limits::FILTER_FIELDS, "distinct fields")
        } else {
            return Ok(());
        };
        Err(Invalid::new("filter", format!("a filter has at most {most} {what}")))
    }
}
