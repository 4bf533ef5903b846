//! One open sled database, used so that it loses no acknowledged write.
//!
//! A write is its rows and then a marker that names the new head: one giant batch would take
//! gigabytes of memory. sled recovers a prefix of what it was given, and whatever lies past the
//! marker at start-up is discarded.

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sled::IVec;

use super::parcels::{self, Family};
use super::{Extent, Result, StoreError, files};

const MARKER_KEY: &[u8] = b"marker";
/// Queries run on the copy in memory, so sled's cache has little to do.
const CACHE_BYTES: u64 = 1 << 20;
/// sled writes each value about five times over, so this many fill at most four of its buffers.
const VALUES_PER_FLUSH: usize = 64;

/// Held from a few changes until they are flushed. sled writes its buffers on seven threads that
/// the whole process shares, and deadlocks if a truncation of the file queues behind seven
/// buffers. Its background flusher is off for the same reason.
static UNFLUSHED: Mutex<()> = Mutex::new(());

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
        log.db.flush()?;
        log.db_file.sync_data()?;
        Ok((log, marker))
    }

    /// Writes `rows` and then `marker`, and returns once both are on the disk.
    pub fn commit<'a>(
        &self,
        family: Family,
        rows: impl Iterator<Item = (u64, &'a [u8])>,
        marker: Marker,
    ) -> Result<()> {
        let marker_bytes = postcard::to_stdvec(&marker).expect("a vector takes a marker");
        let values = parcels::pack(family, rows).map(|(key, value)| (key[..].into(), value));
        let values = values.chain([(IVec::from(MARKER_KEY), marker_bytes.into())]);
        self.change(values, |(key, value)| self.db.insert(key, value))?;
        // Not synced: a copy that lags is harmless, and it can never be ahead.
        Ok(self.head_file.write_all_at(&marker.extent.head.to_le_bytes(), 0)?)
    }

    pub fn read(&self, family: Family, span: Range<u64>) -> Result<Vec<(u64, Vec<u8>)>> {
        parcels::read(&self.db, family, span)
    }

    pub fn remove(&self, family: Family, span: Range<u64>) -> Result<()> {
        self.change(self.db.range(parcels::keys(family, span)).keys(), |key| self.db.remove(key?))
    }

    pub fn file_bytes(&self) -> Result<u64> {
        Ok(self.db_file.metadata()?.len())
    }

    /// The changes are on the disk on return.
    fn change<T>(
        &self,
        changes: impl Iterator<Item = T>,
        apply: impl Fn(T) -> sled::Result<Option<IVec>>,
    ) -> Result<()> {
        let mut changes = changes.peekable();
        while changes.peek().is_some() {
            let turn = UNFLUSHED.lock();
            changes.by_ref().take(VALUES_PER_FLUSH).try_for_each(|it| apply(it).map(drop))?;
            self.db.flush()?;
            drop(turn);
            // sled moves old pages as it goes, and reuses their space a few segments after a flush.
            self.db_file.sync_data()?;
        }
        Ok(())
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
    let config = sled::Config::new().path(folder).cache_capacity(CACHE_BYTES).flush_every_ms(None);
    // Damaged files often make sled panic.
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| config.open()))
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
