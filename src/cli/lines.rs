//! Reads a file of JSON lines in batches.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use super::{Failure, Outcome};
use crate::client::ClientError;

const BATCH_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub struct Line {
    number: usize,
    pub text: String,
}

impl Line {
    pub fn blame(&self, error: impl Display) -> Failure {
        format!("line {}: {error}", self.number).into()
    }
}

/// Names the line at fault in a refused batch, or else the batch's first.
pub fn blame(batch: &[Line], error: ClientError) -> Failure {
    match error.entry().and_then(|at| batch.get(at)) {
        Some(line) => line.blame(error),
        None => format!("from line {}: {error}", batch[0].number).into(),
    }
}

/// Gives `visit` the lines that are not blank, up to `most` at a time. `-` is standard input.
pub fn in_batches(path: &Path, most: usize, mut visit: impl FnMut(&[Line]) -> Outcome) -> Outcome {
    let unreadable = |error| format!("cannot read {}: {error}", path.display());
    let reader: Box<dyn BufRead> = match path.to_str() {
        Some("-") => Box::new(io::stdin().lock()),
        _ => Box::new(BufReader::with_capacity(1 << 20, File::open(path).map_err(unreadable)?)),
    };
    let (mut batch, mut bytes) = (Vec::new(), 0);
    for (number, text) in (1..).zip(reader.lines()) {
        let mut text = text.map_err(|error| format!("line {number}: {}", unreadable(error)))?;
        if text.starts_with('\u{feff}') {
            text.remove(0);
        }
        if text.trim().is_empty() {
            continue;
        }
        bytes += text.len();
        batch.push(Line { number, text });
        if batch.len() == most || bytes >= BATCH_BYTES {
            visit(&std::mem::take(&mut batch))?;
            bytes = 0;
        }
    }
    if batch.is_empty() { Ok(()) } else { visit(&batch) }
}
