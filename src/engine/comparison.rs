//! A collection as the supporter of homomorphic comparisons. The ledger counts each item's.

use std::collections::HashSet;
use std::time::Instant;

use super::plan::Change;
use super::state::State;
use super::{Collection, Error, Result};
use crate::model::{CompareSpec, Content, Id, Invalid};
use crate::privacy::{Guard, LedgerKey};
use crate::protocol::{Answers, Offer, Question, Supporter, Terms};

pub(super) struct Session {
    supporter: Supporter,
    ids: Vec<Id>,
}

impl State {
    /// How often each item has been compared, unless one is missing or has had its `most`.
    /// `pending` knows of charges that are not committed yet.
    pub(super) fn comparisons_of(
        &self,
        guard: &Guard,
        ids: &[Id],
        most: u32,
        pending: impl Fn(LedgerKey) -> Option<u32>,
    ) -> Result<Vec<(LedgerKey, u32)>> {
        let count = |(at, id)| {
            self.items.find(id).ok_or(Error::NoSuchCompared(at))?;
            let key = guard.ledger_key(id);
            let count = pending(key).unwrap_or_else(|| self.ledger.releases(key));
            if count < most { Ok((key, count)) } else { Err(Error::ComparisonsSpent(at)) }
        };
        ids.iter().enumerate().map(count).collect()
    }
}

impl Collection {
    fn comparison_settings(&self) -> Result<CompareSpec> {
        self.settings().spec().compare.ok_or(Error::NoComparisons)
    }

    /// Nothing is charged if this fails.
    pub fn open_comparison(&self, offer: &Offer) -> Result<Terms> {
        let settings = self.comparison_settings()?;
        let (supporter, mut ids) = (Supporter::open(offer, settings.epsilon)?, Vec::new());
        let mut seen = HashSet::new();
        for (at, id) in offer.ids.iter().enumerate() {
            if !seen.insert(id) {
                return Err(Invalid::new("", "is given twice").at("ids", at).into());
            }
            ids.push(Id::new(id).map_err(|error| error.at("ids", at))?);
        }
        self.peek(|state| state.comparisons_of(&self.guard, &ids, settings.most(), |_| None))?;

        let (terms, token) = (supporter.terms(), supporter.session());
        let charged = supporter.reveals_seed().then(|| ids.clone());
        if !self.comparisons.keep(&token, Session { supporter, ids }, Instant::now()) {
            return Err(Error::TooManySessions);
        }
        let charge = charged.map_or(Ok(()), |ids| self.charge(ids, settings));
        charge.inspect_err(|_| drop(self.comparisons.take(&token, Instant::now()))).and(Ok(terms))
    }

    /// The session ends here, whether or not the question is sound.
    pub fn answer_comparison(&self, question: &Question) -> Result<Answers> {
        let settings = self.comparison_settings()?;
        let session = self.comparisons.take(&question.session.0, Instant::now());
        let Session { supporter, ids } = session.ok_or(Error::NoSuchSession)?;
        let (is_charged, checked) = (supporter.reveals_seed(), supporter.check(question)?);
        let answer = |(at, id): (usize, &Id)| {
            let item =
                self.get(std::slice::from_ref(id))?.pop().ok_or(Error::NoSuchCompared(at))?;
            let Some(Content::Set(set)) = &item.content else {
                return Err(Error::damaged("a set has lost its elements"));
            };
            Ok(checked.answer(&Vec::from_iter(set.iter().map(|element| &**element))))
        };
        let answers = ids.iter().enumerate().map(answer).collect::<Result<_>>()?;
        if !is_charged {
            self.charge(ids, settings)?;
        }
        Ok(Answers { answers })
    }

    /// Durably, and for all of `ids` or none.
    fn charge(&self, ids: Vec<Id>, settings: CompareSpec) -> Result<()> {
        let _busy = self.activity.writing();
        self.submit(Change::Charge(ids, settings.most())).map(drop)
    }
}
