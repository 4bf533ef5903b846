//! Puts queries to every shard, and merges the hits.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::search::{Batch, ReplySize, Subjects};
use crate::engine::nodes::{Question, SentId, SentPayload, SentQuery, Topic};
use crate::engine::{Collection, Error, Result};
use crate::model::{Answer, Hit, Query, Subject, Unhurried};
use crate::store::RowNumber;

#[derive(Serialize, Deserialize)]
pub struct Search<'a> {
    queries: Vec<SentQuery<'a>>,
    /// The stored items that queries name, of which each shard has only its own.
    subjects: Vec<ByteBuf>,
}

/// One shard's answer to one query.
#[derive(Serialize, Deserialize)]
pub struct Part {
    hits: Vec<SentHit>,
    truncated: bool,
}

#[derive(Serialize, Deserialize)]
struct SentHit {
    id: SentId,
    score: f32,
    /// Of equal scores the earlier row goes first, as it would on one node.
    row: RowNumber,
    payload: Option<SentPayload>,
}

impl Question for Search<'_> {
    const TOPIC: Topic = Topic::Search;
    type Answer = Vec<Part>;

    fn answer(&self, collection: &Collection) -> Result<Vec<Part>> {
        let subjects = collection.open_sent(&self.subjects)?;
        let subjects = subjects.into_iter().map(|it| (it.id().clone(), it)).collect();
        let queries = Vec::from_iter(self.queries.iter().map(|query| &query.0));
        let answers = collection.search_own_shard(&queries, &Batch::with(subjects), &Unhurried)?;
        let state = collection.state.read();
        let sent = |Hit { id, score, payload }| {
            let row = state.items.find(&id).map_or(RowNumber::MAX, |it| state.items.stored(it).row);
            SentHit { id: SentId(id), score, row, payload: payload.map(SentPayload) }
        };
        let part = |it: Answer| Part {
            hits: it.hits.into_iter().map(sent).collect(),
            truncated: it.truncated,
        };
        Ok(answers.into_iter().map(part).collect())
    }
}

impl Collection {
    /// An error names the query at fault.
    pub(in crate::engine) fn search_every_shard(&self, queries: &[Query]) -> Result<Vec<Answer>> {
        for (at, query) in queries.iter().enumerate() {
            query.check(self.settings()).map_err(|error| error.at("queries", at))?;
        }
        let subjects = self.subjects(queries)?;
        let search = Search {
            queries: queries.iter().cloned().map(SentQuery).collect(),
            subjects: self.seal_to_send(subjects.values()),
        };
        let mut shards =
            Vec::from_iter(self.ask_every_shard(&search)?.into_iter().map(Vec::into_iter));
        let size = ReplySize::default();
        let merge = |query| self.merged(query, shards.iter_mut().filter_map(Iterator::next), &size);
        queries.iter().map(merge).collect()
    }

    fn subjects(&self, queries: &[Query]) -> Result<Subjects> {
        let named =
            Vec::from_iter(queries.iter().enumerate().filter_map(
                |(at, query)| match &query.subject {
                    Subject::Item(id) => Some((at, id)),
                    Subject::Content(_) => None,
                },
            ));
        let releases = self.read_by_id(&Vec::from_iter(named.iter().map(|it| it.1)), |it| it)?;
        let subjects: Subjects = releases.into_iter().map(|it| (it.id().clone(), it)).collect();
        match named.into_iter().find(|(_, id)| !subjects.contains_key(*id)) {
            Some((at, _)) => Err(Error::NoSuchSubject(Some(at))),
            None => Ok(subjects),
        }
    }

    fn merged(
        &self,
        query: &Query,
        parts: impl Iterator<Item = Part>,
        size: &ReplySize,
    ) -> Result<Answer> {
        let (mut hits, mut truncated) = (Vec::new(), false);
        for part in parts {
            hits.extend(part.hits);
            truncated |= part.truncated;
        }
        let merit = |hit: &SentHit| self.settings().merit(hit.score);
        hits.sort_by(|a, b| merit(b).total_cmp(&merit(a)).then(a.row.cmp(&b.row)));
        truncated |= query.threshold.is_some() && hits.len() > query.most_hits();
        hits.truncate(query.most_hits());
        size.count_hits(hits.len())?;
        let hit = |SentHit { id: SentId(id), score, payload, .. }| {
            let payload = payload.map(|it: SentPayload| it.0);
            size.count_payload(payload.as_ref()).and(Ok(Hit { id, score, payload }))
        };
        let hits = hits.into_iter().map(hit).collect::<Result<_>>()?;
        Ok(Answer { hits, estimated: self.settings().scores_are_estimates(), truncated })
    }
}
