//! A collection's store together with the key that seals it.

use std::ops::Range;
use std::sync::Arc;

use crate::engine::catalog::manifest::{LockedManifest, Manifest};
use crate::engine::{Error, Result};
use crate::index::Checkpoint;
use crate::model::Id;
use crate::privacy::{Entry, OpenRow, Partition, Release, Sealer, Sketch};
use crate::store::{Address, PostgresStore, RowNumber, Shard, Store};
use crate::{memory, threads};

const ALWAYS_FOLLOWED_BYTES: usize = 4 << 20;
/// Fewer entries are sealed sooner than a thread starts.
const ENTRIES_PER_THREAD: usize = 256;

/// An entry with its place and size in the log.
pub struct Logged<'a> {
    pub row: RowNumber,
    pub bytes: u32,
    pub entry: Entry<'a>,
}

impl<'a> Logged<'a> {
    pub fn of(open: &'a OpenRow) -> Result<Self> {
        Ok(Self { row: open.row, bytes: open.stored_bytes, entry: open.entry()? })
    }

    pub fn all_of(rows: &'a [OpenRow]) -> Result<Vec<Self>> {
        let mut entries = Vec::with_capacity(rows.len());
        for open in rows {
            entries.push(Self::of(open)?);
        }
        Ok(entries)
    }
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

    /// Those of `entries` that are not other shards'.
    pub fn own<'e, 'a>(&self, entries: &'e [Logged<'a>]) -> impl Iterator<Item = &'e Logged<'a>> {
        let shard = self.shard();
        let is_own =
            move |it: &&Logged| shard.is_whole() || shard.holds(self.sealer.partition(&it.entry));
        entries.iter().filter(is_own)
    }

    /// Commits `entries` as the rows of `span`, and returns the size of each.
    pub fn append(&self, span: Range<RowNumber>, entries: &[Logged]) -> Result<Vec<u32>> {
        let seal = |it: &Logged| (it.row, self.sealer.seal_entry(it.row, &it.entry));
        let rows = threads::map(entries, ENTRIES_PER_THREAD, seal);
        self.store.commit(span, &rows)?;
        Ok(rows.iter().map(|(_, sealed)| sealed.bytes().len() as u32).collect())
    }

    /// Gives `visit` a shard's entries in `span`, a batch at a time, and returns how many there were.
    pub fn replay_shard(
        &self,
        shard: Shard,
        span: Range<RowNumber>,
        mut visit: impl FnMut(Vec<Logged>) -> Result<()>,
    ) -> Result<u64> {
        let (mut replay, mut count) = (Replay::new(shard, span), 0);
        while let more @ 1.. = replay.step(self, &mut visit)? {
            count += more;
            memory::check_background()?;
        }
        Ok(count)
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
            bytes += more.iter().map(|it| it.stored_bytes as usize).sum::<usize>();
            rows.extend(more);
        }
        Logged::all_of(&rows).map(|entries| visit(&entries))
    }

    /// A batch of rows, which it takes off the start of `span`.
    fn take_rows(&self, shard: Shard, span: &mut Range<RowNumber>) -> Result<Vec<OpenRow>> {
        let rows = match self.store.shared() {
            Some(shared) => shared.read_shard(shard, span.clone()),
            None => self.store.read(span.clone()),
        }?;
        span.start = rows.last().map_or(span.end, |(last, _)| last + 1);
        rows.into_iter().map(|(row, stored)| Ok(self.sealer.open_row(row, stored)?)).collect()
    }

    /// The items stored at `addresses`.
    pub fn releases(&self, addresses: &[Address]) -> Result<Vec<Release<'static>>> {
        if addresses.is_empty() {
            return Ok(Vec::new());
        }
        let open =
            |(&Address { row, .. }, stored)| match self.sealer.open_row(row, stored)?.entry()? {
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

/// A place in a reading of the log. It reads each batch while the one before is being used.
pub struct Replay {
    shard: Shard,
    unread: Range<RowNumber>,
    ahead: Option<Vec<OpenRow>>,
}

impl Replay {
    pub fn new(shard: Shard, span: Range<RowNumber>) -> Self {
        Self { shard, unread: span, ahead: None }
    }

    /// Gives `visit` the next batch, if there is one, and returns its length.
    pub fn step(
        &mut self,
        log: &Log,
        visit: impl FnOnce(Vec<Logged>) -> Result<()>,
    ) -> Result<u64> {
        let Self { shard, unread, ahead } = self;
        let rows = ahead.take().map_or_else(|| log.take_rows(*shard, unread), Ok)?;
        if rows.is_empty() {
            return Ok(0);
        }
        let visit = || visit(Logged::all_of(&rows)?);
        let (next, visited) = if unread.is_empty() {
            (Ok(Vec::new()), visit())
        } else {
            threads::both(|| log.take_rows(*shard, unread), visit)
        };
        *ahead = Some(visited.and(next)?);
        Ok(rows.len() as u64)
    }
}

/// The vector of a release, as it was before the index rounded it.
pub fn vector_of(release: Release) -> Result<Vec<f32>> {
    match release.sketch() {
        Sketch::Vector(values) => Ok(values.to_vec()),
        Sketch::Set(_) | Sketch::Symbols(_) => Err(Error::damaged("a row is no vector")),
    }
}
