//! What identifies a collection on disk: its format, name, settings and wrapped keys.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::master_key::MasterKey;
use super::{Error, OpenError};
use crate::crypto::Key;
use crate::model::{CollectionName, Mode, Settings};
use crate::privacy::{CollectionId, CollectionKeys};
use crate::store::CollectionFolder;

/// The storage format that this version writes.
pub const FORMAT: u32 = 1;

#[derive(Deserialize)]
struct Versioned {
    format: u32,
}

#[derive(Serialize, Deserialize)]
struct Stored<'a> {
    format: u32,
    id: &'a str,
    name: &'a str,
    /// Kept as written, because the wrapped keys are bound to these very bytes.
    #[serde(borrow)]
    settings: &'a RawValue,
    keys: String,
}

impl Stored<'_> {
    /// So that sealed rows open only under the name and settings that they were stored with.
    fn context(&self) -> Vec<u8> {
        format!("nearveil {} {} {} {}", self.format, self.id, self.name, self.settings).into_bytes()
    }
}

#[derive(Clone)]
pub struct Manifest {
    pub id: CollectionId,
    pub name: CollectionName,
    pub settings: Settings,
    pub keys: CollectionKeys,
    /// `None` in mode `none`.
    master: Option<Key>,
}

impl Manifest {
    pub fn new(
        name: CollectionName,
        settings: Settings,
        master: &MasterKey,
    ) -> Result<Self, Error> {
        let is_private = settings.mode() != Mode::None;
        let master = is_private.then(|| master.existing_or_new()).transpose();
        Ok(Self {
            id: CollectionId(rand::random()),
            name,
            settings,
            keys: CollectionKeys::generate(is_private),
            master: master.map_err(|error| Error::MasterKey(error.into()))?,
        })
    }

    pub fn with_fresh_sealing_key(&self) -> Self {
        Self { keys: self.keys.with_fresh_sealing_key(), ..self.clone() }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let settings = serde_json::value::to_raw_value(&self.settings).expect("settings are JSON");
        let (id, name) = (&hex::encode(self.id.0), self.name.as_str());
        let mut stored =
            Stored { format: FORMAT, id, name, settings: &settings, keys: String::new() };
        stored.keys = hex::encode(self.keys.wrap(self.master.as_ref(), &stored.context()));
        serde_json::to_vec_pretty(&stored).expect("a manifest is JSON")
    }

    pub fn read(folder: &CollectionFolder, master: &MasterKey) -> Result<Self, OpenError> {
        let failed = |error| OpenError::Collection(folder.path().into(), error);
        let damaged = || failed(Error::damaged("its manifest is unreadable"));
        let bytes = folder.manifest().map_err(|error| failed(error.into()))?;
        let Versioned { format } = serde_json::from_slice(&bytes).map_err(|_| damaged())?;
        if format > FORMAT {
            let folder = folder.path().into();
            return Err(OpenError::NewerFormat { folder, found: format, known: FORMAT });
        }

        let stored: Stored = serde_json::from_slice(&bytes).map_err(|_| damaged())?;
        let settings: Settings =
            serde_json::from_str(stored.settings.get()).map_err(|_| damaged())?;
        let name = CollectionName::new(stored.name).map_err(|_| damaged())?;
        let id = CollectionId(hex::FromHex::from_hex(stored.id).map_err(|_| damaged())?);
        let wrapped = hex::decode(&stored.keys).map_err(|_| damaged())?;
        let key = (settings.mode() != Mode::None).then(|| master.existing()).transpose()?;
        match CollectionKeys::unwrap(&wrapped, key.as_ref(), &stored.context()) {
            Ok(keys) => Ok(Self { id, name, settings, keys, master: key }),
            Err(_) if key.is_none() => Err(damaged()),
            Err(_) => {
                Err(OpenError::WrongKey { key: master.path().into(), name: stored.name.into() })
            }
        }
    }
}
