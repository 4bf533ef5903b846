//! What a file's ending says of it.

use std::path::Path;

use clap::ValueEnum;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    #[value(alias = "ndjson")]
    Jsonl,
    Csv,
    Tsv,
    Npy,
    #[value(alias = "pq")]
    Parquet,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Compression {
    Gz,
    Zst,
}

fn by_ending<T: ValueEnum>(path: &Path) -> Option<T> {
    T::from_str(path.extension()?.to_str()?, true).ok()
}

impl Compression {
    pub fn of(path: &Path) -> Option<Self> {
        by_ending(path)
    }
}

impl Format {
    /// JSON lines, unless the ending before any `.gz` or `.zst` names another.
    pub fn of(path: &Path) -> Self {
        let inner = Compression::of(path).map_or(path.into(), |_| path.with_extension(""));
        by_ending(&inner).unwrap_or(Self::Jsonl)
    }
}
