use std::sync::Arc;
use std::time::Instant;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::IntoResponse;

use super::CollectionPath;
use crate::api;
use crate::engine::Error;
use crate::protocol::{
    Answers, Blob, DecryptionRequest, Decryptions, KeyHolder, KeySession, Offer, Question, Terms,
    Token,
};
use crate::server::App;
use crate::server::body::Body;
use crate::server::extract::Named;
use crate::server::reply::{Reply, json};
use crate::server::work::{blocking, searching};

/// Offer a homomorphic comparison
///
/// The collection must have the setting `compare`. For Jaccard, each item is charged now.
#[utoipa::path(post, path = "/v1/collections/{collection}/compare", tag = "comparison",
    operation_id = "open_comparison", params(CollectionPath), request_body = Offer,
    responses((status = 201, description = "The session and its terms.", body = Terms)))]
pub async fn open(Named(collection): Named, Body(body): Body) -> Reply {
    blocking(move || {
        let terms = collection.open_comparison(&api::parse::<Offer>(&body)?)?;
        Ok((StatusCode::CREATED, json(&terms)?).into_response())
    })
    .await
}

/// Get a comparison's encrypted answers
///
/// It ends the session. For Russell-Rao, each item is charged once the proofs are checked.
#[utoipa::path(post, path = "/v1/collections/{collection}/compare/answer", tag = "comparison",
    operation_id = "answer_comparison", params(CollectionPath), request_body = Question,
    responses((status = 200, description = "An answer for each item.", body = Answers)))]
pub async fn answer(Named(collection): Named, Body(body): Body) -> Reply {
    searching(move |_| json(&collection.answer_comparison(&api::parse::<Question>(&body)?)?)).await
}

/// Make a key for one comparison
///
/// Only a server that was started with `--anonymizer` does this.
#[utoipa::path(post, path = "/v1/anonymizer/sessions", tag = "comparison",
    operation_id = "open_key_session",
    responses((status = 201, description = "It lasts five minutes.", body = KeySession)))]
pub async fn make_key(State(app): State<Arc<App>>) -> Reply {
    let (holder, token) = (KeyHolder::generate(), rand::random::<Token>());
    let session = KeySession { token: Blob(token.into()), public_key: holder.public_key() };
    if !app.key_sessions.keep(&token, holder, Instant::now()) {
        return Err(Error::TooManySessions.into());
    }
    Ok((StatusCode::CREATED, json(&session)?).into_response())
}

/// Decrypt a comparison's answers
///
/// It works once, and then the key is forgotten.
#[utoipa::path(post, path = "/v1/anonymizer/decrypt", tag = "comparison",
    operation_id = "decrypt_answers", request_body = DecryptionRequest,
    responses((status = 200, description = "A result for each answer.", body = Decryptions)))]
pub async fn decrypt(State(app): State<Arc<App>>, Body(body): Body) -> Reply {
    searching(move |_| {
        let DecryptionRequest { token, measure, answers } = api::parse(&body)?;
        let holder = app.key_sessions.take(&token.0, Instant::now()).ok_or(Error::NoSuchSession)?;
        json(&holder.decrypt(measure, &answers)?)
    })
    .await
}
