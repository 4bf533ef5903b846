//! Background work: recovering from disk errors, retraining, and purging on time.

pub(super) mod census;
pub(super) mod rebuild;
pub(super) mod recovery;
pub(super) mod survivors;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::engine::jobs::queue::Jobs;
use crate::engine::system::background_pool;
use crate::engine::{Collection, Error, Result};

/// A load that pauses for this long is taken to have ended.
const QUIET: Duration = Duration::from_millis(60);
const TICK: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_secs(5);
/// Less garbage than this waits for its deadline.
const EARLY_PURGE_BYTES: u64 = 16 << 20;

pub enum Signal {
    Written,
    Stop,
}

/// What upkeep needs to know of a collection's writers.
pub struct Activity {
    writers: AtomicUsize,
    last_write: Mutex<Instant>,
    /// The count of queries when training last was not due.
    queries_when_fresh: AtomicU64,
    wake: mpsc::SyncSender<Signal>,
}

/// Counts as a writer until dropped.
pub struct Writing<'a>(&'a Activity);

impl Activity {
    pub fn new(wake: mpsc::SyncSender<Signal>) -> Self {
        let last_write = Mutex::new(Instant::now());
        Self { writers: 0.into(), last_write, queries_when_fresh: 0.into(), wake }
    }

    pub fn writing(&self) -> Writing<'_> {
        self.writers.fetch_add(1, Ordering::Relaxed);
        Writing(self)
    }

    fn is_quiet(&self) -> bool {
        self.writers.load(Ordering::Relaxed) == 0 && self.last_write.lock().elapsed() >= QUIET
    }
}

impl Drop for Writing<'_> {
    fn drop(&mut self) {
        *self.0.last_write.lock() = Instant::now();
        self.0.writers.fetch_sub(1, Ordering::Relaxed);
        // If the channel is full, a wake-up is already on its way.
        let _ = self.0.wake.try_send(Signal::Written);
    }
}

/// Looks after `collections` until told to stop.
pub fn run(
    collections: impl Fn() -> Vec<Arc<Collection>> + Send,
    jobs: &Jobs,
    purge_deadline: Duration,
    signals: mpsc::Receiver<Signal>,
) {
    let pool = background_pool("upkeep");
    let mut failed_at: HashMap<String, Instant> = HashMap::new();
    let mut pause = Duration::ZERO;
    loop {
        match signals.recv_timeout(pause) {
            Ok(Signal::Stop) | Err(RecvTimeoutError::Disconnected) => return,
            Ok(Signal::Written) => std::thread::sleep(QUIET / 4),
            Err(RecvTimeoutError::Timeout) => {}
        }
        pause = TICK;
        failed_at.retain(|_, time| time.elapsed() < RETRY_AFTER);
        let collections = collections();
        match jobs.scrub_overdue(&collections, purge_deadline) {
            Ok(()) | Err(Error::Stopping) => {}
            Err(error) => tracing::error!("cannot erase deleted items from jobs: {error}"),
        }
        for collection in collections {
            let name = collection.name().as_str();
            let chore = collection.chore(purge_deadline).filter(|_| !failed_at.contains_key(name));
            match chore.map(|chore| pool.install(|| collection.perform(chore))) {
                None | Some(Ok(()) | Err(Error::Stopping | Error::NoSuchCollection)) => {}
                Some(Err(error)) => {
                    if !error.is_busy() && !error.is_outdated() {
                        tracing::error!(collection = name, "background work failed: {error}");
                    }
                    failed_at.insert(name.into(), Instant::now());
                }
            }
            if collection.is_training() {
                pause = QUIET / 4;
            }
        }
    }
}

#[derive(Clone, Copy)]
enum Chore {
    Recover,
    Purge,
    Train,
}

impl Collection {
    fn chore(&self, purge_deadline: Duration) -> Option<Chore> {
        if self.needs_recovery() {
            return Some(Chore::Recover);
        }
        let state = self.state.read();
        // It starts early enough to end by the deadline. It would break off a long snapshot, so it
        // waits for that while it can.
        let has_used = |share: f64| {
            state
                .garbage
                .age()
                .is_some_and(|age| age >= (share * purge_deadline.as_secs_f64()) as u64)
        };
        let is_wanted =
            has_used(0.75) || state.garbage.bytes > state.live_bytes.max(EARLY_PURGE_BYTES);
        if has_used(0.9) || (is_wanted && !self.is_being_snapshotted()) {
            return Some(Chore::Purge);
        }
        if state.staleness() < 1.0 {
            self.activity.queries_when_fresh.store(self.queries(), Ordering::Relaxed);
            return None;
        }
        // A bulk load that nobody queries trains once, at its end, and not at every doubling.
        (self.activity.is_quiet() || self.is_queried()).then_some(Chore::Train)
    }

    fn perform(&self, chore: Chore) -> Result<()> {
        match chore {
            Chore::Recover => self.recover(),
            Chore::Purge => self.purge_unless_clean(true),
            Chore::Train => {
                let (head, count) = self.peek(|state| (state.head, state.items.count() as u64));
                let load_went_on = || self.state.read().head > head + count / 4;
                self.train_unless(&|| !self.is_queried() && load_went_on())
            }
        }
    }

    fn queries(&self) -> u64 {
        self.counters.queries.load(Ordering::Relaxed)
    }

    fn is_queried(&self) -> bool {
        self.queries() > self.activity.queries_when_fresh.load(Ordering::Relaxed)
    }
}
