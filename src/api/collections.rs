//! Descriptions of collections and of the server.

use serde::Serialize;
use utoipa::openapi::{RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

use crate::engine::{self, Collection, Count, Engine};
use crate::model::{CollectionName, Settings, SettingsSpec, limits};

/// `training` while a rebuild is due or running; queries are answered all the while. `locked`
/// until the owner's key is presented after a start. `damaged` if its files are.
#[derive(Default, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum IndexState {
    #[default]
    Ready,
    Training,
    Locked,
    Damaged,
}

/// The state of a collection's index.
#[derive(Default, Serialize, ToSchema)]
struct IndexInfo {
    state: IndexState,
    /// What is wrong with a damaged collection.
    #[serde(skip_serializing_if = "Option::is_none")]
    damage: Option<String>,
    /// Classic buckets, once trained: the tables in use.
    #[serde(skip_serializing_if = "Option::is_none")]
    tables: Option<usize>,
    /// The hashes in each table's key.
    #[serde(skip_serializing_if = "Option::is_none")]
    hashes: Option<usize>,
    /// The width of a p-stable cell.
    #[serde(skip_serializing_if = "Option::is_none")]
    width: Option<f32>,
    /// Noisy vectors: whether they are searched through a denoiser.
    #[serde(skip_serializing_if = "Option::is_none")]
    denoised: Option<bool>,
}

#[derive(Serialize, ToSchema)]
struct Status {
    name: String,
    /// Random, and so another for a collection that is made again under the name. Absent while it
    /// is locked or damaged.
    #[serde(skip_serializing_if = "Option::is_none")]
    instance: Option<String>,
    /// The number of items. Null while it is locked or damaged, or a shard is missing.
    #[schema(required)]
    count: Option<usize>,
    index: IndexInfo,
}

#[derive(Serialize)]
pub struct CollectionInfo {
    #[serde(flatten)]
    status: Status,
    /// `None` if they are damaged.
    #[serde(flatten)]
    settings: Option<SettingsSpec>,
}

impl From<&Collection> for CollectionInfo {
    /// With no count if a shard is missing: what was done to the collection is done all the same.
    fn from(collection: &Collection) -> Self {
        Self::new(collection, collection.total_count().ok())
    }
}

impl CollectionInfo {
    pub fn new(collection: &Collection, count: Option<Count>) -> Self {
        let is_training = count.unwrap_or_else(|| collection.own_count()).is_training;
        let state = if is_training { IndexState::Training } else { IndexState::Ready };
        let (settings, classic) = (collection.settings(), collection.tables());
        let may_denoise = settings.noise().is_some() && settings.spec().dim.is_some();
        let index = IndexInfo {
            state,
            damage: None,
            tables: classic.and_then(|it| it.tables),
            hashes: classic.and_then(|it| it.hashes),
            width: classic.and_then(|it| it.width),
            denoised: may_denoise.then(|| collection.is_denoised()),
        };
        let status = Status {
            name: collection.name().as_str().into(),
            instance: Some(collection.instance()),
            count: count.map(|count| count.items),
            index,
        };
        Self { status, settings: Some(settings.spec().clone()) }
    }
}

/// One flat object. A derived schema would be an `allOf` that the settings' closed object fails.
impl PartialSchema for CollectionInfo {
    fn schema() -> RefOr<Schema> {
        let (RefOr::T(Schema::Object(mut object)), RefOr::T(Schema::Object(settings))) =
            (Status::schema(), SettingsSpec::schema())
        else {
            unreachable!("structs have object schemas");
        };
        object.properties.extend(settings.properties);
        object.description =
            Some("A collection's settings, with defaults filled in, and its state.".into());
        RefOr::T(Schema::Object(object))
    }
}

impl ToSchema for CollectionInfo {
    fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
        Status::schemas(schemas);
        SettingsSpec::schemas(schemas);
    }
}

#[derive(Serialize, ToSchema)]
pub struct CollectionList {
    collections: Vec<CollectionInfo>,
}

impl CollectionList {
    pub fn new(engine: &Engine, shows: impl Fn(&str) -> bool) -> Self {
        let unloaded = |name: CollectionName, settings: Option<Settings>, state, damage| {
            let index = IndexInfo { state, damage, ..IndexInfo::default() };
            let status = Status { name: name.as_str().into(), instance: None, count: None, index };
            CollectionInfo { status, settings: settings.map(Into::into) }
        };
        let locked = engine.locked_collections().into_iter();
        let locked = locked.map(|(name, it)| unloaded(name, Some(it), IndexState::Locked, None));
        let damaged = engine.damaged_collections().into_iter();
        let damaged =
            damaged.map(|it| unloaded(it.name, it.settings, IndexState::Damaged, Some(it.cause)));
        let loaded = engine.collections().into_iter().filter(|it| shows(it.name().as_str()));
        let mut collections = Vec::from_iter(loaded.map(|it| (&*it).into()));
        collections.extend(damaged.chain(locked));
        collections.retain(|it: &CollectionInfo| shows(&it.status.name));
        collections.sort_by(|a: &CollectionInfo, b| a.status.name.cmp(&b.status.name));
        collections.dedup_by(|a, b| a.status.name == b.status.name);
        Self { collections }
    }
}

/// Input past a limit is refused.
#[derive(Serialize, ToSchema)]
struct Limits {
    body_bytes: usize,
    /// Items, ids or queries in one request.
    batch: usize,
    k: usize,
    hits_per_reply: usize,
    reply_bytes: usize,
    dim: usize,
    /// The size of one coordinate of a vector.
    coordinate: f32,
    id_bytes: usize,
    payload_bytes: usize,
    sketch_bytes_per_write: usize,
    filter_bytes: usize,
    filter_depth: usize,
    filter_conditions: usize,
    filter_fields: usize,
    collections: usize,
    tables: usize,
    hashes: usize,
    live_jobs: usize,
    kept_jobs: usize,
    link_pairs: usize,
    cluster_items: usize,
    sample_bytes: usize,
    explain_bytes: usize,
    explain_elements: usize,
    compared_items: usize,
    comparison_bins: usize,
    universe: usize,
    answer_ciphertexts: usize,
    comparison_sessions: usize,
    api_keys: usize,
    connections: usize,
    waiting_requests: usize,
    /// Null where the system does not say, and none is set.
    #[schema(required)]
    memory_bytes: Option<usize>,
}

#[derive(Serialize, ToSchema)]
pub struct ServerInfo {
    version: &'static str,
    storage_format: u32,
    /// The instruction set that the kernels use.
    simd: &'static str,
    limits: Limits,
}

impl ServerInfo {
    pub fn new(connections: usize) -> Self {
        Self {
            version: env!("CARGO_PKG_VERSION"),
            storage_format: engine::FORMAT,
            simd: crate::kernel::level_name(),
            limits: Limits {
                body_bytes: limits::BODY_BYTES,
                batch: limits::BATCH,
                k: limits::K,
                hits_per_reply: limits::HITS_PER_REPLY,
                reply_bytes: limits::REPLY_BYTES,
                dim: limits::DIM,
                coordinate: limits::COORDINATE,
                id_bytes: limits::ID_BYTES,
                payload_bytes: limits::PAYLOAD_BYTES,
                sketch_bytes_per_write: limits::SKETCH_BYTES_PER_WRITE,
                filter_bytes: limits::FILTER_BYTES,
                filter_depth: limits::FILTER_DEPTH,
                filter_conditions: limits::FILTER_CONDITIONS,
                filter_fields: limits::FILTER_FIELDS,
                collections: limits::COLLECTIONS,
                tables: limits::TABLES,
                hashes: limits::HASHES,
                live_jobs: limits::LIVE_JOBS,
                kept_jobs: limits::KEPT_JOBS,
                link_pairs: limits::LINK_PAIRS,
                cluster_items: limits::CLUSTER_ITEMS,
                sample_bytes: limits::SAMPLE_BYTES,
                explain_bytes: limits::EXPLAIN_BYTES,
                explain_elements: limits::EXPLAIN_ELEMENTS,
                compared_items: limits::COMPARED_ITEMS,
                comparison_bins: limits::COMPARISON_BINS,
                universe: limits::UNIVERSE,
                answer_ciphertexts: limits::ANSWER_CIPHERTEXTS,
                comparison_sessions: limits::COMPARISON_SESSIONS,
                api_keys: limits::API_KEYS,
                connections,
                waiting_requests: limits::WAITING_REQUESTS,
                memory_bytes: Some(crate::memory::limit()).filter(|&limit| limit < usize::MAX),
            },
        }
    }
}
