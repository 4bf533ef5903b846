//! Decides which records are duplicates, and of which.

use rayon::prelude::*;

use super::corpus::{Corpus, Held};
use super::targets::{Hits, Targets};
use super::{Result, dedup_sets};
use crate::index::Bitset;
use crate::model::{Pace, Stage, limits};

/// Records searched at once, on all cores, before any of them is settled.
const AHEAD: usize = 128;

/// What makes a record a duplicate.
#[derive(Debug, Clone, Copy, Default, PartialEq, serde::Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Grouping {
    /// It meets the threshold against a record that is kept.
    #[default]
    Kept,
    /// A chain of pairs that meet the threshold leads to one, however unlike it that one is.
    Connected,
}

#[derive(Debug, Clone, Copy)]
pub struct Rule {
    pub threshold: f64,
    pub grouping: Grouping,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Dropped {
    pub record: u32,
    pub kept: u32,
    /// The record that `score` is against: the kept one, unless the grouping is by chains.
    pub via: u32,
    pub score: f32,
}

#[derive(Default)]
pub struct Duplicates {
    /// By record number.
    pub dropped: Vec<Dropped>,
    /// Records that were kept although they had more near misses than are checked.
    pub crowded: usize,
}

/// `order` lists every record, those most worth keeping first.
pub fn dedup(corpus: Corpus, order: &[u32], rule: Rule, pace: &dyn Pace) -> Result<Duplicates> {
    let mut duplicates = match &corpus.held {
        Held::Sets(sets) => dedup_sets::dedup(sets, order, rule, pace)?,
        Held::Vectors(_) | Held::Symbols(..) => by_claiming(&corpus, order, rule, pace)?,
    };
    duplicates.dropped.sort_unstable_by_key(|it| it.record);
    Ok(duplicates)
}

/// Each record that is kept claims all its matches. Those never search, unless the grouping is by
/// chains, so many copies cost about as much as one.
fn by_claiming(corpus: &Corpus, order: &[u32], rule: Rule, pace: &dyn Pace) -> Result<Duplicates> {
    let mut targets = Targets::to_search(corpus, 0..corpus.count() as u32, pace)?;
    targets.close_saturated();
    let mut claims = Claims { corpus, targets, rule, kept: Bitset::default(), dropped: Vec::new() };
    for (at, run) in order.chunks(AHEAD).enumerate() {
        Stage(pace, 0.2..1.0).reached(at * AHEAD, order.len())?;
        let run = Vec::from_iter(run.iter().copied().filter(|&it| claims.targets.is_open(it)));
        for (&record, hits) in run.iter().zip(claims.search_all(&run)) {
            if claims.targets.is_open(record) {
                claims.keep(record, hits, pace)?;
            }
        }
    }
    Ok(Duplicates { dropped: claims.dropped, crowded: 0 })
}

struct Claims<'a> {
    corpus: &'a Corpus<'a>,
    /// Records are open until they are dropped.
    targets: Targets<'a>,
    rule: Rule,
    kept: Bitset,
    dropped: Vec<Dropped>,
}

impl Claims<'_> {
    /// A first look, short enough to waste little on records that turn out to be claimed.
    fn search_all(&self, records: &[u32]) -> Vec<Hits> {
        records.par_iter().map(|&it| self.targets.search(it, self.rule.threshold, 32)).collect()
    }

    fn keep(&mut self, kept: u32, hits: Hits, pace: &dyn Pace) -> Result<()> {
        self.kept.insert(kept);
        let mut followed = self.dropped.len();
        self.claim(kept, kept, hits);
        while self.rule.grouping == Grouping::Connected && followed < self.dropped.len() {
            pace.check()?;
            let run = &self.dropped[followed..self.dropped.len().min(followed + AHEAD)];
            followed += run.len();
            // A copy would find only what its original did.
            let run = run.iter().filter(|it| !self.corpus.are_identical(it.record, it.via));
            let run = Vec::from_iter(run.map(|it| it.record));
            for (&via, hits) in run.iter().zip(self.search_all(&run)) {
                self.claim(kept, via, hits);
            }
        }
        Ok(())
    }

    fn claim(&mut self, kept: u32, via: u32, mut hits: Hits) {
        for look in 0.. {
            let before = self.dropped.len();
            for &(record, score) in &hits.hits {
                if !self.targets.is_open(record) || self.kept.contains(record) {
                    continue;
                }
                let own = self.corpus.pair_score(via, record);
                if own.is_none_or(|own| own >= self.rule.threshold as f32) {
                    let score = own.unwrap_or(score);
                    self.targets.close(record);
                    self.dropped.push(Dropped { record, kept, via, score });
                }
            }
            if !hits.truncated || (look > 0 && self.dropped.len() == before) {
                return;
            }
            hits = self.targets.search(via, self.rule.threshold, limits::K << look.min(8));
        }
    }
}
