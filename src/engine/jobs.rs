//! Long work: one job runs at a time, at low priority, and its outcome is filed.

use std::collections::{HashMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, LazyLock};

use parking_lot::{Condvar, Mutex};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{Engine, Error, Result, upkeep};
use crate::audit::{Halt, Pace};
use crate::model::limits;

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

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Job {
    pub id: String,
    /// `audit` or `tune`.
    pub kind: String,
    pub state: JobState,
    /// From 0 to 1.
    pub progress: f32,
    /// Seconds since 1970.
    pub created_at: u64,
    /// Why it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Once it is done: an `Audit` or a `Tuning`. Lists leave it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<HashMap<String, Value>>)]
    pub result: Option<Value>,
}

#[derive(Default)]
struct Control {
    progress: AtomicU32,
    stops: AtomicBool,
}

impl Pace for Control {
    fn should_stop(&self) -> bool {
        // The scheduler alone would leave a waiting query for milliseconds.
        std::thread::yield_now();
        self.stops.load(Ordering::Relaxed)
    }

    fn report(&self, share: f32) {
        self.progress.store(share.to_bits(), Ordering::Relaxed);
    }
}

#[derive(Default)]
pub struct Jobs {
    /// Those that run or wait. It is held while a job's record is read or changed.
    live: Mutex<HashMap<String, Arc<Control>>>,
    /// The ids of those that wait, the first of which runs.
    queue: Mutex<VecDeque<String>>,
    moved: Condvar,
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

    pub(super) fn stop_all(&self) {
        self.live.lock().values().for_each(|control| control.stops.store(true, Ordering::Relaxed));
    }
}

impl Job {
    fn key(&self) -> String {
        [PREFIX, &self.id].concat()
    }

    /// The record as it stands, given the jobs that this process runs.
    fn refreshed(mut self, live: &HashMap<String, Arc<Control>>) -> Self {
        match (self.state, live.get(&self.id)) {
            (JobState::Running, Some(control)) => {
                self.progress = f32::from_bits(control.progress.load(Ordering::Relaxed))
            }
            (JobState::Running, None) => {
                self.state = JobState::Failed;
                self.error = Some("the server stopped before it was done, or could not store its result; start it again".into());
            }
            _ => {}
        }
        self
    }
}

impl Engine {
    /// Queues `work`. What it returns goes to `finish`, unless the job was cancelled meanwhile.
    pub(super) fn start_job<T: Serialize + Send>(
        self: &Arc<Self>,
        kind: &str,
        work: impl FnOnce(&dyn Pace) -> std::result::Result<T, Halt> + Send + 'static,
        finish: impl FnOnce(&Engine, &T) -> Result<()> + Send + 'static,
    ) -> Result<Job> {
        let (id, created_at) = (hex::encode(rand::random::<[u8; 16]>()), upkeep::now());
        let job = Job {
            id,
            kind: kind.into(),
            state: JobState::Running,
            progress: 0.0,
            created_at,
            error: None,
            result: None,
        };
        let mut live = self.jobs.live.lock();
        if live.len() >= limits::LIVE_JOBS {
            return Err(Error::TooManyJobs);
        }
        let mut older: Vec<Job> = self.all_filed(PREFIX)?;
        older.truncate((older.len() + 1).saturating_sub(limits::KEPT_JOBS));
        older
            .iter()
            .filter(|it| !live.contains_key(&it.id))
            .try_for_each(|it| self.unfile(&it.key()))?;
        self.file(&job.key(), &job)?;

        let (engine, control, started) =
            (self.clone(), live.entry(job.id.clone()).or_default().clone(), job.clone());
        self.jobs.queue.lock().push_back(job.id.clone());
        std::thread::spawn(move || {
            let run = || catch_unwind(AssertUnwindSafe(|| POOL.install(|| work(&*control))));
            let outcome =
                if engine.jobs.await_turn(&job.id) { run() } else { Ok(Err(Halt::Cancelled)) };
            engine.jobs.leave_queue(&job.id);
            let mut live = engine.jobs.live.lock();
            live.remove(&job.id);
            if control.stops.load(Ordering::Relaxed) {
                return;
            }
            let outcome = match outcome {
                Ok(Ok(result)) => finish(&engine, &result)
                    .map(|()| serde_json::json!(result))
                    .map_err(|it| it.to_string()),
                Ok(Err(halt)) => Err(halt.to_string()),
                Err(_) => Err("the server failed; its log has the cause".into()),
            };
            let job = match outcome {
                Ok(result) => {
                    Job { state: JobState::Done, progress: 1.0, result: Some(result), ..job }
                }
                Err(error) => Job { state: JobState::Failed, error: Some(error), ..job },
            };
            if let Err(error) = engine.file(&job.key(), &job) {
                tracing::error!("cannot store a job's outcome: {error}");
            }
        });
        Ok(started)
    }

    /// Refuses a job early, before its sample takes memory.
    pub fn check_room_for_job(&self) -> Result<()> {
        if self.jobs.live.lock().len() < limits::LIVE_JOBS {
            Ok(())
        } else {
            Err(Error::TooManyJobs)
        }
    }

    pub fn job(&self, id: &str) -> Result<Job> {
        self.job_among(id, &self.jobs.live.lock())
    }

    fn job_among(&self, id: &str, live: &HashMap<String, Arc<Control>>) -> Result<Job> {
        Ok(self.filed::<Job>(&[PREFIX, id].concat())?.ok_or(Error::NoSuchJob)?.refreshed(live))
    }

    /// Oldest first, without their results.
    pub fn jobs(&self) -> Result<Vec<Job>> {
        let live = self.jobs.live.lock();
        let jobs = self.all_filed::<Job>(PREFIX)?.into_iter();
        Ok(jobs.map(|job| Job { result: None, ..job.refreshed(&live) }).collect())
    }

    /// A job that has ended stays as it is.
    pub fn cancel_job(&self, id: &str) -> Result<Job> {
        let live = self.jobs.live.lock();
        let mut job = self.job_among(id, &live)?;
        if let Some(control) = live.get(id).filter(|_| job.state == JobState::Running) {
            job.state = JobState::Cancelled;
            self.file(&job.key(), &job)?;
            control.stops.store(true, Ordering::Relaxed);
            self.jobs.leave_queue(id);
        }
        Ok(job)
    }
}
