//! Which rows of a log are alive at one moment, for work that reads the whole collection.

use std::collections::HashMap;
use std::sync::Arc;

use crate::engine::state::State;
use crate::engine::state::log::{Log, Logged};
use crate::engine::{Collection, Result};
use crate::model::Pace;
use crate::privacy::{Entry, Ledger};
use crate::store::RowNumber;

pub struct Census {
    /// Rows never change, so the log up to a head is the collection at that moment.
    pub log: Arc<Log>,
    pub head: RowNumber,
    /// Ascending.
    pub alive: Vec<RowNumber>,
    pub ledger: Ledger,
}

impl Census {
    /// Of this node's shard. A write is shown all at once, so the read lock gives a consistent view.
    pub fn of(state: &State) -> Self {
        let (log, alive) = (state.log.clone(), state.items.live_rows());
        Self { log, head: state.head, alive, ledger: state.ledger.clone() }
    }

    /// Adds the other shards, from the log alone. It holds the ids of one at a time.
    pub fn completed(mut self, collection: &Collection, pace: &dyn Pace) -> Result<Self> {
        for shard in collection.shard.others() {
            let mut rows = HashMap::new();
            self.log.replay_shard(shard, 0..self.head, |entries| {
                for Logged { row, entry, .. } in entries {
                    if let Some((key, releases)) = collection.guard.ledger_count(&entry) {
                        self.ledger.record(key, releases);
                    }
                    match entry {
                        Entry::Put(release, _) => _ = rows.insert(release.id().clone(), row),
                        Entry::Delete { id, .. } => _ = rows.remove(&id),
                        Entry::Spent { .. } | Entry::Fingerprint(_) => {}
                    }
                }
                Ok(pace.check()?)
            })?;
            self.alive.extend(rows.into_values());
        }
        self.alive.sort_unstable();
        Ok(self)
    }
}

impl Collection {
    pub(in crate::engine) fn census(&self, pace: &dyn Pace) -> Result<Census> {
        self.catch_up()?;
        self.peek(Census::of).completed(self, pace)
    }
}
