//! Applies what other nodes have committed to a collection.

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

use crate::engine::collection::Writer;
use crate::engine::state::log::Log;
use crate::engine::state::{Garbage, State};
use crate::engine::upkeep::recovery;
use crate::engine::{Collection, Result};
use crate::store::{News, PostgresStore, StoreError, Tip};

/// For the writer's lock. When the database restarts, two nodes can each take themselves to have the
/// turn, and wait for the other's answer.
const LONGEST_WAIT: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Following {
    /// That of the last commit that queries see.
    token: AtomicI64,
    /// The log that another node's purge replaced, while anything here still reads it.
    pub retired: Mutex<Weak<Log>>,
}

impl Collection {
    pub(in crate::engine) fn tip(&self) -> Tip {
        Tip { collection: self.manifest.id, token: self.following.token.load(Ordering::Acquire) }
    }

    /// For when the state has all that its store has seen.
    pub(in crate::engine) fn note_tip(&self, _: &Writer) {
        if let Some(tip) = self.peek(|state| Some(state.log.store.shared()?.tip())) {
            self.following.token.store(tip.token, Ordering::Release);
        }
    }

    /// Returns once it has applied the commit with that token, or a later one.
    pub(super) fn reach(&self, token: i64) -> Result<()> {
        let waiting = Instant::now();
        // The writer may be applying that very commit, and then go on to another.
        while self.tip().token != token {
            match self.writer.try_lock_for(Duration::from_millis(1)) {
                Some(writer) => return self.follow(&writer),
                None if waiting.elapsed() > LONGEST_WAIT => return Err(StoreError::Busy.into()),
                None => {}
            }
        }
        Ok(())
    }

    /// The writer's lock, for the answer to another node's question.
    pub(in crate::engine) fn writer_to_answer(&self) -> Result<MutexGuard<'_, Writer>> {
        Ok(self.writer.try_lock_for(LONGEST_WAIT).ok_or(StoreError::Busy)?)
    }

    /// Applies every commit made before the call.
    pub(in crate::engine) fn catch_up(&self) -> Result<()> {
        if self.node.is_some() { self.follow(&self.writer.lock()) } else { Ok(()) }
    }

    pub(in crate::engine) fn follow(&self, writer: &Writer) -> Result<()> {
        loop {
            let log = self.log();
            let Some(store) = log.store.shared() else { return Ok(()) };
            let is_done = match store.advance()? {
                News::Rows => self.apply_commits(&log, store).and(Ok(true)),
                News::Purged(next) => {
                    self.apply_commits(&log, store).and_then(|()| self.move_on(next)).and(Ok(false))
                }
                News::Reload(next) => self.reload(next).and(Ok(false)),
            };
            match is_done {
                Ok(true) => break,
                Err(error) if !error.is_outdated() => return Err(error),
                Ok(false) | Err(_) => {}
            }
        }
        self.note_tip(writer);
        Ok(())
    }

    /// Whole commits at a time, so that no query sees a part of a batch.
    fn apply_commits(&self, log: &Log, store: &PostgresStore) -> Result<()> {
        let mut head = self.peek(|state| state.head);
        while head < log.store.extent().head {
            let (_busy, end) = (self.activity.writing(), store.end_of_commits(head)?);
            log.replay_at_once(head..end, |it| {
                State::apply_until(&self.state, &self.guard, it, end)
            })?;
            self.note_memory();
            head = end;
        }
        Ok(())
    }

    /// A purge keeps row numbers, so the index goes on serving until it is rebuilt.
    fn move_on(&self, next: Arc<PostgresStore>) -> Result<()> {
        let (started_head, started_at) = next.started();
        let log = Arc::new(Log::open(next, &self.manifest)?);
        let mut state = self.state.write();
        let Garbage { since, head, .. } = state.garbage;
        let since = since.filter(|_| head > started_head).map(|since| since.max(started_at));
        (state.garbage, state.remembers_purged) = (Garbage { bytes: 0, since, head }, true);
        *self.following.retired.lock() = Arc::downgrade(&std::mem::replace(&mut state.log, log));
        Ok(())
    }

    fn reload(&self, next: Arc<PostgresStore>) -> Result<()> {
        tracing::warn!(
            collection = self.name().as_str(),
            "loading again: the log it followed is gone"
        );
        let log = Log::open(next, &self.manifest)?;
        let mut state = recovery::load(log, self.settings(), &self.guard)?;
        std::mem::swap(&mut *self.state.write(), &mut state);
        self.note_memory();
        Ok(())
    }
}
