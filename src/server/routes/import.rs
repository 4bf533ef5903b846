use std::io::{BufRead, BufReader, Read};

use axum::extract::RawQuery;
use utoipa::IntoParams;

use super::CollectionPath;
use crate::api::{self, NewItem, UpsertReply};
use crate::engine::{Collection, Written};
use crate::memory;
use crate::model::{IfExists, Invalid, limits};
use crate::server::body::{self, Upload};
use crate::server::extract::Named;
use crate::server::problem::Problem;
use crate::server::reply::{Reply, json};
use crate::server::work::uploading;

const BATCH_BYTES: usize = 4 << 20;

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
#[expect(dead_code, reason = "it only describes the query")]
struct ImportOptions {
    /// Default `replace`.
    #[param(inline, nullable = false)]
    if_exists: Option<IfExists>,
}

/// Import a stream of items
///
/// One item on each line, in a body of any size. They are stored in batches as they arrive, so an
/// error names its line, and says up to which line items are stored.
#[utoipa::path(post, path = "/v1/collections/{collection}/import", tag = "items",
    operation_id = "import_items", params(CollectionPath, ImportOptions),
    request_body(content = inline(super::Bytes), content_type = "application/octet-stream"),
    responses((status = 200, description = "All are stored.", body = UpsertReply)))]
pub async fn import(Named(collection): Named, RawQuery(query): RawQuery, upload: Upload) -> Reply {
    let if_exists = match query.as_deref().unwrap_or_default() {
        "" | "if_exists=replace" => IfExists::Replace,
        "if_exists=skip" => IfExists::Skip,
        "if_exists=fail" => IfExists::Fail,
        _ => {
            return Err(Invalid::new(
                "if_exists",
                "is the only parameter, and is replace, skip or fail",
            )
            .into());
        }
    };
    uploading(move || {
        let mut importer =
            Importer { collection: &collection, if_exists, written: Written::default(), lines: 0 };
        let mut reader = BufReader::with_capacity(1 << 16, upload);
        loop {
            let stored = importer.lines;
            let more = importer.take_batch(&mut reader).map_err(|problem| {
                problem.reworded(|detail| {
                    format!("{detail}. The first {stored} lines are stored, and no others")
                })
            });
            if !more? {
                return json(&UpsertReply::from(importer.written));
            }
        }
    })
    .await
}

struct Importer<'a> {
    collection: &'a Collection,
    if_exists: IfExists,
    written: Written,
    lines: usize,
}

impl Importer<'_> {
    /// Returns whether there were any lines left.
    fn take_batch(&mut self, reader: &mut impl BufRead) -> Result<bool, Problem> {
        let (mut text, mut lines) = (Vec::new(), Vec::new());
        while text.len() < BATCH_BYTES && lines.len() < self.collection.items_a_write() {
            let start = text.len();
            self.lines += 1;
            if !read_line(reader, &mut text).map_err(|problem| problem.at_line(self.lines))? {
                break;
            }
            lines.push((self.lines, start..text.len()));
        }
        let _room = body::room_to_parse(&text)?;
        let (mut records, mut numbers) = (Vec::new(), Vec::new());
        for (number, span) in &lines {
            let line = &text[span.clone()];
            let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
            let record = || Ok::<_, Problem>(api::parse::<NewItem>(line)?.into_record()?);
            if !line.is_empty() {
                records.push(record().map_err(|problem| problem.at_line(*number))?);
                numbers.push(*number);
            }
        }
        let written =
            self.collection.upsert(records, self.if_exists).map_err(
                |error| match Problem::from(error).out_of_batch() {
                    (Some(at), problem) => problem.at_line(numbers[at]),
                    (None, problem) => problem,
                },
            )?;
        self.written.inserted += written.inserted;
        self.written.replaced += written.replaced;
        self.written.skipped += written.skipped;
        Ok(!lines.is_empty())
    }
}

/// Appends a line, and returns whether there was one.
fn read_line(reader: &mut impl BufRead, text: &mut Vec<u8>) -> Result<bool, Problem> {
    let start = text.len();
    loop {
        let count =
            reader.by_ref().take(1 << 20).read_until(b'\n', text).map_err(|_| body::cut_short())?;
        if text.len() - start > limits::BODY_BYTES {
            let detail = format!(
                "is longer than {} MiB; curl's -d drops line ends, so use -T FILE -X POST",
                limits::BODY_BYTES >> 20
            );
            return Err(Invalid::new("", detail).into());
        }
        if count == 0 || text.ends_with(b"\n") {
            return Ok(text.len() > start);
        }
        memory::check(text.len())?;
    }
}
