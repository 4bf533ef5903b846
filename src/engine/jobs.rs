//! Long work: one job runs at a time, at low priority, and its outcome is filed.

use std::collections::{HashMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

use parking_lot::{Condvar, Mutex};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::archive::Archive;
use super::job_output::{JobOutput, page_prefix};
use super::nodes::Announced;
use super::{Collection, Engine, Error, Result, upkeep};
use crate::crypto::Key;
use crate::memory::{self, Shortage};
use crate::model::{Pace, limits};
use crate::privacy::CollectionId;
use crate::store::RowNumber;

const PREFIX: &str = "job ";

static POOL: LazyLock<rayon::ThreadPool> = LazyLock::new(|| upkeep::background_pool("job"));

/// A job that waits its turn is `running`, with no progress.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    Running,
    Done,
    Failed,
    Cancelled,
}

/// Long work. Ask for it again until its `state` is not `running`.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Job {
    pub id: String,
    /// `audit`, `tune`, `dedup`, `link` or `cluster`.
    pub kind: String,
    /// The collections that it reads.
    pub collections: Vec<String>,
    /// The id of the API key that started it, unless that was the admin key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_by: Option<String>,
    pub state: JobState,
    /// From 0 to 1.
    pub progress: f32,
    /// Seconds since 1970.
    pub created_at: u64,
    /// Why it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Once it is done: an `Audit`, `Tuning`, `DedupResult`, `LinkResult` or `ClusterResult`.
    /// Lists leave it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<HashMap<String, Value>>)]
    pub result: Option<Value>,
}

/// A job as the archive has it, without its result.
#[derive(Serialize, Deserialize)]
pub(super) struct Filed {
    pub job: Job,
    /// The ids of its collections.
    sources: Vec<[u8; 16]>,
    /// Their heads when its output last named only stored items, and the time then.
    pub heads: Vec<RowNumber>,
    pub scrubbed_at: u64,
}

impl Filed {
    pub fn reads(&self, id: CollectionId) -> bool {
        self.sources.contains(&id.0)
    }

    pub fn sources_among(&self, all: &[Arc<Collection>]) -> Option<Vec<Arc<Collection>>> {
        let find = |id: &[u8; 16]| all.iter().find(|it| it.manifest.id.0 == *id).cloned();
        self.sources.iter().map(find).collect()
    }
}

pub(super) fn key(id: &str) -> String {
    [PREFIX, id].concat()
}

pub(super) fn all(archive: &Archive) -> Result<Vec<Filed>> {
    archive.all(PREFIX)
}

pub(super) fn remove(archive: &Archive, id: &str) -> Result<usize> {
    archive.remove(&[&key(id), &page_prefix(id)])
}

pub(super) fn heads(sources: &[Arc<Collection>]) -> Vec<RowNumber> {
    sources.iter().map(|it| it.peek(|state| state.head)).collect()
}

#[derive(Default)]
pub(super) struct Control {
    progress: AtomicU32,
    stops: AtomicBool,
    is_starved: AtomicBool,
}

impl Control {
    pub fn progress(&self) -> f32 {
        f32::from_bits(self.progress.load(Ordering::Relaxed))
    }
}

impl Pace for Control {
    fn should_stop(&self) -> bool {
        // The scheduler alone would leave a waiting query for milliseconds.
        std::thread::yield_now();
        if memory::check_background().is_err() {
            self.is_starved.store(true, Ordering::Relaxed);
        }
        self.stops.load(Ordering::Relaxed) || self.is_starved.load(Ordering::Relaxed)
    }

    fn report(&self, share: f32) {
        self.progress.fetch_max(share.to_bits(), Ordering::Relaxed);
    }
}

type Live = HashMap<String, Arc<Control>>;

#[derive(Default)]
pub(super) struct Jobs {
    /// Those that run or wait. It is held while a job's record is read or changed, and is taken
    /// before any lock of a collection.
    pub live: Mutex<Live>,
    /// The ids of those that wait, the first of which runs.
    queue: Mutex<VecDeque<String>>,
    moved: Condvar,
    /// Seconds since 1970.
    pub next_scrub: AtomicU64,
}

impl Jobs {
    /// False if the job left the queue first.
    fn await_turn(&self, id: &String) -> bool {
        let mut queue = self.queue.lock();
        self.moved.wait_while(&mut queue, |queue| queue.contains(id) && queue[0] != *id);
        queue.contains(id)
    }

    fn leave_queue(&self, id: &str) {
        self.queue.lock().retain(|other| other != id);
        self.moved.notify_all();
    }

    pub fn stop(&self, id: &str, live: &Live) {
        live.get(id).inspect(|control| control.stops.store(true, Ordering::Relaxed));
        self.leave_queue(id);
    }

    pub fn stop_all(&self) {
        self.live.lock().values().for_each(|control| control.stops.store(true, Ordering::Relaxed));
    }
}

impl Job {
    /// The record as it stands, given the jobs that this process and other nodes run.
    fn refreshed(mut self, archive: &Archive, live: &Live) -> Result<Self> {
        if self.state != JobState::Running {
            return Ok(self);
        }
        let mut progress = live.get(&self.id).map(|control| control.progress());
        if let (None, Some(node)) = (progress, &archive.0.node) {
            progress = node.progress_elsewhere(&self.id)?;
            // A node files a job's outcome before it stops saying that it runs it.
            archive.0.catch_up()?;
            self = archive.get::<Filed>(&key(&self.id))?.map_or(self, |filed| filed.job);
        }
        match (self.state, progress) {
            (JobState::Running, Some(progress)) => self.progress = progress,
            (JobState::Running, None) => {
                self.state = JobState::Failed;
                self.error = Some("the server stopped before it was done, or could not store its result; start it again".into());
            }
            _ => {}
        }
        Ok(self)
    }
}

/// False once any node has cancelled or erased the job.
fn is_wanted(archive: &Archive, id: &str) -> Result<bool> {
    Ok(archive.get::<Filed>(&key(id))?.is_some_and(|it| it.job.state == JobState::Running))
}

/// What the last step of a job did.
#[derive(PartialEq)]
pub(super) enum Finished {
    Reported,
    /// It deleted items. Its rows are the record of that, so they stay until the next purge.
    Deleted,
}

impl Engine {
    /// Queues `work` on `sources`. What it returns goes to `finish`, which writes the output,
    /// unless the job was cancelled meanwhile.
    pub(super) fn start_job<T: Send>(
        self: &Arc<Self>,
        kind: &str,
        started_by: Option<String>,
        sources: Vec<Arc<Collection>>,
        work: impl FnOnce(&dyn Pace) -> Result<T> + Send + 'static,
        finish: impl FnOnce(&Engine, T, &JobOutput) -> Result<Finished> + Send + 'static,
    ) -> Result<Job> {
        let job = Job {
            id: hex::encode(rand::random::<[u8; 16]>()),
            kind: kind.into(),
            collections: sources.iter().map(|it| it.name().as_str().into()).collect(),
            started_by,
            state: JobState::Running,
            progress: 0.0,
            created_at: upkeep::now(),
            error: None,
            result: None,
        };
        let mut filed = Filed {
            job: job.clone(),
            sources: sources.iter().map(|it| it.manifest.id.0).collect(),
            heads: heads(&sources),
            scrubbed_at: job.created_at,
        };
        let archive = self.archive_or_new()?;
        let (control, announced) = self.enqueue(&archive, &filed, &sources)?;

        let (engine, id) = (self.clone(), job.id.clone());
        std::thread::spawn(move || {
            let _announced = announced;
            let run = || catch_unwind(AssertUnwindSafe(|| POOL.install(|| work(&*control))));
            let outcome =
                if engine.jobs.await_turn(&id) { run() } else { Ok(Err(Error::Stopping)) };
            engine.jobs.leave_queue(&id);
            let mut live = engine.jobs.live.lock();
            live.remove(&id);
            if control.stops.load(Ordering::Relaxed) {
                return;
            }
            let _lock = match archive.lock_jobs().and_then(|it| Ok((it, is_wanted(&archive, &id)?)))
            {
                Ok((lock, true)) => lock,
                Ok((_, false)) => return,
                Err(error) => return tracing::error!("cannot store a job's outcome: {error}"),
            };
            let output = JobOutput::new(archive.clone(), &id, sources.first().map(|it| &**it));
            let conclude = |found| {
                filed.scrubbed_at = upkeep::now();
                match finish(&engine, found, &output)? {
                    // An item may have been deleted and purged since the job read it.
                    Finished::Reported
                        if filed.scrub(&archive, &sources)?
                            && output.result()?["erased"] == true =>
                    {
                        archive.0.purge()
                    }
                    Finished::Reported | Finished::Deleted => Ok(()),
                }
            };
            match outcome.map(|outcome| outcome.and_then(conclude)) {
                Ok(Ok(())) => (filed.job.state, filed.job.progress) = (JobState::Done, 1.0),
                Ok(Err(Error::Stopping)) if control.is_starved.load(Ordering::Relaxed) => {
                    filed.job.error = Some(Shortage::ForNow.to_string())
                }
                Ok(Err(error)) => filed.job.error = Some(error.to_string()),
                Err(_) => filed.job.error = Some("the server failed; its log has the cause".into()),
            }
            if filed.job.error.is_some() {
                filed.job.state = JobState::Failed;
            }
            if let Err(error) = archive.put(&key(&id), &filed) {
                tracing::error!("cannot store a job's outcome: {error}");
            }
        });
        Ok(job)
    }

    fn enqueue(
        &self,
        archive: &Archive,
        filed: &Filed,
        sources: &[Arc<Collection>],
    ) -> Result<(Arc<Control>, Option<Announced>)> {
        let mut live = self.jobs.live.lock();
        if live.len() >= limits::LIVE_JOBS {
            return Err(Error::TooManyJobs);
        }
        if sources.iter().any(|it| it.is_closing.load(Ordering::Relaxed)) {
            return Err(Error::Stopping);
        }
        let (_lock, control) = (archive.lock_jobs()?, Arc::<Control>::default());
        let mut older = all(archive)?;
        older.truncate((older.len() + 1).saturating_sub(limits::KEPT_JOBS));
        for Filed { job, .. } in older {
            let job = job.refreshed(archive, &live)?;
            if job.state != JobState::Running && !live.contains_key(&job.id) {
                remove(archive, &job.id)?;
            }
        }
        let announced =
            self.node.as_ref().map(|it| it.announce(&filed.job.id, &control)).transpose()?;
        archive.put(&key(&filed.job.id), filed)?;
        self.jobs.queue.lock().push_back(filed.job.id.clone());
        live.insert(filed.job.id.clone(), control.clone());
        Ok((control, announced))
    }

    /// Stops this node's jobs that another has cancelled or erased.
    pub(super) fn stop_jobs_ended_elsewhere(&self) -> Result<()> {
        // Whoever holds the lock may take long, and the next round will do.
        let (Some(archive), Some(live)) = (self.archive(), self.jobs.live.try_lock()) else {
            return Ok(());
        };
        for id in live.keys() {
            if !is_wanted(&archive, id)? {
                self.jobs.stop(id, &live);
            }
        }
        Ok(())
    }

    /// Refuses a job early, before its sample takes memory.
    pub fn check_room_for_job(&self) -> Result<()> {
        if self.jobs.live.lock().len() < limits::LIVE_JOBS {
            Ok(())
        } else {
            Err(Error::TooManyJobs)
        }
    }

    fn filed_job(&self, id: &str, live: &Live) -> Result<(Archive, Filed)> {
        let archive = self.archive().ok_or(Error::NoSuchJob)?;
        let filed: Filed = archive.get(&key(id))?.ok_or(Error::NoSuchJob)?;
        let job = filed.job.refreshed(&archive, live)?;
        Ok((archive, Filed { job, ..filed }))
    }

    /// A job without its result.
    pub fn job(&self, id: &str) -> Result<Job> {
        Ok(self.filed_job(id, &self.jobs.live.lock())?.1.job)
    }

    /// The output of a job that is done. `owner_key` is that of its collections, if they have one.
    pub fn job_output(&self, id: &str, owner_key: Option<&Key>) -> Result<JobOutput> {
        let (archive, Filed { job, .. }) = self.filed_job(id, &self.jobs.live.lock())?;
        if job.state != JobState::Done {
            return Err(Error::JobNotDone);
        }
        let source =
            job.collections.first().map(|name| self.unlock(name, owner_key)).transpose()?;
        Ok(JobOutput::new(archive, id, source.as_deref()))
    }

    /// Oldest first, without their results.
    pub fn jobs(&self) -> Result<Vec<Job>> {
        let (live, Some(archive)) = (self.jobs.live.lock(), self.archive()) else {
            return Ok(Vec::new());
        };
        all(&archive)?.into_iter().map(|it| it.job.refreshed(&archive, &live)).collect()
    }

    /// A job that has ended stays as it is.
    pub fn cancel_job(&self, id: &str) -> Result<Job> {
        let live = self.jobs.live.lock();
        let _lock = self.archive().ok_or(Error::NoSuchJob)?.lock_jobs()?;
        let (archive, mut filed) = self.filed_job(id, &live)?;
        if filed.job.state == JobState::Running {
            filed.job.state = JobState::Cancelled;
            archive.put(&key(id), &filed)?;
            self.jobs.stop(id, &live);
        }
        Ok(filed.job)
    }
}
