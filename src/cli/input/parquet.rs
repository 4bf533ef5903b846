//! Reads Parquet. A column of vectors is read in bulk, and the others a row at a time.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use axum::body::Bytes;
use indicatif::ProgressBar;
use parquet::basic::Type as Physical;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::record::reader::RowIter;
use parquet::schema::types::Type;

use super::columns::{ContentAt, Wanted};
use super::{Cell, Header, Table};
use crate::cli::Failure;
use crate::cli::format::Compression;
use crate::cli::lines::{self, Place};

type Reader = Box<dyn FileReader>;

/// Two readers of one file. Parquet starts at its end, so a pipe or a `.gz` is held in memory.
fn open_twice(path: &Path) -> Result<[Reader; 2], Failure> {
    let unreadable = |error: ParquetError| format!("is not a whole Parquet file: {error}");
    if path.is_file() && Compression::of(path).is_none() {
        let open = || {
            Ok::<Reader, Failure>(Box::new(
                SerializedFileReader::new(File::open(path)?).map_err(unreadable)?,
            ))
        };
        return Ok([open()?, open()?]);
    }
    let mut bytes = Vec::new();
    lines::open(path, &ProgressBar::hidden())?.read_to_end(&mut bytes)?;
    let bytes = Bytes::from(bytes);
    let open = || {
        Ok::<Reader, Failure>(Box::new(
            SerializedFileReader::new(bytes.clone()).map_err(unreadable)?,
        ))
    };
    Ok([open()?, open()?])
}

pub fn read(path: &Path, wanted: &Wanted, bar: &ProgressBar) -> Result<Table, Failure> {
    let [for_rows, for_vectors] = open_twice(path)?;
    let about = for_rows.metadata().file_metadata();
    let (schema, count) = (about.schema_descr_ptr(), usize::try_from(about.num_rows())?);
    let mut fields = schema.root_schema().get_fields().to_vec();
    let header = || Header {
        place: Place::Row(0),
        names: schema.root_schema().get_fields().iter().map(|it| it.name().into()).collect(),
    };
    // A struct, such as Spark's sparse vector, has other leaves that give its floats their meaning.
    let only_leaf = |at: usize| {
        let leaves =
            (0..schema.num_columns()).filter(|&leaf| schema.get_column_root_idx(leaf) == at);
        <[_; 1]>::try_from(Vec::from_iter(leaves)).ok().map(|[leaf]| leaf)
    };
    let holds_vectors = |&leaf: &usize| {
        let column = schema.column(leaf);
        column.max_rep_level() == 1
            && matches!(column.physical_type(), Physical::FLOAT | Physical::DOUBLE)
    };
    let layout = wanted.layout(header(), false)?;
    let mut vectors = match layout.content {
        ContentAt::Column("vector", at) => {
            let leaf = only_leaf(at).filter(holds_vectors);
            leaf.map(|leaf| (at, Vectors { file: for_vectors, leaf, next_group: 0, column: None }))
        }
        _ => None,
    };
    let others = layout.others.iter().map(|it| it.0).chain(layout.payload);
    let payload_names = Vec::from_iter(others.map(|at| layout.names[at].clone()));
    vectors.iter().for_each(|&(at, _)| _ = fields.remove(at));
    let has_others = !fields.is_empty();
    let others = Type::group_type_builder(schema.name())
        .with_fields(fields.iter().map(Arc::clone).collect())
        .build()?;
    let mut rows =
        has_others.then(|| RowIter::from_file_into(for_rows).project(Some(others))).transpose()?;

    bar.set_length(count as u64);
    let mut next = move || -> Result<Vec<Cell>, Failure> {
        let row =
            rows.as_mut().map(|rows| rows.next().ok_or("is missing")).transpose()?.transpose()?;
        let fields = row.into_iter().flat_map(|it| it.into_columns());
        let checked = |(name, field): (String, Field)| {
            // In a payload bytes become base64, which as an id or as content would mean nothing.
            if holds_bytes(&field) && !payload_names.contains(&name) {
                return Err(format!("{name}: holds bytes; cast the column to string"));
            }
            Ok(cell(field)?)
        };
        let mut cells = fields.map(checked).collect::<Result<Vec<_>, _>>()?;
        if let Some((at, vectors)) = &mut vectors {
            cells.insert(*at, vectors.next()?);
        }
        Ok(cells)
    };
    let places = bar.wrap_iter(0..count).map(Place::Row);
    Ok((
        header(),
        Box::new(places.map(move |place| Ok((place, next().map_err(|it| place.blame(it))?)))),
    ))
}

fn holds_bytes(field: &Field) -> bool {
    match field {
        Field::ListInternal(list) => list.elements().iter().any(holds_bytes),
        field => matches!(field, Field::Bytes(_)),
    }
}

/// NaN is how pandas marks a missing number.
fn cell(field: Field) -> Result<Cell, &'static str> {
    Ok(match field {
        Field::Str(text) if text.is_empty() => Cell::Empty,
        Field::Str(text) => Cell::Text(text),
        Field::Float(f32::INFINITY | f32::NEG_INFINITY)
        | Field::Double(f64::INFINITY | f64::NEG_INFINITY) => {
            return Err("holds an infinite number, which JSON cannot");
        }
        // It would be written with a point at its end.
        Field::Decimal(ref number) if number.scale() == 0 => {
            Cell::Text(field.to_string().trim_end_matches('.').into())
        }
        // Widened, 0.1 would no longer equal 0.1 in a filter.
        Field::Float(number) if number.is_finite() => Cell::Json(format!("{number:?}")),
        field => match field.to_json_value() {
            serde_json::Value::Null => Cell::Empty,
            value => Cell::Json(value.to_string()),
        },
    })
}

/// A column of lists of floats.
struct Vectors {
    file: Reader,
    leaf: usize,
    next_group: usize,
    column: Option<ColumnReader>,
}

impl Vectors {
    fn next(&mut self) -> Result<Cell, Failure> {
        loop {
            let values = match &mut self.column {
                Some(ColumnReader::FloatColumnReader(column)) => list(column)?,
                Some(ColumnReader::DoubleColumnReader(column)) => {
                    list(column)?.map(|values| values.into_iter().map(|it| it as f32).collect())
                }
                _ => None,
            };
            match values {
                Some(values) if values.is_empty() => return Ok(Cell::Empty),
                Some(values) => return Ok(Cell::Vector(values)),
                None if self.next_group == self.file.num_row_groups() => {
                    return Err("is missing".into());
                }
                None => {}
            }
            self.column =
                Some(self.file.get_row_group(self.next_group)?.get_column_reader(self.leaf)?);
            self.next_group += 1;
        }
    }
}

/// `None` at the end of a row group.
fn list<T: DataType>(column: &mut ColumnReaderImpl<T>) -> Result<Option<Vec<T::T>>, Failure> {
    let (mut defined, mut repeated, mut values) = (Vec::new(), Vec::new(), Vec::new());
    match column.read_records(1, Some(&mut defined), Some(&mut repeated), &mut values)? {
        (0, ..) => Ok(None),
        (_, present, places) if present > 0 && present < places => {
            Err("vector: holds a null".into())
        }
        _ => Ok(Some(values)),
    }
}
