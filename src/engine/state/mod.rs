//! A collection in memory. It is a function of the log and nothing else, so writing, restarting
//! and rebuilding all go through [`State::apply`].

pub(super) mod items;
pub(super) mod log;

use std::sync::Arc;

use parking_lot::{RwLock, RwLockWriteGuard};

use self::items::{Items, Stored};
use self::log::{Log, Logged};
use crate::engine::Result;
use crate::engine::read::facts::Place;
use crate::index::{FieldValues, FilterIndex, Index, Scope, Slot};
use crate::model::{Filter, Payload};
use crate::privacy::{Entry, Fingerprint, Guard, Ledger, Release};
use crate::store::{Address, RowNumber};

/// Records added for each hold of the write lock, which queries wait for.
const RECORDS_PER_LOCK: usize = 48;

/// How many slots to give [`State::payloads`].
pub const PAYLOADS_AT_ONCE: usize = 16;

/// What a purge would erase.
#[derive(Clone, Copy, Default)]
pub struct Garbage {
    pub bytes: u64,
    /// When the oldest of it was deleted or replaced, in seconds since 1970.
    pub since: Option<u64>,
    /// The log's head just after the newest of it was.
    pub head: RowNumber,
}

impl Garbage {
    /// In seconds.
    pub fn age(&self) -> Option<u64> {
        self.since.map(|since| crate::engine::system::now().saturating_sub(since))
    }
}

pub struct State {
    pub log: Arc<Log>,
    /// The first row not yet applied.
    pub head: RowNumber,
    pub items: Items,
    pub index: Index,
    pub filters: FilterIndex,
    pub ledger: Ledger,
    /// That of the first client sketch stored.
    pub fingerprint: Option<Fingerprint>,
    pub live_bytes: u64,
    pub garbage: Garbage,
    /// Another node has purged records that the index was made from.
    pub remembers_purged: bool,
}

impl State {
    pub fn new(log: Arc<Log>, index: Index) -> Self {
        Self {
            log,
            head: 0,
            items: Items::default(),
            index,
            filters: FilterIndex::default(),
            ledger: Ledger::default(),
            fingerprint: None,
            live_bytes: 0,
            garbage: Garbage::default(),
            remembers_purged: false,
        }
    }

    /// Applies committed entries. The caller is the only writer.
    pub fn apply<'a>(
        state: &RwLock<Self>,
        guard: &Guard,
        entries: impl IntoIterator<Item = &'a Logged<'a>>,
    ) {
        let entries = Vec::from_iter(entries);
        if let Some(head) = entries.last().map(|last| last.row + 1) {
            Self::apply_until(state, guard, entries, head);
        }
    }

    /// The same, where the other rows before `head` are other shards'.
    ///
    /// Records enter the indexes a few at a time, so that queries run in between, but they stay
    /// out of every scope until the last step shows them all at once.
    pub fn apply_until<'a>(
        state: &RwLock<Self>,
        guard: &Guard,
        entries: impl IntoIterator<Item = &'a Logged<'a>>,
        head: RowNumber,
    ) {
        let entries = Vec::from_iter(entries);
        let puts = entries.iter().filter_map(|&logged| match &logged.entry {
            Entry::Put(release, version) => Some((logged, release, version.first_row)),
            Entry::Delete { .. } | Entry::Spent { .. } | Entry::Fingerprint(_) => None,
        });
        let mut next_slot = state.read().items.slots();
        for run in Vec::from_iter(puts).chunks(RECORDS_PER_LOCK) {
            let sketches = Vec::from_iter(run.iter().map(|(_, release, _)| release.sketch()));
            let (staged, values) = {
                let state = state.read();
                let values = |release: &Release| {
                    Vec::from_iter(FieldValues::extract(release.payload(), state.filters.paths()))
                };
                (state.index.stage(&sketches), Vec::from_iter(run.iter().map(|it| values(it.1))))
            };
            let mut state = state.write();
            state.index.append(&sketches, staged);
            for (&(logged, release, first_row), values) in run.iter().zip(values) {
                state.items.push(release, logged.row, first_row, logged.bytes);
                state.filters.push(values.into_iter());
            }
            RwLockWriteGuard::unlock_fair(state);
            // The scheduler alone would leave a waiting query for milliseconds.
            std::thread::yield_now();
        }
        let mut state = state.write();
        entries.iter().for_each(|logged| state.publish(guard, logged, &mut next_slot));
        state.head = head;
    }

    fn publish(&mut self, guard: &Guard, logged: &Logged, next_slot: &mut Slot) {
        if let Some((key, releases)) = guard.ledger_count(&logged.entry) {
            self.ledger.record(key, releases);
        }
        let (removed, written_at) = match &logged.entry {
            Entry::Put(_, version) => {
                self.live_bytes += u64::from(logged.bytes);
                *next_slot += 1;
                (self.items.publish(*next_slot - 1), version.written_at)
            }
            Entry::Delete { id, written_at } => {
                (self.items.find(id).inspect(|&slot| self.items.remove(slot)), *written_at)
            }
            &Entry::Fingerprint(fingerprint) => {
                self.fingerprint = Some(fingerprint);
                (None, 0)
            }
            Entry::Spent { .. } => (None, 0),
        };
        if let Some(slot) = removed {
            let bytes = u64::from(self.items.stored(slot).bytes);
            self.index.remove(slot);
            self.live_bytes -= bytes;
            self.garbage.bytes += bytes;
            self.garbage.since.get_or_insert(written_at);
            self.garbage.head = logged.row + 1;
        }
    }

    /// `None` if the filter names a field that is not indexed yet.
    pub fn scope(&self, filter: Option<&Filter>) -> Option<Scope<'_>> {
        let filter = match filter {
            Some(filter) => Some(self.filters.bind(filter)?),
            None => None,
        };
        Some(Scope {
            alive: self.items.alive(),
            alive_count: self.items.count(),
            except: None,
            filter,
        })
    }

    pub fn place(&self, slot: Slot) -> Place {
        let Stored { row, first_row, bytes, .. } = *self.items.stored(slot);
        let address = Address { partition: self.log.partition_of(self.items.id(slot)), row };
        Place { address, first_row, bytes }
    }

    /// The places of about `count` live items, spread evenly.
    pub fn sample(&self, count: usize) -> Vec<Place> {
        let slots = self.items.alive().to_vec();
        slots.iter().step_by(slots.len() / count + 1).map(|&slot| self.place(slot)).collect()
    }

    pub fn release(&self, slot: Slot) -> Result<Release<'static>> {
        self.log.release(self.place(slot).address)
    }

    /// For a few slots at a time: the large payloads among them are read together.
    pub fn payloads(
        &self,
        slots: impl Iterator<Item = Slot> + Clone,
    ) -> Result<impl Iterator<Item = Option<Payload>>> {
        let large = slots.clone().filter(|&slot| self.items.stored(slot).has_large_payload);
        let mut read =
            self.log.releases(&Vec::from_iter(large.map(|it| self.place(it).address)))?.into_iter();
        Ok(slots.map(move |slot| match self.items.stored(slot) {
            Stored { has_large_payload: true, .. } => read.next()?.payload().cloned(),
            Stored { small_payload, .. } => small_payload.clone(),
        }))
    }

    pub fn memory_bytes(&self) -> usize {
        self.index.memory_bytes()
            + self.items.memory_bytes()
            + self.filters.memory_bytes()
            + self.ledger.memory_bytes()
    }

    /// Training is due once this reaches 1.
    pub fn staleness(&self) -> f32 {
        match &self.index {
            _ if self.remembers_purged => 1.0,
            Index::Vectors(index) => index.staleness(self.items.count()),
            Index::Sets(_) | Index::Symbols(_) => 0.0,
        }
    }
}
