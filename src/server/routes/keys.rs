use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use utoipa::IntoParams;

use crate::api::{self, KeyInfo, KeyList, NewKey};
use crate::model::Grant;
use crate::server::App;
use crate::server::audit_log::Object;
use crate::server::body::Body;
use crate::server::caller::{Caller, forbidden};
use crate::server::extract::{Loaded, Segment};
use crate::server::problem::Problem;
use crate::server::reply::{Reply, json};
use crate::server::work::at_once;

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
#[expect(dead_code, reason = "it only describes the path")]
struct KeyPath {
    /// The key's id.
    id: String,
}

/// Create an API key
///
/// The reply is the only place where its secret ever shows.
#[utoipa::path(post, path = "/v1/keys", tag = "keys", operation_id = "create_key",
    request_body = Grant, responses((status = 201, description = "Created.", body = NewKey)))]
pub async fn create(
    State(app): State<Arc<App>>,
    Loaded(engine): Loaded,
    caller: Caller,
    Body(body): Body,
) -> Reply {
    if app.config.admin_key.is_none() {
        let detail = "this server asks nobody for a key; start it with --api-key-file";
        return Err(Problem::new(StatusCode::CONFLICT, "no_admin_key", detail));
    }
    at_once(move || {
        let grant: Grant = api::parse(&body)?;
        let own_expiry = caller.key().and_then(|key| key.grant.expires_at);
        if own_expiry.is_some_and(|own| grant.expires_at.is_none_or(|time| time > own)) {
            let detail = "expires_at: a key cannot make one that outlives it".into();
            return Err(forbidden(detail).about("expires_at"));
        }
        let (key, secret) = engine.create_api_key(grant)?;
        let reply = json(&NewKey { id: &key.id, secret: &secret })?;
        Ok((StatusCode::CREATED, Extension(Object(key.id.clone())), reply).into_response())
    })
    .await
}

/// List the API keys
#[utoipa::path(get, path = "/v1/keys", tag = "keys", operation_id = "list_keys",
    responses((status = 200, description = "Oldest first, without their secrets.", body = KeyList)))]
pub async fn list(Loaded(engine): Loaded) -> Reply {
    json(&KeyList { keys: engine.api_keys().iter().map(|key| KeyInfo::from(&**key)).collect() })
}

/// Revoke an API key
#[utoipa::path(delete, path = "/v1/keys/{id}", tag = "keys", operation_id = "revoke_key",
    params(KeyPath), responses((status = 200, description = "It no longer works.", body = KeyInfo)))]
pub async fn revoke(Loaded(engine): Loaded, Segment(id): Segment<0>) -> Reply {
    at_once(move || {
        let reply = json(&KeyInfo::from(&*engine.revoke_api_key(&id)?))?;
        Ok((Extension(Object(id)), reply).into_response())
    })
    .await
}
