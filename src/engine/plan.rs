//! Decides which log entries a group of changes becomes, each change seeing the ones before it.

use std::collections::HashMap;

use super::log::Logged;
use super::screen::Screen;
use super::state::State;
use super::{Error, Result, Written};
use crate::model::{Id, IfExists, Noise};
use crate::privacy::{Entry, Fingerprint, Guard, LedgerKey, Release, Version};
use crate::store::RowNumber;

pub enum Change {
    /// With the fingerprint of them all, if they were sketched by the client.
    Upsert(Vec<Release<'static>>, IfExists, Option<Fingerprint>),
    /// A stored release with a new payload. It spends nothing.
    Amend(Box<Release<'static>>),
    Delete(Vec<Id>),
    /// Counts a comparison for each of these distinct ids, none of which may have had that many.
    Charge(Vec<Id>, u32),
}

#[derive(Clone, Copy)]
struct Standing {
    /// `None` if no item has the id.
    first_row: Option<RowNumber>,
    releases: u32,
}

pub struct Plan<'a> {
    state: &'a State,
    guard: &'a Guard,
    noise: Option<Noise>,
    now: u64,
    fingerprint: Option<Fingerprint>,
    /// The ids that the entries so far have changed.
    changed: HashMap<Id, Standing>,
    /// The comparisons of the ids that the entries so far have charged.
    charged: HashMap<LedgerKey, u32>,
    entries: Vec<Logged<'static>>,
}

impl<'a> Plan<'a> {
    pub fn new(state: &'a State, guard: &'a Guard, noise: Option<Noise>, now: u64) -> Self {
        Self {
            state,
            guard,
            noise,
            now,
            fingerprint: state.fingerprint,
            changed: HashMap::new(),
            charged: HashMap::new(),
            entries: Vec::new(),
        }
    }

    /// Adds all of a change, or on an error none of it.
    pub fn add(&mut self, change: Change, screen: Option<&mut Screen>) -> Result<Written> {
        let mut written = Written::default();
        match change {
            Change::Upsert(releases, if_exists, fingerprint) => {
                if fingerprint.zip(self.fingerprint).is_some_and(|(given, fixed)| given != fixed) {
                    return Err(Error::OtherFingerprint(Some(("items", 0))));
                }
                written = self.upsert(releases, if_exists, screen)?;
                if let Some(first) = fingerprint.filter(|_| self.fingerprint.is_none()) {
                    self.fingerprint = fingerprint;
                    self.push(Entry::Fingerprint(first));
                }
            }
            Change::Amend(release) => {
                let standing = self.standing(release.id());
                self.put(*release, standing);
                written.replaced = 1;
            }
            Change::Charge(ids, most) => {
                let so_far = |key| self.charged.get(&key).copied();
                for (key, count) in self.state.comparisons_of(self.guard, &ids, most, so_far)? {
                    self.charged.insert(key, count + 1);
                    self.push(Entry::Spent { key, releases: count + 1 });
                }
            }
            Change::Delete(ids) => {
                for id in ids {
                    let standing = self.standing(&id);
                    if standing.first_row.is_some() {
                        self.changed.insert(id.clone(), Standing { first_row: None, ..standing });
                        self.push(Entry::Delete { id, written_at: self.now });
                        written.deleted += 1;
                    }
                }
            }
        }
        Ok(written)
    }

    fn upsert(
        &mut self,
        releases: Vec<Release<'static>>,
        if_exists: IfExists,
        mut screen: Option<&mut Screen>,
    ) -> Result<Written> {
        if let Some(screen) = &mut screen {
            let is_due = |it: &&Release| !self.skips(self.standing(it.id()), if_exists);
            screen.expect(self.state, releases.iter().filter(is_due))?;
        }
        let (kept, mut undo) = (self.entries.len(), Vec::with_capacity(releases.len()));
        let mut written = Written::default();
        self.entries.reserve(releases.len());
        self.changed.reserve(releases.len());
        for (at, release) in releases.into_iter().enumerate() {
            let standing = self.standing(release.id());
            let exists = standing.first_row.is_some();
            let error = match if_exists {
                _ if self.skips(standing, if_exists) => {
                    written.skipped += 1;
                    continue;
                }
                IfExists::Fail if exists => Error::ItemExists(at),
                _ if self.is_spent(standing) => Error::BudgetExhausted(at),
                _ => match screen.as_mut().map_or(Ok(true), |it| it.admits(self.state, &release)) {
                    Ok(is_admitted) => {
                        undo.push((release.id().clone(), standing));
                        let releases = standing.releases + u32::from(self.noise.is_some());
                        let standing = Standing { releases, ..standing };
                        if is_admitted {
                            written.replaced += usize::from(exists);
                            written.inserted += usize::from(!exists);
                            self.put(release, standing);
                        } else if self.noise.is_some() {
                            self.spend(release.id(), standing);
                        }
                        continue;
                    }
                    Err(error) => error,
                },
            };
            self.entries.truncate(kept);
            self.changed.extend(undo.into_iter().rev());
            return Err(error);
        }
        Ok(written)
    }

    pub fn into_entries(self) -> Vec<Logged<'static>> {
        self.entries
    }

    fn standing(&self, id: &Id) -> Standing {
        let State { items, ledger, .. } = self.state;
        self.changed.get(id).copied().unwrap_or_else(|| Standing {
            first_row: items.find(id).map(|slot| items.stored(slot).first_row),
            releases: self.noise.map_or(0, |_| ledger.releases(self.guard.ledger_key(id))),
        })
    }

    fn is_spent(&self, standing: Standing) -> bool {
        self.noise.is_some_and(|noise| standing.releases >= noise.max_releases)
    }

    fn skips(&self, standing: Standing, if_exists: IfExists) -> bool {
        if_exists == IfExists::Skip && (standing.first_row.is_some() || self.is_spent(standing))
    }

    /// Counts a release that is not stored: turning it away has told something of it.
    fn spend(&mut self, id: &Id, standing: Standing) {
        self.changed.insert(id.clone(), standing);
        self.push(Entry::Spent { key: self.guard.ledger_key(id), releases: standing.releases });
    }

    fn put(&mut self, release: Release<'static>, Standing { first_row, releases }: Standing) {
        let first_row = first_row.unwrap_or(self.next_row());
        self.changed
            .insert(release.id().clone(), Standing { first_row: Some(first_row), releases });
        self.push(Entry::Put(release, Version { first_row, releases, written_at: self.now }));
    }

    fn push(&mut self, entry: Entry<'static>) {
        self.entries.push(Logged { row: self.next_row(), bytes: 0, entry });
    }

    fn next_row(&self) -> RowNumber {
        self.state.head + self.entries.len() as u64
    }
}
