//! Payload fields, indexed when they are first filtered on.
//!
//! A column answers in both directions. Slot to values lets a broad filter test only the few
//! candidates that a search finds; value to slots lets a selective one list its matches.

use std::collections::BTreeMap;
use std::ops::Bound;

use serde_json::Value;
use smallvec::SmallVec;

use super::{Bitset, Slot};
use crate::model::{Condition, Filter, Payload, Scalar, limits};

/// What one payload holds at one path.
#[derive(Default)]
pub struct FieldValues(SmallVec<[Scalar; 1]>);

impl IntoIterator for FieldValues {
    type Item = Scalar;
    type IntoIter = smallvec::IntoIter<[Scalar; 1]>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl FieldValues {
    /// The values at each of `paths`.
    pub fn extract<'a>(
        payload: Option<&Payload>,
        paths: impl Iterator<Item = &'a str>,
    ) -> impl Iterator<Item = Self> {
        let mut parsed: Option<Value> = None;
        paths.map(move |path| {
            let mut values = Self::default();
            if let Some(payload) = payload {
                let parse = || serde_json::from_str(payload.as_json()).unwrap_or_default();
                values.collect(parsed.get_or_insert_with(parse), Some(path));
            }
            values
        })
    }

    /// Arrays are looked through, and a key may itself hold dots.
    fn collect(&mut self, value: &Value, path: Option<&str>) {
        match (value, path) {
            (Value::Null, _) => {}
            (Value::Array(elements), _) if !elements.is_empty() => {
                elements.iter().for_each(|element| self.collect(element, path));
            }
            (Value::Object(object), Some(path)) => {
                let ends = path.match_indices('.').map(|(at, _)| at).chain([path.len()]);
                for (key, rest) in ends.map(|end| (&path[..end], path.get(end + 1..))) {
                    object.get(key).into_iter().for_each(|value| self.collect(value, rest));
                }
            }
            (_, Some(_)) => {}
            (_, None) => self.0.push(Scalar::from_json(value).unwrap_or(Scalar::Opaque)),
        }
    }
}

#[derive(Default)]
pub struct Column {
    by_slot: Vec<FieldValues>,
    by_value: BTreeMap<Scalar, SmallVec<[Slot; 4]>>,
}

impl Column {
    /// Adds the next slot.
    pub fn push(&mut self, values: FieldValues) {
        for value in &values.0 {
            self.by_value.entry(value.clone()).or_default().push(self.by_slot.len() as Slot);
        }
        self.by_slot.push(values);
    }

    fn lists<'a>(&'a self, condition: &'a Condition) -> Box<dyn Iterator<Item = &'a [Slot]> + 'a> {
        match condition {
            Condition::Exists => Box::new(self.by_value.values().map(|slots| &slots[..])),
            Condition::OneOf(values) => {
                Box::new(values.iter().filter_map(|value| Some(&self.by_value.get(value)?[..])))
            }
            Condition::Range { from, .. } => Box::new(
                (self.by_value.range((from.as_ref(), Bound::Unbounded)))
                    .map_while(|(value, slots)| condition.accepts(value).then_some(&slots[..])),
            ),
        }
    }
}

pub(super) fn passes(filter: &Filter<&Column>, slot: Slot) -> bool {
    match filter {
        Filter::Field(column, condition) => {
            column.by_slot[slot as usize].0.iter().any(|value| condition.accepts(value))
        }
        Filter::All(parts) => parts.iter().all(|part| passes(part, slot)),
        Filter::Any(parts) => parts.iter().any(|part| passes(part, slot)),
        Filter::Not(part) => !passes(part, slot),
    }
}

/// Slots, ascending, that include all that pass. `None` if listing them is no shorter than testing
/// each of the index's `slots`.
pub(super) fn superset(filter: &Filter<&Column>, slots: usize) -> Option<Vec<Slot>> {
    // Raising the limit by steps finds a short way without first walking a long one.
    let steps = [1 << 8, 1 << 12, 1 << 16, 1 << 20].into_iter().filter(|&most| most < slots);
    let (lists, total) = steps.chain([slots]).find_map(|most| lists_within(filter, most))?;
    if lists.len() == 1 || total < slots / 256 {
        let mut listed = lists.concat();
        listed.sort_unstable();
        listed.dedup();
        return Some(listed);
    }
    let mut listed = Bitset::default();
    lists.into_iter().flatten().for_each(|&slot| _ = listed.insert(slot));
    Some(listed.to_vec())
}

/// Whether a glance shows that at most `most` slots pass.
pub(super) fn is_short(filter: &Filter<&Column>, most: usize) -> bool {
    match filter {
        Filter::Field(column, condition @ Condition::OneOf(values)) if values.len() <= 8 => {
            column.lists(condition).map(<[Slot]>::len).sum::<usize>() <= most
        }
        Filter::All(parts) => parts.iter().any(|part| is_short(part, most)),
        _ => false,
    }
}

/// Lists that cover the filter's matches, and their total length, if that is at most `most`.
fn lists_within<'a>(filter: &'a Filter<&Column>, most: usize) -> Option<(Vec<&'a [Slot]>, usize)> {
    let (mut lists, mut total) = (Vec::new(), 0);
    match filter {
        Filter::Field(column, condition) => {
            for list in column.lists(condition) {
                total = Some(total + list.len()).filter(|&total| total <= most)?;
                lists.push(list);
            }
        }
        Filter::Any(parts) => {
            for part in parts {
                let (more, count) = lists_within(part, most - total)?;
                total += count;
                lists.extend(more);
            }
        }
        Filter::All(parts) => {
            return parts.iter().filter_map(|part| lists_within(part, most)).min_by_key(|it| it.1);
        }
        Filter::Not(_) => return None,
    }
    Some((lists, total))
}

/// The indexed fields of one collection, oldest first.
#[derive(Default)]
pub struct FilterIndex(Vec<(String, Column)>);

impl FilterIndex {
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(path, _)| path.as_str())
    }

    /// Adds the next slot, given its values at each of [`paths`](Self::paths).
    pub fn push(&mut self, values: impl Iterator<Item = FieldValues>) {
        self.0.iter_mut().zip(values).for_each(|((_, column), values)| column.push(values));
    }

    /// Adds a column. Past the limit, the oldest that `in_use` does not name makes room.
    pub fn add(&mut self, path: String, column: Column, in_use: &[&str]) {
        let spare = self.paths().position(|path| !in_use.contains(&path));
        if let Some(spare) = spare.filter(|_| self.0.len() >= limits::FILTER_FIELDS) {
            self.0.remove(spare);
        }
        self.0.push((path, column));
    }

    /// `None` if a field has no column yet.
    pub fn bind(&self, filter: &Filter) -> Option<Filter<&Column>> {
        filter.bind(&|path| self.0.iter().find(|(name, _)| name == path).map(|(_, column)| column))
    }

    /// An estimate, which leaves out long strings.
    pub fn memory_bytes(&self) -> usize {
        let bytes = |column: &Column| {
            column.by_slot.len() * (size_of::<FieldValues>() + size_of::<Slot>())
                + column.by_value.len() * 3 * size_of::<Scalar>()
        };
        self.0.iter().map(|(_, column)| bytes(column)).sum()
    }
}
