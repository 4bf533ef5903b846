//! Finds and loads the collections of a data folder or a database. A damaged one is set aside, and the others
//! serve.

use std::collections::BTreeSet;
use std::io::ErrorKind::{InvalidData, InvalidInput, NotFound, Other, UnexpectedEof};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;

use super::manifest::{LockedManifest, Manifest};
use super::master_key::MasterKey;
use crate::engine::{Engine, Error, OpenError, Options, Result, system};
use crate::model::{CollectionName, Settings};
use crate::store::{
    DataDir, Database, DatabaseUrl, Repository, Shard, StoreError, StoredCollection,
};

/// Where collections are stored, for work that needs no engine.
pub enum Storage {
    Folder(PathBuf),
    Database(Box<DatabaseUrl>),
}

impl Storage {
    pub(in crate::engine) fn folder(&self) -> Option<&Path> {
        if let Self::Folder(path) = self { Some(path) } else { None }
    }

    /// A mistyped path does not pass for an empty folder.
    pub(in crate::engine) fn open(
        &self,
    ) -> std::result::Result<(Box<dyn Repository>, Option<Database>), OpenError> {
        match self {
            Self::Folder(path) => {
                Ok((Box::new(DataDir::open_existing(path).map_err(unusable_folder(path))?), None))
            }
            Self::Database(url) => {
                let database = Database::open(url, Shard::WHOLE);
                let database =
                    database.map_err(|error| OpenError::Unusable(url.to_string(), error))?;
                Ok((Box::new(database.clone()), Some(database)))
            }
        }
    }
}

fn unusable_folder(path: &Path) -> impl Fn(StoreError) -> OpenError + Copy {
    move |error| OpenError::Unusable(format!("the data folder {}", path.display()), error)
}

/// A collection that cannot be loaded. It keeps its name until it is dropped.
#[derive(Clone)]
pub struct Damaged {
    pub name: CollectionName,
    /// `None` if they are what is damaged.
    pub settings: Option<Settings>,
    pub cause: String,
    pub(in crate::engine) stored: Arc<dyn StoredCollection>,
}

/// What the manifests say. Making this checks every key and format, and changes nothing.
#[derive(Default)]
pub(in crate::engine) struct Survey {
    pub unlocked: Vec<(Manifest, Arc<dyn StoredCollection>)>,
    pub locked: Vec<(LockedManifest, Arc<dyn StoredCollection>)>,
    pub damaged: Vec<Damaged>,
}

impl Survey {
    pub fn of(
        collections: Vec<Arc<dyn StoredCollection>>,
        master: &MasterKey,
    ) -> std::result::Result<Self, OpenError> {
        let (mut survey, mut names, mut unreadable) =
            (Self::default(), BTreeSet::new(), Vec::new());
        for stored in collections {
            match LockedManifest::read(&*stored) {
                // Anyone who can write to the storage could make such a one, with API keys in it.
                Ok(found) if found.name.is_archive() && !found.needs_master_key() => {
                    unreadable.push(("it is not under the master key".into(), stored))
                }
                Ok(found) if !names.insert(found.name.clone()) => {
                    let error = Error::damaged("another folder holds a collection of that name");
                    return Err(OpenError::Collection(stored.place(), error));
                }
                Ok(found) if found.settings.has_owner_key() => survey.locked.push((found, stored)),
                Ok(found) => survey.unlocked.push((master.unlock(&found)?, stored)),
                // Another node has just dropped it.
                Err(OpenError::Collection(_, Error::NoSuchCollection)) => {}
                Err(OpenError::Collection(_, error)) if error.shows_damage() => {
                    unreadable.push((error.cause(), stored))
                }
                Err(error) => return Err(error),
            }
        }
        for (cause, stored) in unreadable {
            let name = stored.name().and_then(|name| CollectionName::from_storage(&name));
            let by_id = || CollectionName::new(&hex::encode(stored.id().0)).expect("hex is a name");
            let name = name.filter(|name| names.insert(name.clone())).unwrap_or_else(by_id);
            survey.damaged.push(Damaged { name, settings: None, cause, stored });
        }
        Ok(survey)
    }
}

impl Error {
    /// Whether an error in loading is the files' fault, and not the machine's.
    pub(in crate::engine) fn shows_damage(&self) -> bool {
        let Self::Store(error) = self else { return false };
        match &**error {
            StoreError::Io(error) => matches!(
                error.kind(),
                NotFound | UnexpectedEof | InvalidData | InvalidInput | Other
            ),
            error => matches!(error, StoreError::Damaged(_)),
        }
    }

    pub(in crate::engine) fn cause(&self) -> String {
        if let Self::Store(error) = self
            && let StoreError::Damaged(cause) = &**error
        {
            return cause.clone();
        }
        format!("a file is missing or cut short ({self})")
    }
}

/// Damaged files often make sled panic.
pub(in crate::engine) fn reading_suspect_files<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(read))
        .unwrap_or_else(|_| Err(Error::damaged("sled cannot read its files")))
}

impl Engine {
    /// Opens a data folder, and returns once every collection in it is loaded.
    pub fn open(options: &Options) -> std::result::Result<Self, OpenError> {
        let unusable = unusable_folder(&options.data_dir);
        let master = MasterKey::load(&options.master_key, Some(&options.data_dir))?;
        let data_dir = DataDir::open(&options.data_dir).map_err(unusable)?;
        let survey = Survey::of(data_dir.collections().map_err(unusable)?, &master)?;
        data_dir.clear_leftovers().map_err(unusable)?;
        let engine = Self::start(Some(Box::new(data_dir)), None, master, options.purge_deadline);
        engine.take_in(survey).and(Ok(engine))
    }

    /// Lists each collection, as loaded, locked or damaged.
    pub(in crate::engine) fn take_in(&self, survey: Survey) -> std::result::Result<(), OpenError> {
        let Survey { unlocked, locked, damaged } = survey;
        self.locked.write().extend(locked.into_iter().map(|it| (it.0.name.as_str().into(), it)));
        damaged.into_iter().for_each(|damaged| self.set_aside(damaged));
        unlocked.into_par_iter().try_for_each(|(manifest, stored)| {
            let is_archive = manifest.name.is_archive();
            let loaded = self.load(manifest, &stored);
            match loaded.and_then(|()| if is_archive { self.load_api_keys() } else { Ok(()) }) {
                // Another node has dropped it meanwhile.
                Ok(()) | Err(Error::NoSuchCollection) => Ok(()),
                Err(error) => Err(OpenError::Collection(stored.place(), error)),
            }
        })
    }

    /// Lists the collection, as loaded or as damaged.
    pub(in crate::engine) fn load(
        &self,
        manifest: Manifest,
        stored: &Arc<dyn StoredCollection>,
    ) -> Result<()> {
        let (name, settings) = (manifest.name.clone(), Some(manifest.settings.clone()));
        let collection =
            match reading_suspect_files(|| self.assemble(manifest.clone(), stored.open()?)) {
                Err(error) if error.is_outdated() => return self.load(manifest, stored),
                Err(error) if error.shows_damage() => {
                    let (cause, stored) = (error.cause(), stored.clone());
                    self.set_aside(Damaged { name, settings, cause, stored });
                    return Ok(());
                }
                outcome => outcome?,
            };
        // Nobody knows how long ago a cut-off write was, and its writer takes it for lost.
        if collection.state.read().log.store.extent().has_debris {
            collection.state.write().garbage.since.get_or_insert(system::now());
        }
        // It refuses writes until this has worked, and upkeep tries again.
        if let Err(error) = collection.recover() {
            tracing::error!(collection = name.as_str(), "takes no writes for now: {error}");
        }
        self.enlist(&collection);
        Ok(())
    }

    fn set_aside(&self, damaged: Damaged) {
        let (collection, place) = (damaged.name.as_str(), damaged.stored.place());
        tracing::error!(collection, "is damaged, and will not serve: {}: {place}", damaged.cause);
        self.damaged.write().insert(collection.into(), damaged.clone());
    }

    /// In order of name.
    pub fn damaged_collections(&self) -> Vec<Damaged> {
        self.damaged.read().values().cloned().collect()
    }

    pub(in crate::engine) fn check_not_damaged(&self, name: &str) -> Result<()> {
        self.damaged.read().get(name).map_or(Ok(()), |it| Err(Error::damaged(&it.cause)))
    }
}
