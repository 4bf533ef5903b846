//! Deduplicates a file. The first pass keeps only sketches and offsets, and the second copies.

mod input;
mod layout;
mod sketcher;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use indicatif::ProgressBar;
use rayon::prelude::*;

use self::input::{Input, Place};
use self::layout::Layout;
use self::sketcher::Sketcher;
use super::{Failure, Outcome};
use crate::api::KeepRule;
use crate::cli::display::progress_bar;
use crate::cli::format::{Compression, Format};
use crate::matching::{self, Corpus, Dropped, Duplicates, Grouping, Preference, Ranking, Rule};
use crate::model::{Pace, Payload};

#[derive(clap::Args)]
pub struct Arguments {
    /// JSON lines or plain lines, or - for standard input, which is held in memory
    file: PathBuf,
    /// The least similarity of a duplicate; for l2, the greatest distance
    #[arg(long, value_name = "T", allow_negative_numbers = true)]
    threshold: f64,
    /// The field to compare [default: whichever of text, set, fields and vector is there]
    #[arg(long, value_name = "NAME")]
    field: Option<String>,
    /// What the field is, if it is an array of integers
    #[arg(long, requires = "field", value_parser = ["set", "vector"])]
    kind: Option<String>,
    /// Each line is plain text [default: if the file's name ends in .txt]
    #[arg(long, conflicts_with_all = ["field", "keep_field"])]
    lines: bool,
    /// Text: the units in a shingle [default: 5]
    #[arg(long, value_name = "N")]
    shingle_size: Option<u32>,
    /// Text [default: word]
    #[arg(long, value_parser = ["word", "char"])]
    shingle_unit: Option<String>,
    /// Vectors [default: cosine]
    #[arg(long, value_parser = ["cosine", "l2", "dot"])]
    metric: Option<String>,
    /// Which of some duplicates to keep
    #[arg(long, default_value = "first")]
    keep: KeepRule,
    /// The field that field-max and field-min go by. Dots lead into objects
    #[arg(long, value_name = "NAME")]
    keep_field: Option<String>,
    /// Keep one line of each chain of matches, however unlike its ends are
    #[arg(long)]
    connected: bool,
    /// Write each dropped line's number, and that of the line kept for it, as JSON lines
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

impl Arguments {
    fn has_extension(&self, extension: &str) -> bool {
        self.file.extension().is_some_and(|it| it.eq_ignore_ascii_case(extension))
    }

    fn has_plain_lines(&self) -> bool {
        self.lines || (self.has_extension("txt") && self.field.is_none())
    }

    fn preference(&self) -> Result<Preference, &'static str> {
        let preference = self.keep.with_field(self.keep_field.clone());
        preference.or(Err("--keep-field goes with --keep field-max or --keep field-min"))
    }

    fn check(&self) -> Outcome {
        let is_table = Format::of(&self.file) != Format::Jsonl && !self.lines;
        if is_table || Compression::of(&self.file).is_some() {
            return Err("only plain JSON lines or text are read. Pipe them in, or pass --lines to compare \
                        whole rows as text, or `nearveil import` the file and run `nearveil duplicates`"
                .into());
        }
        self.preference()?;
        let real = |path: &Path| path.canonicalize().ok();
        if self.report.as_deref().and_then(real).is_some_and(|it| Some(it) == real(&self.file)) {
            return Err("--report would overwrite the file to be read".into());
        }
        Ok(())
    }
}

pub fn run(arguments: &Arguments) -> Outcome {
    arguments.check()?;
    let mut input = Input::open(&arguments.file)
        .map_err(|error| format!("cannot read {}: {error}", arguments.file.display()))?;
    let unwritable = |path: &Path, error| format!("cannot write {}: {error}", path.display());
    let report = (arguments.report.as_deref())
        .map(|path| File::create(path).map(|it| (path, it)).map_err(|it| unwritable(path, it)))
        .transpose()?;

    let (places, Duplicates { dropped, crowded }) = match layout(&mut input, arguments)? {
        Some(layout) => compare(&mut input, layout, arguments)?,
        None => Default::default(),
    };
    if let Some((path, file)) = report {
        write_report(file, &dropped, &places, arguments).map_err(|it| unwritable(path, it))?;
    }
    let lines = input.lines;
    let gaps = dropped.iter().map(|it| places[it.record as usize].bytes.clone());
    match input.copy_without(gaps, &mut BufWriter::with_capacity(1 << 18, io::stdout().lock())) {
        // The reader has all that it wants.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
        copied => copied.map_err(|error| format!("the output is incomplete: {error}"))?,
    }

    let (gone, void) = (dropped.len(), lines - places.len());
    eprintln!("lines: {lines}, kept: {}, dropped: {gone}", lines - gone);
    if void > 0 {
        eprintln!("kept with nothing to compare: {void}");
    }
    if crowded > 0 {
        eprintln!("kept with more near misses than are checked, so perhaps duplicates: {crowded}");
    }
    Ok(())
}

/// `None` if no line has content.
fn layout<'a>(input: &mut Input, arguments: &'a Arguments) -> Result<Option<Layout<'a>>, Failure> {
    input.in_batches(|lines| {
        let shown = |(place, line): &(Place, &[u8])| {
            Layout::of(line, arguments).map_err(|it| place.blame(it)).transpose()
        };
        lines.iter().find_map(shown).transpose()
    })
}

fn compare(
    input: &mut Input,
    layout: Layout,
    arguments: &Arguments,
) -> Result<(Vec<Place>, Duplicates), Failure> {
    let settings = &layout.settings(arguments)?;
    settings.check_threshold(arguments.threshold)?;
    let (sketcher, preference) = (Sketcher::new(settings, layout.field)?, arguments.preference()?);
    preference
        .check(settings)
        .or(Err("--keep largest counts elements, which vectors do not have"))?;
    let (mut corpus, mut ranking) =
        (Corpus::new(settings, &sketcher.guard), Ranking::new(preference));
    let (reading, mut places) = (Progress(progress_bar("reading  ", input.length)), Vec::new());
    input.in_batches(|lines| {
        let sketches: Vec<_> = lines.par_iter().map(|(_, line)| sketcher.sketch(line)).collect();
        reading.0.set_position(lines[0].0.bytes.start);
        for ((place, line), sketch) in lines.into_iter().zip(sketches) {
            let Some(release) = sketch.map_err(|it| place.blame(it))? else { continue };
            corpus.push(release.sketch());
            places.push(place);
            if arguments.keep_field.is_some() {
                ranking.push(Some(&Payload::from_storage(str::from_utf8(line)?)));
            }
        }
        Ok(None::<()>)
    })?;
    drop(reading);

    let mut order = Vec::from_iter(0..u32::try_from(corpus.count())?);
    let unranked = "no line has a number, a string or a boolean at --keep-field";
    ranking.sort(&corpus, &mut order).or(Err(unranked))?;
    let grouping = if arguments.connected { Grouping::Connected } else { Grouping::Kept };
    let rule = Rule { threshold: arguments.threshold, grouping };
    let duplicates =
        matching::dedup(corpus, &order, rule, &Progress(progress_bar("comparing", 1000)))?;
    Ok((places, duplicates))
}

fn write_report(
    file: File,
    dropped: &[Dropped],
    places: &[Place],
    arguments: &Arguments,
) -> io::Result<()> {
    let (mut out, number) = (BufWriter::new(file), |record: u32| places[record as usize].number);
    for &Dropped { record, kept, via, score } in dropped {
        write!(out, r#"{{"line":{},"duplicate_of":{},"#, number(record), number(kept))?;
        if arguments.connected {
            write!(out, r#""via":{},"#, number(via))?;
        }
        writeln!(out, r#""score":{score}}}"#)?;
    }
    out.flush()
}

struct Progress(ProgressBar);

impl Pace for Progress {
    fn should_stop(&self) -> bool {
        false
    }

    fn report(&self, share: f32) {
        self.0.update(|bar| bar.set_pos((share * bar.len().unwrap_or(0) as f32) as u64));
    }
}
