//! The [`Store`] on sled: one database for each generation of each collection.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{Mutex, RwLock};

use super::data_dir::CollectionFolder;
use super::parcels::Family;
use super::sled_log::{self, Marker, SledLog};
use super::{Extent, Result, RowNumber, Store, StoreError, StoredCollection, files};
use crate::privacy::Sealed;

pub struct SledStore {
    folder: CollectionFolder,
    generation: u64,
    /// `None` once closed, or while it will not reopen.
    log: RwLock<Option<SledLog>>,
    /// Held for a whole write.
    writing: Mutex<()>,
    marker: Mutex<Marker>,
    has_failed: AtomicBool,
}

impl SledStore {
    pub(super) fn open(folder: CollectionFolder, generation: u64) -> Result<Self> {
        let (log, marker) = SledLog::open(&folder.generation(generation))?;
        Ok(Self {
            folder,
            generation,
            log: RwLock::new(Some(log)),
            writing: Mutex::default(),
            marker: Mutex::new(marker),
            has_failed: AtomicBool::new(false),
        })
    }

    fn path(&self) -> PathBuf {
        self.folder.generation(self.generation)
    }

    fn with_log<T>(&self, work: impl FnOnce(&SledLog) -> Result<T>) -> Result<T> {
        match &*self.log.read() {
            Some(log) => work(log),
            None if self.has_failed() => Err(StoreError::Failed),
            None => Err(StoreError::Closed),
        }
    }

    /// Runs a write that moves the marker. After an error nobody knows what reached the disk, so
    /// no other write may follow before the database is reopened.
    fn write(&self, work: impl FnOnce(&SledLog, Marker) -> Result<Marker>) -> Result<()> {
        let _writing = self.writing.lock();
        if self.has_failed() {
            return Err(StoreError::Failed);
        }
        let before = *self.marker.lock();
        let after = self.with_log(|log| work(log, before)).inspect_err(|error| {
            if !matches!(error, StoreError::Behind | StoreError::Closed) {
                self.stop_writes();
            }
        })?;
        *self.marker.lock() = after;
        Ok(())
    }

    /// A purge that failed while promoting may have left a restart to open its successor.
    fn check_current(&self) -> Result<()> {
        if self.folder.current()? == self.generation { Ok(()) } else { Err(StoreError::Failed) }
    }

    fn check_free(&self, bytes: u64) -> Result<()> {
        Ok(files::check_free(self.folder.path(), bytes + files::SPARE_BYTES)?)
    }
}

impl Store for SledStore {
    fn extent(&self) -> Extent {
        self.marker.lock().extent
    }

    fn commit(&self, span: Range<RowNumber>, rows: &[(RowNumber, Sealed)]) -> Result<()> {
        // Once sled has met a full disk it refuses reads too, so even a delete stops short of that.
        let bytes: usize = rows.iter().map(|(_, sealed)| sealed.bytes().len()).sum();
        self.with_log(|_| {
            Ok(files::check_free(self.folder.path(), 6 * bytes as u64 + (2 << 20))?)
        })?;
        self.write(|log, mut marker| {
            if span.start != marker.extent.head {
                return Err(StoreError::Behind);
            }
            marker.extent.head = span.end;
            marker.extent.rows += rows.len() as u64;
            let rows = rows.iter().map(|(row, sealed)| (*row, sealed.bytes()));
            log.commit(Family::Rows, rows, marker).and(Ok(marker))
        })
    }

    fn read(&self, span: Range<RowNumber>) -> Result<Vec<(RowNumber, Vec<u8>)>> {
        let committed = span.start..span.end.min(self.extent().head);
        if committed.is_empty() {
            return Ok(Vec::new());
        }
        self.with_log(|log| log.read(Family::Rows, committed))
    }

    fn save_checkpoint(&self, checkpoint: &Sealed) -> Result<()> {
        self.check_free(3 * checkpoint.bytes().len() as u64)?;
        self.write(|log, mut marker| {
            marker.checkpoint += 1;
            let rows = std::iter::once((marker.checkpoint, checkpoint.bytes()));
            log.commit(Family::Checkpoints, rows, marker)?;
            log.remove(Family::Checkpoints, 0..marker.checkpoint).and(Ok(marker))
        })
    }

    fn load_checkpoint(&self) -> Result<Option<Vec<u8>>> {
        let number = self.marker.lock().checkpoint;
        if number == 0 {
            return Ok(None);
        }
        match self.with_log(|log| log.read(Family::Checkpoints, number..number + 1))?.pop() {
            Some((_, checkpoint)) => Ok(Some(checkpoint)),
            None => Err(StoreError::Damaged("its index checkpoint is missing".into())),
        }
    }

    fn check_room(&self, bytes: u64) -> Result<()> {
        // sled writes a row up to twice over, and a purge copies both the old rows and the new.
        self.check_free(self.with_log(SledLog::file_bytes)? + 4 * bytes)
    }

    fn disk_bytes(&self) -> u64 {
        // A purge may remove the folder under a scrape.
        files::bytes_under(&self.path()).unwrap_or(0)
    }

    fn has_failed(&self) -> bool {
        self.has_failed.load(Ordering::Relaxed)
    }

    fn stop_writes(&self) {
        self.has_failed.store(true, Ordering::Relaxed);
    }

    fn reopen(&self) -> Result<()> {
        // Until it can open again, the old handle still serves reads.
        self.check_free(0)?;
        self.check_current()?;
        let _writing = self.writing.lock();
        let mut slot = self.log.write();
        *slot = None;
        let (log, marker) = SledLog::open(&self.path())?;
        (*slot, *self.marker.lock()) = (Some(log), marker);
        self.has_failed.store(false, Ordering::Relaxed);
        Ok(())
    }

    fn publish(&self) -> Result<()> {
        self.folder.publish()
    }

    fn successor(&self, manifest: &[u8]) -> Result<Arc<dyn Store>> {
        self.erase_others()?;
        self.check_free(0)?;
        self.folder.create_generation(self.generation + 1, manifest)?;
        Ok(Arc::new(Self::open(self.folder.clone(), self.generation + 1)?))
    }

    fn promote(&self) -> Result<()> {
        self.folder.set_current(self.generation)
    }

    fn erase_others(&self) -> Result<()> {
        self.with_log(|_| self.check_current())?;
        self.folder.erase_generations_but(self.generation)
    }

    fn close(&self) -> Result<()> {
        self.has_failed.store(false, Ordering::Relaxed);
        *self.log.write() = None;
        sled_log::wait_until_closed(&self.path().join("sled"))
    }

    fn erase_collection(&self) -> Result<()> {
        self.close()?;
        self.folder.erase()
    }
}
