mod parquet;
mod sinks;

use std::collections::BTreeMap;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use tempfile::NamedTempFile;

use super::display::progress_bar;
use super::format::{Compression, Format};
use super::places::Remote;
use super::secret::settings_in;
use super::{Failure, Outcome};
use crate::client::Client;
use crate::model::{Kind, KindName, Settings};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    remote: Remote,
    /// The file to write, compressed if it ends in .gz or .zst [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// [default: by the file's ending, and otherwise jsonl]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
}

#[derive(Deserialize)]
struct Page<'a> {
    #[serde(borrow)]
    items: Vec<&'a RawValue>,
    next_cursor: Option<String>,
}

#[derive(Deserialize)]
struct Item<'a> {
    id: String,
    vector: Option<Vec<f32>>,
    set: Option<Vec<String>>,
    text: Option<String>,
    #[serde(default)]
    fields: BTreeMap<String, String>,
    #[serde(borrow)]
    payload: Option<&'a RawValue>,
}

fn parsed<'a>(items: &[&'a RawValue]) -> serde_json::Result<Vec<Item<'a>>> {
    items.iter().map(|item| serde_json::from_str(item.get())).collect()
}

/// A column of an exported table.
enum Column {
    Id,
    Content(KindName),
    Field(String),
    /// The whole payload as JSON, since its fields are not known ahead.
    Payload,
}

impl Column {
    fn all(settings: &Settings) -> Result<Vec<Self>, &'static str> {
        let content = match (settings.keeps_content(), &settings.spec().fields) {
            (false, _) => Vec::new(),
            (true, None) => vec![Self::Content(settings.spec().kind)],
            (true, Some(names))
                if names.iter().any(|it| ["id", "payload"].contains(&&*it.to_lowercase())) =>
            {
                return Err(
                    "a field is named id or payload, as a column must be; export JSON lines",
                );
            }
            (true, Some(names)) => names.iter().cloned().map(Self::Field).collect(),
        };
        Ok([Self::Id].into_iter().chain(content).chain([Self::Payload]).collect())
    }

    fn name(&self) -> &str {
        match self {
            Self::Id => "id",
            Self::Content(kind) => kind.name(),
            Self::Field(name) => name,
            Self::Payload => "payload",
        }
    }

    /// `None` for a vector or a set, and where the item has no value.
    fn text<'a>(&self, item: &'a Item) -> Option<&'a str> {
        match self {
            Self::Id => Some(&item.id),
            Self::Content(_) => item.text.as_deref(),
            Self::Field(name) => item.fields.get(name).map(String::as_str),
            Self::Payload => item.payload.map(RawValue::get),
        }
    }
}

type Output<'a> = &'a mut (dyn Write + Send);

/// A collection's items, a page at a time.
struct Source {
    client: Client,
    path: String,
    count: u64,
}

impl Source {
    fn pages(&self, mut take: impl FnMut(&[&RawValue]) -> Outcome) -> Outcome {
        let (bar, mut cursor) = (progress_bar("exporting", self.count), None);
        loop {
            let request = json!({"limit": 5000, "cursor": cursor});
            let body = self.client.post_for_bytes(&format!("{}/scroll", self.path), request)?;
            let page: Page = serde_json::from_slice(&body)?;
            take(&page.items)?;
            bar.inc(page.items.len() as u64);
            cursor = page.next_cursor;
            if cursor.is_none() {
                return Ok(());
            }
        }
    }
}

pub fn run(Arguments { remote, output, format }: &Arguments) -> Outcome {
    let (client, path) = remote.connect()?;
    let described = client.get(&path)?;
    let source = Source { client, path, count: described["count"].as_u64().unwrap_or(0) };
    let (settings, output) = (settings_in(described)?, output.as_deref());
    let is_array = format.or(output.map(Format::of)) == Some(Format::Npy);
    if !settings.keeps_content() && !is_array {
        eprintln!(
            "this collection keeps only sketches, so only ids and payloads are written; a snapshot copies it all"
        );
    }
    let format = format.or(output.map(Format::of)).unwrap_or(Format::Jsonl);
    let written = write_to(output, |out| match (format, settings.kind()) {
        (Format::Jsonl, _) => sinks::json_lines(&source, out),
        (Format::Csv, _) => sinks::delimited(&source, &Column::all(&settings)?, b',', out),
        (Format::Tsv, _) => sinks::delimited(&source, &Column::all(&settings)?, b'\t', out),
        (Format::Parquet, _) => parquet::write(&source, &Column::all(&settings)?, out),
        (Format::Npy, &Kind::Vector { dim, .. }) if settings.keeps_content() => {
            let beside =
                output.ok_or("a .npy file needs --output, since its ids go in a second")?;
            let beside = PathBuf::from(format!("{}.jsonl", beside.display()));
            write_to(Some(&beside), |rows| sinks::npy(&source, dim, out, rows))?;
            eprintln!("the ids and payloads are in {}", beside.display());
            Ok(())
        }
        (Format::Npy, _) => Err("a .npy file holds vectors, and this collection keeps none".into()),
    });
    // A reader such as `head` has all that it wants.
    let is_unwanted = |error: &Failure| {
        error
            .downcast_ref::<std::io::Error>()
            .is_some_and(|it| it.kind() == std::io::ErrorKind::BrokenPipe)
    };
    written.or_else(|error| if is_unwanted(&error) { Ok(()) } else { Err(error) })
}

/// A file appears only once it is whole, and only its owner can read it.
fn write_to(path: Option<&Path>, write: impl FnOnce(Output) -> Outcome) -> Outcome {
    let buffered = |out: Output| -> Outcome {
        let mut out = BufWriter::with_capacity(1 << 18, out);
        write(&mut out)?;
        Ok(out.flush()?)
    };
    let Some(path) = path else { return buffered(&mut std::io::stdout()) };
    if path.exists() && !path.is_file() {
        return Err(
            format!("{} is not a plain file; use standard output instead", path.display()).into()
        );
    }
    let unwritable = |error| format!("cannot write {}: {error}", path.display());
    let mut file =
        NamedTempFile::new_in(std::path::absolute(path)?.with_file_name("")).map_err(unwritable)?;
    match Compression::of(path) {
        None => buffered(&mut file)?,
        Some(Compression::Gz) => {
            let mut encoder = flate2::write::GzEncoder::new(&mut file, flate2::Compression::fast());
            buffered(&mut encoder)?;
            encoder.finish()?;
        }
        Some(Compression::Zst) => {
            let mut encoder = zstd::Encoder::new(&mut file, 0)?;
            buffered(&mut encoder)?;
            encoder.finish()?;
        }
    }
    file.as_file().sync_all().map_err(unwritable)?;
    file.persist(path).map_err(|error| unwritable(error.error))?;
    Ok(())
}
