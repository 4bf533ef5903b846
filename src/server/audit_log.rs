//! Who did what, as JSON lines. A line has no content, no item's id and no secret.
//!
//! Like calls within a second share a line, so that the log costs a busy server little. A thread of
//! its own writes it, so that a slow disk or a full pipe holds up no request.

use std::fs::File;
use std::io::{self, Write};
use std::net::IpAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::extract::Request;
use axum::response::Response;
use compact_str::CompactString;
use hashbrown::HashMap;
use parking_lot::Mutex;
use serde::Serialize;

use super::ServeError;
use super::caller::Caller;
use super::connections::Peer;
use super::metrics::method_label;
use super::policy::Need;
use crate::model::{CollectionName, Scope};

const PERIOD: Duration = Duration::from_secs(1);
/// Past this many lines in a second, refusals lose the fields that a stranger can vary.
const MOST_LINES: usize = 4096;

/// On a response: the id of the key or the job that the call made or ended.
#[derive(Clone)]
pub struct Object(pub String);

#[derive(PartialEq, Eq, Hash, Serialize)]
pub struct Call {
    /// A key's id, or `admin`. Null if the caller had no valid key.
    key: Option<CompactString>,
    peer: Option<IpAddr>,
    method: &'static str,
    route: Option<CompactString>,
    #[serde(skip_serializing_if = "Option::is_none")]
    collection: Option<CompactString>,
    #[serde(skip_serializing_if = "Option::is_none")]
    object: Option<String>,
    /// Null if the client left before the answer. A write may have gone through.
    status: Option<u16>,
    #[serde(skip)]
    is_administration: bool,
}

impl Call {
    pub fn new(request: &Request, route: Option<&str>, need: Need) -> Self {
        Self {
            key: None,
            peer: request.extensions().get::<Peer>().map(|peer| peer.0),
            method: method_label(request.method()),
            route: route.map(Into::into),
            collection: None,
            object: None,
            status: None,
            is_administration: matches!(need, Need::Everything | Need::AnyOf([Scope::Admin])),
        }
    }

    pub fn identify(&mut self, caller: &Caller, collection: Option<&str>) {
        self.key = Some(caller.key().map_or("admin", |key| &key.id).into());
        self.collection = collection.filter(|it| CollectionName::new(it).is_ok()).map(Into::into);
    }

    pub fn answered(&mut self, response: &Response) {
        self.status = Some(response.status().as_u16());
        self.object = response.extensions().get::<Object>().map(|object| object.0.clone());
    }
}

#[derive(Serialize)]
struct Line<'a> {
    /// That of the first of the calls.
    time: String,
    #[serde(flatten)]
    call: &'a Call,
    count: u64,
}

struct Tally {
    calls: Mutex<HashMap<Call, (SystemTime, u64)>>,
    /// Held while lines are written. `None` is standard error.
    path: Mutex<Option<PathBuf>>,
}

pub struct AuditLog {
    tally: Arc<Tally>,
    writer: std::thread::Thread,
}

/// It is opened for each write, so that it can be rotated by renaming.
fn open(path: &Path) -> io::Result<File> {
    File::options().create(true).append(true).mode(0o600).open(path)
}

impl AuditLog {
    pub fn start(path: Option<PathBuf>) -> Result<Self, ServeError> {
        if let Some(path) = &path {
            open(path).map_err(|error| ServeError::AuditLog(path.clone(), error))?;
        }
        let tally = Arc::new(Tally { calls: Mutex::default(), path: Mutex::new(path) });
        let watched = Arc::downgrade(&tally);
        let writer = std::thread::spawn(move || {
            while watched.upgrade().map(|tally| tally.flush()).is_some() {
                std::thread::park_timeout(PERIOD);
            }
        });
        Ok(Self { tally, writer: writer.thread().clone() })
    }

    pub fn record(&self, mut call: Call) {
        let is_refused = call.status.is_some_and(|status| status >= 400);
        let is_urgent = call.is_administration && !is_refused;
        let mut calls = self.tally.calls.lock();
        if is_refused && calls.len() >= MOST_LINES {
            (call.peer, call.collection) = (None, None);
        }
        calls.entry(call).or_insert_with(|| (SystemTime::now(), 0)).1 += 1;
        if is_urgent {
            self.writer.unpark();
        }
    }

    pub fn flush(&self) {
        self.tally.flush();
    }
}

impl Tally {
    fn flush(&self) {
        let path = self.path.lock();
        let mut calls = Vec::from_iter(std::mem::take(&mut *self.calls.lock()));
        calls.sort_by_key(|(_, (time, _))| *time);
        let mut text = Vec::new();
        for (call, (time, count)) in &calls {
            let time = humantime::format_rfc3339_millis(*time).to_string();
            serde_json::to_writer(&mut text, &Line { time, call, count: *count })
                .expect("it is JSON");
            text.push(b'\n');
        }
        let to_file = |path| open(path)?.write_all(&text);
        if let Some(Err(error)) = path.as_deref().filter(|_| !text.is_empty()).map(to_file) {
            tracing::error!("cannot write the audit log, so its lines follow here: {error}");
        } else if path.is_some() {
            return;
        }
        let _ = io::stderr().write_all(&text);
    }
}
