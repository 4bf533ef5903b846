//! Brings a collection back from its log: at start-up, and after a disk error.

use std::sync::Arc;

use parking_lot::RwLock;

use crate::engine::collection::Writer;
use crate::engine::state::State;
use crate::engine::state::log::Log;
use crate::engine::{Collection, Error, Result};
use crate::index::Index;
use crate::model::Settings;
use crate::privacy::Guard;
use crate::store::{Extent, RowNumber, StoreError};

/// Replays the whole log. Signatures come from the rows, and buckets from the checkpoint, so
/// nothing is tokenised or trained again.
pub fn load(log: Log, settings: &Settings, guard: &Guard) -> Result<State> {
    let misfit = || Error::damaged("its index checkpoint does not fit its rows");
    // In this order, since reading another node's checkpoint may move the extent up to it.
    let (trained, extent) = (log.load_checkpoint()?, log.store.extent());
    let mut index = Index::new(settings, guard);
    if let (Index::Vectors(index), Some((_, checkpoint))) = (&mut index, &trained) {
        index.fit_like(checkpoint).ok_or_else(misfit)?;
    }
    let mut state = RwLock::new(State::new(Arc::new(log), index));
    let mut rows = 0;
    if let Some((trained_at, checkpoint)) = trained {
        rows += replay_until(&state, guard, trained_at)?;
        let State { index: Index::Vectors(index), items, .. } = state.get_mut() else {
            return Err(misfit());
        };
        index.restore(checkpoint, &items.alive().to_vec()).ok_or_else(misfit)?;
    }
    rows += replay_until(&state, guard, extent.head)?;
    check_row_count(extent, rows).and(Ok(state.into_inner()))
}

pub fn check_row_count(extent: Extent, rows: u64) -> Result<()> {
    if rows == extent.rows {
        return Ok(());
    }
    Err(Error::damaged(format!("it should have {} rows, and has {rows}", extent.rows)))
}

/// Applies the rows before `head` that the state lacks, and returns how many there were.
fn replay_until(state: &RwLock<State>, guard: &Guard, head: RowNumber) -> Result<u64> {
    let log = state.read().log.clone();
    let applied = state.read().head;
    let rows = log.replay_shard(log.shard(), applied..head, |entries| {
        State::apply(state, guard, &entries);
        Ok(())
    })?;
    state.write().head = head;
    Ok(rows)
}

impl Collection {
    /// A noisy sketch left by a write that never committed is a release that the ledger does not
    /// know of. A retry would draw a second, so the first must leave the disk before any write.
    fn has_uncounted_release(&self) -> bool {
        self.settings().noise().is_some() && self.state.read().log.store.extent().has_debris
    }

    pub(in crate::engine) fn needs_recovery(&self) -> bool {
        let has_failed = self.state.read().log.store.has_failed();
        has_failed || self.has_uncounted_release()
    }

    pub(in crate::engine) fn check_recovered(&self, _: &Writer) -> Result<()> {
        if !self.needs_recovery() {
            return Ok(());
        }
        self.store().check_room(0)?;
        Err(StoreError::Failed.into())
    }

    pub(in crate::engine) fn recover(&self) -> Result<()> {
        {
            let (_rebuilding, _writer) = (self.rebuilding.lock(), self.writer.lock());
            let store = self.store();
            if store.has_failed() {
                store.reopen()?;
                // The write that reported the error may have reached the disk after all.
                replay_until(&self.state, &self.guard, store.extent().head)?;
            }
        }
        if self.has_uncounted_release() { self.purge() } else { Ok(()) }
    }
}
