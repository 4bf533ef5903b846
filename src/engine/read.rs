//! Reading items back, by id or a page at a time.

use super::log::Log;
use super::{Collection, Error, Result};
use crate::memory;
use crate::model::{Content, Filter, Id, Invalid, Item, limits};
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
        let slots = ids.iter().filter_map(|id| state.items.find(id));
        let rows = Vec::from_iter(slots.map(|slot| state.items.stored(slot).row));
        let log = state.log.clone();
        drop(state);
        let items = read_items(&log, &rows, limits::REPLY_BYTES)?;
        if items.len() < rows.len() {
            return Err(Error::ReplyTooLarge(format!("{} bytes", limits::REPLY_BYTES)));
        }
        Ok(items)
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
            let slots = state.items.from(cursor).filter(|&slot| scope.allows(slot));
            let stored = slots.take(limit + 1).map(|slot| state.items.stored(slot));
            let (rows, cursors): (Vec<_>, Vec<_>) = stored.map(|it| (it.row, it.first_row)).unzip();
            let log = state.log.clone();
            drop(state);
            let items = read_items(&log, &rows[..limit.min(rows.len())], PAGE_BYTES)?;
            return Ok(Page { next_cursor: cursors.get(items.len()).copied(), items });
        }
    }
}

/// The items of the first `rows`, until they take `most_bytes` of memory. It needs no lock: rows
/// never change, and a purge waits for those who hold the old log.
fn read_items(log: &Log, rows: &[RowNumber], most_bytes: usize) -> Result<Vec<Item>> {
    let (mut items, mut bytes) = (Vec::new(), 0);
    for &row in rows {
        if bytes >= most_bytes {
            break;
        }
        let item = log.release(row)?.into_item();
        bytes += item.content.as_ref().map_or(0, Content::size_bytes);
        bytes += item.payload.as_ref().map_or(0, |payload| payload.as_json().len());
        items.push(item);
        memory::check(bytes)?;
    }
    Ok(items)
}
