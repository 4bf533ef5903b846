//! What reaches a store.

use std::collections::BTreeSet;

use rand::rngs::ChaCha20Rng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::guard;
use crate::model::{Content, Id, Payload, Record};
use crate::privacy::{
    CollectionId, CollectionKeys, Entry, Guard, Sealer, Sketch, SymbolSketch, Version,
};

const COLLECTION: CollectionId = CollectionId([1; 16]);

fn put(guard: &Guard, content: Content, payload: Option<Payload>) -> Entry<'static> {
    let release = guard.release(Record { id: Id::new("id").unwrap(), content, payload }).unwrap();
    Entry::Put(release, Version { first_row: 0, releases: 1, written_at: 0 })
}

fn sketch_bytes(entry: &Entry) -> Vec<u8> {
    let Entry::Put(release, _) = entry else { panic!("not an item") };
    match release.sketch() {
        Sketch::Vector(values) => bytemuck::cast_slice(values).to_vec(),
        Sketch::Symbols(set) => bytemuck::cast_slice(set.symbols()).to_vec(),
        Sketch::Set(set) => set.signature.0.to_vec(),
    }
}

/// Each kind in noise mode, with records from the smallest to a large one.
fn noisy_kinds() -> Vec<(Guard, [Content<'static>; 3])> {
    let words = |count: usize| (0..count).map(|at| format!("w{at}"));
    let text = |count| Vec::from_iter(words(count)).join(" ");
    let sets = [0, 1, 5000].map(|count| Content::Set(words(count).map(Into::into).collect()));
    let noise = |epsilon: u32| json!({"mode": "noise", "epsilon": epsilon});
    let by = |name: &str| json!({"mode": "noise", "epsilon": 8, "mechanism": name});
    let kinds: [(Value, _); 8] = [
        (
            json!({"kind": "vector", "dim": 8, "metric": "l2",
                "privacy": {"mode": "noise", "epsilon": 8, "radius": 0.1}}),
            [0.0, 1.0, 1e4].map(|value| Content::Vector(vec![value; 8].into())),
        ),
        (json!({"kind": "set", "privacy": noise(2)}), sets.clone()),
        (json!({"kind": "set", "privacy": noise(4)}), sets.clone()),
        (json!({"kind": "set", "privacy": by("laplace")}), sets.clone()),
        (json!({"kind": "set", "privacy": by("gaussian")}), sets.clone()),
        (json!({"kind": "set", "typical_size": 1024, "privacy": noise(7)}), sets),
        (
            json!({"kind": "text", "privacy": noise(8)}),
            [1, 9, 5000].map(|count| Content::Text(text(count).into())),
        ),
        (
            json!({"kind": "fields", "fields": ["a"], "privacy": noise(8)}),
            [1, 9, 5000].map(|count| Content::Fields(vec![("a".into(), text(count).into())])),
        ),
    ];
    kinds.into_iter().map(|(spec, records)| (guard(spec), records)).collect()
}

#[test]
fn noisy_rows_have_one_length_and_come_back_unchanged() {
    let sealer = Sealer::new(COLLECTION, &CollectionKeys::generate(true));
    for (guard, records) in noisy_kinds() {
        let lengths = records.map(|content| {
            let entry = put(&guard, content, None);
            let row = sealer.open_row(0, sealer.seal_entry(0, &entry).bytes().to_vec()).unwrap();
            let opened = row.entry().unwrap();
            assert_eq!(sketch_bytes(&opened), sketch_bytes(&entry));
            assert!(
                matches!(opened, Entry::Put(it, _) if it.clone().into_item().content.is_none())
            );
            row.stored_bytes
        });
        assert_eq!(BTreeSet::from(lengths).len(), 1, "{lengths:?}");
    }
}

#[test]
fn two_releases_of_one_record_differ() {
    for (guard, [_, content, _]) in noisy_kinds() {
        let release = || sketch_bytes(&put(&guard, content.clone(), None));
        // Each thread has its own source, and these are each at their start.
        let on_new_thread = || std::thread::scope(|scope| scope.spawn(release).join().unwrap());
        let releases = [release(), release(), on_new_thread(), on_new_thread()];
        assert_eq!(BTreeSet::from(releases).len(), 4);
    }
}

fn marked_entry() -> Entry<'static> {
    let guard = guard(json!({"kind": "text", "privacy": {"mode": "encrypted"}}));
    put(&guard, Content::Text("MARKED text".into()), Some(Payload::new(r#"{"MARKED":1}"#).unwrap()))
}

#[test]
fn only_a_row_without_a_key_shows_its_record() {
    for (is_private, expected) in [(false, 2), (true, 0)] {
        let sealer = Sealer::new(COLLECTION, &CollectionKeys::generate(is_private));
        let sealed = sealer.seal_entry(0, &marked_entry());
        assert_eq!(sealed.bytes().windows(6).filter(|run| run == b"MARKED").count(), expected);
    }
}

#[test]
fn a_sealed_value_opens_only_in_its_own_place_and_collection() {
    let keys = CollectionKeys::generate(true);
    let sealer = Sealer::new(COLLECTION, &keys);
    let row = || sealer.seal_entry(0, &marked_entry()).bytes().to_vec();
    let checkpoint = || sealer.seal_checkpoint(marked_entry().encode(0)).bytes().to_vec();
    assert!(sealer.open_row(0, row()).is_ok());
    assert!(sealer.open_checkpoint(&mut checkpoint()).is_ok());

    assert!(sealer.open_row(1, row()).is_err());
    assert!(sealer.open_row(1 << 32, row()).is_err());
    assert!(sealer.open_checkpoint(&mut row()).is_err());
    assert!(sealer.open_row(0, checkpoint()).is_err());
    let elsewhere = Sealer::new(CollectionId([2; 16]), &keys);
    let after_a_purge = Sealer::new(COLLECTION, &keys.with_fresh_sealing_key());
    for other in [elsewhere, after_a_purge] {
        assert!(other.open_row(0, row()).is_err());
        assert!(other.open_checkpoint(&mut checkpoint()).is_err());
    }
}

#[test]
fn wrapped_keys_open_only_with_their_master_and_context() {
    let (keys, master) = (CollectionKeys::generate(true), super::key(1));
    let wrapped = keys.wrap(Some(&master), b"settings");
    let opened = CollectionKeys::unwrap(&wrapped, Some(&master), b"settings").unwrap();
    let both = |keys: CollectionKeys| (*keys.hash.expose(), *keys.sealing.unwrap().expose());
    assert_eq!(both(opened), both(keys));
    assert!(CollectionKeys::unwrap(&wrapped, Some(&master), b"weaker settings").is_err());
    assert!(CollectionKeys::unwrap(&wrapped, Some(&super::key(2)), b"settings").is_err());
    assert!(CollectionKeys::unwrap(&wrapped, None, b"settings").is_err());
}

#[test]
fn symbols_pack_from_the_low_bits_up_and_come_back() {
    let packed = |symbols: &[u16], bits_per_symbol| {
        SymbolSketch { symbols: symbols.into(), bits_per_symbol }.packed()
    };
    assert_eq!(packed(&[1, 2, 3, 0], 2), [0b00_11_10_01]);
    assert_eq!(packed(&[0x1ff, 1, 0, 0, 0, 0, 0, 0x100], 9), [0xff, 3, 0, 0, 0, 0, 0, 0, 0x80]);
    let mut random = ChaCha20Rng::seed_from_u64(1);
    for (bits, count) in [(1, 64), (2, 64), (4, 1024), (8, 257), (9, 64), (9, 4096)] {
        let symbols = Vec::from_iter((0..count).map(|_| random.random_range(0..1u16 << bits)));
        let bytes = packed(&symbols, bits);
        assert_eq!(8 * bytes.len(), count * usize::from(bits));
        assert_eq!(SymbolSketch::unpacked(&bytes, bits).unwrap().symbols(), symbols);
    }
    assert!([0, 16].iter().all(|&bits| SymbolSketch::unpacked(&[0; 16], bits).is_none()));
}
