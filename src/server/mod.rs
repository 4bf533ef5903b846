//! The HTTP server.

mod access;
mod audit_log;
mod body;
mod caller;
mod connections;
mod console;
mod extract;
mod freshness;
mod gate;
mod metrics;
mod policy;
mod problem;
mod reply;
mod routes;
mod spec;
mod tls;
mod work;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::sync::SetOnce;

pub use access::AdminKey;
pub use tls::Tls;

use self::audit_log::AuditLog;
use self::metrics::Metrics;
use crate::engine::{Engine, OpenError};
use crate::protocol::{KeyHolder, Sessions};
use crate::store::Watch;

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
    #[error("cannot write the audit log {0}: {1}")]
    AuditLog(PathBuf, std::io::Error),
    #[error(transparent)]
    Open(#[from] OpenError),
}

pub struct Config {
    pub listen: SocketAddr,
    pub admin_key: Option<AdminKey>,
    pub tls: Option<Tls>,
    /// Without one, a server that has an admin key logs to standard error.
    pub audit_log: Option<PathBuf>,
    /// How long a client may keep the server waiting.
    pub idle_timeout: Duration,
    /// It holds the keys of homomorphic comparisons, and serves no collection.
    pub is_anonymizer: bool,
    /// Its engine is one of several nodes, and so catches up before each request.
    pub is_node: bool,
}

impl Config {
    pub const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

    /// Plain HTTP with no key, on any free port.
    pub fn loopback() -> Self {
        Self {
            listen: ([127, 0, 0, 1], 0).into(),
            admin_key: None,
            tls: None,
            audit_log: None,
            idle_timeout: Self::IDLE_TIMEOUT,
            is_anonymizer: false,
            is_node: false,
        }
    }
}

/// What every handler shares.
struct App {
    /// Set once every collection is loaded.
    engine: SetOnce<Arc<Engine>>,
    /// Set before the engine, if that is a node.
    watch: OnceLock<Watch>,
    config: Config,
    metrics: Metrics,
    audit_log: Option<AuditLog>,
    key_sessions: Sessions<KeyHolder>,
}

pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    app: Arc<App>,
}

impl Server {
    pub async fn bind(config: Config) -> Result<Self, ServeError> {
        let (address, is_exposed) = (config.listen, !config.listen.ip().is_loopback());
        if is_exposed && config.admin_key.is_none() {
            return Err(ServeError::Exposed(address));
        }
        if is_exposed && config.tls.is_none() {
            tracing::warn!(
                "without --tls-cert-file, keys and records cross the network in the clear"
            );
        }
        let failed = |error| ServeError::Listen(address, error);
        let listener = TcpListener::bind(address).await.map_err(failed)?;
        let is_logged = config.admin_key.is_some() || config.audit_log.is_some();
        let audit_log = is_logged.then(|| AuditLog::start(config.audit_log.clone())).transpose()?;
        let app = Arc::new(App {
            engine: SetOnce::new(),
            watch: OnceLock::new(),
            config,
            key_sessions: Sessions::default(),
            metrics: Metrics::new(),
            audit_log,
        });
        Ok(Self { address: listener.local_addr().map_err(failed)?, listener, app })
    }

    pub fn url(&self) -> String {
        format!("http{}://{}", if self.app.config.tls.is_some() { "s" } else { "" }, self.address)
    }

    /// Runs `open`, and serves until `stop` resolves. Health checks are answered while it loads,
    /// and other requests wait.
    pub async fn run(
        self,
        open: impl FnOnce() -> Result<Arc<Engine>, OpenError> + Send + 'static,
        stop: impl Future<Output = ()>,
    ) -> Result<(), ServeError> {
        let (url, Self { listener, app, .. }) = (self.url(), self);
        let (drain, draining) = tokio::sync::oneshot::channel::<()>();
        let serving = tokio::spawn(connections::serve(listener, app.clone(), draining));

        // The allocator keeps what a thread has freed until that thread ends, so this one does.
        let (loaded, engine) = tokio::sync::oneshot::channel();
        std::thread::spawn(move || _ = loaded.send(open()));
        let mut stop = std::pin::pin!(stop);
        let engine = tokio::select! {
            engine = engine => engine.expect("loading does not panic")?,
            // A start can be cut off at any point.
            () = &mut stop => return Ok(()),
        };
        if let Some(database) = engine.database() {
            app.watch.get_or_init(|| Watch::start(database));
        }
        let _ = app.engine.set(engine.clone());
        tracing::info!("listening on {url}");

        stop.await;
        tracing::info!("shutting down");
        engine.begin_shutdown();
        drop(drain);
        if tokio::time::timeout(DRAIN, serving).await.is_err() {
            tracing::warn!("gave up waiting for requests in flight");
        }
        app.audit_log.iter().for_each(AuditLog::flush);
        Ok(())
    }
}
