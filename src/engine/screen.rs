//! Check and insert: turns away an item that is too like one stored, or one before it in its batch.

use std::sync::atomic::Ordering;

use super::state::State;
use super::{Collection, Error, Result, Written};
use crate::index::{Bitset, Index, Scope, Slot};
use crate::model::{Content, Id, IfExists, Invalid, Kind, Metric, Query, Record, Settings};
use crate::privacy::{Guard, Release, Sketch};

/// The recall that a vector is checked with. Identical ones are always found.
const RECALL: f64 = 0.99;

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
    query: &'a Query<'a>,
    is_distance: bool,
    /// The stored items that the batch has not replaced so far.
    stored: (Bitset, usize),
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
        let query = screening_query(self.settings(), threshold)?;
        let (_busy, count) = (self.activity.writing(), records.len() as u64);
        let change = self.released(records, if_exists)?;
        let writer = self.writer.lock();
        self.build_what_it_needs(&writer, &query)?;
        // Checks count as queries, so that a bulk load does not put off training.
        self.counters.queries.fetch_add(count, Ordering::Relaxed);
        let mut screen = Screen {
            guard: &self.guard,
            query: &query,
            is_distance: matches!(self.settings().kind(), Kind::Vector { metric: Metric::L2, .. }),
            stored: self.peek(|state| (state.items.alive().clone(), state.items.count())),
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
    let is_vector = matches!(settings.kind(), Kind::Vector { .. });
    // Scaling a vector at random changes no score, and the other lossy mechanisms do.
    if settings.noise().is_some() || (settings.mode().is_lossy() && !is_vector) {
        let detail = "would turn items away on the strength of this mode's random scores; store them, and query for likely duplicates";
        return Err(Invalid::new("unless_similar", detail));
    }
    let query = Query {
        k: Some(1),
        threshold: Some(threshold),
        recall: is_vector.then_some(RECALL),
        ..Query::like(Content::Set(Vec::new()))
    };
    query.check(settings).map_err(|error| Invalid::new("unless_similar", error.detail))?;
    Ok(query)
}

impl Screen<'_> {
    /// Whether `release` may be stored. If so, later ones are checked against it.
    pub fn admits(&mut self, state: &State, release: &Release<'static>) -> Result<bool> {
        let (probe, id) = (self.guard.probe_stored(release.clone()), release.id());
        let (own_stored, own_admitted) = (state.items.find(id), self.current.1.get(id).copied());
        let scope = |alive, alive_count, except| Scope { alive, alive_count, except, filter: None };

        let original = |slot| state.log.vector(state.items.stored(slot).row);
        let found = state.index.search(
            &probe,
            self.query,
            &scope(&self.stored.0, self.stored.1, own_stored),
            original,
        )?;
        let mut hits =
            Vec::from_iter(found.hits.iter().map(|&(slot, score)| (state.items.id(slot), score)));
        if !self.admitted.is_empty() {
            let original = |slot: Slot| match self.admitted[slot as usize].sketch() {
                Sketch::Vector(values) => Ok::<_, Error>(values.to_vec()),
                Sketch::Set(_) | Sketch::Symbols(_) => unreachable!("only vectors have originals"),
            };
            let scope = scope(&self.current.0, self.current.1.len(), own_admitted);
            let found = self.index.search(&probe, self.query, &scope, original)?;
            hits.extend(
                found.hits.iter().map(|&(slot, score)| (self.admitted[slot as usize].id(), score)),
            );
        }
        let badness = |score: f32| if self.is_distance { score } else { -score };
        if let Some((other, score)) =
            hits.into_iter().min_by(|a, b| badness(a.1).total_cmp(&badness(b.1)))
        {
            self.duplicates.push(Duplicate { id: id.clone(), duplicate_of: other.clone(), score });
            return Ok(false);
        }

        if let Some(replaced) = own_stored.filter(|&slot| self.stored.0.contains(slot)) {
            self.stored.0.remove(replaced);
            self.stored.1 -= 1;
        }
        self.admit(release, own_admitted);
        Ok(true)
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
