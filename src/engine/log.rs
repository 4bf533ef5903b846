//! A collection's store together with the key that seals it.

use std::ops::Range;
use std::sync::Arc;

use super::manifest::Manifest;
use super::{Error, Result};
use crate::index::Checkpoint;
use crate::memory;
use crate::privacy::{Entry, Release, Sealer, Sketch};
use crate::store::{RowNumber, Store};

/// An entry with its place and size in the log.
pub struct Logged<'a> {
    pub row: RowNumber,
    pub bytes: u32,
    pub entry: Entry<'a>,
}

/// A trained index, and the head of the log that it was trained at.
pub type Trained = (RowNumber, Checkpoint);

pub struct Log {
    pub store: Arc<dyn Store>,
    sealer: Sealer,
}

impl Log {
    pub fn new(store: Arc<dyn Store>, manifest: &Manifest) -> Self {
        Self { store, sealer: Sealer::new(manifest.id, &manifest.keys) }
    }

    /// Commits `entries` as the rows of `span`, and notes their sizes.
    pub fn append(&self, span: Range<RowNumber>, entries: &mut [Logged]) -> Result<()> {
        let seal = |Logged { row, bytes, entry }: &mut Logged| {
            let sealed = self.sealer.seal_entry(*row, entry);
            *bytes = sealed.bytes().len() as u32;
            (*row, sealed)
        };
        Ok(self.store.commit(span, &Vec::from_iter(entries.iter_mut().map(seal)))?)
    }

    /// Gives `visit` the entries of `span`, a batch at a time, and returns how many there were.
    pub fn replay(
        &self,
        mut span: Range<RowNumber>,
        mut visit: impl FnMut(Vec<Logged>) -> Result<()>,
    ) -> Result<u64> {
        let mut count = 0;
        while let more @ 1.. = self.replay_some(&mut span, &mut visit)? {
            count += more;
            memory::check_background()?;
        }
        Ok(count)
    }

    /// The same for one batch, which it takes off the start of `span`.
    pub fn replay_some(
        &self,
        span: &mut Range<RowNumber>,
        visit: impl FnOnce(Vec<Logged>) -> Result<()>,
    ) -> Result<u64> {
        let mut rows = self.store.read(span.clone())?;
        let (Some((last, _)), count) = (rows.last(), rows.len() as u64) else { return Ok(0) };
        span.start = last + 1;
        let entries = rows.iter_mut().map(|(row, stored)| {
            let (row, bytes) = (*row, stored.len() as u32);
            Ok(Logged { row, bytes, entry: self.sealer.open_entry(row, stored)? })
        });
        visit(entries.collect::<Result<_>>()?).and(Ok(count))
    }

    /// The item stored in `row`.
    pub fn release(&self, row: RowNumber) -> Result<Release<'static>> {
        let missing = || Error::damaged(format!("row {row} is missing"));
        let (_, mut stored) = self.store.read(row..row + 1)?.pop().ok_or_else(missing)?;
        match self.sealer.open_entry(row, &mut stored)? {
            Entry::Put(release, _) => Ok(release.into_owned()),
            Entry::Delete { .. } | Entry::Spent { .. } | Entry::Fingerprint(_) => Err(missing()),
        }
    }

    /// The vector stored in `row`, as it was before the index rounded it.
    pub fn vector(&self, row: RowNumber) -> Result<Vec<f32>> {
        match self.release(row)?.sketch() {
            Sketch::Vector(values) => Ok(values.to_vec()),
            Sketch::Set(_) | Sketch::Symbols(_) => Err(Error::damaged("a row is no vector")),
        }
    }

    pub fn save_checkpoint(&self, trained: &Option<Trained>) -> Result<()> {
        let bytes = postcard::to_stdvec(trained).expect("a vector takes any checkpoint");
        Ok(self.store.save_checkpoint(&self.sealer.seal_checkpoint(bytes))?)
    }

    pub fn load_checkpoint(&self) -> Result<Option<Trained>> {
        let Some(mut stored) = self.store.load_checkpoint()? else { return Ok(None) };
        postcard::from_bytes(self.sealer.open_checkpoint(&mut stored)?)
            .map_err(|_| Error::damaged("its index checkpoint is unreadable"))
    }
}
