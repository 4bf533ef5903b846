//! Replaces the master key. Only the manifests change, since it wraps their keys and nothing else.
//!
//! First every manifest gains a copy under the new key, and only then does any lose the old one.
//! So after a crash at any step one of the two keys opens everything, and running it again
//! finishes the job.

use std::path::Path;
use std::sync::Arc;

use super::manifest::LockedManifest;
use super::master_key::{MasterKey, key_check};
use crate::engine::{MasterKeyFile, OpenError, Storage};
use crate::store::{Repository, StoredCollection};

/// Returns how many collections the new key now wraps. No server may be using the storage.
pub fn rotate_master_key(storage: &Storage, old: &Path, new: &Path) -> Result<usize, OpenError> {
    let (repository, database) = storage.open()?;
    let unusable = |error| OpenError::Unusable(repository.place(), error);
    let [old, new] =
        [old, new].map(|it| MasterKey::load(&MasterKeyFile::Given(it.into()), storage.folder()));
    let (old, new) = (old?, new?);
    if let Some(database) = &database {
        if database.is_in_use().map_err(unusable)? {
            return Err(OpenError::NodesRunning);
        }
        database.evict_lapsed_nodes().map_err(unusable)?;
    }
    let (gains, losses) = plan(&*repository, &old, &new)?;
    // What a crash left may hold keys under the old master key.
    repository.clear_leftovers().map_err(unusable)?;
    let write =
        |steps: &[Step]| steps.iter().try_for_each(|(stored, it)| stored.replace_manifest(it));
    write(&gains).map_err(unusable)?;
    if let Some(database) = &database {
        let (old, new) = (key_check(&old.existing()?), key_check(&new.existing()?));
        database.replace_key_check(Some(&old), &new).map_err(unusable)?;
    }
    write(&losses).map_err(unusable).and(Ok(losses.len()))
}

type Step = (Arc<dyn StoredCollection>, Vec<u8>);

/// The manifests that gain the new key, and those that then lose the old.
fn plan(
    repository: &dyn Repository,
    old: &MasterKey,
    new: &MasterKey,
) -> Result<(Vec<Step>, Vec<Step>), OpenError> {
    let (old_key, new_key) = (old.existing()?, new.existing()?);
    if old_key.is_same_as(&new_key) {
        return Err(OpenError::SameKey);
    }
    let (mut gains, mut losses) = (Vec::new(), Vec::new());
    for stored in
        repository.collections().map_err(|it| OpenError::Unusable(repository.place(), it))?
    {
        let locked = LockedManifest::read(&*stored)?;
        if !locked.needs_master_key() {
            continue;
        }
        let manifest = match new.unlock(&locked) {
            Ok(manifest) => manifest,
            Err(_) => {
                let manifest = old.unlock(&locked)?;
                gains.push((
                    stored.clone(),
                    manifest.to_bytes_under(&[Some(&old_key), Some(&new_key)]),
                ));
                manifest
            }
        };
        losses.push((stored, manifest.to_bytes_under(&[Some(&new_key)])));
    }
    Ok((gains, losses))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::crypto::create_key_file;
    use crate::engine::{Engine, Options};
    use crate::model::{CollectionName, Content, Id, IfExists, Record};

    #[test]
    fn after_a_crash_at_any_step_one_key_opens_all_and_a_rerun_finishes() {
        const NAMES: [&str; 3] = ["a", "b", "c"];
        for steps_done in 0..=2 * NAMES.len() {
            let root = tempfile::tempdir().unwrap();
            let [data, old, new] = ["data", "old", "new"].map(|name| root.path().join(name));
            [&old, &new].into_iter().for_each(|path| _ = create_key_file(path).unwrap());
            let open = |key: &Path| {
                let master_key = MasterKeyFile::Given(key.into());
                Engine::open(&Options {
                    data_dir: data.clone(),
                    master_key,
                    purge_deadline: Options::PURGE_DEADLINE,
                })
            };
            let opens_all = |key| {
                open(key).is_ok_and(|it| {
                    NAMES.iter().all(|name| it.collection(name).unwrap().count() == 1)
                })
            };

            let engine = open(&old).unwrap();
            for name in NAMES {
                let settings =
                    serde_json::from_str(r#"{"kind": "text", "privacy": {"mode": "encrypted"}}"#);
                let (collection, _) = engine
                    .create(CollectionName::new(name).unwrap(), settings.unwrap(), None)
                    .unwrap();
                let record = Record {
                    id: Id::new("1").unwrap(),
                    content: Content::Text("hi".into()),
                    payload: None,
                };
                collection.upsert(vec![record], IfExists::Fail).unwrap();
            }
            drop(engine);

            let load =
                |key: &Path| MasterKey::load(&MasterKeyFile::Given(key.into()), None).unwrap();
            let storage = Storage::Folder(data.clone());
            let (gains, losses) =
                plan(&*storage.open().unwrap().0, &load(&old), &load(&new)).unwrap();
            for (stored, manifest) in gains.iter().chain(&losses).take(steps_done) {
                stored.replace_manifest(manifest).unwrap();
            }
            assert_eq!(opens_all(&old), steps_done <= NAMES.len());
            assert_eq!(opens_all(&new), steps_done >= NAMES.len());

            assert_eq!(rotate_master_key(&storage, &old, &new).unwrap(), NAMES.len());
            assert!(opens_all(&new) && !opens_all(&old));
        }
    }
}
