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

/// How vectors are assigned to buckets: by k-means, which is fastest, or by a classic LSH family.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Buckets {
    #[default]
    Learned,
    Hyperplane,
    PStable,
}

/// Who applies the mode: the `server`, or the `client` so that the server never sees a record or the secret.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SketchedBy {
    #[default]
    Server,
    Client,
}

/// What wraps a private collection's keys: the server's master key, or a key that the `owner`
/// sends with each request.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum KeyCustody {
    #[default]
    Server,
    Owner,
}

/// Vectors take `gaussian` (default) or `hash`. The other kinds take `response` (default),
/// `laplace` or `gaussian`. The defaults keep far more recall.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = Mechanism)]
pub enum MechanismName {
    Gaussian,
    Hash,
    Response,
    Laplace,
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

/// `none` stores records in the clear, and `encrypted` seals them. The lossy modes keep only a
/// sealed sketch: `randomized` with no further guarantee, and `noise` differentially private.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    None,
    Encrypted,
    Randomized,
    Noise,
}

impl Mode {
    /// Whether the record is dropped for a sketch that has had randomness added.
    pub fn is_lossy(self) -> bool {
        matches!(self, Self::Randomized | Self::Noise)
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
    /// Noise by `gaussian` or `hash`: the chance that the bound fails. Default 1e-6.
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
    /// Noise.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mechanism: Option<MechanismName>,
    /// Noise by `laplace` or `gaussian`, not vectors: symbols closer than this match. Default 96.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tolerance: Option<u16>,
    /// Noise by `hash`: the width of a cell. Default ten times `radius`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub width: Option<f64>,
    /// Randomized, not vectors: how far elements are shuffled. Default 4.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub theta: Option<f64>,
    /// Randomized, vectors: the coordinates in a sub-vector with a scale of its own. Default: all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block: Option<u32>,
}

impl PrivacySpec {
    /// With no parameter given.
    pub fn bare(mode: Mode) -> Self {
        serde_json::from_value(serde_json::json!({"mode": mode}))
            .expect("only the mode is required")
    }
}

/// Lets others compare their sets with these under homomorphic encryption.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Compare)]
pub struct CompareSpec {
    /// What one comparison costs each item, from 0.01 to 1,000,000.
    pub epsilon: f64,
    /// What an item's comparisons may cost in all.
    pub budget: f64,
}

impl CompareSpec {
    pub const EPSILONS: std::ops::RangeInclusive<f64> = 0.01..=1e6;

    /// The comparisons that fit the budget. Three of 0.1 fit 0.3, whatever floats say.
    pub fn most(self) -> u32 {
        (self.budget / self.epsilon * (1.0 + 1e-12)) as u32
    }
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
    /// Classic buckets: the hash tables. Default: chosen by the server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tables: Option<u32>,
    /// Classic buckets: the hashes in each table's key. Default: chosen from the data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hashes: Option<u32>,
    /// `p_stable` buckets: the width of a cell. Default: chosen from the data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub width: Option<f64>,
    /// Sets, text and fields: the lowest similarity that the bands are tuned for. Default 0.5.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threshold: Option<f64>,
    /// Text. Default: runs of five words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shingle: Option<Shingle>,
    /// Fields: the names that a record may have. Required.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fields: Option<Vec<String>>,
    /// Sets, text and fields. Default `exact`; always `signature` in the lossy modes and for
    /// client sketches.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep: Option<Keep>,
    /// Text: store it, on disk only, to be read back. Default true; never in the lossy modes or
    /// for client sketches.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep_text: Option<bool>,
    /// Lossy modes, not vectors: the usual number of elements, which sizes the sketch or its
    /// randomness. Default 64, or 256 for text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub typical_size: Option<u32>,
    /// Default `server`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sketched_by: Option<SketchedBy>,
    /// Another collection whose hash keys to share. Sketch settings left out are copied from it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sketch_like: Option<String>,
    /// Private modes. Default `server`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_custody: Option<KeyCustody>,
    /// Sets whose elements the server keeps. Default: no comparisons.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compare: Option<CompareSpec>,
    pub privacy: PrivacySpec,
}

impl SettingsSpec {
    /// Fills the sketch settings that were left out with `other`'s, if kind and mode agree.
    pub fn inherit(&mut self, other: &Self) {
        if (self.kind, self.privacy.mode) != (other.kind, other.privacy.mode) {
            return;
        }
        macro_rules! inherit {
            ($to:expr, $from:expr; $($field:ident),*) => {$(
                $to.$field = $to.$field.take().or_else(|| $from.$field.to_owned());
            )*};
        }
        inherit!(self, other; dim, metric, shingle, fields, threshold, typical_size);
        inherit!(self.privacy, other.privacy;
            epsilon, radius, delta, protect, mechanism, tolerance, width, theta, block);
    }
}

impl KindName {
    /// It is also the name of the field that holds such content.
    pub fn name(self) -> &'static str {
        match self {
            Self::Vector => "vector",
            Self::Set => "set",
            Self::Text => "text",
            Self::Fields => "fields",
        }
    }
}
