//! Checks a data folder or a database without changing it.

use std::sync::Arc;

use super::loading::{Survey, reading_suspect_files};
use super::manifest::Manifest;
use super::master_key::MasterKey;
use crate::engine::state::log::Log;
use crate::engine::upkeep::recovery;
use crate::engine::{Error, MasterKeyFile, OpenError, Result, Storage};
use crate::model::CollectionName;
use crate::privacy::Guard;
use crate::store::{Store, StoredCollection};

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

/// Gives `report` a verdict on each collection. No server may be using a data folder.
pub fn verify(
    storage: &Storage,
    master_key: &MasterKeyFile,
    mut report: impl FnMut(&CollectionName, Verdict),
) -> std::result::Result<(), OpenError> {
    let (master, (repository, _)) =
        (MasterKey::load(master_key, storage.folder())?, storage.open()?);
    let collections = repository.collections();
    let collections =
        collections.map_err(|error| OpenError::Unusable(repository.place(), error))?;
    let Survey { unlocked, locked, damaged } = Survey::of(collections, &master)?;
    for (manifest, stored) in unlocked {
        report(&manifest.name, inspect(&*stored, |store| load(&manifest, store))?);
    }
    for (manifest, stored) in locked {
        report(&manifest.name, inspect(&*stored, count_rows)?);
    }
    damaged.into_iter().for_each(|it| report(&it.name, Verdict::Damaged(it.cause)));
    Ok(())
}

fn inspect(
    stored: &dyn StoredCollection,
    check: impl Fn(Arc<dyn Store>) -> Result<Verdict>,
) -> std::result::Result<Verdict, OpenError> {
    let mut outcome = Err(Error::NoSuchCollection);
    let looked = stored.inspect(&mut |it| outcome = reading_suspect_files(|| check(it.open()?)));
    match looked.map_err(Error::from).and(outcome) {
        Err(error) if error.shows_damage() => Ok(Verdict::Damaged(error.cause())),
        outcome => outcome.map_err(|error| OpenError::Collection(stored.place(), error)),
    }
}

fn load(manifest: &Manifest, store: Arc<dyn Store>) -> Result<Verdict> {
    let guard = Guard::new(&manifest.settings, &manifest.keys.hash)?;
    let state = recovery::load(Log::open(store, manifest)?, &manifest.settings, &guard)?;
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
