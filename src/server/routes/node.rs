//! Takes other nodes' messages. It is no part of the API, and is not in the spec.

use std::io::Read;
use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};

use crate::api::NODE_PASS_HEADER;
use crate::memory;
use crate::server::App;
use crate::server::body::{self, Upload};
use crate::server::problem::Problem;
use crate::server::work::at_once;

const STEP_BYTES: u64 = 4 << 20;

/// It waits in no lane: the asker holds a place in its own, and two full lanes would wait for each other.
pub async fn reply(
    State(app): State<Arc<App>>,
    headers: HeaderMap,
    mut upload: Upload,
) -> Result<Vec<u8>, Problem> {
    let stranger = || {
        let detail = "only the nodes of one database, which share a master key, may call this";
        Problem::new(StatusCode::FORBIDDEN, "not_a_node", detail)
    };
    let engine = app.engine.get().ok_or_else(Problem::still_loading)?.clone();
    if !headers.get(NODE_PASS_HEADER).is_some_and(|pass| engine.is_node_pass(pass.as_bytes())) {
        return Err(stranger());
    }
    at_once(move || {
        let mut message = Vec::new();
        while upload
            .by_ref()
            .take(STEP_BYTES)
            .read_to_end(&mut message)
            .map_err(|_| body::cut_short())?
            > 0
        {
            memory::check(message.len())?;
        }
        engine.reply_to_node(message).ok_or_else(stranger)
    })
    .await
}
