//! The party that asks, and the only one that learns the result.

use std::collections::BTreeSet;

use curve25519_dalek::{RistrettoPoint as Point, Scalar};

use super::bit_proof::Context;
use super::elgamal::{CIPHERTEXT_BYTES, Ciphertext, PublicKey, decode_point, random_scalar};
use super::{
    Answers, Blob, Comparison, Decrypted, Decryptions, Offer, Question, Result, SetMeasure, Terms,
    Token, jaccard, russell_rao, supporter,
};
use crate::model::{CompareSpec, Invalid, limits};
use crate::privacy::CountNoise;

pub enum Method {
    Jaccard {
        bins: u32,
    },
    /// The supporter can learn the universe, so it must not depend on the requester's set.
    RussellRao {
        universe: BTreeSet<String>,
    },
}

impl Method {
    pub const USUAL_BINS: u32 = 256;
}

pub struct Requester {
    set: BTreeSet<String>,
    method: Method,
}

impl Requester {
    pub fn new(set: BTreeSet<String>, method: Method) -> Result<Self> {
        let (field, detail) = match &method {
            _ if set.is_empty() => ("set", "has no element".into()),
            Method::RussellRao { universe } if universe.len() > limits::UNIVERSE => {
                ("universe", format!("has more than {} elements", limits::UNIVERSE))
            }
            Method::RussellRao { universe } if !set.is_subset(universe) => {
                let outside = set.difference(universe).count();
                ("universe", format!("lacks {outside} of the set's elements"))
            }
            &Method::Jaccard { bins } => {
                Invalid::unless_in("bins", bins as usize, 16..=limits::COMPARISON_BINS)?;
                return Ok(Self { set, method });
            }
            Method::RussellRao { .. } => return Ok(Self { set, method }),
        };
        Err(Invalid::new(field, detail))
    }

    pub fn measure(&self) -> SetMeasure {
        match self.method {
            Method::Jaccard { .. } => SetMeasure::Jaccard,
            Method::RussellRao { .. } => SetMeasure::RussellRao,
        }
    }

    pub fn offer(self, ids: Vec<String>, public_key: Blob) -> Result<(Offered, Offer)> {
        let (key, share) = (PublicKey::decode(&public_key.0)?, rand::random::<[u8; 32]>());
        let (bins, universe_size) = match &self.method {
            &Method::Jaccard { bins } => (Some(bins), None),
            Method::RussellRao { universe } => (None, Some(universe.len() as u32)),
        };
        let (measure, seed_commitment) =
            (self.measure(), bins.map(|_| Blob(jaccard::commitment(&share).into())));
        let offer =
            Offer { measure, ids: ids.clone(), public_key, bins, seed_commitment, universe_size };
        Ok((Offered { requester: self, ids, key, share }, offer))
    }
}

/// Waits for the supporter's terms.
pub struct Offered {
    requester: Requester,
    ids: Vec<String>,
    key: PublicKey,
    share: [u8; 32],
}

impl Offered {
    pub fn ask(self, terms: Terms) -> Result<(Asked, Question)> {
        let Self { requester, ids, key, share } = self;
        let epsilon = Invalid::unless_in("epsilon", terms.epsilon, CompareSpec::EPSILONS)?;
        let session = Token::try_from(&terms.session.0[..]);
        let session = session.map_err(|_| Invalid::new("session", "must be 32 bytes"))?;
        let (measure, set) = (requester.measure(), &requester.set);
        let mut question = Question {
            session: terms.session,
            ciphertexts: Blob::default(),
            seed_share: None,
            universe: None,
        };
        let (own, places) = match &requester.method {
            &Method::Jaccard { bins } => {
                let theirs =
                    terms.seed_share.ok_or_else(|| Invalid::new("seed_share", "is required"))?;
                let seed = jaccard::seed(&share, &theirs.0);
                let minima = jaccard::minima(set.iter().map(String::as_str), &seed, bins as usize);
                question.ciphertexts = Blob(jaccard::ask(&minima, &key.encryptor()));
                question.seed_share = Some(Blob(share.into()));
                (jaccard::occupied(&minima), minima.len())
            }
            Method::RussellRao { universe } => {
                let bits =
                    Vec::from_iter(universe.iter().map(|it| (it.as_str(), set.contains(it))));
                let (names, proven) =
                    russell_rao::ask(&Context { session: &session, key: &key }, &bits);
                (question.universe, question.ciphertexts) = (Some(Blob(names)), Blob(proven));
                (set.len(), universe.len())
            }
        };
        let noise = supporter::noise(measure, epsilon);
        Ok((Asked { ids, key, measure, epsilon, noise, own, places }, question))
    }
}

/// Waits for the supporter's answers.
pub struct Asked {
    ids: Vec<String>,
    key: PublicKey,
    measure: SetMeasure,
    epsilon: f64,
    noise: CountNoise,
    /// The bins or the universe's elements, and how many of them the requester's set takes.
    places: usize,
    own: usize,
}

impl Asked {
    /// The answers as the holder of the key is to get them. A count goes under a fresh mask.
    pub fn relay(self, Answers { mut answers }: Answers) -> Result<(Relayed, Vec<Blob>)> {
        let length = CIPHERTEXT_BYTES
            * match self.measure {
                SetMeasure::Jaccard => jaccard::answer_length(self.places, self.noise),
                SetMeasure::RussellRao => 1,
            };
        if answers.len() != self.ids.len() || answers.iter().any(|it| it.0.len() != length) {
            return Err(Invalid::new("answers", "do not fit the question"));
        }
        let masks = Vec::from_iter(answers.iter().map(|_| random_scalar()));
        if self.measure == SetMeasure::RussellRao {
            let encryptor = self.key.encryptor();
            for (Blob(answer), mask) in answers.iter_mut().zip(&masks) {
                *answer = (Ciphertext::decode(answer, "answers")? + encryptor.encrypt(mask))
                    .encode()
                    .into();
            }
        }
        Ok((Relayed { asked: self, masks }, answers))
    }
}

/// Waits for the decryption.
pub struct Relayed {
    asked: Asked,
    masks: Vec<Scalar>,
}

impl Relayed {
    pub fn conclude(self, Decryptions { results }: Decryptions) -> Result<Vec<Comparison>> {
        let Asked { ids, measure, epsilon, noise, own, places, .. } = self.asked;
        let misfit = || Invalid::new("results", "do not fit the question");
        if results.len() != ids.len() {
            return Err(misfit());
        }
        let comparison = |((id, result), mask): ((String, Decrypted), Scalar)| {
            let (similarity, interval) = match (measure, result) {
                (SetMeasure::Jaccard, Decrypted { matching: Some(a), both_empty: Some(b), .. }) => {
                    jaccard::estimate([a, b], own, places, noise)?
                }
                (SetMeasure::RussellRao, Decrypted { masked: Some(Blob(masked)), .. }) => {
                    let count = decode_point(&masked, "results")? - Point::mul_base(&mask);
                    russell_rao::estimate(count, own, places, noise).ok_or_else(misfit)?
                }
                _ => return Err(misfit()),
            };
            Ok(Comparison { id, similarity, interval, epsilon, delta: CountNoise::DELTA })
        };
        ids.into_iter().zip(results).zip(self.masks).map(comparison).collect()
    }
}
