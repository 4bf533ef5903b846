//! Whatever asks a collection something. This file reads items back, by id or a page at a time.

pub(super) mod explain;
pub(super) mod facts;
pub(super) mod lookups;
pub(super) mod overview;
pub(super) mod search;
pub(super) mod sharded_search;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::facts::Place;
use crate::engine::nodes::{Question, Topic};
use crate::engine::state::log::Log;
use crate::engine::{Collection, Error, Result};
use crate::memory;
use crate::model::{Filter, Id, Invalid, Item, limits};
use crate::privacy::Release;

/// A page ends early at about this size.
const PAGE_BYTES: usize = 32 << 20;
/// What is asked of the store at a time.
const FETCH_BYTES: usize = 1 << 20;

pub struct Page {
    pub items: Vec<Item>,
    /// `None` at the end.
    pub next_cursor: Option<u64>,
}

/// The first `limit` items from `cursor` on.
#[derive(Serialize, Deserialize)]
pub struct AskPage {
    cursor: u64,
    limit: usize,
    filter: Option<Filter>,
}

impl Question for AskPage {
    const TOPIC: Topic = Topic::Scroll;
    type Answer = Vec<Place>;

    fn answer(&self, collection: &Collection) -> Result<Vec<Place>> {
        let filter = self.filter.as_ref();
        loop {
            let state = collection.state.read();
            if let Some(scope) = state.scope(filter) {
                let slots = state.items.from(self.cursor).filter(|&slot| scope.allows(slot));
                return Ok(slots.take(self.limit).map(|slot| state.place(slot)).collect());
            }
            drop(state);
            collection.index_fields(
                &collection.writer.lock(),
                filter.map_or(Vec::new(), Filter::fields),
            )?;
        }
    }
}

impl Collection {
    /// Those of `ids` that are stored, in the order asked.
    pub fn get(&self, ids: &[Id]) -> Result<Vec<Item>> {
        self.read_by_id(&Vec::from_iter(ids), Release::into_item)
    }

    /// The same, as what `keep` makes of each.
    pub(in crate::engine) fn read_by_id<T>(
        &self,
        ids: &[&Id],
        keep: fn(Release<'static>) -> T,
    ) -> Result<Vec<T>> {
        self.reading(|log| {
            let places = Vec::from_iter(self.places(ids.iter().copied())?.into_iter().flatten());
            let kept = read_places(log, &places, limits::REPLY_BYTES, keep)?;
            if kept.len() < places.len() {
                return Err(Error::ReplyTooLarge(format!("{} bytes", limits::REPLY_BYTES)));
            }
            Ok(kept)
        })
    }

    /// Up to `limit` items from `cursor` on; 0 is the start. An item that exists throughout a
    /// scroll appears in it once, even if it is replaced meanwhile.
    pub fn scroll(&self, cursor: u64, limit: usize, filter: Option<&Filter>) -> Result<Page> {
        Invalid::unless_in("limit", limit, 1..=limits::BATCH)?;
        filter.map_or(Ok(()), |filter| filter.check(self.settings()))?;
        let question = AskPage { cursor, limit: limit + 1, filter: filter.cloned() };
        self.reading(|log| {
            let mut places = self.ask_every_shard(&question)?.concat();
            places.sort_by_key(|place| place.first_row);
            let page = &places[..limit.min(places.len())];
            let items = read_places(log, page, PAGE_BYTES, Release::into_item)?;
            Ok(Page { next_cursor: places.get(items.len()).map(|it| it.first_row), items })
        })
    }

    /// Lends `read` the log, with no lock: rows never change, and a purge waits for those who hold
    /// the old log. Only rows written after a purge are not in it, and then this starts again.
    fn reading<T>(&self, read: impl Fn(&Log) -> Result<T>) -> Result<T> {
        loop {
            let log = self.log();
            let outcome = read(&log);
            if outcome.as_ref().is_err_and(Error::is_outdated) {
                self.catch_up()?;
            }
            if outcome.is_ok() || Arc::ptr_eq(&log, &self.log()) {
                return outcome;
            }
        }
    }
}

/// What `keep` makes of the items at the first `places`, until they take `most_bytes` of memory.
pub(in crate::engine) fn read_places<T>(
    log: &Log,
    places: &[Place],
    most_bytes: usize,
    keep: fn(Release<'static>) -> T,
) -> Result<Vec<T>> {
    let (mut kept, mut bytes) = (Vec::new(), 0);
    while kept.len() < places.len() && bytes < most_bytes {
        let (mut addresses, mut asked) = (Vec::new(), 0);
        for place in &places[kept.len()..] {
            addresses.push(place.address);
            asked += place.bytes as usize;
            if asked >= FETCH_BYTES {
                break;
            }
        }
        for release in log.releases(&addresses)? {
            bytes += release.item_bytes();
            kept.push(keep(release));
            if bytes >= most_bytes {
                break;
            }
        }
        memory::check(bytes)?;
    }
    Ok(kept)
}
