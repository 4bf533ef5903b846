//! The write path: guard, plan, commit, apply.
//!
//! Concurrent writers queue their changes. Whoever has the turn commits all that are
//! waiting, so they share one sync of the disk.

pub(super) mod plan;
pub(super) mod screen;

use std::collections::HashMap;
use std::sync::mpsc;

use parking_lot::Mutex;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use self::plan::{Change, Plan};
use self::screen::Screen;
use crate::engine::collection::{Turn, Writer};
use crate::engine::nodes::{Question, SentId, Topic};
use crate::engine::read::facts::Standing;
use crate::engine::state::State;
use crate::engine::upkeep::Writing;
use crate::engine::{Collection, Error, Result};
use crate::memory::{self, Reservation};
use crate::model::{Filter, Id, IfExists, Invalid, Payload, Record, limits};

/// Smaller batches are not worth waking another thread for.
const PARALLEL_FROM_BYTES: usize = 64 << 10;
/// Between this many records, a waiting query may have the core.
const RECORDS_PER_TURN: usize = 128;

/// How many items a write affected.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Written {
    pub inserted: usize,
    pub replaced: usize,
    pub skipped: usize,
    pub deleted: usize,
}

#[must_use]
pub struct StagedUpsert<'a> {
    collection: &'a Collection,
    change: Change,
    _room: Reservation,
    _busy: Writing<'a>,
}

impl StagedUpsert<'_> {
    pub fn commit(self) -> Result<Written> {
        self.collection.submit(self.change)
    }
}

pub(in crate::engine) type Queue = Mutex<Vec<(Change, mpsc::Sender<Result<Written>>)>>;

/// The ids of the items that pass a filter.
#[derive(Serialize, Deserialize)]
pub struct AskIds(Filter);

impl Question for AskIds {
    const TOPIC: Topic = Topic::Matching;
    type Answer = Vec<SentId>;

    fn answer(&self, collection: &Collection) -> Result<Vec<SentId>> {
        let ids = collection.own_matching(&*collection.writer_to_answer()?, &self.0)?;
        Ok(ids.into_iter().map(SentId).collect())
    }
}

impl Collection {
    /// Stores all of `records`, in order, or none. They are durable and searchable on return.
    pub fn upsert(&self, records: Vec<Record>, if_exists: IfExists) -> Result<Written> {
        self.stage_upsert(records, if_exists)?.commit()
    }

    /// The part of an [`upsert`](Self::upsert) that changes nothing, so that a bulk load can do it
    /// for one batch while the one before commits.
    pub fn stage_upsert(
        &self,
        records: Vec<Record>,
        if_exists: IfExists,
    ) -> Result<StagedUpsert<'_>> {
        let _busy = self.activity.writing();
        let (change, _room) = self.release_batch(records, if_exists)?;
        Ok(StagedUpsert { collection: self, change, _room, _busy })
    }

    /// Passes `records` through the guard, which needs no lock.
    pub(in crate::engine) fn release_batch(
        &self,
        records: Vec<Record>,
        if_exists: IfExists,
    ) -> Result<(Change, Reservation)> {
        let mut fingerprint = self.state.read().fingerprint;
        for (at, record) in records.iter().enumerate() {
            fingerprint = self
                .check_provenance(&record.content, fingerprint)
                .map_err(|it| it.at("items", at))?;
        }
        let size = |record: &Record| {
            record.content.size_bytes() + record.payload.as_ref().map_or(0, |it| it.as_json().len())
        };
        let sketch_bytes = self.guard.sketch_bytes();
        if sketch_bytes * records.len() > limits::SKETCH_BYTES_PER_WRITE {
            let most = limits::SKETCH_BYTES_PER_WRITE / sketch_bytes;
            let detail =
                format!("sketches of this size go at most {most} to a request; send several");
            return Err(Invalid::new("items", detail).into());
        }
        let bytes: usize = records.iter().map(|record| size(record) + sketch_bytes).sum();
        let payloads = records.iter().filter_map(|record| record.payload.as_ref());
        let working = records.iter().map(|record| self.guard.working_bytes(&record.content));
        let working = working.chain(payloads.map(|it| 2 * it.as_json().len())).sum();
        // The server's own records take next to no memory, and must not wait for any.
        let is_archive = self.name().is_archive();
        if !is_archive {
            self.held.check_growth(bytes / usize::from(self.shard.count()))?;
        }
        let room = memory::reserve(if is_archive { 0 } else { working })?;
        let release = |(at, record)| {
            if at % RECORDS_PER_TURN == RECORDS_PER_TURN - 1 {
                std::thread::yield_now();
            }
            self.guard.release(record).map_err(|error| error.at("items", at))
        };
        let releases: Vec<_> = if bytes < PARALLEL_FROM_BYTES || rayon::current_num_threads() == 1 {
            records.into_iter().enumerate().map(release).collect()
        } else {
            records.into_par_iter().enumerate().map(release).collect()
        };
        let releases = releases.into_iter().collect::<std::result::Result<_, _>>()?;
        self.check_room(bytes)?;
        Ok((Change::Upsert(releases, if_exists, fingerprint), room))
    }

    /// Returns how many of `ids` were stored.
    pub fn delete(&self, ids: Vec<Id>) -> Result<usize> {
        let _busy = self.activity.writing();
        Ok(self.submit(Change::Delete(ids))?.deleted)
    }

    pub fn delete_matching(&self, filter: &Filter) -> Result<usize> {
        filter.check(self.settings())?;
        let (_busy, turn) = (self.activity.writing(), self.take_turn()?);
        let mut ids = self.own_matching(&turn.writer, filter)?;
        let elsewhere = self.ask_other_shards(&AskIds(filter.clone()))?;
        ids.extend(elsewhere.into_iter().flatten().map(|id| id.0));
        Ok(self.commit(&turn, Change::Delete(ids), None)?.deleted)
    }

    fn own_matching(&self, writer: &Writer, filter: &Filter) -> Result<Vec<Id>> {
        self.index_fields(writer, filter.fields())?;
        let state = self.state.read();
        let scope = state.scope(Some(filter)).expect("its fields were just indexed");
        Ok(scope.members().into_iter().map(|slot| state.items.id(slot).clone()).collect())
    }

    /// Replaces an item's payload and nothing else.
    pub fn set_payload(&self, id: &Id, payload: Payload) -> Result<()> {
        self.check_room(payload.as_json().len())?;
        self.held.check_growth(0)?;
        let (_busy, turn) = (self.activity.writing(), self.take_turn()?);
        let place = self.places([id])?.remove(0).ok_or(Error::NoSuchItem)?;
        let release = self.guard.with_payload(self.log().release(place.address)?, payload)?;
        self.commit(&turn, Change::Amend(release.into()), None).map(drop)
    }

    fn check_room(&self, bytes: usize) -> Result<()> {
        Ok(self.state.read().log.store.check_room(bytes as u64)?)
    }

    pub(in crate::engine) fn submit(&self, change: Change) -> Result<Written> {
        let (sender, outcome) = mpsc::channel();
        self.queue.lock().push((change, sender));
        let first_in_line = self.turn.lock();
        if let Ok(outcome) = outcome.try_recv() {
            return outcome;
        }
        let (changes, senders): (Vec<_>, Vec<_>) = self.queue.lock().drain(..).unzip();
        let turn = self.take_turn_after(first_in_line);
        let outcomes =
            turn.as_ref().map_err(Error::clone).and_then(|it| self.commit_group(it, changes, None));
        let outcomes = outcomes.unwrap_or_else(|error| vec![Err(error); senders.len()]);
        for (sender, outcome) in senders.into_iter().zip(outcomes) {
            sender.send(outcome).expect("its writer waits for it");
        }
        outcome.recv().expect("the writer that took this change did not panic")
    }

    pub(in crate::engine) fn commit(
        &self,
        turn: &Turn,
        change: Change,
        screen: Option<&mut Screen>,
    ) -> Result<Written> {
        self.commit_group(turn, vec![change], screen)?.remove(0)
    }

    fn commit_group(
        &self,
        turn: &Turn,
        changes: Vec<Change>,
        mut screen: Option<&mut Screen>,
    ) -> Result<Vec<Result<Written>>> {
        self.check_recovered(&turn.writer)?;
        let elsewhere = self.standings_elsewhere(&changes)?;
        let state = self.state.read();
        let mut plan = Plan::new(&state, &self.guard, self.settings().noise(), elsewhere);
        let outcomes =
            changes.into_iter().map(|change| plan.add(change, screen.as_deref_mut())).collect();
        let (mut entries, head, log) = (plan.into_entries(), state.head, state.log.clone());
        drop(state);
        if !entries.is_empty() {
            let end = head + entries.len() as u64;
            let sizes = log.append(head..end, &entries)?;
            entries.iter_mut().zip(sizes).for_each(|(logged, bytes)| logged.bytes = bytes);
            State::apply_until(&self.state, &self.guard, log.own(&entries), end);
            self.note_tip(&turn.writer);
            self.note_memory();
        } else if let Some(shared) = log.store.shared() {
            shared.confirm()?;
        }
        Ok(outcomes)
    }

    /// They hold until the commit, since nobody else writes during a turn.
    fn standings_elsewhere(&self, changes: &[Change]) -> Result<HashMap<Id, Standing>> {
        if self.shard.is_whole() {
            return Ok(HashMap::new());
        }
        let ids = || changes.iter().flat_map(Change::ids);
        Ok(ids().cloned().zip(self.facts(ids())?).collect())
    }
}
