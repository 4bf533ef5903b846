//! Splits a join of signatures into passes, each of which compares only records that agree in a
//! band of slots.
//!
//! A query's bands are few and fixed, because they stay in memory. A join has one at a time, so it
//! can draw hundreds of overlapping ones. Longer bands need more passes but make smaller buckets,
//! and which is cheaper depends on how alike unrelated records are, so a sample decides.

use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;

use crate::kernel::minhash::{self, SLOTS, Signature};
use crate::kernel::{prefetch, set_bits};

/// The chance of missing a pair that is exactly at the threshold.
const MISS: f64 = 0.004;
const LONGEST_BAND: usize = 16;
const MOST_BANDS: usize = 4096;
const SAMPLED_PAIRS: usize = 20_000;
/// What a record costs in a pass, in comparisons of two signatures.
pub const PASS_COST: f64 = 50.0;

/// A set of slots. The empty band puts all records in one bucket.
#[derive(Clone, Copy, PartialEq)]
pub struct Band(u128);

impl Band {
    pub fn is_within(self, agreeing: u128) -> bool {
        self.0 & agreeing == self.0
    }

    fn slots(self) -> Vec<usize> {
        set_bits(self.0 as u64).chain(set_bits((self.0 >> 64) as u64).map(|it| it + 64)).collect()
    }
}

/// A join to plan for.
pub struct Join<'a> {
    pub signatures: &'a [Signature],
    /// The records that take part.
    pub records: &'a [u32],
    /// The pairs among them that are to be compared.
    pub pairs: f64,
    pub threshold: f32,
    /// Pairs that agree in fewer slots are passed over anyway.
    pub least: u8,
}

impl Join<'_> {
    /// The cheapest bands that find the pairs at the threshold. Equal joins get equal bands.
    /// `pass_cost` is what a record costs in a pass, in looks at a pair.
    pub fn bands(&self, pass_cost: f64) -> Vec<Band> {
        let mut random = ChaCha8Rng::seed_from_u64(0);
        let unrelated = self.unrelated_agreements(&mut random);
        let (mut cost, mut length, mut count) = (f64::INFINITY, 0, 1);
        for tried in 0..=LONGEST_BAND {
            let meeting: f64 = (0..).zip(unrelated).map(|(it, p)| p * holds(it, tried)).sum();
            let pass = self.records.len() as f64 * pass_cost + self.pairs * meeting;
            if let Some(needed) = self.bands_needed(tried, MOST_BANDS.min((cost / pass) as usize)) {
                (cost, length, count) = (needed as f64 * pass, tried, needed);
            }
        }

        let (mut bands, mut slots) = (Vec::new(), Vec::from_iter(0..SLOTS));
        while bands.len() < count {
            slots.shuffle(&mut random);
            let band = |run: &[usize]| Band(run[..length].iter().map(|slot| 1 << slot).sum());
            bands.extend(slots.chunks_exact(length.max(1)).map(band));
        }
        bands.truncate(count);
        bands
    }

    /// The share of pairs that agree in each number of slots, leaving out the likely matches,
    /// which any bands must find.
    fn unrelated_agreements(&self, random: &mut ChaCha8Rng) -> [f64; SLOTS + 1] {
        let mut shares = [0.0; SLOTS + 1];
        let draws =
            if self.records.is_empty() { 0 } else { SAMPLED_PAIRS.min(self.pairs as usize) };
        for _ in 0..draws {
            let mut draw = || self.records[random.random_range(..self.records.len())] as usize;
            let agreeing = minhash::agreement(&self.signatures[draw()], &self.signatures[draw()]);
            shares[usize::from(agreeing)] += f64::from(agreeing < self.least) / draws as f64;
        }
        shares
    }

    fn bands_needed(&self, length: usize, most: usize) -> Option<usize> {
        let chance = f64::from(self.threshold).clamp(0.01, 1.0 - 1e-9);
        // The pairs at the threshold that are still missed, by how many slots they agree in.
        let mut missed = [(1.0 - chance).ln() * SLOTS as f64; SLOTS + 1];
        for it in 1..=SLOTS {
            let odds = (SLOTS + 1 - it) as f64 / it as f64 * chance / (1.0 - chance);
            missed[it] = missed[it - 1] + odds.ln();
        }
        let mut missed = missed.map(f64::exp);
        missed[..self.least.into()].fill(0.0);
        let (allowed, escapes): (_, [f64; SLOTS + 1]) =
            (MISS * missed.iter().sum::<f64>(), std::array::from_fn(|it| 1.0 - holds(it, length)));
        (1..=most).find(|_| {
            missed.iter_mut().zip(escapes).for_each(|(missed, escapes)| *missed *= escapes);
            missed.iter().sum::<f64>() <= allowed
        })
    }

    /// The buckets of one band. `is_wanted` is given a bucket's members, and may pass over it.
    pub fn fill(&self, buckets: &mut Buckets, band: Band, is_wanted: impl Fn(&[u32]) -> bool) {
        let Buckets { keyed, members, starts } = buckets;
        let slots = band.slots();
        let key = |(at, &record): (usize, &u32)| {
            let signature = &self.signatures[record as usize].0;
            let mix = |key: u64, &slot: &usize| {
                (key ^ u64::from(signature[slot % SLOTS])).wrapping_mul(0x9E37_79B9_7F4A_7C15)
            };
            slots.iter().fold(0, mix) >> 32 << 32 | at as u64
        };
        self.records.par_iter().enumerate().map(key).collect_into_vec(keyed);
        // The standard sort is about twice as fast as one thread of the parallel one.
        if rayon::current_num_threads() > 2 {
            keyed.par_sort_unstable();
        } else {
            keyed.sort_unstable();
        }

        members.clear();
        starts.clear();
        for bucket in keyed.chunk_by(|a, b| a >> 32 == b >> 32).filter(|it| it.len() > 1) {
            let start = members.len();
            members.extend(bucket.iter().map(|&it| it as u32));
            if !is_wanted(&members[start..]) {
                members.truncate(start);
            }
            starts.resize(members.len(), start as u32);
        }
    }
}

/// The entries of `all` for the members' records, fetched ahead of their use.
pub fn gathered<'a, T>(
    all: &'a [T],
    members: &[u32],
    record: impl Fn(u32) -> u32,
) -> impl ExactSizeIterator<Item = &'a T>
where
    T: bytemuck::NoUninit,
{
    members.iter().enumerate().map(move |(at, &member)| {
        if let Some(&ahead) = members.get(at + 16) {
            bytemuck::bytes_of(&all[record(ahead) as usize]).iter().step_by(64).for_each(prefetch);
        }
        &all[record(member) as usize]
    })
}

/// The chance that a band lies within the slots in which a pair agrees.
fn holds(agreeing: usize, length: usize) -> f64 {
    (0..length).map(|at| agreeing.saturating_sub(at) as f64 / (SLOTS - at) as f64).product()
}

/// The buckets with several members, one after another.
#[derive(Default)]
pub struct Buckets {
    keyed: Vec<u64>,
    /// Places in the join's `records`, ascending within a bucket.
    pub members: Vec<u32>,
    /// For each member, where its bucket starts.
    pub starts: Vec<u32>,
}

impl Buckets {
    /// The members' places in runs, for threads to share.
    pub fn runs(&self) -> impl ParallelIterator<Item = std::ops::Range<usize>> {
        const RUN: usize = 1024;
        let count = self.members.len();
        (0..count).into_par_iter().step_by(RUN).map(move |start| start..count.min(start + RUN))
    }
}
