//! Writes items as Parquet, with a row group for each page.

use std::sync::Arc;

use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical};
use parquet::data_type::{ByteArray, ByteArrayType, DataType, FloatType};
use parquet::errors::Result;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::{Type, TypePtr};

use super::{Column, Item, Output, Source, parsed};
use crate::cli::Outcome;
use crate::model::KindName;

fn field(column: &Column) -> Result<TypePtr> {
    let text = |name| {
        Type::primitive_type_builder(name, Physical::BYTE_ARRAY)
            .with_logical_type(Some(LogicalType::String))
    };
    let element = match column {
        Column::Content(KindName::Vector) => {
            Type::primitive_type_builder("element", Physical::FLOAT)
        }
        Column::Content(KindName::Set) => text("element"),
        _ => {
            return text(column.name()).with_repetition(Repetition::OPTIONAL).build().map(Arc::new);
        }
    };
    let group = |name, repetition, inner: Type| {
        Type::group_type_builder(name).with_repetition(repetition).with_fields(vec![inner.into()])
    };
    let list =
        group("list", Repetition::REPEATED, element.with_repetition(Repetition::REQUIRED).build()?);
    let outer = group(column.name(), Repetition::REQUIRED, list.build()?);
    outer.with_logical_type(Some(LogicalType::List)).build().map(Arc::new)
}

/// No list is empty: a vector has a dimension, and an empty set is refused.
fn write_lists<T: DataType>(
    writer: &mut SerializedColumnWriter,
    lists: Vec<Vec<T::T>>,
) -> Result<usize> {
    let repeated =
        Vec::from_iter(lists.iter().flat_map(|list| (0..list.len()).map(|at| i16::from(at > 0))));
    writer.typed::<T>().write_batch(
        &lists.concat(),
        Some(&vec![1; repeated.len()]),
        Some(&repeated),
    )
}

fn write_column(
    writer: &mut SerializedColumnWriter,
    column: &Column,
    items: &[Item],
) -> Result<usize> {
    match column {
        Column::Content(KindName::Vector) => write_lists::<FloatType>(
            writer,
            items.iter().filter_map(|it| it.vector.clone()).collect(),
        ),
        Column::Content(KindName::Set) => {
            let bytes = |set: &Vec<String>| set.iter().map(|it| it.as_str().into()).collect();
            write_lists::<ByteArrayType>(
                writer,
                items.iter().filter_map(|it| it.set.as_ref().map(bytes)).collect(),
            )
        }
        _ => {
            let texts = items.iter().map(|item| column.text(item));
            let defined = Vec::from_iter(texts.clone().map(|text| i16::from(text.is_some())));
            let values = Vec::from_iter(texts.flatten().map(ByteArray::from));
            writer.typed::<ByteArrayType>().write_batch(&values, Some(&defined), None)
        }
    }
}

pub fn write(source: &Source, columns: &[Column], out: Output) -> Outcome {
    let fields = columns.iter().map(field).collect::<Result<_>>()?;
    let schema = Type::group_type_builder("item").with_fields(fields).build()?;
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_dictionary_enabled(false);
    let mut file = SerializedFileWriter::new(out, schema.into(), properties.build().into())?;
    source.pages(|items| {
        let (items, mut group) = (parsed(items)?, file.next_row_group()?);
        for column in columns {
            let mut writer = group.next_column()?.expect("the schema has these columns");
            write_column(&mut writer, column, &items)?;
            writer.close()?;
        }
        group.close()?;
        Ok(())
    })?;
    file.close()?;
    Ok(())
}
