use serde::Deserialize;
use serde_json::json;

use super::places::Remote;
use super::{Outcome, jobs};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    remote: Remote,
    /// The collection to link it with
    other: String,
    /// Link pairs that score at least this well [default: the first collection's]
    #[arg(long, allow_negative_numbers = true)]
    threshold: Option<f64>,
    /// Print every such pair, instead of at most one for each item
    #[arg(long)]
    all_pairs: bool,
}

#[derive(Deserialize)]
struct Summary {
    items: u64,
    other_items: u64,
    pairs: u64,
    links: u64,
    predicted_false_matches: Option<f64>,
    histogram: Vec<Bin>,
}

#[derive(Deserialize)]
struct Bin {
    from: f64,
    to: f64,
    pairs: f64,
    estimated_pairs: f64,
    sampled: bool,
}

pub fn run(Arguments { remote, other, threshold, all_pairs }: &Arguments) -> Outcome {
    let request = json!({"with": other, "threshold": threshold, "one_to_one": !all_pairs});
    print_summary(&serde_json::from_value(jobs::run(remote, "link", request)?)?);
    Ok(())
}

fn print_summary(summary: &Summary) {
    let Summary { items, other_items, pairs, links, .. } = summary;
    eprintln!("{:>18}  {:>12}  {:>16}", "score", "pairs", "these and better");
    for bin in &summary.histogram {
        let count = |pairs: f64| format!("{}{pairs:.0}", if bin.sampled { "~" } else { "" });
        let scores = format!("{:.3} to {:.3}", bin.from, bin.to);
        eprintln!("{scores:>18}  {:>12}  {:>16}", count(bin.pairs), count(bin.estimated_pairs));
    }
    eprintln!("{links} links, from {pairs} pairs among {items} and {other_items} items");
    if let Some(count) = summary.predicted_false_matches {
        eprintln!("{count:.1} of the pairs are predicted to be there by chance");
    }
}
