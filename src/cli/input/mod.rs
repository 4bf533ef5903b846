//! The file that `import`, `sketch`, `query` and `audit` read. Whatever its format, they get JSON lines.
//!
//! A format needs only a reader that gives the names of its columns and rows of [`Cell`]s.
//! [`Mapper`] makes items of those.

mod columns;
mod delimited;
mod delimited_rows;
mod mapper;
mod npy;
mod parquet;

use std::path::PathBuf;

use indicatif::ProgressBar;

pub use self::delimited::is_formula;

use self::columns::Wanted;
use self::mapper::Mapper;
use super::Failure;
use super::format::Format;
use super::lines::{self, Line, Place};
use crate::model::{KindName, SettingsSpec};

#[derive(clap::Args)]
pub struct Input {
    /// JSON lines, CSV, TSV, .npy or Parquet, perhaps as .gz or .zst; or - for standard input
    #[arg(required = true)]
    pub file: Option<PathBuf>,
    /// [default: by the file's ending, and otherwise jsonl]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// The column that holds the ids [default: id, or else rows are numbered from 0]
    #[arg(long, value_name = "NAME")]
    id_column: Option<String>,
    /// Put this before each id
    #[arg(long, value_name = "TEXT")]
    pub id_prefix: Option<String>,
    /// The column that holds the content, or `x*` for a vector spread over x0, x1 and so on
    /// [default: text, set or vector]
    #[arg(long, value_name = "NAME")]
    content_column: Option<String>,
    /// Columns of CSV or TSV that are numbers in the payload, and not strings
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    number_columns: Vec<String>,
    /// CSV and TSV: what a quote at the start of a cell means [default: enclose]
    #[arg(long)]
    quotes: Option<delimited_rows::Quotes>,
    /// A .npy file with a vector for each row of the other file, which has the ids
    #[arg(long, value_name = "FILE", conflicts_with = "content_column")]
    vectors: Option<PathBuf>,
}

/// What a command wants of a file.
#[derive(Clone, Copy)]
pub struct Purpose<'a> {
    pub settings: &'a SettingsSpec,
    pub other_columns: OtherColumns,
}

/// What becomes of the columns that are neither the id nor content.
#[derive(Clone, Copy, PartialEq)]
pub enum OtherColumns {
    Payload,
    /// With a sentence that says why.
    LeftOut(&'static str),
    /// Those of JSON lines are a query's options. A table's are left out.
    Options,
    /// The one named `label` is an audit's, and the rest are left out.
    Label,
}

enum Cell {
    Empty,
    /// What it means depends on its column.
    Text(String),
    /// A value that has a type, as JSON.
    Json(String),
    Vector(Vec<f32>),
}

/// The names of the columns.
struct Header {
    place: Place,
    names: Vec<String>,
}

type Stream<T> = Box<dyn Iterator<Item = Result<T, Failure>>>;
type Table = (Header, Stream<(Place, Vec<Cell>)>);

enum Rows {
    /// Each has names of its own.
    Objects(Stream<Line>),
    Table(Stream<(Place, Vec<Cell>)>),
}

pub struct Items<'a> {
    rows: Rows,
    vectors: Option<Stream<(Place, Vec<Cell>)>>,
    mapper: Mapper<'a>,
    /// Read ahead, to learn where the ids come from.
    first: Option<Line>,
    notes: Vec<String>,
}

impl Input {
    pub fn path(&self) -> &PathBuf {
        self.file.as_ref().expect("a command that may have no file checks first")
    }

    fn format(&self) -> Format {
        self.format.unwrap_or_else(|| Format::of(self.path()))
    }

    /// Whether the file has to be mapped for its records to be items.
    pub fn is_mapped(&self) -> bool {
        self.format() != Format::Jsonl || self.content_column.is_some() || self.vectors.is_some()
    }

    pub fn can_be_read_again(&self) -> bool {
        self.path() != "-" && self.path().is_file()
    }

    /// The kind, if the format or a flag leaves no doubt of it.
    pub fn evident_kind(&self) -> Option<KindName> {
        let is_spread = self.content_column.as_ref().is_some_and(|name| name.ends_with('*'));
        (is_spread || self.vectors.is_some() || self.format() == Format::Npy)
            .then_some(KindName::Vector)
    }

    fn rows(
        &self,
        wanted: &Wanted,
        bar: &ProgressBar,
        notes: &mut Vec<String>,
    ) -> Result<(Option<Header>, Rows), Failure> {
        let open = || lines::open(self.path(), bar);
        let (header, rows) = match self.format() {
            Format::Jsonl => return Ok((None, Rows::Objects(Box::new(lines::read(open()?))))),
            Format::Csv | Format::Tsv => delimited::read(open()?, wanted, self.quotes, notes)?,
            Format::Npy => npy::read(open()?, wanted.takes_lone_vector)?.1,
            Format::Parquet => parquet::read(self.path(), wanted, bar)?,
        };
        Ok((Some(header), Rows::Table(rows)))
    }

    /// `bar` follows the reading.
    pub fn open<'a>(
        &'a self,
        purpose: Purpose<'a>,
        bar: &ProgressBar,
    ) -> Result<Items<'a>, Failure> {
        let (wanted, mut notes) = (Wanted::new(purpose, self)?, Vec::new());
        let (header, rows) = self.rows(&wanted, bar, &mut notes)?;
        let vectors =
            self.vectors.as_ref().map(|path| self.paired_vectors(path, &wanted)).transpose()?;
        let mapper = Mapper::new(wanted, self, purpose.other_columns, header)?;
        let mut items = Items { rows, vectors, mapper, first: None, notes };
        items.first = items.next().transpose()?;
        Ok(items)
    }

    /// If the counts differed, every vector might go under another's id, so they are checked first.
    fn paired_vectors(
        &self,
        path: &std::path::Path,
        wanted: &Wanted,
    ) -> Result<Stream<(Place, Vec<Cell>)>, Failure> {
        if !self.can_be_read_again() {
            return Err("--vectors needs the ids in a file, and not in a pipe".into());
        }
        let unseen = ProgressBar::hidden();
        let (count, (_, vectors)) = npy::read(lines::open(path, &unseen)?, false)?;
        let rows = match self.rows(wanted, &unseen, &mut Vec::new())?.1 {
            Rows::Objects(lines) => lines.map(|it| it.and(Ok(1))).sum::<Result<usize, _>>()?,
            Rows::Table(rows) => rows.map(|it| it.and(Ok(1))).sum::<Result<usize, _>>()?,
        };
        if rows != count {
            return Err(
                format!("there are {rows} rows, and {count} vectors to go with them").into()
            );
        }
        Ok(vectors)
    }
}

impl Items<'_> {
    pub fn first(&self) -> Option<&Line> {
        self.first.as_ref()
    }

    /// Whether ids are row numbers. Every file has a row 0, so a second would replace the first.
    pub fn numbers_rows(&self) -> bool {
        self.mapper.numbers_rows()
    }

    /// Says on standard error how the file was taken, where that may not be what was meant.
    pub fn print_notes(&self) {
        self.notes.iter().chain(&self.mapper.notes()).for_each(|note| eprintln!("{note}"));
    }

    fn read(&mut self) -> Result<Option<Line>, Failure> {
        if let Some(first) = self.first.take() {
            return Ok(Some(first));
        }
        let vector = self.vectors.as_mut().and_then(Iterator::next).transpose()?;
        let vector = vector.and_then(|(_, mut cells)| cells.pop());
        match &mut self.rows {
            Rows::Objects(lines) => lines.next().map(|line| self.mapper.of_object(line?, vector)),
            Rows::Table(rows) => rows.next().map(|row| {
                row.and_then(|(place, cells)| self.mapper.of_cells(place, cells, vector))
            }),
        }
        .transpose()
    }
}

impl Iterator for Items<'_> {
    type Item = Result<Line, Failure>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}

pub const ROW_NUMBERS_COULD_REPLACE: &str = "the file has no id column, and row numbers could \
    replace items that the collection has; pass --id-column, or an --id-prefix for this file";
