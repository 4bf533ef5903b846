//! From content to hashes and coordinates. Everything here is deterministic for a key, and stored
//! data depends on it: the golden tests must not change within a format version.

mod elements;
mod rotation;
mod secret_rotation;
mod unicode;

pub use elements::{ElementHasher, Elements, SetSketch};
pub use rotation::Rotation;
pub use secret_rotation::{SecretRotation, standard_normal};
