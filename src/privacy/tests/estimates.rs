//! What the mechanisms report, and what can be estimated through their noise.

use std::iter::repeat;

use rand::rngs::ChaCha20Rng;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use super::{gaussian, response, symbols};
use crate::privacy::noise_source::NoiseSource;
use crate::privacy::{GaussianMechanism, Population, SymbolMechanism, SymbolProbe, SymbolSketch};

fn for_vectors(metric: &str, epsilon: f64) -> GaussianMechanism {
    gaussian(json!({"kind": "vector", "dim": 384, "metric": metric,
        "privacy": {"mode": "noise", "epsilon": epsilon, "radius": 0.1}}))
}

#[test]
fn mu_follows_from_epsilon() {
    let table =
        [(1, 0.2207), (2, 0.4199), (4, 0.7888), (8, 1.4508), (16, 2.5886), (32, 4.4490_f64)];
    for (epsilon, mu) in table {
        let mechanism = for_vectors("cosine", epsilon.into());
        assert!((mechanism.mu(1) - mu).abs() < 1e-4, "{epsilon}: {}", mechanism.mu(1));
        // Paying for the lattice adds a little noise, and never takes any away.
        assert!((1.0..1.002).contains(&(mechanism.sigma() * mechanism.mu(1) / 0.1)));
    }
}

#[test]
fn only_unit_vectors_have_an_epsilon_for_any_two() {
    let epsilon = for_vectors("cosine", 8.0).epsilon_any_two(1).unwrap();
    assert!((epsilon - 571.0).abs() < 1.0, "{epsilon}");
    assert_eq!(for_vectors("l2", 8.0).epsilon_any_two(1), None);
}

#[test]
fn pooled_releases_cost_what_one_with_less_noise_would() {
    let mechanism = for_vectors("l2", 2.0);
    let single = for_vectors("l2", mechanism.epsilon(4));
    assert!((single.mu(1) - 2.0 * mechanism.mu(1)).abs() < 1e-6);
}

#[test]
fn vector_noise_has_the_reported_energy() {
    let (mechanism, mut noise) = (for_vectors("l2", 8.0), NoiseSource::seeded(1));
    let noisy =
        (0..500).flat_map(|_| mechanism.release(&[2.0; 384], repeat(0.5), &mut noise).unwrap());
    let energy = noisy.map(|value| f64::from(value - 2.0).powi(2)).sum::<f64>() / 500.0;
    assert!((energy / mechanism.energy() - 1.0).abs() < 0.015);
}

/// The mean estimate for pairs of sets of 60 that share `shared`.
fn mean_estimate(epsilon: f64, shared: usize, query_is_noisy: bool) -> f64 {
    const PAIRS: usize = 2000;
    let mechanism =
        response(json!({"kind": "set", "privacy": {"mode": "noise", "epsilon": epsilon}}));
    let (mut random, mut noise) = (ChaCha20Rng::seed_from_u64(1), NoiseSource::seeded(1));
    let pair = |_| {
        let hashes: Vec<u64> = (0..120 - shared).map(|_| random.random()).collect();
        let mechanism = SymbolMechanism::Response(mechanism);
        let query = mechanism.sketch(&hashes[..60], query_is_noisy.then_some(&mut noise));
        let stored = mechanism.sketch(&hashes[60 - shared..], Some(&mut noise));
        (mechanism.probe(&query, query_is_noisy), stored)
    };
    let pairs = Vec::from_iter((0..PAIRS).map(pair));
    let nonzero = |set: &SymbolSketch| set.symbols().iter().filter(|&&it| it != 0).count() as f32;
    let used = |bin: usize| pairs.iter().filter(|(_, it)| it.symbols()[bin] != 0).count() as u32;
    let counts = Vec::from_iter((0..mechanism.bins()).map(used));
    let mut population = Population::fitted(&mechanism, &counts, PAIRS);
    let weights = population.weights().to_vec();
    let weight = |set: &SymbolSketch| -> f32 {
        weights.iter().zip(set.symbols()).filter(|it| *it.1 != 0).map(|it| *it.0 as f32).sum()
    };
    pairs.iter().for_each(|(_, stored)| population.add(weight(stored)));
    let estimate = |(probe, stored): &(SymbolProbe, SymbolSketch)| {
        let score = mechanism.scorer(probe, &population);
        f64::from(score(probe.matches(stored) as f32, nonzero(stored), weight(stored)))
    };
    pairs.iter().map(estimate).sum::<f64>() / PAIRS as f64
}

fn check_bias(query_is_noisy: bool) {
    // One epsilon for each size of symbol.
    for epsilon in [2.0, 4.0, 8.0] {
        for shared in [0, 20, 40, 60] {
            let jaccard = shared as f64 / (120 - shared) as f64;
            let mean = mean_estimate(epsilon, shared, query_is_noisy);
            // The union is never taken as less than the query, which pulls equal sets down.
            let slack = if shared == 60 { 0.06 } else { 0.015 };
            assert!((mean - jaccard).abs() < slack, "epsilon {epsilon}: {mean} for {jaccard}");
        }
    }
}

#[test]
fn a_clean_query_estimates_jaccard() {
    check_bias(false);
}

#[test]
fn two_noisy_sketches_estimate_jaccard() {
    check_bias(true);
}

#[test]
fn matches_within_the_tolerance_estimate_jaccard() {
    const PAIRS: usize = 300;
    let (mut random, mut noise) = (ChaCha20Rng::seed_from_u64(1), NoiseSource::seeded(1));
    for (name, epsilon) in [("laplace", 8), ("gaussian", 32)] {
        let mechanism = symbols(json!({"kind": "set",
            "privacy": {"mode": "noise", "mechanism": name, "epsilon": epsilon}}));
        let SymbolMechanism::Additive(additive) = mechanism else { panic!("not additive") };
        for shared in [0, 20, 40, 60] {
            let estimate = |_| {
                let hashes: Vec<u64> = (0..120 - shared).map(|_| random.random()).collect();
                let probe = mechanism.probe(&mechanism.sketch(&hashes[..60], None), false);
                let stored = mechanism.sketch(&hashes[60 - shared..], Some(&mut noise));
                additive.scorer(&probe)(probe.matches(&stored) as f32)
            };
            let mean = (0..PAIRS).map(estimate).sum::<f32>() / PAIRS as f32;
            let jaccard = shared as f32 / (120 - shared) as f32;
            let slack = if shared == 60 { 0.08 } else { 0.03 };
            assert!((mean - jaccard).abs() < slack, "{name}: {mean} for {jaccard}");
        }
    }
}
