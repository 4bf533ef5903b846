use std::path::PathBuf;

use super::Outcome;

#[derive(clap::Args)]
pub struct Arguments {
    /// Where to write it. An existing file is never overwritten
    file: PathBuf,
}

pub fn run(Arguments { file }: &Arguments) -> Outcome {
    crate::crypto::create_key_file(file)?;
    eprintln!("wrote {}. Keep a copy: what it seals cannot be opened without it", file.display());
    Ok(())
}
