//! The file that `import`, `sketch` and `query` read. Whatever its format, they get JSON lines.
//!
//! A format with columns needs only a reader that gives a header and [`Row`]s. [`Columns`] makes
//! items of those.

mod columns;
mod delimited;

use std::path::PathBuf;

use clap::ValueEnum;

use self::columns::{Columns, Wanted};
use super::lines::{self, Line};
use super::places::Remote;
use super::{Failure, Outcome};
use crate::model::Settings;

#[derive(clap::Args)]
pub struct Input {
    /// JSON lines, CSV or TSV, or - for standard input
    file: PathBuf,
    /// [default: by the file's ending, and otherwise jsonl]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// The column of a table that holds the ids [default: id, or else rows are numbered from 0]
    #[arg(long, value_name = "NAME")]
    id_column: Option<String>,
    /// Put this before each id of a table
    #[arg(long, value_name = "TEXT")]
    id_prefix: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Jsonl,
    Csv,
    Tsv,
}

/// What a command wants of a table.
pub struct Purpose<'a> {
    pub settings: &'a Settings,
    pub other_columns: OtherColumns,
    /// The collection that the items are bound for, if it can be asked whether it is empty.
    pub stored_in: Option<&'a Remote>,
}

/// What becomes of the columns that are neither the id nor content.
#[derive(Clone, Copy)]
pub enum OtherColumns {
    Payload,
    /// With a sentence that says why.
    LeftOut(&'static str),
}

/// A row of a table that is not empty, with its cells trimmed.
struct Row {
    /// The line on which it starts.
    line: usize,
    cells: Vec<String>,
}

impl Input {
    /// Gives `visit` the items, up to `most` at a time.
    pub fn in_batches(
        &self,
        purpose: &Purpose,
        most: usize,
        visit: impl FnMut(&[Line]) -> Outcome,
    ) -> Outcome {
        let by_ending = || Format::from_str(self.file.extension()?.to_str()?, true).ok();
        let wanted = Wanted::new(purpose.settings, self.id_column.as_deref());
        let (header, rows) = match self.format.or_else(by_ending).unwrap_or(Format::Jsonl) {
            Format::Jsonl => return lines::batched(self.json_lines()?, most, visit),
            Format::Csv | Format::Tsv => delimited::read(lines::open(&self.file)?, &wanted)?,
        };
        let prefix = self.id_prefix.as_deref().unwrap_or_default();
        let mut columns = Columns::new(&header, &wanted, prefix, purpose.other_columns)?;
        if columns.numbers_rows() {
            self.check_row_numbers(purpose)?;
        }
        let outcome = lines::batched(rows.map(|row| columns.item(row?)), most, visit);
        if let Some(note) = columns.note() {
            eprintln!("{note}");
        }
        outcome
    }

    fn json_lines(&self) -> Result<impl Iterator<Item = Result<Line, Failure>>, Failure> {
        if self.id_column.is_some() || self.id_prefix.is_some() {
            return Err(
                "--id-column and --id-prefix are for tables; for one, pass --format csv".into()
            );
        }
        Ok(lines::read(&self.file)?.map(|line| match line? {
            line if line.text.trim_start().starts_with('{') => Ok(line),
            line => Err(line.blame("is not a JSON object; for a table, pass --format csv")),
        }))
    }

    /// Every file has a row 0, so a second file would replace the items of the first.
    fn check_row_numbers(&self, purpose: &Purpose) -> Outcome {
        if let (Some(remote), None) = (purpose.stored_in, &self.id_prefix) {
            let (client, path) = remote.connect()?;
            if client.get(&path)?["count"] != 0 {
                return Err("the file has no id column, and row numbers could replace items that \
                            the collection has; pass --id-column, or an --id-prefix for this file"
                    .into());
            }
        }
        eprintln!("the file has no id column, so ids are row numbers from 0");
        Ok(())
    }
}
