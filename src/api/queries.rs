//! Queries and their answers.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::content::{ContentFields, Fields, with_content_fields};
use super::filter::{self, FilterSpec};
use super::items::raw_payload;
use super::list::List;
use super::text::{Text, Token};
use crate::model::{Answer, Hit, Invalid, Measure, Query};

with_content_fields! {
    /// A search, with exactly one of `vector`, `vector_b64`, `set`, `text`, `fields`, `sketch`
    /// and `id`.
    #[schema(as = Query, examples(json!({"vector": [0.1, 0.9], "k": 5})))]
    pub struct QueryRequest<'a> {
        /// From `nearveil sketch`, for a collection that is sketched by the client.
        #[schema(value_type = Option<String>)]
        sketch: Option<Text<'a>>,
        /// A stored item to search with. It is left out of its own hits.
        #[schema(value_type = Option<String>)]
        id: Option<Token<'a>>,
        /// The most hits. Default 10, or 10,000 with `threshold`.
        #[schema(value_type = Option<u32>, minimum = 1, maximum = 10000)]
        k: Option<f64>,
        /// Keep scores at least this good. For `l2` that is distances at most this.
        threshold: Option<f64>,
        /// Vectors: the recall@k to aim for, above 0 and at most 1. Default 0.95.
        recall: Option<f64>,
        /// Compare with everything stored.
        exact: Option<bool>,
        #[schema(value_type = Option<FilterSpec>)]
        filter: Option<&'a RawValue>,
        /// Sets, text and fields. Default `jaccard`.
        measure: Option<Measure>,
        with_payload: Option<bool>,
    }
}

impl<'a> QueryRequest<'a> {
    pub fn into_query(mut self) -> Result<Query<'a>, Invalid> {
        let sketch = self.sketch.take();
        Ok(Query {
            subject: self.take_content(sketch).into_subject(self.id)?,
            k: self.k.map(super::count),
            threshold: self.threshold,
            recall: self.recall,
            exact: self.exact.unwrap_or(false),
            filter: filter::convert(self.filter)?,
            measure: self.measure,
            with_payload: self.with_payload.unwrap_or(false),
        })
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"queries": [{"vector": [0.1, 0.9], "k": 5}, {"id": "a"}]})))]
pub struct BatchRequest<'a> {
    /// Up to 10,000.
    #[serde(borrow)]
    #[schema(value_type = Vec<QueryRequest>)]
    queries: List<QueryRequest<'a>>,
}

impl<'a> BatchRequest<'a> {
    pub fn into_queries(self) -> Result<Vec<Query<'a>>, Invalid> {
        self.queries.each("queries", QueryRequest::into_query)
    }
}

/// An item that a query found.
#[derive(Serialize, ToSchema)]
#[schema(as = Hit)]
struct HitReply<'a> {
    id: &'a str,
    /// The cosine, dot product or set similarity, or for `l2` the Euclidean distance. A key
    /// without the scope `read` gets none.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    score: Option<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<BTreeMap<String, serde_json::Value>>)]
    payload: Option<&'a RawValue>,
}

/// The answer to one query.
#[derive(Serialize, ToSchema)]
pub struct QueryReply<'a> {
    /// Best first.
    hits: Vec<HitReply<'a>>,
    /// The scores come from sketches alone.
    estimated: bool,
    /// More items met the threshold than were returned.
    truncated: bool,
}

impl<'a> QueryReply<'a> {
    pub fn new(Answer { hits, estimated, truncated }: &'a Answer, with_scores: bool) -> Self {
        let hit = |Hit { id, score, payload }: &'a Hit| HitReply {
            id: id.as_str(),
            score: with_scores.then_some(*score),
            payload: payload.as_ref().map(raw_payload),
        };
        Self { hits: hits.iter().map(hit).collect(), estimated: *estimated, truncated: *truncated }
    }
}

#[derive(Serialize, ToSchema)]
pub struct BatchReply<'a> {
    /// In the order of the queries.
    results: Vec<QueryReply<'a>>,
}

impl<'a> BatchReply<'a> {
    pub fn new(answers: &'a [Answer], with_scores: bool) -> Self {
        Self { results: answers.iter().map(|it| QueryReply::new(it, with_scores)).collect() }
    }
}
