//! The wire types, and their conversion to and from the model.
//!
//! Requests borrow from the body where they can. Objects are flat, with optional fields and string
//! enums, because SDK generators choke on untagged unions.

mod collections;
mod content;
mod filter;
mod items;
mod json;
mod list;
mod queries;
mod text;

pub use collections::{CollectionInfo, CollectionList, ServerInfo};
pub use items::{
    DeleteReply, DeleteRequest, Deletion, GetRequest, ItemList, ItemReply, ScrollReply,
    ScrollRequest, UpsertReply, UpsertRequest,
};
pub use json::{BadJson, parse};
pub use queries::{BatchReply, BatchRequest, QueryReply, QueryRequest};

/// A count is read as any number, so that every bad one gets the error that names its range.
fn count(number: f64) -> usize {
    if number.fract() == 0.0 { number as usize } else { 0 }
}
