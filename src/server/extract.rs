//! What handlers take from a request, and how they answer. Each refusal is a [`Problem`].

use std::sync::Arc;

use axum::body::{Bytes, HttpBody};
use axum::extract::{FromRequest, FromRequestParts, RawPathParams, Request};
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::Serialize;

use super::App;
use super::problem::Problem;
use crate::api;
use crate::crypto::Key;
use crate::engine::{Collection, Engine, Error};
use crate::model::{Invalid, limits};

pub type Reply = Result<Response, Problem>;

/// The whole body, whatever its `Content-Type`.
pub struct Body(pub Bytes);

impl<S: Sync> FromRequest<S> for Body {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let too_large = || {
            let detail = format!(
                "a body is at most {} MiB ({} bytes); `nearveil import` sends a large file in batches",
                limits::BODY_BYTES >> 20,
                limits::BODY_BYTES
            );
            Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "body_too_large", detail)
        };
        if request.body().size_hint().lower() > limits::BODY_BYTES as u64 {
            discard(request).await;
            return Err(too_large());
        }
        match Limited::new(request.into_body(), limits::BODY_BYTES).collect().await {
            Ok(body) => Ok(Self(body.to_bytes())),
            Err(error) if error.is::<LengthLimitError>() => Err(too_large()),
            Err(_) => {
                Err(Problem::new(StatusCode::BAD_REQUEST, "bad_body", "the body was cut short"))
            }
        }
    }
}

/// Most clients send the whole body before they read, and would see a broken pipe instead of the
/// refusal. So take what they send, for a while, as the reply goes out.
async fn discard(request: Request) {
    if request.headers().contains_key(axum::http::header::EXPECT) {
        return;
    }
    let mut body = request.into_body();
    let drain = async move { while let Some(Ok(_)) = body.frame().await {} };
    tokio::spawn(tokio::time::timeout(std::time::Duration::from_secs(10), drain));
}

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
        let malformed = || {
            Invalid::new(
                api::OWNER_KEY_HEADER,
                "must be the 64 digits that `nearveil keygen` writes",
            )
        };
        let text = parts.headers.get(api::OWNER_KEY_HEADER);
        Ok(Self(text.map(|text| Key::from_hex(text.as_bytes()).ok_or_else(malformed)).transpose()?))
    }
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

pub fn json(value: &impl Serialize) -> Reply {
    let mut bytes = Vec::with_capacity(1024);
    serde_json::to_writer(&mut bytes, value).map_err(Problem::internal)?;
    let mut response = Response::new(bytes.into());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    Ok(response)
}

/// A reply whose pieces are made, off the connection's thread, as the client takes them. An error
/// breaks the connection, so that a part is never taken for the whole.
pub fn streamed(
    content_type: &'static str,
    pieces: impl Iterator<Item = Result<Vec<u8>, Error>> + Send + 'static,
) -> Response {
    let stream = futures_util::stream::unfold(pieces, async |mut pieces| {
        let next = tokio::task::spawn_blocking(move || Some((pieces.next()?, pieces)));
        next.await.expect("making a piece does not panic")
    });
    ([(CONTENT_TYPE, content_type)], axum::body::Body::from_stream(stream)).into_response()
}

/// Runs work that may wait for the disk or take long, off the threads that serve connections.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    tokio::task::spawn_blocking(work).await.map_err(Problem::internal)?
}
