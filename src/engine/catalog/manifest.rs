//! What identifies a collection on disk: its format, name, settings and wrapped keys.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::crypto::Key;
use crate::engine::{Error, OpenError};
use crate::model::{CollectionName, Mode, Settings};
use crate::privacy::{CollectionId, CollectionKeys};
use crate::store::StoredCollection;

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
    /// One copy of the keys, or during a rotation one under each master key.
    keys: Vec<String>,
    /// Tells damage from a wrong key, and guards the hash key in mode `none`.
    checksum: String,
}

impl Stored<'_> {
    /// So that sealed rows open only under the name and settings that they were stored with.
    fn context(&self) -> Vec<u8> {
        format!("nearveil {} {} {} {}", self.format, self.id, self.name, self.settings).into_bytes()
    }

    fn expected_checksum(&self) -> String {
        let covered = [self.context(), self.keys.join(" ").into_bytes()].concat();
        blake3::hash(&covered).to_hex()[..32].into()
    }
}

pub enum BadManifest {
    Newer(u32),
    Unreadable,
}

/// A manifest whose keys are still wrapped.
#[derive(Clone)]
pub struct LockedManifest {
    pub id: CollectionId,
    pub name: CollectionName,
    pub settings: Settings,
    context: Vec<u8>,
    copies: Vec<Vec<u8>>,
}

impl LockedManifest {
    pub fn read(stored: &dyn StoredCollection) -> Result<Self, OpenError> {
        let failed = |error| OpenError::Collection(stored.place(), error);
        let bytes = stored.manifest().map_err(|error| failed(error.into()))?;
        Self::parse(&bytes).map_err(|fault| match fault {
            BadManifest::Newer(found) => {
                OpenError::NewerFormat { place: stored.place(), found, known: FORMAT }
            }
            BadManifest::Unreadable => failed(Error::damaged("its manifest is unreadable")),
        })
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, BadManifest> {
        if let Ok(Versioned { format }) = serde_json::from_slice(bytes)
            && format > FORMAT
        {
            // One flipped bit must not pass for a newer format, which stops every collection.
            let mended = serde_json::from_slice(bytes).map(|it| Stored { format: FORMAT, ..it });
            let is_flip = (format ^ FORMAT).is_power_of_two()
                && mended.is_ok_and(|it| it.checksum == it.expected_checksum());
            return Err(if is_flip { BadManifest::Unreadable } else { BadManifest::Newer(format) });
        }
        let parse = || {
            let stored = serde_json::from_slice::<Stored>(bytes).ok();
            let stored = stored.filter(|it| it.checksum == it.expected_checksum())?;
            Some(Self {
                id: CollectionId(hex::FromHex::from_hex(stored.id).ok()?),
                name: CollectionName::from_storage(stored.name)?,
                settings: serde_json::from_str(stored.settings.get()).ok()?,
                context: stored.context(),
                copies: stored
                    .keys
                    .iter()
                    .map(|copy| hex::decode(copy).ok())
                    .collect::<Option<_>>()?,
            })
        };
        parse().ok_or(BadManifest::Unreadable)
    }

    pub fn needs_master_key(&self) -> bool {
        self.settings.mode() != Mode::None && !self.settings.has_owner_key()
    }

    /// `None` if `wrapping` does not open it. Mode `none` takes no key.
    pub fn unlock(&self, wrapping: Option<&Key>) -> Option<Manifest> {
        let keys = self
            .copies
            .iter()
            .find_map(|copy| CollectionKeys::unwrap(copy, wrapping, &self.context).ok())?;
        let (name, settings) = (self.name.clone(), self.settings.clone());
        Some(Manifest { id: self.id, name, settings, keys, wrapping: wrapping.cloned() })
    }
}

#[derive(Clone)]
pub struct Manifest {
    pub id: CollectionId,
    pub name: CollectionName,
    pub settings: Settings,
    pub keys: CollectionKeys,
    /// The master key or the owner's. `None` in mode `none`.
    pub wrapping: Option<Key>,
}

impl Manifest {
    pub fn new(name: CollectionName, settings: Settings, wrapping: Option<Key>) -> Self {
        let keys = CollectionKeys::generate(wrapping.is_some());
        Self { id: CollectionId(rand::random()), name, settings, keys, wrapping }
    }

    pub fn with_fresh_sealing_key(&self) -> Self {
        Self { keys: self.keys.with_fresh_sealing_key(), ..self.clone() }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.to_bytes_under(&[self.wrapping.as_ref()])
    }

    /// With a copy of the keys under each of `wrappings`.
    pub fn to_bytes_under(&self, wrappings: &[Option<&Key>]) -> Vec<u8> {
        let settings = serde_json::value::to_raw_value(&self.settings).expect("settings are JSON");
        let (id, name) = (&hex::encode(self.id.0), self.name.as_str());
        let mut stored = Stored {
            format: FORMAT,
            id,
            name,
            settings: &settings,
            keys: Vec::new(),
            checksum: String::new(),
        };
        stored.keys = wrappings
            .iter()
            .map(|&key| hex::encode(self.keys.wrap(key, &stored.context())))
            .collect();
        stored.checksum = stored.expected_checksum();
        serde_json::to_vec_pretty(&stored).expect("a manifest is JSON")
    }
}
