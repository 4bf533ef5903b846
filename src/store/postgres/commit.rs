//! Appends rows in one transaction, and finds out what became of one whose reply was lost.

use std::ops::Range;
use std::pin::pin;

use deadpool_postgres::{GenericClient, Transaction};
use tokio_postgres::binary_copy::BinaryCopyInWriter;
use tokio_postgres::types::Type;

use super::connections::{Parameters, query};
use super::generation::{LogKey, Position, PostgresStore, stored_partition};
use crate::privacy::Sealed;
use crate::store::{READ_BYTES, Result, RowNumber, StoreError};

/// A large commit has a mark this often, so that it can be read in pieces.
const MARK_BYTES: i64 = READ_BYTES as i64 / 4;

struct Commit<'a> {
    key: LogKey,
    rows: &'a [(RowNumber, Sealed)],
    before: Position,
    after: Position,
    /// The heads and bytes of its marks. The last is its end.
    marks: (Vec<i64>, Vec<i64>),
}

/// Whether a log has that commit. It rewrites the commit's mark, so that committing in turn waits for
/// the standby to have both.
async fn touch_mark(client: &impl GenericClient, key: LogKey, commit: &Position) -> Result<bool> {
    let sql = "UPDATE nearveil_marks SET token = token
               WHERE collection = $1 AND partition = -1 AND generation = $2 AND head = $3
               AND token = $4 RETURNING 1";
    Ok(!query(client, sql, &[&key.id(), &key.generation, &commit.head, &commit.token])
        .await?
        .is_empty())
}

impl PostgresStore {
    /// Returns once the extent would survive a failover. A restart can show a commit that the
    /// standby lacks, and a write that finds nothing to do vouches for it.
    pub fn confirm(&self) -> Result<()> {
        let seen = self.seen.lock().clone();
        let is_there =
            self.connections()?.run(async |client| touch_mark(client, self.key, &seen).await)?;
        if is_there { Ok(()) } else { Err(StoreError::Behind) }
    }

    pub(super) fn commit_rows(
        &self,
        span: Range<RowNumber>,
        rows: &[(RowNumber, Sealed)],
    ) -> Result<()> {
        let (connections, before) = (self.connections()?, self.seen.lock().clone());
        if span.start != before.head as RowNumber {
            return Err(StoreError::Behind);
        }
        let commit = Commit::new(self.key, before, span.end, rows);
        let mut may_have_landed = false;
        let outcome = connections.run(async |client| {
            let transaction = client.transaction().await?;
            if commit.move_head(&transaction).await? {
                may_have_landed = false;
                commit.copy_rows(&transaction).await?;
            } else if !commit.has_landed(&transaction).await? {
                may_have_landed = false;
                return Err(StoreError::Behind);
            }
            may_have_landed = true;
            Ok(transaction.commit().await?)
        });
        match outcome {
            Ok(()) => *self.seen.lock() = commit.after,
            Err(_) if may_have_landed => return Err(StoreError::Unsure),
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

impl<'a> Commit<'a> {
    fn new(key: LogKey, before: Position, end: RowNumber, rows: &'a [(RowNumber, Sealed)]) -> Self {
        let mut after = Position { head: end as i64, token: rand::random(), ..before.clone() };
        let (mut heads, mut bytes) = (Vec::new(), Vec::new());
        for (number, sealed) in rows {
            if after.bytes >= bytes.last().unwrap_or(&before.bytes) + MARK_BYTES {
                heads.push(*number as i64);
                bytes.push(after.bytes);
            }
            after.bytes += sealed.bytes().len() as i64;
            after.row_counts[(stored_partition(sealed.partition()) + 1) as usize] += 1;
        }
        heads.push(after.head);
        bytes.push(after.bytes);
        Self { key, rows, before, after, marks: (heads, bytes) }
    }

    /// Returns whether the log was where this commit starts, and takes writes.
    async fn move_head(&self, transaction: &Transaction<'_>) -> Result<bool> {
        let Self { key, before, after, marks: (heads, bytes), .. } = self;
        let sql = "
            WITH moved AS (
                UPDATE nearveil_logs SET head = $4, bytes = $5, row_counts = $6, token = $7
                WHERE collection = $1 AND partition = -1 AND generation = $2 AND token = $3
                AND manifest IS NOT NULL AND NOT is_replaced RETURNING 1)
            INSERT INTO nearveil_marks
            SELECT $1, -1, $2, head, bytes, CASE WHEN head = $4 THEN $7 END
            FROM moved, unnest($8::bigint[], $9::bigint[]) AS mark (head, bytes) RETURNING 1";
        let values: Parameters = &[
            &key.id(),
            &key.generation,
            &before.token,
            &after.head,
            &after.bytes,
            &after.row_counts,
            &after.token,
            heads,
            bytes,
        ];
        Ok(!query(transaction, sql, values).await?.is_empty())
    }

    async fn copy_rows(&self, transaction: &Transaction<'_>) -> Result<()> {
        let sql = "COPY nearveil_rows (collection, partition, generation, number, sealed) FROM STDIN BINARY";
        let sink = transaction.copy_in(&transaction.prepare_cached(sql).await?).await?;
        let types = [Type::BYTEA, Type::INT2, Type::INT8, Type::INT8, Type::BYTEA];
        let mut writer = pin!(BinaryCopyInWriter::new(sink, &types));
        // A partition's rows then share pages, which only its own shard reads.
        let mut rows = Vec::from_iter(self.rows);
        rows.sort_by_key(|(_, sealed)| sealed.partition());
        for (number, sealed) in rows {
            let (partition, number) = (stored_partition(sealed.partition()), *number as i64);
            let values: Parameters =
                &[&self.key.id(), &partition, &self.key.generation, &number, &sealed.bytes()];
            writer.as_mut().write(values).await?;
        }
        writer.finish().await?;
        Ok(())
    }

    /// Whether an earlier attempt committed.
    async fn has_landed(&self, transaction: &Transaction<'_>) -> Result<bool> {
        if touch_mark(transaction, self.key, &self.after).await? {
            return Ok(true);
        }
        let (id, generation) = (&self.key.id(), &self.key.generation);
        // The mark may have gone with its generation.
        let sql = "SELECT 1 FROM nearveil_logs
                   WHERE collection = $1 AND partition = -1 AND generation = $2 AND manifest IS NOT NULL";
        query(transaction, sql, &[id, generation])
            .await?
            .pop()
            .map(|_| false)
            .ok_or(StoreError::Outdated)
    }
}
