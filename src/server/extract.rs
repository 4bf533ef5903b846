//! What handlers take from a request's head. Each refusal is a [`Problem`].

use std::sync::Arc;

use axum::extract::{FromRequestParts, RawPathParams};
use axum::http::HeaderMap;
use axum::http::request::Parts;

use super::App;
use super::problem::Problem;
use super::work::blocking;
use crate::api;
use crate::crypto::Key;
use crate::engine::{Collection, Engine, Error};
use crate::model::Invalid;

/// The engine, once it has loaded.
pub struct Loaded(pub Arc<Engine>);

impl FromRequestParts<Arc<App>> for Loaded {
    type Rejection = Problem;

    async fn from_request_parts(_: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        Ok(Self(app.engine.wait().await.clone()))
    }
}

/// The path's `N`th parameter, decoded.
pub struct Segment<const N: usize>(pub String);

impl<S: Send + Sync, const N: usize> FromRequestParts<S> for Segment<N> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let parameters = RawPathParams::from_request_parts(parts, state).await;
        let parameters = parameters.map_err(|_| Invalid::new("path", "must be UTF-8"))?;
        Ok(Self(parameters.iter().nth(N).expect("the route has that parameter").1.into()))
    }
}

/// The key of a collection in its owner's custody, if the request has one.
pub struct OwnerKey(pub Option<Key>);

impl<S: Sync> FromRequestParts<S> for OwnerKey {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        Ok(Self(key_in_header(&parts.headers, api::OWNER_KEY_HEADER)?))
    }
}

pub fn key_in_header(headers: &HeaderMap, name: &str) -> Result<Option<Key>, Invalid> {
    let malformed = || Invalid::new(name, "must be the 64 digits that `nearveil keygen` writes");
    headers.get(name).map(|text| Key::from_hex(text.as_bytes()).ok_or_else(malformed)).transpose()
}

/// The collection that the path names, unlocked if need be.
pub struct Named(pub Arc<Collection>);

impl FromRequestParts<Arc<App>> for Named {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let Segment::<0>(name) = Segment::from_request_parts(parts, app).await?;
        let OwnerKey(key) = OwnerKey::from_request_parts(parts, app).await?;
        let engine = app.engine.wait().await;
        match engine.collection_with(&name, key.as_ref()) {
            Err(Error::Locked) if key.is_some() => {
                let engine = engine.clone();
                blocking(move || Ok(Self(engine.unlock(&name, key.as_ref())?))).await
            }
            found => Ok(Self(found?)),
        }
    }
}
