//! Reads a file's lines, and gathers them in batches.

use std::fmt::{self, Display};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use indicatif::ProgressBar;

use super::Failure;
use super::format::Compression;
use crate::client::ClientError;
use crate::model::limits;

const BATCH_BYTES: usize = 4 << 20;

/// Where a record is in its file.
#[derive(Clone, Copy)]
pub enum Place {
    /// From 1, as editors count.
    Line(usize),
    /// From 0, as arrays do.
    Row(usize),
    /// It was given on the command line.
    Flag,
}

impl Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Line(number) => write!(formatter, "line {number}"),
            Self::Row(number) => write!(formatter, "row {number}"),
            Self::Flag => write!(formatter, "the query"),
        }
    }
}

impl Place {
    pub fn blame(self, error: impl Display) -> Failure {
        format!("{self}: {error}").into()
    }
}

#[derive(Clone)]
pub struct Line {
    pub place: Place,
    pub text: String,
}

impl Line {
    pub fn blame(&self, error: impl Display) -> Failure {
        self.place.blame(error)
    }
}

pub fn at_line(number: usize, error: impl Display) -> Failure {
    Place::Line(number).blame(error)
}

/// Names the line at fault in a refused batch, or else the batch's first.
pub fn blame(batch: &[Line], error: &ClientError) -> Failure {
    match error.entry().and_then(|at| batch.get(at)) {
        Some(line) => line.blame(error),
        None => format!("from {}: {error}", batch[0].place).into(),
    }
}

/// Decompresses as the ending says. `-` is standard input. `bar` follows the bytes of the file.
pub fn open(path: &Path, bar: &ProgressBar) -> Result<Box<dyn BufRead>, Failure> {
    if path == Path::new("-") {
        return Ok(Box::new(io::stdin().lock()));
    }
    let unreadable = |error| format!("cannot read {}: {error}", path.display());
    let file = File::open(path).map_err(unreadable)?;
    bar.set_length(file.metadata().map_err(unreadable)?.len());
    let file = bar.wrap_read(file);
    let bytes: Box<dyn Read> = match Compression::of(path) {
        None => Box::new(file),
        Some(Compression::Gz) => Box::new(flate2::read::MultiGzDecoder::new(file)),
        Some(Compression::Zst) => Box::new(zstd::Decoder::new(file)?),
    };
    Ok(Box::new(BufReader::with_capacity(1 << 20, bytes)))
}

/// The lines that are not blank.
pub fn read(mut file: impl BufRead) -> impl Iterator<Item = Result<Line, Failure>> {
    let texts = std::iter::from_fn(move || {
        let mut text = String::new();
        match file.by_ref().take(limits::BODY_BYTES as u64).read_line(&mut text) {
            Ok(0) => None,
            Ok(limits::BODY_BYTES) => {
                Some(Err(io::Error::other("it is longer than a request may be")))
            }
            read => Some(read.and(Ok(text))),
        }
    });
    let lines = (1..).map(Place::Line).zip(texts).map(|(place, text)| {
        let mut text = text.map_err(|error| match error.kind() {
            io::ErrorKind::InvalidData => {
                place.blame("is not UTF-8; save the file as that, or name its --format")
            }
            _ => place.blame(format!("cannot be read: {error}")),
        })?;
        text.truncate(text.trim_end().len());
        if text.starts_with('\u{feff}') {
            text.remove(0);
        }
        Ok(Line { place, text })
    });
    lines.filter(|line| !line.as_ref().is_ok_and(|line| line.text.trim().is_empty()))
}

/// Up to `most` lines at a time, and fewer if they are long.
pub fn batches(
    mut lines: impl Iterator<Item = Result<Line, Failure>>,
    most: usize,
) -> impl Iterator<Item = Result<Vec<Line>, Failure>> {
    std::iter::from_fn(move || {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while batch.len() < most && bytes < BATCH_BYTES {
            match lines.next() {
                Some(Ok(line)) => {
                    bytes += line.text.len();
                    batch.push(line);
                }
                Some(Err(error)) => return Some(Err(error)),
                None => break,
            }
        }
        (!batch.is_empty()).then_some(Ok(batch))
    })
}
