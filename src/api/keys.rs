//! Descriptions of API keys.

use serde::Serialize;
use utoipa::ToSchema;

use crate::engine::ApiKey;
use crate::model::{Grant, Scope};

#[derive(Serialize, ToSchema)]
pub struct NewKey<'a> {
    /// Names the key in lists and in the audit log.
    pub id: &'a str,
    /// To send as `Authorization: Bearer SECRET`. The server keeps only its hash.
    pub secret: &'a str,
}

#[derive(Serialize, ToSchema)]
pub struct KeyInfo {
    id: String,
    scopes: Vec<Scope>,
    /// Null for all.
    #[schema(required)]
    collections: Option<Vec<String>>,
    #[schema(required)]
    label: Option<String>,
    /// Seconds since 1970.
    created_at: u64,
    #[schema(required)]
    expires_at: Option<u64>,
    #[schema(required)]
    rate_limit: Option<u32>,
}

impl From<&ApiKey> for KeyInfo {
    fn from(key: &ApiKey) -> Self {
        let Grant { scopes, collections, label, expires_at, rate_limit } = key.grant.clone();
        let (id, created_at) = (key.id.clone(), key.created_at);
        Self { id, scopes, collections, label, created_at, expires_at, rate_limit }
    }
}

#[derive(Serialize, ToSchema)]
pub struct KeyList {
    pub keys: Vec<KeyInfo>,
}
