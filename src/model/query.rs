//! A question to a collection, and its answer.

use super::{Content, Filter, Id, Invalid, Kind, Payload, Settings, limits};

/// What the hits should resemble.
#[derive(Debug, Clone)]
pub enum Subject<'a> {
    Content(Content<'a>),
    /// A stored item, which is left out of its own hits.
    Item(Id),
}

/// How two sets are compared.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, serde::Serialize, serde::Deserialize, utoipa::ToSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    #[default]
    Jaccard,
    /// The share of the query found in the item.
    Containment,
}

#[derive(Clone)]
pub struct Query<'a> {
    pub subject: Subject<'a>,
    /// The most hits: 10 by default, or the limit when there is a threshold.
    pub k: Option<usize>,
    /// Keep scores at least this good.
    pub threshold: Option<f64>,
    /// Vectors: the recall@k to aim for, 0.95 by default.
    pub recall: Option<f64>,
    /// Compare with everything stored.
    pub exact: bool,
    pub filter: Option<Filter>,
    pub measure: Option<Measure>,
    pub with_payload: bool,
}

impl<'a> Query<'a> {
    pub fn new(subject: Subject<'a>) -> Self {
        Self {
            subject,
            k: None,
            threshold: None,
            recall: None,
            exact: false,
            filter: None,
            measure: None,
            with_payload: false,
        }
    }

    /// The ten items most like `content`.
    pub fn like(content: Content<'a>) -> Self {
        Self::new(Subject::Content(content))
    }

    pub fn most_hits(&self) -> usize {
        self.k.unwrap_or(if self.threshold.is_some() { limits::K } else { 10 })
    }

    pub fn wanted_recall(&self) -> f64 {
        self.recall.unwrap_or(0.95)
    }

    /// Refuses a parameter that is out of range, or that this collection cannot honour.
    pub fn check(&self, settings: &Settings) -> Result<(), Invalid> {
        Invalid::unless_in("k", self.most_hits(), 1..=limits::K)?;
        Invalid::unless_positive("recall", self.wanted_recall(), 1.0)?;
        self.threshold.map_or(Ok(()), |it| settings.check_threshold(it))?;
        let is_vector = matches!(settings.kind(), Kind::Vector { .. });
        if self.recall.is_some() && !is_vector {
            return Err(Invalid::new("recall", "applies to vectors only; leave it out"));
        }
        if self.measure.is_some() && is_vector {
            return Err(Invalid::new("measure", "does not apply to vectors; leave it out"));
        }
        if self.measure == Some(Measure::Containment) && settings.scores_are_estimates() {
            let detail =
                "containment needs the elements, which only a collection with keep \"exact\" has";
            return Err(Invalid::new("measure", detail));
        }
        if matches!(self.subject, Subject::Item(_)) && settings.spec().privacy.tolerance.is_some() {
            let detail =
                "this mechanism's sketches are too noisy to compare with each other; send content";
            return Err(Invalid::new("id", detail));
        }
        self.filter.as_ref().map_or(Ok(()), |filter| filter.check(settings))
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Hit {
    pub id: Id,
    /// The cosine, dot product or set similarity, or for `l2` the distance.
    pub score: f32,
    pub payload: Option<Payload>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Answer {
    /// Best first.
    pub hits: Vec<Hit>,
    /// The scores come from sketches alone.
    pub estimated: bool,
    /// More items met the threshold than were returned.
    pub truncated: bool,
}
