//! The checkpoint of one shard's index, in parts. Its replicas share it, and the last to save wins.

use super::connections::{Parameters, query};
use super::generation::{News, Position, PostgresStore};
use crate::store::{Result, StoreError};

const PART_BYTES: usize = 4 << 20;

impl PostgresStore {
    fn partition_range(&self) -> (i16, i16) {
        let partitions = self.shard().partitions();
        (partitions.start.into(), partitions.end.into())
    }

    pub(super) fn write_checkpoint(&self, sealed: &[u8]) -> Result<()> {
        let ((start, end), id, generation) =
            (self.partition_range(), &self.key.id(), &self.key.generation);
        let Position { head, token, .. } = *self.seen.lock();
        let parts = sealed.len().div_ceil(PART_BYTES).max(1) as i32;
        self.connections()?.run(async |client| {
            let transaction = client.transaction().await?;
            // The lock keeps an erasure from ending before this, and leaving the parts behind. The
            // mark shows that the rows it was trained on have survived any failover.
            let sql = "SELECT 1 FROM nearveil_logs
                       WHERE collection = $1 AND partition = -1 AND generation = $2
                       AND manifest IS NOT NULL AND $4 = (
                           SELECT token FROM nearveil_marks
                           WHERE collection = $1 AND partition = -1 AND generation = $2 AND head = $3)
                       FOR KEY SHARE";
            query(&transaction, sql, &[id, generation, &head, &token]).await?.pop().ok_or(StoreError::Outdated)?;
            // Two replicas that save at once queue at the first part.
            let mut chunks = sealed.chunks(PART_BYTES);
            for part in 0..parts {
                let sql = "INSERT INTO nearveil_checkpoints VALUES ($1, $2, $3, $4, $5, $6)
                           ON CONFLICT (collection, partition, generation, end_partition, part)
                           DO UPDATE SET sealed = excluded.sealed";
                let values: Parameters = &[id, &start, generation, &end, &part, &chunks.next().unwrap_or_default()];
                query(&transaction, sql, values).await?;
            }
            let sql = "DELETE FROM nearveil_checkpoints
                       WHERE collection = $1 AND partition = $2 AND generation = $3
                       AND end_partition = $4 AND part >= $5";
            query(&transaction, sql, &[id, &start, generation, &end, &parts]).await?;
            Ok(transaction.commit().await?)
        })
    }

    pub(super) fn read_checkpoint(&self) -> Result<Option<Vec<u8>>> {
        let (start, end) = self.partition_range();
        let sql = "SELECT sealed FROM nearveil_checkpoints
                   WHERE collection = $1 AND partition = $2 AND generation = $3 AND end_partition = $4
                   ORDER BY part";
        let rows = self
            .connections()?
            .query(sql, &[&self.key.id(), &start, &self.key.generation, &end])?;
        if rows.is_empty() {
            return Ok(None);
        }
        // Another replica may have trained it on rows past the extent.
        if let News::Reload(_) = self.advance()? {
            return Err(StoreError::Outdated);
        }
        let parts = Vec::from_iter(rows.iter().map(|row| row.get::<_, &[u8]>(0)));
        Ok(Some(parts.concat()))
    }
}
