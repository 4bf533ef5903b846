//! What an API key may do.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{CollectionName, Invalid, limits};

const LABEL_BYTES: usize = 200;

/// `admin` includes the others. No other scope includes another.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    /// Search. Without `read`, only ranks come back.
    Query,
    /// Items, scores, filters, leakage reports and jobs.
    Read,
    /// Store, delete and purge items.
    Write,
    /// The homomorphic comparison.
    Compare,
    Metrics,
    /// Create, drop, snapshot and restore collections.
    Admin,
}

impl Scope {
    pub fn name(self) -> &'static str {
        match self {
            Self::Query => "query",
            Self::Read => "read",
            Self::Write => "write",
            Self::Compare => "compare",
            Self::Metrics => "metrics",
            Self::Admin => "admin",
        }
    }
}

/// What an API key may do.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"scopes": ["query", "read"], "collections": ["notes"]})))]
pub struct Grant {
    #[schema(min_items = 1)]
    pub scopes: Vec<Scope>,
    /// The collections that the scopes apply to, which need not exist yet. Default: all.
    pub collections: Option<Vec<String>>,
    /// A note of whose key it is, of up to 200 bytes.
    pub label: Option<String>,
    /// When it stops working, in seconds since 1970. Default: never.
    pub expires_at: Option<u64>,
    /// Requests a second, where each query of a batch counts as one. Default: any number.
    #[schema(minimum = 1)]
    pub rate_limit: Option<u32>,
}

impl Grant {
    /// `now` is in seconds since 1970.
    pub fn check(&self, now: u64) -> Result<(), Invalid> {
        let names = self.collections.as_deref().unwrap_or_default();
        let (field, detail) = if !(1..=6).contains(&self.scopes.len()) {
            ("scopes".into(), "must list 1 to 6 scopes".into())
        } else if names.len() > limits::COLLECTIONS {
            ("collections".into(), format!("lists more than {}", limits::COLLECTIONS))
        } else if let Some(at) = names.iter().position(|it| CollectionName::new(it).is_err()) {
            let detail = "is not a collection's name; for all of them, leave collections out";
            (format!("collections[{at}]"), detail.into())
        } else if self.label.as_ref().is_some_and(|label| label.len() > LABEL_BYTES) {
            ("label".into(), format!("is longer than {LABEL_BYTES} bytes"))
        } else if self.has_expired(now) {
            ("expires_at".into(), "is in the past; give seconds since 1970".into())
        } else if self.expires_at.is_some_and(|time| time >= 100_000_000_000) {
            ("expires_at".into(), "looks like milliseconds; give seconds since 1970".into())
        } else if self.rate_limit == Some(0) {
            ("rate_limit".into(), "must be at least 1".to_owned())
        } else {
            return Ok(());
        };
        Err(Invalid::new(field, detail))
    }

    pub fn has_expired(&self, now: u64) -> bool {
        self.expires_at.is_some_and(|time| time <= now)
    }

    pub fn has(&self, scope: Scope) -> bool {
        self.scopes.iter().any(|&held| held == scope || held == Scope::Admin)
    }

    pub fn covers(&self, collection: &str) -> bool {
        self.collections.as_ref().is_none_or(|names| names.iter().any(|name| name == collection))
    }
}
