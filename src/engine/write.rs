//! The write path: guard, plan, commit, apply.
//!
//! Concurrent writers queue their changes. Whoever holds the writer's lock commits all that are
//! waiting, so they share one sync of the disk.

use std::sync::mpsc;

use parking_lot::Mutex;
use rayon::prelude::*;

use super::collection::Writer;
use super::plan::{Change, Plan};
use super::screen::Screen;
use super::state::State;
use super::{Collection, Error, Result, upkeep};
use crate::memory::{self, Reservation};
use crate::model::{CollectionName, Filter, Id, IfExists, Invalid, Payload, Record, limits};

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

pub(super) type Queue = Mutex<Vec<(Change, mpsc::Sender<Result<Written>>)>>;

impl Collection {
    /// Stores all of `records`, in order, or none. They are durable and searchable on return.
    pub fn upsert(&self, records: Vec<Record>, if_exists: IfExists) -> Result<Written> {
        let _busy = self.activity.writing();
        let (change, _room) = self.released(records, if_exists)?;
        self.submit(change)
    }

    /// Passes `records` through the guard, which needs no lock.
    pub(super) fn released(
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
        let is_archive = self.name().as_str() == CollectionName::ARCHIVE;
        if !is_archive {
            self.held.check_growth(bytes)?;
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
        filter.check_limits()?;
        let (_busy, writer) = (self.activity.writing(), self.writer.lock());
        self.index_fields(&writer, filter.fields())?;
        let ids = {
            let state = self.state.read();
            let scope = state.scope(Some(filter)).expect("its fields were just indexed");
            scope.members().into_iter().map(|slot| state.items.id(slot).clone()).collect()
        };
        Ok(self.commit(&writer, vec![Change::Delete(ids)]).remove(0)?.deleted)
    }

    /// Replaces an item's payload and nothing else.
    pub fn set_payload(&self, id: &Id, payload: Payload) -> Result<()> {
        self.check_room(payload.as_json().len())?;
        self.held.check_growth(0)?;
        let (_busy, writer) = (self.activity.writing(), self.writer.lock());
        let release = {
            let state = self.state.read();
            let slot = state.items.find(id).ok_or(Error::NoSuchItem)?;
            state.log.release(state.items.stored(slot).row)?
        };
        let release = self.guard.with_payload(release, payload)?;
        self.commit(&writer, vec![Change::Amend(release.into())]).remove(0).map(drop)
    }

    fn check_room(&self, bytes: usize) -> Result<()> {
        Ok(self.state.read().log.store.check_room(bytes as u64)?)
    }

    pub(super) fn submit(&self, change: Change) -> Result<Written> {
        let (sender, outcome) = mpsc::channel();
        self.queue.lock().push((change, sender));
        let writer = self.writer.lock();
        if let Ok(outcome) = outcome.try_recv() {
            return outcome;
        }
        let (changes, senders): (Vec<_>, Vec<_>) = self.queue.lock().drain(..).unzip();
        for (sender, outcome) in senders.into_iter().zip(self.commit(&writer, changes)) {
            sender.send(outcome).expect("its writer waits for the lock");
        }
        outcome.try_recv().expect("the writer that took this change did not panic")
    }

    fn commit(&self, writer: &Writer, changes: Vec<Change>) -> Vec<Result<Written>> {
        let count = changes.len();
        self.commit_group(writer, changes, None).unwrap_or_else(|error| vec![Err(error); count])
    }

    pub(super) fn commit_group(
        &self,
        writer: &Writer,
        changes: Vec<Change>,
        mut screen: Option<&mut Screen>,
    ) -> Result<Vec<Result<Written>>> {
        self.check_recovered(writer)?;
        let state = self.state.read();
        let mut plan = Plan::new(&state, &self.guard, self.settings().noise(), upkeep::now());
        let outcomes =
            changes.into_iter().map(|change| plan.add(change, screen.as_deref_mut())).collect();
        let (mut entries, head, log) = (plan.into_entries(), state.head, state.log.clone());
        drop(state);
        if !entries.is_empty() {
            log.append(head..head + entries.len() as u64, &mut entries)?;
            State::apply(&self.state, &self.guard, &entries);
            self.note_memory();
        }
        Ok(outcomes)
    }
}
