//! A ciphertext with a proof that it holds 0 or 1: Chaum and Pedersen's proof for each case, one of
//! them simulated, made non-interactive by a hash.
//!
//! Its bytes are the ciphertext c, the commitments `t0` and `t1`, and the scalars `e0`, `z0` and
//! `z1`. With `e0 + e1` the hash, it is sound if `z_b (G, P) = t_b + e_b (c - (0, b G))` for both b.
//! Sending the commitments costs 96 bytes more than sending `e1`, and lets proofs be checked together.

use curve25519_dalek::constants::RISTRETTO_BASEPOINT_POINT as G;
use curve25519_dalek::traits::{Identity, IsIdentity, VartimeMultiscalarMul};
use curve25519_dalek::{RistrettoPoint as Point, Scalar};
use subtle::{Choice, ConditionallySelectable};

use super::elgamal::{
    CIPHERTEXT_BYTES, Ciphertext, Encryptor, PublicKey, hashed_scalar, random_scalar,
};
use super::{Result, Token};
use crate::model::Invalid;

const POINTS_BYTES: usize = 3 * CIPHERTEXT_BYTES;
pub const PROVEN_BYTES: usize = POINTS_BYTES + 3 * 32;
const FIELD: &str = "ciphertexts";

/// What a proof is bound to, besides its place. It proves nothing anywhere else.
pub struct Context<'a> {
    pub session: &'a Token,
    pub key: &'a PublicKey,
}

impl Context<'_> {
    fn challenge(&self, place: usize, points: &[u8]) -> Scalar {
        let mut hasher = blake3::Hasher::new_derive_key("nearveil 1 bit proof");
        hasher.update(self.session).update(&(place as u64).to_le_bytes());
        hashed_scalar(hasher.update(&self.key.bytes).update(points))
    }

    /// It does the same work for either bit.
    pub fn prove(&self, encryptor: &Encryptor, place: usize, bit: Choice) -> [u8; PROVEN_BYTES] {
        let [randomness, false_challenge, nonce_0, nonce_1] = [(); 4].map(|()| random_scalar());
        let only_if = |point, choice| Point::conditional_select(&Point::identity(), &point, choice);
        let ciphertext = encryptor.zero_with(&randomness).plus_point(only_if(G, bit));
        // The false case's commitment makes up for its challenge, which is chosen ahead.
        let offset = Point::mul_base(&false_challenge);
        let commitment_0 = encryptor.zero_with(&nonce_0).plus_point(only_if(-offset, bit));
        let commitment_1 = encryptor.zero_with(&nonce_1).plus_point(only_if(offset, !bit));
        let points = [ciphertext, commitment_0, commitment_1].map(|it| it.encode());

        let challenge = self.challenge(place, points.as_flattened());
        let e0 = Scalar::conditional_select(&(challenge - false_challenge), &false_challenge, bit);
        let scalars = [e0, nonce_0 + e0 * randomness, nonce_1 + (challenge - e0) * randomness];
        let bytes =
            [points.as_flattened(), scalars.map(|it| it.to_bytes()).as_flattened()].concat();
        bytes.try_into().expect("that is their length")
    }

    /// The ciphertexts of the places from `first` on, if all their proofs hold.
    ///
    /// Every equation gets a random weight of 128 bits, and one sum is checked.
    pub fn verify(&self, first: usize, proven: &[[u8; PROVEN_BYTES]]) -> Result<Vec<Ciphertext>> {
        let (mut points, mut weights) = (vec![G, self.key.point], vec![Scalar::ZERO; 2]);
        let mut ciphertexts = Vec::with_capacity(proven.len());
        for (place, bytes) in (first..).zip(proven) {
            let (encoded, scalars) = bytes.split_at(POINTS_BYTES);
            let pair = |at: usize| {
                Ciphertext::decode(&encoded[at * CIPHERTEXT_BYTES..][..CIPHERTEXT_BYTES], FIELD)
            };
            let scalar = |at: usize| {
                let scalar = Scalar::from_canonical_bytes(scalars.as_chunks().0[at]).into_option();
                scalar.ok_or_else(|| Invalid::new(FIELD, "holds a scalar that is not canonical"))
            };
            let (ciphertext, e0) = (pair(0)?, scalar(0)?);
            let (e1, z0, z1) = (self.challenge(place, encoded) - e0, scalar(1)?, scalar(2)?);
            let [a0, b0, a1, b1] = rand::random::<[u128; 4]>().map(Scalar::from);
            points.extend([ciphertext, pair(1)?, pair(2)?].iter().flat_map(|it| it.0));
            weights.extend([a0 * e0 + a1 * e1, b0 * e0 + b1 * e1, a0, b0, a1, b1]);
            weights[0] -= a0 * z0 + a1 * z1 + b1 * e1;
            weights[1] -= b0 * z0 + b1 * z1;
            ciphertexts.push(ciphertext);
        }
        if Point::vartime_multiscalar_mul(weights, points).is_identity() {
            return Ok(ciphertexts);
        }
        let detail = "a proof fails: it is forged, or was made for another place, key or session";
        Err(Invalid::new(FIELD, detail))
    }
}
