//! How far an import got, so that running it again goes on from there.
//!
//! It is a small file in the user's state folder, for each collection and path. It holds counts
//! and a hash of the items sent, so the file may change past that point, as when a bad line is fixed.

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

#[derive(Clone, Serialize, Deserialize)]
struct Saved {
    /// Items that the server has acknowledged.
    stored: usize,
    /// Those, and any that it may have stored without an answer arriving.
    sent: usize,
    /// Of the items sent.
    hash: String,
}

pub struct Bookmark {
    /// `None` for a pipe, or where the bookmark cannot be kept.
    path: Option<PathBuf>,
    /// What an earlier run left, if the file still starts with the same items.
    earlier: Option<Saved>,
    stored: usize,
    /// SHA-256, which is faster than BLAKE3 on pieces of a line's size.
    hasher: Context,
}

impl Bookmark {
    /// `instance` tells the collection from any other of its name.
    pub fn find<'a>(
        instance: &Value,
        input: &Input,
        open: impl FnOnce() -> Result<Items<'a>, Failure>,
    ) -> Result<Self, Failure> {
        let file = input
            .file
            .as_deref()
            .filter(|_| input.can_be_read_again())
            .map(Path::canonicalize)
            .transpose()?;
        let path = file.zip(dirs::state_dir().or_else(dirs::cache_dir)).map(|(file, folder)| {
            let name = blake3::hash(format!("{instance} {}", file.display()).as_bytes());
            folder.join("nearveil/imports").join(&name.to_hex()[..32])
        });
        let read = |path| serde_json::from_slice::<Saved>(&fs::read(path).ok()?).ok();
        let mut earlier = path.as_ref().and_then(read);
        if let Some(Saved { sent, hash, .. }) = &earlier {
            let mut hasher = Context::new(&SHA256);
            open()?
                .take(*sent)
                .map_while(Result::ok)
                .for_each(|line| hasher.update(line.text.as_bytes()));
            if hex::encode(hasher.finish()) != *hash {
                earlier = None;
            }
        }
        Ok(Self {
            path,
            earlier: earlier.filter(|it| it.sent > 0),
            stored: 0,
            hasher: Context::new(&SHA256),
        })
    }

    pub fn is_of_this_file(&self) -> bool {
        self.earlier.is_some()
    }

    /// Whether the next items may have been stored already.
    pub fn is_in_doubt(&self) -> bool {
        self.earlier.as_ref().is_some_and(|earlier| self.stored < earlier.sent)
    }

    /// Takes from `items` those that are stored, and returns how many there were.
    pub fn pass_over_stored(&mut self, items: &mut Items, restart: bool) -> Result<usize, Failure> {
        for line in items.take(self.earlier.as_ref().filter(|_| !restart).map_or(0, |it| it.stored))
        {
            self.hasher.update(line?.text.as_bytes());
            self.stored += 1;
        }
        Ok(self.stored)
    }

    /// Notes the batch as sent, runs `send`, and notes what came of it.
    pub fn around<T>(
        &mut self,
        batch: &[Line],
        send: impl FnOnce() -> Result<T, ClientError>,
    ) -> Result<T, ClientError> {
        let (before, was_in_doubt) = (self.hasher.clone(), self.is_in_doubt());
        batch.iter().for_each(|line| self.hasher.update(line.text.as_bytes()));
        let sent = self.stored + batch.len();
        self.save(self.stored, sent);
        let outcome = send();
        match &outcome {
            Ok(_) => self.stored = sent,
            Err(ClientError::Refused { status: ..500, .. }) if !was_in_doubt => {
                self.hasher = before
            }
            Err(_) => return outcome,
        }
        self.save(self.stored, self.stored);
        outcome
    }

    /// Row numbers are safe to send again only from the same file, so then its hash is kept.
    pub fn finish(&mut self, numbers_rows: bool) {
        if numbers_rows {
            self.save(0, self.stored);
        } else if let Some(path) = &self.path {
            let _ = fs::remove_file(path);
        }
    }

    fn save(&mut self, stored: usize, sent: usize) {
        let Some(path) = &self.path else { return };
        let saved = Saved { stored, sent, hash: hex::encode(self.hasher.clone().finish()) };
        let write = || {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(path.with_file_name(""))?;
            // One write of a fixed length, in place. A rename would wait for the disk at each batch.
            let file = fs::File::options().create(true).write(true).truncate(false).open(path)?;
            file.write_all_at(format!("{:160}", serde_json::to_string(&saved)?).as_bytes(), 0)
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
