//! Settings and records for every kind and mode. The stored fixture was made from these, so
//! `content` must keep giving the same records.

use base64::Engine;
use rand::rngs::ChaCha8Rng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

pub const KINDS: [&str; 4] = ["vector", "set", "text", "fields"];
pub const MODES: [&str; 4] = ["none", "encrypted", "randomized", "noise"];

const DIM: usize = 16;

pub fn is_lossy(mode: &str) -> bool {
    ["randomized", "noise"].contains(&mode)
}

pub fn random(seed: u64) -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(seed)
}

/// `object` with the fields of `more`. Objects within are merged too.
pub fn merged(mut object: Value, more: Value) -> Value {
    match more {
        Value::Object(fields) if object.is_object() => {
            for (name, value) in fields {
                object[&name] = merged(object[&name].take(), value);
            }
            object
        }
        more => more,
    }
}

/// Noise cannot be seeded, so it is faint enough that a record's own content always finds it.
pub fn settings(kind: &str, mode: &str) -> Value {
    let shape = match kind {
        "vector" => json!({"dim": DIM}),
        "fields" => json!({"fields": ["name", "street"]}),
        _ => json!({}),
    };
    let noise = json!({"max_releases": 2, "allow_payload": true});
    let privacy = match (mode, kind) {
        ("noise", "vector") => merged(noise, json!({"epsilon": 8, "radius": 0.01})),
        ("noise", _) => merged(noise, json!({"epsilon": 60})),
        _ => json!({}),
    };
    merged(shape, json!({"kind": kind, "privacy": merged(privacy, json!({"mode": mode}))}))
}

pub fn client_settings(kind: &str, mode: &str) -> Value {
    merged(settings(kind, mode), json!({"sketched_by": "client"}))
}

/// Coordinates from -1 to 1 in steps of 1/64, which JSON, f32 and f64 all hold exactly.
pub fn point(random: &mut impl Rng, dim: usize) -> Vec<f32> {
    (0..dim).map(|_| (random.next_u32() % 129) as f32 / 64.0 - 1.0).collect()
}

/// `{kind: content}`. Different seeds give unrelated content.
pub fn content(kind: &str, seed: u64) -> Value {
    let mut random = random(seed);
    if kind == "vector" {
        return json!({"vector": point(&mut random, DIM)});
    }
    let mut word =
        || String::from_iter((0..7).map(|_| char::from(b'a' + (random.next_u32() % 26) as u8)));
    let mut words = |count| Vec::from_iter((0..count).map(|_| word()));
    match kind {
        "set" => json!({"set": words(30)}),
        "text" => json!({"text": words(40).join(" ")}),
        _ => json!({"fields": {"name": words(2).join(" "), "street": words(3).join(" ")}}),
    }
}

/// The item with that number as its id, as the seed of its content, and as `n` in its payload.
pub fn item(kind: &str, number: u64) -> Value {
    merged(content(kind, number), json!({"id": number.to_string(), "payload": {"n": number}}))
}

/// A vector of the usual length that lies in one plane with all the others.
pub fn in_a_plane(seed: u64) -> Vec<f32> {
    let (axes, weights) = (point(&mut random(u64::MAX), 2 * DIM), point(&mut random(seed), 2));
    axes.chunks(2).map(|axis| 4.0 * (axis[0] * weights[0] + axis[1] * weights[1])).collect()
}

pub fn vector_b64(values: &[f32]) -> String {
    let bytes = Vec::from_iter(values.iter().flat_map(|value| value.to_le_bytes()));
    base64::engine::general_purpose::STANDARD.encode(bytes)
}
