//! The HTTP server.

mod access;
mod extract;
mod gate;
mod metrics;
mod problem;
mod routes;
mod spec;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio::sync::SetOnce;

pub use access::ApiKey;

use self::metrics::Metrics;
use crate::engine::{self, Engine, OpenError};

/// How long a shutdown waits for requests in flight.
const DRAIN: Duration = Duration::from_secs(20);

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error(
        "{0} is not a loopback address, and there is no API key; write one with `nearveil keygen \
         FILE` and pass --api-key-file FILE"
    )]
    Exposed(SocketAddr),
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, std::io::Error),
    #[error(transparent)]
    Open(#[from] OpenError),
}

/// What every handler shares.
struct App {
    /// Set once every collection is loaded.
    engine: SetOnce<Arc<Engine>>,
    api_key: Option<ApiKey>,
    metrics: Metrics,
}

pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    app: Arc<App>,
}

impl Server {
    pub async fn bind(address: SocketAddr, api_key: Option<ApiKey>) -> Result<Self, ServeError> {
        if api_key.is_none() && !address.ip().is_loopback() {
            return Err(ServeError::Exposed(address));
        }
        let failed = |error| ServeError::Listen(address, error);
        let listener = TcpListener::bind(address).await.map_err(failed)?;
        let app = Arc::new(App { engine: SetOnce::new(), api_key, metrics: Metrics::new() });
        Ok(Self { address: listener.local_addr().map_err(failed)?, listener, app })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Loads the data and serves until `stop` resolves. Health checks are answered while it loads,
    /// and other requests wait.
    pub async fn run(
        self,
        options: engine::Options,
        stop: impl Future<Output = ()>,
    ) -> Result<(), ServeError> {
        let Self { listener, address, app } = self;
        // Replies are written whole, so waiting to fill a packet only delays them.
        let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
        let (drain, draining) = tokio::sync::oneshot::channel::<()>();
        let serving = axum::serve(listener, routes::router(&app))
            .with_graceful_shutdown(async { _ = draining.await });
        let serving = tokio::spawn(serving.into_future());

        // The allocator keeps what a thread has freed until that thread ends, so this one does.
        let (loaded, engine) = tokio::sync::oneshot::channel();
        std::thread::spawn(move || _ = loaded.send(Engine::open(&options)));
        let engine = Arc::new(engine.await.expect("loading does not panic")?);
        let _ = app.engine.set(engine.clone());
        tracing::info!("listening on http://{address}");

        stop.await;
        tracing::info!("shutting down");
        engine.begin_shutdown();
        drop(drain);
        if tokio::time::timeout(DRAIN, serving).await.is_err() {
            tracing::warn!("gave up waiting for requests in flight");
        }
        Ok(())
    }
}
