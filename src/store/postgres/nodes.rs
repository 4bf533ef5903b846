//! The table in which nodes find each other. A node counts as alive for as long as it has a row.

use std::time::Duration;

use super::connections::{Parameters, application_name};
use super::{Database, NodeId};
use crate::store::{Result, Shard};

/// A node that has not written its row for this long is evicted by the others.
pub const LAPSE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct NodeRow {
    pub node: NodeId,
    pub shard: Shard,
    pub url: String,
    pub signature: Vec<u8>,
    pub is_serving: bool,
    pub jobs: String,
}

impl Database {
    /// Says that this node is alive.
    pub fn write_node(&self, row: &NodeRow) -> Result<()> {
        let NodeRow { node, shard, url, signature, is_serving, jobs } = row;
        let (number, count) = (i16::from(shard.number()), i16::from(shard.count()));
        let sql = "INSERT INTO nearveil_nodes VALUES ($1, $2, $3, $4, $5, $6, $7, now())
                   ON CONFLICT (node) DO UPDATE SET is_serving = $6, jobs = $7, seen_at = now()";
        let values: Parameters = &[node, &number, &count, url, signature, is_serving, jobs];
        self.0.heartbeats.query(sql, values).map(drop)
    }

    /// Every node but this one.
    pub fn other_nodes(&self) -> Result<Vec<NodeRow>> {
        let sql = "SELECT node, shard, shards, url, signature, is_serving, jobs
                   FROM nearveil_nodes WHERE node <> $1";
        let rows = self.0.heartbeats.query(sql, &[&self.0.node])?;
        let node = |row: &tokio_postgres::Row| {
            let small = |column: usize| u8::try_from(row.get::<_, i16>(column)).ok();
            Some(NodeRow {
                node: row.get(0),
                shard: Shard::new(small(1)?, small(2)?)?,
                url: row.get(3),
                signature: row.get(4),
                is_serving: row.get(5),
                jobs: row.get(6),
            })
        };
        Ok(rows.iter().filter_map(node).collect())
    }

    /// Whether any node has written its row lately.
    pub fn is_in_use(&self) -> Result<bool> {
        let sql = "SELECT 1 FROM nearveil_nodes WHERE seen_at >= now() - $1 * interval '1 second'";
        Ok(!self.0.heartbeats.query(sql, &[&LAPSE.as_secs_f64()])?.is_empty())
    }

    /// Removes the nodes that have lapsed, and ends their sessions. A node that is frozen or cut
    /// off would otherwise keep its locks.
    pub fn evict_lapsed_nodes(&self) -> Result<()> {
        let sql = "DELETE FROM nearveil_nodes
                   WHERE node <> $1 AND seen_at < now() - $2 * interval '1 second' RETURNING node";
        for row in self.0.heartbeats.query(sql, &[&self.0.node, &LAPSE.as_secs_f64()])? {
            let sql = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                       WHERE application_name = $1 AND usename = current_user";
            self.0.heartbeats.query(sql, &[&application_name(row.get(0))])?;
        }
        Ok(())
    }

    pub fn remove_own_node(&self) -> Result<()> {
        self.0
            .heartbeats
            .query("DELETE FROM nearveil_nodes WHERE node = $1", &[&self.0.node])
            .map(drop)
    }
}
