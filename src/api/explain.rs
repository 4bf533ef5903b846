//! A request to show why two records match, and its answer.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::content::{ContentFields, Fields, with_content_fields};
use super::text::{Text, Token};
use crate::engine::{Explanation, Listing};
use crate::model::{Invalid, Subject};

with_content_fields! {
    /// Exactly one of `vector`, `vector_b64`, `set`, `text`, `fields` and `id`.
    struct ExplainSide<'a> {
        /// Always refused: a sketch has no elements to show.
        #[schema(value_type = Option<String>)]
        sketch: Option<Text<'a>>,
        /// A stored item, in a collection that keeps content.
        #[schema(value_type = Option<String>)]
        id: Option<Token<'a>>,
    }
}

impl<'a> ExplainSide<'a> {
    fn into_subject(mut self, side: &str) -> Result<Subject<'a>, Invalid> {
        let sketch = self.sketch.take();
        self.take_content(sketch).into_subject(self.id).map_err(|error| error.within(side))
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"a": {"text": "The cat sat on the mat"}, "b": {"id": "17"}})))]
pub struct ExplainRequest<'a> {
    #[serde(borrow)]
    a: ExplainSide<'a>,
    /// Required for vectors.
    b: Option<ExplainSide<'a>>,
}

impl<'a> ExplainRequest<'a> {
    pub fn into_subjects(self) -> Result<(Subject<'a>, Option<Subject<'a>>), Invalid> {
        Ok((self.a.into_subject("a")?, self.b.map(|b| b.into_subject("b")).transpose()?))
    }
}

/// Distinct elements, as normalised text, in the order of their first appearance.
#[derive(Serialize, ToSchema)]
struct ElementList {
    count: usize,
    /// The first 1,000.
    elements: Vec<String>,
}

/// Vectors get only `score`, and one record alone gets only `a`.
#[derive(Default, Serialize, ToSchema)]
pub struct ExplainReply {
    /// The cosine, the dot product, or for `l2` the Euclidean distance.
    #[serde(skip_serializing_if = "Option::is_none")]
    score: Option<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    jaccard: Option<f32>,
    /// The share of `a` found in `b`.
    #[serde(skip_serializing_if = "Option::is_none")]
    containment_a_in_b: Option<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    containment_b_in_a: Option<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    a: Option<ElementList>,
    #[serde(skip_serializing_if = "Option::is_none")]
    b: Option<ElementList>,
    #[serde(skip_serializing_if = "Option::is_none")]
    shared: Option<ElementList>,
    #[serde(skip_serializing_if = "Option::is_none")]
    only_a: Option<ElementList>,
    #[serde(skip_serializing_if = "Option::is_none")]
    only_b: Option<ElementList>,
}

impl From<Explanation> for ExplainReply {
    fn from(explanation: Explanation) -> Self {
        let list = |Listing { count, elements }| Some(ElementList { count, elements });
        match explanation {
            Explanation::Score(score) => Self { score: Some(score), ..Self::default() },
            Explanation::One(a) => Self { a: list(a), ..Self::default() },
            Explanation::Two(overlap) => {
                let [containment_a_in_b, containment_b_in_a] = overlap.containments().map(Some);
                Self {
                    score: None,
                    jaccard: Some(overlap.jaccard()),
                    containment_a_in_b,
                    containment_b_in_a,
                    a: list(overlap.a),
                    b: list(overlap.b),
                    shared: list(overlap.shared),
                    only_a: list(overlap.only_a),
                    only_b: list(overlap.only_b),
                }
            }
        }
    }
}
