//! The caller's records, in memory only.
//!
//! Text and fields are tokenised once and then treated as plain sets, under settings that give the
//! very same mechanism. So every attack knows just two kinds of record.

use std::collections::HashMap;

use rand::seq::SliceRandom;

use crate::crypto::Key;
use crate::model::{
    Content, Invalid, Keep, Kind, KindName, Mode, PrivacySpec, Settings, SettingsSpec, limits,
};
use crate::privacy::Guard;
use crate::sketch::ElementHasher;

/// With fewer, an interval is wider than most differences between settings.
pub const FEWEST_ITEMS: usize = 200;
/// The most queries, and the most targets of an attack.
const TRIALS: usize = 1000;
const ELEMENT_BYTES: usize = 16;

#[derive(Clone)]
pub enum Raw {
    Vector(Vec<f32>),
    /// Its elements' hashes in hex, end to end, in an order that is as good as random.
    Set(String),
}

impl Raw {
    pub fn from_hashes(hashes: impl IntoIterator<Item = u64>) -> Self {
        let mut hashes = Vec::from_iter(hashes);
        hashes.sort_unstable();
        hashes.dedup();
        Self::Set(hex::encode(bytemuck::cast_slice::<_, u8>(&hashes)))
    }

    /// Empty for a set.
    pub fn vector(&self) -> &[f32] {
        if let Self::Vector(values) = self { values } else { &[] }
    }

    /// None for a vector.
    pub fn elements(&self) -> impl ExactSizeIterator<Item = &str> {
        let text = if let Self::Set(text) = self { text.as_str() } else { "" };
        (0..text.len() / ELEMENT_BYTES).map(|at| &text[at * ELEMENT_BYTES..][..ELEMENT_BYTES])
    }

    pub fn content(&self) -> Content<'_> {
        match self {
            Self::Vector(values) => Content::Vector(values.into()),
            Self::Set(_) => Content::Set(self.elements().map(Into::into).collect()),
        }
    }

    fn bytes(&self) -> &[u8] {
        match self {
            Self::Vector(values) => bytemuck::cast_slice(values),
            Self::Set(text) => text.as_bytes(),
        }
    }
}

pub struct Sample {
    /// As the caller gave them.
    pub(super) settings: Settings,
    /// The same mechanism, on the server, for vectors or plain sets.
    pub(super) twin: Settings,
    /// No protection, and exact scores.
    pub(super) plain: Settings,
    /// Shuffled: outsiders, and then members.
    records: Vec<Raw>,
    /// As the limit on a sample counts them.
    bytes: usize,
    outsiders: usize,
    /// For each member, a number for its label.
    pub(super) labels: Vec<Option<usize>>,
    /// For each member, the first that is identical to it.
    pub(super) originals: Vec<usize>,
}

impl Sample {
    /// The memory that an audit or a tuning of it may take, with its copies and indexes.
    pub fn working_bytes(&self) -> usize {
        12 * self.bytes
    }

    /// Each item is its content and perhaps a label.
    pub fn new(settings: Settings, items: Vec<(Content, Option<String>)>) -> Result<Self, Invalid> {
        if items.len() < FEWEST_ITEMS {
            let detail = format!(
                "a sample of {} is too small to say anything; give at least {FEWEST_ITEMS} items, and 5,000 for narrow intervals",
                items.len()
            );
            return Err(Invalid::new("items", detail));
        }
        let (twin, key) = (twin(&settings).map_err(|it| it.within("collection"))?, Key::generate());
        let checker = Guard::new(&on_server(&settings).try_into()?, &key)
            .map_err(|it| it.within("collection"))?;
        let too_large = || {
            let detail = format!(
                "take over {} MiB as elements and sketches; give fewer, or lower typical_size",
                limits::SAMPLE_BYTES >> 20
            );
            Invalid::new("items", detail)
        };
        let mut room = limits::SAMPLE_BYTES
            .checked_sub(items.len() * checker.sketch_bytes())
            .ok_or_else(too_large)?;
        let hasher = match settings.kind() {
            Kind::Set(set) => Some(ElementHasher::new(&set.source, &key)),
            Kind::Vector { .. } => None,
        };
        let (mut numbers, mut labelled) = (HashMap::new(), Vec::with_capacity(items.len()));
        for (at, (content, label)) in items.into_iter().enumerate() {
            checker.probe(&content).map_err(|error| error.at("items", at))?;
            let raw = match (content, &hasher) {
                (Content::Vector(values), _) => Raw::Vector(values.into_owned()),
                (content, hasher) => {
                    Raw::from_hashes(hasher.iter().flat_map(|it| it.prf_hashes(&content)))
                }
            };
            room = room.checked_sub(raw.bytes().len()).ok_or_else(too_large)?;
            let next = numbers.len();
            labelled.push((raw, label.map(|label| *numbers.entry(label).or_insert(next))));
        }
        labelled.shuffle(&mut rand::rng());
        let (records, mut labels): (Vec<Raw>, Vec<_>) = labelled.into_iter().unzip();
        let outsiders = (records.len() / 5).min(TRIALS);
        labels.drain(..outsiders);
        let mut first = HashMap::new();
        let members = records[outsiders..].iter().enumerate();
        let originals = members.map(|(at, raw)| *first.entry(raw.bytes()).or_insert(at)).collect();
        Ok(Self {
            bytes: limits::SAMPLE_BYTES - room,
            plain: plain(&twin)?,
            settings,
            twin,
            records,
            outsiders,
            labels,
            originals,
        })
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Never protected: the queries, the non-members, and what an attacker knows of the population.
    pub(super) fn outsiders(&self) -> &[Raw] {
        &self.records[..self.outsiders]
    }

    pub(super) fn members(&self) -> &[Raw] {
        &self.records[self.outsiders..]
    }

    /// The first members.
    pub(super) fn targets(&self) -> &[Raw] {
        &self.members()[..self.members().len().min(TRIALS)]
    }

    /// The outsiders' mean, for vectors.
    pub(super) fn mean(&self) -> Vec<f32> {
        let mut mean = vec![0.0; self.records[0].vector().len()];
        for raw in self.outsiders() {
            mean.iter_mut()
                .zip(raw.vector())
                .for_each(|(mean, it)| *mean += it / self.outsiders as f32);
        }
        mean
    }
}

fn on_server(settings: &Settings) -> SettingsSpec {
    SettingsSpec {
        sketched_by: None,
        sketch_like: None,
        key_custody: None,
        ..settings.spec().clone()
    }
}

pub(super) fn twin(settings: &Settings) -> Result<Settings, Invalid> {
    let mut spec = on_server(settings);
    if let Kind::Set(set) = settings.kind() {
        spec.privacy.protect =
            spec.privacy.protect.map(|protect| set.source.elements_changed(protect));
        spec = SettingsSpec {
            kind: KindName::Set,
            shingle: None,
            fields: None,
            keep_text: None,
            ..spec
        };
    }
    spec.try_into()
}

fn plain(twin: &Settings) -> Result<Settings, Invalid> {
    let spec = twin.spec().clone();
    let keep = spec.keep.and(Some(Keep::Exact));
    SettingsSpec {
        keep,
        typical_size: None,
        key_custody: None,
        privacy: PrivacySpec::bare(Mode::None),
        ..spec
    }
    .try_into()
}
