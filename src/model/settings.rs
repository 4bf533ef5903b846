//! Validated settings: every default filled in, and nothing that the kind or mode does not use.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Invalid, Keep, KindName, Metric, Mode, PrivacySpec, SettingsSpec, Shingle, limits};

/// Below this, chance agreement drowns what a signature says.
const LOWEST_SIGNATURE_SIMILARITY: f64 = 0.15;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "SettingsSpec", into = "SettingsSpec")]
pub struct Settings {
    kind: Kind,
    privacy: Privacy,
    spec: SettingsSpec,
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

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Privacy {
    None,
    Encrypted,
    Noise(Noise),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Noise {
    pub epsilon: f64,
    pub neighbours: Neighbours,
    pub max_releases: u32,
    pub allow_payload: bool,
}

/// Which pairs of records epsilon makes hard to tell apart.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Neighbours {
    Vectors { radius: f64, delta: f64 },
    Sets { protect: u32, typical_size: u32 },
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

    pub fn noise(&self) -> Option<Noise> {
        match self.privacy {
            Privacy::Noise(noise) => Some(noise),
            Privacy::None | Privacy::Encrypted => None,
        }
    }

    pub fn scores_are_estimates(&self) -> bool {
        self.noise().is_some() || self.spec.keep == Some(Keep::Signature)
    }

    /// The thresholds that a query may give.
    pub(super) fn score_range(&self) -> (f64, f64) {
        match &self.kind {
            Kind::Vector { metric: Metric::Cosine, .. } => (-1.0, 1.0),
            Kind::Vector { metric: Metric::L2, .. } => (0.0, f64::MAX),
            Kind::Vector { metric: Metric::Dot, .. } => (f64::MIN, f64::MAX),
            Kind::Set(set) if set.keep == Keep::Signature && self.noise().is_none() => {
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

impl TryFrom<SettingsSpec> for Settings {
    type Error = Invalid;

    fn try_from(mut spec: SettingsSpec) -> Result<Self, Invalid> {
        refuse_unused(&spec)?;
        let privacy = match spec.privacy.mode {
            Mode::None => Privacy::None,
            Mode::Encrypted => Privacy::Encrypted,
            Mode::Noise => Privacy::Noise(noise(&mut spec)?),
        };
        let kind = match spec.kind {
            KindName::Vector => vector_kind(&mut spec)?,
            KindName::Set => set_kind(Source::Set, &mut spec)?,
            KindName::Text => set_kind(text_source(&mut spec)?, &mut spec)?,
            KindName::Fields => set_kind(fields_source(&spec)?, &mut spec)?,
        };
        let settings = Self { kind, privacy, spec };
        match &settings.kind {
            Kind::Set(set) if set.threshold < settings.score_range().0 => {
                Err(Invalid::new("threshold", settings.threshold_advice()))
            }
            _ => Ok(settings),
        }
    }
}

fn refuse_unused(spec: &SettingsSpec) -> Result<(), Invalid> {
    let PrivacySpec { mode, epsilon, radius, delta, protect, max_releases, allow_payload } =
        &spec.privacy;
    let (is_vector, is_noisy) = (spec.kind == KindName::Vector, *mode == Mode::Noise);
    let vectors = (is_vector, "vector collections");
    let sets = (!is_vector, "set, text and fields collections");
    let text = (spec.kind == KindName::Text, "text collections");
    let fields = (spec.kind == KindName::Fields, "fields collections");
    let noise = (is_noisy, "noise mode");
    let noisy_vectors = (is_noisy && is_vector, "vectors in noise mode");
    let noisy_sets = (is_noisy && !is_vector, "sets, text and fields in noise mode");
    let settings = [
        ("dim", spec.dim.is_some(), vectors),
        ("metric", spec.metric.is_some(), vectors),
        ("buckets", spec.buckets.is_some(), vectors),
        ("threshold", spec.threshold.is_some(), sets),
        ("keep", spec.keep.is_some(), sets),
        ("shingle", spec.shingle.is_some(), text),
        ("keep_text", spec.keep_text.is_some(), text),
        ("fields", spec.fields.is_some(), fields),
        ("typical_size", spec.typical_size.is_some(), noisy_sets),
        ("privacy.epsilon", epsilon.is_some(), noise),
        ("privacy.max_releases", max_releases.is_some(), noise),
        ("privacy.allow_payload", allow_payload.is_some(), noise),
        ("privacy.radius", radius.is_some(), noisy_vectors),
        ("privacy.delta", delta.is_some(), noisy_vectors),
        ("privacy.protect", protect.is_some(), noisy_sets),
    ];
    match settings.into_iter().find(|&(_, is_given, (is_used, _))| is_given && !is_used) {
        Some((field, _, (_, users))) => {
            Err(Invalid::new(field, format!("applies only to {users}; leave it out")))
        }
        None => Ok(()),
    }
}

fn required<T>(field: &str, value: Option<T>, meaning: &str) -> Result<T, Invalid> {
    value.ok_or_else(|| Invalid::new(field, format!("is required: {meaning}")))
}

fn noise(spec: &mut SettingsSpec) -> Result<Noise, Invalid> {
    let privacy = &mut spec.privacy;
    let epsilon = required("privacy.epsilon", privacy.epsilon, "the privacy loss of one record")?;
    let neighbours = if spec.kind == KindName::Vector {
        let meaning = "the distance within which two vectors should be hard to tell apart";
        let radius = required("privacy.radius", privacy.radius, meaning)?;
        let delta = *privacy.delta.get_or_insert(1e-6);
        Neighbours::Vectors {
            radius: Invalid::unless_positive("privacy.radius", radius, 1e9)?,
            delta: Invalid::unless_positive("privacy.delta", delta, 0.1)?,
        }
    } else {
        let protect = *privacy.protect.get_or_insert(1);
        let usual = if spec.kind == KindName::Text { 256 } else { 64 };
        let typical_size = *spec.typical_size.get_or_insert(usual);
        Neighbours::Sets {
            protect: Invalid::unless_in("privacy.protect", protect, 1..=10_000)?,
            typical_size: Invalid::unless_in("typical_size", typical_size, 1..=16_384)?,
        }
    };
    let max_releases = *privacy.max_releases.get_or_insert(1);
    Ok(Noise {
        epsilon: Invalid::unless_in("privacy.epsilon", epsilon, 0.001..=1e6)?,
        neighbours,
        max_releases: Invalid::unless_in("privacy.max_releases", max_releases, 1..=1_000_000)?,
        allow_payload: *privacy.allow_payload.get_or_insert(false),
    })
}

fn vector_kind(spec: &mut SettingsSpec) -> Result<Kind, Invalid> {
    let dim = required("dim", spec.dim, "the number of coordinates in a vector")? as usize;
    spec.buckets.get_or_insert_default();
    Ok(Kind::Vector {
        dim: Invalid::unless_in("dim", dim, 1..=limits::DIM)?,
        metric: *spec.metric.get_or_insert_default(),
    })
}

fn text_source(spec: &mut SettingsSpec) -> Result<Source, Invalid> {
    let shingle = *spec.shingle.get_or_insert_default();
    Invalid::unless_in("shingle.size", shingle.size, 1..=64)?;
    Ok(Source::Text(shingle))
}

fn fields_source(spec: &SettingsSpec) -> Result<Source, Invalid> {
    let names = required("fields", spec.fields.clone(), "the names that a record may have")?;
    let is_distinct = BTreeSet::from_iter(&names).len() == names.len();
    let fits = |name: &String| (1..=256).contains(&name.len());
    if (1..=256).contains(&names.len()) && is_distinct && names.iter().all(fits) {
        return Ok(Source::Fields(names));
    }
    Err(Invalid::new("fields", "must be 1 to 256 distinct names, each of 1 to 256 bytes"))
}

fn set_kind(source: Source, spec: &mut SettingsSpec) -> Result<Kind, Invalid> {
    let is_noisy = spec.privacy.mode == Mode::Noise;
    let keep = *spec.keep.get_or_insert(if is_noisy { Keep::Signature } else { Keep::Exact });
    let keep_content = match source {
        Source::Text(_) => *spec.keep_text.get_or_insert(!is_noisy),
        Source::Set | Source::Fields(_) => keep == Keep::Exact,
    };
    if is_noisy && (keep == Keep::Exact || keep_content) {
        let field = if keep == Keep::Exact { "keep" } else { "keep_text" };
        return Err(Invalid::new(field, "would void epsilon: noise mode keeps only the sketch"));
    }
    let threshold = Invalid::unless_positive("threshold", *spec.threshold.get_or_insert(0.5), 1.0)?;
    Ok(Kind::Set(SetSettings { source, threshold, keep, keep_content }))
}
