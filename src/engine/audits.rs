//! Audits and tunings as jobs, and the audits that a collection's report shows.

use std::sync::Arc;

use super::{Collection, Engine, Error, Job, Result};
use crate::audit::{self, Audit, Goal, Part, Sample};
use crate::leakage::Report;
use crate::model::Settings;

/// By the collection's id, so that one recreated under its name starts with none.
pub(super) fn published_key(id: crate::privacy::CollectionId) -> String {
    format!("audit {}", hex::encode(id.0))
}

impl Engine {
    /// The result replaces any audit that `publish_to` shows.
    pub fn start_audit(
        self: &Arc<Self>,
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
        let publish = move |engine: &Engine, audit: &Audit| {
            let exists = |id: &_| engine.collections().iter().any(|it| it.manifest.id == *id);
            publish_to.filter(exists).map_or(Ok(()), |id| engine.file(&published_key(id), audit))
        };
        self.start_job("audit", move |pace| audit::audit(&sample, &parts, pace), publish)
    }

    pub fn start_tuning(self: &Arc<Self>, sample: Sample, goal: Goal) -> Result<Job> {
        self.start_job("tune", move |pace| audit::tune(&sample, goal, pace), |_, _| Ok(()))
    }

    /// The collection's own report, followed by the metrics of the audit published to it.
    pub fn leakage(&self, collection: &Collection) -> Result<Report> {
        let mut report = collection.leakage();
        let audit: Option<Audit> = self.filed(&published_key(collection.manifest.id))?;
        report
            .metrics
            .extend(audit.into_iter().flat_map(|it| it.metrics).filter(|it| it.n.is_some()));
        Ok(report)
    }
}
