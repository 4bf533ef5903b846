//! Keeps an engine's collections and API keys as the database has them.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use crate::engine::catalog::loading::Survey;
use crate::engine::{Engine, Error, OpenError, Result};
use crate::model::CollectionName;
use crate::privacy::CollectionId;
use crate::store::{Listed, Repository, StoreError, StoredCollection, Tip};

/// A request never relies on these. They keep what it has to catch up on small.
const POLL_WHEN_IDLE: Duration = Duration::from_millis(200);
const POLL_WHEN_BUSY: Duration = Duration::from_millis(10);
const RETRY_AFTER: Duration = Duration::from_secs(2);
const SWEEP_EVERY: Duration = Duration::from_secs(5);

/// What catching up came to.
#[derive(Default)]
struct Progress {
    has_moved: bool,
    /// The collections that could not be loaded or followed.
    failures: Vec<(String, Error)>,
}

impl Engine {
    /// What this node has applied of a collection and of the API keys. If those are
    /// [the last commits](crate::store::Watch), a request on it need not catch up.
    pub fn tips(&self, name: &str) -> Option<[Tip; 2]> {
        let collections = self.collections.read();
        let archive = collections.get(CollectionName::ARCHIVE)?.tip();
        Some([collections.get(name)?.tip(), Tip { token: self.api_keys.token(), ..archive }])
    }

    /// Takes in what other nodes did before the call, to that collection and to the API keys.
    pub fn catch_up(&self, name: &str) -> Result<()> {
        if name != CollectionName::ARCHIVE && CollectionName::new(name).is_err() {
            return self.catch_up_with_keys();
        }
        let progress = self.catch_up_with(Some(&[name, CollectionName::ARCHIVE]))?;
        progress.failures.into_iter().next().map_or(Ok(()), |(_, error)| Err(error))
    }

    pub fn catch_up_with_keys(&self) -> Result<()> {
        self.catch_up(CollectionName::ARCHIVE)
    }

    /// The same for every collection. One that cannot be followed holds up no other.
    pub fn catch_up_with_all(&self) -> Result<()> {
        self.catch_up_with(None).map(drop)
    }

    fn catch_up_with(&self, names: Option<&[&str]>) -> Result<Progress> {
        let (mut progress, Some(database)) = (Progress::default(), self.database()) else {
            return Ok(Progress::default());
        };
        let mut listed = database.list(names)?;
        // An unlock that is under way may have begun before the caller did.
        let is_locked = |name: &&str| self.locked.read().contains_key(*name);
        let mut ids = Vec::from_iter(listed.iter().map(|it| (it.name.clone(), it.id())));
        ids.sort_by(|a, b| a.0.cmp(&b.0));
        if names.is_some_and(|names| names.iter().any(is_locked)) || ids != self.known(names) {
            let _changing = self.changing.lock();
            listed = database.list(names)?;
            self.adopt(&listed, names, &mut progress);
        }
        for Listed { name, tip, .. } in listed {
            let collection = self.collections.read().get(&name).cloned();
            let Some(collection) = collection.filter(|it| it.tip() != tip) else { continue };
            match collection.reach(tip.token) {
                Ok(()) => progress.has_moved = true,
                Err(error) if name == CollectionName::ARCHIVE => return Err(error),
                Err(error) => progress.failures.push((name, error)),
            }
        }
        self.load_api_keys().and(Ok(progress))
    }

    /// Those of `names` that it has, loaded or not, in order of name.
    fn known(&self, names: Option<&[&str]>) -> Vec<(String, CollectionId)> {
        let mut known = Vec::new();
        let mut note = |name: &String, id| {
            if names.is_none_or(|names| names.contains(&name.as_str())) {
                known.push((name.clone(), id));
            }
        };
        self.locked.read().iter().for_each(|(name, (_, stored))| note(name, stored.id()));
        self.damaged.read().iter().for_each(|(name, it)| note(name, it.stored.id()));
        self.collections.read().iter().for_each(|(name, it)| note(name, it.manifest.id));
        known.sort_by(|a, b| a.0.cmp(&b.0));
        known
    }

    /// Forgets the collections that were dropped, and loads the new. The caller holds `changing`.
    fn adopt(&self, listed: &[Listed], names: Option<&[&str]>, progress: &mut Progress) {
        let known = self.known(names);
        for (name, _) in known.iter().filter(|(_, id)| !listed.iter().any(|it| it.id() == *id)) {
            self.locked.write().remove(name);
            self.damaged.write().remove(name);
            let dropped = self.collections.write().remove(name);
            dropped.inspect(|it| it.is_closing.store(true, Ordering::Relaxed));
        }
        for new in listed.iter().filter(|it| !known.iter().any(|(_, id)| it.id() == *id)) {
            let survey = Survey::of(vec![Arc::new(new.clone())], &self.master);
            let error = match survey.and_then(|survey| self.take_in(survey)) {
                Ok(()) => continue,
                Err(OpenError::Collection(_, error)) => error,
                Err(error) => Error::Node(error.to_string()),
            };
            progress.failures.push((new.name.clone(), error));
        }
    }

    /// The threads end with the engine.
    pub(super) fn follow_in_background(self: &Arc<Self>) {
        let engine = Arc::downgrade(self);
        std::thread::spawn(move || {
            let mut logged_at: Option<Instant> = None;
            while let Some(outcome) = engine.upgrade().map(|engine| engine.follow_once()) {
                std::thread::sleep(match outcome {
                    Ok(true) => POLL_WHEN_BUSY,
                    Ok(false) => POLL_WHEN_IDLE,
                    Err((name, error)) => {
                        if logged_at.is_none_or(|time| time.elapsed() > 30 * RETRY_AFTER) {
                            tracing::error!(
                                collection = name,
                                "cannot follow other nodes: {error}"
                            );
                            logged_at = Some(Instant::now());
                        }
                        RETRY_AFTER
                    }
                });
            }
        });
        // Apart, since erasing a large generation takes long.
        let (engine, database) = (Arc::downgrade(self), self.database().cloned());
        std::thread::spawn(move || {
            while let Some(database) = database.as_ref().filter(|_| engine.strong_count() > 0) {
                match database.clear_leftovers() {
                    Ok(()) | Err(StoreError::Unreachable(_)) => {}
                    Err(error) => tracing::error!("cannot erase what a lost node left: {error}"),
                }
                std::thread::sleep(SWEEP_EVERY);
            }
        });
    }

    /// Returns whether anything was new.
    fn follow_once(&self) -> std::result::Result<bool, (Option<String>, Error)> {
        let Progress { has_moved, failures } = self.catch_up_with(None).map_err(|it| (None, it))?;
        self.stop_jobs_ended_elsewhere().map_err(|error| (None, error))?;
        let mut failures =
            failures.into_iter().filter(|it| !matches!(it.1, Error::NoSuchCollection));
        failures.next().map_or(Ok(has_moved), |(name, error)| Err((Some(name), error)))
    }
}
