//! Upper bounds on what someone who has opened the storage learns of one record.

use super::{Bound, Metric};
use crate::privacy::{
    AdditiveNoise, GaussianMechanism, Mechanism, RandomizedResponse, SymbolMechanism,
};

/// Without noise nothing is bounded, and each is `None`.
#[derive(Default)]
struct Bounds {
    divergence: Option<f64>,
    information: Option<f64>,
    neighbour_auc: Option<f64>,
}

pub fn metrics(mechanism: Option<Mechanism>, releases: u32) -> Vec<Metric> {
    let bounds = match mechanism {
        Some(Mechanism::Gaussian(noise)) => gaussian(&noise, releases),
        Some(Mechanism::Symbols(SymbolMechanism::Response(noise))) => response(&noise, releases),
        Some(Mechanism::Symbols(SymbolMechanism::Additive(noise))) => additive(&noise, releases),
        Some(Mechanism::Symbols(SymbolMechanism::Masked(_))) | None => Bounds::default(),
    };
    let upper = |name, value, unit, meaning| Metric::new(name, value, unit, Bound::Upper, meaning);
    vec![
        upper(
            "kl_divergence",
            bounds.divergence,
            "nats",
            "The largest divergence between what is stored for two neighbouring records, to \
             someone who can read the storage. Null: there is no bound.",
        ),
        upper(
            "mutual_information",
            bounds.information,
            "bits",
            "The most that one stored item tells about its record, to someone who can read the \
             storage. Singling a record out of a million takes 20 bits. Null: there is no bound.",
        ),
        upper(
            "neighbour_auc",
            bounds.neighbour_auc,
            "auc",
            "How well the best test tells which of two neighbouring records was stored: 0.5 is \
             guessing, and 1 is certainty. Null: there is no bound.",
        ),
    ]
}

fn gaussian(noise: &GaussianMechanism, releases: u32) -> Bounds {
    let (mu, dim, releases) = (noise.mu(releases), noise.dim() as f64, f64::from(releases));
    // The capacity of a Gaussian channel for a unit vector, which repeats only add power to.
    let power = (1.0 + noise.rounding()).powi(2) * releases;
    let capacity = dim / 2.0 * (power / noise.energy()).ln_1p() / 2f64.ln();
    Bounds {
        divergence: Some(mu * mu / 2.0),
        information: noise.normalises().then(|| capacity.min(32.0 * dim)),
        neighbour_auc: Some(gaussian_auc(mu)),
    }
}

fn response(noise: &RandomizedResponse, releases: u32) -> Bounds {
    let (symbols, stray) = (noise.symbol_count() as f64, noise.stray());
    let truthful = stray + noise.kept();
    let entropy = -truthful * truthful.log2() - (symbols - 1.0) * stray * stray.log2();
    let bits_per_bin = ((symbols.log2() - entropy) * f64::from(releases)).min(symbols.log2());
    let epsilon = noise.epsilon(releases);
    Bounds {
        divergence: Some(epsilon * noise.kept()),
        information: Some(noise.bins() as f64 * bits_per_bin),
        neighbour_auc: Some(pure_auc(epsilon)),
    }
}

fn additive(noise: &AdditiveNoise, releases: u32) -> Bounds {
    let (per_bin, epsilon) = (noise.per_bin(), noise.epsilon(releases));
    // A pure epsilon bounds the divergence by `epsilon tanh(epsilon / 2)`.
    let (bin_divergence, divergence, auc) = match noise.mu(releases) {
        Some(mu) => (per_bin * per_bin / 2.0, mu * mu / 2.0, gaussian_auc(mu)),
        None => {
            (per_bin * (per_bin / 2.0).tanh(), epsilon * (per_bin / 2.0).tanh(), pure_auc(epsilon))
        }
    };
    // A bin tells no more than the largest divergence between two of its symbols, nor than a byte.
    let bits_per_bin = (bin_divergence * f64::from(releases) / 2f64.ln()).min(8.0);
    Bounds {
        divergence: Some(divergence),
        information: Some(noise.bins() as f64 * bits_per_bin),
        neighbour_auc: Some(auc),
    }
}

/// Phi(mu / sqrt 2)
fn gaussian_auc(mu: f64) -> f64 {
    0.5 + 0.5 * libm::erf(mu / 2.0)
}

fn pure_auc(epsilon: f64) -> f64 {
    1.0 / (1.0 + (-epsilon).exp())
}
