//! Finds and loads the collections of a data folder. A damaged one is set aside, and the others
//! serve.

use std::collections::BTreeSet;
use std::io::ErrorKind::{InvalidData, InvalidInput, NotFound, Other, UnexpectedEof};
use std::panic::{AssertUnwindSafe, catch_unwind};

use rayon::prelude::*;

use super::manifest::{LockedManifest, Manifest};
use super::master_key::MasterKey;
use super::{Engine, Error, OpenError, Options, Result, upkeep};
use crate::model::{CollectionName, Settings};
use crate::store::{CollectionFolder, DataDir, StoreError};

/// A collection that cannot be loaded. It keeps its name until it is dropped.
#[derive(Clone)]
pub struct Damaged {
    pub name: CollectionName,
    /// `None` if they are what is damaged.
    pub settings: Option<Settings>,
    pub cause: String,
    pub(super) folder: CollectionFolder,
}

/// What the manifests say. Making this checks every key and format, and changes nothing.
#[derive(Default)]
pub(super) struct Survey {
    pub unlocked: Vec<(Manifest, CollectionFolder)>,
    pub locked: Vec<(LockedManifest, CollectionFolder)>,
    pub damaged: Vec<Damaged>,
}

impl Survey {
    pub fn of(data_dir: &DataDir, master: &MasterKey) -> std::result::Result<Self, OpenError> {
        let folders = data_dir.collections();
        let (mut survey, mut names, mut unreadable) =
            (Self::default(), BTreeSet::new(), Vec::new());
        for folder in folders.map_err(|error| OpenError::DataDir(data_dir.path().into(), error))? {
            match LockedManifest::read(&folder) {
                Ok(found) if !names.insert(found.name.clone()) => {
                    let error = Error::damaged("another folder holds a collection of that name");
                    return Err(OpenError::Collection(folder.path().into(), error));
                }
                Ok(found) if found.settings.has_owner_key() => survey.locked.push((found, folder)),
                Ok(found) => survey.unlocked.push((master.unlock(&found)?, folder)),
                Err(OpenError::Collection(_, error)) if error.shows_damage() => {
                    unreadable.push((error.cause(), folder))
                }
                Err(error) => return Err(error),
            }
        }
        for (cause, folder) in unreadable {
            let name = folder.name().and_then(|name| CollectionName::from_storage(&name));
            let by_id = || CollectionName::new(&hex::encode(folder.id().0)).expect("hex is a name");
            let name = name.filter(|name| names.insert(name.clone())).unwrap_or_else(by_id);
            survey.damaged.push(Damaged { name, settings: None, cause, folder });
        }
        Ok(survey)
    }
}

impl Error {
    /// Whether an error in loading is the files' fault, and not the machine's.
    pub(super) fn shows_damage(&self) -> bool {
        let Self::Store(error) = self else { return false };
        match &**error {
            StoreError::Io(error) => matches!(
                error.kind(),
                NotFound | UnexpectedEof | InvalidData | InvalidInput | Other
            ),
            error => matches!(error, StoreError::Damaged(_)),
        }
    }

    pub(super) fn cause(&self) -> String {
        if let Self::Store(error) = self
            && let StoreError::Damaged(cause) = &**error
        {
            return cause.clone();
        }
        format!("a file is missing or cut short ({self})")
    }
}

/// Damaged files often make sled panic.
pub(super) fn reading_suspect_files<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(read))
        .unwrap_or_else(|_| Err(Error::damaged("sled cannot read its files")))
}

impl Engine {
    /// Opens a data folder, and returns once every collection in it is loaded.
    pub fn open(options: &Options) -> std::result::Result<Self, OpenError> {
        let unusable = |error| OpenError::DataDir(options.data_dir.clone(), error);
        let master = MasterKey::load(&options.master_key, &options.data_dir)?;
        let data_dir = DataDir::open(&options.data_dir).map_err(unusable)?;
        let Survey { unlocked, locked, damaged } = Survey::of(&data_dir, &master)?;
        data_dir.clear_leftovers().map_err(unusable)?;

        let engine = Self::start(Some(data_dir), master, options.purge_deadline);
        engine.locked.write().extend(locked.into_iter().map(|it| (it.0.name.as_str().into(), it)));
        damaged.into_iter().for_each(|damaged| engine.set_aside(damaged));
        unlocked.into_par_iter().try_for_each(|(manifest, folder)| {
            let is_archive = manifest.name.as_str() == CollectionName::ARCHIVE;
            let loaded = engine.load(manifest, &folder);
            loaded
                .and_then(|()| if is_archive { engine.load_api_keys() } else { Ok(()) })
                .map_err(|error| OpenError::Collection(folder.path().into(), error))
        })?;
        Ok(engine)
    }

    /// Lists the collection, as loaded or as damaged.
    pub(super) fn load(&self, manifest: Manifest, folder: &CollectionFolder) -> Result<()> {
        let (name, settings) = (manifest.name.clone(), Some(manifest.settings.clone()));
        let collection = match reading_suspect_files(|| self.assemble(manifest, folder.open()?)) {
            Err(error) if error.shows_damage() => {
                let (cause, folder) = (error.cause(), folder.clone());
                self.set_aside(Damaged { name, settings, cause, folder });
                return Ok(());
            }
            outcome => outcome?,
        };
        // Nobody knows how long ago a cut-off write was, and its writer takes it for lost.
        if collection.state.read().log.store.extent().has_debris {
            collection.state.write().garbage.since.get_or_insert(upkeep::now());
        }
        // It refuses writes until this has worked, and upkeep tries again.
        if let Err(error) = collection.recover() {
            tracing::error!(collection = name.as_str(), "takes no writes for now: {error}");
        }
        self.enlist(&collection);
        Ok(())
    }

    fn set_aside(&self, damaged: Damaged) {
        let (collection, folder) = (damaged.name.as_str(), damaged.folder.path().display());
        tracing::error!(collection, "is damaged, and will not serve: {}: {folder}", damaged.cause);
        self.damaged.write().insert(collection.into(), damaged.clone());
    }

    /// In order of name.
    pub fn damaged_collections(&self) -> Vec<Damaged> {
        self.damaged.read().values().cloned().collect()
    }

    pub(super) fn check_not_damaged(&self, name: &str) -> Result<()> {
        self.damaged.read().get(name).map_or(Ok(()), |it| Err(Error::damaged(&it.cause)))
    }
}
