//! Tells a request whether its node has applied every commit. Requests share one round trip.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};

use super::connections::Connections;
use super::{Database, Tip};
use crate::store::StoreError;

type Verdict = Result<bool, Arc<StoreError>>;

pub struct Watch(mpsc::UnboundedSender<([Tip; 2], oneshot::Sender<Verdict>)>);

impl Watch {
    /// It runs on the caller's runtime, since waking another thread would cost more than a query.
    pub fn start(Database(shared): &Database) -> Self {
        let connections = Connections::new(&shared.url, shared.node, 1);
        let (sender, mut receiver) =
            mpsc::unbounded_channel::<([Tip; 2], oneshot::Sender<Verdict>)>();
        tokio::spawn(async move {
            // One that arrives during a round trip waits for the next, which starts after it did.
            let mut waiting = Vec::new();
            while receiver.recv_many(&mut waiting, usize::MAX).await > 0 {
                let tips = waiting.iter().flat_map(|(tips, _)| tips);
                let mut collections = Vec::from_iter(tips.map(|tip| &tip.collection.0[..]));
                collections.sort_unstable();
                collections.dedup();
                let sql = "SELECT token FROM nearveil_logs
                           WHERE collection = ANY($1) AND partition = -1 AND is_current";
                let rows = connections.query_async(sql, &[&collections]).await.map_err(Arc::new);
                let tokens =
                    rows.map(|rows| Vec::from_iter(rows.iter().map(|it| it.get::<_, i64>(0))));
                for (tips, reply) in waiting.drain(..) {
                    let are_all =
                        |tokens: &Vec<i64>| tips.iter().all(|it| tokens.contains(&it.token));
                    // Its client may have left.
                    let _ = reply.send(tokens.as_ref().map(are_all).map_err(Arc::clone));
                }
            }
        });
        Self(sender)
    }

    /// Whether `tips` were their collections' last commits at some moment after the call.
    pub async fn are_last(&self, tips: [Tip; 2]) -> Verdict {
        let (reply, verdict) = oneshot::channel();
        let _ = self.0.send((tips, reply));
        verdict.await.unwrap_or_else(|_| Err(StoreError::Closed.into()))
    }
}
