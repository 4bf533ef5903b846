//! Pools of connections that wait out a restart or a failover, for callers that block.

use std::error::Error as _;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use deadpool_postgres::{Client, GenericClient, Hook, HookError, Manager, Pool, PoolError};
use parking_lot::Mutex;
use tokio::runtime::Runtime;
use tokio_postgres::Row;
use tokio_postgres::config::TargetSessionAttrs;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::ToSql;

use super::{DatabaseUrl, NodeId};
use crate::store::{Result, StoreError};

/// How long into an outage work still waits for its end. After that it fails at once.
const PATIENCE: Duration = Duration::from_secs(8);
const RETRY_AFTER: Duration = Duration::from_millis(50);
/// A database that takes longer over one step is taken for lost.
const LONGEST_STEP: Duration = Duration::from_secs(60);

/// Every statement has an index to go by, which a plan made while a table was empty would not use.
/// A commit that does not wait for the disk and the standby could lose an acknowledged write.
const SESSION: &str = "
    SET enable_seqscan = off;
    SET jit = off;
    SET lock_timeout = '30s';
    SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false)
        WHERE current_setting('synchronous_commit') IN ('off', 'local')";

/// Not the server's, whose threads may wait for a lock that a caller holds.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(rayon::current_num_threads().div_ceil(4)).thread_name("postgres");
    builder.enable_all().build().expect("threads can be started")
});

pub type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

/// An error's own words, without the detail in which the database may quote values.
pub fn cause(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(error), _) => error.message().into(),
        (None, Some(source)) => format!("{error}: {source}"),
        (None, None) => error.to_string(),
    }
}

impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> Self {
        // Classes 08, 40 and 57 are lost connections, conflicts and shutdowns.
        let will_pass = |code: &SqlState| {
            matches!(&code.code()[..2], "08" | "40" | "57")
                || [SqlState::READ_ONLY_SQL_TRANSACTION, SqlState::TOO_MANY_CONNECTIONS]
                    .contains(code)
        };
        match error.code() {
            Some(&SqlState::DISK_FULL) => Self::Full,
            Some(&SqlState::LOCK_NOT_AVAILABLE) => Self::Busy,
            Some(code) if !will_pass(code) || *code == SqlState::QUERY_CANCELED => {
                Self::Refused(cause(&error))
            }
            _ => Self::Unreachable(cause(&error)),
        }
    }
}

pub fn application_name(node: NodeId) -> String {
    format!("nearveil {node}")
}

pub async fn query(
    client: &impl GenericClient,
    sql: &str,
    parameters: Parameters<'_>,
) -> Result<Vec<Row>> {
    Ok(client.query(&client.prepare_cached(sql).await?, parameters).await?)
}

pub struct Connections {
    pool: Pool,
    down_since: Mutex<Option<Instant>>,
}

/// A connection that is closed when dropped, unless it is known to be idle and sound.
struct Lent(Option<Client>);

impl Lent {
    fn client(&mut self) -> &mut Client {
        self.0.as_mut().expect("it is there until dropped")
    }

    fn give_back(mut self) {
        self.0 = None;
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        drop(self.0.take().map(Client::take));
    }
}

/// Row locks in an open transaction. They go when this is dropped, or its node is lost.
pub struct Lock(Option<Lent>);

impl Drop for Lock {
    fn drop(&mut self) {
        let mut lent = self.0.take().expect("it is dropped once");
        RUNTIME.spawn(async move {
            let rollback = lent.client().batch_execute("ROLLBACK");
            if let Ok(Ok(())) = tokio::time::timeout(LONGEST_STEP, rollback).await {
                lent.give_back();
            }
        });
    }
}

impl Connections {
    pub fn new(url: &DatabaseUrl, node: NodeId, size: usize) -> Self {
        let mut config = url.config.clone();
        let connect_timeout = config.get_connect_timeout().copied();
        config
            .application_name(application_name(node))
            .target_session_attrs(TargetSessionAttrs::ReadWrite)
            .connect_timeout(connect_timeout.unwrap_or(Duration::from_secs(3)))
            // So that a machine that has vanished is noticed within seconds.
            .tcp_user_timeout(super::LAPSE)
            .keepalives_idle(Duration::from_secs(3))
            .keepalives_interval(Duration::from_secs(1));
        let start_session = Hook::async_fn(|client: &mut deadpool_postgres::ClientWrapper, _| {
            Box::pin(async { client.batch_execute(SESSION).await.map_err(HookError::Backend) })
        });
        let pool = Pool::builder(Manager::new(config, url.tls.clone()));
        let pool = pool.max_size(size).post_create(start_session).build();
        Self {
            pool: pool.expect("it has no timeouts, and so needs no runtime"),
            down_since: None.into(),
        }
    }

    async fn lend(&self) -> Result<Lent> {
        match self.pool.get().await {
            Ok(client) => Ok(Lent(Some(client))),
            Err(
                PoolError::Backend(error) | PoolError::PostCreateHook(HookError::Backend(error)),
            ) => Err(error.into()),
            Err(error) => Err(StoreError::Unreachable(error.to_string())),
        }
    }

    /// Makes one attempt. `None` if the database was out of reach, and another is worth making.
    /// `failing_since` is the caller's own first failure, since others may succeed all the while.
    async fn attempt<T>(
        &self,
        step: impl Future<Output = Result<T>>,
        failing_since: &mut Option<Instant>,
    ) -> Option<Result<T>> {
        let Ok(outcome) = tokio::time::timeout(LONGEST_STEP, step).await else {
            return Some(Err(StoreError::Unreachable("it does not answer".into())));
        };
        if !matches!(outcome, Err(StoreError::Unreachable(_))) {
            *self.down_since.lock() = None;
            return Some(outcome);
        }
        let down_since = *self.down_since.lock().get_or_insert_with(Instant::now);
        if failing_since.get_or_insert(down_since).elapsed() >= PATIENCE {
            return Some(outcome);
        }
        tokio::time::sleep(RETRY_AFTER).await;
        None
    }

    /// Runs `work`, which must be safe to repeat. Not for a thread that runs async tasks.
    pub fn run<T>(&self, mut work: impl AsyncFnMut(&mut Client) -> Result<T>) -> Result<T> {
        RUNTIME.block_on(async {
            let mut failing_since = None;
            loop {
                let step = async {
                    let mut lent = self.lend().await?;
                    work(lent.client()).await.inspect(|_| lent.give_back())
                };
                if let Some(outcome) = self.attempt(step, &mut failing_since).await {
                    return outcome;
                }
            }
        })
    }

    pub fn query(&self, sql: &str, parameters: Parameters) -> Result<Vec<Row>> {
        RUNTIME.block_on(self.query_async(sql, parameters))
    }

    /// New connections then belong to the caller's runtime.
    pub async fn query_async(&self, sql: &str, parameters: Parameters<'_>) -> Result<Vec<Row>> {
        let mut failing_since = None;
        loop {
            let step = async {
                let mut lent = self.lend().await?;
                query(lent.client(), sql, parameters).await.inspect(|_| lent.give_back())
            };
            if let Some(outcome) = self.attempt(step, &mut failing_since).await {
                return outcome;
            }
        }
    }

    /// Holds the rows that `sql` selects for update. If there are none, their collection is gone.
    pub fn lock(&self, sql: &str, parameters: Parameters) -> Result<Lock> {
        RUNTIME.block_on(async {
            let mut failing_since = None;
            loop {
                let step = async {
                    let mut lent = self.lend().await?;
                    lent.client().batch_execute("BEGIN").await?;
                    let rows = query(lent.client(), sql, parameters).await?;
                    if rows.is_empty() { Err(StoreError::Closed) } else { Ok(Lock(Some(lent))) }
                };
                if let Some(outcome) = self.attempt(step, &mut failing_since).await {
                    return outcome;
                }
            }
        })
    }
}
