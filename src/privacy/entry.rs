//! The entries of a collection's log, and their bytes in format 1.

use std::borrow::Cow;

use bytemuck::{cast_slice, pod_collect_to_vec};
use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;

use super::release::Body;
use super::{Fingerprint, HiddenVector, LedgerKey, Release, SymbolSketch};
use crate::kernel::minhash::Signature;
use crate::model::{Content, Id, Payload};
use crate::sketch::{Elements, SetSketch};

#[cfg(target_endian = "big")]
compile_error!("stored numbers are little-endian, and are copied as they lie in memory");

#[expect(clippy::large_enum_variant, reason = "nearly every entry is the large one")]
pub enum Entry<'a> {
    /// Stores an item, replacing any with its id.
    Put(Release<'a>, Version),
    Delete {
        id: Id,
        written_at: u64,
    },
    /// What is left of a noisy item that was purged or turned away: its place in the ledger.
    /// Outside noise mode, the ledger counts an item's homomorphic comparisons.
    Spent {
        key: LedgerKey,
        releases: u32,
    },
    /// Written with the first client sketch. All later ones must have the same.
    Fingerprint(Fingerprint),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Version {
    /// The row that first stored this item. Replacing keeps it, so scrolling can go by it.
    pub first_row: u64,
    /// The id's releases so far, this one included. 0 outside noise mode.
    pub releases: u32,
    /// Seconds since 1970, from which the deadline for erasing what this replaced is counted.
    pub written_at: u64,
}

// Postcard writes variants and fields by position: never reorder them, and add only at the end.
#[derive(Serialize, Deserialize)]
enum StoredEntry<'a> {
    Put { version: Version, id: &'a str, payload: Option<&'a str>, body: StoredBody<'a> },
    Delete { id: &'a str, written_at: u64 },
    Spent { key: [u8; 16], releases: u32 },
    Fingerprint([[u8; 8]; 2]),
}

#[derive(Serialize, Deserialize)]
enum StoredBody<'a> {
    Vector(#[serde(borrow)] &'a Bytes),
    Set {
        signature: &'a Bytes,
        elements: StoredElements<'a>,
        content: StoredContent<'a>,
    },
    HiddenVector(&'a Bytes),
    /// Symbols packed from the low bits up, so every row of a collection has one length.
    Symbols {
        bits_per_symbol: u8,
        packed: Cow<'a, Bytes>,
    },
}

#[derive(Serialize, Deserialize)]
enum StoredElements<'a> {
    Dropped,
    Narrow(#[serde(borrow)] &'a Bytes),
    Wide(&'a Bytes),
}

#[derive(Serialize, Deserialize)]
enum StoredContent<'a> {
    Dropped,
    Set(#[serde(borrow)] Vec<&'a str>),
    Text(&'a str),
    Fields(Vec<(&'a str, &'a str)>),
}

impl<'a> Entry<'a> {
    /// `spare` is room to leave after the bytes.
    pub(super) fn encode(&self, spare: usize) -> Vec<u8> {
        let stored = match self {
            Self::Put(Release { id, payload, body }, version) => StoredEntry::Put {
                version: *version,
                id: id.as_str(),
                payload: payload.as_ref().map(Payload::as_json),
                body: body.stored(),
            },
            Self::Delete { id, written_at } => {
                StoredEntry::Delete { id: id.as_str(), written_at: *written_at }
            }
            Self::Fingerprint(fingerprint) => StoredEntry::Fingerprint(fingerprint.0),
            &Self::Spent { key, releases } => StoredEntry::Spent { key: key.0, releases },
        };
        let size = postcard::serialize_with_flavor(&stored, postcard::ser_flavors::Size::default());
        let bytes = Vec::with_capacity(size.unwrap_or(0) + spare);
        postcard::to_extend(&stored, bytes).expect("a vector takes any entry")
    }

    pub(super) fn decode(bytes: &'a [u8]) -> Option<Self> {
        Some(match postcard::from_bytes(bytes).ok()? {
            StoredEntry::Put { version, id, payload, body } => {
                let (id, payload) = (Id::new(id).ok()?, payload.map(Payload::from_storage));
                Self::Put(Release { id, payload, body: body.restored()? }, version)
            }
            StoredEntry::Delete { id, written_at } => {
                Self::Delete { id: Id::new(id).ok()?, written_at }
            }
            StoredEntry::Fingerprint(bytes) => Self::Fingerprint(Fingerprint(bytes)),
            StoredEntry::Spent { key, releases } => Self::Spent { key: LedgerKey(key), releases },
        })
    }
}

impl Body<'_> {
    fn stored(&self) -> StoredBody<'_> {
        match self {
            Self::Vector(values) => StoredBody::Vector(Bytes::new(cast_slice(values))),
            Self::Set(SetSketch { signature, elements }, content) => StoredBody::Set {
                signature: Bytes::new(&signature.0),
                elements: match elements {
                    Elements::Dropped => StoredElements::Dropped,
                    Elements::Narrow(hashes) => {
                        StoredElements::Narrow(Bytes::new(cast_slice(hashes)))
                    }
                    Elements::Wide(hashes) => StoredElements::Wide(Bytes::new(cast_slice(hashes))),
                },
                content: match content {
                    Some(Content::Set(set)) => {
                        StoredContent::Set(set.iter().map(|e| &**e).collect())
                    }
                    Some(Content::Text(text)) => StoredContent::Text(text),
                    Some(Content::Fields(fields)) => {
                        StoredContent::Fields(fields.iter().map(|(a, b)| (&**a, &**b)).collect())
                    }
                    Some(Content::Vector(_) | Content::Sketch(_)) | None => StoredContent::Dropped,
                },
            },
            Self::HiddenVector(noisy) => StoredBody::HiddenVector(Bytes::new(cast_slice(&noisy.0))),
            Self::Symbols(sketch) => StoredBody::Symbols {
                bits_per_symbol: sketch.bits_per_symbol,
                packed: Cow::Owned(sketch.packed().into()),
            },
        }
    }
}

impl<'a> StoredBody<'a> {
    fn restored(self) -> Option<Body<'a>> {
        Some(match self {
            Self::Vector(bytes) => Body::Vector(pod_collect_to_vec::<u8, _>(bytes)),
            Self::Set { signature, elements, content } => {
                let signature = Signature(signature[..].try_into().ok()?);
                let elements = match elements {
                    StoredElements::Dropped => Elements::Dropped,
                    StoredElements::Narrow(bytes) => {
                        Elements::Narrow(pod_collect_to_vec::<u8, _>(bytes))
                    }
                    StoredElements::Wide(bytes) => {
                        Elements::Wide(pod_collect_to_vec::<u8, _>(bytes))
                    }
                };
                let content = match content {
                    StoredContent::Dropped => None,
                    StoredContent::Set(set) => {
                        Some(Content::Set(set.into_iter().map(Cow::from).collect()))
                    }
                    StoredContent::Text(text) => Some(Content::Text(text.into())),
                    StoredContent::Fields(fields) => Some(Content::Fields(
                        fields.into_iter().map(|(a, b)| (a.into(), b.into())).collect(),
                    )),
                };
                Body::Set(SetSketch { signature, elements }, content)
            }
            Self::HiddenVector(bytes) => {
                Body::HiddenVector(HiddenVector(pod_collect_to_vec::<u8, _>(bytes)))
            }
            Self::Symbols { bits_per_symbol, packed } => {
                Body::Symbols(SymbolSketch::unpacked(&packed, bits_per_symbol)?)
            }
        })
    }
}
