//! The web console: static files, which call the API as any client does.

use axum::Router;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::routing::get;

/// Even if an id or a payload were taken for markup, nothing could run or leave.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
                      img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

macro_rules! script {
    ($name:literal) => {
        (concat!("/console/", $name), "text/javascript; charset=utf-8", include_str!($name))
    };
}

const FILES: &[(&str, &str, &str)] = &[
    ("/", "text/html; charset=utf-8", include_str!("index.html")),
    ("/console/style.css", "text/css; charset=utf-8", include_str!("style.css")),
    script!("api.js"),
    script!("collections.js"),
    script!("dom.js"),
    script!("leakage.js"),
    script!("main.js"),
    script!("plot.js"),
    script!("search.js"),
    script!("tuning.js"),
];

pub fn has(path: &str) -> bool {
    FILES.iter().any(|file| file.0 == path)
}

pub fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.iter().fold(Router::new(), |router, &(path, content_type, text)| {
        let headers = [
            (CONTENT_TYPE, content_type),
            (CONTENT_SECURITY_POLICY, POLICY),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (REFERRER_POLICY, "no-referrer"),
            (CACHE_CONTROL, "no-cache"),
        ];
        router.route(path, get(async move || (headers, text)))
    })
}
