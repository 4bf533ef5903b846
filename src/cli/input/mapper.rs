//! Makes an item, as a line of JSON, of each row or object.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use serde_json::value::RawValue;

use super::columns::{ContentAt, Layout, Wanted};
use super::{Cell, Header, Input, OtherColumns};
use crate::api::{self, BadJson, Entries};
use crate::cli::Failure;
use crate::cli::format::Format;
use crate::cli::lines::{Line, Place};

pub struct Mapper<'a> {
    wanted: Wanted<'a>,
    input: &'a Input,
    other_columns: OtherColumns,
    /// A table's, or that of the last object.
    layout: Option<Layout>,
    /// Whether the first row had an id.
    has_ids: Option<bool>,
    rows: usize,
    /// The other columns in which a value has been seen.
    filled: BTreeSet<String>,
    /// Those of them that have held anything but a number written as text.
    not_numeric: BTreeSet<usize>,
}

type Outcome<T = ()> = Result<T, String>;

fn quoted(text: &str) -> String {
    serde_json::to_string(text).expect("text is JSON")
}

impl Cell {
    fn into_json(self) -> Option<String> {
        match self {
            Self::Empty => None,
            Self::Text(text) => Some(quoted(&text)),
            Self::Json(json) => Some(json),
            Self::Vector(values) => Some(serde_json::json!(values).to_string()),
        }
    }

    fn number(&self) -> Option<f64> {
        let (Self::Text(text) | Self::Json(text)) = self else { return None };
        plainly(text).parse().ok().filter(|number: &f64| number.is_finite())
    }
}

/// A number as JSON writes it. A comma is taken for a decimal one unless it could mark thousands.
fn plainly(number: &str) -> String {
    let number = number.strip_prefix('+').unwrap_or(number).replace('\u{2212}', "-");
    let Some((whole, fraction)) = number.split_once(',') else { return number };
    let whole = whole.trim_start_matches('-');
    let could_be_thousands = fraction.len() == 3 && whole.len() <= 3 && whole != "0";
    if could_be_thousands { number } else { number.replacen(',', ".", 1) }
}

impl<'a> Mapper<'a> {
    pub fn new(
        wanted: Wanted<'a>,
        input: &'a Input,
        other_columns: OtherColumns,
        header: Option<Header>,
    ) -> Result<Self, Failure> {
        let layout = header.map(|header| wanted.layout(header, false)).transpose()?;
        Ok(Self {
            wanted,
            input,
            other_columns,
            layout,
            has_ids: None,
            rows: 0,
            filled: BTreeSet::new(),
            not_numeric: BTreeSet::new(),
        })
    }

    pub fn numbers_rows(&self) -> bool {
        self.has_ids == Some(false)
    }

    pub fn notes(&self) -> Vec<String> {
        let names = Vec::from_iter(self.filled.iter().map(|name| name.escape_debug().to_string()))
            .join(", ");
        let others = (!names.is_empty()).then(|| match self.other_columns {
            OtherColumns::Payload => format!("columns taken as the payload: {names}"),
            OtherColumns::LeftOut(why) => {
                format!("columns that stay on this machine: {names}. {why}")
            }
            OtherColumns::Options | OtherColumns::Label => {
                format!("columns that stay on this machine: {names}")
            }
        });
        let ids = self
            .numbers_rows()
            .then(|| "the file has no id column, so ids are row numbers from 0".into());
        ids.into_iter().chain(others).chain(self.numbers_as_text()).collect()
    }

    /// A filter on numbers would silently match none of them.
    fn numbers_as_text(&self) -> Option<String> {
        let layout =
            self.layout.as_ref().filter(|_| self.other_columns == OtherColumns::Payload)?;
        let numeric = layout
            .others
            .iter()
            .filter(|it| !self.not_numeric.contains(&it.0) && Some(it.0) != layout.index());
        let names = numeric.map(|it| layout.name(it.0)).filter(|name| self.filled.contains(name));
        let names = Vec::from_iter(names.map(|name| name.escape_debug().to_string())).join(",");
        (!names.is_empty()).then(|| format!("these are stored as strings; to filter on them as numbers, pass --number-columns {names}"))
    }

    pub fn of_object(&mut self, line: Line, vector: Option<Cell>) -> Result<Line, Failure> {
        let Input { id_column, id_prefix, content_column, .. } = self.input;
        let is_remapped = id_column.is_some()
            || id_prefix.is_some()
            || content_column.is_some()
            || vector.is_some();
        let Entries(entries) =
            api::parse::<Entries<&RawValue>>(line.text.as_bytes()).map_err(|error| {
                line.blame(match (line.text.trim_start().as_bytes().first(), error) {
                    (Some(b'['), _) => {
                        "is an array, and not a JSON object; `jq -c '.[]'` writes one on each line"
                            .into()
                    }
                    (Some(b'{'), BadJson::Syntax(how)) => {
                        format!("is not a whole JSON object on one line: {how}")
                    }
                    (Some(b'{'), error) => error.to_string(),
                    _ => "is not a JSON object; for a table, pass --format csv".into(),
                })
            })?;
        let is_query = self.other_columns == OtherColumns::Options;
        let names = entries.iter().map(|(name, _)| &*name.0);
        if !self
            .layout
            .as_ref()
            .is_some_and(|it| it.names.iter().map(String::as_str).eq(names.clone()))
        {
            let header = Header { place: line.place, names: names.map(String::from).collect() };
            match self.wanted.layout(header, true) {
                Ok(layout) => self.layout = Some(layout),
                // It may be a query by id.
                Err(_) if is_query && !is_remapped => return Ok(line),
                Err(error) => return Err(error),
            }
        }
        let cell = |(_, value): &(_, &RawValue)| match value.get() {
            "null" => Cell::Empty,
            json => Cell::Json(json.into()),
        };
        self.of_cells(line.place, entries.iter().map(cell).collect(), vector)
    }

    /// There is a cell for each column.
    pub fn of_cells(
        &mut self,
        place: Place,
        mut cells: Vec<Cell>,
        vector: Option<Cell>,
    ) -> Result<Line, Failure> {
        let layout = self.layout.take().expect("a header came first");
        let text = self.item(&layout, &mut cells, vector).map_err(|cause| place.blame(cause));
        self.layout = Some(layout);
        self.rows += 1;
        Ok(Line { place, text: text? })
    }

    fn item(
        &mut self,
        layout: &Layout,
        cells: &mut [Cell],
        vector: Option<Cell>,
    ) -> Outcome<String> {
        let has_options =
            self.other_columns == OtherColumns::Options && self.input.format() == Format::Jsonl;
        if !has_options && *self.has_ids.get_or_insert(layout.id.is_some()) != layout.id.is_some() {
            return Err("some lines have an id, and some have none".into());
        }
        if let (0, None, None, Some(at)) =
            (self.rows, layout.id, &self.input.id_prefix, layout.index())
            && matches!(&cells[at], Cell::Text(label) if label.parse::<u64>().is_err())
            && !matches!(self.other_columns, OtherColumns::Options | OtherColumns::Label)
        {
            return Err(format!(
                "the table's index may hold the ids; pass --id-column {}, or --id-prefix '' to number the rows",
                layout.name(at)
            ));
        }
        let id = match layout.id.map(|at| &cells[at]) {
            None => self.rows.to_string(),
            Some(Cell::Text(id)) => id.clone(),
            Some(Cell::Json(json)) => serde_json::from_str::<api::Token>(json)
                .or(Err("id: must be a string or an integer"))?
                .0
                .into(),
            Some(Cell::Empty | Cell::Vector(_)) => return Err("the id is empty".into()),
        };
        let prefix = self.input.id_prefix.as_deref().unwrap_or_default();
        let (field, content) = content(layout, cells, vector)?;
        let mut text = String::with_capacity(content.len() + 64);
        let _ = write!(text, r#"{{"{field}":{content}"#);
        if layout.id.is_some() || !has_options {
            let _ = write!(text, r#","id":{}"#, quoted(&[prefix, &id].concat()));
        }
        if has_options {
            // A misspelt one must be refused, and not left out.
            for &(at, _) in &layout.others {
                let Some(value) = take(&mut cells[at]).into_json() else { continue };
                let _ = write!(text, ",{}:{value}", quoted(&layout.names[at]));
            }
        } else if self.other_columns == OtherColumns::Label {
            let label =
                layout.others.iter().find(|it| layout.names[it.0].eq_ignore_ascii_case("label"));
            if let Some(value) = label.and_then(|it| take(&mut cells[it.0]).into_json()) {
                let _ = write!(text, r#","label":{value}"#);
            }
        } else if let Some(payload) = self.payload(layout, cells)? {
            let _ = write!(text, r#","payload":{}"#, payload.replace(['\n', '\r'], " "));
        }
        Ok(text + "}")
    }

    fn payload(&mut self, layout: &Layout, cells: &mut [Cell]) -> Outcome<Option<String>> {
        let (is_kept, mut entries) = (self.other_columns == OtherColumns::Payload, Vec::new());
        let is_object = |text: &str| api::parse::<Entries<&RawValue>>(text.as_bytes()).is_ok();
        let (whole, stray) = match layout.payload.map(|at| take(&mut cells[at])) {
            Some(Cell::Json(json)) if json.starts_with('{') => (Some(json), None),
            Some(Cell::Text(text)) if is_kept && is_object(&text) => (Some(text), None),
            other => (None, layout.payload.zip(other)),
        };
        let others =
            layout.others.iter().map(|&(at, is_number)| (at, take(&mut cells[at]), is_number));
        for (at, cell, is_number) in others.chain(stray.map(|(at, cell)| (at, cell, false))) {
            let name = layout.name(at);
            let is_plain_number = |text: &str| text.parse::<serde_json::Number>().is_ok();
            match &cell {
                _ if self.not_numeric.contains(&at) => {}
                Cell::Text(text) if !is_number && is_plain_number(text) => {}
                Cell::Empty => {}
                _ => _ = self.not_numeric.insert(at),
            }
            let value = match cell {
                Cell::Text(text) if is_number && is_kept => {
                    let number = plainly(&text).parse::<serde_json::Number>();
                    number
                        .or(Err(format!("{name}: must be a number, written as -1234.5 is")))?
                        .to_string()
                }
                cell => match cell.into_json() {
                    Some(json) => json,
                    None => continue,
                },
            };
            entries.extend(is_kept.then(|| format!("{}:{value}", quoted(&name))));
            self.filled.insert(name);
        }
        let Some(whole) = whole else {
            return Ok((!entries.is_empty()).then(|| format!("{{{}}}", entries.join(","))));
        };
        if entries.is_empty() {
            return Ok(Some(whole));
        }
        let own: BTreeMap<String, &RawValue> =
            api::parse(whole.as_bytes()).map_err(|it| it.to_string())?;
        if let Some((at, _)) =
            layout.others.iter().find(|(at, _)| own.contains_key(&layout.names[*at]))
        {
            return Err(format!(
                "{} is both a column and a field of the payload",
                layout.name(*at)
            ));
        }
        entries.extend(own.iter().map(|(name, value)| format!("{}:{value}", quoted(name))));
        Ok(Some(format!("{{{}}}", entries.join(","))))
    }
}

fn take(cell: &mut Cell) -> Cell {
    std::mem::replace(cell, Cell::Empty)
}

/// The item's field for its content, and that as JSON.
fn content(
    layout: &Layout,
    cells: &mut [Cell],
    vector: Option<Cell>,
) -> Outcome<(&'static str, String)> {
    let (field, cell) = match &layout.content {
        &ContentAt::Column(field, at) => (field, take(&mut cells[at])),
        ContentAt::OtherFile => ("vector", vector.ok_or("has no vector in the other file")?),
        ContentAt::Coordinates(all) => {
            let bad = |at| format!("{}: must be a number, written as -1234.5 is", layout.name(at));
            let values =
                all.iter().map(|&at| cells[at].number().map(|it| it as f32).ok_or_else(|| bad(at)));
            ("vector", Cell::Vector(values.collect::<Outcome<_>>()?))
        }
        ContentAt::Fields(fields) => {
            let entry = |(name, at): &(String, usize)| {
                Some(format!("{}:{}", quoted(name), take(&mut cells[*at]).into_json()?))
            };
            return Ok((
                "fields",
                format!("{{{}}}", Vec::from_iter(fields.iter().filter_map(entry)).join(",")),
            ));
        }
    };
    let encoded = |values: &[f32]| {
        ("vector_b64", format!("\"{}\"", api::encode_bytes(bytemuck::cast_slice(values))))
    };
    Ok(match (field, cell) {
        ("vector", Cell::Vector(values)) => encoded(&values),
        // Parsing numbers is most of a server's work on them. A bad one it will name better.
        ("vector", Cell::Json(json)) => {
            sonic_rs::from_str::<Vec<f32>>(&json).map_or((field, json), |it| encoded(&it))
        }
        ("vector", Cell::Text(text)) => encoded(&coordinates(&text)?),
        ("set" | "fields", Cell::Text(text)) => match serde_json::from_str::<&RawValue>(&text) {
            Ok(_) if text.starts_with(['[', '{']) => (field, text),
            _ => {
                return Err(format!("{field}: must be a JSON array, such as [\"milk\", \"eggs\"]"));
            }
        },
        (_, cell) => (field, cell.into_json().ok_or_else(|| format!("{field}: is empty"))?),
    })
}

/// As JSON or NumPy prints them, or bare.
fn coordinates(text: &str) -> Outcome<Vec<f32>> {
    let inner = text.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(text);
    // With both in use as separators, a comma may be a decimal one, so only one of them may be.
    let values: Result<Vec<f32>, _> = match inner.contains(',') {
        true => inner.split(',').map(|it| it.trim().parse()).collect(),
        false => inner.split_whitespace().map(str::parse).collect(),
    };
    values.or(Err("vector: must be numbers with decimal points, such as [0.5, -1]".into()))
}
