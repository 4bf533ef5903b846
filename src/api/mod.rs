//! The wire types, and their conversion to and from the model.
//!
//! Requests borrow from the body where they can. Objects are flat, with optional fields and string
//! enums, because SDK generators choke on untagged unions.

mod audits;
mod collections;
mod content;
mod explain;
mod filter;
mod items;
mod json;
mod keys;
mod list;
mod matching;
mod queries;
mod text;

pub use audits::{AuditRequest, SampleItem, TuneRequest, tunable};
pub use collections::{CollectionInfo, CollectionList, ServerInfo};
pub(crate) use content::Entries;
pub use content::encode_bytes;
pub use explain::{ExplainReply, ExplainRequest};
pub use items::{
    DeleteReply, DeleteRequest, Deletion, DropReply, GetRequest, ItemList, ItemReply, NewItem,
    ScrollReply, ScrollRequest, UpsertReply, UpsertRequest,
};
pub use json::{BadJson, parse};
pub use keys::{KeyInfo, KeyList, NewKey};
pub use matching::{ClusterRequest, DedupRequest, KeepRule, LinkRequest};
pub use queries::{BatchReply, BatchRequest, QueryReply, QueryRequest};
pub(crate) use text::{Text, Token};

/// Carries the key of a collection in its owner's custody.
pub const OWNER_KEY_HEADER: &str = "nearveil-collection-key";

/// Where nodes send each other messages, and the header that lets one be read.
pub const NODE_PATH: &str = "/node";
pub const NODE_PASS_HEADER: &str = "nearveil-node-pass";

/// A count is read as any number, so that every bad one gets the error that names its range.
fn count(number: f64) -> usize {
    if number.fract() == 0.0 { number as usize } else { 0 }
}
