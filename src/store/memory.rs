//! A store that keeps nothing past the process, for using the engine as a library.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::RwLock;

use super::{Extent, READ_BYTES, Result, RowNumber, Store, StoreError};
use crate::kernel::Slab;
use crate::privacy::Sealed;

#[derive(Default)]
pub struct MemoryStore(RwLock<Contents>);

#[derive(Default)]
struct Contents {
    head: RowNumber,
    /// Each row's number, and where its bytes lie.
    rows: Vec<(RowNumber, Range<usize>)>,
    bytes: Slab<u8>,
    checkpoint: Option<Vec<u8>>,
    is_closed: bool,
}

impl Store for MemoryStore {
    fn extent(&self) -> Extent {
        let contents = self.0.read();
        Extent { head: contents.head, rows: contents.rows.len() as u64, has_debris: false }
    }

    fn commit(&self, span: Range<RowNumber>, rows: &[(RowNumber, Sealed)]) -> Result<()> {
        let contents = &mut *self.0.write();
        if contents.is_closed {
            return Err(StoreError::Closed);
        }
        if span.start != contents.head {
            return Err(StoreError::Behind);
        }
        for (row, sealed) in rows {
            let start = contents.bytes.len();
            contents.bytes.extend(sealed.bytes());
            contents.rows.push((*row, start..contents.bytes.len()));
        }
        contents.head = span.end;
        Ok(())
    }

    fn read(&self, span: Range<RowNumber>) -> Result<Vec<(RowNumber, Vec<u8>)>> {
        let contents = self.0.read();
        if contents.is_closed {
            return Err(StoreError::Closed);
        }
        let rows = &contents.rows[contents.rows.partition_point(|(row, _)| *row < span.start)..];
        Ok(rows
            .iter()
            .take_while(|(row, at)| *row < span.end && at.start - rows[0].1.start < READ_BYTES)
            .map(|(row, at)| (*row, contents.bytes[at.clone()].to_vec()))
            .collect())
    }

    fn save_checkpoint(&self, checkpoint: &Sealed) -> Result<()> {
        self.0.write().checkpoint = Some(checkpoint.bytes().to_vec());
        Ok(())
    }

    fn load_checkpoint(&self) -> Result<Option<Vec<u8>>> {
        Ok(self.0.read().checkpoint.clone())
    }

    fn disk_bytes(&self) -> u64 {
        0
    }

    fn publish(&self) -> Result<()> {
        Ok(())
    }

    fn successor(&self, _manifest: &[u8]) -> Result<Arc<dyn Store>> {
        Ok(Arc::new(Self::default()))
    }

    fn promote(&self) -> Result<()> {
        Ok(())
    }

    fn erase_others(&self) -> Result<()> {
        Ok(())
    }

    fn close(&self) -> Result<()> {
        *self.0.write() = Contents { is_closed: true, ..Contents::default() };
        Ok(())
    }

    fn erase_collection(&self) -> Result<()> {
        self.close()
    }
}
