//! Finds the id, the content and the payload among a file's columns, by their names.

use super::{Header, Input, OtherColumns, Purpose};
use crate::cli::Failure;
use crate::model::{KindName, SketchedBy};

/// The fields of an item that hold content in a form of their own.
const ENCODED_CONTENT: [&str; 3] = ["vector_b64", "sketch", "fields"];

/// What else a column of vectors is often called.
const EMBEDDINGS: [&str; 2] = ["embedding", "embeddings"];

/// The columns to look for.
pub struct Wanted<'a> {
    pub kind: KindName,
    /// A query may be an array of one dimension. As a file to store, that is likelier a mistake.
    pub takes_lone_vector: bool,
    /// Empty if the vectors are in another file.
    content: Vec<&'a str>,
    is_content_named: bool,
    takes_sketches: bool,
    id: Option<&'a str>,
    is_id_required: bool,
    numbers: &'a [String],
}

/// `Given Name`, `givenName` and `given_name` are one name.
fn folded(name: &str) -> String {
    caseless::default_case_fold_str(name).replace([' ', '\u{a0}', '\r', '\n', '_', '-', '.'], "")
}

/// The columns with exactly this name, or if there are none, with another spelling of it. A star
/// at its end stands for a number.
fn places(names: &[String], name: &str) -> Vec<usize> {
    let those = |is_it: &dyn Fn(&str) -> bool| {
        Vec::from_iter((0..names.len()).filter(|&at| is_it(&names[at])))
    };
    if let Some(start) = name.strip_suffix('*') {
        return numbered(names, start).into_iter().map(|(_, at)| at).collect();
    }
    if name == "column_1" && names.first().is_some_and(String::is_empty) {
        return vec![0];
    }
    let (exact, name) = (those(&|it| it == name), folded(name));
    if exact.is_empty() && !name.is_empty() { those(&|it| folded(it) == name) } else { exact }
}

/// The numbers and places of the columns named `start` and a number, in the order of the numbers.
fn numbered(names: &[String], start: &str) -> Vec<(u32, usize)> {
    let start = folded(start);
    let number = |name: &String| folded(name).strip_prefix(&start)?.parse().ok();
    let mut found =
        Vec::from_iter(names.iter().zip(0..).filter_map(|(name, at)| Some((number(name)?, at))));
    found.sort_unstable();
    found
}

pub enum ContentAt {
    /// One column, to be taken as the item's field of this name.
    Column(&'static str, usize),
    /// A coordinate in each.
    Coordinates(Vec<usize>),
    Fields(Vec<(String, usize)>),
    OtherFile,
}

/// Where the parts of an item are in a row.
pub struct Layout {
    pub names: Vec<String>,
    pub id: Option<usize>,
    pub content: ContentAt,
    /// A column that holds a whole payload, as `export` writes it.
    pub payload: Option<usize>,
    /// The other columns, and whether each is to be a number.
    pub others: Vec<(usize, bool)>,
}

impl Layout {
    /// The column in which pandas or R has written a frame's index.
    pub fn index(&self) -> Option<usize> {
        let is_it = |&at: &usize| {
            (at == 0 && self.names[at].is_empty()) || self.names[at] == "__index_level_0__"
        };
        self.others.iter().map(|it| it.0).find(is_it)
    }

    pub fn name(&self, at: usize) -> String {
        if self.names[at].is_empty() {
            format!("column_{}", at + 1)
        } else {
            self.names[at].clone()
        }
    }
}

impl<'a> Wanted<'a> {
    pub fn new(
        Purpose { settings, other_columns }: Purpose<'a>,
        input: &'a Input,
    ) -> Result<Self, &'static str> {
        let (kind, named) = (settings.kind, input.content_column.as_deref());
        let content: Vec<&str> = match (kind, named, &input.vectors) {
            (KindName::Vector, _, Some(_)) => Vec::new(),
            (_, _, Some(_)) => return Err("--vectors is for a collection of vectors"),
            (KindName::Fields, Some(_), _) => {
                return Err("fields are found by their own names; leave --content-column out");
            }
            (KindName::Fields, ..) => settings.fields.iter().flatten().map(|it| &**it).collect(),
            _ => vec![named.unwrap_or(kind.name())],
        };
        // Ids are not sketched, so content must not become one unasked.
        let usual_id = content.iter().all(|name| folded(name) != "id").then_some("id");
        Ok(Self {
            kind,
            takes_lone_vector: other_columns == OtherColumns::Options,
            is_id_required: input.id_column.is_some() || content.is_empty(),
            id: input.id_column.as_deref().or(usual_id),
            takes_sketches: settings.sketched_by == Some(SketchedBy::Client),
            is_content_named: named.is_some() || content.is_empty(),
            content,
            numbers: &input.number_columns,
        })
    }

    /// A column that happens to have such a name gives way to the usual one for the content.
    fn encoded_content(&self, names: &[String]) -> Option<(&'static str, usize)> {
        let has_usual = || {
            self.content.iter().any(|name| {
                !places(names, name).is_empty()
                    && (self.kind != KindName::Fields || folded(name) != "id")
            })
        };
        let usable = ENCODED_CONTENT.into_iter().filter(|&name| match name {
            "sketch" => self.takes_sketches,
            "fields" => self.kind == KindName::Fields && !has_usual(),
            _ => self.kind == KindName::Vector && !has_usual(),
        });
        let mut found =
            usable.filter_map(|name| Some((name, names.iter().position(|it| it == name)?)));
        let embedding = || {
            let at = names.iter().position(|name| EMBEDDINGS.contains(&folded(name).as_str()));
            Some(("vector", at.filter(|_| self.kind == KindName::Vector && !has_usual())?))
        };
        found.next().or_else(embedding).filter(|_| !self.is_content_named)
    }

    /// The names that a header needs and this one lacks.
    pub fn missing_from(&self, names: &[String]) -> Vec<&'a str> {
        let content =
            self.content.iter().copied().filter(|_| self.encoded_content(names).is_none());
        let required = content.chain(self.id.filter(|_| self.is_id_required));
        required.filter(|name| places(names, name).is_empty()).collect()
    }

    pub fn has_id_in(&self, names: &[String]) -> bool {
        self.id.is_some_and(|name| !places(names, name).is_empty())
    }

    /// `may_omit` lets fields and numbers be absent, as they may be from one JSON object.
    pub fn layout(
        &self,
        Header { place, names }: Header,
        may_omit: bool,
    ) -> Result<Layout, Failure> {
        let missing = self.missing_from(&names);
        let is_partial =
            may_omit && self.kind == KindName::Fields && missing.len() < self.content.len();
        let mut required = missing.into_iter().filter(|&name| !is_partial || Some(name) == self.id);
        let absent_number =
            self.numbers.iter().find(|name| !may_omit && places(&names, name).is_empty());
        if let Some(name) = required.next().or(absent_number.map(String::as_str)) {
            let is_content = self.kind != KindName::Fields && self.content.contains(&name);
            let advice = if is_content {
                let kind = self.kind.name();
                format!(
                    "; for a {kind} collection, name the one that has the content with --content-column"
                )
            } else {
                String::new()
            };
            return Err(place.blame(format!("no column is named {name}{advice}")));
        }
        let only = |name: &str| match places(&names, name)[..] {
            [first, second, ..] => Err(place.blame(format!(
                "columns {} and {} are both {name}; rename one",
                first + 1,
                second + 1
            ))),
            ref found => Ok(found.first().copied()),
        };
        let content = match (self.encoded_content(&names), self.kind, &self.content[..]) {
            (Some((field, at)), ..) => ContentAt::Column(field, at),
            (_, _, []) => ContentAt::OtherFile,
            (_, KindName::Fields, fields) => {
                let found =
                    fields.iter().map(|&name| Ok(only(name)?.map(|at| (name.to_owned(), at))));
                ContentAt::Fields(
                    found.filter_map(Result::transpose).collect::<Result<_, Failure>>()?,
                )
            }
            (_, KindName::Vector, [name]) if name.ends_with('*') => {
                let columns = numbered(&names, name.trim_end_matches('*'));
                if let Some(pair) = columns.windows(2).find(|pair| pair[1].0 - pair[0].0 != 1) {
                    let (before, after) = (&names[pair[0].1], &names[pair[1].1]);
                    return Err(place.blame(format!(
                        "the coordinates are not numbered one by one: {after} follows {before}"
                    )));
                }
                ContentAt::Coordinates(columns.into_iter().map(|(_, at)| at).collect())
            }
            (_, kind, [name, ..]) => {
                ContentAt::Column(kind.name(), only(name)?.expect("it is not missing"))
            }
        };
        // Beside content in a column of its own, `id` is the id whatever the fields are named.
        let usual_id = matches!(content, ContentAt::Column(..))
            .then_some("id")
            .filter(|_| self.kind == KindName::Fields);
        let id = self.id.or(usual_id).map(only).transpose()?.flatten();
        let mut is_other = vec![true; names.len()];
        let taken = match &content {
            ContentAt::Column(_, at) => vec![*at],
            ContentAt::Coordinates(all) => all.clone(),
            ContentAt::Fields(fields) => fields.iter().map(|it| it.1).collect(),
            ContentAt::OtherFile => Vec::new(),
        };
        taken.into_iter().chain(id).for_each(|at| is_other[at] = false);
        let payload = only("payload")?.filter(|&at| std::mem::take(&mut is_other[at]));
        let mut others = Vec::new();
        for at in (0..names.len()).filter(|&at| is_other[at]) {
            if !names[at].is_empty() && !names[at].ends_with('*') {
                only(&names[at])?;
            }
            others.push((at, self.numbers.iter().any(|name| places(&names, name).contains(&at))));
        }
        Ok(Layout { names, id, content, payload, others })
    }
}
