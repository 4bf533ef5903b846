use std::io::{BufRead, BufReader, Read};
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use axum::extract::RawQuery;
use utoipa::IntoParams;

use super::CollectionPath;
use crate::api::{self, NewItem, UpsertReply};
use crate::engine::{Collection, Error, StagedUpsert, Written};
use crate::model::{IfExists, Invalid, limits};
use crate::server::body::{self, Upload};
use crate::server::extract::Named;
use crate::server::problem::Problem;
use crate::server::reply::{Reply, json};
use crate::server::work::uploading;
use crate::{memory, threads};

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
        let mut lines = Lines { reader: BufReader::with_capacity(1 << 16, upload), count: 0 };
        let mut importer =
            Importer { collection: &collection, if_exists, written: Written::default(), stored: 0 };
        importer.store_all(&mut lines).map_err(|problem| {
            let stored = importer.stored;
            problem
                .reworded(|it| format!("{it}. The first {stored} lines are stored, and no others"))
        })?;
        json(&UpsertReply::from(importer.written))
    })
    .await
}

struct Lines {
    reader: BufReader<Upload>,
    count: usize,
}

/// Some lines: their text, and each one's number and place in it.
struct Batch {
    text: Vec<u8>,
    lines: Vec<(usize, Range<usize>)>,
}

impl Lines {
    /// Empty at the end. It stops short once `is_wanted` is cleared.
    fn batch(&mut self, most: usize, is_wanted: &AtomicBool) -> Result<Batch, Problem> {
        let (mut text, mut lines) = (Vec::new(), Vec::new());
        while text.len() < BATCH_BYTES && lines.len() < most && is_wanted.load(Relaxed) {
            let start = text.len();
            self.count += 1;
            if !read_line(&mut self.reader, &mut text).map_err(|it| it.at_line(self.count))? {
                break;
            }
            lines.push((self.count, start..text.len()));
        }
        Ok(Batch { text, lines })
    }
}

/// A batch that is ready to commit, and the line of each of its items.
struct Staged<'a> {
    upsert: StagedUpsert<'a>,
    numbers: Vec<usize>,
}

struct Importer<'a> {
    collection: &'a Collection,
    if_exists: IfExists,
    written: Written,
    /// The lines that are committed.
    stored: usize,
}

impl<'a> Importer<'a> {
    /// Reads and stages each batch while the one before it commits.
    fn store_all(&mut self, lines: &mut Lines) -> Result<(), Problem> {
        let (most, is_wanted) = (self.collection.items_a_write(), AtomicBool::new(true));
        let (mut batch, mut staged) = (lines.batch(most, &is_wanted)?, None);
        while let Some(&(last_line, _)) = batch.lines.last() {
            // Staging may have failed only for the memory that the batch before it held.
            let Staged { upsert, numbers } = staged.map_or_else(|| self.stage(&batch), Ok)?;
            drop(batch);
            let read_next =
                || lines.batch(most, &is_wanted).map(|next| (self.stage(&next).ok(), next));
            let commit = || upsert.commit().inspect_err(|_| is_wanted.store(false, Relaxed));
            let (next, written) = threads::both(read_next, commit);
            let written = written.map_err(|error| at_its_line(error, &numbers))?;
            self.written.inserted += written.inserted;
            self.written.replaced += written.replaced;
            self.written.skipped += written.skipped;
            self.stored = last_line;
            (staged, batch) = next?;
        }
        Ok(())
    }

    fn stage(&self, Batch { text, lines }: &Batch) -> Result<Staged<'a>, Problem> {
        let _room = body::room_to_parse(text)?;
        let (mut records, mut numbers) = (Vec::new(), Vec::new());
        for (number, span) in lines {
            let line = &text[span.clone()];
            let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
            let record = || Ok::<_, Problem>(api::parse::<NewItem>(line)?.into_record()?);
            if !line.is_empty() {
                records.push(record().map_err(|problem| problem.at_line(*number))?);
                numbers.push(*number);
            }
        }
        let upsert = self.collection.stage_upsert(records, self.if_exists);
        Ok(Staged { upsert: upsert.map_err(|error| at_its_line(error, &numbers))?, numbers })
    }
}

fn at_its_line(error: Error, numbers: &[usize]) -> Problem {
    match Problem::from(error).out_of_batch() {
        (Some(at), problem) => problem.at_line(numbers[at]),
        (None, problem) => problem,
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
