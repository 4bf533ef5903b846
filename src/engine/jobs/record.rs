//! A job as callers see it, and as the archive keeps it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::output::page_prefix;
use super::queue::Live;
use crate::engine::archive::Archive;
use crate::engine::{Collection, Result};
use crate::privacy::CollectionId;
use crate::store::RowNumber;

const PREFIX: &str = "job ";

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
    #[schema(value_type = Option<HashMap<String, serde_json::Value>>)]
    pub result: Option<Box<RawValue>>,
}

/// A job as the archive has it, without its result.
#[derive(Serialize, Deserialize)]
pub(in crate::engine) struct Filed {
    pub job: Job,
    /// The ids of its collections.
    pub sources: Vec<[u8; 16]>,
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

pub(in crate::engine) fn key(id: &str) -> String {
    [PREFIX, id].concat()
}

pub(in crate::engine) fn all(archive: &Archive) -> Result<Vec<Filed>> {
    archive.all(PREFIX)
}

pub(in crate::engine) fn remove(archive: &Archive, id: &str) -> Result<usize> {
    archive.remove(&[&key(id), &page_prefix(id)])
}

pub(in crate::engine) fn heads(sources: &[Arc<Collection>]) -> Vec<RowNumber> {
    sources.iter().map(|it| it.peek(|state| state.head)).collect()
}

impl Job {
    /// The record as it stands, given the jobs that this process and other nodes run.
    pub(in crate::engine) fn refreshed(mut self, archive: &Archive, live: &Live) -> Result<Self> {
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
pub(in crate::engine) fn is_wanted(archive: &Archive, id: &str) -> Result<bool> {
    Ok(archive.get::<Filed>(&key(id))?.is_some_and(|it| it.job.state == JobState::Running))
}
