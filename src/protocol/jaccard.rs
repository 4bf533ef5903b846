//! Jaccard similarity, from the equality of one-permutation MinHash bins.
//!
//! The requester encrypts each of her bins. The supporter turns each into an encryption of the
//! identity if it matches his, of G if both are empty, and otherwise of a random point. He adds
//! dummies, which carry the noise, and shuffles.

use curve25519_dalek::constants::RISTRETTO_BASEPOINT_POINT as G;
use curve25519_dalek::traits::IsIdentity;
use curve25519_dalek::{RistrettoPoint as Point, Scalar};
use rand::seq::SliceRandom;
use rayon::prelude::*;
use subtle::{ConditionallySelectable, ConstantTimeEq};

use super::Result;
use super::elgamal::{CIPHERTEXT_BYTES, Ciphertext, Encryptor, SecretKey, random_scalar};
use crate::model::Invalid;
use crate::privacy::CountNoise;

/// An element changes one bin, and a bin's one ciphertext can add to only one of the two counts.
/// So adding or removing an element moves the counts by one in all, and replacing it by two.
pub const SENSITIVITY: u32 = 2;
/// Above every hash.
const EMPTY: u128 = u128::MAX;

pub type Seed = [u8; 32];

pub fn commitment(share: &[u8]) -> [u8; 32] {
    blake3::derive_key("nearveil 1 seed commitment", share)
}

pub fn seed(requesters: &[u8], supporters: &[u8]) -> Seed {
    blake3::derive_key("nearveil 1 comparison seed", &[requesters, supporters].concat())
}

/// The least hash in each bin.
pub fn minima<'a>(set: impl Iterator<Item = &'a str>, seed: &Seed, bins: usize) -> Vec<u128> {
    let mut minima = vec![EMPTY; bins];
    for element in set {
        let hash = blake3::keyed_hash(seed, element.as_bytes());
        let [bin, value] = [0, 1].map(|at| u128::from_le_bytes(hash.as_bytes().as_chunks().0[at]));
        let least = &mut minima[(bin % bins as u128) as usize];
        *least = (value >> 1).min(*least);
    }
    minima
}

pub fn occupied(minima: &[u128]) -> usize {
    minima.iter().filter(|&&it| it != EMPTY).count()
}

pub fn ask(minima: &[u128], encryptor: &Encryptor) -> Vec<u8> {
    let encrypted = minima.par_iter().map(|&least| encryptor.encrypt(&least.into()).encode());
    encrypted.collect::<Vec<_>>().into_flattened()
}

pub fn decode(bytes: &[u8], field: &str) -> Result<Vec<Ciphertext>> {
    bytes.par_chunks(CIPHERTEXT_BYTES).map(|bytes| Ciphertext::decode(bytes, field)).collect()
}

/// The ciphertexts in an answer: the bins, and 2T dummies for each count.
pub fn answer_length(bins: usize, noise: CountNoise) -> usize {
    bins + 4 * noise.bound()
}

pub fn answer(
    asked: &[Ciphertext],
    minima: &[u128],
    encryptor: &Encryptor,
    noise: CountNoise,
) -> Vec<u8> {
    let blinded = asked.par_iter().zip(minima).map(|(&theirs, &ours)| {
        let (factor, mark) = (random_scalar(), Scalar::from(ours.ct_eq(&EMPTY).unwrap_u8()));
        // The fresh encryption keeps the requester from knowing her own randomness again.
        theirs * factor + encryptor.encrypt(&(mark - factor * Scalar::from(ours)))
    });
    let bound = noise.bound();
    let dummies = [Scalar::ZERO, Scalar::ONE].map(|mark| (mark, bound as i64 + noise.draw()));
    let dummies = (0..4 * bound).into_par_iter().map(|number| {
        let (mark, marked) = dummies[number % 2];
        let is_marked = u8::from(((number / 2) as i64) < marked).into();
        encryptor.encrypt(&Scalar::conditional_select(&random_scalar(), &mark, is_marked))
    });
    let mut answer: Vec<_> = blinded.chain(dummies).map(|it| it.encode()).collect();
    answer.shuffle(&mut rand::rng());
    answer.into_flattened()
}

/// How many of an answer's ciphertexts hold the identity, and how many G.
pub fn count(answer: &[u8], key: &SecretKey) -> Result<[u32; 2]> {
    let messages: Vec<Point> =
        decode(answer, "answers")?.par_iter().map(|it| key.decrypt(it)).collect();
    let count = |is_it: fn(&Point) -> bool| messages.iter().filter(|it| is_it(it)).count() as u32;
    Ok([count(Point::is_identity), count(|it| *it == G)])
}

/// The similarity and its 95% interval, from the counts for a set that occupies `own` bins.
///
/// The bins that either set occupies are a sample of the union, drawn without replacement. The
/// interval has each similarity that sampling and noise could have turned into these counts.
pub fn estimate(
    counts: [u32; 2],
    own: usize,
    bins: usize,
    noise: CountNoise,
) -> Result<(f64, [f64; 2])> {
    const STEPS: u32 = 1000;
    if counts.iter().any(|&count| count as usize > bins + 2 * noise.bound()) {
        return Err(Invalid::new("results", "hold counts that no honest answer gives"));
    }
    let [matches, both_empty] = counts.map(|count| f64::from(count) - noise.bound() as f64);
    let (bins, usual) = (bins as f64, noise.usual_bound() as f64);
    let sampled = bins - both_empty;
    let similarity = (matches / sampled.clamp(own as f64, bins)).clamp(0.0, 1.0);

    let most_sampled = (sampled + usual).clamp(own as f64, bins);
    let union = -bins * (-most_sampled / bins).ln_1p();
    let sampling = 1.96f64.powi(2) * most_sampled * (1.0 - most_sampled / union);
    let is_plausible = |&it: &f64| {
        // One count more allows for a single collision, which no normal curve describes.
        let allowed = sampling * it * (1.0 - it) + usual * usual * (1.0 + it * it) + 1.0;
        (matches - it * sampled).powi(2) <= allowed
    };
    let plausible = (0..=STEPS).map(|step| f64::from(step) / f64::from(STEPS)).filter(is_plausible);
    Ok((similarity, plausible.fold([similarity; 2], |[low, high], it| [low.min(it), high.max(it)])))
}
