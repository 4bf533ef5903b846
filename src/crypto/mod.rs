//! Keys, key files and authenticated encryption. No primitive is written here.

mod key_file;
mod seal;

use rand::TryRng;
use zeroize::Zeroizing;

pub use key_file::{KeyFileError, create_key_file, read_key_file};
pub use seal::{Forged, open, seal};

/// A 256-bit secret. It has no `Debug`, and is wiped on drop.
#[derive(Clone)]
pub struct Key(Zeroizing<[u8; 32]>);

impl Key {
    pub fn generate() -> Self {
        let mut bytes = Zeroizing::new([0; 32]);
        rand::rngs::SysRng.try_fill_bytes(&mut *bytes).expect("the system has randomness");
        Self(bytes)
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        Some(Self(Zeroizing::new(bytes.try_into().ok()?)))
    }

    /// An independent key for one purpose. Stored data depends on the purpose's spelling.
    pub fn derive(&self, purpose: &str) -> Self {
        Self(Zeroizing::new(blake3::derive_key(purpose, &*self.0)))
    }

    pub fn keyed_hash(&self, message: &[u8]) -> [u8; 32] {
        blake3::keyed_hash(&self.0, message).into()
    }

    /// An independent key for each message.
    pub fn keyed_key(&self, message: &[u8]) -> Self {
        Self(Zeroizing::new(self.keyed_hash(message)))
    }

    /// From the text of a key file.
    pub fn from_hex(text: &[u8]) -> Option<Self> {
        Self::from_bytes(&Zeroizing::new(hex::decode(text.trim_ascii()).ok()?))
    }

    /// Compares in constant time.
    pub fn is_same_as(&self, other: &Self) -> bool {
        blake3::Hash::from_bytes(*self.0) == *other.0
    }

    pub fn expose(&self) -> &[u8; 32] {
        &self.0
    }
}
