use super::CollectionPath;
use crate::api::{self, ExplainReply, ExplainRequest};
use crate::server::body::Body;
use crate::server::extract::Named;
use crate::server::reply::{Reply, large_json};
use crate::server::work::blocking;

/// Show why two records match
///
/// Lists the shingles or elements of each, and those that they share. Nothing is stored.
#[utoipa::path(post, path = "/v1/collections/{collection}/explain", tag = "search",
    operation_id = "explain", params(CollectionPath), request_body = ExplainRequest,
    responses((status = 200, description = "The elements and scores.", body = ExplainReply)))]
pub async fn explain(Named(collection): Named, Body(body): Body) -> Reply {
    blocking(move || {
        let (a, b) = api::parse::<ExplainRequest>(&body)?.into_subjects()?;
        large_json(&ExplainReply::from(collection.explain(a, b)?))
    })
    .await
}
