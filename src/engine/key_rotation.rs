//! Replaces the master key. Only the manifests change, since it wraps their keys and nothing else.
//!
//! First every manifest gains a copy under the new key, and only then does any lose the old one.
//! So after a crash at any step one of the two keys opens everything, and running it again
//! finishes the job.

use std::path::Path;

use super::manifest::LockedManifest;
use super::master_key::MasterKey;
use super::{MasterKeyFile, OpenError};
use crate::store::{CollectionFolder, DataDir};

/// Returns how many collections the new key now wraps. No server may be using the folder.
pub fn rotate_master_key(data_dir: &Path, old: &Path, new: &Path) -> Result<usize, OpenError> {
    let unusable = |error| OpenError::DataDir(data_dir.into(), error);
    let folder = DataDir::open_existing(data_dir).map_err(unusable)?;
    let (steps, collections) = plan(&folder, old, new)?;
    // What a crash left may hold keys under the old master key.
    folder.clear_leftovers().map_err(unusable)?;
    steps
        .iter()
        .try_for_each(|(folder, manifest)| folder.replace_manifest(manifest))
        .map_err(unusable)?;
    Ok(collections)
}

type Step = (CollectionFolder, Vec<u8>);

/// The manifests to write, in order, and the number of collections.
fn plan(data_dir: &DataDir, old: &Path, new: &Path) -> Result<(Vec<Step>, usize), OpenError> {
    let load = |path: &Path| MasterKey::load(&MasterKeyFile::Given(path.into()), data_dir.path());
    let (old, new) = (load(old)?, load(new)?);
    let (old_key, new_key) = (old.existing()?, new.existing()?);
    if old_key.is_same_as(&new_key) {
        return Err(OpenError::SameKey);
    }
    let (mut gains, mut losses) = (Vec::new(), Vec::new());
    for folder in
        data_dir.collections().map_err(|error| OpenError::DataDir(data_dir.path().into(), error))?
    {
        let locked = LockedManifest::read(&folder)?;
        if !locked.needs_master_key() {
            continue;
        }
        let manifest = match new.unlock(&locked) {
            Ok(manifest) => manifest,
            Err(_) => {
                let manifest = old.unlock(&locked)?;
                gains.push((
                    folder.clone(),
                    manifest.to_bytes_under(&[Some(&old_key), Some(&new_key)]),
                ));
                manifest
            }
        };
        losses.push((folder, manifest.to_bytes_under(&[Some(&new_key)])));
    }
    let collections = losses.len();
    Ok((gains.into_iter().chain(losses).collect(), collections))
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

            let (steps, _) = plan(&DataDir::open(&data).unwrap(), &old, &new).unwrap();
            steps[..steps_done]
                .iter()
                .for_each(|(folder, manifest)| folder.replace_manifest(manifest).unwrap());
            assert_eq!(opens_all(&old), steps_done <= NAMES.len());
            assert_eq!(opens_all(&new), steps_done >= NAMES.len());

            assert_eq!(rotate_master_key(&data, &old, &new).unwrap(), NAMES.len());
            assert!(opens_all(&new) && !opens_all(&old));
        }
    }
}
