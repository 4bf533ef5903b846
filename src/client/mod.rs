//! The HTTP client that commands use.

use serde_json::Value;
use ureq::http::{Method, Request};

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("cannot reach the server at {0}: {1}")]
    Transport(String, ureq::Error),
    #[error("the server answered {status}: {detail}")]
    Refused { status: u16, detail: String },
}

pub struct Client {
    url: String,
    agent: ureq::Agent,
}

impl Client {
    pub fn new(url: String) -> Self {
        // Records must not pass through a proxy that the environment happens to name.
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        Self { url, agent: config.build().into() }
    }

    pub fn get(&self, path: &str) -> Result<Value, ClientError> {
        self.call(Method::GET, path, String::new())
    }

    pub fn put(&self, path: &str, body: &Value) -> Result<Value, ClientError> {
        self.call(Method::PUT, path, body.to_string())
    }

    pub fn post(&self, path: &str, body: &Value) -> Result<Value, ClientError> {
        self.call(Method::POST, path, body.to_string())
    }

    fn call(&self, method: Method, path: &str, body: String) -> Result<Value, ClientError> {
        let exchange = || {
            let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
            let mut response = self.agent.run(request.body(body)?)?;
            Ok((response.status(), response.body_mut().read_json::<Value>()?))
        };
        match exchange().map_err(|error| ClientError::Transport(self.url.clone(), error))? {
            (status, reply) if status.is_success() => Ok(reply),
            (status, problem) => Err(ClientError::Refused {
                status: status.as_u16(),
                detail: problem["detail"].as_str().unwrap_or_default().into(),
            }),
        }
    }
}
