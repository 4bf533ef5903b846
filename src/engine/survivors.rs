//! What a purge and a snapshot keep of a log: the live items, the ledger and the fingerprint.

use std::collections::HashSet;

use super::log::Logged;
use super::{Error, Result};
use crate::privacy::{Entry, Guard, LedgerKey};
use crate::store::RowNumber;

pub struct Survivors {
    /// The rows of the live items that are still to come, ascending.
    alive: std::iter::Peekable<std::vec::IntoIter<RowNumber>>,
    counted: HashSet<(LedgerKey, u32)>,
}

impl Survivors {
    pub fn new(alive: Vec<RowNumber>) -> Self {
        Self { alive: alive.into_iter().peekable(), counted: HashSet::new() }
    }

    /// What is left of an entry. Entries must come in order.
    pub fn keep<'a>(&mut self, guard: &Guard, logged: Logged<'a>) -> Option<Logged<'a>> {
        let (key, releases) = match &logged.entry {
            _ if self.alive.next_if_eq(&logged.row).is_some() => return Some(logged),
            Entry::Fingerprint(_) => return Some(logged),
            Entry::Put(release, version) if version.releases > 0 => {
                (guard.ledger_key(release.id()), version.releases)
            }
            &Entry::Spent { key, releases } => (key, releases),
            Entry::Put(..) | Entry::Delete { .. } => return None,
        };
        let entry = Entry::Spent { key, releases };
        self.counted.insert((key, releases)).then_some(Logged { entry, ..logged })
    }

    /// A copy that lacks a row must not pass for the collection.
    pub fn check_complete(&mut self) -> Result<()> {
        self.alive.peek().map_or(Ok(()), |row| Err(Error::damaged(format!("row {row} is missing"))))
    }
}
