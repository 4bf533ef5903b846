//! Every kernel against plain code, at every level that this CPU can run.

mod select;
mod sets;
mod vectors;

use std::cell::Cell;

use fearless_simd::Level;
use rand::SeedableRng;
use rand::rngs::ChaCha20Rng;

use super::{Floats, Line, Slab, available_levels};

thread_local!(pub(super) static FORCED: Cell<Option<Level>> = const { Cell::new(None) });

/// Runs `work` once at each level. A failure's output ends with the level at fault.
pub fn at_every_level<T>(work: impl Fn() -> T) -> Vec<T> {
    struct Forcing(&'static str);
    impl Drop for Forcing {
        fn drop(&mut self) {
            FORCED.set(None);
            if std::thread::panicking() {
                eprintln!("at level {}", self.0);
            }
        }
    }
    let run = |(name, level)| {
        let _forcing = Forcing(name);
        FORCED.set(Some(level));
        work()
    };
    available_levels().into_iter().map(run).collect()
}

/// The one result that all levels give.
#[track_caller]
fn same_at_every_level<T: PartialEq>(work: impl Fn() -> T) -> T {
    let mut results = at_every_level(work);
    for (result, (name, _)) in results.iter().zip(available_levels()).skip(1) {
        assert!(*result == results[0], "{name} differs from the widest level");
    }
    results.swap_remove(0)
}

fn random(seed: u64) -> ChaCha20Rng {
    ChaCha20Rng::seed_from_u64(seed)
}

fn floats(values: &[f32]) -> Vec<Floats> {
    bytemuck::pod_collect_to_vec(values)
}

#[test]
fn forcing_a_level_reaches_the_kernels() {
    let used = at_every_level(|| std::mem::discriminant(&super::level()));
    let levels = available_levels();
    assert!(used.into_iter().eq(levels.iter().map(|(_, level)| std::mem::discriminant(level))));
}

#[test]
fn set_bits_come_lowest_first() {
    for bits in [0, 1, 0b1011_0000, 1 << 63, u64::MAX] {
        assert!(super::set_bits(bits).eq((0..64).filter(|at| bits >> at & 1 == 1)));
    }
}

#[test]
fn a_slab_acts_as_a_vector_on_the_heap_and_in_each_mapping() {
    let (mut slab, mut plain) = (Slab::<u64>::default(), Vec::new());
    // The third step leaves the heap, and the last outgrows the first mapping.
    for count in [0, 1000, 140_000, 5, 2_500_000] {
        assert!(slab.grow(count).iter().eq(&vec![0; count]));
        plain.resize(plain.len() + count, 0);
        slab.push(7);
        slab.extend(&[8, count as u64]);
        plain.extend([7, 8, count as u64]);
        (slab[count / 2], plain[count / 2]) = (9, 9);
        assert!(*slab == plain);
        assert_eq!(slab.memory_bytes(), 8 * plain.len());
    }
    for count in [3, 20_000] {
        assert_eq!(Slab::<Line>::zeroed(count).len(), count);
    }
}

#[test]
#[cfg(target_arch = "aarch64")]
fn arm_uses_neon() {
    assert!(super::level().as_neon().is_some());
    assert_eq!(super::level_name(), "neon");
}
