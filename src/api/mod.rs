//! The wire types, and their conversion to and from the model.
//!
//! Requests borrow from the body where they can. Objects are flat, with optional fields and string
//! enums, because SDK generators choke on untagged unions.

mod collections;
mod content;
mod filter;
mod items;
mod json;
mod queries;
mod text;

pub use collections::{CollectionInfo, CollectionList, ServerInfo};
pub use items::{
    DeleteReply, DeleteRequest, Deletion, GetRequest, ItemList, ItemReply, ScrollReply,
    ScrollRequest, UpsertReply, UpsertRequest,
};
pub use json::{BadJson, parse};
pub use queries::{BatchReply, BatchRequest, QueryReply, QueryRequest};

use crate::model::{Invalid, limits};

/// Converts each entry of a request's list, naming the one at fault.
fn each<T, U>(
    field: &str,
    list: Vec<T>,
    convert: impl Fn(T) -> Result<U, Invalid>,
) -> Result<Vec<U>, Invalid> {
    if list.len() > limits::BATCH {
        let detail = format!("a request has at most {} of these; send several", limits::BATCH);
        return Err(Invalid::new(field, detail));
    }
    let mut converted = Vec::with_capacity(list.len());
    for (at, entry) in list.into_iter().enumerate() {
        converted.push(convert(entry).map_err(|error| error.at(field, at))?);
    }
    Ok(converted)
}

/// A count is read as any number, so that every bad one gets the error that names its range.
fn count(number: f64) -> usize {
    if number.fract() == 0.0 { number as usize } else { 0 }
}
