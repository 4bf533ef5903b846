//! The [`Store`] on PostgreSQL: one generation of a log, as far as this node has seen it.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tokio_postgres::Row;

use super::connections::{Connections, query};
use super::{Database, Lock, Tip};
use crate::privacy::{CollectionId, PARTITIONS, Partition, Sealed};
use crate::store::{Address, Extent, Result, RowNumber, Shard, Store, StoreError};

/// A log's row in `nearveil_logs`, and the condition that picks its rows in the other tables.
#[derive(Clone, Copy)]
pub(super) struct LogKey {
    pub collection: CollectionId,
    pub generation: i64,
}

impl LogKey {
    pub fn id(&self) -> &[u8] {
        &self.collection.0
    }
}

/// The partition as the tables have it.
pub(super) fn stored_partition(partition: Option<Partition>) -> i16 {
    partition.map_or(-1, i16::from)
}

pub(super) fn stored_partitions(shard: Shard) -> Vec<i16> {
    [None].into_iter().chain(shard.partitions().map(Some)).map(stored_partition).collect()
}

/// A log after one of its commits.
#[derive(Clone)]
pub(super) struct Position {
    pub head: i64,
    pub bytes: i64,
    /// By stored partition, from -1.
    pub row_counts: Vec<i64>,
    pub token: i64,
}

impl Position {
    const COLUMNS: &str = "head, bytes, row_counts, token";

    fn read(row: &Row) -> Result<Self> {
        let row_counts: Vec<i64> = row.try_get("row_counts").unwrap_or_default();
        if row_counts.len() != usize::from(PARTITIONS) + 1 {
            return Err(StoreError::Damaged("its counts of rows are unreadable".into()));
        }
        Ok(Self {
            head: row.get("head"),
            bytes: row.get("bytes"),
            row_counts,
            token: row.get("token"),
        })
    }
}

/// What other nodes have done to a collection.
pub enum News {
    /// They may have added rows. The extent now covers those.
    Rows,
    /// The same, and then one purged it into this generation, which goes on from the extent.
    Purged(Arc<PostgresStore>),
    /// The rows that were seen lead nowhere: a purge has erased what followed them, or the database
    /// has gone back in time. This generation must be read from its start.
    Reload(Arc<PostgresStore>),
}

pub struct PostgresStore {
    pub(super) database: Database,
    pub(super) key: LogKey,
    name: String,
    manifest: Vec<u8>,
    predecessor: Option<i64>,
    started: (RowNumber, u64),
    pub(super) seen: Mutex<Position>,
    is_closed: AtomicBool,
}

impl PostgresStore {
    fn from_row(
        database: &Database,
        collection: CollectionId,
        name: &str,
        row: &Row,
    ) -> Result<Self> {
        let (seen, generation) = (Position::read(row)?.into(), row.get("generation"));
        let number = |column| row.get::<_, i64>(column) as u64;
        database.0.open.lock().push(generation);
        Ok(Self {
            database: database.clone(),
            key: LogKey { collection, generation },
            name: name.into(),
            manifest: row.get::<_, Option<_>>("manifest").unwrap_or_default(),
            predecessor: row.get("predecessor"),
            started: (number("started_head"), number("started_at")),
            seen,
            is_closed: false.into(),
        })
    }

    /// The current generation.
    pub(super) fn open(database: &Database, collection: CollectionId, name: &str) -> Result<Self> {
        let sql =
            "SELECT * FROM nearveil_logs WHERE collection = $1 AND partition = -1 AND is_current";
        let row = database.0.work.query(sql, &[&&collection.0[..]])?.pop();
        Self::from_row(database, collection, name, &row.ok_or(StoreError::Closed)?)
    }

    /// An empty generation that this node keeps. A collection has one such at a time.
    pub(super) fn create(
        database: &Database,
        collection: CollectionId,
        name: &str,
        manifest: &[u8],
        predecessor: Option<i64>,
    ) -> Result<Self> {
        let (id, node) = (&&collection.0[..], database.node());
        database.0.work.run(async |client| {
            let ([generation, token], mut head) = (rand::random::<[i64; 2]>(), 0i64);
            let transaction = client.transaction().await?;
            if let Some(predecessor) = &predecessor {
                let sql = "SELECT head FROM nearveil_logs
                           WHERE collection = $1 AND partition = -1 AND generation = $2 AND is_current
                           FOR NO KEY UPDATE";
                let current = query(&transaction, sql, &[id, predecessor]).await?.pop();
                head = current.ok_or(StoreError::Busy)?.get(0);
                let sql = "SELECT 1 FROM nearveil_logs
                           WHERE collection = $1 AND partition = -1 AND NOT is_current";
                if !query(&transaction, sql, &[id]).await?.is_empty() {
                    return Err(StoreError::Busy);
                }
            }
            let sql = "INSERT INTO nearveil_marks VALUES ($1, -1, $2, 0, 0, $3)";
            query(&transaction, sql, &[id, &generation, &token]).await?;
            let sql = "INSERT INTO nearveil_logs VALUES
                       ($1, -1, $2, $3, false, false, $4, $5, $6, floor(extract(epoch FROM now())), 0, 0, $7, $8)
                       RETURNING *";
            let counts = vec![0i64; usize::from(PARTITIONS) + 1];
            let rows = query(&transaction, sql, &[id, &generation, &manifest, &node, &predecessor, &head, &counts, &token]).await?;
            // It is noted as open before it can be seen, or it would be taken for abandoned.
            let store = Self::from_row(database, collection, name, &rows[0])?;
            transaction.commit().await?;
            Ok(store)
        })
    }

    pub(super) fn connections(&self) -> Result<&Connections> {
        if self.is_closed.load(Ordering::Relaxed) {
            Err(StoreError::Closed)
        } else {
            Ok(&self.database.0.work)
        }
    }

    /// Each generation has its own, with its own sealing key.
    pub fn manifest(&self) -> &[u8] {
        &self.manifest
    }

    /// For one that a purge made: the head then, and the time. Nothing removed before is in it.
    pub fn started(&self) -> (RowNumber, u64) {
        self.started
    }

    /// The part of the collection that it reads, and has the checkpoint of.
    pub fn shard(&self) -> Shard {
        self.database.shard_of(&self.name)
    }

    /// The commit that the extent ends with.
    pub fn tip(&self) -> Tip {
        Tip { collection: self.key.collection, token: self.seen.lock().token }
    }

    /// Waits for other nodes' writers, and holds them off. It only saves work: a commit checks for
    /// itself that nobody came between.
    pub fn take_turn(&self) -> Result<Lock> {
        let sql = "SELECT 1 FROM nearveil_catalog WHERE name = $1 AND collection = $2 FOR UPDATE";
        self.database.0.locks.lock(sql, &[&self.name, &self.key.id()])
    }

    /// Moves the extent to the last commit. No commit of this node's may be under way.
    pub fn advance(&self) -> Result<News> {
        let Position { head, token, .. } = *self.seen.lock();
        let sql = format!(
            "SELECT {}, is_current FROM nearveil_logs
             WHERE collection = $1 AND partition = -1 AND generation = $2 AND manifest IS NOT NULL
             AND $4 = (SELECT token FROM nearveil_marks
                       WHERE collection = $1 AND partition = -1 AND generation = $2 AND head = $3)",
            Position::COLUMNS
        );
        let own = self
            .connections()?
            .query(&sql, &[&self.key.id(), &self.key.generation, &head, &token])?
            .pop();
        if let Some(own) = &own {
            *self.seen.lock() = Position::read(own)?;
            if own.get("is_current") {
                return Ok(News::Rows);
            }
        }
        let current = Arc::new(Self::open(&self.database, self.key.collection, &self.name)?);
        let follows = own.is_some() && current.predecessor == Some(self.key.generation);
        Ok(if follows { News::Purged(current) } else { News::Reload(current) })
    }
}

impl Drop for PostgresStore {
    fn drop(&mut self) {
        let mut open = self.database.0.open.lock();
        let at = open.iter().position(|&it| it == self.key.generation);
        open.swap_remove(at.expect("it was noted when it was made"));
    }
}

impl Store for PostgresStore {
    fn shared(&self) -> Option<&PostgresStore> {
        Some(self)
    }

    fn extent(&self) -> Extent {
        let seen = self.seen.lock();
        let count = |partition: i16| seen.row_counts[(partition + 1) as usize] as u64;
        let rows = stored_partitions(self.shard()).into_iter().map(count).sum();
        Extent { head: seen.head as RowNumber, rows, has_debris: false }
    }

    fn commit(&self, span: Range<RowNumber>, rows: &[(RowNumber, Sealed)]) -> Result<()> {
        self.commit_rows(span, rows)
    }

    fn read(&self, span: Range<RowNumber>) -> Result<Vec<(RowNumber, Vec<u8>)>> {
        self.read_shard(self.shard(), span)
    }

    fn fetch(&self, addresses: &[Address]) -> Result<Vec<Vec<u8>>> {
        self.fetch_rows(addresses)
    }

    fn save_checkpoint(&self, checkpoint: &Sealed) -> Result<()> {
        self.write_checkpoint(checkpoint.bytes())
    }

    fn load_checkpoint(&self) -> Result<Option<Vec<u8>>> {
        self.read_checkpoint()
    }

    fn disk_bytes(&self) -> u64 {
        self.seen.lock().bytes as u64
    }

    fn publish(&self) -> Result<()> {
        self.database.publish(&self.name, self.key.collection, self.key.generation)
    }

    fn successor(&self, manifest: &[u8]) -> Result<Arc<dyn Store>> {
        self.erase_others()?;
        let LogKey { collection, generation } = self.key;
        Ok(Arc::new(Self::create(
            &self.database,
            collection,
            &self.name,
            manifest,
            Some(generation),
        )?))
    }

    fn promote(&self) -> Result<()> {
        let (id, head, node) = (&self.key.id(), self.seen.lock().head, self.database.node());
        self.connections()?.run(async |client| {
            let transaction = client.transaction().await?;
            // The last condition lets a repeat through, if the first attempt committed unheard.
            let sql = "UPDATE nearveil_logs SET is_current = false, is_replaced = true, keeper = $4
                       WHERE collection = $1 AND partition = -1 AND generation = $2 AND head = $3
                       AND (is_current OR keeper = $4) RETURNING 1";
            query(&transaction, sql, &[id, &self.predecessor, &head, &node])
                .await?
                .pop()
                .ok_or(StoreError::Behind)?;
            let sql = "UPDATE nearveil_logs SET is_current = true
                       WHERE collection = $1 AND partition = -1 AND generation = $2
                       AND manifest IS NOT NULL AND NOT is_replaced RETURNING 1";
            query(&transaction, sql, &[id, &self.key.generation])
                .await?
                .pop()
                .ok_or(StoreError::Outdated)?;
            Ok(transaction.commit().await?)
        })
    }

    fn erase_others(&self) -> Result<()> {
        self.database.erase_old_generations(self.key.collection)
    }

    fn close(&self) -> Result<()> {
        self.is_closed.store(true, Ordering::Relaxed);
        Ok(())
    }

    fn erase_collection(&self) -> Result<()> {
        self.database.erase_collection(self.key.collection)?;
        self.close()
    }
}
