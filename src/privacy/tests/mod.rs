mod claims;
mod client;
mod estimates;
mod false_matches;
mod randomized;
mod rows;
mod sampler;
mod statistics;

use serde_json::Value;

use super::{GaussianMechanism, Guard, Mechanism, RandomizedResponse, SymbolMechanism};
use crate::crypto::Key;
use crate::model::Settings;

fn key(seed: u8) -> Key {
    Key::from_bytes(&[seed; 32]).unwrap()
}

fn settings(spec: Value) -> Settings {
    serde_json::from_value(spec).unwrap()
}

fn guard(spec: Value) -> Guard {
    Guard::new(&settings(spec), &key(7)).unwrap()
}

/// Mechanisms come from a guard, so that the tests see what those settings really get.
fn gaussian(spec: Value) -> GaussianMechanism {
    match guard(spec).mechanism() {
        Some(Mechanism::Gaussian(mechanism)) => mechanism,
        other => panic!("these settings give {other:?}"),
    }
}

fn symbols(spec: Value) -> SymbolMechanism {
    match guard(spec).mechanism() {
        Some(Mechanism::Symbols(mechanism)) => mechanism,
        other => panic!("these settings give {other:?}"),
    }
}

fn response(spec: Value) -> RandomizedResponse {
    match symbols(spec) {
        SymbolMechanism::Response(mechanism) => mechanism,
        other => panic!("these settings give {other:?}"),
    }
}
