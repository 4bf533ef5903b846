//! ElGamal on Ristretto255: `Enc(M) = (rG, M + rP)`. Adding ciphertexts adds their messages.

use std::ops::{Add, Mul};

use curve25519_dalek::ristretto::{CompressedRistretto, RistrettoBasepointTable};
use curve25519_dalek::traits::{Identity, IsIdentity};
use curve25519_dalek::{RistrettoPoint as Point, Scalar};
use subtle::{Choice, ConditionallySelectable};
use zeroize::Zeroizing;

use super::Result;
use crate::model::Invalid;

pub const POINT_BYTES: usize = 32;
pub const CIPHERTEXT_BYTES: usize = 2 * POINT_BYTES;

/// The thread's generator is ChaCha, seeded by the operating system.
pub fn random_scalar() -> Scalar {
    Scalar::from_bytes_mod_order_wide(&rand::random())
}

pub fn signed_scalar(value: i64) -> Scalar {
    Scalar::from(value.wrapping_sub(i64::MIN) as u64) - Scalar::from(1u64 << 63)
}

pub fn hashed_scalar(hasher: &blake3::Hasher) -> Scalar {
    let mut bytes = [0; 64];
    hasher.finalize_xof().fill(&mut bytes);
    Scalar::from_bytes_mod_order_wide(&bytes)
}

/// Only a point's one canonical encoding is taken.
pub fn decode_point(bytes: &[u8], field: &str) -> Result<Point> {
    let point = CompressedRistretto::from_slice(bytes).ok().and_then(|it| it.decompress());
    point.ok_or_else(|| Invalid::new(field, "holds bytes that are no Ristretto255 point"))
}

pub struct SecretKey(Zeroizing<Scalar>);

impl SecretKey {
    pub fn generate() -> Self {
        Self(random_scalar().into())
    }

    pub fn public_bytes(&self) -> [u8; POINT_BYTES] {
        Point::mul_base(&self.0).compress().0
    }

    pub fn decrypt(&self, Ciphertext([first, second]): &Ciphertext) -> Point {
        second - first * *self.0
    }
}

#[derive(Clone, Copy)]
pub struct PublicKey {
    pub point: Point,
    pub bytes: [u8; POINT_BYTES],
}

impl PublicKey {
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let point = decode_point(bytes, "public_key")?;
        if point.is_identity() {
            return Err(Invalid::new("public_key", "is the identity, which would hide nothing"));
        }
        Ok(Self { point, bytes: point.compress().0 })
    }

    pub fn encryptor(&self) -> Encryptor {
        Encryptor(Box::new(RistrettoBasepointTable::create(&self.point)))
    }
}

/// A public key with its multiples worked out ahead.
pub struct Encryptor(Box<RistrettoBasepointTable>);

impl Encryptor {
    /// An encryption of the identity, with `randomness`.
    pub fn zero_with(&self, randomness: &Scalar) -> Ciphertext {
        Ciphertext([Point::mul_base(randomness), &*self.0 * randomness])
    }

    /// A fresh encryption of `value` times G.
    pub fn encrypt(&self, value: &Scalar) -> Ciphertext {
        self.zero_with(&random_scalar()).plus_point(Point::mul_base(value))
    }
}

#[derive(Clone, Copy)]
pub struct Ciphertext(pub [Point; 2]);

impl Ciphertext {
    #[cfg(test)]
    pub fn identity() -> Self {
        Self([Point::identity(); 2])
    }

    pub fn plus_point(self, message: Point) -> Self {
        Self([self.0[0], self.0[1] + message])
    }

    /// Itself or the identity, in constant time.
    pub fn if_chosen(&self, choice: Choice) -> Self {
        Self(self.0.map(|point| Point::conditional_select(&Point::identity(), &point, choice)))
    }

    pub fn encode(&self) -> [u8; CIPHERTEXT_BYTES] {
        bytemuck::cast(self.0.map(|point| point.compress().0))
    }

    pub fn decode(bytes: &[u8], field: &str) -> Result<Self> {
        let (first, second) = bytes.split_at(POINT_BYTES.min(bytes.len()));
        Ok(Self([decode_point(first, field)?, decode_point(second, field)?]))
    }
}

impl Add for Ciphertext {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self([self.0[0] + other.0[0], self.0[1] + other.0[1]])
    }
}

impl Mul<Scalar> for Ciphertext {
    type Output = Self;

    fn mul(self, factor: Scalar) -> Self {
        Self(self.0.map(|point| point * factor))
    }
}
