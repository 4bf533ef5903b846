//! How far an import got, so that running it again goes on from there.
//!
//! It is a small file in the user's state folder, for each collection and path. It holds counts
//! and hashes of the items sent, so the file may change past that point, as when a bad line is fixed.

use std::fs;
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};

use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cli::Failure;
use crate::cli::input::{Input, Items};
use crate::cli::lines::Line;
use crate::client::ClientError;

/// Names the first items of a file.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Prefix {
    count: usize,
    hash: String,
}

/// The items read so far. SHA-256 is faster than BLAKE3 on pieces of a line's size.
#[derive(Clone)]
struct Tally(usize, Context);

impl Tally {
    fn new() -> Self {
        Self(0, Context::new(&SHA256))
    }

    fn add(&mut self, line: &Line) {
        self.0 += 1;
        self.1.update(line.text.as_bytes());
    }

    fn prefix(&self) -> Prefix {
        Prefix { count: self.0, hash: hex::encode(self.1.clone().finish()) }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Saved {
    /// The most that the server has ever acknowledged.
    known: Prefix,
    /// How many of those the last run got to, or 0 if it reached the end.
    resume_at: usize,
    /// Up to the end of a batch that got no answer, and may be stored.
    doubtful: Prefix,
}

pub struct Bookmark {
    /// `None` for a pipe, or where the bookmark cannot be kept.
    path: Option<PathBuf>,
    saved: Saved,
    stored: Tally,
    /// Whether the file still starts with items that an earlier run sent.
    pub is_of_this_file: bool,
}

impl Bookmark {
    /// `instance` tells the collection from any other of its name.
    pub fn find<'a>(
        instance: &Value,
        input: &Input,
        open: impl FnOnce() -> Result<Items<'a>, Failure>,
    ) -> Result<Self, Failure> {
        let file = input.file.as_deref().filter(|_| input.can_be_read_again());
        let file = file.map(Path::canonicalize).transpose()?;
        let path = file.zip(dirs::state_dir().or_else(dirs::cache_dir)).map(|(file, folder)| {
            let name = blake3::hash(format!("{instance} {}", file.display()).as_bytes());
            folder.join("nearveil/imports").join(&name.to_hex()[..32])
        });
        let read = |path| serde_json::from_slice::<Saved>(&fs::read(path).ok()?).ok();
        let (mut saved, mut is_of_this_file) = (Saved::default(), false);
        if let Some(earlier) = path.as_ref().and_then(read) {
            // The known items decide, if there are any. A doubtful batch may hold the line to fix.
            let wanted = if earlier.known.count > 0 { &earlier.known } else { &earlier.doubtful };
            let mut tally = Tally::new();
            open()?.take(wanted.count).map_while(Result::ok).for_each(|line| tally.add(&line));
            is_of_this_file = wanted.count > 0 && tally.prefix() == *wanted;
            if is_of_this_file {
                saved = earlier;
            } else if earlier.resume_at > 0 {
                eprintln!(
                    "the file has changed where an earlier import had been, so this one starts from the top"
                );
            }
        }
        Ok(Self { path, saved, stored: Tally::new(), is_of_this_file })
    }

    /// Whether the next items may have been stored already.
    pub fn is_in_doubt(&self) -> bool {
        self.stored.0 < self.saved.doubtful.count
    }

    /// Takes from `items` those that are stored, and returns how many there were.
    pub fn pass_over_stored(&mut self, items: &mut Items, restart: bool) -> Result<usize, Failure> {
        for line in items.take(if restart { 0 } else { self.saved.resume_at }) {
            self.stored.add(&line?);
        }
        Ok(self.stored.0)
    }

    /// Notes the batch as doubtful, runs `send`, and notes what came of it.
    pub fn around<T>(
        &mut self,
        batch: &[Line],
        send: impl FnOnce() -> Result<T, ClientError>,
    ) -> Result<T, ClientError> {
        let (mut sent, doubtful) = (self.stored.clone(), self.saved.doubtful.clone());
        batch.iter().for_each(|line| sent.add(line));
        if sent.0 > doubtful.count {
            self.saved.doubtful = sent.prefix();
        }
        self.save(self.stored.0);
        let outcome = send();
        match &outcome {
            Ok(_) if sent.0 > self.saved.known.count => {
                (self.saved.known, self.stored) = (sent.prefix(), sent)
            }
            Ok(_) => self.stored = sent,
            Err(error) if error.changed_nothing() => self.saved.doubtful = doubtful,
            Err(_) => {}
        }
        self.save(self.stored.0);
        outcome
    }

    /// Row numbers are safe to send again only from the same file, so then its hash is kept.
    pub fn finish(&mut self, numbers_rows: bool) {
        if numbers_rows {
            self.saved.doubtful = Prefix::default();
            self.save(0);
        } else if let Some(path) = &self.path {
            let _ = fs::remove_file(path);
        }
    }

    fn save(&mut self, resume_at: usize) {
        let Some(path) = &self.path else { return };
        self.saved.resume_at = resume_at;
        let write = || {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(path.with_file_name(""))?;
            // One write of a fixed length, in place. A rename would wait for the disk at each batch.
            let file = fs::File::options().create(true).write(true).truncate(false).open(path)?;
            file.write_all_at(format!("{:300}", serde_json::to_string(&self.saved)?).as_bytes(), 0)
        };
        if let Err(error) = write() {
            eprintln!(
                "this import cannot be resumed, since {} cannot be written: {error}",
                path.display()
            );
            self.path = None;
        }
    }
}
