//! The layer round every route: it checks access before the body is read, and records the request.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use axum::extract::{MatchedPath, Request};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use tower::Service;

use super::audit_log::Call;
use super::caller::{Caller, forbidden, rate_limited};
use super::policy::{self, Need};
use super::problem::Problem;
use super::{App, access};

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

impl<S> Gate<S> {
    /// Gives the request its caller, and `call` what the audit log is to say of it.
    fn admit(
        &self,
        request: &mut Request,
        route: Option<&str>,
        call: &mut Option<Call>,
    ) -> Result<(), Problem> {
        if self.app.config.admin_key.is_none() {
            access::check_loopback(request.headers(), request.uri())?;
        }
        let need = route.map_or(Need::AnyKey, |route| policy::need(request.method(), route));
        if need == Need::Nothing {
            return Ok(());
        }
        *call = self.app.audit_log.as_ref().map(|_| Call::new(request, route, need));
        let caller = access::authenticate(&self.app, request.headers())?;
        let names_one = route.is_some_and(|route| route.starts_with(policy::COLLECTION));
        let collection = request.uri().path().split('/').nth(3).filter(|_| names_one);
        let collection =
            collection.map(|it| percent_encoding::percent_decode_str(it).decode_utf8_lossy());
        if let Some(call) = call {
            call.identify(&caller, collection.as_deref());
        }
        authorize(&caller, need, collection.as_deref())?;
        if route.is_some_and(|route| !policy::is_served(route, self.app.config.is_anonymizer)) {
            let detail = "a server either holds collections or, with --anonymizer, the keys of \
                          comparisons, and this one does the other";
            return Err(Problem::new(StatusCode::NOT_FOUND, "wrong_role", detail));
        }
        request.extensions_mut().insert(caller);
        Ok(())
    }
}

impl<S> Service<Request> for Gate<S>
where
    S: Service<Request, Response = Response, Error = Infallible, Future: Send + 'static>,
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
        let mut pending = Pending { app: self.app.clone(), call: None };
        let route = template.as_ref().map(MatchedPath::as_str);
        let admitted = self.admit(&mut request, route, &mut pending.call);
        let admitted = admitted.map(|()| self.route.call(request));
        Box::pin(async move {
            let response = match admitted {
                Ok(response) => response.await?,
                Err(problem) => problem.into_response(),
            };
            let template = template.as_ref().map(MatchedPath::as_str);
            pending.app.metrics.observe(template, &method, response.status(), started.elapsed());
            if let Some(call) = &mut pending.call {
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
