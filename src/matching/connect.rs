//! Groups sets by chains of matches.
//!
//! Near copies can fill a record's shortlist and hide a match in another group. Such a record
//! looks again, past those that are already in its own.

use super::sets::Sets;
use super::shortlist::shortlists;
use super::{Dropped, Duplicates, Result};
use crate::model::{Pace, Stage};

const MOST_ROUNDS: usize = 6;

pub fn connect(sets: &Sets, order: &[u32], threshold: f32, pace: &dyn Pace) -> Result<Duplicates> {
    let count = sets.signatures().len();
    let mut places = vec![0; count];
    (0..).zip(order).for_each(|(place, &record)| places[record as usize] = place);
    // A forest over places, in which each group's root is its first.
    let mut parents = Vec::from_iter(0..order.len() as u32);
    let (mut links, mut is_unsure) = (vec![None; count], vec![true; count]);
    let mut scorer = sets.scorer();
    for round in 0..MOST_ROUNDS {
        let groups = Vec::from_iter((0..order.len() as u32).map(|it| root(&mut parents, it)));
        let stage = Stage(pace, if round == 0 { 0.0..0.8 } else { 0.9..0.9 });
        let is_joined = |a: u32, b: u32| groups[a as usize] == groups[b as usize];
        let lists =
            shortlists(sets, order, |it| is_unsure[it as usize], is_joined, threshold, &stage)?;
        let mut has_joined = false;
        for (place, (&record, list)) in (0..).zip(order.iter().zip(&lists)) {
            if place % 4096 == 0 {
                pace.check()?;
            }
            is_unsure[record as usize] = list.is_full();
            for other in list.records() {
                let [ours, theirs] =
                    [place, places[other as usize]].map(|it| root(&mut parents, it));
                let score = (ours != theirs).then(|| scorer.score(record, other));
                if let Some(score) = score.filter(|&score| score >= threshold) {
                    parents[ours.max(theirs) as usize] = ours.min(theirs);
                    links[record as usize].get_or_insert((other, score));
                    links[other as usize].get_or_insert((record, score));
                    has_joined = true;
                }
            }
        }
        if !has_joined || !order.iter().any(|&it| is_unsure[it as usize]) {
            break;
        }
    }
    let mut duplicates = Duplicates::default();
    for (place, &record) in (0..).zip(order) {
        let kept = order[root(&mut parents, place) as usize];
        duplicates.crowded += usize::from(is_unsure[record as usize]);
        if let Some((via, score)) = links[record as usize].filter(|_| kept != record) {
            duplicates.dropped.push(Dropped { record, kept, via, score });
        }
    }
    Ok(duplicates)
}

fn root(parents: &mut [u32], mut place: u32) -> u32 {
    while parents[place as usize] != place {
        parents[place as usize] = parents[parents[place as usize] as usize];
        place = parents[place as usize];
    }
    place
}
