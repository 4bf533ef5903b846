//! The key that wraps each private collection's keys.

use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::manifest::{LockedManifest, Manifest};
use crate::crypto::{self, Key, KeyFileError};
use crate::engine::OpenError;
use crate::store::{Database, Repository};

#[derive(Debug, Clone)]
pub enum MasterKeyFile {
    /// A file that must exist.
    Given(PathBuf),
    /// A file that is made, if it is missing, when the first private collection is created.
    MadeOnNeed(PathBuf),
}

pub struct MasterKey {
    path: PathBuf,
    data_dir: Option<PathBuf>,
    key: Mutex<Option<Key>>,
}

impl MasterKey {
    /// For an engine that stores nothing.
    pub fn ephemeral() -> Self {
        Self { path: PathBuf::new(), data_dir: None, key: Some(Key::generate()).into() }
    }

    pub fn load(file: &MasterKeyFile, data_dir: Option<&Path>) -> Result<Self, OpenError> {
        let (MasterKeyFile::Given(path) | MasterKeyFile::MadeOnNeed(path)) = file;
        if data_dir.is_some_and(|folder| resolved(path).starts_with(resolved(folder))) {
            return Err(OpenError::KeyInsideData(path.clone()));
        }
        let key = match file {
            MasterKeyFile::MadeOnNeed(_) if !path.exists() => None,
            _ => Some(crypto::read_key_file(path)?),
        };
        Ok(Self { path: path.clone(), data_dir: data_dir.map(Into::into), key: key.into() })
    }

    /// Opens the manifest of a collection whose owner holds no key.
    pub fn unlock(&self, locked: &LockedManifest) -> Result<Manifest, OpenError> {
        let key = locked.needs_master_key().then(|| self.existing()).transpose()?;
        let wrong =
            || OpenError::WrongKey { key: self.path.clone(), name: locked.name.as_str().into() };
        locked.unlock(key.as_ref()).ok_or_else(wrong)
    }

    /// The key for data that exists, for which a new one would be useless.
    pub fn existing(&self) -> Result<Key, OpenError> {
        self.key.lock().clone().ok_or_else(|| OpenError::KeyMissing(self.path.clone()))
    }

    pub fn existing_or_new(&self) -> Result<Key, KeyFileError> {
        let mut held = self.key.lock();
        if let Some(key) = &*held {
            return Ok(key.clone());
        }
        if let Some(folder) = self.path.parent() {
            let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder);
            made.map_err(|error| KeyFileError::Write(self.path.clone(), error))?;
        }
        let key = match crypto::create_key_file(&self.path) {
            // Another server of this user got there first.
            Err(KeyFileError::Exists(_)) => crypto::read_key_file(&self.path)?,
            made => made.inspect(|_| {
                tracing::warn!(
                    "made the master key {}. Back it up: private collections cannot be opened \
                     without it",
                    self.path.display()
                );
            })?,
        };
        Ok(held.insert(key).clone())
    }

    /// The key, if it is the one that the nodes of `database` share. The first node's is.
    pub fn shared_through(&self, database: &Database) -> Result<Key, OpenError> {
        let unusable = |error| OpenError::Unusable(database.place(), error);
        if database.key_check().map_err(unusable)?.is_none() {
            database
                .replace_key_check(None, &key_check(&self.existing_or_new()?))
                .map_err(unusable)?;
        }
        let key = self.existing()?;
        let is_theirs = database.key_check().map_err(unusable)? == Some(key_check(&key));
        if is_theirs { Ok(key) } else { Err(OpenError::OtherNodesKey(self.path.clone())) }
    }

    pub fn shares_device_with_data(&self) -> bool {
        let device = |path: &Path| path.metadata().ok().map(|metadata| metadata.dev());
        device(&self.path).is_some_and(|key| Some(key) == self.data_dir.as_deref().and_then(device))
    }
}

/// It tells one key from another, and opens nothing.
pub fn key_check(key: &Key) -> Vec<u8> {
    key.derive("nearveil 1 key check").expose().into()
}

/// The absolute path with links followed, as far as it exists.
fn resolved(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let resolve =
        |start: &Path| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?));
    path.ancestors().find_map(resolve).unwrap_or(path)
}
