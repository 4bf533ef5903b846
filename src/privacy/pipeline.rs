//! From content to what a mode keeps of it. The server's guard and a client both run this.

use std::borrow::Cow;

use super::noise_source::NoiseSource;
use super::vectors::VectorPipeline;
use super::{SymbolMechanism, SymbolSketch};
use crate::crypto::Key;
use crate::model::{Content, Invalid, Keep, Kind, SetSettings, Settings, Source};
use crate::sketch::{ElementHasher, Elements, SetSketch};

/// What a sketch is for. Only a record's gets randomness.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Record,
    Query,
}

pub enum Sketched<'a> {
    Vector(Cow<'a, [f32]>),
    Set(SetSketch),
    Symbols(SymbolSketch),
}

pub enum Pipeline {
    Vectors(VectorPipeline),
    Sets { settings: SetSettings, hasher: ElementHasher, lossy: Option<SymbolMechanism> },
}

impl Pipeline {
    pub fn new(settings: &Settings, key: &Key) -> Result<Self, Invalid> {
        Ok(match settings.kind() {
            &Kind::Vector { dim, metric } => {
                Self::Vectors(VectorPipeline::new(dim, metric, settings, key)?)
            }
            Kind::Set(set) => {
                let hasher = if settings.is_sketched_by_client() {
                    ElementHasher::for_client
                } else {
                    ElementHasher::new
                };
                let lossy = SymbolMechanism::new(&set.source, settings.privacy())?;
                Self::Sets { settings: set.clone(), hasher: hasher(&set.source, key), lossy }
            }
        })
    }

    pub fn sketch<'a>(&self, content: &'a Content, role: Role) -> Result<Sketched<'a>, Invalid> {
        match role {
            Role::Record => NoiseSource::with(|noise| self.sketch_with(content, Some(noise))),
            Role::Query => self.sketch_with(content, None),
        }
    }

    fn sketch_with<'a>(
        &self,
        content: &'a Content,
        noise: Option<&mut NoiseSource>,
    ) -> Result<Sketched<'a>, Invalid> {
        let (settings, hasher, lossy) = match (self, content) {
            (Self::Vectors(pipeline), Content::Vector(values)) => {
                return pipeline.sketch(values, noise).map(Sketched::Vector);
            }
            (Self::Vectors(_), _) => return Err(other_content(content, "vector or vector_b64")),
            (Self::Sets { settings, hasher, lossy }, _) => (settings, hasher, lossy),
        };
        check_source(&settings.source, content)?;
        let Some(mechanism) = lossy else {
            let mut sketch = hasher.sketch(content).ok_or_else(|| no_elements(content))?;
            if settings.keep == Keep::Signature {
                sketch.elements = Elements::Dropped;
            }
            return Ok(Sketched::Set(sketch));
        };
        // Under an epsilon, refusing an empty set would tell it from its neighbours.
        let may_be_empty = noise.is_some()
            && settings.source == Source::Set
            && !matches!(mechanism, SymbolMechanism::Masked(_));
        let hashes = hasher.prf_hashes(content);
        if hashes.is_empty() && !may_be_empty {
            return Err(no_elements(content));
        }
        Ok(Sketched::Symbols(mechanism.sketch(&hashes, noise)))
    }
}

fn other_content(content: &Content, wanted: &str) -> Invalid {
    Invalid::new(content.field(), format!("this collection takes {wanted} instead"))
}

fn check_source(source: &Source, content: &Content) -> Result<(), Invalid> {
    match (source, content) {
        (Source::Set, Content::Set(_)) | (Source::Text(_), Content::Text(_)) => Ok(()),
        (Source::Fields(names), Content::Fields(fields)) => check_fields(fields, names),
        (Source::Set, _) => Err(other_content(content, "set")),
        (Source::Text(_), _) => Err(other_content(content, "text")),
        (Source::Fields(_), _) => Err(other_content(content, "fields")),
    }
}

fn no_elements(content: &Content) -> Invalid {
    let needed = if let Content::Set(_) = content { "element" } else { "letter or digit" };
    Invalid::new(content.field(), format!("has nothing to compare: give at least one {needed}"))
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
