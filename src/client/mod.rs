//! The HTTP client that commands use, and the one that nodes do.

mod comparison;
mod courier;

use std::io::Read;
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::Value;
use ureq::Body;
use ureq::http::header::{AUTHORIZATION, RETRY_AFTER};
use ureq::http::{Method, Request, Response};
use ureq::tls::{PemItem, RootCerts, TlsConfig};
use zeroize::Zeroizing;

pub use self::comparison::{ComparisonError, compare};
pub use self::courier::HttpCourier;
use crate::api::OWNER_KEY_HEADER;
use crate::crypto::Key;

/// How long a request is repeated while the server says to try again.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("cannot reach the server at {0}: {1}")]
    Transport(String, ureq::Error),
    #[error("the server answered {status}: {detail}")]
    Refused { status: u16, detail: String, field: Option<String> },
}

impl ClientError {
    /// Whether the request is sure to have had no effect.
    pub fn changed_nothing(&self) -> bool {
        match self {
            Self::Refused { status, .. } => matches!(status, ..500 | 503 | 507),
            Self::Transport(_, ureq::Error::Io(error)) => {
                error.kind() == std::io::ErrorKind::ConnectionRefused
            }
            Self::Transport(_, error) => {
                matches!(error, ureq::Error::HostNotFound | ureq::Error::ConnectionFailed)
            }
        }
    }

    /// The place in a batch of the entry at fault.
    pub fn entry(&self) -> Option<usize> {
        let Self::Refused { field: Some(field), .. } = self else { return None };
        field.split_once('[')?.1.split_once(']')?.0.parse().ok()
    }
}

pub struct Client {
    url: String,
    agent: ureq::Agent,
    headers: Vec<(String, Zeroizing<String>)>,
    patience: Duration,
}

impl Client {
    /// With `ca_file`, only the authorities in it are trusted.
    pub fn new(url: &str, ca_file: Option<&Path>) -> Result<Self, String> {
        let roots = ca_file.map_or(Ok(RootCerts::WebPki), read_authorities)?;
        // Records and keys must not go to a proxy that the environment happens to name, nor
        // wherever a redirect points.
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .max_redirects(0)
            .tls_config(TlsConfig::builder().root_certs(roots).build());
        let url = url.trim_end_matches('/').into();
        Ok(Self { url, agent: config.build().into(), headers: Vec::new(), patience: PATIENCE })
    }

    /// It then repeats no request.
    pub fn impatient(self) -> Self {
        Self { patience: Duration::ZERO, ..self }
    }

    pub fn set_api_key(&mut self, key: &str) {
        self.headers.push((AUTHORIZATION.to_string(), format!("Bearer {}", key.trim()).into()));
    }

    pub fn set_owner_key(&mut self, key: &Key) {
        self.headers.push((OWNER_KEY_HEADER.into(), hex::encode(key.expose()).into()));
    }

    pub fn get(&self, path: &str) -> Result<Value, ClientError> {
        self.call(Method::GET, path, String::new())
    }

    pub fn delete(&self, path: &str) -> Result<Value, ClientError> {
        self.call(Method::DELETE, path, String::new())
    }

    pub fn put(&self, path: &str, body: impl ToString) -> Result<Value, ClientError> {
        self.call(Method::PUT, path, body.to_string())
    }

    pub fn post(&self, path: &str, body: impl ToString) -> Result<Value, ClientError> {
        self.call(Method::POST, path, body.to_string())
    }

    /// The same without a copy, for a large body.
    pub fn post_text(&self, path: &str, body: String) -> Result<Value, ClientError> {
        self.call(Method::POST, path, body)
    }

    pub fn post_for_bytes(&self, path: &str, body: impl ToString) -> Result<Vec<u8>, ClientError> {
        let reply = self.send(Method::POST, path, body.to_string())?;
        reply.into_with_config().read_to_vec().map_err(|error| self.unreachable(error))
    }

    /// The body of a reply of any length, to be read as it arrives.
    pub fn stream(&self, path: &str) -> Result<impl Read + use<>, ClientError> {
        Ok(self.send(Method::GET, path, String::new())?.into_reader())
    }

    fn call(&self, method: Method, path: &str, body: String) -> Result<Value, ClientError> {
        self.json(self.send(method, path, body)?)
    }

    fn exchange(
        &self,
        method: &Method,
        path: &str,
        body: &str,
    ) -> Result<Response<Body>, ureq::Error> {
        let mut request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        for (name, value) in &self.headers {
            request = request.header(name, value.as_str());
        }
        self.agent.run(request.body(body)?)
    }

    /// The body of a reply that is not a refusal. A busy server is asked again, as it says.
    fn send(&self, method: Method, path: &str, body: String) -> Result<Body, ClientError> {
        let deadline = Instant::now() + self.patience;
        let (head, body) = loop {
            let reply = self.exchange(&method, path, &body).map_err(|it| self.unreachable(it))?;
            let seconds =
                reply.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
            match seconds.map(|seconds: u32| Duration::from_secs(seconds.into())) {
                Some(wait)
                    if reply.status().as_u16() >= 400 && Instant::now() + wait < deadline =>
                {
                    std::thread::sleep(wait)
                }
                _ => break reply.into_parts(),
            }
        };
        if head.status.is_success() {
            return Ok(body);
        }
        let problem = self.json(body)?;
        Err(ClientError::Refused {
            status: head.status.as_u16(),
            detail: problem["detail"].as_str().unwrap_or_default().into(),
            field: problem["field"].as_str().map(String::from),
        })
    }

    fn json(&self, body: Body) -> Result<Value, ClientError> {
        body.into_with_config().read_json().map_err(|error| self.unreachable(error))
    }

    fn unreachable(&self, error: ureq::Error) -> ClientError {
        ClientError::Transport(self.url.clone(), error)
    }
}

fn read_authorities(path: &Path) -> Result<RootCerts, String> {
    let pem = std::fs::read(path).map_err(|it| format!("cannot read {}: {it}", path.display()))?;
    let certificates = Vec::from_iter(ureq::tls::parse_pem(&pem).filter_map(|item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    }));
    if certificates.is_empty() {
        return Err(format!("{} holds no PEM certificate", path.display()));
    }
    Ok(RootCerts::new_with_certs(&certificates))
}
