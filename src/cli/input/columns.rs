//! Matches a table's columns to a collection, and makes an item of each row.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::{OtherColumns, Row};
use crate::cli::Failure;
use crate::cli::lines::{Line, at_line};
use crate::model::{KindName, Settings};

/// The columns to look for.
pub struct Wanted<'a> {
    kind: KindName,
    content: Vec<&'a str>,
    id: Option<&'a str>,
    is_id_required: bool,
}

/// `Given Name`, `givenName` and `given_name` are one name.
fn folded(name: &str) -> String {
    caseless::default_case_fold_str(name).replace([' ', '\u{a0}', '\r', '\n', '_', '-', '.'], "")
}

/// The columns with exactly this name, or if there are none, with another spelling of it.
fn places(header: &Row, name: &str) -> Vec<usize> {
    let those = |is_it: &dyn Fn(&str) -> bool| {
        Vec::from_iter((0..header.cells.len()).filter(|&at| is_it(&header.cells[at])))
    };
    let (exact, name) = (those(&|cell| cell == name), folded(name));
    if exact.is_empty() && !name.is_empty() { those(&|cell| folded(cell) == name) } else { exact }
}

impl<'a> Wanted<'a> {
    pub fn new(settings: &'a Settings, id_column: Option<&'a str>) -> Self {
        let kind = settings.spec().kind;
        let content: Vec<&str> = match kind {
            KindName::Vector => vec!["vector"],
            KindName::Set => vec!["set"],
            KindName::Text => vec!["text"],
            KindName::Fields => settings.spec().fields.iter().flatten().map(|it| &**it).collect(),
        };
        // Ids are not sketched, so content must not become one unasked.
        let usual_id = content.iter().all(|name| folded(name) != "id").then_some("id");
        Self { kind, content, id: id_column.or(usual_id), is_id_required: id_column.is_some() }
    }

    /// The names that a header needs and this row lacks.
    pub fn missing_from(&self, row: &Row) -> Vec<&'a str> {
        let required = self.content.iter().copied().chain(self.id.filter(|_| self.is_id_required));
        required.filter(|name| places(row, name).is_empty()).collect()
    }

    pub fn has_id_in(&self, row: &Row) -> bool {
        self.id.is_some_and(|name| !places(row, name).is_empty())
    }
}

pub struct Columns<'a> {
    kind: KindName,
    /// The header, with a name made up for each column that has none.
    names: Vec<String>,
    id: Option<usize>,
    id_prefix: &'a str,
    content: Vec<(&'a str, usize)>,
    others: Vec<usize>,
    other_columns: OtherColumns,
    /// Those of `others` in which a value has been seen.
    filled: BTreeSet<usize>,
    rows: usize,
}

impl<'a> Columns<'a> {
    pub fn new(
        header: &Row,
        wanted: &Wanted<'a>,
        id_prefix: &'a str,
        other_columns: OtherColumns,
    ) -> Result<Self, Failure> {
        let place = |name: &str| match places(header, name)[..] {
            [first, second, ..] => Err(at_line(
                header.line,
                format!("columns {} and {} are both {name}; rename one", first + 1, second + 1),
            )),
            ref found => Ok(found.first().copied()),
        };
        let id = wanted.id.map(place).transpose()?.flatten();
        let mut content = Vec::new();
        for &name in &wanted.content {
            let absent = || at_line(header.line, format!("no column is named {name}"));
            content.push((name, place(name)?.ok_or_else(absent)?));
        }
        let is_other = |&at: &usize| id != Some(at) && content.iter().all(|it| it.1 != at);
        let others = Vec::from_iter((0..header.cells.len()).filter(is_other));
        let mut names = header.cells.clone();
        for &at in &others {
            if names[at].is_empty() {
                names[at] = format!("column_{}", at + 1);
            } else if let OtherColumns::Payload = other_columns {
                place(&names[at])?;
            }
        }
        let (kind, filled) = (wanted.kind, BTreeSet::new());
        Ok(Self { kind, names, id, id_prefix, content, others, other_columns, filled, rows: 0 })
    }

    pub fn numbers_rows(&self) -> bool {
        self.id.is_none()
    }

    /// `row` has a cell for each column.
    pub fn item(&mut self, Row { line, cells }: Row) -> Result<Line, Failure> {
        let id = self.id.map_or_else(|| self.rows.to_string(), |at| cells[at].clone());
        if id.is_empty() {
            return Err(at_line(line, "the id is empty"));
        }
        self.rows += 1;
        let mut item = json!({"id": format!("{}{id}", self.id_prefix)});
        let (name, at) = self.content[0];
        match self.kind {
            KindName::Fields => {
                let given = self.content.iter().filter(|it| !cells[it.1].is_empty());
                item["fields"] = given.map(|&(name, at)| (name, &*cells[at])).collect();
            }
            KindName::Text => item[name] = cells[at].as_str().into(),
            KindName::Vector | KindName::Set => {
                item[name] = serde_json::from_str(&cells[at])
                    .map(Value::Array)
                    .map_err(|_| at_line(line, format!("{name}: must be a JSON array")))?;
            }
        }
        let mut payload = Map::new();
        for &at in self.others.iter().filter(|&&at| !cells[at].is_empty()) {
            self.filled.insert(at);
            if let OtherColumns::Payload = self.other_columns {
                payload.insert(self.names[at].clone(), cells[at].as_str().into());
            }
        }
        if !payload.is_empty() {
            item["payload"] = payload.into();
        }
        Ok(Line { number: line, text: item.to_string() })
    }

    /// What became of the other columns, if they held anything.
    pub fn note(&self) -> Option<String> {
        let names = Vec::from_iter(self.filled.iter().map(|&at| &*self.names[at])).join(", ");
        (!names.is_empty()).then(|| match self.other_columns {
            OtherColumns::Payload => format!("columns taken as the payload: {names}"),
            OtherColumns::LeftOut(why) => {
                format!("columns that stay on this machine: {names}. {why}")
            }
        })
    }
}
