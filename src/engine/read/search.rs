//! Answers queries from this node's shard.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use rayon::prelude::*;

use crate::engine::state::PAYLOADS_AT_ONCE;
use crate::engine::state::log::vector_of;
use crate::engine::{Collection, Error, Result};
use crate::memory;
use crate::model::{Answer, Hit, Id, Pace, Payload, Query, Subject, limits};
use crate::privacy::{Probe, Release};

/// The longest that a query may be expected to take and still count as quick.
const QUICK_NANOSECONDS: f32 = 400_000.0;
const QUICK_CONTENT_BYTES: usize = 64 << 10;
const QUICK_CONDITIONS: usize = 8;
const QUICK_READS: usize = 4;
/// For the state's lock, behind which a writer may be waiting for a slow read to end.
const QUICK_WAIT: Duration = Duration::from_millis(2);

/// How much of its limits a reply has used.
#[derive(Default)]
pub(in crate::engine) struct ReplySize {
    hits: AtomicUsize,
    bytes: AtomicUsize,
    memory: AtomicUsize,
}

/// Stored items that queries name, read beforehand since they may be another shard's.
pub(in crate::engine) type Subjects = hashbrown::HashMap<Id, Release<'static>>;

/// What the queries of one request share.
#[derive(Default)]
pub(in crate::engine) struct Batch {
    size: ReplySize,
    subjects: Option<Subjects>,
}

impl Batch {
    pub fn with(subjects: Subjects) -> Self {
        Self { size: ReplySize::default(), subjects: Some(subjects) }
    }
}

impl ReplySize {
    pub fn count_hits(&self, hits: usize) -> Result<()> {
        spend(&self.hits, hits, limits::HITS_PER_REPLY, "hits")
    }

    pub fn count_payload(&self, payload: Option<&Payload>) -> Result<()> {
        let bytes = payload.map_or(0, |payload| payload.as_json().len());
        spend(&self.bytes, bytes, limits::REPLY_BYTES, "bytes")?;
        self.take(bytes)
    }

    /// Notes the memory that hits have taken. Writing them out will take as much again.
    fn take(&self, bytes: usize) -> Result<()> {
        let before = self.memory.fetch_add(bytes, Ordering::Relaxed);
        let is_new_step = before / memory::SMALL_BYTES != (before + bytes) / memory::SMALL_BYTES;
        Ok(if is_new_step { memory::check(before + bytes) } else { Ok(()) }?)
    }
}

/// Why a run gave no answer.
enum Unanswered {
    /// It needs an index that is not built yet, or more reads of the disk than it was allowed.
    Deferred,
    Failed(Error),
}

impl<E: Into<Error>> From<E> for Unanswered {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

fn spend(used: &AtomicUsize, more: usize, limit: usize, unit: &str) -> Result<()> {
    if used.fetch_add(more, Ordering::Relaxed) + more > limit {
        return Err(Error::ReplyTooLarge(format!("{limit} {unit}")));
    }
    Ok(())
}

impl Collection {
    pub fn query(&self, query: &Query) -> Result<Answer> {
        if self.shard.is_whole() {
            return self.prepare_and_run(query, &Batch::default());
        }
        let answers = self.search_every_shard(std::slice::from_ref(query));
        answers.map(|mut answers| answers.swap_remove(0)).map_err(Error::out_of_batch)
    }

    /// The answer, if it is expected to take well under a millisecond and to wait for nothing.
    pub fn query_if_quick(&self, query: &Query) -> Option<Result<Answer>> {
        let is_quick = self.shard.is_whole()
            && matches!(&query.subject, Subject::Content(it) if it.size_bytes() <= QUICK_CONTENT_BYTES)
            && query.filter.as_ref().is_none_or(|it| it.fields().len() <= QUICK_CONDITIONS)
            && self
                .state
                .try_read_for(QUICK_WAIT)
                .is_some_and(|it| it.index.cost(query, it.items.count()) <= QUICK_NANOSECONDS);
        // A read from the database is a wait.
        let reads = if self.node.is_some() { 0 } else { QUICK_READS };
        is_quick.then(|| self.run(query, &Batch::default(), reads).transpose()).flatten()
    }

    /// Answers `queries` on all cores. An error names the query at fault. It gives up, between
    /// queries, when `pace` says so.
    pub fn query_batch(&self, queries: &[Query], pace: &dyn Pace) -> Result<Vec<Answer>> {
        if self.shard.is_whole() {
            self.search_own_shard(&Vec::from_iter(queries), &Batch::default(), pace)
        } else {
            self.search_every_shard(queries)
        }
    }

    pub(in crate::engine) fn search_own_shard(
        &self,
        queries: &[&Query],
        batch: &Batch,
        pace: &dyn Pace,
    ) -> Result<Vec<Answer>> {
        let locate = |at: usize| move |error: Error| error.at("queries", at);
        for (at, query) in queries.iter().enumerate() {
            query.check(self.settings()).map_err(Error::from).map_err(locate(at))?;
            self.prepare(query)?;
        }
        // The pool's threads never wait for the writer, who may be waiting for them.
        let run = |(at, query): (usize, &&Query)| {
            pace.check()?;
            self.run(query, batch, usize::MAX).map_err(locate(at))
        };
        // With a batch on every core already, sharing this one out would only cost time.
        static RUNNING: LazyLock<Arc<()>> = LazyLock::new(Arc::default);
        let running = RUNNING.clone();
        let is_crowded = Arc::strong_count(&running) > rayon::current_num_threads();
        let answers: Vec<_> = if queries.len() < 8 || is_crowded {
            queries.iter().enumerate().map(run).collect()
        } else {
            queries.par_iter().enumerate().map(run).collect()
        };
        let finish =
            |(at, (answer, query)): (usize, (Result<Option<Answer>>, &&Query))| match answer? {
                Some(answer) => Ok(answer),
                None => self.prepare_and_run(query, batch).map_err(locate(at)),
            };
        answers.into_iter().zip(queries).enumerate().map(finish).collect()
    }

    fn prepare_and_run(&self, query: &Query, batch: &Batch) -> Result<Answer> {
        loop {
            match self.run(query, batch, usize::MAX)? {
                Some(answer) => return Ok(answer),
                None => self.prepare(query)?,
            }
        }
    }

    /// `None` if the query is [deferred](Unanswered::Deferred).
    fn run(&self, query: &Query, batch: &Batch, reads: usize) -> Result<Option<Answer>> {
        match self.answer(query, batch, Cell::new(reads)) {
            Ok(answer) => Ok(Some(answer)),
            Err(Unanswered::Deferred) => Ok(None),
            Err(Unanswered::Failed(error)) => Err(error),
        }
    }

    fn answer(
        &self,
        query: &Query,
        Batch { size, subjects }: &Batch,
        reads: Cell<usize>,
    ) -> std::result::Result<Answer, Unanswered> {
        let count_read =
            || reads.get().checked_sub(1).map(|left| reads.set(left)).ok_or(Unanswered::Deferred);
        let read_state = || match reads.get() {
            ..=QUICK_READS => self.state.try_read_for(QUICK_WAIT).ok_or(Unanswered::Deferred),
            _ => Ok(self.state.read()),
        };
        query.check(self.settings())?;
        size.count_hits(0)?;
        // Hashing a long text must not hold up writers.
        let probe = match &query.subject {
            Subject::Content(content) => {
                if self.settings().is_sketched_by_client() {
                    self.check_provenance(content, read_state()?.fingerprint)?;
                }
                let _room = memory::reserve(self.guard.working_bytes(content))?;
                Some(self.guard.probe(content)?)
            }
            Subject::Item(_) => None,
        };
        let state = read_state()?;
        let scope = state.scope(query.filter.as_ref());
        let mut scope = scope
            .filter(|_| self.missing_lookup(&state, query).is_none())
            .ok_or(Unanswered::Deferred)?;
        let probe: Probe = match (probe, &query.subject) {
            (Some(probe), _) => probe,
            (None, Subject::Item(id)) => {
                scope.except = state.items.find(id);
                let release = match subjects {
                    Some(subjects) => subjects.get(id).cloned(),
                    None => scope.except.map(|slot| state.release(slot)).transpose()?,
                };
                self.guard.probe_stored(release.ok_or(Error::NoSuchSubject(None))?)
            }
            (None, Subject::Content(_)) => unreachable!("content has a probe"),
        };

        let original = |slot| count_read().and_then(|()| Ok(vector_of(state.release(slot)?)?));
        let found = state.index.search(&probe, query, &scope, original)?;
        found.hits.iter().for_each(|&(slot, _)| state.items.prefetch_id(slot));
        size.count_hits(found.hits.len())?;

        let hit = |&(slot, score)| Hit { id: state.items.id(slot).clone(), score, payload: None };
        let mut hits = Vec::from_iter(found.hits.iter().map(hit));
        size.take(hits.iter().map(|hit| size_of::<Hit>() + hit.id.as_str().len()).sum())?;
        if query.with_payload {
            for (hits, found) in
                hits.chunks_mut(PAYLOADS_AT_ONCE).zip(found.hits.chunks(PAYLOADS_AT_ONCE))
            {
                let slots = found.iter().map(|&(slot, _)| slot);
                let mut large =
                    slots.clone().filter(|&it| state.items.stored(it).has_large_payload);
                large.try_for_each(|_| count_read())?;
                for (hit, payload) in hits.iter_mut().zip(state.payloads(slots)?) {
                    size.count_payload(payload.as_ref())?;
                    hit.payload = payload;
                }
            }
        }
        self.counters.queries.fetch_add(1, Ordering::Relaxed);
        self.counters.candidates.fetch_add(found.candidates as u64, Ordering::Relaxed);
        let estimated = self.settings().scores_are_estimates();
        Ok(Answer { hits, estimated, truncated: found.truncated })
    }
}
