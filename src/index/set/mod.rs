//! The index for sets, text and fields.
//!
//! Bands answer threshold queries on large sets, at a cost that hardly grows with the collection.
//! They cannot see low similarities or containment, and neighbours among small sets have low
//! similarity, so all other queries use exact postings. Each is built when it is first needed.

mod bands;
mod lists;
mod postings;
mod records;
mod search;
pub mod similarity;

pub use self::records::Records;

use self::bands::{Banding, Bands};
use self::postings::Postings;
use super::Slot;
use crate::model::{Keep, Measure, Query, SetSettings};
use crate::sketch::SetSketch;

/// Up to this mean size, postings are exact, smaller than bands, and about as fast.
const SMALL_SET: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum LookupKind {
    Bands,
    Postings,
}

/// A way to find candidates, built apart from its index so that queries need not wait.
pub struct Lookup(Option<Bands>, Option<Postings>);

pub struct SetIndex {
    threshold: f64,
    banding: Option<Banding>,
    keeps_elements: bool,
    records: Records,
    bands: Option<Bands>,
    postings: Option<Postings>,
}

impl SetIndex {
    pub fn new(settings: &SetSettings) -> Self {
        Self {
            threshold: settings.threshold,
            banding: Banding::for_threshold(settings.threshold),
            keeps_elements: settings.keep == Keep::Exact,
            records: Records::default(),
            bands: None,
            postings: None,
        }
    }

    pub fn append<'a>(&mut self, sketches: impl Iterator<Item = &'a SetSketch>) {
        let first = self.records.slots() as Slot;
        let leads = |(slot, sketch)| (self.records.push(sketch) == slot).then_some(slot);
        let leaders: Vec<Slot> = (first..).zip(sketches).filter_map(leads).collect();
        if let Some(bands) = &mut self.bands {
            bands.add(&leaders, self.records.signatures());
        }
        if let Some(postings) = &mut self.postings {
            add_postings(postings, &leaders, &self.records);
        }
        // From the start, keep up whatever answers a query at the collection's own threshold.
        if let Some(kind) = self.lookup_for(true).filter(|_| first == 0) {
            self.install(self.build(kind));
        }
    }

    /// `None` stands for a scan of the signatures.
    fn lookup_for(&self, suits_bands: bool) -> Option<LookupKind> {
        let is_small = self.keeps_elements && self.records.mean_size() <= SMALL_SET;
        if suits_bands && self.banding.is_some() && !is_small {
            return Some(LookupKind::Bands);
        }
        self.keeps_elements.then_some(LookupKind::Postings)
    }

    fn lookup_for_query(&self, query: &Query) -> Option<LookupKind> {
        self.lookup_for(
            query.threshold.is_some_and(|threshold| threshold >= self.threshold)
                && !query.exact
                && query.measure != Some(Measure::Containment),
        )
    }

    pub fn has(&self, kind: LookupKind) -> bool {
        match kind {
            LookupKind::Bands => self.bands.is_some(),
            LookupKind::Postings => self.postings.is_some(),
        }
    }

    /// What to build and install, or else `query` is answered by a scan.
    pub fn missing_for(&self, query: &Query) -> Option<LookupKind> {
        self.lookup_for_query(query).filter(|&kind| !self.has(kind))
    }

    /// About the memory that a lookup would take.
    pub fn lookup_bytes(&self, kind: LookupKind) -> usize {
        16 * match kind {
            LookupKind::Bands => self.records.slots() * self.banding.map_or(0, |it| it.bands),
            LookupKind::Postings => self.records.element_count(),
        }
    }

    pub fn build(&self, kind: LookupKind) -> Lookup {
        let leaders = self.records.leaders();
        match (kind, self.banding) {
            (LookupKind::Bands, Some(banding)) => {
                let mut bands = Bands::new(banding, leaders.len());
                leaders.chunks(256).for_each(|run| bands.add(run, self.records.signatures()));
                Lookup(Some(bands), None)
            }
            _ => {
                let mut postings = Postings::new(self.records.element_count() / 8);
                leaders.chunks(64).for_each(|run| add_postings(&mut postings, run, &self.records));
                Lookup(None, Some(postings))
            }
        }
    }

    /// No record may have been appended since the lookup was built.
    pub fn install(&mut self, Lookup(bands, postings): Lookup) {
        self.bands = bands.or(self.bands.take());
        self.postings = postings.or(self.postings.take());
    }

    /// About how many nanoseconds `query` takes, besides hashing it.
    pub fn cost(&self, query: &Query) -> f32 {
        let slots = self.records.slots() as f32;
        match self.lookup_for_query(query) {
            Some(kind) if !self.has(kind) => 4.0 * slots + self.records.element_count() as f32,
            Some(LookupKind::Bands) => 5_000.0 + slots / 100.0,
            Some(LookupKind::Postings) => slots / 2.0,
            None => slots * 4.0,
        }
    }

    pub fn largest_bucket(&self) -> usize {
        let bands = self.bands.as_ref().map(|bands| &bands.lists);
        let lists = bands.or(self.postings.as_ref().map(|postings| &postings.lists));
        lists
            .map_or(self.records.slots(), |lists| lists.longest().max(self.records.largest_group()))
    }

    pub fn memory_bytes(&self) -> usize {
        self.records.memory_bytes()
            + self.bands.as_ref().map_or(0, |bands| bands.lists.memory_bytes())
            + self.postings.as_ref().map_or(0, Postings::memory_bytes)
    }
}

fn add_postings(postings: &mut Postings, leaders: &[Slot], records: &Records) {
    let mut pairs = Vec::new();
    for &slot in leaders {
        pairs.extend(records.elements(slot).iter().map(|&element| (element, slot)));
    }
    postings.add(&pairs);
}
