use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use super::Outcome;
use super::places::Storage;
use crate::crypto::read_key_file;
use crate::engine::{self, Error, MasterKeyFile, SnapshotReader, Verdict};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    storage: Storage,
    /// Check this snapshot instead of a data folder or a database
    #[arg(long, value_name = "FILE")]
    snapshot: Option<PathBuf>,
    /// The owner's key, for a snapshot of a collection in its owner's custody
    #[arg(long, value_name = "FILE", requires = "snapshot")]
    collection_key_file: Option<PathBuf>,
}

pub fn run(arguments: &Arguments) -> Outcome {
    if let Some(snapshot) = &arguments.snapshot {
        return check_snapshot(snapshot, arguments);
    }
    let (storage, mut damaged) = (&arguments.storage, 0);
    engine::verify(&storage.location()?, &storage.master_key()?, |name, verdict| {
        damaged += usize::from(matches!(verdict, Verdict::Damaged(_)));
        let verdict = match verdict {
            Verdict::Whole { items } => format!("ok, {items} items"),
            Verdict::Locked { rows } => format!("ok by checksums alone, {rows} locked rows"),
            Verdict::Damaged(cause) => format!("DAMAGED: {cause}"),
        };
        println!("{}: {verdict}", name.as_str());
    })?;
    if damaged > 0 {
        return Err(format!("damaged collections: {damaged}. Drop each, and restore it").into());
    }
    Ok(())
}

fn check_snapshot(path: &Path, arguments: &Arguments) -> Outcome {
    let master = match arguments.storage.master_key()? {
        MasterKeyFile::MadeOnNeed(file) if !file.exists() => None,
        MasterKeyFile::MadeOnNeed(file) | MasterKeyFile::Given(file) => Some(read_key_file(&file)?),
    };
    let owner = arguments.collection_key_file.as_deref().map(read_key_file).transpose()?;
    let file =
        File::open(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    let snapshot = SnapshotReader::new(BufReader::new(file))?;
    let name = snapshot.source().clone();
    let items = match snapshot.verify(master.as_ref(), owner.as_ref()) {
        Err(Error::Locked) => Err("its owner holds its key; pass --collection-key-file")?,
        Err(Error::ForeignSnapshot) => Err("it needs another master key; pass --key-file")?,
        outcome => outcome?,
    };
    println!("{}: ok, {items} items", name.as_str());
    Ok(())
}
