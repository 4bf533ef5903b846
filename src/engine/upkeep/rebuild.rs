//! Builds a fresh state from the live rows while the old one serves, then swaps them.
//!
//! Retraining reads the log. A purge also copies it, to a new store under a new sealing key, and
//! destroys the old one. Both drop all that was derived from dead records.

use std::ops::Range;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use super::census::Census;
use super::survivors::Survivors;
use crate::engine::nodes::{Question, Topic};
use crate::engine::read::lookups;
use crate::engine::read::read_places;
use crate::engine::state::log::{Log, Logged, vector_of};
use crate::engine::state::{Garbage, State};
use crate::engine::{Collection, Error, Result};
use crate::index::{Index, LookupKind};
use crate::model::Pace;
use crate::store::{RowNumber, Shard, StoreError};
use crate::threads;

/// Writers are held up only once this few rows are left to copy.
const LAST_STRETCH_ROWS: u64 = 1000;

/// How long a purge lets a snapshot or a job go on reading the old log, before it makes them fail.
const READERS_GRACE: Duration = Duration::from_secs(60);

const BUSY_PAUSE: Duration = Duration::from_millis(100);

pub(in crate::engine) type ShouldStop<'a> = &'a (dyn Fn() -> bool + Sync);

struct Rebuild<'a> {
    collection: &'a Collection,
    old_log: Arc<Log>,
    /// For a retraining, the same as the old.
    new_log: Arc<Log>,
    should_stop: ShouldStop<'a>,
}

/// Has a node move on from the log that a purge has replaced. It answers once nothing there reads it.
#[derive(Serialize, Deserialize)]
pub struct LetGo;

impl Question for LetGo {
    const TOPIC: Topic = Topic::LetGo;
    type Answer = ();

    fn answer(&self, collection: &Collection) -> Result<()> {
        let retired = collection.following.retired.lock().clone();
        collection.await_readers(&retired);
        Ok(())
    }
}

impl Collection {
    /// Returns once every item deleted or replaced before the call is gone from its files.
    /// [`Engine::purge`](crate::engine::Engine::purge) clears the output of jobs too.
    pub fn purge(&self) -> Result<()> {
        loop {
            // A database may hold other shards' garbage, or the rows of writes that failed. A new
            // sealing key is what leaves those behind.
            match self.purge_unless_clean(self.node.is_none()) {
                Err(error) if error.is_busy() && !self.yield_and_is_closing() => {
                    std::thread::sleep(BUSY_PAUSE)
                }
                outcome => return outcome,
            }
        }
    }

    /// It is [busy](StoreError::Busy) while another node purges.
    pub(in crate::engine) fn purge_unless_clean(&self, may_be_clean: bool) -> Result<()> {
        let _rebuilding = self.rebuilding.lock();
        self.catch_up()?;
        let (old_log, garbage) = self.peek(|state| (state.log.clone(), state.garbage));
        let old_store = old_log.store.clone();
        if may_be_clean && garbage.since.is_none() && !old_store.extent().has_debris {
            return Ok(old_store.erase_others()?);
        }
        let manifest = self.manifest.with_fresh_sealing_key();
        let new_store = old_store.successor(&manifest.to_bytes())?;
        let (retired, new_log) = (Arc::downgrade(&old_log), Log::new(new_store.clone(), &manifest));
        let should_stop = &|| self.yield_and_is_closing();
        let rebuild = Rebuild { collection: self, old_log, new_log: new_log.into(), should_stop };
        // Other nodes take all that was deleted before the successor began to be gone from it.
        if let Err(error) = self.catch_up().and_then(|()| rebuild.run()) {
            new_store.close()?;
            old_store.erase_others()?;
            return Err(error);
        }
        drop(rebuild);
        let others = self.ask_other_nodes(&LetGo)?;
        self.await_readers(&retired);
        others.for_each(drop);
        old_store.close()?;
        new_store.erase_others()?;
        self.counters.purges.fetch_add(1, Ordering::Relaxed);
        Ok(())
    }

    fn await_readers(&self, log: &Weak<Log>) {
        let waiting = Instant::now();
        while log.strong_count() > 0
            && waiting.elapsed() < READERS_GRACE
            && !self.yield_and_is_closing()
        {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Lets a waiting query have the core, which the scheduler alone would take milliseconds to
    /// do. Returns whether the collection is closing.
    fn yield_and_is_closing(&self) -> bool {
        std::thread::yield_now();
        self.is_closing.load(Ordering::Relaxed)
    }

    /// Trains the index now if that is due, instead of leaving it to the background.
    pub fn train(&self) -> Result<()> {
        self.train_unless(&|| false)
    }

    pub(in crate::engine) fn train_unless(&self, should_stop: ShouldStop) -> Result<()> {
        let _rebuilding = self.rebuilding.lock();
        if !self.is_training() {
            return Ok(());
        }
        let log = self.log();
        // Another node's purge makes it pointless, and waits for it to end.
        let is_replaced = || !Arc::ptr_eq(&log, &self.log());
        let should_stop = &|| self.yield_and_is_closing() || is_replaced() || should_stop();
        Rebuild { collection: self, old_log: log.clone(), new_log: log.clone(), should_stop }.run()
    }
}

impl Pace for Rebuild<'_> {
    fn should_stop(&self) -> bool {
        (self.should_stop)()
    }

    fn report(&self, _: f32) {}
}

impl Rebuild<'_> {
    fn is_purge(&self) -> bool {
        !Arc::ptr_eq(&self.old_log, &self.new_log)
    }

    fn run(&self) -> Result<()> {
        let collection = self.collection;
        let mut index = Index::new(collection.settings(), &collection.guard);
        let (census, garbage, sample) = collection.peek(|old| {
            let sample = match &index {
                Index::Vectors(index) => old.sample(index.sample_size(old.items.count())),
                Index::Sets(_) | Index::Symbols(_) => Vec::new(),
            };
            (Census::of(old), old.garbage, sample)
        });
        self.check_still_serves(&census.log)?;
        let Census { head, alive, ledger, .. } =
            if self.is_purge() { census.completed(collection, self)? } else { census };
        if let Index::Vectors(index) = &mut index {
            let sample = read_places(&self.old_log, &sample, usize::MAX, vector_of)?;
            index.fit(&sample.into_iter().collect::<Result<Vec<_>>>()?);
        }

        let mut state = RwLock::new(State::new(self.new_log.clone(), index));
        let mut survivors = Survivors::new(alive, ledger);
        self.copy(&state, 0..head, |logged| survivors.keep(&collection.guard, logged))?;
        survivors.check_complete()?;
        state.get_mut().garbage = if self.is_purge() { Garbage::default() } else { garbage };
        self.train(state.get_mut())?;
        self.copy_lookups(&state)?;

        // Each round is shorter, unless writers are as fast as the copy.
        for _ in 0..8 {
            let behind = state.get_mut().head..collection.state.read().head;
            if behind.end - behind.start > LAST_STRETCH_ROWS {
                self.copy(&state, behind, |logged| Some(logged))?;
            }
        }
        // Other nodes may write on while an index is swapped, but not while their log is.
        let (turn, writer);
        let writer = if self.is_purge() {
            turn = collection.take_turn()?;
            &turn.writer
        } else {
            writer = collection.writer.lock();
            &writer
        };
        self.check_still_serves(&collection.log())?;
        let behind = state.get_mut().head..collection.state.read().head;
        self.copy(&state, behind, |logged| Some(logged))?;
        if self.is_purge() {
            // If it fails, either store may be the one that a restart opens, so neither may grow.
            self.new_log.store.promote().inspect_err(|_| self.old_log.store.stop_writes())?;
        }
        std::mem::swap(&mut *collection.state.write(), state.get_mut());
        collection.note_memory();
        if self.is_purge() {
            collection.note_tip(writer);
        }
        Ok(())
    }

    /// `log` is the collection's, which another node's purge may have changed.
    fn check_still_serves(&self, log: &Arc<Log>) -> Result<()> {
        if Arc::ptr_eq(log, &self.old_log) { Ok(()) } else { Err(StoreError::Busy.into()) }
    }

    /// Applies what `keep` makes of the old log's `span`, and in a purge also stores it.
    fn copy(
        &self,
        state: &RwLock<State>,
        span: Range<RowNumber>,
        mut keep: impl for<'e> FnMut(Logged<'e>) -> Option<Logged<'e>>,
    ) -> Result<()> {
        let store = |end: RowNumber, entries: &[Logged]| {
            let start = self.new_log.store.extent().head;
            if self.is_purge() && start < end {
                self.new_log.append(start..end, entries).map(drop)
            } else {
                Ok(())
            }
        };
        let shard = if self.is_purge() { Shard::WHOLE } else { self.collection.shard };
        self.old_log.replay_shard(shard, span.clone(), |entries| {
            if (self.should_stop)() {
                return Err(Error::Stopping);
            }
            let entries = Vec::from_iter(entries.into_iter().filter_map(&mut keep));
            let apply = || State::apply(state, &self.collection.guard, self.new_log.own(&entries));
            // Nobody sees the new state yet, so it need not wait for the disk.
            threads::both(apply, || store(entries.last().map_or(0, |it| it.row + 1), &entries)).1
        })?;
        state.write().head = span.end;
        store(span.end, &[])
    }

    fn train(&self, state: &mut State) -> Result<()> {
        let Index::Vectors(index) = &mut state.index else { return Ok(()) };
        let trained = index.train(self.should_stop).map(|checkpoint| (state.head, checkpoint));
        if (self.should_stop)() {
            return Err(Error::Stopping);
        }
        self.new_log.save_checkpoint(&trained)?;
        self.collection.counters.trainings.fetch_add(trained.is_some().into(), Ordering::Relaxed);
        Ok(())
    }

    /// Builds what queries had the old state build, so that none has to wait for it again.
    fn copy_lookups(&self, state: &RwLock<State>) -> Result<()> {
        let old = self.collection.state.read();
        let paths = Vec::from_iter(old.filters.paths().map(String::from));
        let mut kinds = vec![LookupKind::Bands, LookupKind::Postings];
        kinds.retain(|&kind| matches!(&old.index, Index::Sets(index) if index.has(kind)));
        drop(old);
        kinds.into_iter().for_each(|kind| lookups::build_lookup(state, kind));
        lookups::build_columns(state, &Vec::from_iter(paths.iter().map(String::as_str)))
    }
}
