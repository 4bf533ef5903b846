//! AES-256-GCM under a key used once.
//!
//! GCM's nonce is too short to draw at random for billions of rows, and a nonce taken from a
//! row's position would repeat after a crash. So each value gets its own key, derived from a
//! random salt: `ciphertext || tag || salt`.

use ring::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use zeroize::Zeroizing;

use super::Key;

const SALT_BYTES: usize = 24;

/// The key or the context is not the one that sealed the value, or the value was altered.
#[derive(Debug)]
pub struct Forged;

fn one_time_key(key: &Key, salt: &[u8; SALT_BYTES]) -> (LessSafeKey, Nonce) {
    let bytes = Zeroizing::new(key.keyed_hash(salt));
    let key = UnboundKey::new(&AES_256_GCM, &*bytes).expect("the key is 32 bytes");
    (LessSafeKey::new(key), Nonce::assume_unique_for_key([0; 12]))
}

/// Encrypts `value` in place, bound to `context`.
pub fn seal(key: &Key, context: &[u8], value: &mut Vec<u8>) {
    let mut salt = [0; SALT_BYTES];
    rand::fill(&mut salt);
    let (key, nonce) = one_time_key(key, &salt);
    key.seal_in_place_append_tag(nonce, Aad::from(context), value).expect("under GCM's 64 GiB");
    value.extend(salt);
}

/// Decrypts `sealed` in place, and returns the value.
pub fn open<'a>(key: &Key, context: &[u8], sealed: &'a mut [u8]) -> Result<&'a [u8], Forged> {
    let (ciphertext, salt) = sealed.split_last_chunk_mut().ok_or(Forged)?;
    let (key, nonce) = one_time_key(key, salt);
    Ok(key.open_in_place(nonce, Aad::from(context), ciphertext).map_err(|_| Forged)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sealed(key: &Key) -> Vec<u8> {
        let mut value = b"a secret".to_vec();
        seal(key, b"row 7", &mut value);
        value
    }

    #[test]
    fn opens_only_unaltered_with_its_key_and_context() {
        let key = Key::generate();
        let value = sealed(&key);
        assert_eq!(open(&key, b"row 7", &mut value.clone()).unwrap(), b"a secret");
        assert!(open(&key, b"row 8", &mut value.clone()).is_err());
        assert!(open(&Key::generate(), b"row 7", &mut value.clone()).is_err());
        for at in 0..value.len() {
            let mut altered = value.clone();
            altered[at] ^= 1;
            assert!(open(&key, b"row 7", &mut altered).is_err());
            assert!(open(&key, b"row 7", &mut value.clone()[..at]).is_err());
        }
    }

    #[test]
    fn equal_values_at_one_position_look_unrelated() {
        let key = Key::generate();
        assert_ne!(sealed(&key)[..8], sealed(&key)[..8]);
    }
}
