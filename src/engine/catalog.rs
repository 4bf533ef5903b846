//! The set of collections, and the engine's start and stop.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use rayon::prelude::*;

use super::log::Log;
use super::manifest::Manifest;
use super::master_key::MasterKey;
use super::upkeep::{self, Activity, Signal};
use super::{Collection, Error, MasterKeyFile, OpenError, Result, recovery};
use crate::model::{CollectionName, Settings, limits};
use crate::privacy::Guard;
use crate::store::{CollectionFolder, DataDir, MemoryStore, Store};

#[derive(Debug, Clone)]
pub struct Options {
    pub data_dir: PathBuf,
    pub master_key: MasterKeyFile,
    /// How long a deleted or replaced item may stay on the disk before a purge starts.
    pub purge_deadline: Duration,
}

impl Options {
    pub const PURGE_DEADLINE: Duration = Duration::from_secs(3600);
}

type Collections = RwLock<BTreeMap<String, Arc<Collection>>>;

pub struct Engine {
    collections: Arc<Collections>,
    /// Held while a collection is created or dropped.
    changing: Mutex<()>,
    master: MasterKey,
    wake: mpsc::SyncSender<Signal>,
    upkeep: Option<JoinHandle<()>>,
    /// `None` in memory. Last, so that its lock is released after the stores have closed.
    data_dir: Option<DataDir>,
}

impl Engine {
    /// An engine that keeps nothing once it is dropped.
    pub fn in_memory() -> Self {
        Self::start(None, MasterKey::ephemeral(), Options::PURGE_DEADLINE)
    }

    /// Opens a data folder, and returns once every collection in it is loaded.
    pub fn open(options: &Options) -> std::result::Result<Self, OpenError> {
        let unusable = |error| OpenError::DataDir(options.data_dir.clone(), error);
        let master = MasterKey::load(&options.master_key, &options.data_dir)?;
        let data_dir = DataDir::open(&options.data_dir).map_err(unusable)?;
        // Every key and format is checked before anything on the disk changes.
        let read = |folder| Ok((Manifest::read(&folder, &master)?, folder));
        let found = data_dir.collections().map_err(unusable)?.into_iter().map(read);
        let found = found.collect::<std::result::Result<Vec<_>, OpenError>>()?;
        data_dir.clear_leftovers().map_err(unusable)?;

        let engine = Self::start(Some(data_dir), master, options.purge_deadline);
        found.into_par_iter().try_for_each(|(manifest, folder)| {
            let failed = |error| OpenError::Collection(folder.path().into(), error);
            engine.load(manifest, &folder).map_err(failed)
        })?;
        Ok(engine)
    }

    fn start(data_dir: Option<DataDir>, master: MasterKey, purge_deadline: Duration) -> Self {
        let (collections, (wake, signals)) = (Arc::<Collections>::default(), mpsc::sync_channel(1));
        let shared = collections.clone();
        let list = move || shared.read().values().cloned().collect();
        let upkeep = Some(std::thread::spawn(move || upkeep::run(list, purge_deadline, signals)));
        Self { collections, changing: Mutex::new(()), master, wake, upkeep, data_dir }
    }

    fn load(&self, manifest: Manifest, folder: &CollectionFolder) -> Result<()> {
        let guard = Guard::new(&manifest.settings, &manifest.keys.hash)?;
        let collection = self.assemble(manifest, guard, folder.open()?)?;
        // Nobody knows how long ago a cut-off write was, and its writer takes it for lost.
        if collection.state.read().log.store.extent().has_debris {
            collection.state.write().garbage.since.get_or_insert(upkeep::now());
        }
        collection.recover()?;
        match self.collections.write().insert(collection.name().as_str().into(), collection) {
            Some(_) => Err(Error::damaged("another folder holds a collection of the same name")),
            None => Ok(()),
        }
    }

    fn assemble(
        &self,
        manifest: Manifest,
        guard: Guard,
        store: Arc<dyn Store>,
    ) -> Result<Arc<Collection>> {
        let state = recovery::load(Log::new(store, &manifest), &manifest.settings, &guard)?;
        let (activity, shares_device) =
            (Activity::new(self.wake.clone()), self.master.shares_device_with_data());
        Ok(Arc::new(Collection::new(manifest, guard, state, activity, shares_device)))
    }

    /// Returns the collection, and whether it is new. It may exist already with the same settings.
    pub fn create(
        &self,
        name: CollectionName,
        settings: Settings,
    ) -> Result<(Arc<Collection>, bool)> {
        let _changing = self.changing.lock();
        match self.collection(name.as_str()) {
            Ok(existing) if *existing.settings() == settings => return Ok((existing, false)),
            Ok(_) => return Err(Error::OtherSettings),
            Err(_) if self.collections.read().len() >= limits::COLLECTIONS => {
                return Err(Error::TooManyCollections);
            }
            Err(_) => {}
        }
        let manifest = Manifest::new(name, settings, &self.master)?;
        let guard = Guard::new(&manifest.settings, &manifest.keys.hash)?;
        let store = match &self.data_dir {
            Some(data_dir) => data_dir.create(manifest.id, &manifest.to_bytes())?,
            None => Arc::new(MemoryStore::default()),
        };
        let collection = self.assemble(manifest, guard, store)?;
        self.collections.write().insert(collection.name().as_str().into(), collection.clone());
        Ok((collection, true))
    }

    pub fn collection(&self, name: &str) -> Result<Arc<Collection>> {
        self.collections.read().get(name).cloned().ok_or(Error::NoSuchCollection)
    }

    /// In order of name.
    pub fn collections(&self) -> Vec<Arc<Collection>> {
        self.collections.read().values().cloned().collect()
    }

    /// Destroys a collection's keys, and then overwrites its files.
    pub fn drop_collection(&self, name: &str) -> Result<()> {
        let _changing = self.changing.lock();
        let collection = self.collection(name)?;
        collection.is_closing.store(true, Ordering::Relaxed);
        let (_rebuilding, _writer) = (collection.rebuilding.lock(), collection.writer.lock());
        let store = collection.state.read().log.store.clone();
        store.erase_collection()?;
        self.collections.write().remove(name);
        Ok(())
    }

    /// Makes long work give up, so that a shutdown need not wait for it.
    pub fn begin_shutdown(&self) {
        for collection in self.collections() {
            collection.is_closing.store(true, Ordering::Relaxed);
        }
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.begin_shutdown();
        // If upkeep has panicked, it has said so, and there is nothing left to stop.
        let _ = self.wake.send(Signal::Stop);
        let _ = self.upkeep.take().map(JoinHandle::join);
        // A caller may still hold a collection, and must not write once the folder is unlocked.
        for collection in self.collections() {
            let (_rebuilding, _writer) = (collection.rebuilding.lock(), collection.writer.lock());
            if let Err(error) = collection.state.read().log.store.close() {
                tracing::error!(collection = collection.name().as_str(), "cannot close: {error}");
            }
        }
    }
}
