//! Reads CSV and TSV. The header is known by the names in it, and settles the separator.

use std::io::{self, Cursor, Read};

use super::columns::Wanted;
use super::{Cell, Header, Table};
use crate::cli::Failure;
use crate::cli::lines::{Place, at_line};

/// In order of preference. No text holds the first, so a file of one column may hold the others.
const SEPARATORS: [u8; 5] = *b"\x1f,;\t|";
/// How far the header is looked for.
const TITLE_ROWS: usize = 50;
const START_BYTES: u64 = 1 << 20;
const NOT_UTF8: &str = "is not UTF-8; save the file as \"CSV UTF-8\"";

/// A row that is not empty, with its cells trimmed.
struct Row {
    /// The line on which it starts.
    line: usize,
    cells: Vec<String>,
}

/// Whether a spreadsheet would run `text`, or would once an apostrophe was taken off. `export` puts
/// one more before such a cell, and reading takes it off again.
pub fn is_formula(text: &str) -> bool {
    text.trim_start_matches('\'').trim_start().starts_with(['=', '+', '-', '@'])
}

fn cell(mut text: String) -> Cell {
    if text.starts_with('\'') && is_formula(&text) {
        text.remove(0);
    }
    if text.is_empty() { Cell::Empty } else { Cell::Text(text) }
}

/// The header, and the rows below it, each as wide as the header.
pub fn read(
    mut file: impl Read + 'static,
    wanted: &Wanted,
    notes: &mut Vec<String>,
) -> Result<Table, Failure> {
    let mut start = Vec::new();
    let read = file.by_ref().take(START_BYTES).read_to_end(&mut start);
    read.map_err(|error| format!("cannot read the file: {error}"))?;
    let start = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&start);
    let (separator, place, header) = find_header(start, wanted)?;
    if place > 0 {
        notes.push(format!(
            "the header is on line {}; what is above it is passed over",
            header.line
        ));
    }
    let names = header.cells.clone();
    let rows = Rows::new(Cursor::new(start.to_vec()).chain(file), separator).skip(place + 1);
    // Files that were joined end to end repeat their header.
    let is_header = {
        let names = names.clone();
        move |row: &Row| names.len() > 1 && row.cells == names
    };
    let rows = rows.filter(move |row| !row.as_ref().is_ok_and(&is_header));
    let rows = rows.map(move |row| {
        let Row { line, cells } = fitted(row?, &names)?;
        Ok((Place::Line(line), cells.into_iter().map(cell).collect()))
    });
    Ok((Header { place: Place::Line(header.line), names: header.cells }, Box::new(rows)))
}

/// The separator, the number of rows above the header, and the header.
fn find_header(start: &[u8], wanted: &Wanted) -> Result<(u8, usize, Row), Failure> {
    let rows = |separator| Rows::new(start, separator).take(TITLE_ROWS + 1);
    let candidates = SEPARATORS.into_iter().flat_map(|separator| {
        rows(separator).enumerate().filter_map(move |(at, row)| Some((separator, at, row.ok()?)))
    });
    let best = candidates.min_by_key(|(_, at, row)| {
        (wanted.missing_from(&row.cells).len(), !wanted.has_id_in(&row.cells), *at)
    });
    let Some((separator, place, header)) = best else {
        return Err(rows(b',').find_map(Result::err).unwrap_or("the file is empty".into()));
    };
    let missing = wanted.missing_from(&header.cells);
    if !missing.is_empty() {
        if let Some(Err(error)) = rows(separator).next() {
            return Err(error);
        }
        let advice = "name the columns in a header above the records, or see --content-column";
        let missing = missing.join(" or ");
        return Err(at_line(header.line, format!("no column is named {missing}; {advice}")));
    }
    // A record can happen to hold the word "text". The records above it must not pass for titles.
    let width = |row: &Row| row.cells.iter().filter(|cell| !cell.is_empty()).count();
    let mut above = rows(separator).take(place).flatten();
    match above.find(|row| width(row) >= width(&header).max(2)) {
        Some(row) if !wanted.has_id_in(&header.cells) => Err(at_line(
            row.line,
            format!("is as wide as line {}, so either could be the header", header.line),
        )),
        _ => Ok((separator, place, header)),
    }
}

/// Only empty cells at the end may be more or fewer than the header's. Otherwise values could be
/// under the wrong names.
fn fitted(mut row: Row, names: &[String]) -> Result<Row, Failure> {
    let used =
        |cells: &[String]| cells.iter().rposition(|it| !it.is_empty()).map_or(0, |at| at + 1);
    let (cells, columns) = (row.cells.len(), used(names));
    if cells < columns || used(&row.cells) > names.len() {
        let advice = if cells > columns { "; quote a cell that holds the separator" } else { "" };
        let cause = format!("the header has {columns} cells, but this row has {cells}{advice}");
        return Err(at_line(row.line, cause));
    }
    row.cells.resize(names.len(), String::new());
    Ok(row)
}

/// Keeps what is read through it. The csv crate lets an open quote swallow the rows after it, and
/// does not count the blank lines before a row, so both are worked out from a row's own bytes.
struct Recorded<R> {
    source: R,
    bytes: std::collections::VecDeque<u8>,
}

impl<R: Read> Read for Recorded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        self.bytes.extend(&buffer[..count]);
        Ok(count)
    }
}

/// The rows that are not empty.
struct Rows<R> {
    reader: csv::Reader<Recorded<R>>,
    line: usize,
    last_byte: u8,
}

impl<R: Read> Rows<R> {
    fn new(source: R, separator: u8) -> Self {
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(separator).has_headers(false).flexible(true);
        let reader = builder.from_reader(Recorded { source, bytes: Default::default() });
        Self { reader, line: 1, last_byte: 0 }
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
        let length = (self.reader.position().byte() - from) as usize;
        let mut bytes = vec![0; length];
        self.reader.get_mut().bytes.read_exact(&mut bytes)?;
        let (blank, written) =
            bytes.split_at(bytes.iter().take_while(|it| b"\r\n".contains(it)).count());
        self.count_lines(blank);
        let line = self.line;
        self.count_lines(written);
        let record = csv::StringRecord::from_byte_record(record);
        let record = record.map_err(|_| at_line(line, NOT_UTF8))?;
        if !are_quotes_closed(&record, written) {
            let cause = "a cell starts with a quote and does not end with one; put quotes round \
                         the whole cell, and double those within it";
            return Err(at_line(line, cause));
        }
        let trimmed = |cell: &str| cell.trim_start_matches('\u{feff}').trim().into();
        Ok(Some(Row { line, cells: record.iter().map(trimmed).collect() }))
    }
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
