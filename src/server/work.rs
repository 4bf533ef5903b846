//! Runs work off the threads that serve connections, and sheds what would only wait.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::http::StatusCode;
use tokio::sync::Semaphore;

use super::problem::Problem;
use crate::engine::Engine;
use crate::model::{Pace, limits};

const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// Searches only compute, so more at once would only make each slower.
static SEARCHES: LazyLock<Lane> =
    LazyLock::new(|| Lane::new(4 * rayon::current_num_threads().max(2)));
/// The rest mostly waits for the disk, and concurrent writers share a sync.
static OTHERS: LazyLock<Lane> = LazyLock::new(|| Lane::new(64));
/// An upload keeps its turn for as long as its client likes, and must not keep others' too.
static UPLOADS: LazyLock<Lane> = LazyLock::new(|| Lane::new(8));
/// A node that loads another's new collection keeps these waiting, and must not keep the rest.
static CATALOG: LazyLock<Lane> = LazyLock::new(|| Lane::new(16));

struct Lane {
    running: Semaphore,
    waiting: Semaphore,
}

impl Lane {
    fn new(width: usize) -> Self {
        Self { running: Semaphore::new(width), waiting: Semaphore::new(limits::WAITING_REQUESTS) }
    }

    /// If its client leaves while it waits, `work` never starts.
    async fn run<T: Send + 'static>(
        &'static self,
        work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let overloaded = || {
            let detail = "the server has more requests than it can answer; nothing was changed";
            Problem::new(StatusCode::SERVICE_UNAVAILABLE, "overloaded", detail)
        };
        let place = self.waiting.try_acquire().map_err(|_| overloaded())?;
        let turn = tokio::time::timeout(LONGEST_WAIT, self.running.acquire()).await;
        let turn = turn.map_err(|_| overloaded())?;
        drop(place);
        at_once(move || (work(), drop(turn)).0).await
    }
}

/// Work that may wait for the disk or take long.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    OTHERS.run(work).await
}

/// Work that reads a body as it arrives.
pub async fn uploading<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    UPLOADS.run(work).await
}

/// Work that brings a node's list of collections up to date.
pub async fn cataloguing<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    CATALOG.run(work).await
}

/// Work that takes a moment, unless it has to ask other shards.
pub async fn counting<T: Send + 'static>(
    engine: &Engine,
    work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    if engine.database().is_some() { blocking(work).await } else { work() }
}

/// Work that is never shed: for what an operator needs most under load.
pub async fn at_once<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    tokio::task::spawn_blocking(work).await.map_err(Problem::internal)?
}

/// Work that changes nothing, and is told to stop if its client leaves.
pub async fn searching<T: Send + 'static>(
    work: impl FnOnce(&dyn Pace) -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    let awaited = Awaited(Arc::default());
    let abandoned = awaited.0.clone();
    SEARCHES.run(move || work(&*abandoned)).await
}

#[derive(Default)]
struct Abandoned(AtomicBool);

impl Pace for Abandoned {
    fn should_stop(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    fn report(&self, _: f32) {}
}

/// A handler is dropped when its connection closes, and this with it.
struct Awaited(Arc<Abandoned>);

impl Drop for Awaited {
    fn drop(&mut self) {
        self.0.0.store(true, Ordering::Relaxed);
    }
}
