//! What is known of an id, by whichever shard holds it.

use std::marker::PhantomData;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::engine::nodes::{Question, SentId, Topic};
use crate::engine::state::State;
use crate::engine::{Collection, Result};
use crate::model::Id;
use crate::privacy::Guard;
use crate::store::{Address, RowNumber};

pub trait Fact: Clone + Default + Serialize + DeserializeOwned {
    const TOPIC: Topic;

    fn of(id: &Id, state: &State, guard: &Guard) -> Self;
}

/// What a write needs to know.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Standing {
    /// `None` if no item has the id.
    pub first_row: Option<RowNumber>,
    /// What the ledger has counted: noisy releases, or else comparisons.
    pub releases: u32,
}

impl Fact for Standing {
    const TOPIC: Topic = Topic::Standings;

    fn of(id: &Id, State { items, ledger, .. }: &State, guard: &Guard) -> Self {
        Self {
            first_row: items.find(id).map(|slot| items.stored(slot).first_row),
            releases: if ledger.is_empty() { 0 } else { ledger.releases(guard.ledger_key(id)) },
        }
    }
}

/// What a read needs to know.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Place {
    pub address: Address,
    pub first_row: RowNumber,
    pub bytes: u32,
}

impl Fact for Option<Place> {
    const TOPIC: Topic = Topic::Places;

    fn of(id: &Id, state: &State, _: &Guard) -> Self {
        state.items.find(id).map(|slot| state.place(slot))
    }
}

#[derive(Serialize, Deserialize)]
pub struct About<F>(Vec<SentId>, PhantomData<F>);

impl<F: Fact> Question for About<F> {
    const TOPIC: Topic = F::TOPIC;
    type Answer = Vec<F>;

    fn answer(&self, collection: &Collection) -> Result<Vec<F>> {
        Ok(collection.own_facts(self.0.iter().map(|id| &id.0)))
    }
}

impl Collection {
    fn own_facts<'a, F: Fact>(&self, ids: impl Iterator<Item = &'a Id>) -> Vec<F> {
        self.peek(|state| ids.map(|id| F::of(id, state, &self.guard)).collect())
    }

    /// One for each of `ids`. Only the shards that hold any of them are asked.
    pub(in crate::engine) fn facts<'a, F: Fact>(
        &self,
        ids: impl IntoIterator<Item = &'a Id>,
    ) -> Result<Vec<F>> {
        if self.shard.is_whole() {
            return Ok(self.own_facts(ids.into_iter()));
        }
        let log = self.log();
        let ids = Vec::from_iter(ids.into_iter().map(|id| (id, Some(log.partition_of(id)))));
        let held_by = |shard: crate::store::Shard| {
            let held = Vec::from_iter((0..ids.len()).filter(|&at| shard.holds(ids[at].1)));
            (!held.is_empty()).then_some((shard, held))
        };
        let held = Vec::from_iter(self.shard.all().filter_map(held_by));
        let about = |held: &[usize]| {
            About(held.iter().map(|&at| SentId(ids[at].0.clone())).collect(), PhantomData)
        };
        let answers =
            self.ask::<About<F>>(held.iter().map(|(shard, held)| (*shard, about(held))))?;
        let mut facts = vec![F::default(); ids.len()];
        for (&at, fact) in held.iter().flat_map(|it| &it.1).zip(answers.into_iter().flatten()) {
            facts[at] = fact;
        }
        Ok(facts)
    }

    pub(in crate::engine) fn places<'a>(
        &self,
        ids: impl IntoIterator<Item = &'a Id>,
    ) -> Result<Vec<Option<Place>>> {
        self.facts(ids)
    }
}
