//! Creates collections.

use std::sync::Arc;

use super::manifest::Manifest;
use crate::crypto::Key;
use crate::engine::write::plan::Change;
use crate::engine::{Collection, Engine, Error, Result};
use crate::model::{CollectionName, IfExists, Invalid, Mode, Settings, SettingsSpec, limits};
use crate::store::{MemoryStore, Store};

impl Engine {
    /// Validates `spec`, taking the sketch settings that it leaves out from its `sketch_like`.
    pub fn settings_for(
        &self,
        name: &CollectionName,
        mut spec: SettingsSpec,
        owner_key: Option<&Key>,
    ) -> Result<Settings> {
        if let Some(other) = &spec.sketch_like {
            // A repeated request must still succeed once the other collection is gone.
            let source =
                self.unlock(name.as_str(), owner_key).or_else(|_| self.model(other, owner_key))?;
            spec.inherit(source.settings().spec());
        }
        Ok(spec.try_into()?)
    }

    /// Returns the collection, and whether it is new. It may exist already with the same settings.
    pub fn create(
        &self,
        name: CollectionName,
        settings: Settings,
        owner_key: Option<&Key>,
    ) -> Result<(Arc<Collection>, bool)> {
        let existing = |found: Result<Arc<Collection>>| match found {
            Ok(it) if *it.settings() == settings => Some(Ok((it, false))),
            Ok(_) => Some(Err(Error::OtherSettings)),
            Err(Error::NoSuchCollection) => None,
            Err(error) => Some(Err(error)),
        };
        if let Some(outcome) = existing(self.unlock(name.as_str(), owner_key)) {
            return outcome;
        }
        let model = self.checked_model(&settings, owner_key)?;
        let wrapping = self.wrapping_key(&settings, owner_key)?;

        let changing = self.changing.lock();
        if let Some(outcome) = existing(self.collection_with(name.as_str(), owner_key)) {
            return outcome;
        }
        self.check_vacancy(&name)?;
        let mut manifest = Manifest::new(name.clone(), settings.clone(), wrapping);
        if let Some(model) = &model {
            manifest.keys.hash = model.manifest.keys.hash.clone();
        }
        let collection = match self.establish(manifest) {
            // Another node got there first.
            Err(Error::NameTaken) => {
                drop(changing);
                self.catch_up(name.as_str())?;
                return existing(self.unlock(name.as_str(), owner_key)).ok_or(Error::NameTaken)?;
            }
            outcome => outcome?,
        };
        // Client sketches are alike only if they were made with one secret.
        let fingerprint = model.and_then(|model| model.peek(|state| state.fingerprint));
        if fingerprint.is_some() {
            collection.submit(Change::Upsert(Vec::new(), IfExists::Replace, fingerprint))?;
        }
        Ok((collection, true))
    }

    pub(in crate::engine) fn create_archive(&self) -> Result<Arc<Collection>> {
        let _changing = self.changing.lock();
        if let Some(archive) = self.collections.read().get(CollectionName::ARCHIVE) {
            return Ok(archive.clone());
        }
        self.check_not_damaged(CollectionName::ARCHIVE)?;
        let settings = r#"{"kind": "set", "privacy": {"mode": "encrypted"}}"#;
        let settings = serde_json::from_str(settings).expect("they are valid");
        let name = CollectionName::from_storage(CollectionName::ARCHIVE).expect("it may be stored");
        let wrapping = self.wrapping_key(&settings, None)?;
        self.establish(Manifest::new(name, settings, wrapping))
    }

    pub(in crate::engine) fn check_vacancy(&self, name: &CollectionName) -> Result<()> {
        if !matches!(self.collection(name.as_str()), Err(Error::NoSuchCollection)) {
            return Err(Error::NameTaken);
        }
        let (locked, damaged) = (self.locked.read().len(), self.damaged.read().len());
        let has_room = locked + damaged + self.collections().len() < limits::COLLECTIONS;
        if has_room { Ok(()) } else { Err(Error::TooManyCollections) }
    }

    /// The caller holds `changing`.
    fn establish(&self, manifest: Manifest) -> Result<Arc<Collection>> {
        self.with_new_store(&manifest.clone(), |store| {
            self.assemble(manifest, store).and_then(|collection| self.publish(collection))
        })
    }

    /// If `fill` fails, nothing is left of the store.
    pub(in crate::engine) fn with_new_store(
        &self,
        manifest: &Manifest,
        fill: impl FnOnce(Arc<dyn Store>) -> Result<Arc<Collection>>,
    ) -> Result<Arc<Collection>> {
        let store = match &self.repository {
            Some(repository) => {
                repository.create(manifest.id, manifest.name.as_str(), &manifest.to_bytes())?
            }
            None => Arc::new(MemoryStore::default()),
        };
        fill(store.clone()).or_else(|error| {
            store.erase_collection()?;
            Err(error)
        })
    }

    /// The caller holds `changing`.
    pub(in crate::engine) fn publish(
        &self,
        collection: Arc<Collection>,
    ) -> Result<Arc<Collection>> {
        collection.store().publish()?;
        self.enlist(&collection);
        Ok(collection)
    }

    /// The collection that `sketch_like` names.
    fn model(&self, name: &str, owner_key: Option<&Key>) -> Result<Arc<Collection>> {
        let needs_no_key = self.collection(name).is_ok();
        self.unlock(name, owner_key).map_err(|error| match error {
            Error::WrongOwnerKey if needs_no_key => Error::NotAlike,
            Error::NoSuchCollection => Invalid::new("sketch_like", "names no collection").into(),
            Error::Locked => Error::NotAlike,
            error => error,
        })
    }

    fn checked_model(
        &self,
        settings: &Settings,
        owner_key: Option<&Key>,
    ) -> Result<Option<Arc<Collection>>> {
        let Some(name) = &settings.spec().sketch_like else { return Ok(None) };
        // A weaker mode or custody would expose the hash key that protects the other collection.
        let traits = |it: &Settings| {
            (it.sketch_description(), it.mode(), it.is_sketched_by_client(), it.has_owner_key())
        };
        let model = self.model(name, owner_key)?;
        if traits(model.settings()) != traits(settings) {
            return Err(Error::NotAlike);
        }
        Ok(Some(model))
    }

    pub(in crate::engine) fn wrapping_key(
        &self,
        settings: &Settings,
        owner_key: Option<&Key>,
    ) -> Result<Option<Key>> {
        let detail = match (settings.has_owner_key(), owner_key) {
            (true, Some(key)) => return Ok(Some(key.clone())),
            (false, None) if settings.mode() == Mode::None => return Ok(None),
            (false, None) => {
                return self
                    .master
                    .existing_or_new()
                    .map(Some)
                    .map_err(|it| Error::MasterKey(it.into()));
            }
            (true, None) => {
                "is \"owner\", so send a key from `nearveil keygen` in the Nearveil-Collection-Key header"
            }
            (false, Some(_)) => {
                "must be \"owner\" for the key in the Nearveil-Collection-Key header to protect it"
            }
        };
        Err(Invalid::new("key_custody", detail).into())
    }
}
