//! Who may call the server.

use std::net::IpAddr;

use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::{HeaderMap, StatusCode, Uri};

use super::App;
use super::caller::Caller;
use super::problem::Problem;
use crate::engine::SECRET_PREFIX;

/// The key that grants everything. Only its hash is kept, and hashes compare in constant time.
pub struct AdminKey(blake3::Hash);

impl AdminKey {
    /// `None` if the trimmed text is empty, or could not be sent in a header.
    pub fn new(text: &str) -> Option<Self> {
        let text = text.trim();
        let is_usable = !text.is_empty() && !text.chars().any(char::is_control);
        is_usable.then(|| Self(blake3::hash(text.as_bytes())))
    }
}

pub fn authenticate(app: &App, headers: &HeaderMap) -> Result<Caller, Problem> {
    let Some(admin_key) = &app.config.admin_key else { return Ok(Caller::Operator) };
    let unauthorized = || {
        let detail =
            "send an API key that is not revoked or expired, as `Authorization: Bearer KEY`";
        Problem::new(StatusCode::UNAUTHORIZED, "unauthorized", detail)
    };
    let secret = match headers.get(AUTHORIZATION).and_then(|it| it.as_bytes().split_at_checked(7)) {
        Some((scheme, secret)) if scheme.eq_ignore_ascii_case(b"Bearer ") => secret.trim_ascii(),
        _ => return Err(unauthorized()),
    };
    if blake3::hash(secret) == admin_key.0 {
        return Ok(Caller::Operator);
    }
    match app.engine.get() {
        Some(engine) => engine.authenticate(secret).map(Caller::Key).ok_or_else(unauthorized),
        None if secret.starts_with(SECRET_PREFIX.as_bytes()) => Err(Problem::still_loading()),
        None => Err(unauthorized()),
    }
}

/// With no API key, a web page could reach the server through the user's browser: by posting to
/// it, which shows in `Origin`, or by pointing its own name at 127.0.0.1, which shows in `Host`.
pub fn check_loopback(headers: &HeaderMap, uri: &Uri) -> Result<(), Problem> {
    let origins = headers.get_all(ORIGIN).into_iter();
    let origins = origins.map(|origin| Some(origin.to_str().ok()?.split_once("://")?.1));
    let hosts = headers.get_all(HOST).into_iter().map(|host| host.to_str().ok());
    let target = uri.authority().map(|authority| Some(authority.as_str()));
    if origins.chain(hosts).chain(target).all(|authority| authority.is_some_and(is_loopback)) {
        return Ok(());
    }
    Err(Problem::new(
        StatusCode::FORBIDDEN,
        "not_loopback",
        "without an API key, Host and Origin must be loopback; to be reached under another name, \
         start the server with --api-key-file",
    ))
}

fn is_loopback(authority: &str) -> bool {
    let host = match authority.rsplit_once(':') {
        Some((host, port)) if port.bytes().all(|byte| byte.is_ascii_digit()) => host,
        _ => authority,
    };
    let address = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
    address.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        || host.eq_ignore_ascii_case("localhost")
}
