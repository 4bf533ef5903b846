//! A collection's store together with the key that seals it.

use std::ops::Range;
use std::sync::Arc;

use crate::engine::catalog::manifest::{LockedManifest, Manifest};
use crate::engine::{Error, Result};
use crate::index::Checkpoint;
use crate::memory;
use crate::model::Id;
use crate::privacy::{Entry, Partition, Release, Sealer, Sketch};
use crate::store::{Address, PostgresStore, RowNumber, Shard, Store};

const ALWAYS_FOLLOWED_BYTES: usize = 4 << 20;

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

    /// The same for a store that another node's purge may have given another sealing key.
    pub fn open(store: Arc<dyn Store>, manifest: &Manifest) -> Result<Self> {
        let Some(shared) = store.shared() else { return Ok(Self::new(store, manifest)) };
        let stored = LockedManifest::parse(shared.manifest()).ok();
        let stored = stored.and_then(|it| it.unlock(manifest.wrapping.as_ref()));
        let stored = stored.filter(|it| it.id == manifest.id);
        Ok(Self::new(store, &stored.ok_or_else(|| Error::damaged("its manifest is unreadable"))?))
    }

    /// The part of the collection that this node indexes.
    pub fn shard(&self) -> Shard {
        self.store.shared().map_or(Shard::WHOLE, PostgresStore::shard)
    }

    pub fn partition_of(&self, id: &Id) -> Partition {
        self.sealer.partition_of(id)
    }

    /// Drops the entries that are other shards'.
    pub fn keep_own(&self, entries: &mut Vec<Logged>) {
        let shard = self.shard();
        if !shard.is_whole() {
            entries.retain(|logged| shard.holds(self.sealer.partition(&logged.entry)));
        }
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

    /// Gives `visit` a shard's entries in `span`, a batch at a time, and returns how many there were.
    pub fn replay_shard(
        &self,
        shard: Shard,
        mut span: Range<RowNumber>,
        mut visit: impl FnMut(Vec<Logged>) -> Result<()>,
    ) -> Result<u64> {
        let mut count = 0;
        while let more @ 1.. = self.replay_some(shard, &mut span, &mut visit)? {
            count += more;
            memory::check_background()?;
        }
        Ok(count)
    }

    /// The same for one batch, which it takes off the start of `span`.
    pub fn replay_some(
        &self,
        shard: Shard,
        span: &mut Range<RowNumber>,
        visit: impl FnOnce(Vec<Logged>) -> Result<()>,
    ) -> Result<u64> {
        let mut rows = self.take_rows(shard, span)?;
        let count = rows.len() as u64;
        if count == 0 { Ok(0) } else { visit(self.opened(&mut rows)?).and(Ok(count)) }
    }

    /// Gives `visit` all of its own shard's entries in `span` together.
    pub fn replay_at_once(
        &self,
        mut span: Range<RowNumber>,
        visit: impl FnOnce(&[Logged]),
    ) -> Result<()> {
        let (mut rows, mut bytes) = (Vec::new(), 0);
        while !span.is_empty() {
            // Deletes and the server's own records must get through when memory is short.
            if bytes > ALWAYS_FOLLOWED_BYTES {
                memory::check_background()?;
            }
            let more = self.take_rows(self.shard(), &mut span)?;
            bytes += more.iter().map(|(_, stored)| stored.len()).sum::<usize>();
            rows.extend(more);
        }
        self.opened(&mut rows).map(|entries| visit(&entries))
    }

    fn take_rows(
        &self,
        shard: Shard,
        span: &mut Range<RowNumber>,
    ) -> Result<Vec<(RowNumber, Vec<u8>)>> {
        let rows = match self.store.shared() {
            Some(shared) => shared.read_shard(shard, span.clone()),
            None => self.store.read(span.clone()),
        }?;
        span.start = rows.last().map_or(span.end, |(last, _)| last + 1);
        Ok(rows)
    }

    fn opened<'a>(&self, rows: &'a mut [(RowNumber, Vec<u8>)]) -> Result<Vec<Logged<'a>>> {
        let open = |(row, stored): &'a mut (RowNumber, Vec<u8>)| {
            let (row, bytes) = (*row, stored.len() as u32);
            Ok(Logged { row, bytes, entry: self.sealer.open_entry(row, stored)? })
        };
        rows.iter_mut().map(open).collect()
    }

    /// The items stored at `addresses`.
    pub fn releases(&self, addresses: &[Address]) -> Result<Vec<Release<'static>>> {
        if addresses.is_empty() {
            return Ok(Vec::new());
        }
        let open = |(&Address { row, .. }, mut stored): (_, Vec<u8>)| match self
            .sealer
            .open_entry(row, &mut stored)?
        {
            Entry::Put(release, _) => Ok(release.into_owned()),
            _ => Err(Error::damaged(format!("row {row} holds no item"))),
        };
        addresses.iter().zip(self.store.fetch(addresses)?).map(open).collect()
    }

    pub fn release(&self, address: Address) -> Result<Release<'static>> {
        Ok(self.releases(&[address])?.swap_remove(0))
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

/// The vector of a release, as it was before the index rounded it.
pub fn vector_of(release: Release) -> Result<Vec<f32>> {
    match release.sketch() {
        Sketch::Vector(values) => Ok(values.to_vec()),
        Sketch::Set(_) | Sketch::Symbols(_) => Err(Error::damaged("a row is no vector")),
    }
}
