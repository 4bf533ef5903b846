//! The party that holds the sets to compare with. It trusts nothing that the requester sends.

use super::bit_proof::Context;
use super::elgamal::{CIPHERTEXT_BYTES, Ciphertext, Encryptor, PublicKey};
use super::russell_rao::Bits;
use super::{Blob, Offer, Question, Result, SetMeasure, Terms, Token, jaccard, russell_rao};
use crate::model::{Invalid, limits};
use crate::privacy::CountNoise;

enum Plan {
    Jaccard { bins: usize, commitment: Vec<u8>, share: [u8; 32] },
    RussellRao { universe: usize },
}

/// A session that waits for its question.
pub struct Supporter {
    session: Token,
    key: PublicKey,
    epsilon: f64,
    noise: CountNoise,
    plan: Plan,
}

pub(super) fn noise(measure: SetMeasure, epsilon: f64) -> CountNoise {
    CountNoise::new(
        epsilon,
        match measure {
            SetMeasure::Jaccard => jaccard::SENSITIVITY,
            SetMeasure::RussellRao => russell_rao::SENSITIVITY,
        },
    )
}

fn misfit(field: &str) -> Invalid {
    Invalid::new(field, "must be given for its own measure, and left out for the other")
}

impl Supporter {
    pub fn open(offer: &Offer, epsilon: f64) -> Result<Self> {
        let (key, noise) = (PublicKey::decode(&offer.public_key.0)?, noise(offer.measure, epsilon));
        let items = offer.ids.len();
        if !(1..=limits::COMPARED_ITEMS).contains(&items) {
            return Err(Invalid::new("ids", format!("must list 1 to {}", limits::COMPARED_ITEMS)));
        }
        let plan = match (offer.measure, offer.bins, &offer.seed_commitment, offer.universe_size) {
            (SetMeasure::Jaccard, Some(bins), Some(Blob(commitment)), None) => {
                let bins = Invalid::unless_in("bins", bins as usize, 16..=limits::COMPARISON_BINS)?;
                let most = limits::ANSWER_CIPHERTEXTS / jaccard::answer_length(bins, noise);
                if items > most {
                    let detail =
                        format!("at this epsilon and these bins, at most {most} fit a session");
                    return Err(Invalid::new("ids", detail));
                }
                if commitment.len() != 32 {
                    return Err(Invalid::new("seed_commitment", "must be 32 bytes"));
                }
                Plan::Jaccard { bins, commitment: commitment.clone(), share: rand::random() }
            }
            (SetMeasure::RussellRao, None, None, Some(size)) => {
                let universe =
                    Invalid::unless_in("universe_size", size as usize, 1..=limits::UNIVERSE)?;
                Plan::RussellRao { universe }
            }
            (SetMeasure::Jaccard, None, ..) | (SetMeasure::RussellRao, Some(_), ..) => {
                return Err(misfit("bins"));
            }
            (SetMeasure::Jaccard, _, None, _) | (SetMeasure::RussellRao, _, Some(_), _) => {
                return Err(misfit("seed_commitment"));
            }
            _ => return Err(misfit("universe_size")),
        };
        Ok(Self { session: rand::random(), key, epsilon, noise, plan })
    }

    /// The session that answered `offer` with `terms`. `None` if none could have.
    pub fn resume(offer: &Offer, terms: &Terms) -> Option<Self> {
        let mut supporter = Self::open(offer, terms.epsilon).ok()?;
        supporter.session = terms.session.0[..].try_into().ok()?;
        if let Plan::Jaccard { share, .. } = &mut supporter.plan {
            *share = terms.seed_share.as_ref()?.0[..].try_into().ok()?;
        }
        Some(supporter)
    }

    pub fn session(&self) -> Token {
        self.session
    }

    /// Whether the terms hold a share of the seed. The items are charged before it is shown, or a
    /// requester could try seeds for free until one suited her.
    pub fn reveals_seed(&self) -> bool {
        matches!(self.plan, Plan::Jaccard { .. })
    }

    pub fn terms(&self) -> Terms {
        let seed_share = match self.plan {
            Plan::Jaccard { share, .. } => Some(Blob(share.into())),
            Plan::RussellRao { .. } => None,
        };
        let session = Blob(self.session.into());
        Terms { session, epsilon: self.epsilon, delta: CountNoise::DELTA, seed_share }
    }

    pub fn check(self, question: &Question) -> Result<Checked> {
        let Question { ciphertexts: Blob(ciphertexts), seed_share, universe, .. } = question;
        let asked = match (self.plan, seed_share, universe) {
            (Plan::Jaccard { bins, commitment, share }, Some(Blob(theirs)), None) => {
                if jaccard::commitment(theirs)[..] != commitment {
                    return Err(Invalid::new("seed_share", "is not what the offer committed to"));
                }
                if ciphertexts.len() != bins * CIPHERTEXT_BYTES {
                    let detail = format!("must have {CIPHERTEXT_BYTES} bytes for each bin");
                    return Err(Invalid::new("ciphertexts", detail));
                }
                Asked::Bins(
                    jaccard::decode(ciphertexts, "ciphertexts")?,
                    jaccard::seed(theirs, &share),
                )
            }
            (Plan::RussellRao { universe }, None, Some(Blob(names))) => {
                let context = Context { session: &self.session, key: &self.key };
                Asked::Bits(Bits::check(&context, universe, names, ciphertexts)?)
            }
            (Plan::Jaccard { .. }, None, _) | (Plan::RussellRao { .. }, Some(_), _) => {
                return Err(misfit("seed_share"));
            }
            _ => return Err(misfit("universe")),
        };
        Ok(Checked { asked, encryptor: self.key.encryptor(), noise: self.noise })
    }
}

enum Asked {
    Bins(Vec<Ciphertext>, jaccard::Seed),
    Bits(Bits),
}

/// A question that is safe to answer.
pub struct Checked {
    asked: Asked,
    encryptor: Encryptor,
    noise: CountNoise,
}

impl Checked {
    /// Each call draws fresh noise, so each must have been charged for.
    pub fn answer(&self, set: &[&str]) -> Blob {
        Blob(match &self.asked {
            Asked::Bins(asked, seed) => {
                let minima = jaccard::minima(set.iter().copied(), seed, asked.len());
                jaccard::answer(asked, &minima, &self.encryptor, self.noise)
            }
            Asked::Bits(bits) => bits.answer(set, &self.encryptor, self.noise).encode().into(),
        })
    }
}
