//! One open sled database, used so that it loses no acknowledged write.
//!
//! A write is many small batches and then a marker that names the new head: one giant batch would
//! take gigabytes of memory. Whatever lies past the marker at start-up is discarded.

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::parcels::{self, Family};
use super::{Extent, Result, StoreError, files};

const MARKER_KEY: &[u8] = b"marker";
/// Queries run on the copy in memory, so sled's cache has little to do.
const CACHE_BYTES: u64 = 1 << 20;
const VALUES_PER_BATCH: usize = 8;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Marker {
    pub extent: Extent,
    /// The number of the checkpoint in use, or 0.
    pub checkpoint: u64,
}

impl From<sled::Error> for StoreError {
    fn from(error: sled::Error) -> Self {
        match error {
            sled::Error::Io(error) => error.into(),
            _ => Self::Damaged("sled cannot read its own pages".into()),
        }
    }
}

pub struct SledLog {
    db: sled::Db,
    /// sled's own `flush` only calls `sync_file_range`, which does not survive a power cut.
    db_file: File,
    /// Damage can make sled drop its latest batches in silence. This copy of the head shows it.
    head_file: File,
}

impl SledLog {
    /// The caller holds the data folder's lock.
    pub fn open(generation: &Path) -> Result<(Self, Marker)> {
        let folder = generation.join("sled");
        let head_file = File::options().read(true).write(true).open(generation.join("head"))?;
        let mut head = [0; 8];
        head_file.read_exact_at(&mut head, 0)?;
        let known_head = u64::from_le_bytes(head);
        if known_head > 0 && !folder.join("db").exists() {
            return Err(StoreError::Damaged("its sled database is missing".into()));
        }

        let db = open_sled(&folder)?;
        for path in [&folder.join("conf"), &folder, generation] {
            files::sync(path)?;
        }
        let mut marker: Marker = match db.get(MARKER_KEY)? {
            Some(bytes) => postcard::from_bytes(&bytes)
                .map_err(|_| StoreError::Damaged("its commit marker is unreadable".into()))?,
            None => Marker::default(),
        };
        if marker.extent.head < known_head {
            return Err(StoreError::Damaged(format!(
                "{known_head} rows were committed, and sled has only the first {}",
                marker.extent.head
            )));
        }

        let log = Self { db, db_file: File::open(folder.join("db"))?, head_file };
        let unmarked = marker.extent.head..u64::MAX;
        if log.db.range(parcels::keys(Family::Rows, unmarked.clone())).next().is_some() {
            // Noted before the rows go, or a crash between the two would hide that they existed.
            marker.extent.has_debris = true;
            log.commit(Family::Rows, std::iter::empty(), marker)?;
            log.remove(Family::Rows, unmarked)?;
        }
        log.remove(Family::Checkpoints, marker.checkpoint + 1..u64::MAX)?;
        // After a kill, what was just read may be only in the page cache.
        log.sync()?;
        Ok((log, marker))
    }

    /// Writes `rows` and then `marker`, and returns once both are on the disk.
    pub fn commit<'a>(
        &self,
        family: Family,
        rows: impl Iterator<Item = (u64, &'a [u8])>,
        marker: Marker,
    ) -> Result<()> {
        let mut batch = sled::Batch::default();
        for (count, (key, value)) in (1..).zip(parcels::pack(family, rows)) {
            batch.insert(&key[..], value);
            if count % VALUES_PER_BATCH == 0 {
                self.db.apply_batch(std::mem::take(&mut batch))?;
            }
        }
        batch.insert(MARKER_KEY, postcard::to_stdvec(&marker).expect("a vector takes a marker"));
        self.db.apply_batch(batch)?;
        self.sync()?;
        // Not synced: a copy that lags is harmless, and it can never be ahead.
        Ok(self.head_file.write_all_at(&marker.extent.head.to_le_bytes(), 0)?)
    }

    pub fn read(&self, family: Family, span: Range<u64>) -> Result<Vec<(u64, Vec<u8>)>> {
        parcels::read(&self.db, family, span)
    }

    pub fn remove(&self, family: Family, span: Range<u64>) -> Result<()> {
        for key in self.db.range(parcels::keys(family, span)).keys() {
            self.db.remove(key?)?;
        }
        Ok(())
    }

    pub fn file_bytes(&self) -> Result<u64> {
        Ok(self.db_file.metadata()?.len())
    }

    fn sync(&self) -> Result<()> {
        self.db.flush()?;
        Ok(self.db_file.sync_data()?)
    }
}

fn open_sled(folder: &Path) -> Result<sled::Db> {
    files::create_folder(folder)?;
    // A kill during an earlier open leaves one of these, which blocks every later open.
    for path in files::list(folder)? {
        if path.extension().is_some_and(|extension| extension == "generating") {
            fs::remove_file(path)?;
        }
    }
    wait_until_closed(folder)?;
    // Damaged files often make sled panic.
    std::panic::catch_unwind(|| sled::Config::new().path(folder).cache_capacity(CACHE_BYTES).open())
        .map_err(|_| StoreError::Damaged("sled cannot open its files".into()))?
        .map_err(StoreError::from)
}

/// sled's threads hold its file, and its lock, for a moment after the database is dropped.
pub fn wait_until_closed(folder: &Path) -> Result<()> {
    let Ok(file) = File::open(folder.join("db")) else { return Ok(()) };
    for _ in 0..2000 {
        if file.try_lock().is_ok() {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    Err(StoreError::InUse)
}
