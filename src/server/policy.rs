//! What each route needs of an API key. Handlers check only what depends on a body or a job.

use axum::http::Method;

use crate::model::Scope::{self, Admin, Compare, Metrics, Query, Read, Write};

pub const COLLECTION: &str = "/v1/collections/{collection}";

#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Nothing,
    AnyKey,
    /// One of these scopes, on the collection if the path names one.
    AnyOf(&'static [Scope]),
    /// `admin`, on every collection.
    Everything,
}

/// `route` is a template. One that is not listed needs everything, so a new route is closed.
pub fn need(method: &Method, route: &str) -> Need {
    let method = if method == Method::HEAD { "GET" } else { method.as_str() };
    let scopes: &[Scope] = match route.strip_prefix(COLLECTION) {
        Some(rest) => match (method, rest) {
            ("POST", "/query" | "/query/batch") => &[Query],
            ("POST", "/compare" | "/compare/answer") => &[Compare],
            ("GET", "") => &[Query, Read, Write],
            ("GET", "/items/{id}" | "/leakage") => &[Read],
            ("POST", "/get" | "/scroll" | "/explain" | "/dedup" | "/link" | "/cluster") => &[Read],
            ("POST", "/items" | "/import" | "/delete" | "/purge") => &[Write],
            ("DELETE", "/items/{id}") | ("PUT", "/items/{id}/payload") => &[Write],
            ("PUT" | "DELETE", "") | ("GET" | "PUT", "/snapshot") => &[Admin],
            _ => return Need::Everything,
        },
        None => match (method, route) {
            (_, "/healthz" | "/readyz" | "/openapi.json" | "/docs") => return Need::Nothing,
            // It asks for the nodes' own key.
            (_, crate::api::NODE_PATH) => return Need::Nothing,
            (_, page) if page.starts_with("/docs/") || super::console::has(page) => {
                return Need::Nothing;
            }
            ("GET", "/v1/info") => return Need::AnyKey,
            ("GET", "/metrics") => &[Metrics],
            ("GET", "/v1/collections") => &[Query, Read, Write],
            ("POST", "/v1/leakage/audit" | "/v1/leakage/tune") => &[Read],
            ("GET", "/v1/jobs" | "/v1/jobs/{id}" | "/v1/jobs/{id}/rows") => &[Read],
            ("DELETE", "/v1/jobs/{id}") => &[Read],
            _ => return Need::Everything,
        },
    };
    Need::AnyOf(scopes)
}

/// Whether a server in that role has the route. Together, an anonymizer and a supporter would learn
/// the requester's set, so no server has the routes of both.
pub fn is_served(route: &str, is_anonymizer: bool) -> bool {
    let is_for_both = !route.starts_with("/v1/") || route == "/v1/info";
    is_for_both || route.starts_with("/v1/anonymizer/") == is_anonymizer
}

impl Need {
    /// As the object of "needs".
    pub fn in_words(self) -> String {
        match self {
            Self::Nothing => "no key".into(),
            Self::AnyKey => "a key of any scope".into(),
            Self::AnyOf(scopes) => {
                let names = Vec::from_iter(scopes.iter().map(|it| format!("`{}`", it.name())));
                format!("a key with the scope {}", names.join(" or "))
            }
            Self::Everything => "an `admin` key that is not limited to some collections".into(),
        }
    }
}
