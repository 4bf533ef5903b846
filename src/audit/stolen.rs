//! What someone holds who has opened a collection's storage: its sketches and its hash key.

use std::convert::Infallible;

use nalgebra::DMatrix;
use rayon::prelude::*;

use super::sample::Raw;
use super::{Halt, Pace, Result};
use crate::crypto::Key;
use crate::index::{Bitset, Found, Index, Scope, Slot};
use crate::model::{Content, Id, Kind, Metric, Query, Record, Settings, SettingsSpec};
use crate::privacy::{Guard, Mechanism, Probe, Release, Sketch, SymbolMechanism};
use crate::sketch::{Elements, SetSketch};

/// Sparse sketches are folded into this many features.
const SET_FEATURES: usize = 2048;

pub struct Stolen {
    pub settings: Settings,
    key: Key,
    pub guard: Guard,
    pub releases: Vec<Release<'static>>,
    /// Compares with everything, by whatever best finds a record's own sketch.
    scan: Searcher,
}

/// An index over some releases.
pub struct Searcher {
    index: Index,
    /// The releases that may be hits.
    visible: Bitset,
    visible_count: usize,
}

/// A search for `k` hits. Its probe is given apart.
pub fn top(k: usize) -> Query<'static> {
    Query { k: Some(k), ..Query::like(Content::Set(Vec::new())) }
}

fn vector_of(release: &Release) -> Vec<f32> {
    if let Sketch::Vector(values) = release.sketch() { values.to_vec() } else { Vec::new() }
}

impl Searcher {
    /// With `pace` it is trained as a server's would be.
    pub fn new(
        settings: &Settings,
        guard: &Guard,
        releases: &[Release],
        pace: Option<&dyn Pace>,
    ) -> Result<Self> {
        let mut index = Index::new(settings, guard);
        if let (Index::Vectors(index), Some(_)) = (&mut index, pace) {
            index.fit(&Vec::from_iter(
                releases.iter().take(index.sample_size(releases.len())).map(vector_of),
            ));
        }
        let sketches = Vec::from_iter(releases.iter().map(Release::sketch));
        index.append(&sketches, index.stage(&sketches));
        match (&mut index, pace) {
            (Index::Vectors(index), Some(pace)) => {
                index.train(&|| pace.should_stop());
                pace.check()?;
            }
            (Index::Sets(index), _) => {
                index.missing_for(&top(1)).inspect(|&kind| index.install(index.build(kind)));
            }
            _ => {}
        }
        let mut searcher =
            Self { index, visible: Bitset::default(), visible_count: releases.len() };
        (0..releases.len() as Slot).for_each(|slot| _ = searcher.visible.insert(slot));
        Ok(searcher)
    }

    /// Leaves the releases from `first` on in the index, and out of the hits.
    pub fn hide_from(&mut self, first: usize) {
        (first..self.visible_count).for_each(|slot| self.visible.remove(slot as Slot));
        self.visible_count = first;
    }

    pub fn search(&self, releases: &[Release], probe: &Probe, query: &Query) -> Found {
        let scope = Scope {
            alive: &self.visible,
            alive_count: self.visible_count,
            except: None,
            filter: None,
        };
        let original = |slot: Slot| Ok::<_, Infallible>(vector_of(&releases[slot as usize]));
        let Ok(found) = self.index.search(probe, query, &scope, original);
        found
    }
}

/// Runs `work` on each input, on all cores.
pub fn each<I: Sync, O: Send>(
    inputs: &[I],
    pace: &dyn Pace,
    work: impl Fn(&I) -> Result<O> + Sync,
) -> Result<Vec<O>> {
    let step = |(at, input): (usize, &I)| {
        if at % 8 == 0 { pace.check() } else { Ok(()) }.and_then(|()| work(input))
    };
    inputs.par_iter().enumerate().map(step).collect()
}

pub fn release(guard: &Guard, raw: &Raw) -> Result<Release<'static>> {
    Ok(guard.release(Record { id: Id::new("0")?, content: raw.content(), payload: None })?)
}

/// How much of `probe` is in `sketch`: a product, or a count of what matches.
pub fn agreement(probe: &Probe, sketch: Sketch) -> f32 {
    match (probe, sketch) {
        (Probe::Vector(probe), Sketch::Vector(values)) => {
            probe.values.iter().zip(values).map(|(a, b)| a * b).sum()
        }
        (
            Probe::Set(SetSketch { elements: Elements::Wide(asked), .. }),
            Sketch::Set(SetSketch { elements: Elements::Wide(held), .. }),
        ) => asked.iter().filter(|element| held.binary_search(element).is_ok()).count() as f32,
        (Probe::Set(probe), Sketch::Set(sketch)) => slots_alike(probe, sketch) as f32,
        (Probe::Symbols(probe), Sketch::Symbols(sketch)) => {
            let symbols = sketch.symbols();
            probe
                .wanted
                .iter()
                .filter(|it| (it.low..=it.high).contains(&symbols[it.bin as usize]))
                .count() as f32
        }
        _ => unreachable!("one guard made both"),
    }
}

pub fn slots_alike(a: &SetSketch, b: &SetSketch) -> usize {
    a.signature.0.iter().zip(&b.signature.0).filter(|(a, b)| a == b).count()
}

impl Stolen {
    pub fn new(settings: &Settings, key: Key, records: &[Raw], pace: &dyn Pace) -> Result<Self> {
        let guard = Guard::new(settings, &key)?;
        let releases = each(records, pace, |raw| release(&guard, raw))?;
        // The largest product is seldom with the record itself.
        let metric =
            settings.spec().metric.map(|it| if it == Metric::Dot { Metric::L2 } else { it });
        let by_distance =
            SettingsSpec { metric, ..settings.spec().clone() }.try_into().map_err(Halt::Invalid)?;
        let scan = Searcher::new(&by_distance, &guard, &releases, None)?;
        Ok(Self { settings: settings.clone(), key, guard, releases, scan })
    }

    /// Fresh releases under the same key.
    pub fn again(&self, records: &[Raw], pace: &dyn Pace) -> Result<Self> {
        Self::new(&self.settings, self.key.clone(), records, pace)
    }

    pub fn metric(&self) -> Option<Metric> {
        if let Kind::Vector { metric, .. } = self.settings.kind() { Some(*metric) } else { None }
    }

    /// The `k` sketches most like `guess`, each with a score that is higher the closer it is.
    pub fn nearest(&self, guess: &Raw, k: usize) -> Vec<(Slot, f32)> {
        let content = guess.content();
        // Half of a vector may be all zeros.
        let Ok(mut probe) = self.guard.probe(&content) else { return Vec::new() };
        // Corrected scores are clamped, which would blunt an attack.
        if let Probe::Vector(probe) = &mut probe {
            (probe.cosine_gain, probe.distance_excess) = (1.0, 0.0);
        }
        let mut hits = self.scan.search(&self.releases, &probe, &top(k)).hits;
        if self.metric().is_some_and(|metric| metric != Metric::Cosine) {
            hits.iter_mut().for_each(|hit| hit.1 *= -hit.1);
        }
        hits
    }

    /// A column for each of `releases`, such as a model could be trained on with no key.
    pub fn features(&self, releases: &[Release]) -> DMatrix<f32> {
        let rows =
            if self.metric().is_some() { vector_of(&self.releases[0]).len() } else { SET_FEATURES };
        let is_additive = matches!(
            self.guard.mechanism(),
            Some(Mechanism::Symbols(SymbolMechanism::Additive(_)))
        );
        let cell = |bin: usize, symbol: u16| (bin + usize::from(symbol) * 1031) % SET_FEATURES;
        let mut features = DMatrix::zeros(rows, releases.len());
        for (mut column, release) in features.column_iter_mut().zip(releases) {
            match release.sketch() {
                Sketch::Vector(values) => column.copy_from_slice(values),
                Sketch::Set(SetSketch { elements: Elements::Wide(held), .. }) => {
                    held.iter().for_each(|&element| column[element as usize % SET_FEATURES] += 1.0);
                }
                Sketch::Set(sketch) => {
                    (0..)
                        .zip(sketch.signature.0)
                        .for_each(|(slot, byte)| column[cell(16 * slot, byte.into())] += 1.0);
                }
                Sketch::Symbols(sketch) if is_additive => {
                    (0..)
                        .zip(sketch.symbols())
                        .for_each(|(bin, &symbol)| column[cell(bin, 0)] += f32::from(symbol));
                }
                Sketch::Symbols(sketch) => {
                    let occupied = (0..).zip(sketch.symbols()).filter(|it| *it.1 != 0);
                    occupied.for_each(|(bin, &symbol)| column[cell(bin, symbol)] += 1.0);
                }
            }
            if self.metric().is_none_or(|metric| metric == Metric::Cosine) {
                column.try_normalize_mut(0.0);
            }
        }
        features
    }
}
