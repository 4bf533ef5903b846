//! What every store must do. Each function runs on each back end.

use std::sync::Arc;

use super::{Disk, Rows, append, commit, read_all, row, sealed};
use crate::model::Id;
use crate::privacy::{CollectionId, CollectionKeys, Entry, Sealer};
use crate::store::{
    Address, Database, Extent, MemoryStore, READ_BYTES, Repository, Shard, Store, StoreError,
};

macro_rules! on_every_store {
    ($($test:ident),* $(,)?) => {
        mod memory {
            $(#[test] fn $test() { super::$test(super::Arc::new(super::MemoryStore::default())) })*
        }
        mod sled {
            $(#[test] fn $test() { super::$test(super::Disk::new().create()) })*
        }
        mod postgres {
            $(#[test] #[ignore = "needs PostgreSQL"] fn $test() { super::$test(super::in_database()) })*
        }
    };
}

on_every_store!(
    starts_empty,
    reads_any_span_of_what_was_committed,
    refuses_a_commit_that_is_not_at_the_head,
    keeps_gaps_in_the_numbers,
    keeps_rows_of_any_size,
    fetches_rows_in_the_order_asked_and_never_the_wrong_one,
    reads_a_long_log_in_bounded_pieces,
    keeps_the_last_checkpoint_apart_from_the_rows,
    has_a_successor_that_starts_empty_and_outlives_it,
    refuses_work_once_closed,
);

fn in_database() -> Arc<dyn Store> {
    let url = std::env::var("NEARVEIL_TEST_DATABASE_URL").expect("see .ci/postgres");
    let database = Database::open(&url.parse().unwrap(), Shard::WHOLE).unwrap();
    let id = CollectionId(rand::random());
    let store = database.create(id, &hex::encode(id.0), b"first").unwrap();
    store.publish().unwrap();
    store
}

fn extent(head: u64, rows: u64) -> Extent {
    Extent { head, rows, has_debris: false }
}

fn starts_empty(store: Arc<dyn Store>) {
    assert_eq!(store.extent(), extent(0, 0));
    assert!(store.read(0..u64::MAX).unwrap().is_empty());
    assert_eq!(store.load_checkpoint().unwrap(), None);
    assert!(!store.has_failed());
}

fn reads_any_span_of_what_was_committed(store: Arc<dyn Store>) {
    let rows =
        [&[10, 20, 30][..], &[5000], &[1500; 9], &[1]].map(|it| append(&*store, it)).concat();
    assert_eq!(store.extent(), extent(14, 14));
    for start in 0..16 {
        for end in start..16 {
            let expected = rows.iter().filter(|(number, _)| (start..end).contains(number));
            assert!(read_all(&*store, start..end).iter().eq(expected), "{start}..{end}");
        }
    }
}

fn refuses_a_commit_that_is_not_at_the_head(store: Arc<dyn Store>) {
    let mut rows = append(&*store, &[10, 10]);
    for start in [0, 1, 3] {
        let refused = commit(&*store, start..start + 1, &[row(start, 99)]);
        assert!(matches!(refused, Err(StoreError::Behind)));
    }
    assert_eq!(store.extent(), extent(2, 2));
    rows.extend(append(&*store, &[10]));
    assert_eq!(read_all(&*store, 0..9), rows);
}

fn keeps_gaps_in_the_numbers(store: Arc<dyn Store>) {
    let rows: Rows = vec![row(3, 10), row(255, 4000), row(256, 4000), row(1 << 40, 10)];
    commit(&*store, 0..300, &rows[..3]).unwrap();
    commit(&*store, 300..1000, &[]).unwrap();
    commit(&*store, 1000..1 << 41, &rows[3..]).unwrap();
    assert_eq!(store.extent(), extent(1 << 41, 4));
    assert_eq!(read_all(&*store, 0..u64::MAX), rows);
    assert_eq!(read_all(&*store, 4..255), []);
    assert_eq!(read_all(&*store, 257..u64::MAX), rows[3..]);
}

fn keeps_rows_of_any_size(store: Arc<dyn Store>) {
    let sizes = [0, 1].into_iter().chain(4070..4100).chain(8180..8195).chain([3 << 20, 0, 7]);
    let rows = append(&*store, &Vec::from_iter(sizes));
    assert!(read_all(&*store, 0..u64::MAX) == rows);
    for row in &rows {
        assert!(store.read(row.0..row.0 + 1).unwrap().iter().eq([row]), "row {}", row.0);
    }
}

fn fetches_rows_in_the_order_asked_and_never_the_wrong_one(store: Arc<dyn Store>) {
    let sealer = Sealer::new(CollectionId([1; 16]), &CollectionKeys::generate(true));
    let delete = |row: u64| Entry::Delete { id: Id::new(&row.to_string()).unwrap(), written_at: 0 };
    let rows = Vec::from_iter(
        (0..900).filter(|&row| row != 700).map(|row| (row, sealer.seal_entry(row, &delete(row)))),
    );
    store.commit(0..900, &rows).unwrap();
    let address = |row: u64| Address { partition: sealer.partition(&delete(row)).unwrap(), row };
    let asked = Vec::from_iter((100..600).chain([5, 5, 4, 699]));
    let fetched = store.fetch(&Vec::from_iter(asked.iter().copied().map(address))).unwrap();
    assert!(fetched.iter().eq(asked.iter().map(|&row| rows[row as usize].1.bytes())));
    assert!(store.fetch(&[699, 700, 701].map(address)).is_err());
}

fn reads_a_long_log_in_bounded_pieces(store: Arc<dyn Store>) {
    let rows = append(&*store, &[600; 6000]);
    let first = store.read(0..6000).unwrap().len();
    assert!((READ_BYTES / 2..2 * READ_BYTES).contains(&(600 * first)), "{first} rows");
    assert!(read_all(&*store, 0..6000) == rows);
}

fn keeps_the_last_checkpoint_apart_from_the_rows(store: Arc<dyn Store>) {
    let rows = append(&*store, &[10; 5]);
    for size in [100, 2 << 20, 0, 5000] {
        let (_, checkpoint) = row(size as u64, size);
        store.save_checkpoint(&sealed(&checkpoint)).unwrap();
        assert!(store.load_checkpoint().unwrap() == Some(checkpoint));
    }
    assert_eq!((store.extent(), read_all(&*store, 0..u64::MAX)), (extent(5, 5), rows));
}

fn has_a_successor_that_starts_empty_and_outlives_it(store: Arc<dyn Store>) {
    let rows = append(&*store, &[10; 5]);
    store.save_checkpoint(&sealed(b"old")).unwrap();
    let next = store.successor(b"manifest").unwrap();
    starts_empty(next.clone());
    commit(&*next, 0..5, &rows[2..4]).unwrap();
    assert_eq!(read_all(&*store, 0..5), rows);

    next.promote().unwrap();
    store.close().unwrap();
    next.erase_others().unwrap();
    let added = append(&*next, &[10]);
    assert_eq!(read_all(&*next, 0..9), [&rows[2..4], &added].concat());
}

fn refuses_work_once_closed(store: Arc<dyn Store>) {
    append(&*store, &[10]);
    store.close().unwrap();
    assert!(matches!(store.read(0..1), Err(StoreError::Closed)));
    assert!(matches!(commit(&*store, 1..2, &[row(1, 10)]), Err(StoreError::Closed)));
}
