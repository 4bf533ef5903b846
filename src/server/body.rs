//! Request bodies, bounded in size, in memory and in how slowly they may arrive.

use std::io::{self, Read};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::{Bytes, HttpBody};
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use axum::http::header::EXPECT;
use http_body_util::BodyExt;
use hyper::body::{Frame, Incoming, SizeHint};
use tokio::time::{Instant, Sleep};

use super::problem::Problem;
use crate::memory::{self, Reservation};
use crate::model::limits;

/// A body that is slower than this, for long, is given up on.
const SLOWEST_BYTES_A_SECOND: u32 = 16 << 10;
/// How long the rest of a refused body is taken.
const DISCARDING: Duration = Duration::from_secs(10);
/// What parsing may make of one element of a JSON array.
const BYTES_AN_ELEMENT: usize = 56;

/// A body on its way in. It fails if its sender keeps the server waiting.
pub struct Arriving {
    /// `None` once it has ended or failed.
    incoming: Option<Incoming>,
    patience: Duration,
    /// Waiting uses it up, and bytes earn it back.
    patience_left: Duration,
    timer: Option<Pin<Box<Sleep>>>,
    /// The client sends nothing until the server starts to read.
    awaits_continue: bool,
}

impl Arriving {
    pub fn wrap(request: Request<Incoming>, patience: Duration) -> Request<Self> {
        let awaits_continue = request.headers().contains_key(EXPECT);
        request.map(|incoming| Self {
            incoming: Some(incoming),
            patience,
            patience_left: patience,
            timer: None,
            awaits_continue,
        })
    }
}

impl HttpBody for Arriving {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let this = self.get_mut();
        this.awaits_continue = false;
        let Some(incoming) = &mut this.incoming else { return Poll::Ready(None) };
        let Poll::Ready(frame) = Pin::new(incoming).poll_frame(context) else {
            let left = this.patience_left;
            let timer = this.timer.get_or_insert_with(|| Box::pin(tokio::time::sleep(left)));
            ready!(timer.as_mut().poll(context));
            this.incoming = None;
            return Poll::Ready(Some(Err(io::ErrorKind::TimedOut.into())));
        };
        if let Some(timer) = this.timer.take() {
            this.patience_left = timer.deadline().saturating_duration_since(Instant::now());
        }
        match &frame {
            Some(Ok(frame)) => {
                let bytes = frame.data_ref().map_or(0, Bytes::len);
                let earned = Duration::from_secs(bytes as u64) / SLOWEST_BYTES_A_SECOND;
                this.patience_left = this.patience.min(this.patience_left + earned);
            }
            Some(Err(_)) | None => this.incoming = None,
        }
        Poll::Ready(frame.map(|frame| frame.map_err(io::Error::other)))
    }

    fn size_hint(&self) -> SizeHint {
        self.incoming.as_ref().map_or(SizeHint::with_exact(0), Incoming::size_hint)
    }
}

/// Most clients send the whole body before they read, and would see a broken pipe instead of a
/// refusal. So take what they send, for a while, as the reply goes out.
impl Drop for Arriving {
    fn drop(&mut self) {
        let unread = self.incoming.take().filter(|it| !it.is_end_stream() && !self.awaits_continue);
        if let (Some(mut unread), Ok(runtime)) = (unread, tokio::runtime::Handle::try_current()) {
            let discard = async move { while let Some(Ok(_)) = unread.frame().await {} };
            runtime.spawn(async { tokio::time::timeout(DISCARDING, discard).await });
        }
    }
}

async fn next_piece(body: &mut axum::body::Body) -> Result<Option<Bytes>, Problem> {
    let piece = body.frame().await.transpose().map_err(|error| {
        match error.into_inner().downcast::<io::Error>().map(|error| error.kind()) {
            Ok(io::ErrorKind::TimedOut) => {
                Problem::new(StatusCode::REQUEST_TIMEOUT, "too_slow", "the body came too slowly")
            }
            _ => cut_short(),
        }
    })?;
    Ok(piece.map(|frame| frame.into_data().unwrap_or_default()))
}

/// The whole body, whatever its `Content-Type`. It holds a reservation of the memory to parse it.
pub struct Body(pub Bytes);

struct Reserved {
    bytes: Vec<u8>,
    _room: Reservation,
}

impl AsRef<[u8]> for Reserved {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl<S: Sync> FromRequest<S> for Body {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let (mut body, mut bytes) = (request.into_body(), Vec::new());
        loop {
            // Nothing is reserved for what is only declared, or silent clients could take it all.
            let expected = bytes.len().saturating_add(body.size_hint().lower() as usize);
            if expected > limits::BODY_BYTES {
                return Err(too_large());
            }
            memory::check(2 * expected)?;
            let Some(piece) = next_piece(&mut body).await? else { break };
            if bytes.capacity() < bytes.len() + piece.len() {
                bytes.reserve(expected.min(8 * (bytes.len() + piece.len())) - bytes.len());
            }
            bytes.extend_from_slice(&piece);
        }
        let _room = room_to_parse(&bytes)?;
        Ok(Self(Bytes::from_owner(Reserved { bytes, _room })))
    }
}

pub fn room_to_parse(json: &[u8]) -> Result<Reservation, Problem> {
    let elements = memchr::memchr_iter(b',', json).count();
    Ok(memory::reserve(2 * json.len() + BYTES_AN_ELEMENT * elements)?)
}

pub fn cut_short() -> Problem {
    Problem::new(StatusCode::BAD_REQUEST, "bad_body", "the body was cut short")
}

fn too_large() -> Problem {
    let detail = format!(
        "a body is at most {} MiB ({} bytes); `nearveil import` sends a large file in batches",
        limits::BODY_BYTES >> 20,
        limits::BODY_BYTES
    );
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "body_too_large", detail)
}

/// A body of any length, for a thread that may block to read as it arrives.
pub struct Upload {
    body: axum::body::Body,
    piece: Bytes,
    runtime: tokio::runtime::Handle,
}

impl<S: Sync> FromRequest<S> for Upload {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let runtime = tokio::runtime::Handle::current();
        Ok(Self { body: request.into_body(), piece: Bytes::new(), runtime })
    }
}

impl Read for Upload {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.piece.is_empty() {
            let next = self.runtime.block_on(next_piece(&mut self.body));
            match next
                .map_err(|_| io::Error::other("the body was cut short, or came too slowly"))?
            {
                Some(piece) => self.piece = piece,
                None => return Ok(0),
            }
        }
        (&self.piece.split_to(buffer.len().min(self.piece.len()))[..]).read(buffer)
    }
}
