//! The party with the secret key: the anonymizer, or in a comparison of two the requester.

use super::elgamal::{CIPHERTEXT_BYTES, Ciphertext, SecretKey};
use super::{Blob, Decrypted, Decryptions, Result, SetMeasure, jaccard};
use crate::model::{Invalid, limits};

pub struct KeyHolder(SecretKey);

impl KeyHolder {
    pub fn generate() -> Self {
        Self(SecretKey::generate())
    }

    pub fn public_key(&self) -> Blob {
        Blob(self.0.public_bytes().into())
    }

    /// Decrypts once, and forgets the key.
    pub fn decrypt(self, measure: SetMeasure, answers: &[Blob]) -> Result<Decryptions> {
        let bytes: usize = answers.iter().map(|answer| answer.0.len()).sum();
        if answers.len() > limits::COMPARED_ITEMS
            || bytes / CIPHERTEXT_BYTES > limits::ANSWER_CIPHERTEXTS
        {
            return Err(Invalid::new("answers", "are more than a supporter gives in one session"));
        }
        let decrypted = |Blob(answer): &Blob| {
            Ok(match measure {
                SetMeasure::Jaccard => {
                    let [matching, both_empty] = jaccard::count(answer, &self.0)?.map(Some);
                    Decrypted { matching, both_empty, masked: None }
                }
                SetMeasure::RussellRao => {
                    let point = self.0.decrypt(&Ciphertext::decode(answer, "answers")?);
                    Decrypted {
                        masked: Some(Blob(point.compress().0.into())),
                        ..Decrypted::default()
                    }
                }
            })
        };
        Ok(Decryptions { results: answers.iter().map(decrypted).collect::<Result<_>>()? })
    }
}
