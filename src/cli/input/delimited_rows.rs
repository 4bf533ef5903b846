//! The rows of CSV or TSV, once the separator is known.

use std::collections::VecDeque;
use std::io::{self, Read};

use crate::cli::Failure;
use crate::cli::lines::at_line;
use crate::model::limits;

const NOT_UTF8: &str = "is not UTF-8; save the file as \"CSV UTF-8\"";

/// A row that is not empty, with its cells trimmed.
pub struct Row {
    /// The line on which it starts.
    pub line: usize,
    pub cells: Vec<String>,
}

/// What a quote at the start of a cell is.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Quotes {
    /// It opens a quoted cell, as in CSV
    Enclose,
    /// It is part of the text, as in much TSV
    Text,
}

/// Keeps what is read through it. The csv crate lets an open quote swallow the rows after it, and
/// does not count the blank lines before a row, so both are worked out from a row's own bytes.
struct Recorded<R> {
    source: R,
    bytes: VecDeque<u8>,
}

impl<R: Read> Read for Recorded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.bytes.len() > limits::BODY_BYTES {
            return Err(io::Error::other(
                "the row is longer than a request may be; is a quote left open?",
            ));
        }
        let count = self.source.read(buffer)?;
        self.bytes.extend(&buffer[..count]);
        Ok(count)
    }
}

pub struct Rows<R> {
    reader: csv::Reader<Recorded<R>>,
    separator: u8,
    /// `None` encloses, unless the row could as well be read the other way.
    quotes: Option<Quotes>,
    line: usize,
    last_byte: u8,
}

impl<R: Read> Rows<R> {
    pub fn new(source: R, separator: u8, quotes: Option<Quotes>) -> Self {
        let mut builder = csv::ReaderBuilder::new();
        builder
            .delimiter(separator)
            .has_headers(false)
            .flexible(true)
            .quoting(quotes != Some(Quotes::Text));
        let reader = builder.from_reader(Recorded { source, bytes: VecDeque::new() });
        Self { reader, separator, quotes, line: 1, last_byte: 0 }
    }

    fn count_lines(&mut self, bytes: &[u8]) {
        for at in memchr::memchr2_iter(b'\r', b'\n', bytes) {
            let before = at.checked_sub(1).map_or(self.last_byte, |before| bytes[before]);
            self.line += usize::from(bytes[at] == b'\r' || before != b'\r');
        }
        self.last_byte = bytes.last().copied().unwrap_or(self.last_byte);
    }

    fn next_row(&mut self) -> Result<Option<Row>, Failure> {
        let (from, mut record) = (self.reader.position().byte(), csv::ByteRecord::new());
        if !self.reader.read_byte_record(&mut record).map_err(|it| at_line(self.line, it))? {
            return Ok(None);
        }
        let mut bytes = vec![0; (self.reader.position().byte() - from) as usize];
        self.reader.get_mut().bytes.read_exact(&mut bytes)?;
        let (blank, written) =
            bytes.split_at(bytes.iter().take_while(|it| b"\r\n".contains(it)).count());
        self.count_lines(blank);
        let line = self.line;
        self.count_lines(written);
        let record =
            csv::StringRecord::from_byte_record(record).map_err(|_| at_line(line, NOT_UTF8))?;
        let encloses = self.quotes != Some(Quotes::Text);
        if encloses && !are_quotes_closed(&record, written) {
            let cause = "a cell starts with a quote and does not end with one; put quotes round the whole \
                         cell and double those within it, or if quotes are only text, pass --quotes text";
            return Err(at_line(line, cause));
        }
        if self.quotes.is_none() && self.separator == b'\t' && could_be_several(&record, written) {
            let cause = "a quoted cell goes on over lines that look like rows; pass --quotes text if \
                         they are, and otherwise --quotes enclose";
            return Err(at_line(line, cause));
        }
        Ok(Some(Row { line, cells: record.iter().map(|cell| trimmed(cell, encloses)).collect() }))
    }
}

/// The csv crate sees no quote behind a space or a byte order mark.
fn trimmed(cell: &str, encloses: bool) -> String {
    let inner = cell.trim_start_matches('\u{feff}').trim();
    let enclosed = inner.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    match enclosed
        .filter(|it| encloses && !cell.starts_with('"') && !it.replace("\"\"", "").contains('"'))
    {
        Some(enclosed) => enclosed.replace("\"\"", "\"").trim().into(),
        None => inner.into(),
    }
}

/// Whether each of a row's lines has the tabs of a whole row.
fn could_be_several(record: &csv::StringRecord, written: &[u8]) -> bool {
    let lines = written.trim_ascii_end().split(|&byte| byte == b'\n');
    let is_whole = |line: &[u8]| memchr::memchr_iter(b'\t', line).count() + 1 == record.len();
    record.len() > 1 && lines.clone().nth(1).is_some() && { lines }.all(is_whole)
}

fn are_quotes_closed(record: &csv::StringRecord, mut written: &[u8]) -> bool {
    record.iter().all(|cell| {
        let quoted =
            written.starts_with(b"\"").then(|| format!("\"{}\"", cell.replace('"', "\"\"")));
        let spelling = quoted.as_deref().unwrap_or(cell).as_bytes();
        let is_as_written = written.starts_with(spelling);
        written = written.get(spelling.len() + 1..).unwrap_or_default();
        is_as_written
    })
}

impl<R: Read> Iterator for Rows<R> {
    type Item = Result<Row, Failure>;

    fn next(&mut self) -> Option<Self::Item> {
        std::iter::from_fn(|| self.next_row().transpose())
            .find(|row| !row.as_ref().is_ok_and(|row| row.cells.iter().all(String::is_empty)))
    }
}
