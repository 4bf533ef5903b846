//! Reads CSV and TSV. The header is known by the names in it, and settles the separator.

use std::io::{Cursor, Read};

use super::columns::Wanted;
use super::delimited_rows::{Quotes, Row, Rows};
use super::{Cell, Header, Table};
use crate::cli::Failure;
use crate::cli::lines::{Place, at_line};

/// In order of preference. No text holds the first, so a file of one column may hold the others.
const SEPARATORS: [u8; 5] = *b"\x1f,;\t|";
/// How far the header is looked for.
const TITLE_ROWS: usize = 50;
const START_BYTES: u64 = 1 << 20;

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
    quotes: Option<Quotes>,
    notes: &mut Vec<String>,
) -> Result<Table, Failure> {
    let mut start = Vec::new();
    let read = file.by_ref().take(START_BYTES).read_to_end(&mut start);
    read.map_err(|error| format!("cannot read the file: {error}"))?;
    let start = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&start);
    let (separator, place, header) = find_header(start, wanted, quotes)?;
    if place > 0 {
        notes.push(format!(
            "the header is on line {}; what is above it is passed over",
            header.line
        ));
    }
    let names = header.cells.clone();
    let rows =
        Rows::new(Cursor::new(start.to_vec()).chain(file), separator, quotes).skip(place + 1);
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
fn find_header(
    start: &[u8],
    wanted: &Wanted,
    quotes: Option<Quotes>,
) -> Result<(u8, usize, Row), Failure> {
    let rows = |separator| Rows::new(start, separator, quotes).take(TITLE_ROWS + 1);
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
    let is_rival =
        |row: &Row| !wanted.has_id_in(&header.cells) || wanted.missing_from(&row.cells).is_empty();
    match above.find(|row| width(row) >= width(&header).max(2) && is_rival(row)) {
        Some(row) => Err(at_line(
            row.line,
            format!("is as wide as line {}, so either could be the header", header.line),
        )),
        None => Ok((separator, place, header)),
    }
}

/// Only empty cells at the end may be more or fewer than the header's. Otherwise values could be
/// under the wrong names.
fn fitted(mut row: Row, names: &[String]) -> Result<Row, Failure> {
    let used =
        |cells: &[String]| cells.iter().rposition(|it| !it.is_empty()).map_or(0, |at| at + 1);
    let (cells, columns) = (row.cells.len(), used(names));
    if cells < columns || used(&row.cells) > names.len() {
        let advice = if cells > columns {
            "; quote a cell that holds the separator, with no space before the quote"
        } else {
            ""
        };
        let cause = format!("the header has {columns} cells, but this row has {cells}{advice}");
        return Err(at_line(row.line, cause));
    }
    row.cells.resize(names.len(), String::new());
    let is_among = |these: &[String], those: &[String]| these.iter().all(|it| those.contains(it));
    if columns > 1 && is_among(&row.cells, names) && is_among(names, &row.cells) {
        return Err(at_line(
            row.line,
            "is the header again in another order; import the parts apart",
        ));
    }
    Ok(row)
}
