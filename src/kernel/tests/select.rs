//! Selection, against a sort.

use proptest::prelude::*;

use super::{at_every_level, floats};
use crate::kernel::select::{self, Selector};

/// Whole lines of values that are spread out, tied, a float apart, or mostly padding.
fn values() -> impl Strategy<Value = Vec<f32>> {
    let lines = |value: BoxedStrategy<f32>| {
        prop::collection::vec(prop::array::uniform16(value), 0..60).prop_map(|it| it.concat())
    };
    let any_size = prop::num::f32::NORMAL | prop::num::f32::POSITIVE | prop::num::f32::NEGATIVE;
    prop_oneof![
        lines((-1e3f32..1e3).boxed()),
        lines(any_size.boxed()),
        lines(prop::sample::select(vec![-1.0, -0.0, 0.0, 1.0, f32::INFINITY]).boxed()),
        lines((0..40u32).prop_map(|at| f32::from_bits(1f32.to_bits() + at)).boxed()),
        lines(prop_oneof![9 => Just(f32::INFINITY), 1 => 0f32..1.0].boxed()),
    ]
}

/// The positions of the finite values, least first, and earliest first in a tie.
fn ranked(values: &[f32]) -> Vec<usize> {
    let mut positions = Vec::from_iter((0..values.len()).filter(|&at| values[at].is_finite()));
    positions.sort_by(|&a, &b| values[a].partial_cmp(&values[b]).unwrap());
    positions
}

proptest! {
    #![proptest_config(crate::testing::seeded(300))]

    #[test]
    fn a_reused_selector_finds_the_smallest(
        rounds in prop::collection::vec((values(), prop_oneof![0..20usize, 0..1000usize]), 1..4)
    ) {
        at_every_level(|| {
            let mut selector = Selector::default();
            for (values, count) in &rounds {
                let expected = ranked(values).into_iter().take(*count).map(|at| at as u32);
                let mut expected = Vec::from_iter(expected);
                expected.sort_unstable();
                assert_eq!(selector.smallest(&floats(values), *count), expected);
            }
        });
    }

    #[test]
    fn the_cutoff_and_the_least_are_those_of_a_sort(values in values(), count in 1..200usize) {
        let ranked = ranked(&values);
        let cutoff = ranked.get(count - 1).map_or(f32::MAX, |&at| values[at]);
        at_every_level(|| {
            assert_eq!(select::cutoff(&floats(&values), count), cutoff);
            assert_eq!(select::least(&floats(&values)), *ranked.first().unwrap_or(&0));
        });
    }
}
