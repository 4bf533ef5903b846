//! The requester of a homomorphic comparison, over HTTP.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Client, ClientError};
use crate::model::{CollectionName, Invalid};
use crate::protocol::{Comparison, DecryptionRequest, KeyHolder, KeySession, Requester};

#[derive(Debug, thiserror::Error)]
pub enum ComparisonError {
    #[error("with the {0}: {1}")]
    Call(&'static str, ClientError),
    #[error("the {0} sent a reply that is not of the protocol")]
    Garbled(&'static str),
    #[error("a reply is unsound: {0}")]
    Unsound(#[from] Invalid),
}

struct Party<'a>(&'static str, &'a Client);

impl Party<'_> {
    fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T, ComparisonError> {
        let body = serde_json::to_string(body).expect("a message is JSON");
        let reply =
            self.1.post(path, body).map_err(|error| ComparisonError::Call(self.0, error))?;
        serde_json::from_value(reply).map_err(|_| ComparisonError::Garbled(self.0))
    }
}

enum KeyPlace<'a> {
    Here(KeyHolder),
    Anonymizer(Party<'a>, KeySession),
}

/// Compares the requester's set with the items `ids` of the supporter's `collection`. Without an
/// `anonymizer`, the key stays in this process.
///
/// ```no_run
/// use nearveil::client::{Client, compare};
/// use nearveil::model::CollectionName;
/// use nearveil::protocol::{Method, Requester};
///
/// let basket = ["milk", "eggs"].map(String::from).into();
/// let requester = Requester::new(basket, Method::Jaccard { bins: Method::USUAL_BINS })?;
/// let (shop, segments) = (Client::new("http://127.0.0.1:7420", None)?, CollectionName::new("segments")?);
/// let results = compare(requester, &shop, &segments, vec!["families".into()], None)?;
/// println!("{} within {:?}", results[0].similarity, results[0].interval);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn compare(
    requester: Requester,
    supporter: &Client,
    collection: &CollectionName,
    ids: Vec<String>,
    anonymizer: Option<&Client>,
) -> Result<Vec<Comparison>, ComparisonError> {
    // The key comes first, so that a wrong anonymizer costs no budget.
    let key = match anonymizer.map(|client| Party("anonymizer", client)) {
        Some(party) => {
            let session = party.post("/v1/anonymizer/sessions", &serde_json::json!({}))?;
            KeyPlace::Anonymizer(party, session)
        }
        None => KeyPlace::Here(KeyHolder::generate()),
    };
    let public_key = match &key {
        KeyPlace::Here(holder) => holder.public_key(),
        KeyPlace::Anonymizer(_, session) => session.public_key.clone(),
    };
    let (supporter, measure) = (Party("supporter", supporter), requester.measure());
    let path = format!("/v1/collections/{}/compare", collection.as_str());
    let (offered, offer) = requester.offer(ids, public_key)?;
    let (asked, question) = offered.ask(supporter.post(&path, &offer)?)?;
    let (relayed, answers) = asked.relay(supporter.post(&format!("{path}/answer"), &question)?)?;
    Ok(relayed.conclude(match key {
        KeyPlace::Here(holder) => holder.decrypt(measure, &answers)?,
        KeyPlace::Anonymizer(party, KeySession { token, .. }) => {
            party.post("/v1/anonymizer/decrypt", &DecryptionRequest { token, measure, answers })?
        }
    })?)
}
