//! The job that pairs the items of two collections.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use super::Finished;
use super::output::JobOutput;
use super::roster::Roster;
use crate::engine::{Collection, Engine, Error, Job, Result};
use crate::matching::{self, Corpus, HistogramBin, Links};
use crate::model::{Invalid, Kind, Pace, Stage};

/// A pair that a link found.
#[derive(Serialize, ToSchema)]
pub struct LinkRow<'a> {
    id: &'a str,
    /// An item of the collection that `with` names.
    other_id: &'a str,
    score: f32,
}

/// What a link found. Its rows list the pairs.
#[derive(Serialize, ToSchema)]
pub struct LinkResult {
    items: usize,
    other_items: usize,
    /// The pairs that meet the threshold.
    pairs: usize,
    /// The rows: those pairs, or with `one_to_one` the ones chosen.
    links: usize,
    /// Items whose noisy sketches are too full to be matched with any.
    saturated: usize,
    /// The scores come from sketches alone.
    estimated: bool,
    /// In the lossy modes: the pairs expected to meet the threshold through randomness alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    predicted_false_matches: Option<f64>,
    /// The scores of all pairs, lowest first.
    histogram: Vec<HistogramBin>,
}

impl Engine {
    /// With no `threshold`, that of `first` applies.
    pub fn start_link(
        self: &Arc<Self>,
        started_by: Option<String>,
        [first, other]: [Arc<Collection>; 2],
        threshold: Option<f64>,
        one_to_one: bool,
    ) -> Result<Job> {
        if Arc::ptr_eq(&first, &other) {
            let detail = "must name another collection; dedup finds the pairs within one";
            return Err(Invalid::new("with", detail).into());
        }
        check_comparable(&first, &other)?;
        let threshold = first.job_threshold(threshold)?;
        let sources = vec![first.clone(), other.clone()];
        let work = move |pace: &dyn Pace| link(&first, &other, threshold, one_to_one, pace);
        self.start_job("link", started_by, sources, work, |_, found, output| found.report(output))
    }
}

fn check_comparable(first: &Collection, other: &Collection) -> Result<()> {
    let (ours, theirs) = (first.settings(), other.settings());
    let fingerprints = [first, other].map(|it| it.peek(|state| state.fingerprint));
    // Vectors that no key has rotated compare as they are.
    let is_keyless = matches!(ours.kind(), Kind::Vector { .. }) && !first.guard.rotates_vectors();
    let reason = if ours.sketch_description() != theirs.sketch_description()
        || ours.spec().keep != theirs.spec().keep
        || ours.is_sketched_by_client() != theirs.is_sketched_by_client()
    {
        "they differ in kind, keep, sketched_by, a sketch setting or a lossy mode's parameters"
    } else if ours.is_sketched_by_client() {
        match fingerprints {
            [Some(ours), Some(theirs)] if ours != theirs => "they were made with different secrets",
            _ => return Ok(()),
        }
    } else if is_keyless || first.manifest.keys.hash.is_same_as(&other.manifest.keys.hash) {
        return Ok(());
    } else {
        "each has its own hash key; create one with sketch_like naming the other"
    };
    Err(Error::NotComparable(reason))
}

struct Found {
    roster: Roster,
    links: Vec<matching::Pair>,
    result: LinkResult,
}

fn link(
    first: &Collection,
    other: &Collection,
    threshold: f64,
    one_to_one: bool,
    pace: &dyn Pace,
) -> Result<Found> {
    let (settings, mut roster) = (first.settings(), Roster::default());
    let mut corpus = Corpus::new(settings, &first.guard);
    roster.read(first, &mut corpus, Some(threshold), &Stage(pace, 0.0..0.1), |_| {})?;
    let items = roster.ids.len();
    roster.read(other, &mut corpus, Some(threshold), &Stage(pace, 0.1..0.2), |_| {})?;
    let other_items = roster.ids.len() - items;
    // One that was empty may have got its first sketches while the job waited.
    check_comparable(first, other)?;

    let Links { links, pairs, histogram } =
        matching::link(&corpus, items as u32, threshold, one_to_one, &Stage(pace, 0.2..1.0))?;
    let false_matches = roster.mean_false_match_chance() * items as f64 * other_items as f64;
    let result = LinkResult {
        items,
        other_items,
        pairs,
        links: links.len(),
        saturated: roster.saturated,
        estimated: settings.scores_are_estimates(),
        predicted_false_matches: settings.mode().is_lossy().then_some(false_matches),
        histogram,
    };
    Ok(Found { roster, links, result })
}

impl Found {
    fn report(&self, output: &JobOutput) -> Result<Finished> {
        let rows = self.links.iter().map(|pair| LinkRow {
            id: self.roster.id(pair.record),
            other_id: self.roster.id(pair.other),
            score: pair.score,
        });
        output.write(&self.result, rows).and(Ok(Finished::Reported))
    }
}
