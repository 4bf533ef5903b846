//! How handlers answer.

use std::io::{self, Write};

use axum::http::HeaderValue;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use serde::Serialize;

use super::problem::Problem;
use crate::engine::Error;
use crate::memory::{self, Shortage};

pub type Reply = Result<Response, Problem>;

pub fn json(value: &impl Serialize) -> Reply {
    Ok(as_json(serde_json::to_vec(value).map_err(Problem::internal)?))
}

/// For a reply of any size to a request that changed nothing: it may be refused for want of memory.
pub fn large_json(value: &impl Serialize) -> Reply {
    let mut buffer = Budgeted { bytes: Vec::with_capacity(1024), shortage: None };
    match (serde_json::to_writer(&mut buffer, value), buffer.shortage) {
        (_, Some(shortage)) => Err(shortage.into()),
        (Err(error), None) => Err(Problem::internal(error)),
        (Ok(()), None) => Ok(as_json(buffer.bytes)),
    }
}

fn as_json(bytes: Vec<u8>) -> Response {
    let mut response = Response::new(bytes.into());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

struct Budgeted {
    bytes: Vec<u8>,
    shortage: Option<Shortage>,
}

impl Budgeted {
    /// Growing copies the buffer, and then fills as much again.
    #[cold]
    fn grow(&mut self, more: usize) -> io::Result<()> {
        let room = memory::reserve(2 * self.bytes.len() + more);
        let _room = room.map_err(|shortage| io::Error::other(*self.shortage.insert(shortage)))?;
        self.bytes.reserve(more);
        Ok(())
    }
}

impl Write for Budgeted {
    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.bytes.capacity() - self.bytes.len() < bytes.len() {
            self.grow(bytes.len())?;
        }
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).and(Ok(bytes.len()))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A reply whose pieces are made, off the connection's thread, as the client takes them. An error
/// breaks the connection, so that a part is never taken for the whole.
pub fn streamed(
    content_type: &'static str,
    pieces: impl Iterator<Item = Result<Vec<u8>, Error>> + Send + 'static,
) -> Response {
    let stream = futures_util::stream::unfold(pieces, async |mut pieces| {
        let next = tokio::task::spawn_blocking(move || Some((pieces.next()?, pieces)));
        let next = next.await.expect("making a piece does not panic");
        if let Some((Err(error), _)) = &next {
            tracing::error!("a streamed reply was broken off: {error}");
        }
        next
    });
    ([(CONTENT_TYPE, content_type)], axum::body::Body::from_stream(stream)).into_response()
}
