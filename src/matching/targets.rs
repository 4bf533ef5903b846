//! Searches some of a corpus's records with any of them.

use std::convert::Infallible;
use std::ops::Range;

use super::corpus::{Corpus, Held};
use super::{Result, products};
use crate::index::{Bitset, Index, Scope, Slot};
use crate::model::{Content, Kind, Pace, Query};
use crate::privacy::Sketch;

/// The recall that vectors are matched with. Identical ones are always found.
pub const RECALL: f64 = 0.99;
/// Too few to fit a denoiser, which would draw noisy vectors together and raise their scores.
const CENTRE_SAMPLE: usize = 256;

pub struct Targets<'a> {
    corpus: &'a Corpus<'a>,
    records: Range<u32>,
    index: Index,
    /// The slots that may be hits, and their count.
    open: (Bitset, usize),
}

/// Records and their scores, best first.
pub struct Hits {
    pub hits: Vec<(u32, f32)>,
    pub truncated: bool,
}

impl<'a> Targets<'a> {
    /// Ready for [`scores`](Self::scores), but not to search.
    pub fn to_score(corpus: &'a Corpus, records: Range<u32>, pace: &dyn Pace) -> Result<Self> {
        let index = Index::new(corpus.settings, corpus.guard);
        let mut targets = Self { corpus, records, index, open: Default::default() };
        if let Held::Symbols(..) = corpus.held {
            targets.fill_index(pace)?;
        }
        Ok(targets)
    }

    /// Ready to search too. Sets with signatures are joined by bands instead.
    pub fn to_search(corpus: &'a Corpus, records: Range<u32>, pace: &dyn Pace) -> Result<Self> {
        let mut targets = Self::to_score(corpus, records.clone(), pace)?;
        if let Index::Vectors(index) = &mut targets.index {
            let sample = records.clone().step_by(records.len() / CENTRE_SAMPLE + 1);
            index.fit(&Vec::from_iter(sample.map(|it| corpus.vector(it).to_vec())));
            targets.fill_index(pace)?;
        }
        if let Index::Vectors(index) = &mut targets.index {
            index.train(&|| pace.should_stop());
        }
        pace.check().and(Ok(targets))
    }

    fn fill_index(&mut self, pace: &dyn Pace) -> Result<()> {
        for run in Vec::from_iter(self.records.clone()).chunks(64) {
            pace.check()?;
            self.corpus.with_sketches(run, |sketches| {
                self.index.append(sketches, self.index.stage(sketches));
            });
        }
        self.open.1 = self.records.len();
        (0..self.open.1 as Slot).for_each(|slot| _ = self.open.0.insert(slot));
        Ok(())
    }

    /// Saturated sketches match each other whatever they hold, so they are left out.
    pub fn close_saturated(&mut self) {
        for record in self.records.clone() {
            if self.corpus.with_sketch(record, |sketch| self.corpus.guard.is_saturated(sketch)) {
                self.close(record);
            }
        }
    }

    pub fn is_open(&self, record: u32) -> bool {
        self.open.0.contains(record - self.records.start)
    }

    /// Keeps an open record out of later hits.
    pub fn close(&mut self, record: u32) {
        self.open.0.remove(record - self.records.start);
        self.open.1 -= 1;
    }

    /// Up to `most` other open records that meet `threshold` against `record`.
    pub fn search(&self, record: u32, threshold: f64, most: usize) -> Hits {
        self.corpus.with_sketch(record, |sketch| {
            let is_left_out = self.open.1 == 0 || self.corpus.guard.is_saturated(sketch);
            let none = Hits { hits: Vec::new(), truncated: false };
            if is_left_out { none } else { self.search_with(record, sketch, threshold, most) }
        })
    }

    fn search_with(&self, record: u32, sketch: Sketch, threshold: f64, most: usize) -> Hits {
        let query = Query {
            k: Some(most),
            threshold: Some(threshold),
            recall: Some(RECALL),
            ..Query::like(Content::Set(Vec::new()))
        };
        let first = self.records.start;
        let except = self.records.contains(&record).then(|| record - first);
        let scope = Scope { alive: &self.open.0, alive_count: self.open.1, except, filter: None };
        let original = |slot: Slot| Ok::<_, Infallible>(self.corpus.vector(first + slot).to_vec());
        let probe = self.corpus.guard.probe_sketch(sketch);
        let Ok(mut found) = self.index.search(&probe, &query, &scope, original);
        found.hits.iter_mut().for_each(|hit| hit.0 += first);
        Hits { hits: found.hits, truncated: found.truncated }
    }

    /// For each of `records`, its scores against `others`, which must be targets.
    pub fn scores(&self, records: &[u32], others: &[u32]) -> Vec<Vec<f32>> {
        if let Kind::Vector { metric, .. } = *self.corpus.settings.kind() {
            return products::scores(self.corpus, metric, records, others);
        }
        let scores_of = |&record: &u32| {
            if let Held::Sets(sets) = &self.corpus.held {
                let mut scorer = sets.scorer();
                return others.iter().map(|&other| scorer.score(record, other)).collect();
            }
            let (first, mut scores) = (self.records.start, vec![0.0; self.records.len()]);
            let all = |sketch: Sketch| self.search_with(record, sketch, 0.0, self.records.len());
            for (other, score) in self.corpus.with_sketch(record, all).hits {
                scores[(other - first) as usize] = score;
            }
            others.iter().map(|&other| scores[(other - first) as usize]).collect()
        };
        records.iter().map(scores_of).collect()
    }
}
