//! The layer round every route: it checks access before the body is read, and records the request.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use axum::extract::{MatchedPath, Request};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use compact_str::CompactString;
use tower::Service;

use super::audit_log::Call;
use super::caller::{Caller, forbidden, rate_limited};
use super::policy::{self, Need};
use super::problem::Problem;
use super::{App, access, freshness};

#[derive(Clone)]
pub struct Gate<S> {
    pub app: Arc<App>,
    pub route: S,
}

fn authorize(caller: &Caller, need: Need, collection: Option<&str>) -> Result<(), Problem> {
    caller.key().map_or(Ok(()), |key| key.admit()).map_err(rate_limited)?;
    if caller.meets(need, collection) {
        return Ok(());
    }
    let place = if collection.is_some() { " on this collection" } else { "" };
    Err(forbidden(format!("this route needs {}{place}", need.in_words())))
}

/// The collection that the path names.
fn collection_in(request: &Request, route: Option<&str>) -> Option<CompactString> {
    route.filter(|route| route.starts_with(policy::COLLECTION))?;
    let segment = request.uri().path().split('/').nth(3)?;
    Some(percent_encoding::percent_decode_str(segment).decode_utf8_lossy().into())
}

/// Gives the request its caller, and `call` what the audit log is to say of it.
async fn admit(
    app: &App,
    request: &mut Request,
    route: Option<&str>,
    call: &mut Option<Call>,
) -> Result<(), Problem> {
    if app.config.admin_key.is_none() {
        access::check_loopback(request.headers(), request.uri())?;
    }
    let need = route.map_or(Need::AnyKey, |route| policy::need(request.method(), route));
    if need == Need::Nothing {
        return Ok(());
    }
    *call = app.audit_log.as_ref().map(|_| Call::new(request, route, need));
    let collection = collection_in(request, route);
    // Another node may just have made or revoked the caller's key, so this comes first.
    if app.config.is_node {
        let reach = freshness::Reach::of(request.method(), route, collection.as_deref());
        Box::pin(reach.catch_up(app)).await?;
    }
    let caller = access::authenticate(app, request.headers())?;
    if let Some(call) = call {
        call.identify(&caller, collection.as_deref());
    }
    authorize(&caller, need, collection.as_deref())?;
    if route.is_some_and(|route| !policy::is_served(route, app.config.is_anonymizer)) {
        let detail = "a server either holds collections or, with --anonymizer, the keys of \
                      comparisons, and this one does the other";
        return Err(Problem::new(StatusCode::NOT_FOUND, "wrong_role", detail));
    }
    request.extensions_mut().insert(caller);
    Ok(())
}

/// An axum route is always ready, and is cloned for each request.
impl<S> Service<Request> for Gate<S>
where
    S: Service<Request, Response = Response, Error = Infallible, Future: Send>,
    S: Clone + Send + 'static,
{
    type Response = Response;
    type Error = Infallible;
    type Future = Pin<Box<dyn Future<Output = Result<Response, Infallible>> + Send>>;

    fn poll_ready(&mut self, context: &mut Context) -> Poll<Result<(), Infallible>> {
        self.route.poll_ready(context)
    }

    fn call(&mut self, mut request: Request) -> Self::Future {
        let (started, method) = (Instant::now(), request.method().clone());
        let template = request.extensions().get::<MatchedPath>().cloned();
        let (mut pending, mut route) =
            (Pending { app: self.app.clone(), call: None }, self.route.clone());
        Box::pin(async move {
            let (Pending { app, call }, template) =
                (&mut pending, template.as_ref().map(MatchedPath::as_str));
            let response = match admit(app, &mut request, template, call).await {
                Ok(()) => route.call(request).await?,
                Err(problem) => problem.into_response(),
            };
            app.metrics.observe(template, &method, response.status(), started.elapsed());
            if let Some(call) = call {
                call.answered(&response);
            }
            Ok(response)
        })
    }
}

/// Logs when dropped, so that hanging up does not keep a write out of the log.
struct Pending {
    app: Arc<App>,
    call: Option<Call>,
}

impl Drop for Pending {
    fn drop(&mut self) {
        if let (Some(log), Some(call)) = (&self.app.audit_log, self.call.take()) {
            log.record(call);
        }
    }
}
