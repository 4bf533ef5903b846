//! What a purge and a snapshot keep of a log: the live items, the ledger and the fingerprint.

use crate::engine::state::log::Logged;
use crate::engine::{Error, Result};
use crate::privacy::{Entry, Guard, Ledger};
use crate::store::RowNumber;

pub struct Survivors {
    /// The rows of the live items that are still to come, ascending.
    alive: std::iter::Peekable<std::vec::IntoIter<RowNumber>>,
    /// The counts that have no entry yet. An id needs only its last.
    uncounted: Ledger,
}

impl Survivors {
    /// Both must be of the same moment.
    pub fn new(alive: Vec<RowNumber>, ledger: Ledger) -> Self {
        Self { alive: alive.into_iter().peekable(), uncounted: ledger }
    }

    /// What is left of an entry. Entries must come in order.
    pub fn keep<'a>(&mut self, guard: &Guard, logged: Logged<'a>) -> Option<Logged<'a>> {
        if self.alive.next_if_eq(&logged.row).is_some()
            || matches!(logged.entry, Entry::Fingerprint(_))
        {
            return Some(logged);
        }
        let (key, releases) = guard.ledger_count(&logged.entry)?;
        let entry = Entry::Spent { key, releases };
        self.uncounted.take(key, releases).then_some(Logged { entry, ..logged })
    }

    /// A copy that lacks a row must not pass for the collection.
    pub fn check_complete(&mut self) -> Result<()> {
        self.alive.peek().map_or(Ok(()), |row| Err(Error::damaged(format!("row {row} is missing"))))
    }
}

#[cfg(test)]
mod tests {
    use crate::engine::Engine;
    use crate::model::{CollectionName, Content, Id, IfExists, Record};

    #[test]
    fn only_the_last_count_of_an_id_survives() {
        let settings = r#"{"kind": "vector", "dim": 1,
            "privacy": {"mode": "noise", "epsilon": 8, "radius": 0.1, "max_releases": 50}}"#;
        let (engine, name) = (Engine::in_memory(), CollectionName::new("a").unwrap());
        let (collection, _) =
            engine.create(name, serde_json::from_str(settings).unwrap(), None).unwrap();
        let id = Id::new("x").unwrap();
        let write = || {
            let content = Content::Vector(vec![1.0].into());
            let record = Record { id: id.clone(), content, payload: None };
            collection.upsert(vec![record], IfExists::Replace)
        };
        let bytes = || collection.clone().snapshot().unwrap().flat_map(Result::unwrap).count();

        write().unwrap();
        let after_one = bytes();
        (1..50).for_each(|_| _ = write().unwrap());
        assert_eq!(bytes(), after_one);

        collection.delete(vec![id.clone()]).unwrap();
        collection.purge().unwrap();
        assert!(write().is_err());
    }
}
