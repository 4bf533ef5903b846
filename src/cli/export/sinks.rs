//! Writes items as JSON lines, CSV, TSV and `.npy`.

use npyz::WriterBuilder;
use serde_json::json;

use super::{Column, Item, Output, Source, parsed};
use crate::cli::Outcome;
use crate::cli::input::is_formula;

/// A payload comes back as it was written, and that may be over several lines.
fn write_line(json: &str, out: Output) -> Outcome {
    if memchr::memchr2(b'\n', b'\r', json.as_bytes()).is_some() {
        return Ok(writeln!(out, "{}", json.replace(['\n', '\r'], " "))?);
    }
    Ok(writeln!(out, "{json}")?)
}

pub fn json_lines(source: &Source, out: Output) -> Outcome {
    source.pages(|items| items.iter().try_for_each(|item| write_line(item.get(), out)))
}

pub fn delimited(source: &Source, columns: &[Column], separator: u8, out: Output) -> Outcome {
    let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(out);
    let inert = |text: &str| if is_formula(text) { format!("'{text}") } else { text.into() };
    writer.write_record(columns.iter().map(|column| inert(column.name())))?;
    let cell = |column: &Column, item: &Item| match (column, &item.vector, &item.set) {
        (Column::Content(_), Some(vector), _) => serde_json::to_string(vector).expect("it is JSON"),
        (Column::Content(_), _, Some(set)) => json!(set).to_string(),
        _ => inert(column.text(item).unwrap_or_default()),
    };
    source.pages(|items| {
        let write = |item: &Item| writer.write_record(columns.iter().map(|it| cell(it, item)));
        parsed(items)?.iter().try_for_each(write).map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error.into(),
            _ => unreachable!("every row has the same columns"),
        })
    })?;
    Ok(writer.flush()?)
}

/// `rows` gets each vector's id and payload.
pub fn npy(source: &Source, dim: usize, out: Output, rows: Output) -> Outcome {
    let shape = [source.count, dim as u64];
    let mut array =
        npyz::WriteOptions::new().default_dtype().shape(&shape).writer(out).begin_nd()?;
    let mut count = 0;
    source.pages(|items| {
        for Item { id, vector, payload, .. } in parsed(items)? {
            let payload = payload.map(|it| format!(r#","payload":{it}"#)).unwrap_or_default();
            write_line(&format!(r#"{{"id":{}{payload}}}"#, json!(id)), rows)?;
            array.extend(vector.unwrap_or_default())?;
            count += 1;
        }
        Ok(())
    })?;
    if count != source.count {
        return Err(
            "a .npy file states its size first, and the collection's changed meanwhile".into()
        );
    }
    Ok(array.finish()?)
}
