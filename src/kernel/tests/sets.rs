//! The kernels behind sets and text. All are integer, so every level must give the same bits.

use std::collections::BTreeSet;

use proptest::prelude::*;
use rand::RngExt;

use super::{at_every_level, random, same_at_every_level};
use crate::kernel::count::{self, Bar, MOST_PER_PASS, Plane, Wanted};
use crate::kernel::distinct::{ScratchSet, Sieve};
use crate::kernel::minhash::{self, SLOTS, Signature};
use crate::kernel::words::{self, Words};
use crate::kernel::{Floats, Line, flat};

fn bit(words: &[u64], at: usize) -> bool {
    words[at / 64] >> (at % 64) & 1 == 1
}

fn bytes(lines: &[Line]) -> &[u8] {
    bytemuck::cast_slice(lines)
}

#[test]
fn bitmaps_are_counted_up_to_a_full_pass_and_drained() {
    let mut random = random(1);
    // Record 0 is in every bitmap, so its counter reaches the most that it may hold.
    let bitmap = |_| [random.random::<u64>() | 1, random.random(), random.random()];
    let bitmaps = Vec::from_iter((0..MOST_PER_PASS).map(bitmap));
    let count = |record| bitmaps.iter().filter(|bitmap| bit(*bitmap, record)).count();
    let expected = Vec::from_iter((0..192).map(|record| 2.0 * count(record) as f32));
    at_every_level(|| {
        let (mut counters, mut totals) = ([Line::ZERO; 3], [Floats::ZERO; 12]);
        for _ in 0..2 {
            bitmaps.iter().for_each(|bitmap| count::add_bitmap(&mut counters, bitmap));
            count::drain(&mut counters, &mut totals);
        }
        assert_eq!(flat(&totals), expected);
        assert_eq!(bytes(&counters), [0; 192]);
    });
}

#[test]
fn symbols_and_ranges_of_them_are_counted_at_each_depth() {
    const BINS: usize = 40;
    let mut random = random(2);
    for depth in [1, 2, 4, 8, 9] {
        let tile: Vec<Plane> = (0..BINS * depth).map(|_| random.random()).collect();
        let last = (1u16 << depth) - 1;
        let range = |at| {
            let [a, b] = [(); 2].map(|()| random.random_range(0..=last));
            let (low, high) = [(a, a), (0, a), (a, last), (a.min(b), a.max(b))][at % 4];
            Wanted { bin: random.random_range(0..BINS as u32), low, high }
        };
        let wanted = Vec::from_iter((0..MOST_PER_PASS).map(range));
        let has = |record, &Wanted { bin, low, high }: &Wanted| {
            let planes = tile[bin as usize * depth..][..depth].iter().enumerate();
            let symbol: u16 = planes.map(|(at, plane)| u16::from(bit(plane, record)) << at).sum();
            (low..=high).contains(&symbol)
        };
        let count = |record| wanted.iter().filter(|it| has(record, it)).count() as u8;
        let expected = Vec::from_iter((0..512).map(count));
        at_every_level(|| {
            let mut counters = [Line::ZERO; 8];
            wanted
                .chunks(100)
                .for_each(|run| count::add_symbols(&mut counters, [&tile; 2], depth, run));
            assert_eq!(bytes(&counters), expected);
        });
    }
}

#[test]
fn a_count_clears_the_bar_when_it_reaches_it() {
    let mut random = random(3);
    let counters = [(); 8].map(|()| Line(random.random()));
    let classes = [(); 8].map(|()| Line([(); 64].map(|()| random.random_range(0..16))));
    let some: Bar = random.random();
    for bar in [some, [0; 16], [255; 16]] {
        at_every_level(|| {
            let mut passed = [u64::MAX; 64];
            let lines = count::clear_bar(&counters, &classes, &bar, &mut passed);
            for at in 0..512 {
                let needed = bar[usize::from(bytes(&classes)[at])];
                assert_eq!(bit(&passed, at), bytes(&counters)[at] >= needed, "record {at}");
            }
            assert!((0..64).all(|at| bit(&[lines], at) == (at < 8 && passed[at] != 0)));
        });
    }
}

fn check_scratch_set(set: &mut ScratchSet, values: &[u32], probes: &[u32]) {
    let members = BTreeSet::from_iter(values.iter().map(|&value| value.max(1)));
    let mut distinct = values.to_vec();
    Sieve::default().distinct(&mut distinct);
    set.fill(&distinct);
    distinct.sort_unstable();
    assert!(distinct.iter().eq(&members));
    let found = probes.iter().filter(|probe| members.contains(probe)).count();
    assert_eq!(set.count_members(probes) as usize, found);
}

#[test]
fn a_scratch_set_survives_values_that_share_a_bucket() {
    // Multiples of the inverse of the first multiplier all land in the first bucket.
    let values = Vec::from_iter((1..200u32).map(|at| at.wrapping_mul(0x0E8B_2F51)));
    at_every_level(|| check_scratch_set(&mut ScratchSet::default(), &values, &values));
}

/// The signature as its documentation defines it, one slot at a time.
fn plain_signature(elements: &[u32]) -> [u8; SLOTS] {
    let mix = |value: u32| {
        let value = value.wrapping_mul(0x9E37_79B1);
        (value ^ (value >> 15)).wrapping_mul(0x85EB_CA6B)
    };
    std::array::from_fn(|slot| {
        let own = elements.iter().copied().filter(|element| (element >> 25) as usize == slot).min();
        let salt = mix(slot as u32 + 1);
        let classic = elements.iter().map(|it| (it ^ salt).wrapping_mul(mix(salt) | 1)).min();
        (mix(own.or(classic).unwrap()) >> 24) as u8
    })
}

#[test]
fn signatures_estimate_jaccard_for_small_and_large_sets() {
    let mut random = random(4);
    for third in [1, 10, 100, 1000] {
        let mut estimate = |_| {
            let elements: Vec<u32> = (0..3 * third).map(|_| random.random()).collect();
            let [a, b] = [&elements[..2 * third], &elements[third..]].map(minhash::sign);
            let share = a.0.iter().zip(b.0).filter(|&(&a, b)| a == b).count() as f64 / SLOTS as f64;
            (256.0 * share - 1.0) / 255.0
        };
        let errors = Vec::from_iter((0..400).map(|run| estimate(run) - 1.0 / 3.0));
        let bias = errors.iter().sum::<f64>() / 400.0;
        let deviation = (errors.iter().map(|error| error * error).sum::<f64>() / 400.0).sqrt();
        // 128 independent slots would deviate by 0.042.
        assert!(bias.abs() < 0.008 && deviation < 0.05, "{third}: {bias} {deviation}");
    }
}

#[test]
fn agreements_count_equal_slots() {
    let mut random = random(5);
    let mut signature = || Signature([(); SLOTS].map(|()| random.random_range(0..3)));
    let signatures = [(); 50].map(|()| signature());
    for count in [0, 1, 70] {
        let rows = Vec::from_iter((0..count).map(|at| at * 7 % 50));
        let agreeing = |&row: &u32| {
            (0..SLOTS).filter(|&at| signatures[row as usize].0[at] == signatures[0].0[at]).count()
        };
        at_every_level(|| {
            let mut out = vec![9; 5];
            minhash::agreements(&signatures[0], &signatures, &rows, &mut out);
            assert!(out.into_iter().map(usize::from).eq(rows.iter().map(agreeing)));
            assert_eq!(
                usize::from(minhash::agreement(&signatures[0], &signatures[7])),
                agreeing(&7)
            );

            let mut close = Vec::new();
            minhash::close_to(&signatures[0], &signatures, 43, |row, _| close.push(row as u32));
            assert!(close.iter().copied().eq((0..50).filter(|row| agreeing(row) >= 43)));
            for other in &signatures {
                let slots = minhash::agreeing_slots(&signatures[0], other);
                let agrees = |at: usize| other.0[at] == signatures[0].0[at];
                assert!((0..SLOTS).all(|at| (slots >> at & 1 == 1) == agrees(at)));
            }
        });
    }
}

fn check_words(words: &mut Words, text: &[u8]) {
    let expected = text.split(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric());
    let expected = expected.filter(|word| !word.is_empty()).map(<[u8]>::to_ascii_lowercase);
    words.split(text);
    assert_eq!(Vec::from_iter(words.iter()), Vec::from_iter(expected));
}

#[test]
fn words_split_on_every_byte_and_at_every_length() {
    at_every_level(|| {
        let mut words = Words::default();
        check_words(&mut words, &Vec::from_iter((0..=255).flat_map(|byte| [b'x', byte])));
        for length in (0..200).chain((0..200).rev()) {
            for pattern in [&b"A"[..], b"a ", b" a", b" "] {
                check_words(&mut words, &pattern.repeat(200)[..length]);
            }
        }
    });
}

#[test]
fn a_word_hashes_by_all_its_bytes_and_no_others() {
    // Words of each length to 40, and each again with one byte changed.
    let word =
        |length, changed| Vec::from_iter((0..length).map(|at| b'a' + u8::from(at == changed)));
    let all = (1..=40).flat_map(|length| (0..=length).map(move |changed| word(length, changed)));
    let all = Vec::from_iter(all);
    let hash = |text: &[u8], seed: u64| {
        let (mut words, mut out) = (Words::default(), vec![9]);
        words.split(text);
        words.hash(random(seed).random(), &mut out);
        out
    };
    let together = same_at_every_level(|| hash(&all.join(&b' '), 1));
    assert_eq!(together, Vec::from_iter(all.iter().flat_map(|word| hash(word, 1))));
    assert_eq!(BTreeSet::from_iter(&together).len(), all.len());
    assert!(together.iter().zip(hash(&all.join(&b' '), 2)).all(|(&a, b)| a != b));
}

proptest! {
    #![proptest_config(crate::testing::seeded(128))]

    #[test]
    fn a_reused_scratch_set_agrees_with_a_tree(
        fills in prop::collection::vec(
            prop::collection::vec(prop_oneof![0..60u32, any::<u32>()], 0..400), 1..4
        ),
    ) {
        let probes = Vec::from_iter(fills.concat().into_iter().filter(|&value| value != 0));
        at_every_level(|| {
            let mut set = ScratchSet::default();
            fills.iter().for_each(|values| check_scratch_set(&mut set, values, &probes));
        });
    }

    #[test]
    fn signatures_match_their_definition(elements in prop::collection::vec(any::<u32>(), 1..500)) {
        let expected = plain_signature(&elements);
        let shuffled = Vec::from_iter(elements.iter().rev().chain(&elements[..1]).copied());
        at_every_level(|| {
            assert_eq!(minhash::sign(&elements).0, expected);
            assert_eq!(minhash::sign(&shuffled).0, expected);
        });
    }

    #[test]
    fn words_match_a_plain_split(texts in prop::collection::vec("[a-cXZ09 ,_@`é我]{0,200}", 1..4)) {
        at_every_level(|| {
            let mut words = Words::default();
            texts.iter().for_each(|text| check_words(&mut words, text.as_bytes()));
        });
    }

    #[test]
    fn windows_match_a_plain_hash(
        tokens in prop::collection::vec(any::<u32>(), 0..100), size in 1..=64usize, seed: u32
    ) {
        let absorb = |state: u32, token: &u32| {
            let state = (state ^ token).wrapping_mul(0x9E37_79B1);
            state ^ (state >> 15)
        };
        let hash = |run: &[u32]| run.iter().fold(seed, absorb).wrapping_mul(0x85EB_CA6B);
        let expected = Vec::from_iter(tokens.windows(size.min(tokens.len()).max(1)).map(hash));
        at_every_level(|| {
            let mut hashed = tokens.clone();
            words::hash_windows(&mut hashed, size, seed);
            assert_eq!(hashed, expected);
        });
    }
}
