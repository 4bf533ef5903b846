//! Sketches made on the client, and their format. `docs/client-sketches.md` specifies it.

use bytemuck::{cast_slice, pod_collect_to_vec};

use super::SymbolSketch;
use super::pipeline::{Pipeline, Role, Sketched};
use crate::crypto::Key;
use crate::kernel::minhash::Signature;
use crate::model::{Content, Invalid, Mode, Settings};
use crate::sketch::{Elements, SetSketch};

const VERSION: u8 = 1;
/// The byte after the version. Outside the lossy modes a record and a query are sketched alike.
const FOR_EITHER: u8 = 0;
const FOR_RECORD: u8 = 1;
const FOR_QUERY: u8 = 2;

/// Sketches compare only if this is equal: a hash of the settings, and a check of the secret.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Fingerprint(pub(super) [[u8; 8]; 2]);

fn first_eight(hash: [u8; 32]) -> [u8; 8] {
    *hash.first_chunk().expect("a hash has 32 bytes")
}

fn settings_hash(settings: &Settings) -> [u8; 8] {
    first_eight(blake3::hash(settings.sketch_description().as_bytes()).into())
}

fn role_byte(is_lossy: bool, role: Role) -> u8 {
    match role {
        _ if !is_lossy => FOR_EITHER,
        Role::Record => FOR_RECORD,
        Role::Query => FOR_QUERY,
    }
}

/// Applies a collection's mode on the client, under a secret that the server never gets.
///
/// ```
/// use nearveil::crypto::Key;
/// use nearveil::model::Content;
/// use nearveil::privacy::ClientSketcher;
///
/// let settings = r#"{"kind": "text", "sketched_by": "client", "privacy": {"mode": "encrypted"}}"#;
/// let sketcher = ClientSketcher::new(&serde_json::from_str(settings)?, &Key::generate())?;
/// let sketch = sketcher.record(&Content::Text("Seen on Tuesday with a cough".into()))?;
/// assert_eq!(sketch.len(), 146);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct ClientSketcher {
    pipeline: Pipeline,
    mode: Mode,
    fingerprint: Fingerprint,
}

impl ClientSketcher {
    pub fn new(settings: &Settings, secret: &Key) -> Result<Self, Invalid> {
        if !settings.is_sketched_by_client() {
            let detail = "is not \"client\", so this collection takes no sketches";
            return Err(Invalid::new("sketched_by", detail));
        }
        // Each setting has its own key, so that sketches made for one tell nothing of another's.
        let description = settings.sketch_description();
        let key = secret.derive("nearveil 1 client sketch").keyed_key(description.as_bytes());
        let check = first_eight(*key.derive("nearveil 1 fingerprint").expose());
        Ok(Self {
            pipeline: Pipeline::new(settings, &key)?,
            mode: settings.mode(),
            fingerprint: Fingerprint([settings_hash(settings), check]),
        })
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// The bytes of an item's `sketch`. In noise mode every call is a release: save the result,
    /// and send those same bytes again if a request must be retried.
    pub fn record(&self, content: &Content) -> Result<Vec<u8>, Invalid> {
        self.sketch(content, Role::Record)
    }

    /// The bytes of a query's `sketch`, which gets no noise.
    pub fn query(&self, content: &Content) -> Result<Vec<u8>, Invalid> {
        self.sketch(content, Role::Query)
    }

    fn sketch(&self, content: &Content, role: Role) -> Result<Vec<u8>, Invalid> {
        let start = [VERSION, role_byte(self.mode.is_lossy(), role)];
        let with = |body: &[u8]| [&start, self.fingerprint.0.as_flattened(), body].concat();
        Ok(match self.pipeline.sketch(content, role)? {
            Sketched::Vector(values) => with(cast_slice(&values)),
            Sketched::Set(sketch) => with(&sketch.signature.0),
            Sketched::Symbols(sketch) => with(&sketch.packed()),
        })
    }
}

/// Whether `content` is a client sketch with the protection that a stored record needs.
pub fn is_record_sketch(content: &Content) -> bool {
    parts(content).is_ok_and(|(role, ..)| role != FOR_QUERY)
}

/// Reads client sketches on the server.
pub(super) struct SketchReader {
    settings_hash: [u8; 8],
    is_lossy: bool,
}

fn malformed() -> Invalid {
    Invalid::new("sketch", "is not a whole sketch of format 1; `nearveil sketch` makes them")
}

/// The role byte, the fingerprint and the body.
fn parts<'a>(content: &'a Content) -> Result<(u8, Fingerprint, &'a [u8]), Invalid> {
    let Content::Sketch(bytes) = content else {
        let detail = "this collection is sketched by the client, and takes only sketch; `nearveil \
                      sketch` makes one. The server has seen what you sent, and kept none of it";
        return Err(Invalid::new(content.field(), detail));
    };
    match bytes.split_first_chunk::<18>() {
        Some((&[VERSION, role, ref fingerprint @ ..], body)) => {
            Ok((role, Fingerprint(bytemuck::cast(*fingerprint)), body))
        }
        _ => Err(malformed()),
    }
}

impl SketchReader {
    pub fn new(settings: &Settings) -> Self {
        Self { settings_hash: settings_hash(settings), is_lossy: settings.mode().is_lossy() }
    }

    /// The sketch's fingerprint, or `None` if it was made for other settings.
    pub fn fingerprint(&self, content: &Content) -> Result<Option<Fingerprint>, Invalid> {
        Ok(Some(parts(content)?.1).filter(|it| it.0[0] == self.settings_hash))
    }

    pub fn read(
        &self,
        pipeline: &Pipeline,
        content: &Content,
        role: Role,
    ) -> Result<Sketched<'static>, Invalid> {
        let (made_for, _, body) = parts(content)?;
        if made_for != role_byte(self.is_lossy, role) {
            let detail = match role {
                Role::Record => "was made for a query, so it lacks the mode's protection",
                Role::Query => "was made for an item; `nearveil sketch --queries` makes a query's",
            };
            return Err(Invalid::new("sketch", detail));
        }
        match pipeline {
            Pipeline::Vectors(pipeline) if body.len() == 4 * pipeline.sketch_dim() => {
                let values: Vec<f32> = pod_collect_to_vec(body);
                pipeline.check_sketch(&values)?;
                Some(Sketched::Vector(values.into()))
            }
            Pipeline::Sets { lossy: None, .. } => body.try_into().ok().map(|slots| {
                Sketched::Set(SetSketch {
                    signature: Signature(slots),
                    elements: Elements::Dropped,
                })
            }),
            Pipeline::Sets { lossy: Some(it), .. }
                if 8 * body.len() == it.bins() * it.bits_per_symbol() =>
            {
                SymbolSketch::unpacked(body, it.bits_per_symbol() as u8).map(Sketched::Symbols)
            }
            _ => None,
        }
        .ok_or_else(malformed)
    }
}
