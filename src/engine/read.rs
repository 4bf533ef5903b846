//! Reading items back, by id or a page at a time.

use std::sync::Arc;

use super::log::Log;
use super::{Collection, Error, Result};
use crate::model::{Filter, Id, Invalid, Item, limits};
use crate::store::RowNumber;

/// A page ends early at about this size.
const PAGE_BYTES: usize = 32 << 20;

pub struct Page {
    pub items: Vec<Item>,
    /// `None` at the end.
    pub next_cursor: Option<u64>,
}

impl Collection {
    /// Those of `ids` that are stored, in the order asked.
    pub fn get(&self, ids: &[Id]) -> Result<Vec<Item>> {
        let state = self.state.read();
        let stored = ids.iter().filter_map(|id| Some(state.items.stored(state.items.find(id)?)));
        let (rows, sizes): (Vec<_>, Vec<_>) = stored.map(|it| (it.row, it.bytes as usize)).unzip();
        if sizes.iter().sum::<usize>() > limits::REPLY_BYTES && rows.len() > 1 {
            return Err(Error::ReplyTooLarge(format!("{} bytes", limits::REPLY_BYTES)));
        }
        let log = state.log.clone();
        drop(state);
        read_items(log, rows)
    }

    /// Up to `limit` items from `cursor` on; 0 is the start. An item that exists throughout a
    /// scroll appears in it once, even if it is replaced meanwhile.
    pub fn scroll(&self, cursor: u64, limit: usize, filter: Option<&Filter>) -> Result<Page> {
        Invalid::unless_in("limit", limit, 1..=limits::BATCH)?;
        filter.map_or(Ok(()), Filter::check_limits)?;
        loop {
            let state = self.state.read();
            let Some(scope) = state.scope(filter) else {
                drop(state);
                self.index_fields(&self.writer.lock(), filter.map_or(Vec::new(), Filter::fields))?;
                continue;
            };
            let (mut rows, mut bytes, mut next_cursor) = (Vec::new(), 0, None);
            for slot in state.items.from(cursor).filter(|&slot| scope.allows(slot)) {
                let stored = state.items.stored(slot);
                if rows.len() == limit || bytes >= PAGE_BYTES {
                    next_cursor = Some(stored.first_row);
                    break;
                }
                rows.push(stored.row);
                bytes += stored.bytes as usize;
            }
            let log = state.log.clone();
            drop(state);
            return Ok(Page { items: read_items(log, rows)?, next_cursor });
        }
    }
}

/// Needs no lock: rows never change, and a purge waits for those who hold the old log.
fn read_items(log: Arc<Log>, rows: Vec<RowNumber>) -> Result<Vec<Item>> {
    rows.into_iter().map(|row| Ok(log.release(row)?.into_item())).collect()
}
