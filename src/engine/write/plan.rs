//! Decides which log entries a group of changes becomes, each change seeing the ones before it.

use std::collections::{HashMap, HashSet};

use super::screen::Screen;
use crate::engine::read::facts::{Fact, Standing};
use crate::engine::state::State;
use crate::engine::state::log::Logged;
use crate::engine::{Error, Result, Written, system};
use crate::model::{Id, IfExists, Noise};
use crate::privacy::{Entry, Fingerprint, Guard, Release, Version};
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

impl Change {
    pub fn ids(&self) -> impl Iterator<Item = &Id> {
        let (releases, ids): (&[Release], &[Id]) = match self {
            Self::Upsert(releases, ..) => (releases, &[]),
            Self::Amend(release) => (std::slice::from_ref(release), &[]),
            Self::Delete(ids) | Self::Charge(ids, _) => (&[], ids),
        };
        releases.iter().map(Release::id).chain(ids)
    }
}

/// Refuses a comparison with items of which one is missing, or has had its `most`.
pub fn check_comparable(standings: &[Standing], most: u32) -> Result<()> {
    standings.iter().enumerate().try_for_each(|(at, standing)| match standing {
        Standing { first_row: None, .. } => Err(Error::NoSuchCompared(at)),
        Standing { releases, .. } if *releases >= most => Err(Error::ComparisonsSpent(at)),
        _ => Ok(()),
    })
}

pub struct Plan<'a> {
    state: &'a State,
    guard: &'a Guard,
    noise: Option<Noise>,
    now: u64,
    fingerprint: Option<Fingerprint>,
    /// The ids that the entries so far have changed, and those of other shards.
    changed: HashMap<Id, Standing>,
    entries: Vec<Logged<'static>>,
}

impl<'a> Plan<'a> {
    /// `elsewhere` has at least those ids of the changes that `state` does not cover.
    pub fn new(
        state: &'a State,
        guard: &'a Guard,
        noise: Option<Noise>,
        elsewhere: HashMap<Id, Standing>,
    ) -> Self {
        Self {
            state,
            guard,
            noise,
            now: system::now(),
            fingerprint: state.fingerprint,
            changed: elsewhere,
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
                let standings = Vec::from_iter(ids.iter().map(|id| self.standing(id)));
                check_comparable(&standings, most)?;
                for (id, standing) in ids.iter().zip(standings) {
                    self.spend(id, Standing { releases: standing.releases + 1, ..standing });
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
            if if_exists == IfExists::Fail && self.noise.is_some() {
                // Which error a repeat gets would tell whether the first was admitted, and a batch
                // that fails spends nothing.
                let mut ids = HashSet::new();
                if let Some(at) = releases.iter().position(|it| !ids.insert(it.id())) {
                    return Err(Error::ItemExists(at));
                }
            }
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
                _ => {
                    match screen.as_mut().map_or(Ok(true), |it| it.admits(self.state, at, &release))
                    {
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
                    }
                }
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
        self.changed.get(id).copied().unwrap_or_else(|| Standing::of(id, self.state, self.guard))
    }

    fn is_spent(&self, standing: Standing) -> bool {
        self.noise.is_some_and(|noise| standing.releases >= noise.max_releases)
    }

    fn skips(&self, standing: Standing, if_exists: IfExists) -> bool {
        if_exists == IfExists::Skip && (standing.first_row.is_some() || self.is_spent(standing))
    }

    /// Counts a comparison, or a release that is not stored: turning it away has told something of it.
    fn spend(&mut self, id: &Id, standing: Standing) {
        self.changed.insert(id.clone(), standing);
        self.push(Entry::Spent { key: self.guard.ledger_key(id), releases: standing.releases });
    }

    fn put(&mut self, release: Release<'static>, Standing { first_row, releases }: Standing) {
        let first_row = first_row.unwrap_or(self.next_row());
        self.changed
            .insert(release.id().clone(), Standing { first_row: Some(first_row), releases });
        // Comparisons are counted in rows of their own.
        let releases = self.noise.map_or(0, |_| releases);
        self.push(Entry::Put(release, Version { first_row, releases, written_at: self.now }));
    }

    fn push(&mut self, entry: Entry<'static>) {
        self.entries.push(Logged { row: self.next_row(), bytes: 0, entry });
    }

    fn next_row(&self) -> RowNumber {
        self.state.head + self.entries.len() as u64
    }
}
