use axum::http::StatusCode;
use axum::response::IntoResponse;

use super::CollectionPath;
use crate::api::{self, CollectionInfo, CollectionList, DropReply};
use crate::engine::Error;
use crate::leakage::Report;
use crate::model::{CollectionName, Scope, SettingsSpec};
use crate::server::body::Body;
use crate::server::caller::Caller;
use crate::server::extract::{Loaded, Named, OwnerKey, Segment};
use crate::server::reply::{Reply, json};
use crate::server::work::{blocking, counting};

/// List the collections
#[utoipa::path(get, path = "/v1/collections", tag = "collections", operation_id = "list_collections",
    responses((status = 200, description = "In order of name.", body = CollectionList)))]
pub async fn list(Loaded(engine): Loaded, caller: Caller) -> Reply {
    counting(&engine.clone(), move || {
        json(&CollectionList::new(&engine, |name| caller.covers(name)))
    })
    .await
}

/// Create a collection
///
/// Its settings are fixed for its life. If it exists with other settings, the reply is 409.
#[utoipa::path(put, path = "/v1/collections/{collection}", tag = "collections",
    operation_id = "create_collection", params(CollectionPath), request_body = SettingsSpec,
    responses(
        (status = 201, description = "Created.", body = CollectionInfo),
        (status = 200, description = "It exists with the same settings.", body = CollectionInfo),
    ))]
pub async fn create(
    caller: Caller,
    Loaded(engine): Loaded,
    Segment(name): Segment<0>,
    OwnerKey(key): OwnerKey,
    Body(body): Body,
) -> Reply {
    blocking(move || {
        let name = CollectionName::new(&name)?;
        let spec = api::parse::<SettingsSpec>(&body)?;
        if let Some(model) = &spec.sketch_like {
            caller.require(Scope::Admin, model, "sketch_like")?;
        }
        let settings = engine.settings_for(&name, spec, key.as_ref())?;
        let (collection, is_new) = engine.create(name, settings, key.as_ref())?;
        if !is_new {
            return json(&CollectionInfo::from(&*collection));
        }
        let info = CollectionInfo::new(&collection, Some(collection.own_count()));
        Ok((StatusCode::CREATED, json(&info)?).into_response())
    })
    .await
}

/// Describe a collection
#[utoipa::path(get, path = "/v1/collections/{collection}", tag = "collections",
    operation_id = "get_collection", params(CollectionPath),
    responses((status = 200, description = "Its settings and state.", body = CollectionInfo)))]
pub async fn describe(Loaded(engine): Loaded, Named(collection): Named) -> Reply {
    counting(&engine, move || {
        json(&CollectionInfo::new(&collection, Some(collection.total_count()?)))
    })
    .await
}

/// Drop a collection
///
/// Its keys are destroyed first, and then its files are overwritten.
#[utoipa::path(delete, path = "/v1/collections/{collection}", tag = "collections",
    operation_id = "drop_collection", params(CollectionPath),
    responses((status = 200, description = "How many items it held.", body = DropReply)))]
pub async fn remove(
    Loaded(engine): Loaded,
    Segment(name): Segment<0>,
    OwnerKey(key): OwnerKey,
) -> Reply {
    blocking(move || {
        // A key is not needed, but a wrong one means that another collection was meant.
        if let Some(Err(error @ Error::WrongOwnerKey)) =
            key.map(|key| engine.unlock(&name, Some(&key)))
        {
            return Err(error.into());
        }
        json(&DropReply { deleted: engine.drop_collection(&name)? })
    })
    .await
}

/// Erase deleted items from the disk
///
/// Answers once every item deleted or replaced before the call is gone. The server also purges by
/// itself, by default within an hour of a delete.
#[utoipa::path(post, path = "/v1/collections/{collection}/purge", tag = "collections",
    operation_id = "purge_collection", params(CollectionPath),
    responses((status = 200, description = "They are gone.", body = CollectionInfo)))]
pub async fn purge(Loaded(engine): Loaded, Named(collection): Named) -> Reply {
    blocking(move || {
        engine.purge(&collection)?;
        json(&CollectionInfo::from(&*collection))
    })
    .await
}

/// Report what a collection leaks
///
/// Its formal guarantee, bounds on what an attacker can learn, and a summary in plain words.
#[utoipa::path(get, path = "/v1/collections/{collection}/leakage", tag = "leakage",
    operation_id = "get_leakage", params(CollectionPath),
    responses((status = 200, description = "The report.", body = Report)))]
pub async fn leakage(Loaded(engine): Loaded, Named(collection): Named) -> Reply {
    blocking(move || json(&engine.with_published_audit(&collection, collection.leakage()?)?)).await
}
