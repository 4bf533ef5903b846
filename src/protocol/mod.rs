//! Compares two private sets under ElGamal encryption. `docs/comparison.md` has the messages, and
//! who learns what.
//!
//! There is one file for each party and for each measure. Every step consumes the state before it,
//! and none does any input or output.

mod anonymizer;
mod bit_proof;
mod elgamal;
mod jaccard;
mod messages;
mod requester;
mod russell_rao;
mod sessions;
mod supporter;
#[cfg(test)]
mod tests;

pub use anonymizer::KeyHolder;
pub use messages::{
    Answers, Blob, Comparison, Decrypted, DecryptionRequest, Decryptions, KeySession, Offer,
    Question, SetMeasure, Terms,
};
pub use requester::{Asked, Method, Offered, Relayed, Requester};
pub use sessions::{Sessions, Token};
pub use supporter::{Checked, Supporter};

type Result<T> = std::result::Result<T, crate::model::Invalid>;
