//! Ids, payloads, queries and releases as nodes send them to each other. They have no other serialized form,
//! and a message is always sealed.

use std::borrow::Cow;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::ByteBuf;

use crate::engine::{self, Collection, Error};
use crate::model::{Content, Filter, Id, Measure, Payload, Query, Subject};
use crate::privacy::{Entry, Release, Sealer, Version};

#[derive(Clone, Serialize, Deserialize)]
pub struct SentId(#[serde(with = "id")] pub Id);

mod id {
    use super::*;

    pub fn serialize<S: Serializer>(id: &Id, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(id.as_str())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Id, D::Error> {
        Id::new(<&str>::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

pub struct SentPayload(pub Payload);

impl Serialize for SentPayload {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.0.as_json())
    }
}

impl<'de> Deserialize<'de> for SentPayload {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&str>::deserialize(deserializer).map(Payload::from_storage).map(Self)
    }
}

#[derive(Serialize, Deserialize)]
pub struct SentQuery<'a>(#[serde(with = "QueryForm")] pub Query<'a>);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Query")]
struct QueryForm<'a> {
    #[serde(with = "SubjectForm")]
    subject: Subject<'a>,
    k: Option<usize>,
    threshold: Option<f64>,
    recall: Option<f64>,
    exact: bool,
    filter: Option<Filter>,
    measure: Option<Measure>,
    with_payload: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Subject")]
enum SubjectForm<'a> {
    Content(#[serde(with = "ContentForm")] Content<'a>),
    Item(#[serde(with = "id")] Id),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Content")]
enum ContentForm<'a> {
    Vector(Cow<'a, [f32]>),
    Set(Vec<Cow<'a, str>>),
    Text(Cow<'a, str>),
    Fields(Vec<(Cow<'a, str>, Cow<'a, str>)>),
    Sketch(#[serde(with = "serde_bytes")] Vec<u8>),
}

impl Collection {
    /// Releases as another node of this collection can open them.
    pub(in crate::engine) fn seal_to_send<'a>(
        &self,
        releases: impl IntoIterator<Item = &'a Release<'a>>,
    ) -> Vec<ByteBuf> {
        let sealer = Sealer::between_nodes(self.manifest.id, &self.manifest.keys);
        let version = Version { first_row: 0, releases: 0, written_at: 0 };
        let seal = |it: &Release| sealer.seal_entry(0, &Entry::Put(it.clone(), version));
        releases.into_iter().map(|release| seal(release).bytes().to_vec().into()).collect()
    }

    pub(in crate::engine) fn open_sent(
        &self,
        sealed: &[ByteBuf],
    ) -> engine::Result<Vec<Release<'static>>> {
        let sealer = Sealer::between_nodes(self.manifest.id, &self.manifest.keys);
        let open = |sealed: &ByteBuf| match sealer.open_row(0, sealed.to_vec()).ok()?.entry() {
            Ok(Entry::Put(release, _)) => Some(release.into_owned()),
            _ => None,
        };
        let releases = sealed.iter().map(open).collect::<Option<_>>();
        releases.ok_or_else(|| Error::Node("an item from another node is unreadable".into()))
    }
}
