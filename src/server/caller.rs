//! Who made a request, and what they may see and do.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;

use super::policy::Need;
use super::problem::Problem;
use crate::engine::{ApiKey, Job};
use crate::model::{Invalid, Query, Scope, Subject};

/// Only the gate makes one.
#[derive(Clone)]
pub enum Caller {
    /// Holds the admin key, or has reached a server that has none.
    Operator,
    Key(Arc<ApiKey>),
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        parts.extensions.remove().ok_or_else(|| Problem::internal("a public route has no caller"))
    }
}

pub fn forbidden(detail: String) -> Problem {
    Problem::new(StatusCode::FORBIDDEN, "forbidden", detail)
}

pub fn rate_limited(wait: Duration) -> Problem {
    let detail = "this key has used up its rate_limit; Retry-After says for how long";
    Problem::new(StatusCode::TOO_MANY_REQUESTS, "rate_limited", detail).after(wait)
}

impl Caller {
    pub fn key(&self) -> Option<&ApiKey> {
        if let Self::Key(key) = self { Some(key) } else { None }
    }

    pub fn key_id(&self) -> Option<String> {
        self.key().map(|key| key.id.clone())
    }

    pub fn covers(&self, collection: &str) -> bool {
        self.key().is_none_or(|key| key.grant.covers(collection))
    }

    pub fn may(&self, scope: Scope, collection: &str) -> bool {
        self.key().is_none_or(|key| key.grant.has(scope)) && self.covers(collection)
    }

    pub fn meets(&self, need: Need, collection: Option<&str>) -> bool {
        let Some(ApiKey { grant, .. }) = self.key() else { return true };
        match need {
            Need::Nothing | Need::AnyKey => true,
            Need::AnyOf(scopes) => {
                scopes.iter().any(|&it| grant.has(it))
                    && collection.is_none_or(|it| grant.covers(it))
            }
            Need::Everything => grant.has(Scope::Admin) && grant.collections.is_none(),
        }
    }

    /// Refuses the request's `field`, which acts on `collection`, without `scope` there.
    pub fn require(&self, scope: Scope, collection: &str, field: &str) -> Result<(), Problem> {
        if self.may(scope, collection) {
            return Ok(());
        }
        let detail = format!("{field}: needs the scope `{}` on that collection", scope.name());
        Err(forbidden(detail).about(field))
    }

    /// Without `read` a query gets ranks alone. A threshold would give away scores, a filter
    /// payloads, and an id the neighbours of a record that the caller does not have.
    pub fn check_query(
        &self,
        query: &Query,
        collection: &str,
        at: Option<usize>,
    ) -> Result<(), Problem> {
        let field = match query {
            _ if self.may(Scope::Read, collection) => return Ok(()),
            Query { threshold: Some(_), .. } => "threshold",
            Query { filter: Some(_), .. } => "filter",
            Query { with_payload: true, .. } => "with_payload",
            Query { subject: Subject::Item(_), .. } => "id",
            _ => return Ok(()),
        };
        let field = at.map_or(field.into(), |at| format!("queries[{at}].{field}"));
        self.require(Scope::Read, collection, &field)
    }

    /// The gate has counted the first query.
    pub fn pay_for_batch(&self, queries: usize) -> Result<(), Problem> {
        let Some(key) = self.key() else { return Ok(()) };
        if queries > key.largest_batch() {
            let detail = format!("this key's rate_limit allows {} in a batch", key.largest_batch());
            return Err(Invalid::new("queries", detail).into());
        }
        key.owe(queries.saturating_sub(1)).map_err(rate_limited)
    }

    /// A job on collections needs `read` on them all. One on a sample is its starter's.
    pub fn sees(&self, job: &Job) -> bool {
        if job.collections.is_empty() {
            return self.started(job) || self.meets(Need::Everything, None);
        }
        job.collections.iter().all(|collection| self.may(Scope::Read, collection))
    }

    /// For a job that it sees.
    pub fn may_cancel(&self, job: &Job) -> bool {
        self.started(job) || job.collections.iter().all(|it| self.may(Scope::Admin, it))
    }

    fn started(&self, job: &Job) -> bool {
        job.started_by.as_ref() == self.key().map(|key| &key.id)
    }
}
