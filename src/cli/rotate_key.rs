use std::path::PathBuf;

use super::Outcome;
use super::places::Storage;
use crate::engine::{MasterKeyFile, rotate_master_key};

#[derive(clap::Args)]
pub struct Arguments {
    /// The new master key, from `nearveil keygen`
    new_key_file: PathBuf,
    #[command(flatten)]
    storage: Storage,
}

pub fn run(Arguments { new_key_file: new, storage }: &Arguments) -> Outcome {
    let (MasterKeyFile::Given(old) | MasterKeyFile::MadeOnNeed(old)) = storage.master_key()?;
    let count = rotate_master_key(&storage.location()?, &old, new)?;
    eprintln!(
        "collections now under the new key: {count}. Start the server with --key-file {}. Backups \
         made before now still need {}",
        new.display(),
        old.display()
    );
    Ok(())
}
