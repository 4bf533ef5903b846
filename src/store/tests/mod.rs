mod contract;
mod on_disk;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use rand::rngs::ChaCha8Rng;
use rand::{Rng, SeedableRng};
use tempfile::TempDir;

use super::data_dir::CollectionFolder;
use super::{DataDir, Repository, Result, RowNumber, Store, StoredCollection};
use crate::privacy::{CollectionId, CollectionKeys, Sealed, Sealer};

type Rows = Vec<(RowNumber, Vec<u8>)>;

const ID: CollectionId = CollectionId([1; 16]);

/// A temporary data folder for one collection.
struct Disk {
    data: DataDir,
    root: TempDir,
}

impl Disk {
    fn new() -> Self {
        let root = TempDir::new().unwrap();
        Self { data: DataDir::open(&root.path().join("data")).unwrap(), root }
    }

    fn create(&self) -> Arc<dyn Store> {
        let store = self.data.create(ID, "c", b"first").unwrap();
        store.publish().unwrap();
        store
    }

    fn folder(&self) -> CollectionFolder {
        self.data.finished().unwrap().remove(0)
    }

    fn generation(&self, number: u64) -> PathBuf {
        self.folder().generation(number)
    }

    fn restart(&self, store: &dyn Store) -> Arc<dyn Store> {
        store.close().unwrap();
        self.folder().open().unwrap()
    }
}

/// With no key, sealing leaves the bytes as they are.
fn sealed(bytes: &[u8]) -> Sealed {
    Sealer::new(ID, &CollectionKeys::generate(false)).seal_checkpoint(bytes.to_vec())
}

/// A row whose bytes follow from its number.
fn row(number: RowNumber, size: usize) -> (RowNumber, Vec<u8>) {
    let mut bytes = vec![0; size];
    ChaCha8Rng::seed_from_u64(number).fill_bytes(&mut bytes);
    (number, bytes)
}

fn commit(store: &dyn Store, span: Range<RowNumber>, rows: &[(RowNumber, Vec<u8>)]) -> Result<()> {
    store.commit(span, &Vec::from_iter(rows.iter().map(|(number, bytes)| (*number, sealed(bytes)))))
}

/// Commits rows of those sizes at the head, and returns them.
fn append(store: &dyn Store, sizes: &[usize]) -> Rows {
    let head = store.extent().head;
    let rows = Vec::from_iter((head..).zip(sizes).map(|(number, &size)| row(number, size)));
    commit(store, head..head + rows.len() as u64, &rows).unwrap();
    rows
}

fn read_all(store: &dyn Store, mut span: Range<RowNumber>) -> Rows {
    let mut rows = Rows::new();
    loop {
        let more = store.read(span.clone()).unwrap();
        let Some((last, _)) = more.last() else { return rows };
        span.start = last + 1;
        rows.extend(more);
    }
}
