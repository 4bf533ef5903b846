use super::CollectionPath;
use crate::api::{self, BatchReply, BatchRequest, QueryReply, QueryRequest};
use crate::engine::Collection;
use crate::model::{Query, Scope};
use crate::server::body::Body;
use crate::server::caller::Caller;
use crate::server::extract::Named;
use crate::server::problem::Problem;
use crate::server::reply::{Reply, large_json};
use crate::server::work::searching;

/// A larger body takes too long to parse on a thread that serves connections.
const INLINE_BODY_BYTES: usize = 128 << 10;

/// Find the items most like a query
#[utoipa::path(post, path = "/v1/collections/{collection}/query", tag = "search",
    operation_id = "query", params(CollectionPath), request_body = QueryRequest,
    responses((status = 200, description = "The hits.", body = QueryReply)))]
pub async fn query(Named(collection): Named, caller: Caller, Body(body): Body) -> Reply {
    let with_scores = caller.may(Scope::Read, collection.name().as_str());
    // Handing a query to another thread costs more than a quick one takes.
    if body.len() <= INLINE_BODY_BYTES
        && let Some(answer) = collection.query_if_quick(&parse(&body, &caller, &collection)?)
    {
        return large_json(&QueryReply::new(&answer?, with_scores));
    }
    searching(move |_| {
        let answer = collection.query(&parse(&body, &caller, &collection)?)?;
        large_json(&QueryReply::new(&answer, with_scores))
    })
    .await
}

fn parse<'a>(
    body: &'a [u8],
    caller: &Caller,
    collection: &Collection,
) -> Result<Query<'a>, Problem> {
    let query = api::parse::<QueryRequest>(body)?.into_query()?;
    caller.check_query(&query, collection.name().as_str(), None).and(Ok(query))
}

/// Run many queries in one request
#[utoipa::path(post, path = "/v1/collections/{collection}/query/batch", tag = "search",
    operation_id = "query_batch", params(CollectionPath), request_body = BatchRequest,
    responses((status = 200, description = "The hits of each.", body = BatchReply)))]
pub async fn query_batch(Named(collection): Named, caller: Caller, Body(body): Body) -> Reply {
    searching(move |pace| {
        let (queries, name) =
            (api::parse::<BatchRequest>(&body)?.into_queries()?, collection.name().as_str());
        for (at, query) in queries.iter().enumerate() {
            caller.check_query(query, name, Some(at))?;
        }
        caller.pay_for_batch(queries.len())?;
        let answers = collection.query_batch(&queries, pace)?;
        large_json(&BatchReply::new(&answers, caller.may(Scope::Read, name)))
    })
    .await
}
