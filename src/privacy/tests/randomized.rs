//! What randomized mode keeps of a similarity.

use rand::rngs::ChaCha20Rng;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use super::{key, settings, symbols};
use crate::model::Metric;
use crate::privacy::noise_source::NoiseSource;
use crate::privacy::vectors::VectorPipeline;
use crate::privacy::{SymbolMechanism, collision_chance};

/// For pairs of sets of `size` that share `shared`: the mean share of matching slots, less those
/// that match by chance, and the mean score.
fn simulate(theta: f64, size: usize, shared: usize, both_masked: bool) -> (f64, f64) {
    const PAIRS: usize = 200;
    let mechanism = symbols(json!({"kind": "set", "typical_size": 120,
        "privacy": {"mode": "randomized", "theta": theta}}));
    let SymbolMechanism::Masked(masked) = mechanism else { panic!("not masked") };
    let (mut random, mut noise) = (ChaCha20Rng::seed_from_u64(1), NoiseSource::seeded(1));
    let (mut share, mut score) = (0.0, 0.0);
    for _ in 0..PAIRS {
        let hashes: Vec<u64> = (0..2 * size - shared).map(|_| random.random()).collect();
        let query = mechanism.sketch(&hashes[..size], both_masked.then_some(&mut noise));
        let probe = mechanism.probe(&query, both_masked);
        let count = probe.matches(&mechanism.sketch(&hashes[size - shared..], Some(&mut noise)));
        share += (count as f64 - 1.0) / 255.0;
        score += f64::from(masked.similarities(&probe)[count]);
    }
    (share / PAIRS as f64, score / PAIRS as f64)
}

#[test]
fn the_collision_curve_matches_simulation() {
    for theta in [0.0, 1.0, 4.0, 16.0, 64.0] {
        for (shared, both) in [0, 40, 80, 120].into_iter().flat_map(|it| [(it, false), (it, true)])
        {
            let jaccard = shared as f64 / (240 - shared) as f64;
            let (found, chance) =
                (simulate(theta, 120, shared, both).0, collision_chance(jaccard, theta, both));
            assert!(
                (found - chance).abs() < 0.015,
                "theta {theta}, J {jaccard}, both masked {both}: {found}, and not {chance}"
            );
        }
    }
}

#[test]
fn scores_are_near_jaccard_even_far_from_the_typical_size() {
    for size in [12, 120, 900] {
        for (thirds, both) in (0..=3).flat_map(|it| [(it, false), (it, true)]) {
            let shared = size * thirds / 3;
            let jaccard = shared as f64 / (2 * size - shared) as f64;
            let score = simulate(4.0, size, shared, both).1;
            assert!(
                (score - jaccard).abs() < 0.02 + 0.08 * jaccard,
                "size {size}, both masked {both}: {score} for {jaccard}"
            );
        }
    }
}

fn cosine(a: &[f32], b: &[f32]) -> f64 {
    let dot = |a: &[f32], b: &[f32]| -> f64 {
        a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
    };
    dot(a, b) / (dot(a, a) * dot(b, b)).sqrt()
}

/// Checks every pair's stored sketches, and each with the other's query, against `expected`.
fn check_vectors(dim: usize, block: Option<usize>, expected: impl Fn(&[f32], &[f32]) -> f64) {
    let settings = settings(
        json!({"kind": "vector", "dim": dim, "privacy": {"mode": "randomized", "block": block}}),
    );
    let pipeline = VectorPipeline::new(dim, Metric::Cosine, &settings, &key(1)).unwrap();
    let (mut random, mut noise) = (ChaCha20Rng::seed_from_u64(1), NoiseSource::seeded(1));
    let sketched = |at: i32| {
        let (length, lean) = (10f32.powi(at % 9 - 4), (at % 5 - 2) as f32 / 2.0);
        let raw =
            Vec::from_iter((0..dim).map(|_| length * (lean + random.random_range(-1.0..1.0))));
        let [first, second] =
            [(); 2].map(|()| pipeline.sketch(&raw, Some(&mut noise)).unwrap().into_owned());
        assert_ne!(first, second, "each record gets fresh scales");
        let query = pipeline.sketch(&raw, None).unwrap().into_owned();
        (raw, pipeline.to_store(first), query)
    };
    let vectors = Vec::from_iter((0..30).map(sketched));
    assert!(vectors.iter().any(|(raw, stored, _)| cosine(raw, stored) < 0.99), "no rotation");
    for (raw, stored, query) in &vectors {
        for (other_raw, other, _) in &vectors {
            let expected = expected(raw, other_raw);
            for found in [cosine(stored, other), cosine(query, other)] {
                assert!((found - expected).abs() < 0.001, "dim {dim}: {found} for {expected}");
            }
        }
    }
}

#[test]
fn randomizing_a_whole_vector_keeps_every_cosine() {
    for dim in [2, 63, 64, 100, 384, 1000] {
        check_vectors(dim, None, cosine);
    }
}

#[test]
fn blocks_score_the_mean_of_their_cosines() {
    for block in [2, 3, 16, 64] {
        check_vectors(192, Some(block), |a, b| {
            let cosines = a.chunks(block).zip(b.chunks(block)).map(|(a, b)| cosine(a, b));
            cosines.sum::<f64>() / (192 / block) as f64
        });
    }
}
