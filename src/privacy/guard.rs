//! Checks a record against its collection, and applies the collection's mode to it.

use std::borrow::Cow;
use std::cell::RefCell;

use super::noise_source::NoiseSource;
use super::release::Body;
use super::{
    GaussianMechanism, LedgerKey, Probe, RandomizedResponse, Release, SymbolProbe, VectorProbe,
};
use crate::crypto::Key;
use crate::kernel::minhash::SLOTS;
use crate::model::{
    Content, Id, Invalid, Keep, Kind, Metric, Neighbours, Noise, Payload, Record, SetSettings,
    Settings, Source, limits,
};
use crate::sketch::{ElementHasher, Elements, Rotation, SetSketch};

thread_local!(static NOISE: RefCell<NoiseSource> = RefCell::new(NoiseSource::new()));

/// The noise that a collection adds. The leakage report reads its cost from this same value.
#[derive(Debug, Clone, Copy)]
pub enum Mechanism {
    Gaussian(GaussianMechanism),
    Response(RandomizedResponse),
}

enum Pipeline {
    Vectors { dim: usize, metric: Metric, noise: Option<GaussianMechanism> },
    Sets { settings: SetSettings, hasher: ElementHasher, noise: Option<RandomizedResponse> },
}

pub struct Guard {
    pipeline: Pipeline,
    allows_payload: bool,
    hash_key: Key,
    ledger_key: Key,
}

impl Guard {
    pub fn new(settings: &Settings, hash_key: &Key) -> Result<Self, Invalid> {
        let noise = settings.noise();
        let pipeline = match settings.kind() {
            &Kind::Vector { dim, metric } => {
                let noise = match noise {
                    Some(Noise {
                        epsilon,
                        neighbours: Neighbours::Vectors { radius, delta },
                        ..
                    }) => Some(GaussianMechanism::new(dim, metric, epsilon, delta, radius)?),
                    Some(_) => unreachable!("settings pair vectors with a radius"),
                    None => None,
                };
                Pipeline::Vectors { dim, metric, noise }
            }
            Kind::Set(settings) => {
                let noise = noise.map(|Noise { epsilon, neighbours, .. }| match neighbours {
                    Neighbours::Sets { protect, typical_size } => {
                        RandomizedResponse::new(&settings.source, epsilon, protect, typical_size)
                    }
                    Neighbours::Vectors { .. } => unreachable!("settings give sets no radius"),
                });
                let hasher = ElementHasher::new(&settings.source, hash_key);
                Pipeline::Sets { settings: settings.clone(), hasher, noise }
            }
        };
        Ok(Self {
            pipeline,
            allows_payload: noise.is_none_or(|noise| noise.allow_payload),
            hash_key: hash_key.clone(),
            ledger_key: hash_key.derive("nearveil 1 ledger"),
        })
    }

    pub fn mechanism(&self) -> Option<Mechanism> {
        match self.pipeline {
            Pipeline::Vectors { noise, .. } => noise.map(Mechanism::Gaussian),
            Pipeline::Sets { noise, .. } => noise.map(Mechanism::Response),
        }
    }

    /// The memory that the mode adds to each record, however short.
    pub fn sketch_bytes(&self) -> usize {
        match &self.pipeline {
            Pipeline::Vectors { .. } => 0,
            Pipeline::Sets { noise, .. } => noise.map_or(SLOTS, |noise| noise.bins()),
        }
    }

    /// The secret rotation under which an index keeps vectors of `dim` coordinates.
    pub fn rotation(&self, dim: usize) -> Rotation {
        Rotation::new(dim, &self.hash_key)
    }

    pub fn ledger_key(&self, id: &Id) -> LedgerKey {
        let hash = self.ledger_key.keyed_hash(id.as_str().as_bytes());
        LedgerKey(*hash.first_chunk().expect("a hash has 32 bytes"))
    }

    /// Applies the mode. In noise mode the noise is drawn here, once, and the record is dropped.
    pub fn release(&self, record: Record) -> Result<Release<'static>, Invalid> {
        let Record { id, content, payload } = record;
        self.check_payload(payload.as_ref())?;
        self.check_content(&content)?;
        let body = match (&self.pipeline, content) {
            (Pipeline::Vectors { noise: Some(mechanism), .. }, Content::Vector(values)) => {
                Body::NoisyVector(NOISE.with_borrow_mut(|noise| mechanism.release(&values, noise))?)
            }
            (Pipeline::Vectors { noise: None, .. }, Content::Vector(values)) => {
                Body::Vector(values.into_owned())
            }
            (Pipeline::Vectors { .. }, _) => unreachable!("the content was checked"),
            (Pipeline::Sets { hasher, noise: Some(mechanism), .. }, content) => {
                // Refusing an empty set would tell it from its neighbours.
                let hashes = hasher.prf_hashes(&content);
                if hashes.is_empty() && !matches!(content, Content::Set(_)) {
                    return Err(no_elements(&content));
                }
                Body::NoisySet(NOISE.with_borrow_mut(|noise| mechanism.release(&hashes, noise)))
            }
            (Pipeline::Sets { settings, hasher, noise: None }, content) => {
                let mut sketch = set_sketch(settings, hasher, &content)?;
                sketch.make_distinct();
                Body::Set(sketch, settings.keep_content.then(|| content.into_owned()))
            }
        };
        Ok(Release { id, payload, body })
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
        self.check_content(content)?;
        Ok(match (&self.pipeline, content) {
            (Pipeline::Vectors { .. }, Content::Vector(values)) => {
                self.vector_probe(Cow::Borrowed(values), 1)
            }
            (Pipeline::Vectors { .. }, _) => unreachable!("the content was checked"),
            (Pipeline::Sets { hasher, noise: Some(mechanism), .. }, _) => {
                let hashes = hasher.prf_hashes(content);
                if hashes.is_empty() {
                    return Err(no_elements(content));
                }
                Probe::Symbols(SymbolProbe::new(&mechanism.clean_symbols(&hashes), false))
            }
            (Pipeline::Sets { settings, hasher, noise: None }, _) => {
                Probe::Set(set_sketch(settings, hasher, content)?)
            }
        })
    }

    /// A stored item as a query.
    pub fn probe_stored(&self, release: Release) -> Probe<'static> {
        match release.body {
            Body::Vector(values) => self.vector_probe(values.into(), 0),
            Body::NoisyVector(noisy) => self.vector_probe(noisy.0.into(), 2),
            Body::Set(sketch, _) => Probe::Set(sketch),
            Body::NoisySet(noisy) => Probe::Symbols(SymbolProbe::new(noisy.symbols(), true)),
        }
    }

    /// `noisy_sides` counts which of the query and the stored record carry the collection's noise.
    fn vector_probe<'a>(&self, values: Cow<'a, [f32]>, noisy_sides: i32) -> Probe<'a> {
        let energy = match &self.pipeline {
            Pipeline::Vectors { noise: Some(mechanism), .. } => mechanism.energy(),
            _ => 0.0,
        };
        Probe::Vector(VectorProbe {
            values,
            cosine_gain: (1.0 + energy).sqrt().powi(noisy_sides),
            distance_excess: energy * f64::from(noisy_sides),
        })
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

    fn check_content(&self, content: &Content) -> Result<(), Invalid> {
        let wanted = match (&self.pipeline, content) {
            (&Pipeline::Vectors { dim, metric, .. }, Content::Vector(values)) => {
                return check_vector(values, dim, metric);
            }
            (Pipeline::Vectors { .. }, _) => "vector or vector_b64",
            (Pipeline::Sets { settings, .. }, _) => match (&settings.source, content) {
                (Source::Set, Content::Set(_)) | (Source::Text(_), Content::Text(_)) => {
                    return Ok(());
                }
                (Source::Fields(names), Content::Fields(fields)) => {
                    return check_fields(fields, names);
                }
                (Source::Set, _) => "set",
                (Source::Text(_), _) => "text",
                (Source::Fields(_), _) => "fields",
            },
        };
        Err(Invalid::new(content.field(), format!("this collection takes {wanted} instead")))
    }
}

fn set_sketch(
    settings: &SetSettings,
    hasher: &ElementHasher,
    content: &Content,
) -> Result<SetSketch, Invalid> {
    let mut sketch = hasher.sketch(content).ok_or_else(|| no_elements(content))?;
    if settings.keep == Keep::Signature {
        sketch.elements = Elements::Dropped;
    }
    Ok(sketch)
}

fn no_elements(content: &Content) -> Invalid {
    let needed = if let Content::Set(_) = content { "element" } else { "letter or digit" };
    Invalid::new(content.field(), format!("has nothing to compare: give at least one {needed}"))
}

fn check_vector(values: &[f32], dim: usize, metric: Metric) -> Result<(), Invalid> {
    if values.len() != dim {
        let detail =
            format!("has {} coordinates, and this collection's dim is {dim}", values.len());
        return Err(Invalid::new("vector", detail));
    }
    // As integers, sizes keep their order and NaN is the largest, and the loop vectorises.
    let size = |value: &f32| value.abs().to_bits() as i32;
    let limit = size(&limits::COORDINATE);
    let largest = crate::kernel::vectorized(
        #[inline(always)]
        || values.iter().map(size).fold(0, i32::max),
    );
    if largest > limit {
        let at = values.iter().take_while(|value| size(value) <= limit).count();
        let detail = format!("must be a finite number within {:e} of zero", limits::COORDINATE);
        return Err(Invalid::new("", detail).at("vector", at));
    }
    if largest == 0 && metric == Metric::Cosine {
        return Err(Invalid::new("vector", "is all zeros, so it has no cosine with anything"));
    }
    Ok(())
}

fn check_fields(fields: &[(Cow<str>, Cow<str>)], names: &[String]) -> Result<(), Invalid> {
    for (at, (name, _)) in fields.iter().enumerate() {
        let detail = if !names.iter().any(|declared| declared == name) {
            format!("is not one of this collection's fields: {}", names.join(", "))
        } else if fields[..at].iter().any(|(earlier, _)| earlier == name) {
            "is given twice".into()
        } else {
            continue;
        };
        return Err(Invalid::new(format!("fields.{name:.256}"), detail));
    }
    Ok(())
}
