//! Audits and tunings as jobs, and the audits that a collection's report shows.

use std::sync::Arc;

use super::Finished;
use crate::audit::{self, Audit, Goal, Part, Sample};
use crate::engine::{Collection, Engine, Error, Job, Result};
use crate::leakage::Report;
use crate::memory;
use crate::model::{Pace, Settings};
use crate::privacy::CollectionId;

/// By the collection's id, so that one recreated under its name starts with none.
fn published_key(id: CollectionId) -> String {
    format!("audit {}", hex::encode(id.0))
}

impl Engine {
    /// The result replaces any audit that `publish_to` shows.
    pub fn start_audit(
        self: &Arc<Self>,
        started_by: Option<String>,
        sample: Sample,
        parts: Vec<Part>,
        publish_to: Option<&Arc<Collection>>,
    ) -> Result<Job> {
        let traits = |it: &Settings| {
            let (spec, privacy) = (it.spec(), &it.spec().privacy);
            (
                it.sketch_description(),
                it.mode(),
                it.classic(),
                spec.keep,
                spec.threshold,
                privacy.tolerance,
            )
        };
        if publish_to.is_some_and(|it| traits(it.settings()) != traits(sample.settings())) {
            return Err(Error::AuditOfOtherSettings);
        }
        let publish_to = publish_to.map(|collection| collection.manifest.id);
        let room = memory::reserve(sample.working_bytes())?;
        let work = move |pace: &dyn Pace| {
            let _room = room;
            Ok(audit::audit(&sample, &parts, pace)?)
        };
        self.start_job("audit", started_by, Vec::new(), work, move |engine, audit, output| {
            output.write(&audit, &audit.metrics)?;
            let exists = |id: &_| engine.collections().iter().any(|it| it.manifest.id == *id);
            if let Some(id) = publish_to.filter(exists) {
                engine.archive_or_new()?.put(&published_key(id), &audit)?;
            }
            Ok(Finished::Reported)
        })
    }

    pub fn start_tuning(
        self: &Arc<Self>,
        started_by: Option<String>,
        sample: Sample,
        goal: Goal,
    ) -> Result<Job> {
        let room = memory::reserve(sample.working_bytes())?;
        let work = move |pace: &dyn Pace| {
            let _room = room;
            Ok(audit::tune(&sample, goal, pace)?)
        };
        self.start_job("tune", started_by, Vec::new(), work, |_, tuning, output| {
            output.write(&tuning, &tuning.curve).and(Ok(Finished::Reported))
        })
    }

    pub(in crate::engine) fn withdraw_audit(&self, id: CollectionId) -> Result<()> {
        self.archive().map_or(Ok(()), |it| it.remove(&[&published_key(id)]).map(drop))
    }

    /// A report of the collection's, followed by the metrics of the audit published to it.
    pub fn with_published_audit(
        &self,
        collection: &Collection,
        mut report: Report,
    ) -> Result<Report> {
        let audit: Option<Audit> =
            self.archive().map_or(Ok(None), |it| it.get(&published_key(collection.manifest.id)))?;
        report
            .metrics
            .extend(audit.into_iter().flat_map(|it| it.metrics).filter(|it| it.n.is_some()));
        Ok(report)
    }
}
