//! The parties in one process, honest and not.

use std::collections::BTreeSet;

use curve25519_dalek::constants::RISTRETTO_BASEPOINT_POINT as G;
use curve25519_dalek::traits::IsIdentity;
use curve25519_dalek::{RistrettoPoint as Point, Scalar};

use super::bit_proof::{Context, PROVEN_BYTES};
use super::elgamal::{Ciphertext, PublicKey, SecretKey};
use super::*;
use crate::privacy::CountNoise;

/// No noise to speak of.
const EXACT: f64 = 1000.0;

fn set(numbers: std::ops::Range<u32>) -> BTreeSet<String> {
    numbers.map(|it| it.to_string()).collect()
}

fn borrowed(set: &BTreeSet<String>) -> Vec<&str> {
    set.iter().map(String::as_str).collect()
}

fn russell_rao() -> Method {
    Method::RussellRao { universe: set(0..40) }
}

fn started(
    own: BTreeSet<String>,
    method: Method,
    epsilon: f64,
    key: Blob,
) -> (Supporter, Asked, Question) {
    let (offered, offer) =
        Requester::new(own, method).unwrap().offer(vec!["a".into()], key).unwrap();
    let supporter = Supporter::open(&offer, epsilon).unwrap();
    let (asked, question) = offered.ask(supporter.terms()).unwrap();
    (supporter, asked, question)
}

/// Replacing an element moves the two counts by two in all, so epsilon 2 allows a step of 1.
#[test]
fn each_jaccard_count_gets_noise_of_its_own_for_a_sensitivity_of_two() {
    let (key, noise) = (SecretKey::generate(), supporter::noise(SetMeasure::Jaccard, 2.0));
    assert_eq!(jaccard::answer_length(0, noise), 4 * 17);
    let encryptor = PublicKey::decode(&key.public_bytes()).unwrap().encryptor();
    let counts = |_| jaccard::count(&jaccard::answer(&[], &[], &encryptor, noise), &key).unwrap();
    let draws = Vec::from_iter((0..150).map(counts));
    // A draw is 0 with chance 0.46, and two agree with chance 0.28. At twice the step: 0.76, 0.60.
    let share = |is_it: fn(&&[u32; 2]) -> bool| draws.iter().filter(is_it).count() as f64 / 150.0;
    for zeros in [share(|it| it[0] == 17), share(|it| it[1] == 17)] {
        assert!((0.24..0.68).contains(&zeros), "{zeros}");
    }
    assert!(share(|it| it[0] == it[1]) < 0.5);
}

fn refusal(supporter: Supporter, question: &Question) -> String {
    supporter.check(question).map(drop).unwrap_err().to_string()
}

#[test]
fn without_noise_the_counts_are_exact() {
    for (method, measure, theirs, expected) in [
        (russell_rao(), SetMeasure::RussellRao, set(15..60), 5.0 / 40.0),
        (Method::Jaccard { bins: 16 }, SetMeasure::Jaccard, set(0..20), 1.0),
        (Method::Jaccard { bins: 16 }, SetMeasure::Jaccard, set(20..25), 0.0),
    ] {
        let holder = KeyHolder::generate();
        let (supporter, asked, question) = started(set(0..20), method, EXACT, holder.public_key());
        let answers = vec![supporter.check(&question).unwrap().answer(&borrowed(&theirs))];
        let (relayed, answers) = asked.relay(Answers { answers }).unwrap();
        let result = relayed.conclude(holder.decrypt(measure, &answers).unwrap()).unwrap();
        assert_eq!(result[0].similarity, expected);
    }
}

/// Without the encryption, which changes no count.
#[test]
fn the_interval_for_jaccard_holds_and_at_epsilon_2_is_narrow_from_100_elements() {
    const RUNS: u32 = 400;
    for epsilon in [0.3, 2.0, EXACT] {
        let noise = CountNoise::new(epsilon, jaccard::SENSITIVITY);
        for (size, shared) in
            [(8, 4), (30, 29), (100, 0), (100, 67), (100, 100), (600, 400), (600, 20)]
        {
            let sets = [set(0..size), set(size - shared..2 * size - shared)];
            let (truth, mut held) = (f64::from(shared) / f64::from(2 * size - shared), 0);
            for run in 0..RUNS {
                let seed = jaccard::seed(&run.to_le_bytes(), &[]);
                let [a, b] =
                    sets.each_ref().map(|it| jaccard::minima(borrowed(it).into_iter(), &seed, 256));
                let equal = Vec::from_iter(a.iter().zip(b).filter(|(a, b)| *a == b).map(|it| it.1));
                let matching = jaccard::occupied(&equal);
                let draws = noise.seeded_draws(run);
                let counts = [(matching, draws[0]), (equal.len() - matching, draws[1])]
                    .map(|(count, draw)| ((count + noise.bound()) as i64 + draw) as u32);
                let (estimate, [low, high]) =
                    jaccard::estimate(counts, jaccard::occupied(&a), 256, noise).unwrap();
                held += u32::from((low..=high).contains(&truth));
                let is_narrow = (estimate - low).max(high - estimate) <= 0.1;
                assert!(is_narrow || epsilon < 2.0 || size < 100, "{size}, {shared}: {low} {high}");
            }
            assert!(held >= RUNS * 93 / 100, "{epsilon}, {size}, {shared}: {held}");
        }
    }
}

#[test]
fn every_answer_has_fresh_noise() {
    for (method, measure) in [
        (russell_rao(), SetMeasure::RussellRao),
        (Method::Jaccard { bins: 16 }, SetMeasure::Jaccard),
    ] {
        let key = SecretKey::generate();
        let (supporter, _, question) =
            started(set(0..20), method, 2.0, Blob(key.public_bytes().into()));
        let checked = supporter.check(&question).unwrap();
        let mut outcomes = [BTreeSet::new(), BTreeSet::new()];
        for _ in 0..80 {
            let Blob(answer) = checked.answer(&["1"]);
            let counts = match measure {
                SetMeasure::Jaccard => jaccard::count(&answer, &key).unwrap(),
                SetMeasure::RussellRao => {
                    let point = key.decrypt(&Ciphertext::decode(&answer, "").unwrap());
                    [u32::from_le_bytes(*point.compress().0.first_chunk().unwrap()); 2]
                }
            };
            outcomes.iter_mut().zip(counts).for_each(|(seen, count)| _ = seen.insert(count));
        }
        assert!(outcomes.iter().all(|seen| seen.len() > 1), "{outcomes:?}");
    }
}

/// She holds the key, and encrypts with no randomness so as to know her ciphertexts again.
#[test]
fn a_requester_sees_neither_which_bin_matched_nor_what_the_others_hold() {
    let (key, noise) = (SecretKey::generate(), CountNoise::new(EXACT, 2));
    let encryptor = PublicKey::decode(&key.public_bytes()).unwrap().encryptor();
    let guess = |value: u128| Ciphertext::identity().plus_point(Point::mul_base(&value.into()));
    let (asked, minima) = (vec![guess(7); 16], Vec::from_iter(7..23));
    let (mut places, mut strangers) = (BTreeSet::new(), BTreeSet::new());
    for _ in 0..30 {
        let answer =
            jaccard::decode(&jaccard::answer(&asked, &minima, &encryptor, noise), "").unwrap();
        assert!(answer.iter().all(|it| !it.0[0].is_identity()));
        let messages = Vec::from_iter(answer.iter().map(|it| key.decrypt(it)));
        places.insert(messages.iter().position(Point::is_identity));
        let others = messages.iter().filter(|it| !it.is_identity() && **it != G);
        assert!(others.into_iter().all(|it| strangers.insert(it.compress().0)));
    }
    assert!(places.len() > 3);
}

#[test]
fn the_anonymizer_does_not_see_a_russell_rao_count() {
    let key = SecretKey::generate();
    let (supporter, asked, question) =
        started(set(0..20), russell_rao(), EXACT, Blob(key.public_bytes().into()));
    let answers = vec![supporter.check(&question).unwrap().answer(&["1"])];
    let opened = |answer: &Blob| key.decrypt(&Ciphertext::decode(&answer.0, "").unwrap());
    assert!(opened(&answers[0]) == G);
    let relayed = opened(&asked.relay(Answers { answers }).unwrap().1[0]);
    assert!((0..=40u64).all(|count| relayed != Point::mul_base(&Scalar::from(count))));
}

#[test]
fn a_forged_or_moved_proof_and_a_repeated_element_are_refused() {
    type Tamper = fn(&mut Vec<u8>, &mut Vec<u8>, &Context);
    let cases: [(&str, Tamper); 6] = [
        ("a proof fails", |proven, _, _| {
            let doubled = Ciphertext::decode(&proven[..64], "").unwrap().plus_point(G + G);
            proven[..64].copy_from_slice(&doubled.encode());
        }),
        ("a proof fails", |proven, _, _| proven.rotate_left(PROVEN_BYTES)),
        ("a proof fails", |proven, _, context| {
            let elsewhere = Context { session: &[0; 32], key: context.key };
            let proof = elsewhere.prove(&context.key.encryptor(), 0, 1.into());
            proven[..PROVEN_BYTES].copy_from_slice(&proof);
        }),
        ("no Ristretto255 point", |proven, _, _| proven[..32].fill(0xff)),
        ("not canonical", |proven, _, _| proven[PROVEN_BYTES - 32..PROVEN_BYTES].fill(0xff)),
        ("distinct", |_, names, _| names.copy_within(..16, 16)),
    ];
    for (reason, tamper) in cases {
        let key = KeyHolder::generate().public_key();
        let (supporter, _, mut question) = started(set(0..20), russell_rao(), 1.0, key.clone());
        let context =
            Context { session: &supporter.session(), key: &PublicKey::decode(&key.0).unwrap() };
        tamper(&mut question.ciphertexts.0, &mut question.universe.as_mut().unwrap().0, &context);
        assert!(refusal(supporter, &question).contains(reason), "{reason}");
    }
}

#[test]
fn a_requester_is_held_to_her_share_of_the_seed() {
    let key = KeyHolder::generate().public_key();
    let (supporter, _, mut question) = started(set(0..20), Method::Jaccard { bins: 16 }, 1.0, key);
    question.seed_share = Some(Blob(vec![0; 32]));
    assert!(refusal(supporter, &question).contains("committed"));
}
