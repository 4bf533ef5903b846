//! The layer round every route: it checks access before the body is read, and times the request.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use axum::extract::{MatchedPath, Request};
use axum::response::{IntoResponse, Response};
use tower::Service;

use super::problem::Problem;
use super::{App, access};

#[derive(Clone)]
pub struct Gate<S> {
    pub app: Arc<App>,
    pub route: S,
}

impl<S> Gate<S> {
    fn check(&self, request: &Request) -> Result<(), Problem> {
        match &self.app.api_key {
            Some(_) if access::is_public(request.uri().path()) => Ok(()),
            Some(key) => key.check(request.headers()),
            None => access::check_loopback(request.headers(), request.uri()),
        }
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

    fn call(&mut self, request: Request) -> Self::Future {
        let (started, app, method) = (Instant::now(), self.app.clone(), request.method().clone());
        let template = request.extensions().get::<MatchedPath>().cloned();
        let admitted = self.check(&request).map(|()| self.route.call(request));
        Box::pin(async move {
            let response = match admitted {
                Ok(response) => response.await?,
                Err(problem) => problem.into_response(),
            };
            let template = template.as_ref().map(MatchedPath::as_str);
            app.metrics.observe(template, &method, response.status(), started.elapsed());
            Ok(response)
        })
    }
}
