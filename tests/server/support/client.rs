//! An HTTP client that follows its server across restarts.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use ureq::http::{HeaderMap, Request};

use super::{PATIENCE, wait_for};

#[derive(Clone)]
pub struct Client {
    agent: ureq::Agent,
    /// `None` while the server is down.
    address: Arc<Mutex<Option<String>>>,
    headers: Vec<(&'static str, String)>,
}

impl Client {
    pub(super) fn new() -> Self {
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        let agent = config.timeout_global(Some(PATIENCE)).build().into();
        Self { agent, address: Arc::default(), headers: Vec::new() }
    }

    pub(super) fn point_at(&self, address: Option<String>) {
        *self.address.lock().unwrap() = address;
    }

    #[track_caller]
    pub fn url(&self) -> String {
        format!("http://{}", self.address().expect("the server is running"))
    }

    pub fn address(&self) -> Option<String> {
        self.address.lock().unwrap().clone()
    }

    pub fn with_header(&self, name: &'static str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.push((name, value.into()));
        client
    }

    pub fn with_key(&self, secret: &str) -> Self {
        let mut client = self.clone();
        client.headers.retain(|(name, _)| *name != "authorization");
        client.with_header("authorization", &format!("Bearer {secret}"))
    }

    /// A client with a new API key, and that key's id.
    #[track_caller]
    pub fn granted(&self, grant: Value) -> (Self, String) {
        let key = self.send("POST", "/v1/keys", grant).expect(201).json();
        (self.with_key(key["secret"].as_str().unwrap()), key["id"].as_str().unwrap().into())
    }

    pub fn try_send(&self, method: &str, path: &str, body: &[u8]) -> Result<Reply, ureq::Error> {
        let address = self.address().ok_or(ureq::Error::ConnectionFailed)?;
        let mut request = Request::builder().method(method).uri(format!("http://{address}{path}"));
        for (name, value) in &self.headers {
            request = request.header(*name, value);
        }
        let response = match method {
            "POST" | "PUT" => self.agent.run(request.body(body)?)?,
            _ => self.agent.run(request.body(())?)?,
        };
        let (parts, body) = response.into_parts();
        let bytes = body.into_with_config().read_to_vec()?;
        let text = String::from_utf8_lossy(&bytes).into();
        Ok(Reply { status: parts.status.as_u16(), headers: parts.headers, text, bytes })
    }

    #[track_caller]
    pub fn send(&self, method: &str, path: &str, body: impl ToString) -> Reply {
        self.try_send(method, path, body.to_string().as_bytes()).expect("the server answers")
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, "")
    }

    pub fn collection(&self, name: &str) -> Collection {
        Collection { client: self.clone(), name: name.into() }
    }

    #[track_caller]
    pub fn create(&self, name: &str, settings: Value) -> Collection {
        let collection = self.collection(name);
        collection.send("PUT", "", settings).expect(201);
        collection
    }

    /// The value of a series, named with its labels as `/metrics` spells them.
    pub fn metric(&self, series: &str) -> Option<f64> {
        let text = self.get("/metrics").expect(200).text;
        text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }
}

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    pub bytes: Vec<u8>,
}

impl Reply {
    #[track_caller]
    pub fn expect(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{:.500}", self.text);
        self
    }

    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).expect("the reply is JSON")
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        self.expect(200).json()
    }

    /// Checks that this is a well-formed error, and returns it.
    #[track_caller]
    pub fn problem(self, status: u16, code: &str) -> Value {
        let reply = self.expect(status);
        assert_eq!(reply.header("content-type"), "application/problem+json");
        let problem = reply.json();
        assert_eq!((&problem["status"], &problem["code"]), (&json!(status), &json!(code)));
        assert!(problem["detail"].as_str().is_some_and(|detail| !detail.is_empty()), "{problem}");
        problem
    }

    /// Checks that this is a 422 that names `field`, or none if that is empty. Returns its detail.
    #[track_caller]
    pub fn invalid(self, field: &str) -> String {
        let problem = self.problem(422, "invalid");
        assert_eq!(problem["field"].as_str().unwrap_or_default(), field, "{problem}");
        problem["detail"].as_str().unwrap().into()
    }
}

/// The routes of one collection. Methods that do not return a [`Reply`] expect success.
#[derive(Clone)]
pub struct Collection {
    pub(super) client: Client,
    pub name: String,
}

impl Collection {
    pub fn path(&self, route: &str) -> String {
        format!("/v1/collections/{}{route}", self.name)
    }

    #[track_caller]
    pub fn send(&self, method: &str, route: &str, body: impl ToString) -> Reply {
        self.client.send(method, &self.path(route), body)
    }

    #[track_caller]
    pub fn get(&self, route: &str) -> Reply {
        self.send("GET", route, "")
    }

    #[track_caller]
    pub fn post(&self, route: &str, body: impl ToString) -> Reply {
        self.send("POST", route, body)
    }

    /// `None` if the server went away before it answered.
    pub fn try_post(&self, route: &str, body: Value) -> Option<Reply> {
        self.client.try_send("POST", &self.path(route), body.to_string().as_bytes()).ok()
    }

    #[track_caller]
    pub fn insert(&self, items: impl IntoIterator<Item = Value>) -> Value {
        self.post("/items", json!({"items": Value::from_iter(items)})).ok()
    }

    /// Returns how many were deleted.
    #[track_caller]
    pub fn delete(&self, ids: impl IntoIterator<Item: Into<Value>>) -> u64 {
        let reply = self.post("/delete", json!({"ids": Value::from_iter(ids)})).ok();
        reply["deleted"].as_u64().unwrap()
    }

    #[track_caller]
    pub fn snapshot(&self) -> Vec<u8> {
        self.get("/snapshot").expect(200).bytes
    }

    #[track_caller]
    pub fn restore(&self, snapshot: &[u8]) -> Reply {
        self.client.try_send("PUT", &self.path("/snapshot"), snapshot).expect("the server answers")
    }

    #[track_caller]
    pub fn purge(&self) {
        self.post("/purge", "").ok();
    }

    #[track_caller]
    pub fn query(&self, query: Value) -> Value {
        self.post("/query", query).ok()
    }

    #[track_caller]
    pub fn query_batch(&self, queries: impl IntoIterator<Item = Value>) -> Vec<Value> {
        let reply = self.post("/query/batch", json!({"queries": Value::from_iter(queries)})).ok();
        list(&reply["results"]).into()
    }

    #[track_caller]
    pub fn count(&self) -> usize {
        self.get("").ok()["count"].as_u64().unwrap() as usize
    }

    /// Every item that a scroll with these options gives.
    #[track_caller]
    pub fn scroll(&self, mut options: Value) -> Vec<Value> {
        let mut items = Vec::new();
        loop {
            let page = self.post("/scroll", &options).ok();
            items.extend_from_slice(list(&page["items"]));
            if page.get("next_cursor").unwrap().is_null() {
                return items;
            }
            options["cursor"] = page["next_cursor"].clone();
        }
    }

    #[track_caller]
    pub fn wait_until_trained(&self) {
        wait_for("training", || (self.get("").ok()["index"]["state"] == "ready").then_some(()));
    }

    /// The value of `nearveil_collection_{name}`.
    #[track_caller]
    pub fn metric(&self, name: &str) -> f64 {
        let series = format!("nearveil_collection_{name}{{collection=\"{}\"}}", self.name);
        self.client.metric(&series).expect("the series exists")
    }
}

#[track_caller]
pub fn list(array: &Value) -> &[Value] {
    array.as_array().expect("an array")
}

/// The ids of an answer's hits, a reply's items, or an array of either.
#[track_caller]
pub fn ids(reply: &Value) -> Vec<&str> {
    let entries = reply.get("hits").or(reply.get("items")).unwrap_or(reply);
    list(entries).iter().map(|entry| entry["id"].as_str().unwrap()).collect()
}

#[track_caller]
pub fn scores(answer: &Value) -> Vec<f64> {
    list(&answer["hits"]).iter().map(|hit| hit["score"].as_f64().unwrap()).collect()
}
