//! Applies a mode to vectors, on the server or on a client.
//!
//! Randomized mode is `r R x`: a secret rotation and a fresh positive scale, which keep every
//! cosine. **It guarantees nothing**: enough known pairs of a vector and its sketch reveal `R`.

use std::borrow::Cow;

use rand::rngs::ChaCha20Rng;
use rand::{Rng, SeedableRng};

use super::noise_source::NoiseSource;
use super::{GaussianMechanism, VectorProbe};
use crate::crypto::Key;
use crate::model::{Invalid, Metric, Neighbours, Noise, Privacy, Randomizing, Settings, limits};
use crate::sketch::SecretRotation;

/// A vector that is rotated, noisy or both. It is never read back as content.
#[derive(Clone)]
pub struct HiddenVector(pub(super) Vec<f32>);

enum Treatment {
    Plain,
    Scaled {
        block: Option<usize>,
    },
    /// Noise and then the rotation, if there is one, so that its float error cannot matter.
    Lattice(GaussianMechanism),
    /// The rotation, cells at these offsets, and then noise.
    Hashed(GaussianMechanism, Vec<f64>),
}

pub struct VectorPipeline {
    dim: usize,
    metric: Metric,
    rotation: Option<SecretRotation>,
    treatment: Treatment,
}

impl VectorPipeline {
    pub fn new(
        dim: usize,
        metric: Metric,
        settings: &Settings,
        key: &Key,
    ) -> Result<Self, Invalid> {
        let treatment = match settings.privacy() {
            Privacy::Randomized(Randomizing::Vectors { block }) => Treatment::Scaled { block },
            Privacy::Noise(Noise {
                epsilon,
                neighbours: Neighbours::Vectors { radius, delta, hash_width },
                ..
            }) => {
                let mechanism =
                    |dim| GaussianMechanism::new(dim, metric, (epsilon, delta), radius, hash_width);
                if hash_width.is_none() {
                    Treatment::Lattice(mechanism(dim)?)
                } else {
                    let mut random =
                        ChaCha20Rng::from_seed(*key.derive("nearveil 1 cell offsets").expose());
                    let offset = |_| f64::from(random.next_u32()) / (1u64 << 32) as f64;
                    let padded = dim.next_multiple_of(64);
                    Treatment::Hashed(mechanism(padded)?, (0..padded).map(offset).collect())
                }
            }
            _ => Treatment::Plain,
        };
        let rotation = match treatment {
            Treatment::Scaled { block: Some(size) } => Some(SecretRotation::blocks(size, key)),
            Treatment::Plain | Treatment::Lattice(_) if !settings.is_sketched_by_client() => None,
            _ => Some(SecretRotation::whole(dim, key)),
        };
        Ok(Self { dim, metric, rotation, treatment })
    }

    pub fn noise(&self) -> Option<GaussianMechanism> {
        match self.treatment {
            Treatment::Lattice(noise) | Treatment::Hashed(noise, _) => Some(noise),
            Treatment::Plain | Treatment::Scaled { .. } => None,
        }
    }

    pub fn rotates(&self) -> bool {
        self.rotation.is_some()
    }

    /// Whether a stored vector is the record itself.
    pub fn keeps_records(&self) -> bool {
        self.rotation.is_none() && self.noise().is_none()
    }

    /// The coordinates of a sketch.
    pub fn sketch_dim(&self) -> usize {
        self.rotation.as_ref().map_or(self.dim, |rotation| rotation.dim_after(self.dim))
    }

    /// A query's sketch, or with `noise` a record's.
    pub fn sketch<'a>(
        &self,
        vector: &'a [f32],
        noise: Option<&mut NoiseSource>,
    ) -> Result<Cow<'a, [f32]>, Invalid> {
        check_vector("vector", vector, self.dim, self.metric)?;
        Ok(match (&self.treatment, noise) {
            (Treatment::Lattice(mechanism), Some(noise)) => {
                let noisy = mechanism.release(vector, std::iter::repeat(0.5), noise)?;
                self.rotation
                    .as_ref()
                    .map(|rotation| rotation.apply(&noisy))
                    .unwrap_or(noisy)
                    .into()
            }
            (Treatment::Hashed(mechanism, offsets), Some(noise)) => {
                mechanism.release(&self.rotated(vector), offsets.iter().copied(), noise)?.into()
            }
            (Treatment::Scaled { block }, Some(noise)) => {
                let mut values = self.rotated(vector).into_owned();
                for block in values.chunks_mut(block.unwrap_or(usize::MAX)) {
                    let scale = (8.0 * noise.uniform() - 4.0).exp2();
                    block.iter_mut().for_each(|value| *value *= scale);
                }
                values.into()
            }
            (Treatment::Plain, _) | (_, None) => self.rotated(vector),
        })
    }

    /// Under cosine a length is of no use to search, so it is dropped before the rotation.
    fn rotated<'a>(&self, vector: &'a [f32]) -> Cow<'a, [f32]> {
        let Some(rotation) = &self.rotation else { return vector.into() };
        let mut values = vector.to_vec();
        if self.metric == Metric::Cosine {
            values.chunks_mut(self.block().unwrap_or(usize::MAX)).for_each(scale_to_unit);
        }
        rotation.apply(&values).into()
    }

    fn block(&self) -> Option<usize> {
        if let Treatment::Scaled { block } = self.treatment { block } else { None }
    }

    /// Checks the coordinates of a sketch that a client made.
    pub fn check_sketch(&self, values: &[f32]) -> Result<(), Invalid> {
        check_vector("sketch", values, self.sketch_dim(), self.metric)
    }

    /// Whether stored coordinates could have come from here.
    pub fn could_store(&self, values: &[f32]) -> bool {
        // Rotation and noise can take a coordinate past the limit on input, but not this far.
        const LARGEST: f32 = 1e18;
        let may_be_zero = self.metric != Metric::Cosine || self.noise().is_some();
        values.len() == self.sketch_dim()
            && values.iter().all(|value| value.abs() <= LARGEST)
            && (may_be_zero || values.iter().any(|&value| value != 0.0))
    }

    /// What is stored of a record's sketch. With every block at length 1, the cosine of two
    /// vectors is the mean of their blocks' cosines.
    pub fn to_store(&self, mut values: Vec<f32>) -> Vec<f32> {
        if let Some(block) = self.block() {
            values.chunks_mut(block).for_each(scale_to_unit);
        }
        values
    }

    pub fn probe<'a>(&self, values: Cow<'a, [f32]>, is_stored: bool) -> VectorProbe<'a> {
        let energy = self.noise().map_or(0.0, |noise| noise.energy());
        let noisy_sides = 1 + i32::from(is_stored);
        VectorProbe {
            values,
            is_stored,
            cosine_gain: (1.0 + energy).sqrt().powi(noisy_sides),
            distance_excess: energy * f64::from(noisy_sides),
        }
    }
}

/// Leaves zeros alone. The sum has a fixed order, so that every CPU gives the same bits.
fn scale_to_unit(values: &mut [f32]) {
    let mut sums = [0.0; 8];
    for run in values.chunks(8) {
        sums.iter_mut()
            .zip(run)
            .for_each(|(sum, &value)| *sum += f64::from(value) * f64::from(value));
    }
    let squares: f64 = sums.iter().sum();
    if squares > 0.0 {
        let factor = squares.sqrt().recip();
        values.iter_mut().for_each(|value| *value = (f64::from(*value) * factor) as f32);
    }
}

fn check_vector(field: &str, values: &[f32], dim: usize, metric: Metric) -> Result<(), Invalid> {
    if values.len() != dim {
        let detail =
            format!("has {} coordinates, and this collection's dim is {dim}", values.len());
        return Err(Invalid::new(field, detail));
    }
    // As integers, sizes keep their order and NaN is the largest, and the loop vectorises.
    let size = |value: &f32| value.abs().to_bits() as i32;
    let limit = size(&limits::COORDINATE);
    let largest = crate::kernel::vectorized(
        #[inline(always)]
        || values.iter().map(size).fold(0, i32::max),
    );
    if largest > limit {
        let at = values.iter().take_while(|value| size(value) <= limit).count();
        let detail = format!("must be a finite number within {:e} of zero", limits::COORDINATE);
        return Err(Invalid::new("", detail).at(field, at));
    }
    if largest == 0 && metric == Metric::Cosine {
        return Err(Invalid::new(field, "is all zeros, so it has no cosine with anything"));
    }
    Ok(())
}
