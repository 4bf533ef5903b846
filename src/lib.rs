//! Similarity search for sensitive data. `docs/architecture.md` explains the layers; each module
//! below imports only from those listed after it.
//!
//! [`engine::Engine`] is the whole product without HTTP:
//!
//! ```
//! use nearveil::engine::Engine;
//! use nearveil::model::{CollectionName, Content, Id, IfExists, Query, Record};
//!
//! let engine = Engine::in_memory();
//! let settings = serde_json::from_str(r#"{"kind": "text", "privacy": {"mode": "encrypted"}}"#)?;
//! let (notes, _) = engine.create(CollectionName::new("notes")?, settings, None)?;
//!
//! let content = Content::Text("The quick brown fox jumps over the lazy dog".into());
//! notes.upsert(vec![Record { id: Id::new("a")?, content, payload: None }], IfExists::Replace)?;
//!
//! let answer = notes.query(&Query::like(Content::Text("the quick brown fox jumps".into())))?;
//! assert_eq!((answer.hits[0].id.as_str(), answer.hits[0].score), ("a", 0.2));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod cli;

pub mod client;
pub mod server;

pub mod api;

pub mod engine;

pub mod audit;
pub mod matching;
pub mod protocol;

mod index;
pub mod leakage;
pub mod store;

pub mod privacy;

mod sketch;

pub mod model;

pub mod crypto;
mod kernel;

pub mod memory;
mod threads;

pub use kernel::level_name as simd_level;

#[cfg(test)]
mod testing {
    use proptest::test_runner::{Config, RngSeed};

    /// Property tests give the same result on every run.
    pub fn seeded(cases: u32) -> Config {
        Config {
            cases,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        }
    }
}
