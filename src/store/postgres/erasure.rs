//! Deletes generations: the keys at once, and then the rows in steps that any node can finish.

use super::Database;
use super::connections::query;
use super::generation::{LogKey, stored_partitions};
use super::reading::end_of_stretch;
use crate::privacy::CollectionId;
use crate::store::{Result, Shard, StoreError};

const STEP_BYTES: usize = 16 << 20;

impl Database {
    /// Unlists a collection and deletes its keys. That leaves all its generations old.
    pub(super) fn erase_collection(&self, collection: CollectionId) -> Result<()> {
        let id = &&collection.0[..];
        self.0.work.run(async |client| {
            let transaction = client.transaction().await?;
            query(&transaction, "DELETE FROM nearveil_catalog WHERE collection = $1", &[id])
                .await?;
            let sql = "UPDATE nearveil_logs SET manifest = NULL, is_current = false, keeper = $2
                       WHERE collection = $1 AND partition = -1";
            query(&transaction, sql, &[id, &self.0.node]).await?;
            Ok(transaction.commit().await?)
        })
    }

    /// Deletes all but the current one. It is [busy](StoreError::Busy) if another node keeps one.
    pub fn erase_old_generations(&self, collection: CollectionId) -> Result<()> {
        let sql = "SELECT generation FROM nearveil_logs
                   WHERE collection = $1 AND partition = -1 AND NOT is_current";
        let rows = self.0.work.query(sql, &[&&collection.0[..]])?;
        rows.iter().try_for_each(|row| self.erase(LogKey { collection, generation: row.get(0) }))
    }

    /// Deletes what a lost node, or work of this one's that failed, was filling or erasing.
    pub(super) fn erase_abandoned(&self) -> Result<()> {
        let sql = "SELECT collection, generation FROM nearveil_logs WHERE NOT is_current
                   AND (keeper = $1 OR keeper NOT IN (SELECT node FROM nearveil_nodes))";
        for row in self.0.work.query(sql, &[&self.0.node])? {
            let (id, generation) = (row.get::<_, &[u8]>(0).try_into(), row.get(1));
            let is_open = self.0.open.lock().contains(&generation);
            if let (Ok(id), false) = (id, is_open) {
                match self.erase(LogKey { collection: CollectionId(id), generation }) {
                    Err(StoreError::Busy) => {}
                    outcome => outcome?,
                }
            }
        }
        Ok(())
    }

    fn erase(&self, key: LogKey) -> Result<()> {
        let (work, id, generation) = (&self.0.work, &key.id(), &key.generation);
        let sql = "UPDATE nearveil_logs SET manifest = NULL, keeper = $3
                   WHERE collection = $1 AND partition = -1 AND generation = $2 AND NOT is_current
                   AND (keeper = $3 OR keeper NOT IN (SELECT node FROM nearveil_nodes))
                   RETURNING head, (SELECT min(head) FROM nearveil_marks
                                    WHERE collection = $1 AND partition = -1 AND generation = $2)";
        let Some(claimed) = work.query(sql, &[id, generation, &self.0.node])?.pop() else {
            let sql = "SELECT 1 FROM nearveil_logs
                       WHERE collection = $1 AND partition = -1 AND generation = $2 AND NOT is_current";
            return work
                .query(sql, &[id, generation])?
                .pop()
                .map_or(Ok(()), |_| Err(StoreError::Busy));
        };
        // The marks go with their rows, so an erasure that was cut short goes on where it was.
        let mut left = claimed.get::<_, Option<i64>>(1).unwrap_or(0)..claimed.get(0);
        let partitions = stored_partitions(Shard::WHOLE);
        while !left.is_empty() {
            let end = end_of_stretch(work, key, left.clone(), STEP_BYTES, false)?;
            let sql = "DELETE FROM nearveil_rows
                       WHERE collection = $1 AND partition = ANY($3) AND generation = $2
                       AND number >= $4 AND number < $5";
            work.query(sql, &[id, generation, &partitions, &left.start, &end])?;
            let sql = "DELETE FROM nearveil_marks
                       WHERE collection = $1 AND partition = -1 AND generation = $2
                       AND head >= $3 AND head < $4";
            work.query(sql, &[id, generation, &left.start, &end])?;
            left.start = end;
        }
        work.run(async |client| {
            let transaction = client.transaction().await?;
            for table in ["nearveil_logs", "nearveil_checkpoints", "nearveil_marks"] {
                let sql = format!("DELETE FROM {table} WHERE collection = $1 AND generation = $2");
                query(&transaction, &sql, &[id, generation]).await?;
            }
            Ok(transaction.commit().await?)
        })
    }
}
