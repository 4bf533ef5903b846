use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

use super::input::{Input, OtherColumns, Purpose};
use super::lines::Line;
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
    let left_out = AtomicUsize::new(0);
    let sketch = |line: &Line| -> Result<String, Failure> {
        let Record { id, content, payload } =
            api::parse::<NewItem>(line.text.as_bytes())?.into_record()?;
        let bytes =
            if arguments.queries { sketcher.query(&content) } else { sketcher.record(&content) };
        let (id, sketch) = (serde_json::to_string(id.as_str())?, api::encode_sketch(&bytes?));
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
    let stored_in =
        (arguments.secret.asks_server() && !arguments.queries).then_some(&arguments.remote);
    let purpose = Purpose { settings: &settings, other_columns, stored_in };
    arguments.input.in_batches(&purpose, 1000, |batch| {
        let sketched: Vec<_> =
            batch.par_iter().map(|line| sketch(line).map_err(|it| line.blame(it))).collect();
        let text = sketched.into_iter().collect::<Result<String, _>>()?;
        Ok(std::io::stdout().write_all(text.as_bytes())?)
    })?;
    if let count @ 1.. = left_out.into_inner() {
        eprintln!(
            "payloads left out: {count}. --with-payloads passes them on, for the server to read"
        );
    }
    Ok(())
}
