//! Requests to deduplicate, link and cluster.

use serde::Deserialize;
use utoipa::ToSchema;

use crate::engine::Dedup;
use crate::matching::{Cut, Grouping, Linkage, Preference};
use crate::model::Invalid;

/// Which of several duplicates stays. Among equals, the first does.
#[derive(Clone, Copy, Default, serde::Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum KeepRule {
    /// The one stored first.
    #[default]
    First,
    /// The one with the most elements.
    Largest,
    /// The one with the highest value in `keep_field`.
    FieldMax,
    /// The one with the lowest.
    FieldMin,
}

impl KeepRule {
    pub fn with_field(self, field: Option<String>) -> Result<Preference, Invalid> {
        let detail = match (self, field) {
            (Self::First, None) => return Ok(Preference::First),
            (Self::Largest, None) => return Ok(Preference::Largest),
            (Self::FieldMax, Some(field)) => return Ok(Preference::FieldMax(field)),
            (Self::FieldMin, Some(field)) => return Ok(Preference::FieldMin(field)),
            (_, None) => "is required to keep by a field",
            (_, Some(_)) => "applies only where keep is field_max or field_min",
        };
        Err(Invalid::new("keep_field", detail))
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"threshold": 0.8})))]
pub struct DedupRequest {
    /// A pair with this score or better is a duplicate. Default: the collection's, if it has one.
    threshold: Option<f64>,
    /// Default `first`.
    keep: Option<KeepRule>,
    /// A payload field, such as `meta.date`.
    keep_field: Option<String>,
    /// Default `kept`.
    grouping: Option<Grouping>,
    /// Delete the duplicates. By default they are only listed.
    apply: Option<bool>,
}

impl DedupRequest {
    pub fn into_dedup(self) -> Result<Dedup, Invalid> {
        Ok(Dedup {
            threshold: self.threshold,
            keep: self.keep.unwrap_or_default().with_field(self.keep_field)?,
            grouping: self.grouping.unwrap_or_default(),
            apply: self.apply.unwrap_or(false),
        })
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"with": "patients", "threshold": 0.5})))]
pub struct LinkRequest {
    /// The other collection.
    pub with: String,
    /// A pair needs this score or better. Default: the collection's, if it has one.
    pub threshold: Option<f64>,
    /// Take the best pairs first, and no item twice. Default true; false gives every pair.
    pub one_to_one: Option<bool>,
}

/// With exactly one of `clusters` and `threshold`.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"clusters": 8})))]
pub struct ClusterRequest {
    /// Default `average`.
    linkage: Option<Linkage>,
    /// Merge until there are this many.
    #[schema(value_type = Option<u32>, minimum = 1)]
    clusters: Option<f64>,
    /// Merge while clusters score this or better.
    threshold: Option<f64>,
}

impl ClusterRequest {
    pub fn into_parts(self) -> Result<(Linkage, Cut), Invalid> {
        let cut = match (self.clusters, self.threshold) {
            (Some(clusters), None) => Cut::Clusters(super::count(clusters)),
            (None, Some(threshold)) => Cut::Threshold(threshold),
            _ => {
                return Err(Invalid::new("clusters", "give exactly one of clusters and threshold"));
            }
        };
        Ok((self.linkage.unwrap_or_default(), cut))
    }
}
