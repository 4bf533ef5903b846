//! What one request or one server may hold. Input past a limit is refused.

pub const BODY_BYTES: usize = 64 << 20;
/// Items, ids or queries in one request.
pub const BATCH: usize = 10_000;
pub const K: usize = 10_000;
pub const HITS_PER_REPLY: usize = 1_000_000;
/// Content and payloads in one reply.
pub const REPLY_BYTES: usize = 256 << 20;
/// The sketches that one write makes, which can be far larger than its records.
pub const SKETCH_BYTES_PER_WRITE: usize = 128 << 20;
pub const DIM: usize = 8_192;
/// The size of a coordinate. Squared distances then stay well within an f32.
pub const COORDINATE: f32 = 1e15;
/// Classic buckets: the tables, and the hashes in each.
pub const TABLES: usize = 64;
pub const HASHES: usize = 32;
pub const ID_BYTES: usize = 512;
pub const PAYLOAD_BYTES: usize = 1 << 20;
pub const FILTER_BYTES: usize = 1 << 20;
pub const FILTER_DEPTH: usize = 16;
pub const FILTER_CONDITIONS: usize = 1_024;
/// Distinct fields in one filter, and fields that a collection keeps indexed.
pub const FILTER_FIELDS: usize = 32;
/// The content of each side of an explanation, and the elements shown in each of its lists.
pub const EXPLAIN_BYTES: usize = 1 << 20;
pub const EXPLAIN_ELEMENTS: usize = 1_000;
/// The false matches predicted over a collection, past which no item is removed as a duplicate.
pub const FALSE_MATCHES: f64 = 0.01;
pub const COLLECTIONS: usize = 1_000;
/// Jobs that run or wait.
pub const LIVE_JOBS: usize = 8;
/// Jobs whose outcome is kept. The oldest make room.
pub const KEPT_JOBS: usize = 256;
/// Pairs that meet a link's threshold, before any are chosen.
pub const LINK_PAIRS: usize = 20_000_000;
/// Items to cluster. It takes four bytes for each pair of them.
pub const CLUSTER_ITEMS: usize = 10_000;
/// An audit's sample, as coordinates, elements and sketches.
pub const SAMPLE_BYTES: usize = 256 << 20;
pub const API_KEYS: usize = 10_000;
/// Open connections. A server that has little memory or few descriptors allows fewer.
pub const CONNECTIONS: usize = 10_000;
/// Requests of one kind that wait their turn.
pub const WAITING_REQUESTS: usize = 256;
/// A homomorphic comparison: its items, its bins or its universe, and the ciphertexts in its answers.
pub const COMPARED_ITEMS: usize = 100;
pub const COMPARISON_BINS: usize = 4_096;
pub const UNIVERSE: usize = 100_000;
pub const ANSWER_CIPHERTEXTS: usize = 65_536;
/// Comparisons in progress, for each collection and for an anonymizer.
pub const COMPARISON_SESSIONS: usize = 1_024;
