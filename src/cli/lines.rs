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
    pub number: usize,
    pub text: String,
}

impl Line {
    pub fn blame(&self, error: impl Display) -> Failure {
        at_line(self.number, error)
    }
}

pub fn at_line(number: usize, error: impl Display) -> Failure {
    format!("line {number}: {error}").into()
}

/// Names the line at fault in a refused batch, or else the batch's first.
pub fn blame(batch: &[Line], error: ClientError) -> Failure {
    match error.entry().and_then(|at| batch.get(at)) {
        Some(line) => line.blame(error),
        None => format!("from line {}: {error}", batch[0].number).into(),
    }
}

/// Gives `visit` the lines that are not blank, up to `most` at a time. `-` is standard input.
pub fn in_batches(path: &Path, most: usize, visit: impl FnMut(&[Line]) -> Outcome) -> Outcome {
    batched(read(path)?, most, visit)
}

/// `-` is standard input.
pub fn open(path: &Path) -> Result<Box<dyn BufRead>, Failure> {
    if path == Path::new("-") {
        return Ok(Box::new(io::stdin().lock()));
    }
    let file = File::open(path).map_err(|error| unreadable(path, error))?;
    Ok(Box::new(BufReader::with_capacity(1 << 20, file)))
}

fn unreadable(path: &Path, error: io::Error) -> String {
    format!("cannot read {}: {error}", path.display())
}

/// The lines that are not blank.
pub fn read(path: &Path) -> Result<impl Iterator<Item = Result<Line, Failure>>, Failure> {
    let lines = (1..).zip(open(path)?.lines()).map(|(number, text)| {
        let mut text = text.map_err(|error| at_line(number, unreadable(path, error)))?;
        if text.starts_with('\u{feff}') {
            text.remove(0);
        }
        Ok(Line { number, text })
    });
    Ok(lines.filter(|line| !line.as_ref().is_ok_and(|line| line.text.trim().is_empty())))
}

pub fn batched(
    lines: impl Iterator<Item = Result<Line, Failure>>,
    most: usize,
    mut visit: impl FnMut(&[Line]) -> Outcome,
) -> Outcome {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    for line in lines {
        let line = line?;
        bytes += line.text.len();
        batch.push(line);
        if batch.len() == most || bytes >= BATCH_BYTES {
            visit(&std::mem::take(&mut batch))?;
            bytes = 0;
        }
    }
    if batch.is_empty() { Ok(()) } else { visit(&batch) }
}
