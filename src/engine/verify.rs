//! Checks a data folder without changing it.

use std::path::Path;
use std::sync::Arc;

use super::loading::{Survey, reading_suspect_files};
use super::log::Log;
use super::manifest::Manifest;
use super::master_key::MasterKey;
use super::{Error, MasterKeyFile, OpenError, Result, recovery};
use crate::model::CollectionName;
use crate::privacy::Guard;
use crate::store::{CollectionFolder, DataDir, Store};

pub enum Verdict {
    /// Every row opens, and the index loads.
    Whole {
        items: usize,
    },
    /// Every row is there and passes its checksum. Opening them needs the owner's key.
    Locked {
        rows: u64,
    },
    Damaged(String),
}

/// Gives `report` a verdict on each collection. No server may be using the folder.
pub fn verify(
    data_dir: &Path,
    master_key: &MasterKeyFile,
    mut report: impl FnMut(&CollectionName, Verdict),
) -> std::result::Result<(), OpenError> {
    let master = MasterKey::load(master_key, data_dir)?;
    let folder = DataDir::open_existing(data_dir);
    let folder = folder.map_err(|error| OpenError::DataDir(data_dir.into(), error))?;
    let Survey { unlocked, locked, damaged } = Survey::of(&folder, &master)?;
    for (manifest, folder) in unlocked {
        report(&manifest.name, on_a_copy(&folder, |store| load(&manifest, store))?);
    }
    for (manifest, folder) in locked {
        report(&manifest.name, on_a_copy(&folder, count_rows)?);
    }
    damaged.into_iter().for_each(|it| report(&it.name, Verdict::Damaged(it.cause)));
    Ok(())
}

/// sled writes to whatever it opens, and cuts off what it cannot read.
fn on_a_copy(
    folder: &CollectionFolder,
    check: impl FnOnce(Arc<dyn Store>) -> Result<Verdict>,
) -> std::result::Result<Verdict, OpenError> {
    let outcome = folder.with_copy(|copy| reading_suspect_files(|| check(copy.open()?)));
    match outcome.map_err(Error::from).flatten() {
        Err(error) if error.shows_damage() => Ok(Verdict::Damaged(error.cause())),
        outcome => outcome.map_err(|error| OpenError::Collection(folder.path().into(), error)),
    }
}

fn load(manifest: &Manifest, store: Arc<dyn Store>) -> Result<Verdict> {
    let guard = Guard::new(&manifest.settings, &manifest.keys.hash)?;
    let state = recovery::load(Log::new(store, manifest), &manifest.settings, &guard)?;
    Ok(Verdict::Whole { items: state.items.count() })
}

fn count_rows(store: Arc<dyn Store>) -> Result<Verdict> {
    store.load_checkpoint()?;
    let (extent, mut next, mut rows) = (store.extent(), 0, 0);
    while let batch @ [.., (last, _)] = &store.read(next..extent.head)?[..] {
        (next, rows) = (last + 1, rows + batch.len() as u64);
    }
    recovery::check_row_count(extent, rows).and(Ok(Verdict::Locked { rows }))
}
