//! Builds a fresh state from the live rows while the old one serves, then swaps them.
//!
//! Retraining reads the log. A purge also copies it, to a new store under a new sealing key, and
//! destroys the old one. Both drop all that was derived from dead records.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use parking_lot::RwLock;

use super::log::{Log, Logged};
use super::state::{Garbage, State};
use super::survivors::Survivors;
use super::{Collection, Error, Result, search};
use crate::index::{Index, LookupKind};
use crate::store::RowNumber;

/// Writers are held up only once this few rows are left to copy.
const LAST_STRETCH_ROWS: u64 = 1000;

/// How long a purge lets a snapshot or a job go on reading the old log, before it makes them fail.
const READERS_GRACE: Duration = Duration::from_secs(60);

pub(super) type ShouldStop<'a> = &'a (dyn Fn() -> bool + Sync);

struct Rebuild<'a> {
    collection: &'a Collection,
    old_log: Arc<Log>,
    /// For a retraining, the same as the old.
    new_log: Arc<Log>,
    should_stop: ShouldStop<'a>,
}

impl Collection {
    /// Returns once every item deleted or replaced before the call is gone from its files.
    /// [`Engine::purge`](super::Engine::purge) clears the output of jobs too.
    pub fn purge(&self) -> Result<()> {
        let _rebuilding = self.rebuilding.lock();
        let (old_log, garbage) = self.peek(|state| (state.log.clone(), state.garbage));
        if garbage.since.is_none() && !old_log.store.extent().has_debris {
            return old_log.store.erase_others().map_err(Error::from);
        }
        let manifest = self.manifest.with_fresh_sealing_key();
        let new_store = old_log.store.successor(&manifest.to_bytes())?;
        let new_log = Arc::new(Log::new(new_store.clone(), &manifest));
        let should_stop = &|| self.give_way();
        let rebuild = Rebuild { collection: self, old_log: old_log.clone(), new_log, should_stop };
        if let Err(error) = rebuild.run() {
            new_store.close()?;
            old_log.store.erase_others()?;
            return Err(error);
        }
        drop(rebuild);
        let waiting = Instant::now();
        while Arc::strong_count(&old_log) > 1
            && waiting.elapsed() < READERS_GRACE
            && !self.give_way()
        {
            std::thread::sleep(Duration::from_millis(1));
        }
        old_log.store.close()?;
        new_store.erase_others()?;
        self.counters.purges.fetch_add(1, Ordering::Relaxed);
        Ok(())
    }

    /// Lets a waiting query have the core, which the scheduler alone would take milliseconds to
    /// do. Returns whether the collection is closing.
    fn give_way(&self) -> bool {
        std::thread::yield_now();
        self.is_closing.load(Ordering::Relaxed)
    }

    /// Trains the index now if that is due, instead of leaving it to the background.
    pub fn train(&self) -> Result<()> {
        self.train_unless(&|| false)
    }

    pub(super) fn train_unless(&self, should_stop: ShouldStop) -> Result<()> {
        let _rebuilding = self.rebuilding.lock();
        if !self.is_training() {
            return Ok(());
        }
        let log = self.state.read().log.clone();
        let should_stop = &|| self.give_way() || should_stop();
        Rebuild { collection: self, old_log: log.clone(), new_log: log, should_stop }.run()
    }
}

impl Rebuild<'_> {
    fn is_purge(&self) -> bool {
        !Arc::ptr_eq(&self.old_log, &self.new_log)
    }

    fn run(&self) -> Result<()> {
        let collection = self.collection;
        // A write is shown all at once, so the read lock alone gives a consistent view.
        let (head, garbage, alive, ledger) = collection
            .peek(|old| (old.head, old.garbage, old.items.live_rows(), old.ledger.clone()));

        let mut state = RwLock::new(State::new(self.new_log.clone(), self.empty_index(&alive)?));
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
        let _writer = collection.writer.lock();
        let behind = state.get_mut().head..collection.state.read().head;
        self.copy(&state, behind, |logged| Some(logged))?;
        if self.is_purge() {
            // If it fails, either store may be the one that a restart opens, so neither may grow.
            self.new_log.store.promote().inspect_err(|_| self.old_log.store.stop_writes())?;
        }
        std::mem::swap(&mut *collection.state.write(), state.get_mut());
        collection.note_memory();
        Ok(())
    }

    fn empty_index(&self, alive: &[RowNumber]) -> Result<Index> {
        let mut index = Index::new(self.collection.settings(), &self.collection.guard);
        if let Index::Vectors(index) = &mut index {
            let rows = alive.iter().step_by(alive.len() / index.sample_size(alive.len()) + 1);
            let sample: Vec<_> =
                rows.map(|&row| self.old_log.vector(row)).collect::<Result<_>>()?;
            index.fit(&sample);
        }
        Ok(index)
    }

    /// Applies what `keep` makes of the old log's `span`, and in a purge also stores it.
    fn copy(
        &self,
        state: &RwLock<State>,
        span: Range<RowNumber>,
        mut keep: impl for<'e> FnMut(Logged<'e>) -> Option<Logged<'e>>,
    ) -> Result<()> {
        let store = |end: RowNumber, entries: &mut [Logged]| {
            let start = self.new_log.store.extent().head;
            if self.is_purge() && start < end {
                self.new_log.append(start..end, entries)
            } else {
                Ok(())
            }
        };
        self.old_log.replay(span.clone(), |entries| {
            if (self.should_stop)() {
                return Err(Error::Stopping);
            }
            let mut entries = Vec::from_iter(entries.into_iter().filter_map(&mut keep));
            store(entries.last().map_or(0, |last| last.row + 1), &mut entries)?;
            State::apply(state, &self.collection.guard, &entries);
            Ok(())
        })?;
        state.write().head = span.end;
        store(span.end, &mut [])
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
        kinds.into_iter().for_each(|kind| search::build_lookup(state, kind));
        search::build_columns(state, &Vec::from_iter(paths.iter().map(String::as_str)))
    }
}
