//! Every error as `application/problem+json`. This is the one place that maps errors to HTTP.

use std::time::Duration;

use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use crate::api::BadJson;
use crate::engine::Error;
use crate::memory::Shortage;
use crate::model::Invalid;
use crate::store::StoreError;

/// An error. It never repeats content, ids or keys.
#[derive(Debug, Serialize, ToSchema)]
pub struct Problem {
    /// The HTTP status.
    status: u16,
    /// A stable name for programs, such as `invalid` or `privacy_budget_exhausted`.
    code: &'static str,
    /// What went wrong, and what to do.
    detail: String,
    /// The part of the request at fault, such as `items[17].vector[0]`.
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<String>,
    /// Seconds, for the `Retry-After` of a 429 or a 503.
    #[serde(skip)]
    retry_after: u64,
}

impl Problem {
    pub fn new(status: StatusCode, code: &'static str, detail: impl ToString) -> Self {
        Self {
            status: status.as_u16(),
            code,
            detail: detail.to_string(),
            field: None,
            retry_after: 2,
        }
    }

    pub fn about(self, field: &str) -> Self {
        Self { field: Some(field.into()), ..self }
    }

    pub fn reworded(self, reword: impl FnOnce(String) -> String) -> Self {
        Self { detail: reword(self.detail), ..self }
    }

    pub fn at_line(self, number: usize) -> Self {
        self.reworded(|detail| format!("line {number}: {detail}"))
    }

    /// The place in a batch of the item at fault, and the problem as it is of that item alone.
    pub fn out_of_batch(self) -> (Option<usize>, Self) {
        let field = self.field.clone().unwrap_or_default();
        let Some((entry, within)) = field.split_once("].") else { return (None, self) };
        let at = entry.strip_prefix("items[").and_then(|at| at.parse().ok());
        (at, self.reworded(|detail| detail.replacen(&field, within, 1)).about(within))
    }

    pub fn after(self, wait: Duration) -> Self {
        Self { retry_after: wait.as_secs() + 1, ..self }
    }

    pub fn still_loading() -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", "still loading")
    }

    pub fn no_database() -> Self {
        let detail = "this node cannot reach its database; nothing was changed";
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "database_unavailable", detail)
    }

    /// The cause goes to the log, since it may name paths on the server.
    pub fn internal(cause: impl std::fmt::Display) -> Self {
        tracing::error!("a request failed: {cause}");
        let detail = "the server failed; its log has the cause";
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", detail)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).expect("it came from a status");
        let retry_after = self.retry_after;
        let mut response = (status, axum::Json(self)).into_response();
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
        match status {
            StatusCode::UNAUTHORIZED => {
                headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))
            }
            StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS => {
                headers.insert(RETRY_AFTER, retry_after.into())
            }
            _ => None,
        };
        response
    }
}

impl From<Invalid> for Problem {
    fn from(Invalid { field, detail }: Invalid) -> Self {
        let problem = |detail| Self::new(StatusCode::UNPROCESSABLE_ENTITY, "invalid", detail);
        if field.is_empty() {
            return problem(format!("request: {detail}"));
        }
        Self { field: Some(field.clone()), ..problem(format!("{field}: {detail}")) }
    }
}

impl From<BadJson> for Problem {
    fn from(error: BadJson) -> Self {
        match error {
            BadJson::Syntax(how) => Self::new(
                StatusCode::BAD_REQUEST,
                "not_json",
                format!("the body is not JSON: {how}"),
            ),
            BadJson::Wrong(invalid) => invalid.into(),
        }
    }
}

impl From<Shortage> for Problem {
    fn from(shortage: Shortage) -> Self {
        let (status, code) = match shortage {
            Shortage::ForNow => (StatusCode::SERVICE_UNAVAILABLE, "overloaded"),
            Shortage::TooLarge | Shortage::Indexes => {
                (StatusCode::INSUFFICIENT_STORAGE, "memory_full")
            }
        };
        Self::new(status, code, shortage)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        use StatusCode as Status;
        let (status, code) = match &error {
            Error::Invalid(invalid) => return invalid.clone().into(),
            Error::NoSuchCollection => (Status::NOT_FOUND, "collection_not_found"),
            Error::NoSuchItem | Error::NoSuchSubject(_) => (Status::NOT_FOUND, "item_not_found"),
            Error::OtherSettings => (Status::CONFLICT, "settings_conflict"),
            Error::NotAlike => (Status::CONFLICT, "sketch_settings_conflict"),
            Error::OtherFingerprint(_) => (Status::CONFLICT, "fingerprint_mismatch"),
            Error::NoSuchJob => (Status::NOT_FOUND, "job_not_found"),
            Error::JobNotDone => (Status::CONFLICT, "job_not_done"),
            Error::NotComparable(_) => (Status::CONFLICT, "sketches_not_comparable"),
            Error::TooManyJobs => (Status::TOO_MANY_REQUESTS, "too_many_jobs"),
            Error::AuditOfOtherSettings => (Status::CONFLICT, "settings_conflict"),
            Error::Locked => (Status::LOCKED, "collection_locked"),
            Error::WrongOwnerKey => (Status::FORBIDDEN, "wrong_collection_key"),
            Error::ItemExists(_) => (Status::CONFLICT, "item_exists"),
            Error::BudgetExhausted(_) => (Status::CONFLICT, "privacy_budget_exhausted"),
            Error::TooManyCollections => (Status::UNPROCESSABLE_ENTITY, "too_many_collections"),
            Error::ReplyTooLarge(_) => (Status::UNPROCESSABLE_ENTITY, "reply_too_large"),
            Error::NoComparisons => (Status::CONFLICT, "comparison_not_enabled"),
            Error::NoSuchCompared(_) => (Status::NOT_FOUND, "item_not_found"),
            Error::ComparisonsSpent(_) => (Status::CONFLICT, "privacy_budget_exhausted"),
            Error::NoSuchSession => (Status::NOT_FOUND, "session_not_found"),
            Error::TooManySessions => (Status::TOO_MANY_REQUESTS, "too_many_sessions"),
            Error::NoSuchApiKey => (Status::NOT_FOUND, "key_not_found"),
            Error::NameTaken => (Status::CONFLICT, "collection_exists"),
            Error::BadSnapshot(_) => (Status::UNPROCESSABLE_ENTITY, "bad_snapshot"),
            Error::ForeignSnapshot => (Status::UNPROCESSABLE_ENTITY, "foreign_snapshot"),
            &Error::Memory(shortage) => return shortage.into(),
            Error::Stopping | Error::Node(_) => (Status::SERVICE_UNAVAILABLE, "unavailable"),
            Error::NoShard(_) => (Status::SERVICE_UNAVAILABLE, "shard_unavailable"),
            Error::Store(cause) => match **cause {
                StoreError::Full => (Status::INSUFFICIENT_STORAGE, "disk_full"),
                StoreError::Failed
                | StoreError::Behind
                | StoreError::Busy
                | StoreError::Outdated => (Status::SERVICE_UNAVAILABLE, "unavailable"),
                // The cause may name hosts, and is in the log.
                StoreError::Unreachable(_) => return Self::no_database(),
                // Not 503, which tells a client that nothing was changed.
                StoreError::Unsure => (Status::GATEWAY_TIMEOUT, "outcome_unknown"),
                StoreError::Damaged(_) => {
                    let detail =
                        format!("{error}; drop the collection, and restore it from a snapshot");
                    return Self::new(Status::INTERNAL_SERVER_ERROR, "collection_damaged", detail);
                }
                _ => return Self::internal(error),
            },
            Error::MasterKey(_) => return Self::internal(error),
        };
        let field = match error {
            Error::ItemExists(at) | Error::BudgetExhausted(at) => Some(format!("items[{at}].id")),
            Error::NoSuchSubject(Some(at)) => Some(format!("queries[{at}].id")),
            Error::NoSuchCompared(at) | Error::ComparisonsSpent(at) => Some(format!("ids[{at}]")),
            Error::NoSuchSubject(None) => Some("id".into()),
            Error::OtherFingerprint(Some((list, at))) => Some(format!("{list}[{at}].sketch")),
            Error::OtherFingerprint(None) => Some("sketch".into()),
            Error::AuditOfOtherSettings => Some("publish_to".into()),
            Error::NotComparable(_) => Some("with".into()),
            Error::NotAlike => Some("sketch_like".into()),
            _ => None,
        };
        Self { field, ..Self::new(status, code, error) }
    }
}
