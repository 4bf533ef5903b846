use super::Outcome;
use super::input::{Input, OtherColumns, Purpose};
use super::lines;
use super::places::Remote;
use super::secret::ask_settings;
use crate::api::{self, NewItem};
use crate::privacy::is_record_sketch;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    remote: Remote,
    #[command(flatten)]
    input: Input,
    /// What to do with an id that is stored. `skip` makes it safe to run again in noise mode
    #[arg(long, default_value = "replace", value_parser = ["replace", "skip", "fail"])]
    if_exists: String,
}

pub fn run(Arguments { remote, input, if_exists }: &Arguments) -> Outcome {
    let (client, path) = remote.connect()?;
    let settings = ask_settings(remote)?;
    let takes_sketches = settings.is_sketched_by_client();
    let other_columns = if settings.noise().is_some_and(|noise| !noise.allow_payload) {
        OtherColumns::LeftOut("This collection takes no payloads")
    } else {
        OtherColumns::Payload
    };
    let purpose = Purpose { settings: &settings, other_columns, stored_in: Some(remote) };
    let mut counts = [("inserted", 0), ("replaced", 0), ("skipped", 0)];
    let outcome = input.in_batches(&purpose, 500, |batch| {
        for line in batch {
            let item = api::parse::<NewItem>(line.text.as_bytes()).map_err(|it| line.blame(it))?;
            // The server would refuse it too, but only once it had seen it.
            if takes_sketches
                && !is_record_sketch(&item.into_record().map_err(|it| line.blame(it))?.content)
            {
                return Err(line.blame("not sent: this collection takes only what `nearveil sketch` makes, without --queries"));
            }
        }
        let items = Vec::from_iter(batch.iter().map(|line| line.text.as_str())).join(",");
        let body = format!(r#"{{"if_exists":"{if_exists}","items":[{items}]}}"#);
        let reply =
            client.post(&format!("{path}/items"), body).map_err(|it| lines::blame(batch, it))?;
        counts.iter_mut().for_each(|(name, count)| *count += reply[*name].as_u64().unwrap_or(0));
        Ok(())
    });
    eprintln!("{}", counts.map(|(name, count)| format!("{count} {name}")).join(", "));
    outcome
}
