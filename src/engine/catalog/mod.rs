//! The set of collections, and the engine's start and stop.

pub(super) mod creation;
pub(super) mod key_rotation;
pub(super) mod loading;
pub(super) mod manifest;
pub(super) mod master_key;
pub(super) mod verify;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::{Mutex, RwLock};

use self::manifest::{LockedManifest, Manifest};
use self::master_key::MasterKey;
use crate::crypto::Key;
use crate::engine::api_keys::Keyring;
use crate::engine::jobs::queue::Jobs;
use crate::engine::nodes::Node;
use crate::engine::state::log::Log;
use crate::engine::upkeep::recovery;
use crate::engine::upkeep::{self, Activity, Signal};
use crate::engine::{Collection, Damaged, Error, MasterKeyFile, Result};
use crate::model::{CollectionName, Settings};
use crate::privacy::{CollectionId, Guard};
use crate::store::{Repository, Store, StoredCollection};

#[derive(Debug, Clone)]
pub struct Options {
    pub data_dir: PathBuf,
    pub master_key: MasterKeyFile,
    /// How long a deleted or replaced item may stay on the disk.
    pub purge_deadline: Duration,
}

impl Options {
    pub const PURGE_DEADLINE: Duration = Duration::from_secs(3600);
}

type Locked = (LockedManifest, Arc<dyn StoredCollection>);
type Collections = RwLock<BTreeMap<String, Arc<Collection>>>;

pub struct Engine {
    pub(in crate::engine) collections: Arc<Collections>,
    /// Collections whose owners have not presented their keys since the start.
    pub(in crate::engine) locked: RwLock<BTreeMap<String, Locked>>,
    pub(in crate::engine) damaged: RwLock<BTreeMap<String, Damaged>>,
    pub(in crate::engine) api_keys: Keyring,
    /// Held while a collection is created, unlocked or dropped.
    pub(in crate::engine) changing: Mutex<()>,
    pub(in crate::engine) master: MasterKey,
    pub(in crate::engine) jobs: Arc<Jobs>,
    /// `None` unless its repository is a database.
    pub(in crate::engine) node: Option<Arc<Node>>,
    wake: mpsc::SyncSender<Signal>,
    upkeep: Option<JoinHandle<()>>,
    /// `None` in memory. Last, so that a folder's lock is released after the stores have closed.
    pub(in crate::engine) repository: Option<Box<dyn Repository>>,
}

impl Engine {
    /// An engine that keeps nothing once it is dropped.
    pub fn in_memory() -> Self {
        Self::start(None, None, MasterKey::ephemeral(), Options::PURGE_DEADLINE)
    }

    pub(in crate::engine) fn start(
        repository: Option<Box<dyn Repository>>,
        node: Option<Arc<Node>>,
        master: MasterKey,
        purge_deadline: Duration,
    ) -> Self {
        let (collections, (wake, signals)) = (Arc::<Collections>::default(), mpsc::sync_channel(1));
        let shared = collections.clone();
        let list = move || shared.read().values().cloned().collect();
        let jobs = Arc::<Jobs>::default();
        let watched = jobs.clone();
        let upkeep =
            std::thread::spawn(move || upkeep::run(list, &watched, purge_deadline, signals));
        Self {
            collections,
            locked: RwLock::default(),
            damaged: RwLock::default(),
            api_keys: Keyring::default(),
            jobs,
            changing: Mutex::new(()),
            master,
            wake,
            upkeep: Some(upkeep),
            node,
            repository,
        }
    }

    pub(in crate::engine) fn assemble(
        &self,
        manifest: Manifest,
        store: Arc<dyn Store>,
    ) -> Result<Arc<Collection>> {
        let guard = Guard::new(&manifest.settings, &manifest.keys.hash)?;
        let state = recovery::load(Log::open(store, &manifest)?, &manifest.settings, &guard)?;
        let (activity, shares_device) =
            (Activity::new(self.wake.clone()), self.master.shares_device_with_data());
        Ok(Arc::new(Collection::new(
            manifest,
            guard,
            state,
            activity,
            shares_device,
            self.node.clone(),
        )))
    }

    pub(in crate::engine) fn enlist(&self, collection: &Arc<Collection>) {
        self.collections.write().insert(collection.name().as_str().into(), collection.clone());
    }

    fn loaded(&self, name: &str) -> Option<Arc<Collection>> {
        self.collections.read().get(name).filter(|_| name != CollectionName::ARCHIVE).cloned()
    }

    /// A collection whose owner holds no key.
    pub fn collection(&self, name: &str) -> Result<Arc<Collection>> {
        self.collection_with(name, None)
    }

    /// A collection that is loaded. One in its owner's custody needs the key, every time.
    pub fn collection_with(&self, name: &str, key: Option<&Key>) -> Result<Arc<Collection>> {
        // An unlock lists a collection as loaded before it stops listing it as locked.
        let loaded = || self.loaded(name);
        let collection = match loaded() {
            Some(collection) => collection,
            None if self.locked.read().contains_key(name) => return Err(Error::Locked),
            None => {
                self.check_not_damaged(name)?;
                loaded().ok_or(Error::NoSuchCollection)?
            }
        };
        match (
            collection.manifest.wrapping.as_ref().filter(|_| collection.settings().has_owner_key()),
            key,
        ) {
            (Some(_), None) => Err(Error::Locked),
            // Its sender would take this collection for one that the key protects.
            (None, Some(_)) => Err(Error::WrongOwnerKey),
            (Some(owners), Some(key)) if !owners.is_same_as(key) => Err(Error::WrongOwnerKey),
            _ => Ok(collection),
        }
    }

    /// The same, first loading the collection if it has waited for this key since the start.
    pub fn unlock(&self, name: &str, key: Option<&Key>) -> Result<Arc<Collection>> {
        if key.is_some() && self.locked.read().contains_key(name) {
            let _changing = self.changing.lock();
            let locked = self.locked.read().get(name).cloned();
            if let Some((locked, stored)) = locked {
                self.load(locked.unlock(key).ok_or(Error::WrongOwnerKey)?, &stored)?;
                self.locked.write().remove(name);
            }
        }
        self.collection_with(name, key)
    }

    /// Those that are loaded, in order of name.
    pub fn collections(&self) -> Vec<Arc<Collection>> {
        let mut collections = self.with_archive();
        collections.retain(|it| !it.name().is_archive());
        collections
    }

    fn with_archive(&self) -> Vec<Arc<Collection>> {
        self.collections.read().values().cloned().collect()
    }

    /// Those that wait for their owners' keys, in order of name.
    pub fn locked_collections(&self) -> Vec<(CollectionName, Settings)> {
        self.locked.read().values().map(|(it, _)| (it.name.clone(), it.settings.clone())).collect()
    }

    /// Destroys a collection's keys, and then overwrites its files. It needs no owner's key, which
    /// may be lost. Returns how many items there were, if it was loaded.
    pub fn drop_collection(&self, name: &str) -> Result<Option<usize>> {
        let (id, count) = self.unlist(name)?;
        // Another node may have started a job on it at the last moment.
        let rest = self.erase_jobs_of(id).and_then(|()| self.withdraw_audit(id));
        let Some(database) = self.database() else { return rest.and(Ok(count)) };
        // Its keys are gone, so it is dropped whatever happens to these.
        if let Err(error) = rest.and_then(|()| Ok(database.erase_old_generations(id)?)) {
            tracing::warn!(collection = name, "is dropped, and its rows will go later: {error}");
        }
        Ok(count)
    }

    fn unlist(&self, name: &str) -> Result<(CollectionId, Option<usize>)> {
        let _changing = self.changing.lock();
        let locked = self.locked.read().get(name).map(|(_, stored)| stored.clone());
        let damaged = self.damaged.read().get(name).map(|it| it.stored.clone());
        if let Some(stored) = locked.or(damaged) {
            self.erase_jobs_of(stored.id())?;
            stored.erase()?;
            self.locked.write().remove(name);
            self.damaged.write().remove(name);
            return Ok((stored.id(), None));
        }
        let collection = self.loaded(name).ok_or(Error::NoSuchCollection)?;
        // A lost shard must not keep its collection from being dropped.
        let count = collection.total_count().ok().map(|it| it.items);
        collection.is_closing.store(true, Ordering::Relaxed);
        let erase = || {
            self.erase_jobs_of(collection.manifest.id)?;
            let (_rebuilding, _turn) = (collection.rebuilding.lock(), collection.turn.lock());
            Ok::<_, Error>(collection.store().erase_collection()?)
        };
        erase().inspect_err(|_| collection.is_closing.store(false, Ordering::Relaxed))?;
        self.collections.write().remove(name);
        Ok((collection.manifest.id, count))
    }

    /// On the data folder's disk.
    pub fn free_bytes(&self) -> Option<u64> {
        self.repository.as_ref()?.free_bytes()
    }

    /// Makes long work give up, so that a shutdown need not wait for it.
    pub fn begin_shutdown(&self) {
        self.jobs.stop_all();
        for collection in self.with_archive() {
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
        for collection in self.with_archive() {
            let (_rebuilding, _writer) = (collection.rebuilding.lock(), collection.writer.lock());
            if let Err(error) = collection.store().close() {
                tracing::error!(collection = collection.name().as_str(), "cannot close: {error}");
            }
        }
        self.node.iter().for_each(|node| node.leave());
    }
}
