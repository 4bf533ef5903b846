//! A collection's settings as JSON spells them, in requests and on disk.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// What a collection holds.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = Kind)]
pub enum KindName {
    Vector,
    Set,
    Text,
    Fields,
}

/// How two vectors are compared.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    #[default]
    Cosine,
    L2,
    Dot,
}

/// How vectors are assigned to buckets.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Buckets {
    #[default]
    Learned,
}

/// `exact` keeps a hash of every element and verifies hits; `signature` is smaller, and estimates.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Keep {
    Exact,
    Signature,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ShingleUnit {
    Word,
    Char,
}

/// A text stands for the set of its runs of `size` units.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Shingle {
    pub unit: ShingleUnit,
    #[schema(minimum = 1, maximum = 64)]
    pub size: u32,
}

impl Default for Shingle {
    fn default() -> Self {
        Self { unit: ShingleUnit::Word, size: 5 }
    }
}

/// `none` stores records in the clear, `encrypted` seals them, and `noise` keeps only a
/// differentially private sketch, sealed.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    None,
    Encrypted,
    Noise,
}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Encrypted => "encrypted",
            Self::Noise => "noise",
        }
    }
}

/// How a collection is protected. It is fixed for the collection's life.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Privacy)]
pub struct PrivacySpec {
    pub mode: Mode,
    /// Noise: the privacy loss of storing one record once. Required.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub epsilon: Option<f64>,
    /// Noise, vectors: the L2 distance within which two vectors are hard to tell apart. Required.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub radius: Option<f64>,
    /// Noise, vectors: the chance that the bound fails. Default 1e-6.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delta: Option<f64>,
    /// Noise, other kinds: how many elements, words or characters epsilon covers. Default 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protect: Option<u32>,
    /// Noise: how often one id may be written. Default 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_releases: Option<u32>,
    /// Noise: accept payloads, which get no noise. Default false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow_payload: Option<bool>,
}

/// A collection's settings. One that the kind or the mode does not use is refused.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Settings, examples(json!({
    "kind": "vector", "dim": 384, "metric": "cosine", "privacy": {"mode": "encrypted"}
})))]
pub struct SettingsSpec {
    pub kind: KindName,
    /// Vectors: the number of coordinates. Required.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(minimum = 1, maximum = 8192)]
    pub dim: Option<u32>,
    /// Vectors. Default `cosine`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metric: Option<Metric>,
    /// Vectors. Default `learned`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub buckets: Option<Buckets>,
    /// Sets, text and fields: the lowest similarity that the bands are tuned for. Default 0.5.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threshold: Option<f64>,
    /// Text. Default: runs of five words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shingle: Option<Shingle>,
    /// Fields: the names that a record may have. Required.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fields: Option<Vec<String>>,
    /// Sets, text and fields. Default `exact`; always `signature` in noise mode.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep: Option<Keep>,
    /// Text: store it, on disk only, to be read back. Default true; never in noise mode.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep_text: Option<bool>,
    /// Noise, not vectors: the usual number of elements, which sizes the sketch. Default 64, or
    /// 256 for text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub typical_size: Option<u32>,
    pub privacy: PrivacySpec,
}
