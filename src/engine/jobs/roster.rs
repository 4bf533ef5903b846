//! Reads a collection, as it stands at one moment, into a corpus for a job.

use crate::engine::upkeep::census::Census;
use crate::engine::{Collection, Result};
use crate::matching::Corpus;
use crate::model::{Id, Invalid, Pace};
use crate::privacy::{Entry, Release};
use crate::store::{RowNumber, Shard};

/// The items behind a corpus's records.
#[derive(Default)]
pub struct Roster {
    pub ids: Vec<Id>,
    pub rows: Vec<RowNumber>,
    first_rows: Vec<RowNumber>,
    /// The items whose sketches are too full to match anything.
    pub saturated: usize,
    /// The sum of each item's chance of a false match.
    false_match_chances: f64,
}

impl Roster {
    /// Adds the collection's items, and their sketches to `corpus`. `visit` sees each.
    pub fn read(
        &mut self,
        collection: &Collection,
        corpus: &mut Corpus,
        threshold: Option<f64>,
        pace: &dyn Pace,
        mut visit: impl FnMut(&Release),
    ) -> Result<()> {
        let Census { log, head, alive, .. } = collection.census(pace)?;
        let mut alive = alive.into_iter().peekable();
        log.replay_shard(Shard::WHOLE, 0..head, |entries| {
            for logged in &entries {
                if let Some(row) = alive.next_if_eq(&logged.row)
                    && let Entry::Put(release, version) = &logged.entry
                {
                    corpus.push(release.sketch());
                    self.ids.push(release.id().clone());
                    self.rows.push(row);
                    self.first_rows.push(version.first_row);
                    self.saturated += usize::from(collection.guard.is_saturated(release.sketch()));
                    self.false_match_chances +=
                        threshold.map_or(0.0, |it| collection.false_match_chance(release, it));
                    visit(release);
                }
            }
            Ok(pace.reached(entries.last().map_or(0, |it| it.row as usize), head as usize)?)
        })?;
        Ok(())
    }

    pub fn id(&self, record: u32) -> &str {
        self.ids[record as usize].as_str()
    }

    /// The records in the order in which their ids were first stored.
    pub fn scroll_order(&self) -> Vec<u32> {
        let mut order = Vec::from_iter(0..self.ids.len() as u32);
        order.sort_by_key(|&record| self.first_rows[record as usize]);
        order
    }

    pub fn mean_false_match_chance(&self) -> f64 {
        self.false_match_chances / self.ids.len().max(1) as f64
    }
}

impl Collection {
    /// A saturated sketch is matched with nothing.
    pub(in crate::engine) fn false_match_chance(&self, release: &Release, threshold: f64) -> f64 {
        let sketch = release.sketch();
        let is_compared = !self.guard.is_saturated(sketch);
        if is_compared { self.guard.false_match_chance(sketch, threshold) } else { 0.0 }
    }

    /// Refuses a job whose scores would be noise alone.
    pub(in crate::engine) fn check_items_compare(&self) -> std::result::Result<(), Invalid> {
        if self.settings().spec().privacy.tolerance.is_none() {
            return Ok(());
        }
        let detail = "this mechanism's sketches are too noisy to compare with each other; use a collection with the default mechanism";
        Err(Invalid::new("", detail))
    }

    /// Refuses `field`, which would remove items, where a score says too little of the records.
    pub(in crate::engine) fn check_scores_may_remove(
        &self,
        field: &str,
    ) -> std::result::Result<(), Invalid> {
        self.check_items_compare().map_err(|error| error.within(field))?;
        if self.settings().spec().privacy.block.is_none() {
            return Ok(());
        }
        let detail = "with privacy.block a score is the mean of the blocks' cosines, which unlike vectors can share; use a collection without it";
        Err(Invalid::new(field, detail))
    }

    /// The threshold given, or else the collection's own.
    pub(in crate::engine) fn job_threshold(
        &self,
        given: Option<f64>,
    ) -> std::result::Result<f64, Invalid> {
        self.check_items_compare()?;
        let threshold = given.or(self.settings().spec().threshold);
        let threshold = threshold.ok_or_else(|| Invalid::new("threshold", "is required"))?;
        self.settings().check_threshold(threshold).and(Ok(threshold))
    }
}
