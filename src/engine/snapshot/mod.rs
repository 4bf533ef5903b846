//! Snapshots: a collection as it stood at one moment, as a stream of bytes.
//!
//! The first frame is a manifest with a sealing key of its own. The others hold the rows that a
//! purge would keep, each as its number and its sealed bytes. The index is left out, since it may
//! remember deleted records.

mod frames;
mod restore;

use std::sync::Arc;

use serde_bytes::Bytes;

pub use self::restore::SnapshotReader;

use self::frames::FrameWriter;
use super::state::log::{Log, Logged, Replay};
use super::upkeep::census::Census;
use super::upkeep::survivors::Survivors;
use super::{Collection, Result};
use crate::memory::{self, Reservation};
use crate::model::Unhurried;
use crate::privacy::Sealer;
use crate::store::{RowNumber, Shard};

/// The pieces that are on their way at once.
const PIECES_BYTES: usize = 5 << 20;

struct SnapshotWriter {
    collection: Arc<Collection>,
    log: Arc<Log>,
    replay: Replay,
    survivors: Survivors,
    sealer: Sealer,
    /// `None` after the end, or an error.
    frames: Option<FrameWriter>,
    _running: Arc<()>,
    _room: Reservation,
}

impl Collection {
    /// The pieces of a snapshot. Writes go on meanwhile, and are not in it.
    pub fn snapshot(self: Arc<Self>) -> Result<impl Iterator<Item = Result<Vec<u8>>> + Send> {
        let own =
            self.peek(|it| it.ledger.memory_bytes() + size_of::<RowNumber>() * it.items.count());
        let _room = memory::reserve(own * usize::from(self.shard.count()) + PIECES_BYTES)?;
        let Census { log, head, alive, ledger } = self.census(&Unhurried)?;
        let (manifest, mut frames) =
            (self.manifest.with_fresh_sealing_key(), FrameWriter::default());
        let first = frames.frame(&manifest.to_bytes());
        let mut writer = SnapshotWriter {
            log,
            replay: Replay::new(Shard::WHOLE, 0..head),
            survivors: Survivors::new(alive, ledger),
            sealer: Sealer::new(manifest.id, &manifest.keys),
            frames: Some(frames),
            _running: self.snapshots.clone(),
            collection: self,
            _room,
        };
        Ok(std::iter::once(Ok(first)).chain(std::iter::from_fn(move || writer.piece().transpose())))
    }

    pub(super) fn is_being_snapshotted(&self) -> bool {
        Arc::strong_count(&self.snapshots) > 1
    }
}

impl SnapshotWriter {
    fn piece(&mut self) -> Result<Option<Vec<u8>>> {
        let Some(frames) = self.frames.take() else { return Ok(None) };
        let mut rows = Vec::new();
        while rows.is_empty() {
            let count = self.replay.step(&self.log, |entries| {
                let keep = |logged| self.survivors.keep(&self.collection.guard, logged);
                for Logged { row, entry, .. } in entries.into_iter().filter_map(keep) {
                    let sealed = self.sealer.seal_entry(row, &entry);
                    postcard::to_io(&(row, Bytes::new(sealed.bytes())), &mut rows)
                        .expect("a vector takes any row");
                }
                Ok(())
            })?;
            if count == 0 {
                self.survivors.check_complete()?;
                return Ok(Some(frames.end(&self.collection.manifest.keys.hash)));
            }
        }
        Ok(Some(self.frames.insert(frames).frame(&rows)))
    }
}
