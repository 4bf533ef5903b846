//! Figures of a whole collection, summed over its shards.

use serde::{Deserialize, Serialize};

use crate::engine::nodes::{Question, Topic};
use crate::engine::{Collection, Result};
use crate::index::Index;
use crate::leakage::{self, Facts, Report};

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Count {
    pub items: usize,
    /// A rebuild of an index is due or running.
    pub is_training: bool,
}

#[derive(Serialize, Deserialize)]
pub struct AskCount;

impl Question for AskCount {
    const TOPIC: Topic = Topic::Count;
    type Answer = Count;

    fn answer(&self, collection: &Collection) -> Result<Count> {
        Ok(collection.own_count())
    }
}

/// What the leakage report needs to know of an index.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Crowding {
    items: usize,
    indexed: usize,
    largest_bucket: Option<usize>,
    saturated: Option<usize>,
}

#[derive(Serialize, Deserialize)]
pub struct AskCrowding;

impl Question for AskCrowding {
    const TOPIC: Topic = Topic::Crowding;
    type Answer = Crowding;

    fn answer(&self, collection: &Collection) -> Result<Crowding> {
        Ok(collection.own_crowding())
    }
}

impl Collection {
    /// Of this node's shard alone.
    pub fn own_count(&self) -> Count {
        Count { items: self.count(), is_training: self.is_training() }
    }

    pub fn total_count(&self) -> Result<Count> {
        let add = |a: Count, b: Count| Count {
            items: a.items + b.items,
            is_training: a.is_training || b.is_training,
        };
        Ok(self.ask_every_shard(&AskCount)?.into_iter().fold(Count::default(), add))
    }

    fn own_crowding(&self) -> Crowding {
        self.peek(|state| Crowding {
            items: state.items.count(),
            indexed: state.items.slots() as usize,
            largest_bucket: state.index.largest_bucket(),
            saturated: match &state.index {
                Index::Symbols(index) => index.saturated(),
                Index::Vectors(_) | Index::Sets(_) => None,
            },
        })
    }

    /// Of this node's shard alone.
    pub fn own_leakage(&self) -> Report {
        self.leakage_of(&[self.own_crowding()])
    }

    pub fn leakage(&self) -> Result<Report> {
        Ok(self.leakage_of(&self.ask_every_shard(&AskCrowding)?))
    }

    /// The noisy sketches that are too full to match anything.
    pub(in crate::engine) fn saturated(&self) -> Result<usize> {
        Ok(self.ask_every_shard(&AskCrowding)?.iter().filter_map(|it| it.saturated).sum())
    }

    fn leakage_of(&self, shards: &[Crowding]) -> Report {
        let facts = Facts {
            items: shards.iter().map(|it| it.items).sum(),
            indexed: shards.iter().map(|it| it.indexed).sum(),
            // At worst, the shards' fullest buckets are parts of one.
            largest_bucket: shards.iter().map(|it| it.largest_bucket).sum(),
            saturated: shards.iter().map(|it| it.saturated).sum(),
            key_shares_device: self.key_shares_device && !self.settings().has_owner_key(),
        };
        let mechanism = self.guard.mechanism();
        let curve = self.collision_curve.get_or_init(|| leakage::collision_curve(mechanism));
        leakage::report(self.settings(), mechanism, &facts, curve.clone())
    }
}
