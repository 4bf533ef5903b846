//! The data folder.
//!
//! ```text
//! lock
//! collections/ID/current            the number of the generation in use
//! collections/ID/name               a copy of the name, in case the manifest is damaged
//! collections/ID/unfinished         present until the collection is published
//! collections/ID/N/manifest.json    name, settings and wrapped keys
//! collections/ID/N/head             a copy of the log's head, kept outside sled
//! collections/ID/N/sled/
//! ```
//! A collection is laid out as `ID.new`, filled while `unfinished`, and dropped as `ID.dropped`. So
//! one step decides whether it exists, and a start clears all three kinds away.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::sled_store::SledStore;
use super::{Repository, Result, Store, StoreError, StoredCollection, files};
use crate::privacy::CollectionId;

const UNFINISHED: &str = "unfinished";

pub struct DataDir {
    collections: PathBuf,
    _lock: File,
}

impl DataDir {
    /// Creates the folder if need be, and locks it against other servers.
    pub fn open(path: &Path) -> Result<Self> {
        let path = std::path::absolute(path)?;
        files::create_folder(&path)?;
        let lock = File::options().create(true).append(true).open(path.join("lock"))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => StoreError::InUse,
            TryLockError::Error(error) => error.into(),
        })?;
        let collections = path.join("collections");
        files::create_folder(&collections)?;
        Ok(Self { collections, _lock: lock })
    }

    /// The same, but a mistyped path does not pass for an empty folder.
    pub fn open_existing(path: &Path) -> Result<Self> {
        fs::metadata(path.join("collections"))?;
        Self::open(path)
    }

    pub(super) fn finished(&self) -> Result<Vec<CollectionFolder>> {
        let folders = self.folders(None)?.into_iter().map(CollectionFolder);
        Ok(folders.filter(|folder| !folder.is_unfinished()).collect())
    }

    /// The folders named by an id, with that extension. Anything else is not ours to touch.
    fn folders(&self, extension: Option<&str>) -> Result<Vec<PathBuf>> {
        let is_id = |name: &str| hex::decode_to_slice(name, &mut [0; 16]).is_ok();
        let mut folders = files::list(&self.collections)?;
        folders.retain(|path| {
            path.file_stem().and_then(|stem| stem.to_str()).is_some_and(is_id)
                && path.extension() == extension.map(AsRef::as_ref)
        });
        Ok(folders)
    }
}

impl Repository for DataDir {
    fn place(&self) -> String {
        let path = self.collections.parent().expect("it was joined to the data folder");
        format!("the data folder {}", path.display())
    }

    fn free_bytes(&self) -> Option<u64> {
        files::free_bytes(&self.collections).ok()
    }

    fn collections(&self) -> Result<Vec<Arc<dyn StoredCollection>>> {
        Ok(self.finished()?.into_iter().map(|folder| Arc::new(folder) as _).collect())
    }

    fn clear_leftovers(&self) -> Result<()> {
        let leftovers = [self.folders(Some("new"))?, self.folders(Some("dropped"))?].concat();
        leftovers.iter().try_for_each(|folder| files::shred(folder))?;
        let folders = self.folders(None)?.into_iter().map(CollectionFolder);
        folders.filter(CollectionFolder::is_unfinished).try_for_each(|folder| folder.erase())
    }

    fn create(&self, id: CollectionId, name: &str, manifest: &[u8]) -> Result<Arc<dyn Store>> {
        files::check_free(&self.collections, files::SPARE_BYTES)?;
        let folder = CollectionFolder(self.collections.join(hex::encode(id.0)));
        let staged = CollectionFolder(folder.0.with_extension("new"));
        staged.create_generation(1, manifest)?;
        files::write(&staged.0.join("name"), name.as_bytes())?;
        files::write(&staged.0.join(UNFINISHED), &[])?;
        staged.set_current(1)?;
        files::rename(&staged.0, &folder.0)?;
        folder.open().or_else(|error| folder.erase().and(Err(error)))
    }
}

#[derive(Clone)]
pub struct CollectionFolder(PathBuf);

impl CollectionFolder {
    pub(super) fn path(&self) -> &Path {
        &self.0
    }

    fn is_unfinished(&self) -> bool {
        self.0.join(UNFINISHED).exists()
    }

    pub(super) fn publish(&self) -> Result<()> {
        fs::remove_file(self.0.join(UNFINISHED))?;
        Ok(files::sync(&self.0)?)
    }

    pub(super) fn generation(&self, number: u64) -> PathBuf {
        self.0.join(number.to_string())
    }

    pub(super) fn create_generation(&self, number: u64, manifest: &[u8]) -> Result<()> {
        let folder = self.generation(number);
        files::create_folder(&folder)?;
        files::write(&folder.join("head"), &0u64.to_le_bytes())?;
        Ok(files::write(&folder.join("manifest.json"), manifest)?)
    }

    pub(super) fn current(&self) -> Result<u64> {
        let text = fs::read_to_string(self.0.join("current"))?;
        text.trim().parse().map_err(|_| StoreError::Damaged("`current` is not a number".into()))
    }

    pub(super) fn set_current(&self, number: u64) -> Result<()> {
        let staged = self.0.join("current.new");
        files::write(&staged, format!("{number}\n").as_bytes())?;
        Ok(files::rename(&staged, &self.0.join("current"))?)
    }

    pub(super) fn erase_generations_but(&self, kept: u64) -> Result<()> {
        for path in files::list(&self.0)? {
            let number = path.file_name().and_then(|name| name.to_str()?.parse::<u64>().ok());
            if number.is_some_and(|number| number != kept) {
                files::shred(&path)?;
            }
        }
        Ok(())
    }
}

impl StoredCollection for CollectionFolder {
    fn place(&self) -> String {
        self.0.display().to_string()
    }

    fn id(&self) -> CollectionId {
        let digits = self.0.file_stem().unwrap_or_default().as_encoded_bytes();
        CollectionId(hex::FromHex::from_hex(digits).expect("only such folders are listed"))
    }

    fn name(&self) -> Option<String> {
        fs::read_to_string(self.0.join("name")).ok()
    }

    fn manifest(&self) -> Result<Vec<u8>> {
        Ok(fs::read(self.generation(self.current()?).join("manifest.json"))?)
    }

    fn replace_manifest(&self, manifest: &[u8]) -> Result<()> {
        let current = self.current()?;
        self.erase_generations_but(current)?;
        let path = self.generation(current).join("manifest.json");
        let (old, staged) = (File::options().write(true).open(&path)?, path.with_extension("new"));
        files::write(&staged, manifest)?;
        files::rename(&staged, &path)?;
        Ok(files::zero(old)?)
    }

    /// It erases any other generation that a crash left.
    fn open(&self) -> Result<Arc<dyn Store>> {
        let current = self.current()?;
        let store = SledStore::open(self.clone(), current)?;
        self.erase_generations_but(current)?;
        Ok(Arc::new(store))
    }

    /// sled writes to whatever it opens, and cuts off what it cannot read. So this makes a copy.
    fn inspect(&self, look: &mut dyn FnMut(&dyn StoredCollection)) -> Result<()> {
        files::check_free(&self.0, files::bytes_under(&self.0)? + files::SPARE_BYTES)?;
        let copy = Self(self.0.with_extension("new"));
        if copy.0.exists() {
            files::shred(&copy.0)?;
        }
        let outcome = files::copy(&self.0, &copy.0).map(|()| look(&copy));
        files::shred(&copy.0)?;
        Ok(outcome?)
    }

    fn erase(&self) -> Result<()> {
        let dropped = self.0.with_extension("dropped");
        files::rename(&self.0, &dropped)?;
        Ok(files::shred(&dropped)?)
    }
}
