use super::CollectionPath;
use crate::api::{self, BatchReply, BatchRequest, QueryReply, QueryRequest};
use crate::server::extract::{Body, Named, Reply, blocking, json};

/// A larger body takes too long to parse on a thread that serves connections.
const INLINE_BODY_BYTES: usize = 128 << 10;

/// Find the items most like a query
#[utoipa::path(post, path = "/v1/collections/{collection}/query", tag = "search",
    operation_id = "query", params(CollectionPath), request_body = QueryRequest,
    responses((status = 200, description = "The hits.", body = QueryReply)))]
pub async fn query(Named(collection): Named, Body(body): Body) -> Reply {
    // Handing a query to another thread costs more than a quick one takes.
    if body.len() <= INLINE_BODY_BYTES {
        let query = api::parse::<QueryRequest>(&body)?.into_query()?;
        if let Some(answer) = collection.query_if_quick(&query) {
            return json(&QueryReply::from(&answer?));
        }
    }
    blocking(move || {
        let query = api::parse::<QueryRequest>(&body)?.into_query()?;
        json(&QueryReply::from(&collection.query(&query)?))
    })
    .await
}

/// Run many queries in one request
#[utoipa::path(post, path = "/v1/collections/{collection}/query/batch", tag = "search",
    operation_id = "query_batch", params(CollectionPath), request_body = BatchRequest,
    responses((status = 200, description = "The hits of each.", body = BatchReply)))]
pub async fn query_batch(Named(collection): Named, Body(body): Body) -> Reply {
    blocking(move || {
        let queries = api::parse::<BatchRequest>(&body)?.into_queries()?;
        json(&BatchReply::from(&collection.query_batch(&queries)?[..]))
    })
    .await
}
