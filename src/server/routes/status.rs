use std::sync::Arc;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use crate::api::ServerInfo;
use crate::server::caller::Caller;
use crate::server::problem::Problem;
use crate::server::reply::{Reply, json};
use crate::server::work::at_once;
use crate::server::{App, connections};

/// Whether the process is up
#[utoipa::path(get, path = "/healthz", tag = "server", operation_id = "health",
    responses((status = 200, description = "It is.", body = String, content_type = "text/plain")))]
pub async fn health() -> &'static str {
    "ok\n"
}

/// Whether every collection is loaded
///
/// A node is also not ready while it cannot reach its database. It does not wait for other shards.
#[utoipa::path(get, path = "/readyz", tag = "server", operation_id = "ready",
    responses((status = 200, description = "It is.", body = String, content_type = "text/plain")))]
pub async fn ready(State(app): State<Arc<App>>) -> Result<&'static str, Problem> {
    let engine = app.engine.get().ok_or_else(Problem::still_loading)?;
    if engine.is_connected() { Ok("ok\n") } else { Err(Problem::no_database()) }
}

/// Metrics, in Prometheus's text format
#[utoipa::path(get, path = "/metrics", tag = "server", operation_id = "metrics",
    responses((status = 200, description = "The metrics.", body = String, content_type = "text/plain")))]
pub async fn metrics(State(app): State<Arc<App>>, caller: Caller) -> Reply {
    at_once(move || {
        let text = app
            .metrics
            .render(app.engine.get().map(Arc::as_ref), |name| caller.covers(name))
            .map_err(Problem::internal)?;
        Ok(([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response())
    })
    .await
}

/// The server's version and limits
#[utoipa::path(get, path = "/v1/info", tag = "server", operation_id = "get_info",
    responses((status = 200, description = "The version and limits.", body = ServerInfo)))]
pub async fn info() -> Reply {
    json(&ServerInfo::new(connections::limit()))
}
