//! The job that finds a collection's duplicates, and deletes them if asked to.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use super::Finished;
use super::output::JobOutput;
use super::roster::Roster;
use crate::engine::read::read_places;
use crate::engine::write::plan::Change;
use crate::engine::{Collection, Engine, Job, Result};
use crate::matching::{self, Corpus, Dropped, Duplicates, Grouping, Preference, Ranking, Rule};
use crate::model::{Invalid, Pace, Stage};
use crate::privacy::check_false_matches;
use crate::store::RowNumber;

const EXAMPLES: usize = 10;
/// Items read to refuse at once what the job would refuse after reading them all.
const FIRST_LOOK: usize = 256;

#[derive(Debug, Clone, Default)]
pub struct Dedup {
    /// By default the collection's, unless the duplicates are to be deleted.
    pub threshold: Option<f64>,
    pub keep: Preference,
    pub grouping: Grouping,
    /// Delete the duplicates, instead of only listing them.
    pub apply: bool,
}

/// An item to drop.
#[derive(Serialize, ToSchema)]
pub struct DedupRow<'a> {
    id: &'a str,
    /// The item that is kept in its place.
    duplicate_of: &'a str,
    score: f32,
    /// With `connected` grouping: the item that the score is against.
    #[serde(skip_serializing_if = "Option::is_none")]
    via: Option<&'a str>,
}

/// An item that has duplicates.
#[derive(Serialize, ToSchema)]
struct Group<'a> {
    /// The item that is kept.
    id: &'a str,
    /// It and its duplicates.
    size: usize,
}

/// What a dedup found. Its rows list the items to drop.
#[derive(Serialize, ToSchema)]
pub struct DedupResult<'a> {
    threshold: f64,
    items: usize,
    duplicates: usize,
    share_removed: f64,
    /// The duplicates were deleted.
    applied: bool,
    /// Items that were kept although they had more near misses than are checked.
    crowded: usize,
    /// Items whose noisy sketches are too full to be matched with any.
    saturated: usize,
    /// The scores come from sketches alone.
    estimated: bool,
    /// In the lossy modes: the pairs expected to meet the threshold through randomness alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    predicted_false_matches: Option<f64>,
    largest_groups: Vec<Group<'a>>,
    /// The rows with the worst scores, to judge the threshold by.
    near_threshold: Vec<DedupRow<'a>>,
}

fn pairs_among(items: usize) -> f64 {
    items as f64 * items.saturating_sub(1) as f64 / 2.0
}

impl Engine {
    pub fn start_dedup(
        self: &Arc<Self>,
        started_by: Option<String>,
        collection: Arc<Collection>,
        dedup: Dedup,
    ) -> Result<Job> {
        let Dedup { threshold, keep, grouping, apply } = dedup;
        let rule = Rule { threshold: collection.job_threshold(threshold)?, grouping };
        keep.check(collection.settings())?;
        if apply && threshold.is_none() {
            // The collection's only tunes its bands, and by default is far too low to delete by.
            return Err(Invalid::new("threshold", "is required with apply").into());
        }
        if apply {
            collection.check_scores_may_remove("apply")?;
            collection.check_false_matches_by_sample(rule.threshold)?;
        }
        let deletes_before = apply.then(|| collection.peek(|state| state.head));
        let (reader, writer) = (collection.clone(), collection.clone());
        self.start_job(
            "dedup",
            started_by,
            vec![collection],
            move |pace| reader.find_duplicates(rule, keep, apply, pace),
            move |_, (roster, found), output| {
                writer.conclude(&roster, found, rule, deletes_before, output)
            },
        )
    }
}

impl Collection {
    fn check_false_matches_by_sample(&self, threshold: f64) -> Result<()> {
        if !self.settings().mode().is_lossy() {
            return Ok(());
        }
        let (log, sample) = self.peek(|state| (state.log.clone(), state.sample(FIRST_LOOK)));
        let sample = read_places(&log, &sample, usize::MAX, |release| release)?;
        let chances = sample.iter().map(|release| self.false_match_chance(release, threshold));
        let mean = chances.sum::<f64>() / sample.len().max(1) as f64;
        Ok(check_false_matches(mean, pairs_among(self.total_count()?.items), "apply")?)
    }

    fn find_duplicates(
        &self,
        rule: Rule,
        keep: Preference,
        apply: bool,
        pace: &dyn Pace,
    ) -> Result<(Roster, Duplicates)> {
        let (mut roster, mut ranking) = (Roster::default(), Ranking::new(keep));
        let (mut corpus, reading) =
            (Corpus::new(self.settings(), &self.guard), Stage(pace, 0.0..0.3));
        roster.read(self, &mut corpus, Some(rule.threshold), &reading, |it| {
            ranking.push(it.payload())
        })?;
        if apply {
            let pairs = pairs_among(roster.ids.len());
            check_false_matches(roster.mean_false_match_chance(), pairs, "apply")?;
        }
        let mut order = roster.scroll_order();
        ranking.sort(&corpus, &mut order)?;
        Ok((roster, matching::dedup(corpus, &order, rule, &Stage(pace, 0.3..1.0))?))
    }

    /// `deletes_before` is the log's head when the job was asked for, unless it is a dry run.
    fn conclude(
        &self,
        roster: &Roster,
        mut found: Duplicates,
        rule: Rule,
        deletes_before: Option<RowNumber>,
        output: &JobOutput,
    ) -> Result<Finished> {
        let Some(head) = deletes_before else {
            self.report(roster, &found, rule, false, output)?;
            return Ok(Finished::Reported);
        };
        // Others may have written meanwhile. An item goes only if it, and those that it was judged
        // by, are still as they were.
        let (_busy, turn) = (self.activity.writing(), self.take_turn()?);
        let records = Vec::from_iter(found.dropped.iter().flat_map(|it| [it.record, it.kept]));
        let places = self.places(records.iter().map(|&record| &roster.ids[record as usize]))?;
        let mut unchanged = HashSet::new();
        for (record, place) in records.into_iter().zip(places) {
            let row = roster.rows[record as usize];
            if row < head && place.is_some_and(|place| place.address.row == row) {
                unchanged.insert(record);
            }
        }
        let stands = |it: &Dropped| unchanged.contains(&it.record) && unchanged.contains(&it.kept);
        // Any member of a connected group may be what holds it together.
        let is_cut = |it: &&Dropped| rule.grouping == Grouping::Connected && !stands(it);
        let cut: HashSet<u32> = found.dropped.iter().filter(is_cut).map(|it| it.kept).collect();
        found.dropped.retain(|it| stands(it) && !cut.contains(&it.kept));
        // Nothing is deleted unless its row is stored.
        self.report(roster, &found, rule, true, output)?;
        let ids = found.dropped.iter().map(|it| roster.ids[it.record as usize].clone()).collect();
        self.commit(&turn, Change::Delete(ids), None)?;
        Ok(Finished::Deleted)
    }

    fn report(
        &self,
        roster: &Roster,
        Duplicates { dropped, crowded }: &Duplicates,
        rule: Rule,
        applied: bool,
        output: &JobOutput,
    ) -> Result<()> {
        let (settings, items) = (self.settings(), roster.ids.len());
        let row = |it: &Dropped| DedupRow {
            id: roster.id(it.record),
            duplicate_of: roster.id(it.kept),
            score: it.score,
            via: (rule.grouping == Grouping::Connected).then(|| roster.id(it.via)),
        };
        let mut keepers = Vec::from_iter(dropped.iter().map(|it| it.kept));
        keepers.sort_unstable();
        let group = |run: &[u32]| Group { id: roster.id(run[0]), size: run.len() + 1 };
        let mut largest_groups = Vec::from_iter(keepers.chunk_by(u32::eq).map(group));
        largest_groups.sort_by_key(|group| Reverse(group.size));
        largest_groups.truncate(EXAMPLES);
        let mut worst = Vec::from_iter(dropped);
        worst.sort_by(|a, b| settings.merit(a.score).total_cmp(&settings.merit(b.score)));

        let false_matches = roster.mean_false_match_chance() * pairs_among(items);
        let result = DedupResult {
            threshold: rule.threshold,
            items,
            duplicates: dropped.len(),
            share_removed: dropped.len() as f64 / items.max(1) as f64,
            applied,
            crowded: *crowded,
            saturated: roster.saturated,
            estimated: settings.scores_are_estimates(),
            predicted_false_matches: settings.mode().is_lossy().then_some(false_matches),
            largest_groups,
            near_threshold: worst.into_iter().take(EXAMPLES).map(row).collect(),
        };
        output.write(&result, dropped.iter().map(row))
    }
}
