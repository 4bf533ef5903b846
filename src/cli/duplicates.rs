use serde_json::json;

use super::places::Remote;
use super::{Outcome, jobs};
use crate::api::KeepRule;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    remote: Remote,
    /// The least similarity of a duplicate; for l2, the greatest distance
    #[arg(long, value_name = "T", allow_negative_numbers = true)]
    threshold: f64,
    /// Which of some duplicates to keep
    #[arg(long, default_value = "first")]
    keep: KeepRule,
    /// The payload's field that field-max and field-min go by
    #[arg(long, value_name = "NAME")]
    keep_field: Option<String>,
    /// Keep one item of each chain of matches, however unlike its ends are
    #[arg(long)]
    connected: bool,
    /// Delete them too
    #[arg(long)]
    apply: bool,
}

pub fn run(
    Arguments { remote, threshold, keep, keep_field, connected, apply }: &Arguments,
) -> Outcome {
    let grouping = if *connected { "connected" } else { "kept" };
    let request = json!({
        "threshold": threshold, "keep": keep, "keep_field": keep_field, "grouping": grouping, "apply": apply,
    });
    let result = jobs::run(remote, "dedup", request)?;
    let fate = if *apply { "deleted" } else { "not deleted without --apply" };
    eprintln!("{} duplicates among {} items, {fate}", result["duplicates"], result["items"]);
    Ok(())
}
