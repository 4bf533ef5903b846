//! The predicted chance of a false match, against the mechanisms themselves.

use std::iter::repeat;

use rand::rngs::ChaCha20Rng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::{gaussian, guard, symbols};
use crate::privacy::noise_source::NoiseSource;
use crate::privacy::{Population, Sketch, SymbolMechanism, SymbolSketch, check_false_matches};

const PAIRS: usize = 6000;

/// Each pair gives its predicted chance and whether it matched. Returns the mean prediction over
/// the share that matched.
fn overestimate(case: &str, pairs: impl Iterator<Item = (f64, bool)>) -> f64 {
    let (predicted, found) =
        pairs.fold((0.0, 0.0), |sum, pair| (sum.0 + pair.0, sum.1 + f64::from(u8::from(pair.1))));
    println!("{case}: {predicted:.1} predicted, {found} found");
    assert!(found >= 10.0, "{case}: {found} matches are too few to measure");
    predicted / found
}

/// For sets of `size` at a Jaccard similarity of 1/3, and a threshold of twice that. `others` is
/// the size of other sets in the collection, or 0 to score each pair from itself alone.
fn for_sets(spec: Value, size: usize, others: usize) -> f64 {
    const THRESHOLD: f64 = 2.0 / 3.0;
    let (guard, mechanism) = (guard(spec.clone()), symbols(spec.clone()));
    let (mut random, mut noise) = (ChaCha20Rng::seed_from_u64(1), NoiseSource::seeded(1));
    let sketches = |_| {
        let hashes: Vec<u64> = (0..size * 3 / 2 + others).map(|_| random.random()).collect();
        [&hashes[..size], &hashes[size / 2..][..size], &hashes[..others]]
            .map(|set| mechanism.sketch(set, Some(&mut noise)))
    };
    let sketches = Vec::from_iter((0..PAIRS).map(sketches));
    let mut population = None;
    if let SymbolMechanism::Response(response) = mechanism {
        let fitted = population.insert(Population::fitted(&response, &vec![0; response.bins()], 0));
        sketches.iter().flatten().for_each(|it| fitted.add(fitted.weight(it)));
    }
    let pair = |[first, second, _]: &[SymbolSketch; 3]| {
        let probe = mechanism.probe(first, true);
        let count = probe.matches(second);
        let score = match (mechanism, &population) {
            (SymbolMechanism::Response(it), _) if others == 0 => it.pair_score(&probe, second),
            (SymbolMechanism::Response(it), Some(all)) => {
                it.scorer(&probe, all)(count as f32, second.nonzero() as f32, all.weight(second))
            }
            (SymbolMechanism::Masked(it), _) => it.similarities(&probe)[count],
            _ => panic!("no score for two stored sketches"),
        };
        (guard.false_match_chance(Sketch::Symbols(first), THRESHOLD), score >= THRESHOLD as f32)
    };
    overestimate(&format!("{spec}, size {size} among {others}"), sketches.iter().map(pair))
}

#[test]
fn randomized_response_is_not_underestimated() {
    let cases = [(1.0, 32, 32), (2.0, 32, 32), (2.0, 32, 128), (3.0, 16, 64), (4.0, 8, 64)];
    let cases = cases.into_iter().chain([
        (7.0, 2, 32),
        (1.0, 256, 32),
        (2.0, 32, 0),
        (3.0, 64, 0),
        (4.0, 32, 0),
    ]);
    let ratios = Vec::from_iter(cases.map(|(epsilon, size, others)| {
        let privacy = json!({"mode": "noise", "epsilon": epsilon});
        for_sets(json!({"kind": "set", "typical_size": 32, "privacy": privacy}), size, others)
    }));
    assert!(ratios.iter().all(|ratio| (0.8..8.0).contains(ratio)), "{ratios:?}");
}

#[test]
fn masked_minhash_is_not_underestimated() {
    let ratios = [(64, 8), (64, 32), (16, 4), (16, 16), (64, 128), (4, 16)].map(|(theta, size)| {
        let privacy = json!({"mode": "randomized", "theta": theta});
        for_sets(json!({"kind": "set", "typical_size": 16, "privacy": privacy}), size, 1)
    });
    assert!(ratios.iter().all(|ratio| (0.8..8.0).contains(ratio)), "{ratios:?}");
}

#[test]
fn vector_noise_is_not_underestimated() {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| f64::from(a * b)).sum::<f64>();
    let cases = [("cosine", 0.9), ("dot", 0.9), ("l2", 0.5)];
    let cases = cases.into_iter().flat_map(|it| [(it, 4, 2.0), (it, 64, 2.5)]);
    let ratios = Vec::from_iter(cases.map(|((metric, threshold), dim, epsilon)| {
        let spec = json!({"kind": "vector", "dim": dim, "metric": metric,
            "privacy": {"mode": "noise", "epsilon": epsilon, "radius": 0.1}});
        let (guard, mechanism) = (guard(spec.clone()), gaussian(spec.clone()));
        let (energy, mut noise) = (mechanism.energy(), NoiseSource::seeded(1));
        // Unit vectors with a cosine of 0.5 are 1 apart.
        let cosine: f32 = if metric == "l2" { 0.5 } else { 0.45 };
        let pair = |_| {
            let [a, b] = [[1.0, 0.0], [cosine, (1.0 - cosine * cosine).sqrt()]].map(|start| {
                let vector = Vec::from_iter(start.into_iter().chain(repeat(0.0)).take(dim));
                mechanism.release(&vector, repeat(0.5), &mut noise).unwrap()
            });
            let (ab, aa, bb) = (dot(&a, &b), dot(&a, &a), dot(&b, &b));
            let is_match = match metric {
                "cosine" => ab / (aa * bb).sqrt() * (1.0 + energy) >= threshold,
                "dot" => ab >= threshold,
                _ => aa + bb - 2.0 * ab - 2.0 * energy <= threshold * threshold,
            };
            (guard.false_match_chance(Sketch::Vector(&a), threshold), is_match)
        };
        overestimate(&spec.to_string(), (0..PAIRS).map(pair))
    }));
    assert!(ratios.iter().all(|ratio| (0.8..1.5).contains(ratio)), "{ratios:?}");
}

#[test]
fn the_refusal_gives_the_prediction_and_the_limit() {
    assert_eq!(check_false_matches(1e-6, 5e3, "apply"), Ok(()));
    let refusal = check_false_matches(1e-6, 5e4, "apply").unwrap_err();
    assert_eq!(refusal.field, "apply");
    assert!(refusal.detail.contains("0.050 false") && refusal.detail.contains("limit is 0.01"));
}
