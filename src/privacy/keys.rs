//! A collection's own keys, and how the master key wraps them.

use zeroize::Zeroizing;

use crate::crypto::{self, Forged, Key};

/// Names a collection on disk and in everything sealed for it. Random, so that rows cannot be
/// moved to another collection of the same name.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct CollectionId(pub [u8; 16]);

#[derive(Clone)]
pub struct CollectionKeys {
    /// Seeds the hashes and the rotation. It cannot change without the raw records.
    pub hash: Key,
    /// Seals what is stored, in the private modes. Each purge replaces it.
    pub(super) sealing: Option<Key>,
}

impl CollectionKeys {
    pub fn generate(is_private: bool) -> Self {
        Self { hash: Key::generate(), sealing: is_private.then(Key::generate) }
    }

    pub fn with_fresh_sealing_key(&self) -> Self {
        Self { hash: self.hash.clone(), sealing: self.sealing.as_ref().map(|_| Key::generate()) }
    }

    /// The keys as they are stored: sealed under `master` and bound to `context` for a private
    /// collection, and in the clear otherwise.
    pub fn wrap(&self, master: Option<&Key>, context: &[u8]) -> Vec<u8> {
        // Room for the seal, so that growing leaves no copy of the keys behind.
        let mut bytes = Vec::with_capacity(128);
        bytes.extend(self.hash.expose());
        if let Some(sealing) = &self.sealing {
            bytes.extend(sealing.expose());
            crypto::seal(
                master.expect("a private collection has a master key"),
                context,
                &mut bytes,
            );
        }
        bytes
    }

    /// `master` is `None` for a collection that is not private.
    pub fn unwrap(wrapped: &[u8], master: Option<&Key>, context: &[u8]) -> Result<Self, Forged> {
        let key = |bytes| Key::from_bytes(bytes).ok_or(Forged);
        let Some(master) = master else {
            return Ok(Self { hash: key(wrapped)?, sealing: None });
        };
        let mut bytes = Zeroizing::new(wrapped.to_vec());
        let (hash, sealing) =
            crypto::open(master, context, &mut bytes)?.split_at_checked(32).ok_or(Forged)?;
        Ok(Self { hash: key(hash)?, sealing: Some(key(sealing)?) })
    }
}
