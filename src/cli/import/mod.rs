mod resume;

use std::sync::mpsc;

use indicatif::ProgressBar;

use self::resume::Bookmark;
use super::display::progress_bar;
use super::input::{Input, OtherColumns, Purpose, ROW_NUMBERS_COULD_REPLACE};
use super::lines::{self, Line};
use super::places::Remote;
use super::secret::settings_in;
use super::settings::SettingsFlags;
use super::{Failure, Outcome, collections, inference};
use crate::api::{self, NewItem};
use crate::client::{Client, ClientError};
use crate::crypto::Key;
use crate::model::Settings;
use crate::privacy::{Guard, is_record_sketch};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    remote: Remote,
    #[command(flatten)]
    input: Input,
    /// What to do with an id that is stored [default: replace]
    #[arg(long, value_parser = ["replace", "skip", "fail"])]
    if_exists: Option<String>,
    /// Start from the top, even if an import of this file was cut short
    #[arg(long)]
    restart: bool,
    /// With any of these, the collection is created if it does not exist
    #[command(flatten)]
    settings: SettingsFlags,
}

fn other_columns(settings: &Settings) -> OtherColumns {
    if settings.is_sketched_by_client() {
        OtherColumns::LeftOut("The server is to see only sketches")
    } else if settings.noise().is_some_and(|noise| !noise.allow_payload) {
        OtherColumns::LeftOut("This collection takes no payloads")
    } else {
        OtherColumns::Payload
    }
}

pub fn run(arguments: &Arguments) -> Outcome {
    let ((client, path), input) = (arguments.remote.connect()?, &arguments.input);
    let described = match arguments.settings.draft()? {
        Some(draft) => {
            let spec = inference::completed(draft, input)?;
            let described = client.put(&path, serde_json::json!(spec))?;
            eprint!("{}", collections::overview(std::slice::from_ref(&described)));
            described
        }
        None => client.get(&path).map_err(|error| match error {
            ClientError::Refused { status: 404, .. } => {
                "there is no such collection; to create it, add --mode encrypted or another".into()
            }
            error => Failure::from(error),
        })?,
    };
    let settings = settings_in(described.clone())?;
    let purpose = Purpose { settings: settings.spec(), other_columns: other_columns(&settings) };
    let mut bookmark = Bookmark::find(&described["instance"], input, || {
        input.open(purpose, &ProgressBar::hidden())
    })?;

    let bar = progress_bar("importing", 0);
    let mut items = input.open(purpose, &bar)?;
    // `sketch` writes row numbers as ids, which only the first of them gives away.
    let is_row_zero = |line: &Line| {
        let record =
            api::parse::<NewItem>(line.text.as_bytes()).ok().and_then(|it| it.into_record().ok());
        record.is_some_and(|it| it.id.as_str() == "0" && it.content.field() == "sketch")
    };
    let numbers_rows = items.numbers_rows()
        || (arguments.if_exists.is_none() && items.first().is_some_and(is_row_zero));
    if numbers_rows
        && input.id_prefix.is_none()
        && described["count"] != 0
        && !bookmark.is_of_this_file
    {
        let sketches = "these sketches' ids start at 0, as row numbers do, and could replace items that the \
                        collection has; pass an --id-prefix for this file, or --if-exists replace";
        return Err(if items.numbers_rows() { ROW_NUMBERS_COULD_REPLACE } else { sketches }.into());
    }
    if let stored @ 1.. = bookmark.pass_over_stored(&mut items, arguments.restart)? {
        bar.suspend(|| eprintln!("resuming after {stored} records; --restart starts from the top"));
    }
    let mut sender = Sender {
        client,
        path,
        if_exists: arguments.if_exists.as_deref().unwrap_or("replace"),
        settings: &settings,
        bookmark,
        counts: [0; 3],
    };
    let most = Guard::new(&settings, &Key::generate())?.items_a_write();
    let outcome = sender.send_all(lines::batches(items.by_ref(), most));
    bar.finish_and_clear();
    items.print_notes();
    let [inserted, replaced, skipped] = sender.counts;
    eprintln!("{inserted} inserted, {replaced} replaced, {skipped} skipped");
    outcome.map(|()| sender.bookmark.finish(numbers_rows))
}

struct Sender<'a> {
    client: Client,
    path: String,
    if_exists: &'a str,
    settings: &'a Settings,
    bookmark: Bookmark,
    counts: [u64; 3],
}

impl Sender<'_> {
    /// One request is in flight at a time, so items apply in order, while the next is read.
    fn send_all(&mut self, batches: impl Iterator<Item = Result<Vec<Line>, Failure>>) -> Outcome {
        let (ready, waiting) = mpsc::sync_channel::<Result<Vec<Line>, Failure>>(1);
        std::thread::scope(|scope| {
            let sending =
                scope.spawn(|| waiting.into_iter().try_for_each(|batch| self.send(&batch?)));
            for batch in batches {
                let is_last = batch.is_err();
                if ready.send(batch).is_err() || is_last {
                    break;
                }
            }
            drop(ready);
            sending.join().expect("sending does not panic")
        })
    }

    fn send(&mut self, batch: &[Line]) -> Outcome {
        // The server would refuse a raw record too, but only once it had seen it.
        for line in batch.iter().filter(|_| self.settings.is_sketched_by_client()) {
            let item = api::parse::<NewItem>(line.text.as_bytes()).map_err(|it| line.blame(it))?;
            if !is_record_sketch(&item.into_record().map_err(|it| line.blame(it))?.content) {
                return Err(line.blame("not sent: this collection takes only what `nearveil sketch` makes, without --queries"));
            }
        }
        // A batch that got no answer may be stored, and must then neither fail nor be noised again.
        let may_conflict = self.if_exists == "fail" || self.settings.noise().is_some();
        let if_exists =
            if self.bookmark.is_in_doubt() && may_conflict { "skip" } else { self.if_exists };
        let mut body =
            String::with_capacity(batch.iter().map(|line| line.text.len() + 1).sum::<usize>() + 64);
        body.extend([r#"{"if_exists":""#, if_exists, r#"","items":["#]);
        body.extend(batch.iter().flat_map(|line| [",", &line.text]).skip(1).chain(["]}"]));
        let path = format!("{}/items", self.path);
        let reply = self.bookmark.around(batch, || self.client.post_text(&path, body));
        let reply = reply.map_err(|error| lines::blame(batch, &error))?;
        for (count, name) in self.counts.iter_mut().zip(["inserted", "replaced", "skipped"]) {
            *count += reply[name].as_u64().unwrap_or(0);
        }
        Ok(())
    }
}
