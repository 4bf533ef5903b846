//! Erases deleted items from the output of jobs, which would otherwise keep their ids.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde_json::Value;

use super::output::{JobOutput, page_prefix};
use super::queue::Jobs;
use super::record::{self, Filed, JobState};
use crate::engine::archive::Archive;
use crate::engine::read::facts::Standing;
use crate::engine::{Collection, Engine, Error, Result, system};
use crate::model::Id;

/// The fields that name an item, with the place of its collection among the job's.
const NAMING_FIELDS: [(&str, usize); 4] =
    [("id", 0), ("duplicate_of", 0), ("via", 0), ("other_id", 1)];

fn named_items(entry: &Value) -> impl Iterator<Item = (usize, Id)> {
    let named =
        |&(field, source): &(&str, usize)| Some((source, Id::new(entry[field].as_str()?).ok()?));
    NAMING_FIELDS.iter().filter_map(named)
}

/// The items that `entries` name and that are no longer stored.
fn deleted(entries: &[Value], sources: &[Arc<Collection>]) -> Result<HashSet<(usize, Id)>> {
    let mut deleted = HashSet::new();
    for (at, source) in sources.iter().enumerate() {
        let named = Vec::from_iter(entries.iter().flat_map(named_items).filter(|it| it.0 == at));
        let standings: Vec<Standing> = source.facts(named.iter().map(|it| &it.1))?;
        deleted.extend(
            named.into_iter().zip(standings).filter(|it| it.1.first_row.is_none()).map(|it| it.0),
        );
    }
    Ok(deleted)
}

/// Removes the rows and examples that name an item which is no longer stored.
fn scrub(output: &JobOutput, sources: &[Arc<Collection>]) -> Result<()> {
    let mut result: Value = output.result()?;
    let mut has_lost_rows = false;
    for number in 1.. {
        let Some(page) = output.page(number)? else { break };
        let lines = Vec::from_iter(page.split_inclusive(|&it| it == b'\n'));
        let rows = lines
            .iter()
            .map(|line| serde_json::from_slice(line))
            .collect::<serde_json::Result<Vec<_>>>();
        let rows = rows.map_err(|_| Error::damaged("a job's rows are unreadable"))?;
        let deleted = deleted(&rows, sources)?;
        if deleted.is_empty() {
            continue;
        }
        let stays = |entry: &Value| !named_items(entry).any(|item| deleted.contains(&item));
        let kept =
            Vec::from_iter(lines.into_iter().zip(&rows).filter(|it| stays(it.1)).map(|it| it.0))
                .concat();
        // The result goes first, so that a crash cannot leave it with rows that look untouched.
        if !std::mem::replace(&mut has_lost_rows, true) {
            let fields = result.as_object_mut().expect("a result is an object");
            // It numbers items by their rows.
            fields.remove("dendrogram");
            fields.insert("erased".into(), true.into());
        }
        for list in result.as_object_mut().into_iter().flat_map(|it| it.values_mut()) {
            list.as_array_mut().into_iter().for_each(|it| it.retain(stays));
        }
        output.put_page(0, result.to_string().into_bytes())?;
        output.put_page(number, kept)?;
    }
    Ok(())
}

impl Filed {
    /// Scrubs a job that is done, if anything was written to `sources` since it last was.
    pub(in crate::engine) fn scrub(
        &mut self,
        archive: &Archive,
        sources: &[Arc<Collection>],
    ) -> Result<bool> {
        sources.iter().try_for_each(|source| source.catch_up())?;
        let heads = record::heads(sources);
        if heads == self.heads {
            return Ok(false);
        }
        scrub(&JobOutput::new(archive.clone(), &self.job.id, Some(&sources[0])), sources)?;
        (self.heads, self.scrubbed_at) = (heads, system::now());
        Ok(true)
    }
}

impl Jobs {
    /// Scrubs the ended jobs that `is_due` picks, and returns whether the archive changed. One
    /// with a locked collection has to wait.
    fn scrub(
        &self,
        archive: &Archive,
        collections: &[Arc<Collection>],
        is_due: impl Fn(&Filed) -> bool,
    ) -> Result<bool> {
        let mut has_changed = false;
        for listed in record::all(archive)?.into_iter().filter(is_due) {
            let (live, _lock) = (self.live.lock(), archive.lock_jobs()?);
            let filed = archive.get::<Filed>(&record::key(&listed.job.id))?;
            let Some(mut filed) = filed.filter(|it| !live.contains_key(&it.job.id)) else {
                continue;
            };
            if filed.job.state != JobState::Done {
                has_changed |= archive.remove(&[&page_prefix(&filed.job.id)])? > 0;
            } else if let Some(sources) = filed.sources_among(collections)
                && filed.scrub(archive, &sources)?
            {
                has_changed = true;
                archive.put(&record::key(&filed.job.id), &filed)?;
            }
        }
        Ok(has_changed)
    }

    /// Scrubs each job often enough that no deleted id stays in it past `deadline`.
    pub(in crate::engine) fn scrub_overdue(
        &self,
        collections: &[Arc<Collection>],
        deadline: Duration,
    ) -> Result<()> {
        let (now, pause) = (system::now(), (deadline.as_secs() / 60).max(1));
        let archive = collections.iter().find(|it| it.name().is_archive());
        let Some(archive) = archive.filter(|_| self.next_scrub.load(Ordering::Relaxed) <= now)
        else {
            return Ok(());
        };
        self.next_scrub.store(now + pause, Ordering::Relaxed);
        let is_due = |it: &Filed| now + pause > it.scrubbed_at + deadline.as_secs();
        if self.scrub(&Archive(archive.clone()), collections, is_due)? {
            archive.purge()?;
        }
        Ok(())
    }
}

impl Engine {
    /// Returns once every item deleted or replaced before the call is gone from the disk: from its
    /// collection, and from the output of jobs.
    pub fn purge(&self, collection: &Collection) -> Result<()> {
        collection.purge()?;
        let Some(archive) = self.archive() else { return Ok(()) };
        archive.0.catch_up()?;
        let reads_it = |it: &Filed| it.reads(collection.manifest.id);
        if record::all(&archive)?.iter().any(reads_it) {
            self.jobs.scrub(&archive, &self.collections(), reads_it)?;
            archive.0.purge()?;
        }
        Ok(())
    }

    /// Cancels and erases the jobs that read a collection which is being dropped.
    pub(in crate::engine) fn erase_jobs_of(&self, id: crate::privacy::CollectionId) -> Result<()> {
        let Some(archive) = self.archive() else { return Ok(()) };
        let (live, lock, mut removed) = (self.jobs.live.lock(), archive.lock_jobs()?, 0);
        for Filed { job, .. } in record::all(&archive)?.into_iter().filter(|it| it.reads(id)) {
            self.jobs.stop(&job.id, &live);
            removed += record::remove(&archive, &job.id)?;
        }
        drop((live, lock));
        match (removed > 0).then(|| archive.0.purge()) {
            // They are removed, and on a full disk the drop is what makes room to purge them.
            Some(Err(Error::Store(error))) => tracing::warn!("a purge of jobs must wait: {error}"),
            outcome => outcome.transpose().map(drop)?,
        }
        Ok(())
    }
}
