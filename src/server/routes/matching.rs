use super::CollectionPath;
use super::jobs::accepted;
use crate::api::{self, ClusterRequest, DedupRequest, LinkRequest};
use crate::engine::Job;
use crate::model::Scope;
use crate::server::body::Body;
use crate::server::caller::Caller;
use crate::server::extract::{Loaded, Named, OwnerKey};
use crate::server::reply::Reply;
use crate::server::work::blocking;

/// Find the duplicates in a collection
///
/// A dry run, unless `apply` is set. The job's result is a `DedupResult`, with a `DedupRow` for each
/// item to drop.
#[utoipa::path(post, path = "/v1/collections/{collection}/dedup", tag = "matching",
    operation_id = "start_dedup", params(CollectionPath), request_body = DedupRequest,
    responses((status = 202, description = "Started.", body = Job)))]
pub async fn dedup(
    Loaded(engine): Loaded,
    caller: Caller,
    Named(collection): Named,
    Body(body): Body,
) -> Reply {
    blocking(move || {
        let dedup = api::parse::<DedupRequest>(&body)?.into_dedup()?;
        if dedup.apply {
            caller.require(Scope::Write, collection.name().as_str(), "apply")?;
        }
        accepted(&engine.start_dedup(caller.key_id(), collection, dedup)?)
    })
    .await
}

/// Pair the items of two collections
///
/// The job's result is a `LinkResult`, with a `LinkRow` for each pair, best first. If the two
/// collections' sketches cannot be compared, the reply is 409.
#[utoipa::path(post, path = "/v1/collections/{collection}/link", tag = "matching",
    operation_id = "start_link", params(CollectionPath), request_body = LinkRequest,
    responses((status = 202, description = "Started.", body = Job)))]
pub async fn link(
    Loaded(engine): Loaded,
    caller: Caller,
    Named(collection): Named,
    OwnerKey(key): OwnerKey,
    Body(body): Body,
) -> Reply {
    blocking(move || {
        let LinkRequest { with, threshold, one_to_one } = api::parse(&body)?;
        caller.require(Scope::Read, &with, "with")?;
        let both = [collection, engine.unlock(&with, key.as_ref())?];
        accepted(&engine.start_link(
            caller.key_id(),
            both,
            threshold,
            one_to_one.unwrap_or(true),
        )?)
    })
    .await
}

/// Cluster a collection's items
///
/// Hierarchical agglomerative clustering. The job's result is a `ClusterResult`, with a
/// `ClusterRow` for each item.
#[utoipa::path(post, path = "/v1/collections/{collection}/cluster", tag = "matching",
    operation_id = "start_clustering", params(CollectionPath), request_body = ClusterRequest,
    responses((status = 202, description = "Started.", body = Job)))]
pub async fn cluster(
    Loaded(engine): Loaded,
    caller: Caller,
    Named(collection): Named,
    Body(body): Body,
) -> Reply {
    blocking(move || {
        let (linkage, cut) = api::parse::<ClusterRequest>(&body)?.into_parts()?;
        accepted(&engine.start_clustering(caller.key_id(), collection, linkage, cut)?)
    })
    .await
}
