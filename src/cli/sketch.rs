use std::collections::HashMap;
use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use rayon::prelude::*;

use super::display::progress_bar;
use super::input::{Input, OtherColumns, Purpose, ROW_NUMBERS_COULD_REPLACE};
use super::lines::{self, Line};
use super::places::Remote;
use super::secret::Secret;
use super::{Failure, Outcome};
use crate::api::{self, NewItem};
use crate::model::{Mode, Record};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    remote: Remote,
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    secret: Secret,
    /// Sketch for querying, with no noise. Only the lossy modes tell the two apart
    #[arg(long)]
    queries: bool,
    /// Pass payloads on as they are, for the server to read
    #[arg(long)]
    with_payloads: bool,
}

pub fn run(arguments: &Arguments) -> Outcome {
    let sketcher = arguments.secret.sketcher(&arguments.remote)?;
    let (sketcher, settings) =
        sketcher.ok_or("pass --secret-file FILE; `nearveil keygen FILE` writes one")?;
    if sketcher.mode() == Mode::Noise && !arguments.queries {
        eprintln!(
            "keep this output, and import it again to retry: sketching a record twice spends its epsilon twice"
        );
    }
    // The server counts the sketches that it stores, but every one in this output is a release.
    let most_releases = settings.noise().filter(|_| !arguments.queries).map(|it| it.max_releases);
    let releases = Mutex::new(HashMap::new());
    let left_out = AtomicUsize::new(0);
    let sketch = |line: &Line| -> Result<String, Failure> {
        let Record { id, content, payload } =
            api::parse::<NewItem>(line.text.as_bytes())?.into_record()?;
        if most_releases.is_some_and(|most| {
            *releases.lock().entry(id.clone()).and_modify(|it| *it += 1).or_insert(1) > most
        }) {
            return Err(
                "id: comes more often than max_releases allows, and fresh noise would average out"
                    .into(),
            );
        }
        let bytes =
            if arguments.queries { sketcher.query(&content) } else { sketcher.record(&content) };
        let (id, sketch) = (serde_json::to_string(id.as_str())?, api::encode_bytes(&bytes?));
        left_out.fetch_add(
            usize::from(payload.is_some() && !arguments.with_payloads),
            Ordering::Relaxed,
        );
        Ok(match payload.filter(|_| arguments.with_payloads) {
            Some(payload) => format!(
                "{{\"id\":{id},\"sketch\":\"{sketch}\",\"payload\":{}}}\n",
                payload.as_json()
            ),
            None => format!("{{\"id\":{id},\"sketch\":\"{sketch}\"}}\n"),
        })
    };
    let other_columns = if arguments.with_payloads {
        OtherColumns::Payload
    } else {
        OtherColumns::LeftOut("--with-payloads passes them on, for the server to read")
    };
    let bar = progress_bar("sketching", 0);
    let mut items =
        arguments.input.open(Purpose { settings: settings.spec(), other_columns }, &bar)?;
    if items.numbers_rows()
        && arguments.input.id_prefix.is_none()
        && arguments.secret.asks_server()
        && !arguments.queries
    {
        let (client, path) = arguments.remote.connect()?;
        if client.get(&path)?["count"] != 0 {
            return Err(ROW_NUMBERS_COULD_REPLACE.into());
        }
    }
    for batch in lines::batches(items.by_ref(), 1000) {
        let sketched: Vec<_> =
            batch?.par_iter().map(|line| sketch(line).map_err(|it| line.blame(it))).collect();
        let text = sketched.into_iter().collect::<Result<String, _>>()?;
        std::io::stdout().write_all(text.as_bytes())?;
    }
    bar.finish_and_clear();
    items.print_notes();
    if let count @ 1.. = left_out.into_inner() {
        eprintln!(
            "payloads left out: {count}. --with-payloads passes them on, for the server to read"
        );
    }
    Ok(())
}
