//! What commands show a person: tables and progress bars.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::Value;

/// The first row is the heading.
pub type Table = Vec<Vec<String>>;

pub fn table(heading: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Table {
    [heading.iter().map(|&it| it.into()).collect()].into_iter().chain(rows).collect()
}

/// A value as a cell. Control characters are spelt out, or an id could command the terminal.
pub fn cell(value: &Value) -> String {
    let text = match value {
        Value::Null => "-".into(),
        Value::String(text) => text.clone(),
        value => value.to_string(),
    };
    let spelt =
        |it: char| if it.is_control() { it.escape_default().collect() } else { String::from(it) };
    text.chars().map(spelt).collect()
}

pub fn aligned(table: &Table) -> String {
    let width = |column: usize| table.iter().map(|row| row[column].chars().count()).max();
    let widths = Vec::from_iter((0..table[0].len()).filter_map(width));
    let line = |row: &Vec<String>| {
        let padded = |(cell, width): (&String, &usize)| {
            cell.clone() + &" ".repeat(2 + width - cell.chars().count())
        };
        format!("{}\n", row.iter().zip(&widths).map(padded).collect::<String>().trim_end())
    };
    table.iter().map(line).collect()
}

/// A bar on standard error, if that is a terminal. It is cleared when dropped.
pub fn progress_bar(stage: &'static str, steps: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}%, {eta} left");
    let bar = ProgressBar::new(steps).with_style(style.expect("the template is valid"));
    bar.with_message(stage).with_finish(ProgressFinish::AndClear)
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
