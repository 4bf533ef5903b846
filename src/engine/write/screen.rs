//! Check and insert: turns away an item that is too like one stored, or one before it in its batch.

use std::sync::atomic::Ordering;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::plan::Change;
use crate::engine::collection::Writer;
use crate::engine::nodes::{Question, SentId, Topic};
use crate::engine::read::facts::Place;
use crate::engine::read::read_places;
use crate::engine::state::State;
use crate::engine::state::log::vector_of;
use crate::engine::{Collection, Error, Result, Written};
use crate::index::{Bitset, Index, Scope, Slot, exact_score};
use crate::matching::RECALL;
use crate::model::{Content, Id, IfExists, Invalid, Kind, Query, Record, Settings};
use crate::privacy::{
    Guard, Mechanism, Probe, Release, Sketch, SymbolMechanism, check_false_matches,
};

/// Under noise an index only names this many candidates. Its scores lean on the other items,
/// through the denoiser or their usual size, so they would make an unusual item a duplicate.
const NOISY_CANDIDATES: usize = 8;
const FIELD: &str = "unless_similar";

/// An item that was not stored.
#[derive(Debug, Clone, PartialEq)]
pub struct Duplicate {
    pub id: Id,
    pub duplicate_of: Id,
    pub score: f32,
}

/// It sees one batch, planned alone during one turn, so that no other write comes between.
pub struct Screen<'a> {
    guard: &'a Guard,
    settings: &'a Settings,
    query: &'a Query<'a>,
    threshold: f64,
    /// At most this many items are still to come.
    expected: usize,
    /// The stored items that the batch has not replaced, once it has replaced one.
    unreplaced: Option<(Bitset, usize)>,
    /// The items admitted so far, with an index of their own. `current` leaves out replaced ones.
    admitted: Vec<Release<'static>>,
    index: Index,
    current: (Bitset, hashbrown::HashMap<Id, Slot>),
    /// What the other shards hold.
    elsewhere: Vec<Resembled>,
    duplicates: Vec<Duplicate>,
}

/// Asks a shard which of its items each of a batch is most like.
#[derive(Serialize, Deserialize)]
pub struct Resemblances {
    threshold: f64,
    releases: Vec<ByteBuf>,
}

#[derive(Serialize, Deserialize)]
pub struct Resembled {
    items: usize,
    /// The items that have ids of the batch. Whether one counts depends on whether the batch has
    /// replaced it by then, so the asker checks those itself.
    replaceable: Vec<Place>,
    /// For each of the batch, the best of the other items, if one meets the threshold.
    best: Vec<Option<(SentId, f32)>>,
}

impl Question for Resemblances {
    const TOPIC: Topic = Topic::Resemblances;
    type Answer = Resembled;

    fn answer(&self, collection: &Collection) -> Result<Resembled> {
        let query = screening_query(collection.settings(), self.threshold)?;
        let (releases, writer) =
            (collection.open_sent(&self.releases)?, collection.writer_to_answer()?);
        let mut screen = collection.screen(&writer, &query, self.threshold, releases.len())?;
        let state = collection.state.read();
        let mut slots = Vec::from_iter(releases.iter().filter_map(|it| state.items.find(it.id())));
        slots.sort_unstable();
        slots.dedup();
        slots.iter().for_each(|&slot| screen.count_as_replaced(&state, slot));
        let best = |release: Release<'static>| {
            if collection.guard.is_saturated(release.sketch()) {
                return Ok(None);
            }
            let hits = screen.stored_hits(&state, &collection.guard.probe_stored(release), None)?;
            Ok(screen.best_of(hits).map(|(id, score)| (SentId(id.clone()), score)))
        };
        Ok(Resembled {
            items: state.items.count(),
            replaceable: slots.into_iter().map(|slot| state.place(slot)).collect(),
            best: releases.into_iter().map(best).collect::<Result<_>>()?,
        })
    }
}

impl Collection {
    /// As [`upsert`](Self::upsert), but stores a record only if no other item scores `threshold`
    /// or better against it. An item with its own id does not count.
    pub fn upsert_unless_similar(
        &self,
        records: Vec<Record>,
        if_exists: IfExists,
        threshold: f64,
    ) -> Result<(Written, Vec<Duplicate>)> {
        self.check_scores_may_remove(FIELD)?;
        let query = screening_query(self.settings(), threshold)?;
        let (_busy, count) = (self.activity.writing(), records.len());
        let (change, _room) = self.release_batch(records, if_exists)?;
        let turn = self.take_turn()?;
        let mut screen = self.screen(&turn.writer, &query, threshold, count)?;
        if let (Change::Upsert(releases, ..), false) = (&change, self.shard.is_whole()) {
            let question = Resemblances { threshold, releases: self.seal_to_send(releases) };
            for shard in self.ask_other_shards(&question)? {
                let replaceable =
                    read_places(&self.log(), &shard.replaceable, usize::MAX, |it| it)?;
                replaceable.iter().for_each(|release| screen.admit(release, None));
                screen.elsewhere.push(shard);
            }
        }
        Ok((self.commit(&turn, change, Some(&mut screen))?, screen.duplicates))
    }

    /// A screen for a batch of `count` items.
    fn screen<'a>(
        &'a self,
        writer: &Writer,
        query: &'a Query,
        threshold: f64,
        count: usize,
    ) -> Result<Screen<'a>> {
        self.build_what_it_needs(writer, query)?;
        // Checks count as queries, so that a bulk load does not put off training.
        self.counters.queries.fetch_add(count as u64, Ordering::Relaxed);
        Ok(Screen {
            guard: &self.guard,
            settings: self.settings(),
            query,
            threshold,
            expected: 0,
            unreplaced: None,
            admitted: Vec::new(),
            index: Index::new(self.settings(), &self.guard),
            current: Default::default(),
            elsewhere: Vec::new(),
            duplicates: Vec::new(),
        })
    }
}

/// Its content is never read: each item's probe is given apart.
fn screening_query(
    settings: &Settings,
    threshold: f64,
) -> std::result::Result<Query<'static>, Invalid> {
    let query = Query {
        k: Some(1),
        threshold: Some(threshold),
        recall: matches!(settings.kind(), Kind::Vector { .. }).then_some(RECALL),
        ..Query::like(Content::Set(Vec::new()))
    };
    query.check(settings).map_err(|error| Invalid::new(FIELD, error.detail))?;
    Ok(match settings.noise() {
        Some(_) => Query { k: Some(NOISY_CANDIDATES), threshold: None, ..query },
        None => query,
    })
}

impl Screen<'_> {
    /// Takes note of the items to come, and refuses them all if false matches are too likely.
    pub fn expect<'r>(
        &mut self,
        state: &State,
        releases: impl Iterator<Item = &'r Release<'r>>,
    ) -> Result<()> {
        let (mut compared, mut chances) = (0, 0.0);
        for sketch in releases.map(Release::sketch) {
            self.expected += 1;
            if !self.guard.is_saturated(sketch) {
                compared += 1;
                chances += self.guard.false_match_chance(sketch, self.threshold);
            }
        }
        let stored = state.items.count() + self.elsewhere.iter().map(|it| it.items).sum::<usize>();
        let pairs = ((stored + self.expected) as f64).powi(2) / 2.0;
        Ok(check_false_matches(chances / f64::from(compared.max(1)), pairs, FIELD)?)
    }

    /// Whether the release `at` that place in the batch may be stored. If so, later ones are checked
    /// against it.
    pub fn admits(&mut self, state: &State, at: usize, release: &Release<'static>) -> Result<bool> {
        self.expected -= 1;
        let id = release.id();
        let (own_stored, own_admitted) = (state.items.find(id), self.current.1.get(id).copied());
        if !self.guard.is_saturated(release.sketch()) {
            let probe = self.guard.probe_stored(release.clone());
            let mut hits = self.stored_hits(state, &probe, own_stored)?;
            hits.extend(self.admitted_hits(&probe, own_admitted)?);
            let elsewhere = self.elsewhere.iter().filter_map(|shard| shard.best.get(at)?.as_ref());
            hits.extend(elsewhere.map(|(id, score)| (&id.0, *score)));
            if let Some((other, score)) = self.best_of(hits) {
                let duplicate = Duplicate { id: id.clone(), duplicate_of: other.clone(), score };
                self.duplicates.push(duplicate);
                return Ok(false);
            }
        }
        // Nothing is checked against the last item, so a batch of one copies and builds nothing.
        if self.expected == 0 {
            return Ok(true);
        }
        if let Some(replaced) = own_stored.filter(|_| own_admitted.is_none()) {
            self.count_as_replaced(state, replaced);
        }
        self.admit(release, own_admitted);
        Ok(true)
    }

    fn count_as_replaced(&mut self, state: &State, slot: Slot) {
        let all = || (state.items.alive().clone(), state.items.count());
        let (alive, count) = self.unreplaced.get_or_insert_with(all);
        alive.remove(slot);
        *count -= 1;
    }

    fn best_of<'h>(&self, hits: Vec<(&'h Id, f32)>) -> Option<(&'h Id, f32)> {
        let merit = |hit: &(_, f32)| self.settings.merit(hit.1);
        hits.into_iter().min_by(|a, b| merit(b).total_cmp(&merit(a)))
    }

    fn stored_hits<'s>(
        &self,
        state: &'s State,
        probe: &Probe,
        except: Option<Slot>,
    ) -> Result<Vec<(&'s Id, f32)>> {
        let (alive, alive_count) = match &self.unreplaced {
            Some((alive, count)) => (alive, *count),
            None => (state.items.alive(), state.items.count()),
        };
        let scope = Scope { alive, alive_count, except, filter: None };
        let found =
            state.index.search(probe, self.query, &scope, |it| vector_of(state.release(it)?))?;
        let hit = |(slot, score)| {
            let score = match self.query.threshold {
                Some(_) => Some(score),
                None => self.confirmed(probe, state.release(slot)?.sketch()),
            };
            Ok(score.map(|score| (state.items.id(slot), score)))
        };
        found.hits.into_iter().map(hit).filter_map(Result::transpose).collect()
    }

    fn admitted_hits(&self, probe: &Probe, except: Option<Slot>) -> Result<Vec<(&Id, f32)>> {
        if self.admitted.is_empty() {
            return Ok(Vec::new());
        }
        let original = |slot: Slot| match self.admitted[slot as usize].sketch() {
            Sketch::Vector(values) => Ok::<_, Error>(values.to_vec()),
            Sketch::Set(_) | Sketch::Symbols(_) => unreachable!("only vectors have originals"),
        };
        let (alive, alive_count) = (&self.current.0, self.current.1.len());
        let scope = Scope { alive, alive_count, except, filter: None };
        let found = self.index.search(probe, self.query, &scope, original)?;
        let hit = |(slot, score): (Slot, f32)| {
            let other = &self.admitted[slot as usize];
            let score = match self.query.threshold {
                Some(_) => score,
                None => self.confirmed(probe, other.sketch())?,
            };
            Some((other.id(), score))
        };
        Ok(found.hits.into_iter().filter_map(hit).collect())
    }

    /// The score of two noisy sketches from themselves alone, if it meets the threshold.
    fn confirmed(&self, probe: &Probe, other: Sketch) -> Option<f32> {
        let score = match (probe, other, self.settings.kind(), self.guard.mechanism()) {
            _ if self.guard.is_saturated(other) => return None,
            (Probe::Vector(probe), Sketch::Vector(other), &Kind::Vector { metric, .. }, _) => {
                exact_score(metric, probe, other)
            }
            (
                Probe::Symbols(probe),
                Sketch::Symbols(other),
                _,
                Some(Mechanism::Symbols(SymbolMechanism::Response(noise))),
            ) => noise.pair_score(probe, other),
            _ => unreachable!("no other noise is screened"),
        };
        (self.settings.merit(score) >= self.settings.merit(self.threshold as f32)).then_some(score)
    }

    fn admit(&mut self, release: &Release<'static>, replaced: Option<Slot>) {
        let (slot, sketches) = (self.admitted.len() as Slot, [release.sketch()]);
        self.index.append(&sketches, self.index.stage(&sketches));
        if let Index::Sets(index) = &mut self.index {
            index.missing_for(self.query).inspect(|&kind| index.install(index.build(kind)));
        }
        replaced.inspect(|&slot| self.current.0.remove(slot));
        self.current.0.insert(slot);
        self.current.1.insert(release.id().clone(), slot);
        self.admitted.push(release.clone());
    }
}
