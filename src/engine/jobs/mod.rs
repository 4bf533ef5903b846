//! Long work: one job runs at a time, at low priority, and its outcome is filed.

pub(super) mod audits;
pub(super) mod cluster;
pub(super) mod dedup;
pub(super) mod erasure;
pub(super) mod link;
pub(super) mod output;
pub(super) mod queue;
pub(super) mod record;
pub(super) mod roster;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering;
use std::sync::{Arc, LazyLock};

use self::output::JobOutput;
use self::queue::{Control, Live};
use self::record::{Filed, Job, JobState, all, heads, is_wanted, key, remove};
use crate::crypto::Key;
use crate::engine::archive::Archive;
use crate::engine::nodes::Announced;
use crate::engine::{Collection, Engine, Error, Result, system};
use crate::memory::Shortage;
use crate::model::{Pace, limits};

static POOL: LazyLock<rayon::ThreadPool> = LazyLock::new(|| system::background_pool("job"));

/// What the last step of a job did.
#[derive(PartialEq)]
pub(in crate::engine) enum Finished {
    Reported,
    /// It deleted items. Its rows are the record of that, so they stay until the next purge.
    Deleted,
}

impl Engine {
    /// Queues `work` on `sources`. What it returns goes to `finish`, which writes the output,
    /// unless the job was cancelled meanwhile.
    pub(in crate::engine) fn start_job<T: Send>(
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
            created_at: system::now(),
            error: None,
            result: None,
        };
        let filed = Filed {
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
            engine.conclude_job(&archive, filed, &sources, &control, outcome, finish);
        });
        Ok(job)
    }

    /// Files what became of a job, unless it was cancelled.
    fn conclude_job<T>(
        &self,
        archive: &Archive,
        mut filed: Filed,
        sources: &[Arc<Collection>],
        control: &Control,
        outcome: std::thread::Result<Result<T>>,
        finish: impl FnOnce(&Engine, T, &JobOutput) -> Result<Finished>,
    ) {
        let id = filed.job.id.clone();
        let mut live = self.jobs.live.lock();
        live.remove(&id);
        if control.stops.load(Ordering::Relaxed) {
            return;
        }
        let _lock = match archive.lock_jobs().and_then(|it| Ok((it, is_wanted(archive, &id)?))) {
            Ok((lock, true)) => lock,
            Ok((_, false)) => return,
            Err(error) => return tracing::error!("cannot store a job's outcome: {error}"),
        };
        let output = JobOutput::new(archive.clone(), &id, sources.first().map(|it| &**it));
        let conclude = |found| {
            filed.scrubbed_at = system::now();
            match finish(self, found, &output)? {
                // An item may have been deleted and purged since the job read it.
                Finished::Reported
                    if filed.scrub(archive, sources)?
                        && output.result::<serde_json::Value>()?["erased"] == true =>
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
        self.jobs.join_queue(&filed.job.id);
        live.insert(filed.job.id.clone(), control.clone());
        Ok((control, announced))
    }

    /// Stops this node's jobs that another has cancelled or erased.
    pub(in crate::engine) fn stop_jobs_ended_elsewhere(&self) -> Result<()> {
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
