//! Builds what a query is the first to need: a lookup of sets, or the column of a filter's field.

use parking_lot::RwLock;

use crate::engine::collection::Writer;
use crate::engine::state::{PAYLOADS_AT_ONCE, State};
use crate::engine::{Collection, Result};
use crate::index::{Column, FieldValues, Index, LookupKind, Slot};
use crate::memory;
use crate::model::{Filter, Query};

impl Collection {
    /// Writers wait while an index is built, and other queries do not.
    pub(in crate::engine) fn prepare(&self, query: &Query) -> Result<()> {
        let state = self.state.read();
        if state.scope(query.filter.as_ref()).is_some()
            && self.missing_lookup(&state, query).is_none()
        {
            return Ok(());
        }
        drop(state);
        self.build_what_it_needs(&self.writer.lock(), query)
    }

    pub(in crate::engine) fn build_what_it_needs(
        &self,
        writer: &Writer,
        query: &Query,
    ) -> Result<()> {
        if let Some((kind, bytes)) = self.peek(|state| self.missing_lookup(state, query)) {
            let _room = memory::reserve(bytes)?;
            build_lookup(&self.state, kind);
        }
        self.index_fields(writer, query.filter.as_ref().map_or(Vec::new(), Filter::fields))
    }

    /// The lookup that `query` lacks, and its size, if there is memory to keep it.
    pub(in crate::engine) fn missing_lookup(
        &self,
        state: &State,
        query: &Query,
    ) -> Option<(LookupKind, usize)> {
        let Index::Sets(index) = &state.index else { return None };
        let missing = index.missing_for(query).map(|kind| (kind, index.lookup_bytes(kind)));
        missing.filter(|&(_, bytes)| self.held.check_growth(bytes).is_ok())
    }

    pub(in crate::engine) fn index_fields(&self, _: &Writer, paths: Vec<&String>) -> Result<()> {
        build_columns(&self.state, &Vec::from_iter(paths.into_iter().map(String::as_str)))?;
        self.note_memory();
        Ok(())
    }
}

/// The caller is the only writer.
pub(in crate::engine) fn build_lookup(state: &RwLock<State>, kind: LookupKind) {
    let lookup = match &state.read().index {
        Index::Sets(index) if !index.has(kind) => index.build(kind),
        _ => return,
    };
    if let Index::Sets(index) = &mut state.write().index {
        index.install(lookup);
    }
}

/// Indexes those of `paths` that are not yet. The caller is the only writer.
pub(in crate::engine) fn build_columns(state: &RwLock<State>, paths: &[&str]) -> Result<()> {
    let reading = state.read();
    let mut missing = paths.to_vec();
    missing.retain(|&path| !reading.filters.paths().any(|indexed| indexed == path));
    missing.sort_unstable();
    missing.dedup();
    if missing.is_empty() {
        return Ok(());
    }
    let mut columns = Vec::from_iter(missing.iter().map(|_| Column::default()));
    let end = reading.items.slots();
    for start in (0..end).step_by(PAYLOADS_AT_ONCE) {
        let slots = start..end.min(start + PAYLOADS_AT_ONCE as Slot);
        if start % 1024 == 0 || slots.clone().any(|it| reading.items.stored(it).has_large_payload) {
            memory::check_background()?;
        }
        for payload in reading.payloads(slots)? {
            let values = FieldValues::extract(payload.as_ref(), missing.iter().copied());
            columns.iter_mut().zip(values).for_each(|(column, values)| column.push(values));
        }
    }
    drop(reading);
    let mut state = state.write();
    missing
        .into_iter()
        .zip(columns)
        .for_each(|(path, it)| state.filters.add(path.into(), it, paths));
    Ok(())
}
