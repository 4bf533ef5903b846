use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;

use super::CollectionPath;
use crate::api::CollectionInfo;
use crate::engine::SnapshotReader;
use crate::model::{CollectionName, Scope};
use crate::server::body::Upload;
use crate::server::caller::{Caller, forbidden};
use crate::server::extract::{Loaded, Named, OwnerKey, Segment, key_in_header};
use crate::server::reply::{Reply, json, streamed};
use crate::server::work::{blocking, uploading};

/// Take a snapshot
///
/// The collection as it stands now, while writes go on. That of a private collection is sealed,
/// and is restored only under the same master key or owner's key.
#[utoipa::path(get, path = "/v1/collections/{collection}/snapshot", tag = "collections",
    operation_id = "get_snapshot", params(CollectionPath),
    responses((status = 200, description = "The snapshot.", body = inline(super::Bytes),
        content_type = "application/octet-stream")))]
pub async fn take(Named(collection): Named) -> Reply {
    blocking(move || Ok(streamed("application/octet-stream", collection.snapshot()?))).await
}

/// Restore a snapshot
///
/// The name must be free. A cut, altered or foreign snapshot is refused, and leaves nothing behind.
#[utoipa::path(put, path = "/v1/collections/{collection}/snapshot", tag = "collections",
    operation_id = "restore_snapshot",
    params(CollectionPath, ("Nearveil-Snapshot-Key" = Option<String>, Header, nullable = false,
        description = "The master key that it was taken under, if that is not this server's.")),
    request_body(content = inline(super::Bytes), content_type = "application/octet-stream"),
    responses((status = 201, description = "Restored.", body = CollectionInfo)))]
pub async fn restore(
    Loaded(engine): Loaded,
    caller: Caller,
    Segment(name): Segment<0>,
    OwnerKey(owner_key): OwnerKey,
    headers: HeaderMap,
    upload: Upload,
) -> Reply {
    let (name, old_key) =
        (CollectionName::new(&name)?, key_in_header(&headers, "nearveil-snapshot-key")?);
    uploading(move || {
        let snapshot = SnapshotReader::new(upload)?;
        // Otherwise the server would open one tenant's stolen snapshot for another.
        if !caller.may(Scope::Admin, snapshot.source().as_str()) {
            let detail = "a restore also needs `admin` on the collection that the snapshot is of";
            return Err(forbidden(detail.into()));
        }
        let collection = engine.restore(name, snapshot, old_key, owner_key.as_ref())?;
        Ok((StatusCode::CREATED, json(&CollectionInfo::from(&*collection))?).into_response())
    })
    .await
}
