//! The routes. One registration gives both a route and its place in the spec.

mod collections;
mod comparison;
mod explain;
mod import;
mod items;
mod jobs;
mod keys;
mod matching;
mod node;
mod search;
mod snapshots;
mod status;

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use utoipa::{IntoParams, OpenApi};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use utoipa_swagger_ui::{Config, SwaggerUi};

use super::gate::Gate;
use super::problem::Problem;
use super::{App, console, spec};
use crate::api;

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
#[expect(dead_code, reason = "it only describes the path")]
struct CollectionPath {
    /// The collection's name.
    #[param(pattern = "^[A-Za-z0-9_-]{1,64}$")]
    collection: String,
}

#[derive(utoipa::ToSchema)]
#[schema(value_type = String, format = Binary)]
#[expect(dead_code, reason = "it only describes a body")]
struct Bytes(Vec<u8>);

pub fn router(app: &Arc<App>) -> Router {
    let (router, mut spec) = OpenApiRouter::with_openapi(spec::Outline::openapi())
        .routes(routes!(status::health))
        .routes(routes!(status::ready))
        .routes(routes!(status::metrics))
        .routes(routes!(status::info))
        .routes(routes!(collections::list))
        .routes(routes!(collections::create, collections::describe, collections::remove))
        .routes(routes!(collections::leakage))
        .routes(routes!(collections::purge))
        .routes(routes!(snapshots::take, snapshots::restore))
        .routes(routes!(items::upsert))
        .routes(routes!(import::import))
        .routes(routes!(items::get_one, items::delete_one))
        .routes(routes!(items::set_payload))
        .routes(routes!(items::get_many))
        .routes(routes!(items::delete_many))
        .routes(routes!(items::scroll))
        .routes(routes!(search::query))
        .routes(routes!(search::query_batch))
        .routes(routes!(matching::dedup))
        .routes(routes!(matching::link))
        .routes(routes!(matching::cluster))
        .routes(routes!(explain::explain))
        .routes(routes!(comparison::open))
        .routes(routes!(comparison::answer))
        .routes(routes!(comparison::make_key))
        .routes(routes!(comparison::decrypt))
        .routes(routes!(jobs::audit))
        .routes(routes!(jobs::tune))
        .routes(routes!(jobs::list))
        .routes(routes!(jobs::get, jobs::cancel))
        .routes(routes!(jobs::rows))
        .routes(routes!(keys::create, keys::list))
        .routes(routes!(keys::revoke))
        .split_for_parts();
    spec::complete(&mut spec);
    // The default validator would send the spec's address to a third party.
    let docs = SwaggerUi::new("/docs")
        .external_url_unchecked("/openapi.json", spec::for_generators(&spec));
    let gate_app = app.clone();
    router
        .merge(docs.config(Config::default().validator_url("none")))
        .merge(console::router())
        .route(api::NODE_PATH, axum::routing::post(node::reply))
        .fallback(async || {
            Problem::new(
                StatusCode::NOT_FOUND,
                "route_not_found",
                "no such route; /docs lists them",
            )
        })
        .method_not_allowed_fallback(async || {
            let detail =
                "this route does not take that method; the Allow header lists those it does";
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", detail)
        })
        .layer(tower::layer::layer_fn(move |route| Gate { app: gate_app.clone(), route }))
        .with_state(app.clone())
}
