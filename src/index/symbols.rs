//! Set sketches of the lossy modes. Their randomness breaks banding, so a query scans them all, but
//! it reads only its own bins: the bits are stored by bin, for tiles of 512 records.

use super::best::Best;
use super::sizes::Sizes;
use super::{Found, Scope, Slot};
use crate::kernel::count::{self, MOST_PER_PASS, Plane, Wanted};
use crate::kernel::{self, Floats, Line, Slab};
use crate::model::Query;
use crate::privacy::{SymbolMechanism, SymbolProbe, SymbolSketch};

pub const TILE: usize = 512;
/// A first look reads this many bins more than a hit may miss. Unrelated records match in fewer,
/// so it rules out most tiles.
const SPARE_BINS: usize = 24;

pub struct SymbolIndex {
    mechanism: SymbolMechanism,
    /// For each tile, for each bin, a plane for each bit of a symbol.
    planes: Slab<Plane>,
    slots: usize,
    /// Only randomized response leaves sizes that can be estimated.
    sizes: Option<Sizes>,
}

impl SymbolIndex {
    pub fn new(mechanism: SymbolMechanism) -> Self {
        let sizes = match mechanism {
            SymbolMechanism::Response(noise) => Some(Sizes::new(noise)),
            SymbolMechanism::Additive(_) | SymbolMechanism::Masked(_) => None,
        };
        Self { mechanism, planes: Slab::default(), slots: 0, sizes }
    }

    fn planes_per_tile(&self) -> usize {
        self.mechanism.bins() * self.mechanism.bits_per_symbol()
    }

    pub fn append(&mut self, mut sketches: &[&SymbolSketch]) {
        while !sketches.is_empty() {
            let word;
            (word, sketches) = sketches.split_at(sketches.len().min(64 - self.slots % 64));
            self.append_within_word(word);
        }
    }

    /// A record has a bit in every plane of its tile, so it pays to gather several records' first.
    fn append_within_word(&mut self, sketches: &[&SymbolSketch]) {
        let (first, per_tile) = (self.slots, self.planes_per_tile());
        let (bins, depth) = (self.mechanism.bins(), self.mechanism.bits_per_symbol());
        let mut words = vec![0u64; per_tile];
        kernel::vectorized(
            #[inline(always)]
            || {
                for (bit, words) in words.chunks_exact_mut(bins).enumerate() {
                    for (place, sketch) in (first % 64..).zip(sketches) {
                        for (word, &symbol) in words.iter_mut().zip(sketch.symbols()) {
                            *word |= (u64::from(symbol) >> bit & 1) << place;
                        }
                    }
                }
            },
        );
        if first.is_multiple_of(TILE) {
            self.planes.grow(per_tile);
        }
        let tile = &mut self.planes[first / TILE * per_tile..];
        for (bin, planes) in tile.chunks_exact_mut(depth).enumerate() {
            for (bit, plane) in planes.iter_mut().enumerate() {
                plane[first % TILE / 64] |= words[bit * bins + bin];
            }
        }
        self.slots += sketches.len();
        if let Some(sizes) = &mut self.sizes {
            sketches.iter().for_each(|sketch| sizes.push(sketch, &self.planes));
        }
    }

    pub fn remove(&mut self, slot: Slot) {
        if let Some(sizes) = &mut self.sizes {
            sizes.remove(slot);
        }
    }

    /// The sketches with most of their bins occupied, where that can be told.
    pub fn saturated(&self) -> Option<usize> {
        self.sizes.as_ref().map(|sizes| sizes.saturated)
    }

    /// About how many nanoseconds a query takes.
    pub fn cost(&self) -> f32 {
        let bins_read =
            if let SymbolMechanism::Masked(_) = self.mechanism { 1.0 } else { 1.0 / 16.0 };
        self.slots as f32 * (2.0 + self.planes_per_tile() as f32 * bins_read / 100.0)
    }

    pub fn search(&self, probe: &SymbolProbe, query: &Query, scope: &Scope) -> Found {
        match (&self.mechanism, &self.sizes) {
            (SymbolMechanism::Response(noise), Some(sizes)) => {
                let score = noise.scorer(probe, &sizes.population);
                self.scan(
                    probe,
                    query,
                    scope,
                    |_| 0,
                    #[inline(always)]
                    |first, values| {
                        let sizes = sizes.nonzero[first..].iter().zip(&sizes.weights[first..]);
                        for (value, (&nonzero, &weight)) in values.iter_mut().zip(sizes) {
                            *value = score(*value, nonzero, weight);
                        }
                    },
                )
            }
            (SymbolMechanism::Response(_), None) => unreachable!("it was given sizes"),
            (SymbolMechanism::Additive(noise), _) => {
                let score = noise.scorer(probe);
                let score =
                    |_, values: &mut [f32]| values.iter_mut().for_each(|it| *it = score(*it));
                self.scan(probe, query, scope, |_| 0, score)
            }
            (SymbolMechanism::Masked(masked), _) => {
                let scores = masked.similarities(probe);
                let least_matches = |floor| scores.partition_point(|&score| score < floor);
                self.scan(probe, query, scope, least_matches, |_, values| {
                    values.iter_mut().for_each(|it| *it = scores[*it as usize])
                })
            }
        }
    }

    /// No record reaches a score with fewer matches than `least_matches` gives for it. `score`
    /// turns the matches of the slots from some first one on into their scores.
    fn scan(
        &self,
        probe: &SymbolProbe,
        query: &Query,
        scope: &Scope,
        least_matches: impl Fn(f32) -> usize,
        score: impl Fn(usize, &mut [f32]),
    ) -> Found {
        // A negative estimate is shown as 0, so it meets a threshold of 0.
        let lowest = if query.threshold == Some(0.0) { 0.0 } else { f32::MIN };
        let mut best = Best::new(query, f32::MIN);
        let mut tiles = self.planes.chunks_exact(self.planes_per_tile()).peekable();
        for first in (0..self.slots).step_by(TILE) {
            let tile = tiles.next().expect("every slot is in a tile");
            let pair = [tile, tiles.peek().unwrap_or(&tile)];
            let floor = best.floor();
            let least = if lowest >= floor { 0 } else { least_matches(floor) };
            let mut matches = [Floats::ZERO; TILE / 16];
            if !self.count_matches(pair, &probe.wanted, least, &mut matches) {
                continue;
            }
            let scores = &mut kernel::flat_mut(&mut matches)[..TILE.min(self.slots - first)];
            let has_contender = kernel::vectorized(
                #[inline(always)]
                || {
                    score(first, scores);
                    scores.iter().fold(lowest >= floor, |any, &score| any | (score >= floor))
                },
            );
            if !has_contender {
                continue;
            }
            for (slot, score) in (first as Slot..).zip(scores.iter().map(|score| score.max(lowest)))
            {
                if best.wants(score, slot, slot) && scope.allows(slot) {
                    best.keep(score, slot, slot);
                }
            }
        }
        best.finish(query, scope.alive_count)
    }

    /// Adds up a tile's matches. Gives up, with `false`, if none can come to `least`.
    fn count_matches(
        &self,
        tiles: [&[Plane]; 2],
        wanted: &[Wanted],
        least: usize,
        matches: &mut [Floats],
    ) -> bool {
        let add = |wanted: &[Wanted], matches: &mut [Floats]| {
            let mut counters = [Line::ZERO; 8];
            for wanted in wanted.chunks(MOST_PER_PASS) {
                count::add_symbols(&mut counters, tiles, self.mechanism.bits_per_symbol(), wanted);
                count::drain(&mut counters, matches);
            }
        };
        let unread = least.saturating_sub(SPARE_BINS).min(wanted.len());
        let (first_look, rest) = wanted.split_at(wanted.len() - unread);
        add(first_look, matches);
        let needed = (least - unread) as f32;
        let has_contender = rest.is_empty()
            || kernel::vectorized(
                #[inline(always)]
                || kernel::flat(matches).iter().fold(false, |any, &it| any | (it >= needed)),
            );
        if has_contender {
            add(rest, matches);
        }
        has_contender
    }

    pub fn memory_bytes(&self) -> usize {
        self.planes.memory_bytes()
            + self.sizes.as_ref().map_or(0, |it| 2 * size_of_val(&it.nonzero[..]))
    }
}
