//! Reads rows: a stretch of the log, or a few by their addresses.

use std::ops::Range;

use super::connections::{Connections, Parameters};
use super::generation::{LogKey, PostgresStore, stored_partition, stored_partitions};
use crate::store::{Address, READ_BYTES, Result, RowNumber, Shard, StoreError};

/// The first mark in `span` that lies `bytes` or more into it, or else the span's end.
pub(super) fn end_of_stretch(
    connections: &Connections,
    key: LogKey,
    span: Range<i64>,
    bytes: usize,
    must_end_commit: bool,
) -> Result<i64> {
    let sql = "
        SELECT head FROM nearveil_marks
        WHERE collection = $1 AND partition = -1 AND generation = $2 AND head > $3 AND head < $4
        AND (token IS NOT NULL OR NOT $6) AND bytes >= $5 + (
            SELECT bytes FROM nearveil_marks
            WHERE collection = $1 AND partition = -1 AND generation = $2 AND head <= $3
            ORDER BY head DESC LIMIT 1)
        ORDER BY head LIMIT 1";
    let values: Parameters =
        &[&key.id(), &key.generation, &span.start, &span.end, &(bytes as i64), &must_end_commit];
    Ok(connections.query(sql, values)?.pop().map_or(span.end, |mark| mark.get(0)))
}

impl PostgresStore {
    /// What is committed of `span`.
    fn committed(&self, span: Range<RowNumber>) -> Range<i64> {
        let head = self.seen.lock().head as RowNumber;
        span.start.min(head) as i64..span.end.min(head) as i64
    }

    /// Where to stop so as to take about a megabyte from `start` on, and no part of a commit.
    pub fn end_of_commits(&self, start: RowNumber) -> Result<RowNumber> {
        let span = self.committed(start..RowNumber::MAX);
        Ok(end_of_stretch(self.connections()?, self.key, span, READ_BYTES, true)? as RowNumber)
    }

    /// As [`Store::read`](crate::store::Store::read), for any shard.
    pub fn read_shard(
        &self,
        shard: Shard,
        span: Range<RowNumber>,
    ) -> Result<Vec<(RowNumber, Vec<u8>)>> {
        let (connections, mut span) = (self.connections()?, self.committed(span));
        let (partitions, bytes) =
            (stored_partitions(shard), READ_BYTES * usize::from(shard.count()));
        // One statement sees one moment, so the rows are whole if the log's erasure has not begun.
        let sql = "
            SELECT number, sealed FROM nearveil_logs log LEFT JOIN nearveil_rows stored
            ON stored.collection = $1 AND stored.partition = ANY($3) AND stored.generation = $2
                AND number >= $4 AND number < $5
            WHERE log.collection = $1 AND log.partition = -1 AND log.generation = $2
                AND manifest IS NOT NULL";
        while !span.is_empty() {
            let end = end_of_stretch(connections, self.key, span.clone(), bytes, false)?;
            let found = connections.query(
                sql,
                &[&self.key.id(), &self.key.generation, &partitions, &span.start, &end],
            )?;
            if found.is_empty() {
                return Err(StoreError::Outdated);
            }
            let row = |row: &tokio_postgres::Row| {
                Some((row.get::<_, Option<i64>>(0)? as RowNumber, row.get(1)))
            };
            let mut rows = Vec::from_iter(found.iter().filter_map(row));
            if !rows.is_empty() {
                rows.sort_unstable_by_key(|(number, _)| *number);
                return Ok(rows);
            }
            span.start = end;
        }
        Ok(Vec::new())
    }

    pub(super) fn fetch_rows(&self, addresses: &[Address]) -> Result<Vec<Vec<u8>>> {
        let column = |it: &Address| (stored_partition(Some(it.partition)), it.row as i64);
        let (partitions, numbers): (Vec<_>, Vec<_>) = addresses.iter().map(column).unzip();
        // A join could be planned as a scan of the whole collection.
        let sql = "
            SELECT (SELECT sealed FROM nearveil_rows
                    WHERE collection = $1 AND partition = wanted.partition AND generation = $2
                    AND number = wanted.number)
            FROM unnest($3::smallint[], $4::bigint[]) WITH ORDINALITY AS wanted (partition, number, place)
            ORDER BY place";
        let rows = self
            .connections()?
            .query(sql, &[&self.key.id(), &self.key.generation, &partitions, &numbers])?;
        rows.iter().map(|row| row.get::<_, Option<_>>(0).ok_or(StoreError::Outdated)).collect()
    }
}
