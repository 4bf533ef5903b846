//! A key on disk: 64 hexadecimal digits and a newline, readable by its owner alone.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use zeroize::Zeroizing;

use super::Key;

#[derive(Debug, thiserror::Error)]
pub enum KeyFileError {
    #[error("cannot read the key file {0}: {1}")]
    Read(PathBuf, #[source] io::Error),
    #[error("cannot write the key file {0}: {1}")]
    Write(PathBuf, #[source] io::Error),
    #[error("{0} already exists, and a key is never overwritten; choose another path")]
    Exists(PathBuf),
    #[error("{0} is not a key file; `nearveil keygen FILE` writes one")]
    Malformed(PathBuf),
}

/// Writes a new key, durably and whole or not at all.
pub fn create_key_file(path: &Path) -> Result<Key, KeyFileError> {
    let key = Key::generate();
    let write = || {
        let path = std::path::absolute(path)?;
        let folder = path.parent().unwrap_or(&path);
        // A temporary file has mode 0600 from the start.
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        writeln!(file, "{}", *Zeroizing::new(hex::encode(key.expose())))?;
        file.as_file().sync_all()?;
        file.persist_noclobber(&path)?;
        File::open(folder)?.sync_all()
    };
    match write() {
        Ok(()) => Ok(key),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            Err(KeyFileError::Exists(path.into()))
        }
        Err(error) => Err(KeyFileError::Write(path.into(), error)),
    }
}

pub fn read_key_file(path: &Path) -> Result<Key, KeyFileError> {
    let text = fs::read(path).map_err(|error| KeyFileError::Read(path.into(), error))?;
    Key::from_hex(&Zeroizing::new(text)).ok_or_else(|| KeyFileError::Malformed(path.into()))
}
