//! The rotations that hide a vector's coordinates from someone without the key.
//!
//! A client and a server may both compute them, so every sum has a fixed order and no step is
//! fused: all CPUs give the same bits.

use rand::rngs::ChaCha20Rng;
use rand::{Rng, SeedableRng};

use super::Rotation;
use crate::crypto::Key;
use crate::kernel::{Floats, flat, flat_mut};

/// Signs and Hadamard transforms alone keep too much structure for a secret, so each stage also
/// shuffles the coordinates.
const STAGES: u8 = 2;

pub enum SecretRotation {
    /// The whole vector, padded to a multiple of 64: a shuffle and a fast rotation for each stage.
    Whole(Vec<(Vec<u32>, Rotation)>),
    /// Each run of coordinates, by the rows of one matrix.
    Blocks(Vec<Vec<f64>>),
}

fn stream(key: &Key, purpose: &str) -> ChaCha20Rng {
    ChaCha20Rng::from_seed(*key.derive(purpose).expose())
}

/// By Box and Muller's method, in `libm`, whose results do not depend on the platform.
pub fn standard_normal(random: &mut impl Rng) -> f64 {
    let mut uniform = || (f64::from(random.next_u32()) + 0.5) / (1u64 << 32) as f64;
    libm::sqrt(-2.0 * libm::log(uniform())) * libm::cos(std::f64::consts::TAU * uniform())
}

fn product(a: &[f64], b: impl Iterator<Item = f64>) -> f64 {
    a.iter().zip(b).fold(0.0, |sum, (a, b)| sum + a * b)
}

impl SecretRotation {
    pub fn whole(dim: usize, key: &Key) -> Self {
        let stage = |number| {
            let key = key.derive(&format!("nearveil 1 secret rotation {number}"));
            let mut random = stream(&key, "nearveil 1 shuffle");
            let mut ranks = Vec::from_iter(
                (0..dim.next_multiple_of(64) as u32).map(|at| (random.next_u64(), at)),
            );
            ranks.sort_unstable();
            (ranks.into_iter().map(|(_, at)| at).collect(), Rotation::new(dim, &key))
        };
        Self::Whole((0..STAGES).map(stage).collect())
    }

    /// A uniformly random rotation: Gaussian rows, made orthonormal one by one.
    pub fn blocks(size: usize, key: &Key) -> Self {
        let (mut random, mut rows) =
            (stream(key, "nearveil 1 block rotation"), Vec::<Vec<f64>>::new());
        for _ in 0..size {
            let mut row = Vec::from_iter((0..size).map(|_| standard_normal(&mut random)));
            for earlier in &rows {
                let along = product(earlier, row.iter().copied());
                row.iter_mut().zip(earlier).for_each(|(value, earlier)| *value -= along * earlier);
            }
            let length = product(&row, row.iter().copied()).sqrt();
            rows.push(row.into_iter().map(|value| value / length).collect());
        }
        Self::Blocks(rows)
    }

    /// The length of a rotated vector of `dim` coordinates.
    pub fn dim_after(&self, dim: usize) -> usize {
        match self {
            Self::Whole(stages) => stages[0].0.len(),
            Self::Blocks(_) => dim,
        }
    }

    pub fn apply(&self, vector: &[f32]) -> Vec<f32> {
        match self {
            Self::Whole(stages) => {
                let mut values = vector.to_vec();
                values.resize(self.dim_after(vector.len()), 0.0);
                let mut lines = vec![Floats::ZERO; values.len() / 16];
                for (order, rotation) in stages {
                    for (out, &at) in flat_mut(&mut lines).iter_mut().zip(order) {
                        *out = values[at as usize];
                    }
                    rotation.apply(&mut lines);
                    values.copy_from_slice(flat(&lines));
                }
                values
            }
            Self::Blocks(rows) => (vector.chunks(rows.len()))
                .flat_map(|block| {
                    rows.iter().map(|row| product(row, block.iter().map(|&it| it.into())) as f32)
                })
                .collect(),
        }
    }
}
