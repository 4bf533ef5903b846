//! Scoped API keys. The archive has their hashes, and memory a copy of those.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};

use super::{Engine, Error, Result, system};
use crate::crypto::Key;
use crate::model::{Grant, Invalid, limits};

const PREFIX: &str = "key ";
/// A secret is `nv_ID_RANDOM`. The id finds the hash to compare with.
pub const SECRET_PREFIX: &str = "nv_";
/// A key may use this much of its rate at once.
const BURST: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Keyring {
    by_id: RwLock<BTreeMap<String, Arc<ApiKey>>>,
    /// Held while they are changed.
    changing: Mutex<()>,
    /// That of the archive's commit that they were last read at.
    token: AtomicI64,
}

impl Keyring {
    pub fn token(&self) -> i64 {
        self.token.load(Ordering::Acquire)
    }
}

#[derive(Serialize, Deserialize)]
pub struct ApiKey {
    pub id: String,
    pub grant: Grant,
    /// Seconds since 1970.
    pub created_at: u64,
    /// The secret has 256 random bits, so a slow hash would add nothing.
    hash: [u8; 32],
    /// When the requests so far will have been paid for, at the key's rate.
    #[serde(skip)]
    paid_up_at: Mutex<Option<Instant>>,
    #[serde(skip)]
    is_revoked: AtomicBool,
}

impl ApiKey {
    /// Counts a request, or says how long until one is allowed.
    pub fn admit(&self) -> std::result::Result<(), Duration> {
        self.charge(1, BURST)
    }

    /// The most queries in a batch: ten seconds' worth, and at least what the commands send.
    pub fn largest_batch(&self) -> usize {
        self.grant.rate_limit.map_or(usize::MAX, |rate| (10 * rate as usize).max(100))
    }

    /// Counts more for a request that was admitted, unless an earlier one is still being paid for.
    pub fn owe(&self, requests: usize) -> std::result::Result<(), Duration> {
        self.charge(
            requests,
            BURST + Duration::from_secs(requests as u64) / self.grant.rate_limit.unwrap_or(1),
        )
    }

    fn charge(&self, requests: usize, credit: Duration) -> std::result::Result<(), Duration> {
        let Some(rate) = self.grant.rate_limit else { return Ok(()) };
        let (mut paid_up_at, now) = (self.paid_up_at.lock(), Instant::now());
        let debt = paid_up_at.map_or(Duration::ZERO, |time| time.saturating_duration_since(now));
        let debt = debt + Duration::from_secs(requests as u64) / rate;
        if debt > credit {
            return Err(debt - credit);
        }
        *paid_up_at = Some(now + debt);
        Ok(())
    }
}

impl Engine {
    /// Makes the keys in memory those of the archive. One that stays keeps what it has used of its rate.
    pub(super) fn load_api_keys(&self) -> Result<()> {
        let (Some(archive), Keyring { by_id, changing, token }) = (self.archive(), &self.api_keys)
        else {
            return Ok(());
        };
        let (_changing, tip) = (changing.lock(), archive.0.tip());
        if self.node.is_some() && tip.token == self.api_keys.token() {
            return Ok(());
        }
        let mut stored = archive.keys(PREFIX);
        let ids =
            HashSet::<&str>::from_iter(stored.iter().map(|key| &key.as_str()[PREFIX.len()..]));
        by_id.write().retain(|id, _| ids.contains(id.as_str()));
        stored.retain(|key| !by_id.read().contains_key(&key.as_str()[PREFIX.len()..]));
        let new: Vec<ApiKey> = archive.records(&stored)?;
        by_id.write().extend(new.into_iter().map(|key| (key.id.clone(), key.into())));
        token.store(tip.token, Ordering::Release);
        Ok(())
    }

    /// Returns the key and its secret, which is kept nowhere.
    pub fn create_api_key(&self, grant: Grant) -> Result<(Arc<ApiKey>, String)> {
        let created_at = system::now();
        grant.check(created_at)?;
        if self.api_keys.by_id.read().len() >= limits::API_KEYS {
            let detail = format!("there are already {} keys; revoke one first", limits::API_KEYS);
            return Err(Invalid::new("", detail).into());
        }
        let id = hex::encode(rand::random::<[u8; 8]>());
        let secret = format!("{SECRET_PREFIX}{id}_{}", hex::encode(Key::generate().expose()));
        let hash = blake3::hash(secret.as_bytes()).into();
        let (paid_up_at, is_revoked) = Default::default();
        let key = Arc::new(ApiKey { id, grant, created_at, hash, paid_up_at, is_revoked });
        let (archive, _changing) = (self.archive_or_new()?, self.api_keys.changing.lock());
        archive.put(&[PREFIX, &key.id].concat(), &*key)?;
        self.api_keys.by_id.write().insert(key.id.clone(), key.clone());
        Ok((key, secret))
    }

    /// The key with that secret, unless it has expired or is revoked.
    pub fn authenticate(&self, secret: &[u8]) -> Option<Arc<ApiKey>> {
        let (id, _) = str::from_utf8(secret).ok()?.strip_prefix(SECRET_PREFIX)?.split_once('_')?;
        let key = self.api_keys.by_id.read().get(id)?.clone();
        // A `Hash` compares in constant time.
        let is_valid = blake3::hash(secret) == key.hash
            && !key.is_revoked.load(Ordering::Relaxed)
            && !key.grant.has_expired(system::now());
        is_valid.then_some(key)
    }

    /// Oldest first.
    pub fn api_keys(&self) -> Vec<Arc<ApiKey>> {
        let mut keys = Vec::from_iter(self.api_keys.by_id.read().values().cloned());
        keys.sort_by_key(|key| key.created_at);
        keys
    }

    /// If the disk fails, the key stops working until a restart, and the call can be repeated.
    pub fn revoke_api_key(&self, id: &str) -> Result<Arc<ApiKey>> {
        let key = self.api_keys.by_id.read().get(id).cloned().ok_or(Error::NoSuchApiKey)?;
        key.is_revoked.store(true, Ordering::Relaxed);
        let (archive, _changing) = (self.archive_or_new()?, self.api_keys.changing.lock());
        archive.remove(&[&[PREFIX, id].concat()])?;
        self.api_keys.by_id.write().remove(id);
        Ok(key)
    }
}
