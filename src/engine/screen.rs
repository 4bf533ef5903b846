//! Check and insert: turns away an item that is too like one stored, or one before it in its batch.

use std::sync::atomic::Ordering;

use super::state::State;
use super::{Collection, Error, Result, Written};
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

/// It sees one batch, planned alone under the writer's lock, so that no other write comes between.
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
    duplicates: Vec<Duplicate>,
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
        let (_busy, count) = (self.activity.writing(), records.len() as u64);
        let (change, _room) = self.released(records, if_exists)?;
        let writer = self.writer.lock();
        self.build_what_it_needs(&writer, &query)?;
        // Checks count as queries, so that a bulk load does not put off training.
        self.counters.queries.fetch_add(count, Ordering::Relaxed);
        let mut screen = Screen {
            guard: &self.guard,
            settings: self.settings(),
            query: &query,
            threshold,
            expected: 0,
            unreplaced: None,
            admitted: Vec::new(),
            index: Index::new(self.settings(), &self.guard),
            current: Default::default(),
            duplicates: Vec::new(),
        };
        let written = self.commit_group(&writer, vec![change], Some(&mut screen))?.remove(0)?;
        Ok((written, screen.duplicates))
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
        let pairs = ((state.items.count() + self.expected) as f64).powi(2) / 2.0;
        Ok(check_false_matches(chances / f64::from(compared.max(1)), pairs, FIELD)?)
    }

    /// Whether `release` may be stored. If so, later ones are checked against it.
    pub fn admits(&mut self, state: &State, release: &Release<'static>) -> Result<bool> {
        self.expected -= 1;
        let id = release.id();
        let (own_stored, own_admitted) = (state.items.find(id), self.current.1.get(id).copied());
        if !self.guard.is_saturated(release.sketch()) {
            let probe = self.guard.probe_stored(release.clone());
            let mut hits = self.stored_hits(state, &probe, own_stored)?;
            hits.extend(self.admitted_hits(&probe, own_admitted)?);
            let merit = |hit: &(_, f32)| self.settings.merit(hit.1);
            let best = hits.into_iter().min_by(|a, b| merit(b).total_cmp(&merit(a)));
            if let Some((other, score)) = best {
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
            let all = || (state.items.alive().clone(), state.items.count());
            let (alive, count) = self.unreplaced.get_or_insert_with(all);
            alive.remove(replaced);
            *count -= 1;
        }
        self.admit(release, own_admitted);
        Ok(true)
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
        let row = |slot| state.items.stored(slot).row;
        let found =
            state.index.search(probe, self.query, &scope, |it| state.log.vector(row(it)))?;
        let hit = |(slot, score)| {
            let score = match self.query.threshold {
                Some(_) => Some(score),
                None => self.confirmed(probe, state.log.release(row(slot))?.sketch()),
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
