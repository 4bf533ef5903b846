//! Validated settings: every default filled in, and nothing that the kind or mode does not use.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Invalid, Keep, KeyCustody, Metric, Mode, SettingsSpec, Shingle, SketchedBy};

/// Below this, chance agreement drowns what a signature says.
const LOWEST_SIGNATURE_SIMILARITY: f64 = 0.15;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "SettingsSpec", into = "SettingsSpec")]
pub struct Settings {
    pub(super) kind: Kind,
    pub(super) privacy: Privacy,
    pub(super) classic: Option<Classic>,
    pub(super) spec: SettingsSpec,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Kind {
    Vector {
        dim: usize,
        metric: Metric,
    },
    /// Sets, text and fields, all of which become sets of elements.
    Set(SetSettings),
}

#[derive(Debug, Clone, PartialEq)]
pub struct SetSettings {
    pub source: Source,
    pub threshold: f64,
    pub keep: Keep,
    /// Whether the content is stored to be read back.
    pub keep_content: bool,
}

/// Where a set's elements come from.
#[derive(Debug, Clone, PartialEq)]
pub enum Source {
    Set,
    Text(Shingle),
    Fields(Vec<String>),
}

impl Source {
    /// The most elements in which two records differ after that many edits.
    pub fn elements_changed(&self, edits: u32) -> u32 {
        // A changed word or character removes up to w shingles, and adds as many.
        match self {
            Self::Set => edits,
            Self::Text(shingle) => 2 * shingle.size * edits,
            Self::Fields(_) => 4 * edits,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Privacy {
    None,
    Encrypted,
    Randomized(Randomizing),
    Noise(Noise),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Randomizing {
    Vectors { block: Option<usize> },
    Sets { theta: f64, typical_size: u32 },
}

/// Classic LSH buckets. What is `None` is chosen at each training.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Classic {
    /// Otherwise hyperplanes.
    pub is_p_stable: bool,
    pub tables: Option<usize>,
    pub hashes: Option<usize>,
    pub width: Option<f32>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Noise {
    pub epsilon: f64,
    pub neighbours: Neighbours,
    pub max_releases: u32,
    pub allow_payload: bool,
}

/// Which pairs of records epsilon makes hard to tell apart, and by which mechanism if it is not
/// the default one.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Neighbours {
    Vectors { radius: f64, delta: f64, hash_width: Option<f64> },
    Sets { protect: u32, typical_size: u32, additive: Option<Additive> },
}

/// Noise added to a set's symbols: Gaussian if there is a delta, and otherwise Laplace.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Additive {
    pub delta: Option<f64>,
    pub tolerance: u16,
}

impl Settings {
    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    pub fn privacy(&self) -> Privacy {
        self.privacy
    }

    pub fn mode(&self) -> Mode {
        self.spec.privacy.mode
    }

    pub fn spec(&self) -> &SettingsSpec {
        &self.spec
    }

    /// Refuses `field`, which reads payloads, where no item can have one.
    pub fn check_has_payloads(&self, field: &str) -> Result<(), Invalid> {
        if self.noise().is_none_or(|noise| noise.allow_payload) {
            return Ok(());
        }
        Err(Invalid::new(
            field,
            "reads payloads, and this collection was created without privacy.allow_payload",
        ))
    }

    pub fn noise(&self) -> Option<Noise> {
        match self.privacy {
            Privacy::Noise(noise) => Some(noise),
            Privacy::None | Privacy::Encrypted | Privacy::Randomized(_) => None,
        }
    }

    /// Whether an item is read back with its content.
    pub fn keeps_content(&self) -> bool {
        match &self.kind {
            Kind::Vector { .. } => !self.mode().is_lossy() && !self.is_sketched_by_client(),
            Kind::Set(set) => set.keep_content,
        }
    }

    pub fn scores_are_estimates(&self) -> bool {
        self.mode().is_lossy() || self.spec.keep == Some(Keep::Signature)
    }

    /// `None` for learned buckets, and for kinds other than vectors.
    pub fn classic(&self) -> Option<Classic> {
        self.classic
    }

    pub fn is_sketched_by_client(&self) -> bool {
        self.spec.sketched_by == Some(SketchedBy::Client)
    }

    pub fn has_owner_key(&self) -> bool {
        self.spec.key_custody == Some(KeyCustody::Owner)
    }

    /// All that decides what a record's sketch is, as a JSON array. Client sketches carry its hash,
    /// so its spelling is part of their format.
    pub fn sketch_description(&self) -> String {
        let (spec, privacy) = (&self.spec, &self.spec.privacy);
        let shingle = spec.shingle.map(|shingle| (shingle.unit, shingle.size));
        let lossy_mode = Some(privacy.mode).filter(|mode| mode.is_lossy());
        // As bits, because languages print floats differently.
        let floats = [privacy.epsilon, privacy.radius, privacy.delta, privacy.width, privacy.theta];
        let floats = floats.map(|value| value.map(|value| format!("{:016x}", value.to_bits())));
        json!([
            spec.kind,
            spec.dim,
            spec.metric,
            shingle,
            spec.typical_size,
            lossy_mode,
            privacy.mechanism,
            privacy.protect,
            privacy.block,
            floats
        ])
        .to_string()
    }

    /// A score turned so that more is better. It is its own inverse.
    pub fn merit(&self, score: f32) -> f32 {
        if matches!(self.kind, Kind::Vector { metric: Metric::L2, .. }) { -score } else { score }
    }

    /// Refuses a threshold that no score of this collection could be compared with.
    pub fn check_threshold(&self, threshold: f64) -> Result<(), Invalid> {
        let (lowest, highest) = self.score_range();
        if (lowest..=highest).contains(&threshold) {
            return Ok(());
        }
        Err(Invalid::new("threshold", self.threshold_advice()))
    }

    /// The thresholds that a query may give.
    pub(super) fn score_range(&self) -> (f64, f64) {
        match &self.kind {
            Kind::Vector { metric: Metric::Cosine, .. } => (-1.0, 1.0),
            Kind::Vector { metric: Metric::L2, .. } => (0.0, f64::MAX),
            Kind::Vector { metric: Metric::Dot, .. } => (f64::MIN, f64::MAX),
            Kind::Set(set) if set.keep == Keep::Signature && !self.mode().is_lossy() => {
                (LOWEST_SIGNATURE_SIMILARITY, 1.0)
            }
            Kind::Set(_) => (0.0, 1.0),
        }
    }

    pub(super) fn threshold_advice(&self) -> String {
        match self.score_range() {
            (f64::MIN, _) => "must be a finite number".into(),
            (_, f64::MAX) => "is a distance, so it must be 0 or more".into(),
            (LOWEST_SIGNATURE_SIMILARITY, _) => format!(
                "must be from {LOWEST_SIGNATURE_SIMILARITY} to 1: signatures cannot see lower \
                 similarities, which need a collection with keep \"exact\""
            ),
            (lowest, highest) => format!("must be from {lowest} to {highest}"),
        }
    }
}

impl From<Settings> for SettingsSpec {
    fn from(settings: Settings) -> Self {
        settings.spec
    }
}
