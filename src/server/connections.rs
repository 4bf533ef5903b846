//! Accepts connections, up to a limit, and closes those that keep the server waiting.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio_io_timeout::TimeoutWriter;
use tower::Service;

use super::body::Arriving;
use super::{App, routes};
use crate::memory;
use crate::model::limits;

/// The most that a connection buffers, and so the longest head of a request.
const BUFFER_BYTES: usize = 64 << 10;
/// The server's memory for each connection that it allows.
const MEMORY_A_CONNECTION: usize = 512 << 10;

/// The address that a request came from.
#[derive(Clone, Copy)]
pub struct Peer(pub IpAddr);

/// It leaves half the descriptors to the collections.
pub fn limit() -> usize {
    let descriptors = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    let by_descriptors = descriptors.map_or(usize::MAX, |count| count as usize / 2);
    limits::CONNECTIONS.min(by_descriptors).min(memory::limit() / MEMORY_A_CONNECTION)
}

/// Returns once `stop` has resolved and the requests in flight are answered.
pub async fn serve(mut listener: TcpListener, app: Arc<App>, stop: impl Future) {
    let (router, shutdown, limit) = (routes::router(&app), GracefulShutdown::new(), limit());
    let accepting = async {
        loop {
            // axum's way of accepting waits out a lack of descriptors.
            let (stream, address) = Listener::accept(&mut listener).await;
            if shutdown.count() >= limit {
                app.metrics.refused_connections.inc();
                continue;
            }
            let (app, router, peer) = (app.clone(), router.clone(), Peer(address.ip()));
            tokio::spawn(Connection { app, router, peer }.run(stream, shutdown.watcher()));
        }
    };
    tokio::select! {
        () = accepting => {}
        _ = stop => {}
    }
    drop(listener);
    shutdown.shutdown().await;
}

struct Connection {
    app: Arc<App>,
    router: Router,
    peer: Peer,
}

impl Connection {
    async fn run(self, stream: TcpStream, watcher: Watcher) {
        let patience = self.app.config.idle_timeout;
        // Replies are written whole, so waiting to fill a packet only delays them.
        let _ = stream.set_nodelay(true);
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(patience));
        let stream = Box::pin(stream);
        self.app.metrics.connections.inc();
        if let Some(tls) = &self.app.config.tls {
            if let Ok(Ok(stream)) = tokio::time::timeout(patience, tls.0.accept(stream)).await {
                self.speak_http(stream, watcher).await;
            }
        } else {
            self.speak_http(stream, watcher).await;
        }
        self.app.metrics.connections.dec();
    }

    async fn speak_http(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + 'static,
        watcher: Watcher,
    ) {
        let (router, peer, patience) =
            (self.router.clone(), self.peer, self.app.config.idle_timeout);
        let service = hyper::service::service_fn(move |mut request: Request<_>| {
            request.extensions_mut().insert(peer);
            router.clone().call(Arriving::wrap(request, patience))
        });
        // The wait for a head also runs between requests, which is what ends idle connections.
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(patience)
            .max_buf_size(BUFFER_BYTES)
            .serve_connection(TokioIo::new(stream), service);
        // A connection that breaks is its client's business.
        let _ = watcher.watch(connection).await;
    }
}
