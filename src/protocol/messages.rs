//! What the parties send each other, as JSON. The requester relays all of it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::ToSchema;

/// Bytes, in base64.
#[derive(Clone, Default, ToSchema)]
#[schema(value_type = String)]
pub struct Blob(pub Vec<u8>);

impl Serialize for Blob {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Blob {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = BASE64.decode(String::deserialize(deserializer)?);
        bytes.map(Self).map_err(|_| serde::de::Error::custom("must be base64"))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SetMeasure {
    Jaccard,
    RussellRao,
}

/// The anonymizer's key for one comparison.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct KeySession {
    /// Whoever holds it can have one request decrypted.
    pub token: Blob,
    pub public_key: Blob,
}

/// The requester's first message to the supporter.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = ComparisonOffer)]
pub struct Offer {
    pub measure: SetMeasure,
    /// The items to compare with: 1 to 100, all different.
    pub ids: Vec<String>,
    /// A Ristretto255 point: the anonymizer's key, or the requester's own.
    pub public_key: Blob,
    /// Jaccard: from 16 to 4,096.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bins: Option<u32>,
    /// Jaccard: binds the requester to her share of the seed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seed_commitment: Option<Blob>,
    /// Russell-Rao: up to 100,000.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub universe_size: Option<u32>,
}

/// The supporter's reply to an offer.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = ComparisonTerms)]
pub struct Terms {
    /// It takes one question, within five minutes.
    pub session: Blob,
    /// What each item is charged, and with `delta` the guarantee of its answer.
    pub epsilon: f64,
    pub delta: f64,
    /// Jaccard: the supporter's share of the seed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seed_share: Option<Blob>,
}

/// The requester's set, encrypted.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = ComparisonQuestion)]
pub struct Question {
    pub session: Blob,
    /// 64 bytes for each bin, or 288 for each element of the universe, with its proof.
    pub ciphertexts: Blob,
    /// Jaccard: the share that the offer committed to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seed_share: Option<Blob>,
    /// Russell-Rao: a 16-byte hash of each element, ascending.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub universe: Option<Blob>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = ComparisonAnswers)]
pub struct Answers {
    /// Ciphertexts for each item, in the order of the offer.
    pub answers: Vec<Blob>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DecryptionRequest {
    pub token: Blob,
    pub measure: SetMeasure,
    pub answers: Vec<Blob>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Decryptions {
    pub results: Vec<Decrypted>,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct Decrypted {
    /// Jaccard: the matching bins, with noise and an offset.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matching: Option<u32>,
    /// Jaccard: likewise the bins that are empty in both sets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub both_empty: Option<u32>,
    /// Russell-Rao: the noisy count as a point, under the requester's mask.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub masked: Option<Blob>,
}

/// What the requester learns of one item.
#[derive(Debug, Clone, Serialize)]
pub struct Comparison {
    pub id: String,
    pub similarity: f64,
    /// It holds the similarity of the plain sets at least 95 times in 100.
    pub interval: [f64; 2],
    pub epsilon: f64,
    pub delta: f64,
}
