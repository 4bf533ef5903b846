//! A fast, seeded orthogonal transform. It spreads a vector's energy over all coordinates, so
//! that each sign bit and each quantised byte carries about the same information.

use rand::rngs::ChaCha20Rng;
use rand::{Rng, SeedableRng};

use crate::crypto::Key;
use crate::kernel::{self, Floats, rotate};

#[derive(Clone)]
pub struct Rotation {
    lines: usize,
    /// For each round, the first line that it transforms, and its scaled random signs.
    rounds: Vec<(usize, Vec<Floats>)>,
}

impl Rotation {
    pub fn new(dim: usize, key: &Key) -> Self {
        let lines = dim.next_multiple_of(64) / 16;
        // The transform needs a power of two, so other sizes take it at each end in turn.
        let span = 1 << lines.ilog2();
        let starts: &[usize] =
            if span == lines { &[0, 0] } else { &[0, lines - span, 0, lines - span] };
        let mut random = ChaCha20Rng::from_seed(*key.derive("nearveil 1 rotation").expose());
        let size = (16.0 * span as f32).sqrt().recip();
        let round = |&start: &usize| {
            let mut signs = vec![Floats::ZERO; span];
            let sign = || if random.next_u32() & 1 == 0 { size } else { -size };
            kernel::flat_mut(&mut signs).fill_with(sign);
            (start, signs)
        };
        Self { lines, rounds: starts.iter().map(round).collect() }
    }

    /// The length of a rotated vector: the dimension padded to a multiple of 64, over 16.
    pub fn lines(&self) -> usize {
        self.lines
    }

    pub fn apply(&self, values: &mut [Floats]) {
        for (start, signs) in &self.rounds {
            rotate::hadamard(&mut values[*start..][..signs.len()], signs);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_angles_and_spreads_a_single_coordinate() {
        for dim in [2, 128, 384, 784] {
            let rotation = Rotation::new(dim, &Key::from_bytes(&[7; 32]).unwrap());
            let [first, last] = [0, dim - 1].map(|axis| {
                let mut values = vec![Floats::ZERO; rotation.lines()];
                kernel::flat_mut(&mut values)[axis] = 1.0;
                rotation.apply(&mut values);
                values
            });
            assert!((rotate::inner_product(&first, &first) - 1.0).abs() < 1e-5);
            assert!(rotate::inner_product(&first, &last).abs() < 1e-5);
            let limit = 5.0 / (16.0 * rotation.lines() as f32).sqrt();
            assert!(kernel::flat(&last).iter().all(|value| value.abs() < limit));
        }
    }

    /// Stored centroids are in rotated coordinates.
    #[test]
    fn rotated_vectors_never_change() {
        let digests = [128, 384].map(|dim| {
            let rotation = Rotation::new(dim, &Key::from_bytes(&[7; 32]).unwrap());
            let values = Vec::from_iter((0..dim).map(|at| at as f32 / 7.0 - 9.0));
            let mut values: Vec<Floats> = bytemuck::pod_collect_to_vec(&values);
            rotation.apply(&mut values);
            hex::encode(&blake3::hash(bytemuck::cast_slice(&values)).as_bytes()[..8])
        });
        assert_eq!(digests, ["37f08b4b16357c68", "7ed9de7fe65e89d9"]);
    }
}
