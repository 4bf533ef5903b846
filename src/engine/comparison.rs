//! A collection as the supporter of homomorphic comparisons. The ledger counts each item's.

use std::collections::HashSet;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::nodes::{self, Topic};
use super::write::plan::{Change, check_comparable};
use super::{Collection, Error, Result};
use crate::model::{CompareSpec, Content, Id, Invalid};
use crate::protocol::{Answers, Offer, Question, Supporter, Terms};

/// What was said in a comparison so far.
pub(super) type Session = (Offer, Terms);

/// Takes the session with that token from the node that opened it.
#[derive(Serialize, Deserialize)]
pub struct HandOver(ByteBuf);

impl nodes::Question for HandOver {
    const TOPIC: Topic = Topic::HandOver;
    /// As JSON.
    type Answer = Option<String>;

    fn answer(&self, collection: &Collection) -> Result<Option<String>> {
        let session = collection.comparisons.take(&self.0, Instant::now());
        Ok(session.map(|session| serde_json::to_string(&session).expect("messages are JSON")))
    }
}

fn ids_of(offer: &Offer) -> std::result::Result<Vec<Id>, Invalid> {
    let mut seen = HashSet::new();
    let id = |(at, id): (usize, &String)| {
        let id = if seen.insert(id.clone()) {
            Id::new(id)
        } else {
            Err(Invalid::new("", "is given twice"))
        };
        id.map_err(|error| error.at("ids", at))
    };
    offer.ids.iter().enumerate().map(id).collect()
}

impl Collection {
    fn comparison_settings(&self) -> Result<CompareSpec> {
        self.settings().spec().compare.ok_or(Error::NoComparisons)
    }

    /// Nothing is charged if this fails.
    pub fn open_comparison(&self, offer: &Offer) -> Result<Terms> {
        let settings = self.comparison_settings()?;
        let (supporter, ids) = (Supporter::open(offer, settings.epsilon)?, ids_of(offer)?);
        check_comparable(&self.facts(&ids)?, settings.most())?;

        let (terms, token) = (supporter.terms(), supporter.session());
        let charged = supporter.reveals_seed().then_some(ids);
        if !self.comparisons.keep(&token, (offer.clone(), terms.clone()), Instant::now()) {
            return Err(Error::TooManySessions);
        }
        let charge = charged.map_or(Ok(()), |ids| self.charge(ids, settings));
        charge.inspect_err(|_| drop(self.comparisons.take(&token, Instant::now()))).and(Ok(terms))
    }

    /// The session ends here, whether or not the question is sound.
    pub fn answer_comparison(&self, question: &Question) -> Result<Answers> {
        let settings = self.comparison_settings()?;
        let (offer, terms) = self.take_session(&question.session.0)?;
        let supporter = Supporter::resume(&offer, &terms).ok_or(Error::NoSuchSession)?;
        let ids = ids_of(&offer)?;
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

    fn take_session(&self, token: &[u8]) -> Result<Session> {
        if let Some(session) = self.comparisons.take(token, Instant::now()) {
            return Ok(session);
        }
        let json = self.ask_other_nodes(&HandOver(token.to_vec().into()))?.flatten().next();
        json.and_then(|json| serde_json::from_str(&json).ok()).ok_or(Error::NoSuchSession)
    }

    /// Durably, and for all of `ids` or none.
    fn charge(&self, ids: Vec<Id>, settings: CompareSpec) -> Result<()> {
        let _busy = self.activity.writing();
        self.submit(Change::Charge(ids, settings.most())).map(drop)
    }
}
