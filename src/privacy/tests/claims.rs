//! Each mechanism keeps its claim.
//!
//! An attacker who knows two worst-case neighbours sees releases of each, and guesses which by a
//! rule fixed beforehand. The rates of right and wrong guesses give a lower bound on the privacy
//! loss. It must not pass the claim, and must come close enough to show that the attack is sharp.
//! The same attack must catch the mechanism with some of its noise taken away.
//!
//! A new mechanism needs only a function that returns an [`Attack`].

use std::iter::repeat;

use serde_json::{Value, json};

use super::statistics::{at_least, at_most, normal_quantile};
use super::{gaussian, key, response, settings, symbols};
use crate::model::{Content, Kind};
use crate::privacy::SymbolMechanism;
use crate::privacy::noise_source::NoiseSource;
use crate::sketch::ElementHasher;

const RUNS: u32 = 100_000;

struct Attack<G> {
    claim: f64,
    /// The loss that a true and a false positive rate prove, in the claim's unit.
    loss: fn(f64, f64) -> f64,
    /// Releases neighbour 0 or 1 with a share of the noise, and says if it looks like 0.
    looks_like_first: G,
}

impl<G: Fn(usize, f64, &mut NoiseSource) -> bool> Attack<G> {
    fn proven_loss(&self, share: f64) -> f64 {
        let noise = &mut NoiseSource::seeded(1);
        let [right, wrong] = [0, 1].map(|neighbour| {
            (0..RUNS).filter(|_| (self.looks_like_first)(neighbour, share, noise)).count() as u32
        });
        (self.loss)(at_least(right, RUNS), at_most(wrong, RUNS))
    }

    #[track_caller]
    fn check(&self, weakened_share: f64) {
        let (claim, loss) = (self.claim, self.proven_loss(1.0));
        assert!(loss <= claim, "it claims {claim}, and loses at least {loss}");
        assert!(loss >= 0.9 * claim, "it claims {claim}, and the attack shows only {loss}");
        let loss = self.proven_loss(weakened_share);
        assert!(loss > claim, "weakened, it still passes: {loss} against {claim}");
    }
}

fn epsilon_shown(right: f64, wrong: f64) -> f64 {
    (right / wrong).ln()
}

fn mu_shown(right: f64, wrong: f64) -> f64 {
    normal_quantile(right) - normal_quantile(wrong)
}

/// Held to mu, because a test of epsilon passes even with the noise halved.
fn on_vectors(
    metric: &str,
    epsilon: f64,
    neighbours: [[f32; 2]; 2],
) -> Attack<impl Fn(usize, f64, &mut NoiseSource) -> bool> {
    let mechanism = gaussian(json!({"kind": "vector", "dim": 2, "metric": metric,
        "privacy": {"mode": "noise", "epsilon": epsilon, "radius": 0.1}}));
    Attack {
        claim: mechanism.mu(1),
        loss: mu_shown,
        // The neighbours lie on either side of zero in their first coordinate.
        looks_like_first: move |neighbour: usize, share, noise: &mut NoiseSource| {
            mechanism.weakened(share).release(&neighbours[neighbour], repeat(0.5), noise).unwrap()
                [0]
                > 0.0
        },
    }
}

/// `changed` is the most bins in which such neighbours can differ.
fn on_sets(
    mut spec: Value,
    neighbours: [Content; 2],
    changed: usize,
) -> Attack<impl Fn(usize, f64, &mut NoiseSource) -> bool + use<>> {
    spec["typical_size"] = 4.into();
    let (mechanism, settings) = (response(spec.clone()), settings(spec));
    let Kind::Set(set) = settings.kind() else { panic!("not a kind of set") };
    // The worst case is a hash key under which no two of the changed elements share a bin.
    let under_key = |seed| {
        let hasher = ElementHasher::new(&set.source, &key(seed));
        let hashes = neighbours.each_ref().map(|content| hasher.prf_hashes(content));
        let [first, second] = hashes.each_ref().map(|hashes| mechanism.clean_symbols(hashes));
        let differing = (0..first.len()).filter(|&bin| first[bin] != second[bin]);
        (Vec::from_iter(differing.map(|bin| (bin, first[bin]))), hashes)
    };
    let (telling, hashes) = (0..20).map(under_key).max_by_key(|(bins, _)| bins.len()).unwrap();
    assert_eq!(telling.len(), changed);
    Attack {
        claim: mechanism.epsilon(1),
        loss: epsilon_shown,
        looks_like_first: move |neighbour: usize, share, noise: &mut NoiseSource| {
            let noisy = mechanism.weakened(share).release(&hashes[neighbour], noise);
            telling.iter().all(|&(bin, symbol)| noisy[bin] == symbol)
        },
    }
}

/// The neighbours are the empty set, and one with the largest symbol in each of `protect` bins.
fn on_symbols(
    name: &str,
    epsilon: f64,
    protect: u32,
) -> Attack<impl Fn(usize, f64, &mut NoiseSource) -> bool + use<>> {
    const STORED_FOR_0: u16 = 128;
    const STORED_FOR_255: u16 = 383;
    let mut spec = noisy("set", epsilon, protect);
    (spec["typical_size"], spec["privacy"]["mechanism"]) = (4.into(), name.into());
    let SymbolMechanism::Additive(mechanism) = symbols(spec) else { panic!("not additive") };
    let hashes =
        [Vec::from_iter((0..protect.into()).map(|bin: u64| 0xffff << 32 | bin << 26)), vec![]];
    let changed = protect as usize;
    assert_eq!(mechanism.clean_symbols(&hashes[0])[..changed], vec![255; changed]);
    let mu = mechanism.mu(1);
    if let Some(mu) = mu {
        assert!(mu <= crate::privacy::zcdp::mu_for(epsilon, 1e-6));
    }
    Attack {
        claim: mu.unwrap_or(mechanism.epsilon(1)),
        loss: if mu.is_some() { mu_shown } else { epsilon_shown },
        looks_like_first: move |neighbour: usize, share, noise: &mut NoiseSource| {
            let noisy = &mechanism.weakened(share).release(&hashes[neighbour], noise)[..changed];
            match mu {
                Some(_) => {
                    2 * noisy.iter().sum::<u16>() > (STORED_FOR_0 + STORED_FOR_255) * protect as u16
                }
                None => noisy.iter().all(|&symbol| symbol >= STORED_FOR_255),
            }
        },
    }
}

fn set(elements: &[&'static str]) -> Content<'static> {
    Content::Set(elements.iter().map(|&element| element.into()).collect())
}

fn noisy(kind: &str, epsilon: f64, protect: u32) -> Value {
    json!({"kind": kind, "privacy": {"mode": "noise", "epsilon": epsilon, "protect": protect}})
}

#[test]
fn vectors_by_distance() {
    on_vectors("l2", 8.0, [[0.05, 3.0], [-0.05, 3.0]]).check(0.9);
    on_vectors("dot", 4.0, [[0.05, 0.0], [-0.05, 0.0]]).check(0.9);
}

#[test]
fn vectors_by_angle_whatever_their_length() {
    let across = (1.0f32 - 0.05 * 0.05).sqrt();
    on_vectors("cosine", 8.0, [[50.0, 1000.0 * across], [-0.005, 0.1 * across]]).check(0.9);
}

#[test]
fn sets_with_each_size_of_symbol() {
    for (epsilon, weakened_share) in [(2.0, 0.9), (4.0, 0.8), (6.5, 0.5)] {
        let neighbours = [set(&["a", "b"]), set(&["a"])];
        on_sets(noisy("set", epsilon, 1), neighbours, 1).check(weakened_share);
    }
}

#[test]
fn an_empty_set_and_two_protected_elements() {
    on_sets(noisy("set", 3.0, 2), [set(&[]), set(&["a", "b"])], 2).check(0.9);
}

#[test]
fn text_with_one_word_changed() {
    let mut spec = noisy("text", 3.0, 1);
    spec["shingle"] = json!({"unit": "word", "size": 2});
    let neighbours = ["tested positive today", "tested negative today"];
    on_sets(spec, neighbours.map(|text| Content::Text(text.into())), 4).check(0.9);
}

#[test]
fn fields_with_one_character_changed() {
    let mut spec = noisy("fields", 3.0, 1);
    spec["fields"] = json!(["name"]);
    let record = |name: &'static str| Content::Fields(vec![("name".into(), name.into())]);
    on_sets(spec, ["Jon", "Jan"].map(record), 4).check(0.9);
}

#[test]
fn laplace_noise_on_symbols() {
    on_symbols("laplace", 2.0, 1).check(0.9);
    on_symbols("laplace", 2.0, 2).check(0.9);
}

#[test]
fn gaussian_noise_on_symbols() {
    on_symbols("gaussian", 8.0, 1).check(0.9);
    on_symbols("gaussian", 8.0, 2).check(0.85);
}

/// In each coordinate the neighbours are just over two cells apart, and round to three apart.
#[test]
fn noise_on_hashes_of_vectors_that_straddle_cell_boundaries() {
    const DIM: usize = 64;
    let (radius, width) = (0.1, 0.0499);
    let mechanism = gaussian(json!({"kind": "vector", "dim": DIM, "metric": "l2", "privacy":
        {"mode": "noise", "mechanism": "hash", "epsilon": 8, "radius": radius, "width": width}}));
    let root = (DIM as f64).sqrt();
    let offsets = || (0..DIM).map(|at| at as f64 / DIM as f64);
    let boundaries = || offsets().map(|offset| -offset * width / root);
    let neighbours = [0.5, -0.5]
        .map(|side| Vec::from_iter(boundaries().map(|it| (it + side * radius / root) as f32)));
    let middle = boundaries().sum::<f64>() as f32;
    let looks_like_first = |neighbour: usize, share, noise: &mut NoiseSource| {
        let noisy = mechanism.weakened(share).release(&neighbours[neighbour], offsets(), noise);
        noisy.unwrap().iter().sum::<f32>() > middle
    };
    Attack { claim: mechanism.mu(1), loss: mu_shown, looks_like_first }.check(0.88);
}
