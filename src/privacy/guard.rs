//! Checks a record against its collection, and applies the collection's mode to it.

use super::client::SketchReader;
use super::ledger::IdHasher;
use super::pipeline::{Pipeline, Role, Sketched};
use super::release::Body;
use super::{
    Entry, Fingerprint, GaussianMechanism, HiddenVector, LedgerKey, Probe, Release, Sketch,
    SymbolMechanism,
};
use crate::crypto::Key;
use crate::kernel::minhash::SLOTS;
use crate::model::{
    Content, Id, Invalid, Keep, Payload, Record, SetSettings, Settings, ShingleUnit, Source, limits,
};
use crate::sketch::{Elements, Rotation};

/// The randomness that a collection adds. The leakage report reads its cost from this same value.
#[derive(Debug, Clone, Copy)]
pub enum Mechanism {
    Gaussian(GaussianMechanism),
    Symbols(SymbolMechanism),
}

/// Who sketches some content, and for what.
#[derive(Clone, Copy)]
pub enum Provenance {
    Server,
    Client(Fingerprint),
    OtherSettings,
}

pub struct Guard {
    pipeline: Pipeline,
    /// Where the client has run the pipeline, under its own key.
    reader: Option<SketchReader>,
    allows_payload: bool,
    hash_key: Key,
    ids: IdHasher,
}

impl Guard {
    pub fn new(settings: &Settings, hash_key: &Key) -> Result<Self, Invalid> {
        Ok(Self {
            pipeline: Pipeline::new(settings, hash_key)?,
            reader: settings.is_sketched_by_client().then(|| SketchReader::new(settings)),
            allows_payload: settings.noise().is_none_or(|noise| noise.allow_payload),
            hash_key: hash_key.clone(),
            ids: IdHasher::new(hash_key),
        })
    }

    pub fn mechanism(&self) -> Option<Mechanism> {
        match &self.pipeline {
            Pipeline::Vectors(pipeline) => pipeline.noise().map(Mechanism::Gaussian),
            Pipeline::Sets { lossy, .. } => lossy.map(Mechanism::Symbols),
        }
    }

    /// The memory that the mode adds to each record, however short.
    pub fn sketch_bytes(&self) -> usize {
        match &self.pipeline {
            Pipeline::Vectors(_) => 0,
            Pipeline::Sets { lossy, .. } => lossy.map_or(SLOTS, |it| it.bins() * size_of::<u16>()),
        }
    }

    /// A good size for the batches of a bulk load, within the limit on their sketches.
    pub fn items_a_write(&self) -> usize {
        (limits::SKETCH_BYTES_PER_WRITE / 8 / self.sketch_bytes().max(1)).min(2000)
    }

    /// Whether vectors are stored under a secret rotation.
    pub fn rotates_vectors(&self) -> bool {
        matches!(&self.pipeline, Pipeline::Vectors(pipeline) if pipeline.rotates())
    }

    /// The rotation under which an index keeps vectors of `dim` coordinates.
    pub fn rotation(&self, dim: usize) -> Rotation {
        Rotation::new(dim, &self.hash_key)
    }

    /// Refuses raw content in a collection that takes sketches.
    pub fn provenance(&self, content: &Content) -> Result<Provenance, Invalid> {
        let Some(reader) = &self.reader else { return Ok(Provenance::Server) };
        Ok(reader.fingerprint(content)?.map_or(Provenance::OtherSettings, Provenance::Client))
    }

    pub fn ledger_key(&self, id: &Id) -> LedgerKey {
        self.ids.key(id)
    }

    /// What an entry tells the ledger.
    pub fn ledger_count(&self, entry: &Entry) -> Option<(LedgerKey, u32)> {
        match entry {
            Entry::Put(release, version) if version.releases > 0 => {
                Some((self.ledger_key(release.id()), version.releases))
            }
            &Entry::Spent { key, releases } => Some((key, releases)),
            Entry::Put(..) | Entry::Delete { .. } | Entry::Fingerprint(_) => None,
        }
    }

    /// Applies the mode. In noise mode the noise is drawn here, once, and the record is dropped.
    pub fn release(&self, record: Record) -> Result<Release<'static>, Invalid> {
        let Record { id, content, payload } = record;
        self.check_payload(payload.as_ref())?;
        let body = match (self.sketch(&content, Role::Record)?, &self.pipeline) {
            (Sketched::Vector(values), Pipeline::Vectors(pipeline)) => {
                let values = pipeline.to_store(values.into_owned());
                if pipeline.keeps_records() {
                    Body::Vector(values)
                } else {
                    Body::HiddenVector(HiddenVector(values))
                }
            }
            (Sketched::Set(mut sketch), Pipeline::Sets { settings, .. }) => {
                sketch.make_distinct();
                Body::Set(sketch, settings.keep_content.then(|| content.into_owned()))
            }
            (Sketched::Symbols(sketch), _) => Body::Symbols(sketch),
            _ => mismatch(),
        };
        Ok(Release { id, payload, body })
    }

    /// Whether a release that was read from outside has the shape of those that this guard makes.
    pub fn admits(&self, Release { payload, body, .. }: &Release) -> bool {
        let has_shape = match (body, &self.pipeline) {
            (Body::Vector(values), Pipeline::Vectors(it)) => {
                it.keeps_records() && it.could_store(values)
            }
            (Body::HiddenVector(hidden), Pipeline::Vectors(it)) => {
                !it.keeps_records() && it.could_store(&hidden.0)
            }
            (Body::Set(sketch, _), Pipeline::Sets { settings, lossy: None, .. }) => {
                match (&sketch.elements, settings.keep, settings.source == Source::Set) {
                    (Elements::Dropped, Keep::Signature, _) => true,
                    (Elements::Wide(it), Keep::Exact, true) => {
                        !it.is_empty() && it.is_sorted_by(u64::lt)
                    }
                    // To the kernels, 0 is an empty place.
                    (Elements::Narrow(it), Keep::Exact, false) => {
                        !it.is_empty() && !it.contains(&0) && sketch.is_distinct()
                    }
                    _ => false,
                }
            }
            (Body::Symbols(sketch), Pipeline::Sets { lossy: Some(it), .. }) => {
                (sketch.symbols().len(), sketch.bits_per_symbol.into())
                    == (it.bins(), it.bits_per_symbol())
            }
            _ => false,
        };
        has_shape
            && payload
                .as_ref()
                .is_none_or(|it| self.allows_payload && Payload::new(it.as_json()).is_ok())
    }

    /// The most memory that sketching and storing `content` takes at once.
    pub fn working_bytes(&self, content: &Content) -> usize {
        let copies = match &self.pipeline {
            Pipeline::Sets { settings: SetSettings { source: Source::Set, .. }, .. } => 3,
            Pipeline::Vectors(_) => 4,
            // A unit may be one or two bytes long, and the lossy modes list the units.
            Pipeline::Sets { settings, lossy, .. } => {
                let is_by_word =
                    matches!(settings.source, Source::Text(it) if it.unit == ShingleUnit::Word);
                (if lossy.is_some() { 36 } else { 20 }) / if is_by_word { 2 } else { 1 }
            }
        };
        copies * content.size_bytes() + 3 * self.sketch_bytes()
    }

    /// The same release with another payload. It draws no noise, so it spends nothing.
    pub fn with_payload<'a>(
        &self,
        release: Release<'a>,
        payload: Payload,
    ) -> Result<Release<'a>, Invalid> {
        self.check_payload(Some(&payload))?;
        Ok(Release { payload: Some(payload), ..release })
    }

    /// A query is never noised, and costs no budget.
    pub fn probe<'a>(&self, content: &'a Content) -> Result<Probe<'a>, Invalid> {
        Ok(self.probe_with(self.sketch(content, Role::Query)?, false))
    }

    /// The elements that a set, a text or fields stand for, as text. They owe nothing to the key.
    pub fn for_each_element(&self, content: &Content, visit: impl FnMut(&str)) {
        if let Pipeline::Sets { hasher, .. } = &self.pipeline {
            hasher.for_each_element(content, visit);
        }
    }

    /// A stored item as a query.
    pub fn probe_stored(&self, release: Release) -> Probe<'static> {
        let sketched = match release.body {
            Body::Vector(values) | Body::HiddenVector(HiddenVector(values)) => {
                Sketched::Vector(values.into())
            }
            Body::Set(sketch, _) => Sketched::Set(sketch),
            Body::Symbols(sketch) => Sketched::Symbols(sketch),
        };
        self.probe_with(sketched, true)
    }

    /// The same, for a sketch that is only lent.
    pub fn probe_sketch<'a>(&self, sketch: Sketch<'a>) -> Probe<'a> {
        let sketched = match sketch {
            Sketch::Vector(values) => Sketched::Vector(values.into()),
            Sketch::Set(sketch) => Sketched::Set(sketch.clone()),
            Sketch::Symbols(sketch) => Sketched::Symbols(sketch.clone()),
        };
        self.probe_with(sketched, true)
    }

    fn sketch<'a>(&self, content: &'a Content, role: Role) -> Result<Sketched<'a>, Invalid> {
        match &self.reader {
            Some(reader) => reader.read(&self.pipeline, content, role),
            None => self.pipeline.sketch(content, role),
        }
    }

    fn probe_with<'a>(&self, sketched: Sketched<'a>, is_stored: bool) -> Probe<'a> {
        match (sketched, &self.pipeline) {
            (Sketched::Vector(values), Pipeline::Vectors(pipeline)) => {
                Probe::Vector(pipeline.probe(values, is_stored))
            }
            (Sketched::Set(sketch), _) => Probe::Set(sketch),
            (Sketched::Symbols(sketch), Pipeline::Sets { lossy: Some(mechanism), .. }) => {
                Probe::Symbols(mechanism.probe(&sketch, is_stored))
            }
            _ => mismatch(),
        }
    }

    fn check_payload(&self, payload: Option<&Payload>) -> Result<(), Invalid> {
        if payload.is_some() && !self.allows_payload {
            return Err(Invalid::new(
                "payload",
                "gets no noise, so it could hold what the noise hides; leave it out, or create \
                 the collection with privacy.allow_payload",
            ));
        }
        Ok(())
    }
}

fn mismatch() -> ! {
    unreachable!("a sketch is of the pipeline that made or read it")
}
