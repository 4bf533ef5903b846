//! Reads a snapshot, trusting none of it, into a new collection.

use std::io::Read;
use std::sync::Arc;

use serde_bytes::Bytes;

use super::frames::{ALTERED, FrameReader};
use crate::crypto::Key;
use crate::engine::catalog::manifest::{BadManifest, LockedManifest, Manifest};
use crate::engine::state::log::{Log, Logged};
use crate::engine::{Collection, Engine, Error, Result};
use crate::model::CollectionName;
use crate::privacy::{Entry, Guard, Sealer};
use crate::store::RowNumber;

/// Leaves numbers for any later write.
const LAST_ROW: RowNumber = 1 << 62;

/// A snapshot of which only the manifest has been read.
pub struct SnapshotReader<R> {
    frames: FrameReader<R>,
    manifest: LockedManifest,
}

impl<R: Read> SnapshotReader<R> {
    pub fn new(source: R) -> Result<Self> {
        let mut frames = FrameReader::new(source)?;
        let manifest = match LockedManifest::parse(&frames.frame()?.ok_or(ALTERED)?.0) {
            Ok(manifest) if !manifest.name.is_archive() => manifest,
            Err(BadManifest::Newer(_)) => {
                return Err(Error::BadSnapshot("it has a newer format; upgrade nearveil"));
            }
            _ => return Err(ALTERED),
        };
        Ok(Self { frames, manifest })
    }

    /// The collection that it was taken of. A private snapshot opens under no other name.
    pub fn source(&self) -> &CollectionName {
        &self.manifest.name
    }

    /// `master` is the master key that it was made under.
    fn unlock(&self, master: Option<&Key>, owner: Option<&Key>) -> Result<Manifest> {
        match (self.manifest.settings.has_owner_key(), owner) {
            (true, None) => Err(Error::Locked),
            (true, Some(_)) => self.manifest.unlock(owner).ok_or(Error::WrongOwnerKey),
            (false, Some(_)) => Err(Error::WrongOwnerKey),
            (false, None) if self.manifest.needs_master_key() => {
                master.and_then(|_| self.manifest.unlock(master)).ok_or(Error::ForeignSnapshot)
            }
            (false, None) => self.manifest.unlock(None).ok_or(ALTERED),
        }
    }

    /// Gives `visit` the entries, a frame at a time. They are the snapshot's only if this succeeds.
    fn read(
        mut self,
        manifest: &Manifest,
        mut visit: impl FnMut(Vec<Logged>) -> Result<()>,
    ) -> Result<()> {
        let guard = Guard::new(&manifest.settings, &manifest.keys.hash)?;
        let (sealer, mut head) = (Sealer::new(manifest.id, &manifest.keys), 0);
        while let Some((frame, _room)) = self.frames.frame()? {
            let (mut rest, mut rows) = (&frame[..], Vec::new());
            while !rest.is_empty() {
                let (row, bytes): (RowNumber, &Bytes);
                ((row, bytes), rest) = postcard::take_from_bytes(rest).or(Err(ALTERED))?;
                if !(head..LAST_ROW).contains(&row) {
                    return Err(ALTERED);
                }
                head = row + 1;
                rows.push(sealer.open_row(row, bytes.to_vec()).or(Err(ALTERED))?);
            }
            let entries = rows.iter().map(|open| {
                let logged = Logged::of(open).or(Err(ALTERED))?;
                // In mode `none` anyone can write a tag, so the tag proves nothing of the rows.
                let is_sound = match &logged.entry {
                    Entry::Put(release, it) => guard.admits(release) && it.first_row <= open.row,
                    Entry::Spent { .. } | Entry::Fingerprint(_) => true,
                    Entry::Delete { .. } => false,
                };
                is_sound.then_some(logged).ok_or(ALTERED)
            });
            visit(entries.collect::<Result<_>>()?)?;
        }
        self.frames.check_end(&manifest.keys.hash)
    }

    /// Reads it through, and returns how many items it holds.
    pub fn verify(self, master: Option<&Key>, owner: Option<&Key>) -> Result<usize> {
        let (manifest, mut items) = (self.unlock(master, owner)?, 0);
        self.read(&manifest, |entries| {
            items += entries.iter().filter(|it| matches!(it.entry, Entry::Put(..))).count();
            Ok(())
        })?;
        Ok(items)
    }

    fn copy_to(self, log: &Log, source: &Manifest) -> Result<()> {
        self.read(source, |entries| {
            log.store.check_room(0)?;
            let end = entries.last().expect("a frame has a row").row + 1;
            log.append(log.store.extent().head..end, &entries).map(drop)
        })
    }
}

impl Engine {
    /// Makes a new collection of a snapshot, or else leaves nothing behind. `old_master_key` is
    /// for a snapshot that was made under another master key than this engine's.
    pub fn restore(
        &self,
        name: CollectionName,
        snapshot: SnapshotReader<impl Read>,
        old_master_key: Option<Key>,
        owner_key: Option<&Key>,
    ) -> Result<Arc<Collection>> {
        self.check_vacancy(&name)?;
        let master = old_master_key.or_else(|| self.master.existing().ok());
        let source = snapshot.unlock(master.as_ref(), owner_key)?;
        let wrapping = self.wrapping_key(&source.settings, owner_key)?;
        let mut manifest = Manifest::new(name, source.settings.clone(), wrapping);
        manifest.keys.hash = source.keys.hash.clone();

        self.with_new_store(&manifest.clone(), |store| {
            snapshot.copy_to(&Log::new(store.clone(), &manifest), &source)?;
            let collection = self.assemble(manifest, store)?;
            // Scrolling goes by first rows, and would miss an item that shared one.
            if collection.peek(|state| state.items.from(0).count() != state.items.count()) {
                return Err(ALTERED);
            }
            collection.held.check_growth(0)?;
            let _changing = self.changing.lock();
            self.check_vacancy(collection.name())?;
            self.publish(collection)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::frames::FrameWriter;
    use super::*;
    use crate::model::{Content, Id, IfExists, Record};

    /// Restores a snapshot of two items whose rows were edited, and whose tag was made good.
    fn restore_forged(content: &Content, edit: impl FnOnce(&mut [u8])) -> Result<usize> {
        let (engine, name) = (Engine::in_memory(), |name| CollectionName::new(name).unwrap());
        let settings = match content {
            Content::Vector(_) => r#"{"kind": "vector", "dim": 1, "privacy": {"mode": "none"}}"#,
            _ => r#"{"kind": "text", "keep_text": false, "privacy": {"mode": "none"}}"#,
        };
        let (source, _) =
            engine.create(name("a"), serde_json::from_str(settings).unwrap(), None)?;
        let record =
            |id| Record { id: Id::new(id).unwrap(), content: content.clone(), payload: None };
        source.upsert(vec![record("x"), record("y")], IfExists::Fail)?;
        let mut rows = source.clone().snapshot()?.nth(1).unwrap()?.split_off(8);
        edit(&mut rows);
        let mut frames = FrameWriter::default();
        let pieces = [
            frames.frame(&source.manifest.to_bytes()),
            frames.frame(&rows),
            frames.end(&source.manifest.keys.hash),
        ];
        Ok(engine
            .restore(name("b"), SnapshotReader::new(&pieces.concat()[..])?, None, None)?
            .count())
    }

    #[test]
    fn rows_that_no_collection_could_hold_are_refused_whatever_the_tag() {
        let vector = Content::Vector(vec![1.0].into());
        assert_eq!(restore_forged(&vector, |_| {}).unwrap(), 2);
        // The two rows have one length. Each has its number, length, variant, and then first row.
        let shared_first_row = |rows: &mut [u8]| rows[rows.len() / 2 + 3] = 0;
        let zero_vector = |rows: &mut [u8]| rows.last_chunk_mut::<4>().unwrap().fill(0);
        for edit in [shared_first_row, zero_vector] {
            assert!(matches!(restore_forged(&vector, edit), Err(Error::BadSnapshot(_))));
        }

        // A row ends with its last shingle, and then a byte that says no text is kept.
        let text = Content::Text("one".into());
        let with_shingle = |byte| {
            restore_forged(&text, |rows| rows.last_chunk_mut::<5>().unwrap()[..4].fill(byte))
        };
        assert_eq!(with_shingle(7).unwrap(), 2);
        assert!(matches!(with_shingle(0), Err(Error::BadSnapshot(_))));
    }
}
