use serde_json::value::RawValue;
use utoipa::IntoParams;

use super::CollectionPath;
use crate::api::{
    self, DeleteReply, DeleteRequest, Deletion, GetRequest, ItemList, ItemReply, ScrollReply,
    ScrollRequest, UpsertReply, UpsertRequest,
};
use crate::engine::{Error, Written};
use crate::model::{Id, Invalid, Payload, Scope};
use crate::server::body::Body;
use crate::server::caller::Caller;
use crate::server::extract::{Named, Segment};
use crate::server::reply::{Reply, json, large_json};
use crate::server::work::blocking;

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
#[expect(dead_code, reason = "it only describes the path")]
struct ItemPath {
    /// The item's id, percent-encoded.
    id: String,
}

fn path_id(Segment(id): Segment<1>) -> Result<Id, Invalid> {
    Id::new(&id).map_err(|error| error.within("id"))
}

/// Insert or replace items
///
/// The batch is all or nothing, and is durable and searchable once answered.
#[utoipa::path(post, path = "/v1/collections/{collection}/items", tag = "items",
    operation_id = "upsert_items", params(CollectionPath), request_body = UpsertRequest,
    responses((status = 200, description = "Stored.", body = UpsertReply)))]
pub async fn upsert(Named(collection): Named, caller: Caller, Body(body): Body) -> Reply {
    blocking(move || {
        let request = api::parse::<UpsertRequest>(&body)?;
        let (threshold, (records, if_exists)) = (request.unless_similar, request.into_records()?);
        json(&match threshold {
            Some(threshold) => {
                caller.require(Scope::Read, collection.name().as_str(), "unless_similar")?;
                UpsertReply::from(collection.upsert_unless_similar(records, if_exists, threshold)?)
            }
            None => collection.upsert(records, if_exists)?.into(),
        })
    })
    .await
}

/// Read one item
#[utoipa::path(get, path = "/v1/collections/{collection}/items/{id}", tag = "items",
    operation_id = "get_item", params(CollectionPath, ItemPath),
    responses((status = 200, description = "The item.", body = ItemReply)))]
pub async fn get_one(Named(collection): Named, id: Segment<1>) -> Reply {
    blocking(move || {
        let items = collection.get(&[path_id(id)?])?;
        large_json(&ItemReply::from(items.first().ok_or(Error::NoSuchItem)?))
    })
    .await
}

/// Delete one item
#[utoipa::path(delete, path = "/v1/collections/{collection}/items/{id}", tag = "items",
    operation_id = "delete_item", params(CollectionPath, ItemPath),
    responses((status = 200, description = "Deleted.", body = DeleteReply)))]
pub async fn delete_one(Named(collection): Named, id: Segment<1>) -> Reply {
    blocking(move || match collection.delete(vec![path_id(id)?])? {
        0 => Err(Error::NoSuchItem.into()),
        deleted => json(&DeleteReply { deleted }),
    })
    .await
}

/// Replace one item's payload
///
/// Nothing else changes, and in noise mode no release is spent.
#[utoipa::path(put, path = "/v1/collections/{collection}/items/{id}/payload", tag = "items",
    operation_id = "set_payload", params(CollectionPath, ItemPath),
    request_body = BTreeMap<String, serde_json::Value>,
    responses((status = 200, description = "Replaced.", body = UpsertReply)))]
pub async fn set_payload(Named(collection): Named, id: Segment<1>, Body(body): Body) -> Reply {
    blocking(move || {
        let payload = Payload::new(api::parse::<&RawValue>(&body)?.get());
        collection.set_payload(&path_id(id)?, payload.map_err(|error| error.within("payload"))?)?;
        json(&UpsertReply::from(Written { replaced: 1, ..Written::default() }))
    })
    .await
}

/// Read items by id
#[utoipa::path(post, path = "/v1/collections/{collection}/get", tag = "items",
    operation_id = "get_items", params(CollectionPath), request_body = GetRequest,
    responses((status = 200, description = "Those that exist, in the order asked.", body = ItemList)))]
pub async fn get_many(Named(collection): Named, Body(body): Body) -> Reply {
    blocking(move || {
        let items = collection.get(&api::parse::<GetRequest>(&body)?.into_ids()?)?;
        large_json(&ItemList::from(&items[..]))
    })
    .await
}

/// Delete items by id or by filter
#[utoipa::path(post, path = "/v1/collections/{collection}/delete", tag = "items",
    operation_id = "delete_items", params(CollectionPath), request_body = DeleteRequest,
    responses((status = 200, description = "How many were deleted.", body = DeleteReply)))]
pub async fn delete_many(Named(collection): Named, caller: Caller, Body(body): Body) -> Reply {
    blocking(move || {
        let deleted = match api::parse::<DeleteRequest>(&body)?.into_deletion()? {
            Deletion::Ids(ids) => collection.delete(ids)?,
            Deletion::Matching(filter) => {
                caller.require(Scope::Read, collection.name().as_str(), "filter")?;
                collection.delete_matching(&filter)?
            }
        };
        json(&DeleteReply { deleted })
    })
    .await
}

/// Read items a page at a time
///
/// An item that exists throughout a scroll appears in it exactly once.
#[utoipa::path(post, path = "/v1/collections/{collection}/scroll", tag = "items",
    operation_id = "scroll_items", params(CollectionPath), request_body = ScrollRequest,
    responses((status = 200, description = "One page.", body = ScrollReply)))]
pub async fn scroll(Named(collection): Named, Body(body): Body) -> Reply {
    blocking(move || {
        let (cursor, limit, filter) = api::parse::<ScrollRequest>(&body)?.into_parts()?;
        large_json(&ScrollReply::from(&collection.scroll(cursor, limit, filter.as_ref())?))
    })
    .await
}
