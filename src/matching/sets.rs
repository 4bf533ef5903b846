//! Sets with signatures, and the scores of their pairs.

use crate::index::{SetRecords, similarity};
use crate::kernel::distinct::ScratchSet;
use crate::kernel::footprint::Footprint;
use crate::kernel::minhash::{self, SLOTS, Signature};
use crate::model::Keep;
use crate::sketch::SetSketch;

pub struct Sets {
    records: SetRecords,
    /// For each record, the first identical one, which alone has elements.
    leaders: Vec<u32>,
    keeps_elements: bool,
}

impl Sets {
    pub fn new(keep: Keep) -> Self {
        let keeps_elements = keep == Keep::Exact;
        Self { records: SetRecords::default(), leaders: Vec::new(), keeps_elements }
    }

    pub fn push(&mut self, sketch: &SetSketch) {
        self.leaders.push(self.records.push(sketch));
    }

    pub fn signatures(&self) -> &[Signature] {
        self.records.signatures()
    }

    pub fn size(&self, record: u32) -> Option<usize> {
        self.keeps_elements.then(|| self.elements(record).len())
    }

    fn elements(&self, record: u32) -> &[u32] {
        self.records.elements(self.leaders[record as usize])
    }

    /// The fewest agreeing slots with which a pair is worth scoring.
    pub fn least_likely(&self, threshold: f32) -> u8 {
        let slack = if self.keeps_elements { similarity::lowest_likely } else { |it| it };
        least_agreeing(slack(threshold))
    }

    /// The first record identical to this one.
    pub fn leader(&self, record: u32) -> u32 {
        self.leaders[record as usize]
    }

    /// Each record's footprint, if the sets are kept and are small enough for that to tell.
    pub fn footprints(&self, threshold: f32) -> Option<Vec<Footprint>> {
        let allowance = Footprint::allowance(self.records.mean_size(), threshold);
        let footprint = |record| Footprint::new(self.elements(record), threshold);
        (self.keeps_elements && allowance <= Footprint::USEFUL_ALLOWANCE)
            .then(|| (0..self.leaders.len() as u32).map(footprint).collect())
    }

    pub fn scorer(&self) -> Scorer<'_> {
        Scorer { sets: self, loaded: None, elements: ScratchSet::default() }
    }
}

/// The fewest agreeing slots that stand for `estimate` or more.
pub fn least_agreeing(estimate: f32) -> u8 {
    (0..SLOTS as u8)
        .find(|&it| similarity::estimate(it).max(0.0) >= estimate)
        .unwrap_or(SLOTS as u8)
}

/// Scores pairs, fastest when the first record stays the same.
pub struct Scorer<'a> {
    sets: &'a Sets,
    loaded: Option<u32>,
    elements: ScratchSet,
}

impl Scorer<'_> {
    pub fn score(&mut self, record: u32, other: u32) -> f32 {
        let sets = self.sets;
        if sets.leaders[record as usize] == sets.leaders[other as usize] {
            return 1.0;
        }
        if !sets.keeps_elements {
            let [a, b] = [record, other].map(|it| &sets.signatures()[it as usize]);
            return similarity::estimate(minhash::agreement(a, b)).max(0.0);
        }
        let (ours, theirs) = (sets.elements(record), sets.elements(other));
        if self.loaded.replace(record) != Some(record) {
            self.elements.fill(ours);
        }
        let shared = self.elements.count_members(theirs);
        similarity::jaccard(shared, ours.len() as u32, theirs.len() as u32)
    }
}
