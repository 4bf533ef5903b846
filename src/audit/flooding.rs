//! What a writer does to other people's queries by storing records near them.

use rand::RngExt;

use super::estimate::Estimate;
use super::sample::Raw;
use super::stolen::{Searcher, Stolen, each, release, slots_alike, top};
use super::{Heading, Lab, Result};
use crate::index::Found;
use crate::leakage::{Bound, Metric};
use crate::model::Query;
use crate::privacy::{Guard, Probe};

const VICTIMS: usize = 20;
const FLOOD_PER_VICTIM: usize = 50;
/// With the seed, each crafted record is the best of this many tries.
const TRIES: usize = 16;

pub fn metrics(lab: &Lab) -> Result<Vec<Metric>> {
    let measured = lab.both(|stolen| flood(lab, stolen))?;
    let mut metrics = Vec::new();
    let blind = "Can write, knows the victims' queries, and stores 50 records near each.";
    let seeded = "The same, and holds the hash key, with which it aims sets at the victims' bands.";
    for (at, (attacker, [recall, filtered, work])) in [
        (blind, ["flooding_recall", "flooding_recall_filtered", "flooding_work"]),
        (
            seeded,
            [
                "flooding_recall_with_seed",
                "flooding_recall_filtered_with_seed",
                "flooding_work_with_seed",
            ],
        ),
    ]
    .into_iter()
    .enumerate()
    {
        let heading = |name, unit, meaning| Heading {
            name,
            unit,
            bound: Bound::Descriptive,
            attacker,
            meaning,
        };
        let headings = [
            heading(
                recall,
                "share",
                "Of the hits that a victim got before, the share that it still gets.",
            ),
            heading(
                filtered,
                "share",
                "The same if the victim filters the attacker's records out.",
            ),
            heading(
                work,
                "ratio",
                "The records that a victim's query compares, over those before the flood.",
            ),
        ];
        metrics.extend(
            (0..)
                .zip(headings)
                .map(|(which, heading)| heading.with(measured.map(|it| it[at][which]), 1.0)),
        );
    }
    Ok(metrics)
}

/// Those three, without the seed and with it.
fn flood(lab: &Lab, stolen: &Stolen) -> Result<[[Estimate; 3]; 2]> {
    let (guard, honest, victims) =
        (&stolen.guard, stolen.releases.len(), &lab.sample.targets()[..VICTIMS]);
    // Only a query with a threshold goes through a set index's bands.
    let query = Query { threshold: stolen.settings.spec().threshold, ..top(10) };
    // With every record visible, and with only the honest ones.
    let answers = |releases: &[_]| -> Result<[Vec<Found>; 2]> {
        let mut searcher = Searcher::new(&stolen.settings, guard, releases, Some(lab.pace))?;
        let ask = |searcher: &Searcher| {
            each(victims, lab.pace, |raw| {
                Ok(searcher.search(releases, &guard.probe(&raw.content())?, &query))
            })
        };
        let with_all = ask(&searcher)?;
        searcher.hide_from(honest);
        Ok([with_all, ask(&searcher)?])
    };
    let [before, _] = answers(&stolen.releases)?;
    let after = |tries| -> Result<_> {
        let crafted = each(victims, lab.pace, |victim| {
            (0..FLOOD_PER_VICTIM)
                .map(|_| release(guard, &craft(guard, victim, tries)?))
                .collect::<Result<Vec<_>>>()
        })?;
        let after = answers(&Vec::from_iter(
            stolen.releases.iter().cloned().chain(crafted.into_iter().flatten()),
        ))?;
        let kept = |after: &Vec<Found>| {
            let pairs = before.iter().zip(after);
            Estimate::share(pairs.flat_map(|(before, after)| {
                before.hits.iter().map(|hit| after.hits.iter().any(|it| it.0 == hit.0))
            }))
        };
        let work = before
            .iter()
            .zip(&after[0])
            .map(|(before, after)| after.candidates as f64 / before.candidates.max(1) as f64);
        Ok([kept(&after[0]), kept(&after[1]), Estimate::mean(work)])
    };
    Ok([after(1)?, after(TRIES)?])
}

/// A record near `victim`: of `tries`, the one whose signature is most like its.
fn craft(guard: &Guard, victim: &Raw, tries: usize) -> Result<Raw> {
    let mut random = rand::rng();
    let mut vary = || match victim {
        Raw::Vector(values) => {
            Raw::Vector(values.iter().map(|it| it * random.random_range(0.8..1.0)).collect())
        }
        // As many again of junk leave it half alike, which costs a query work and is seldom a hit.
        Raw::Set(text) => {
            let junk = Raw::from_hashes((0..=victim.elements().len()).map(|_| random.random()));
            Raw::Set([text.as_str()].into_iter().chain(junk.elements()).collect())
        }
    };
    let (mut best, content) = ((0, vary()), victim.content());
    let Probe::Set(aim) = guard.probe(&content)? else { return Ok(best.1) };
    for _ in 1..tries {
        let raw = vary();
        let alike = if let Probe::Set(it) = guard.probe(&raw.content())? {
            slots_alike(&aim, &it)
        } else {
            0
        };
        if alike > best.0 {
            best = (alike, raw);
        }
    }
    Ok(best.1)
}
