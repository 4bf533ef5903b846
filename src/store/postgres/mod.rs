//! Collections in PostgreSQL, which several nodes share. `docs/scaling.md` explains the design.
//!
//! Every commit to a collection moves one row, its log's head, under the precondition that the head
//! is where the writer last saw it. So commits have one order, with no gaps that fill in later, and
//! a node that has applied the rows before a head has missed none.

mod catalog;
mod checkpoints;
mod commit;
mod connections;
mod erasure;
mod generation;
mod nodes;
mod reading;
mod schema;
mod url;
mod watch;

use std::sync::Arc;

use parking_lot::Mutex;

pub use catalog::Listed;
pub use connections::Lock;
pub use generation::{News, PostgresStore};
pub use nodes::{LAPSE, NodeRow};
pub use url::DatabaseUrl;
pub use watch::Watch;

use self::connections::Connections;
use super::{Result, Shard};
use crate::privacy::CollectionId;

/// Names one process among those that use a database.
pub type NodeId = i64;

/// The last commit to a collection. Its token is random, so two histories never share one.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Tip {
    pub collection: CollectionId,
    pub token: i64,
}

/// One node's connection to the database.
#[derive(Clone)]
pub struct Database(Arc<Shared>);

struct Shared {
    url: DatabaseUrl,
    node: NodeId,
    shard: Shard,
    work: Connections,
    /// Apart, since whoever holds a lock needs a connection for work too.
    locks: Connections,
    /// Apart, so that a busy node is not taken for dead.
    heartbeats: Connections,
    /// The generations that this process has a store for, once for each.
    open: Mutex<Vec<i64>>,
}

impl Database {
    /// Connects, and brings the tables up to date. Collections will open for `shard`.
    pub fn open(url: &DatabaseUrl, shard: Shard) -> Result<Self> {
        let node = rand::random_range(1..NodeId::MAX);
        let pool = |size| Connections::new(url, node, size);
        let (work, locks, heartbeats) = (pool(8), pool(6), pool(1));
        schema::migrate(&work)?;
        let (url, open) = (url.clone(), Mutex::default());
        Ok(Self(Arc::new(Shared { url, node, shard, work, locks, heartbeats, open })))
    }

    pub fn node(&self) -> NodeId {
        self.0.node
    }

    pub fn shard(&self) -> Shard {
        self.0.shard
    }

    /// Keeps every other node from changing the records of jobs.
    pub fn lock_jobs(&self) -> Result<Lock> {
        self.0.locks.lock("SELECT 1 FROM nearveil_cluster FOR UPDATE", &[])
    }

    /// What tells whether a master key is the one that the nodes share. `None` in a new database.
    pub fn key_check(&self) -> Result<Option<Vec<u8>>> {
        let rows = self.0.work.query("SELECT key_check FROM nearveil_cluster", &[])?;
        Ok(rows.first().and_then(|row| row.get(0)))
    }

    /// Does nothing unless the check is still `old`.
    pub fn replace_key_check(&self, old: Option<&[u8]>, new: &[u8]) -> Result<()> {
        let sql =
            "UPDATE nearveil_cluster SET key_check = $2 WHERE key_check IS NOT DISTINCT FROM $1";
        self.0.work.query(sql, &[&old, &new]).map(drop)
    }
}
