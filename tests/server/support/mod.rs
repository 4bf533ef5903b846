//! What the tests share: a server to run, a client for it, and generated data.

mod client;
mod command;
mod data;
mod jobs;
pub mod matching;
mod postgres;
mod server;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use client::{Client, Collection, Reply, ids, list, scores};
pub use command::Ran;
pub use data::{
    KINDS, MODES, client_settings, content, in_a_plane, is_lossy, item, merged, point, random,
    settings, vector_b64,
};
pub use jobs::{figure, sample, small_audit};
pub use postgres::Postgres;
pub use server::{ADMIN_KEY, Process, Server, Setup};

/// Only a hang takes this long, even on a busy machine.
const PATIENCE: Duration = Duration::from_secs(180);

#[track_caller]
pub fn wait_for<T>(what: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = poll() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Whether an environment variable is set to 1.
pub fn is_switched_on(variable: &str) -> bool {
    std::env::var(variable).is_ok_and(|value| value == "1")
}

pub const OWNER_KEY: &str = "Nearveil-Collection-Key";

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn contains(bytes: &[u8], mark: &[u8]) -> bool {
    bytes.windows(mark.len()).any(|it| it[0] == mark[0] && it == mark)
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// Every file under `folder`, with its bytes.
pub fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    files_under(folder)
        .into_iter()
        .map(|path| (path.clone(), std::fs::read(path).unwrap()))
        .collect()
}

/// A count that an environment variable may raise, for a drill.
pub fn rounds(variable: &str, in_ci: u64) -> u64 {
    std::env::var(variable).map_or(in_ci, |rounds| rounds.parse().unwrap())
}
