//! One collection, and the locks that order work on it.
//!
//! They are always taken in this order: `rebuilding`, `turn`, `writer`, `state`. Queries take only the
//! last, to read, and it is held for writing only for moments.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, MutexGuard, RwLock};

use super::catalog::manifest::Manifest;
use super::comparison::Session;
use super::nodes::{Following, Node};
use super::state::State;
use super::state::log::Log;
use super::upkeep::Activity;
use super::write::Queue;
use super::{Error, Result};
use crate::index::Index;
use crate::leakage::{self, Collision, Guarantee};
use crate::memory::Holding;
use crate::model::{Classic, CollectionName, Content, Settings};
use crate::privacy::{Fingerprint, Guard, Provenance};
use crate::protocol::Sessions;
use crate::store::{Lock, PostgresStore, Shard, Store};

/// Held by whoever may change the log or the state. Functions ask for it as proof.
pub(super) struct Writer(());

/// Held by whoever may add to the log. No other node may meanwhile, and the state has all of it.
pub(super) struct Turn<'a> {
    pub writer: MutexGuard<'a, Writer>,
    _among_nodes: Option<Lock>,
    _on_this_node: MutexGuard<'a, ()>,
}

pub struct Collection {
    pub(super) manifest: Manifest,
    pub(super) guard: Guard,
    /// `None` unless the store is shared.
    pub(super) node: Option<Arc<Node>>,
    /// The part that this node indexes.
    pub(super) shard: Shard,
    pub(super) following: Following,
    pub(super) rebuilding: Mutex<()>,
    /// Apart from `writer`, which must stay free while another node has the turn: that node may
    /// ask this one to catch up.
    pub(super) turn: Mutex<()>,
    pub(super) writer: Mutex<Writer>,
    pub(super) state: RwLock<State>,
    pub(super) queue: Queue,
    pub(super) activity: Activity,
    /// Tells a rebuild to give up.
    pub(super) is_closing: AtomicBool,
    pub(super) counters: Counters,
    pub(super) comparisons: Sessions<Session>,
    pub(super) held: Holding,
    /// Cloned by each snapshot that is being taken.
    pub(super) snapshots: Arc<()>,
    pub(super) key_shares_device: bool,
    pub(super) collision_curve: OnceLock<Option<Vec<Collision>>>,
}

#[derive(Default)]
pub(super) struct Counters {
    pub queries: AtomicU64,
    pub candidates: AtomicU64,
    pub trainings: AtomicU64,
    pub purges: AtomicU64,
}

/// Counts are since the process started.
#[derive(Debug, Clone, Copy)]
pub struct Statistics {
    pub items: usize,
    pub memory_bytes: usize,
    pub disk_bytes: u64,
    /// The age of the oldest delete or replacement that is not yet purged.
    pub garbage_seconds: Option<u64>,
    pub largest_bucket: Option<usize>,
    pub queries: u64,
    pub candidates: u64,
    pub trainings: u64,
    pub purges: u64,
}

impl Collection {
    pub(super) fn new(
        manifest: Manifest,
        guard: Guard,
        state: State,
        activity: Activity,
        key_shares_device: bool,
        node: Option<Arc<Node>>,
    ) -> Self {
        let collection = Self {
            node,
            shard: state.log.shard(),
            following: Following::default(),
            turn: Mutex::new(()),
            held: Holding::new(state.memory_bytes()),
            snapshots: Arc::default(),
            comparisons: Sessions::default(),
            manifest,
            guard,
            rebuilding: Mutex::new(()),
            writer: Mutex::new(Writer(())),
            state: RwLock::new(state),
            queue: Queue::default(),
            activity,
            is_closing: AtomicBool::new(false),
            counters: Counters::default(),
            key_shares_device,
            collision_curve: OnceLock::new(),
        };
        collection.note_tip(&collection.writer.lock());
        collection
    }

    pub(super) fn take_turn(&self) -> Result<Turn<'_>> {
        self.take_turn_after(self.turn.lock())
    }

    pub(super) fn take_turn_after<'a>(
        &'a self,
        _on_this_node: MutexGuard<'a, ()>,
    ) -> Result<Turn<'a>> {
        let _among_nodes = self.store().shared().map(PostgresStore::take_turn).transpose()?;
        let writer = self.writer.lock();
        self.follow(&writer)?;
        Ok(Turn { writer, _among_nodes, _on_this_node })
    }

    /// A purge waits for those who hold the log that it replaces.
    pub(super) fn log(&self) -> Arc<Log> {
        self.peek(|state| state.log.clone())
    }

    pub(super) fn store(&self) -> Arc<dyn Store> {
        self.peek(|state| state.log.store.clone())
    }

    /// Reads several things under one lock. Two read locks in one statement deadlock if a writer
    /// arrives between them.
    pub(super) fn peek<T>(&self, read: impl FnOnce(&State) -> T) -> T {
        read(&self.state.read())
    }

    /// Tells the memory budget how large the indexes are now.
    pub(super) fn note_memory(&self) {
        self.held.set(self.peek(State::memory_bytes));
    }

    /// The fingerprint of a client's sketch, which must equal `fixed` if there is one.
    pub(super) fn check_provenance(
        &self,
        content: &Content,
        fixed: Option<Fingerprint>,
    ) -> Result<Option<Fingerprint>> {
        match self.guard.provenance(content)? {
            Provenance::Server => Ok(None),
            Provenance::Client(given) if fixed.is_none_or(|fixed| fixed == given) => {
                Ok(Some(given))
            }
            Provenance::Client(_) | Provenance::OtherSettings => Err(Error::OtherFingerprint(None)),
        }
    }

    pub fn name(&self) -> &CollectionName {
        &self.manifest.name
    }

    /// Tells it from any other collection that has had its name.
    pub fn instance(&self) -> String {
        hex::encode(self.manifest.id.0)
    }

    pub fn items_a_write(&self) -> usize {
        self.guard.items_a_write()
    }

    pub fn settings(&self) -> &Settings {
        &self.manifest.settings
    }

    /// The items in this node's shard: all, unless the collection is sharded.
    pub fn count(&self) -> usize {
        self.state.read().items.count()
    }

    /// Whether a rebuild of the index is due or running. Queries are answered all the while.
    pub fn is_training(&self) -> bool {
        self.state.read().staleness() >= 1.0
    }

    /// The classic hash tables in use, once training has chosen what the settings leave open.
    pub fn tables(&self) -> Option<Classic> {
        self.peek(
            |state| if let Index::Vectors(index) = &state.index { index.tables() } else { None },
        )
    }

    /// Whether noisy vectors are searched through a denoiser.
    pub fn is_denoised(&self) -> bool {
        matches!(&self.state.read().index, Index::Vectors(index) if index.is_denoised())
    }

    pub fn guarantee(&self) -> Guarantee {
        leakage::guarantee(self.settings(), self.guard.mechanism())
    }

    pub fn statistics(&self) -> Statistics {
        let (disk_bytes, state) = (self.store().disk_bytes(), self.state.read());
        let read = |counter: &AtomicU64| counter.load(Ordering::Relaxed);
        Statistics {
            items: state.items.count(),
            memory_bytes: state.memory_bytes(),
            garbage_seconds: state.garbage.age(),
            disk_bytes,
            largest_bucket: state.index.largest_bucket(),
            queries: read(&self.counters.queries),
            candidates: read(&self.counters.candidates),
            trainings: read(&self.counters.trainings),
            purges: read(&self.counters.purges),
        }
    }
}
