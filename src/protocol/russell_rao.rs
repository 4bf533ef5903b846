//! Russell-Rao: the elements that two sets share, over those of a public universe.
//!
//! The requester encrypts a bit for each element of the universe. The supporter adds up those of
//! the elements that it has, and noise.

use curve25519_dalek::RistrettoPoint as Point;
use curve25519_dalek::constants::RISTRETTO_BASEPOINT_POINT as G;
use rayon::prelude::*;

use super::bit_proof::{Context, PROVEN_BYTES};
use super::elgamal::{Ciphertext, Encryptor, signed_scalar};
use super::{Result, Token};
use crate::model::Invalid;
use crate::privacy::CountNoise;

/// Adding, removing or replacing one element moves the count by one at most.
pub const SENSITIVITY: u32 = 1;
/// Proofs checked in one sum. Each thread takes such a batch at a time.
const BATCH: usize = 1024;

/// An element, as a session names it.
pub type Name = [u8; 16];

fn name(session: &Token, element: &str) -> Name {
    *blake3::keyed_hash(session, element.as_bytes()).as_bytes().first_chunk().expect("32 bytes")
}

/// The universe's names, ascending, and a proven bit for each.
pub fn ask(context: &Context, universe: &[(&str, bool)]) -> (Vec<u8>, Vec<u8>) {
    let mut named =
        Vec::from_iter(universe.iter().map(|(it, bit)| (name(context.session, it), *bit)));
    named.sort_unstable();
    let encryptor = context.key.encryptor();
    let prove = |(place, &(_, bit)): (usize, &(Name, bool))| {
        context.prove(&encryptor, place, u8::from(bit).into())
    };
    let proven: Vec<_> = named.par_iter().enumerate().map(prove).collect();
    (named.iter().flat_map(|it| it.0).collect(), proven.into_flattened())
}

/// A question whose every ciphertext is known to hold a bit.
pub struct Bits {
    session: Token,
    names: Vec<Name>,
    ciphertexts: Vec<Ciphertext>,
}

impl Bits {
    pub fn check(context: &Context, size: usize, names: &[u8], proven: &[u8]) -> Result<Self> {
        // An element that came twice would count twice, and so defeat the noise.
        let (names, rest) = names.as_chunks::<16>();
        if names.len() != size || !rest.is_empty() || !names.is_sorted_by(|a, b| a < b) {
            let detail = "must be universe_size names of 16 bytes, distinct and ascending";
            return Err(Invalid::new("universe", detail));
        }
        if proven.len() != size * PROVEN_BYTES {
            let detail = format!("must have {PROVEN_BYTES} bytes for each element of the universe");
            return Err(Invalid::new("ciphertexts", detail));
        }
        let batches = proven.as_chunks().0.par_chunks(BATCH).enumerate();
        let batches = batches.map(|(number, batch)| context.verify(number * BATCH, batch));
        let ciphertexts = batches.collect::<Result<Vec<_>>>()?.concat();
        Ok(Self { session: *context.session, names: names.into(), ciphertexts })
    }

    /// It adds a ciphertext for every place, so that its time does not show how many are shared.
    pub fn answer(&self, set: &[&str], encryptor: &Encryptor, noise: CountNoise) -> Ciphertext {
        let mut is_held = vec![0; self.names.len() + 1];
        for element in set {
            let place = self.names.binary_search(&name(&self.session, element));
            is_held[place.unwrap_or(self.names.len())] = 1;
        }
        let chosen = self.ciphertexts.iter().zip(is_held).map(|(it, bit)| it.if_chosen(bit.into()));
        chosen.fold(encryptor.encrypt(&signed_scalar(noise.draw())), |sum, it| sum + it)
    }
}

/// The similarity and its 95% interval, from a decrypted answer to a set of `own` elements.
pub fn estimate(
    answer: Point,
    own: usize,
    universe: usize,
    noise: CountNoise,
) -> Option<(f64, [f64; 2])> {
    let (bound, usual) = (noise.bound() as i64, noise.usual_bound() as i64);
    let multiples =
        std::iter::successors(Some(Point::mul_base(&signed_scalar(-bound))), |it| Some(it + G));
    let (count, _) = (-bound..=own as i64 + bound).zip(multiples).find(|(_, it)| *it == answer)?;
    let share = |count: i64| count.clamp(0, own as i64) as f64 / universe as f64;
    Some((share(count), [share(count - usual), share(count + usual)]))
}
