//! Writing, reading and deleting items.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::content::{ContentFields, Fields, with_content_fields};
use super::filter::{self, FilterSpec};
use super::list::List;
use super::text::{Text, Token};
use crate::engine::{Duplicate, Page, Written};
use crate::model::{Content, Filter, Id, IfExists, Invalid, Item, Payload, Record};

with_content_fields! {
    /// An item to store, with exactly one of `vector`, `vector_b64`, `set`, `text`, `fields` and
    /// `sketch`.
    pub struct NewItem<'a> {
        /// Up to 512 bytes. A JSON integer is taken as its decimal spelling.
        #[serde(borrow)]
        #[schema(value_type = String)]
        id: Token<'a>,
        /// From `nearveil sketch`, for a collection that is sketched by the client.
        #[schema(value_type = Option<String>)]
        sketch: Option<Text<'a>>,
        /// Any object of up to 1 MiB, to filter on and read back.
        #[schema(value_type = Option<BTreeMap<String, serde_json::Value>>)]
        payload: Option<&'a RawValue>,
    }
}

impl<'a> NewItem<'a> {
    pub fn into_record(mut self) -> Result<Record<'a>, Invalid> {
        let sketch = self.sketch.take();
        let content = self.take_content(sketch).into_content()?;
        let payload = self.payload.map(|json| Payload::new(json.get())).transpose();
        Ok(Record {
            id: Id::new(&self.id.0).map_err(|error| error.within("id"))?,
            content: content.ok_or_else(|| {
                Invalid::new("", "give one of vector, vector_b64, set, text, fields and sketch")
            })?,
            payload: payload.map_err(|error| error.within("payload"))?,
        })
    }
}

/// A batch of items to store.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"items": [{"id": "a", "vector": [0.1, 0.9], "payload": {"year": 2024}}]})))]
pub struct UpsertRequest<'a> {
    /// Up to 10,000. They apply in order, and all or none are stored.
    #[serde(borrow)]
    #[schema(value_type = Vec<NewItem>)]
    items: List<NewItem<'a>>,
    /// Default `replace`.
    if_exists: Option<IfExists>,
    /// Store an item only if no other, stored or earlier in the batch, scores this or better.
    pub unless_similar: Option<f64>,
}

impl<'a> UpsertRequest<'a> {
    pub fn into_records(self) -> Result<(Vec<Record<'a>>, IfExists), Invalid> {
        Ok((self.items.each("items", NewItem::into_record)?, self.if_exists.unwrap_or_default()))
    }
}

/// How many items a write stored, and how many it passed over.
#[derive(Serialize, ToSchema)]
pub struct UpsertReply {
    inserted: usize,
    replaced: usize,
    skipped: usize,
    /// With `unless_similar`: the items that were turned away.
    #[serde(skip_serializing_if = "Option::is_none")]
    duplicates: Option<Vec<DuplicateReply>>,
}

/// An item that was not stored, and the one that it is like.
#[derive(Serialize, ToSchema)]
#[schema(as = Duplicate)]
struct DuplicateReply {
    id: String,
    duplicate_of: String,
    score: f32,
}

impl From<Written> for UpsertReply {
    fn from(Written { inserted, replaced, skipped, .. }: Written) -> Self {
        Self { inserted, replaced, skipped, duplicates: None }
    }
}

impl From<(Written, Vec<Duplicate>)> for UpsertReply {
    fn from((written, duplicates): (Written, Vec<Duplicate>)) -> Self {
        let reply = |Duplicate { id, duplicate_of, score }| DuplicateReply {
            id: id.as_str().into(),
            duplicate_of: duplicate_of.as_str().into(),
            score,
        };
        Self { duplicates: Some(duplicates.into_iter().map(reply).collect()), ..written.into() }
    }
}

fn ids(tokens: List<Token>) -> Result<Vec<Id>, Invalid> {
    tokens.each("ids", |token| Id::new(&token.0))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"ids": ["a", "b"]})))]
pub struct GetRequest<'a> {
    #[serde(borrow)]
    #[schema(value_type = Vec<String>)]
    ids: List<Token<'a>>,
}

impl GetRequest<'_> {
    pub fn into_ids(self) -> Result<Vec<Id>, Invalid> {
        ids(self.ids)
    }
}

/// Exactly one of `ids` and `filter`.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"ids": ["a", "b"]})))]
pub struct DeleteRequest<'a> {
    #[serde(borrow)]
    #[schema(value_type = Option<Vec<String>>)]
    ids: Option<List<Token<'a>>>,
    #[schema(value_type = Option<FilterSpec>)]
    filter: Option<&'a RawValue>,
}

pub enum Deletion {
    Ids(Vec<Id>),
    Matching(Filter),
}

impl DeleteRequest<'_> {
    pub fn into_deletion(self) -> Result<Deletion, Invalid> {
        match (self.ids, filter::convert(self.filter)?) {
            (Some(tokens), None) => ids(tokens).map(Deletion::Ids),
            (None, Some(filter)) => Ok(Deletion::Matching(filter)),
            _ => Err(Invalid::new("ids", "give exactly one of ids and filter")),
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct DeleteReply {
    pub deleted: usize,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"limit": 100})))]
pub struct ScrollRequest<'a> {
    /// The most items in the page. Default 100. A page of large items may have fewer.
    #[schema(value_type = Option<u32>, minimum = 1, maximum = 10000)]
    limit: Option<f64>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
    #[serde(borrow)]
    #[schema(value_type = Option<FilterSpec>)]
    filter: Option<&'a RawValue>,
}

impl ScrollRequest<'_> {
    /// The cursor, the limit and the filter.
    pub fn into_parts(self) -> Result<(u64, usize, Option<Filter>), Invalid> {
        let cursor = self.cursor.map_or(Ok(0), |cursor| cursor.parse());
        Ok((
            cursor.map_err(|_| {
                Invalid::new("cursor", "must be a next_cursor from an earlier page")
            })?,
            self.limit.map_or(100, super::count),
            filter::convert(self.filter)?,
        ))
    }
}

/// A stored item. It has content only where the collection keeps it.
#[derive(Serialize, ToSchema)]
#[schema(as = Item)]
pub struct ItemReply<'a> {
    id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<f32>>)]
    vector: Option<&'a [f32]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<String>>)]
    set: Option<&'a [Cow<'a, str>]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<BTreeMap<String, String>>)]
    fields: Option<BTreeMap<&'a str, &'a str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<BTreeMap<String, serde_json::Value>>)]
    payload: Option<&'a RawValue>,
}

pub fn raw_payload(payload: &Payload) -> &RawValue {
    serde_json::from_str(payload.as_json()).expect("a payload is JSON")
}

impl<'a> From<&'a Item> for ItemReply<'a> {
    fn from(item: &'a Item) -> Self {
        let (id, payload) = (item.id.as_str(), item.payload.as_ref().map(raw_payload));
        let bare = Self { id, payload, vector: None, set: None, text: None, fields: None };
        match &item.content {
            Some(Content::Vector(values)) => Self { vector: Some(values), ..bare },
            Some(Content::Set(elements)) => Self { set: Some(elements), ..bare },
            Some(Content::Text(text)) => Self { text: Some(text), ..bare },
            Some(Content::Fields(fields)) => {
                Self { fields: Some(fields.iter().map(|(a, b)| (&**a, &**b)).collect()), ..bare }
            }
            Some(Content::Sketch(_)) | None => bare,
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct ItemList<'a> {
    items: Vec<ItemReply<'a>>,
}

impl<'a> From<&'a [Item]> for ItemList<'a> {
    fn from(items: &'a [Item]) -> Self {
        Self { items: items.iter().map(ItemReply::from).collect() }
    }
}

#[derive(Serialize, ToSchema)]
pub struct ScrollReply<'a> {
    items: Vec<ItemReply<'a>>,
    /// Null at the end.
    #[schema(required)]
    next_cursor: Option<String>,
}

impl<'a> From<&'a Page> for ScrollReply<'a> {
    fn from(page: &'a Page) -> Self {
        let next_cursor = page.next_cursor.map(|cursor| cursor.to_string());
        Self { items: page.items.iter().map(ItemReply::from).collect(), next_cursor }
    }
}

#[derive(Serialize, ToSchema)]
pub struct DropReply {
    /// How many items it held. Null if it was locked or damaged, or a shard was missing.
    #[schema(required)]
    pub deleted: Option<usize>,
}
