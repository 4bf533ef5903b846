//! Makes a node take in every write that any node has acknowledged, before it handles a request.

use std::time::Duration;

use axum::http::Method;
use compact_str::CompactString;

use super::problem::Problem;
use super::work::{blocking, cataloguing};
use super::{App, policy};
use crate::engine::Error;

/// How long a route that can do without the database waits for it.
const BRIEF: Duration = Duration::from_millis(500);

/// What a request may read, besides the API keys.
pub enum Reach<'a> {
    /// Nothing more. It is answered without the database too, so that an outage can be watched.
    Keys,
    Collection(&'a str),
    Everything,
}

impl<'a> Reach<'a> {
    pub fn of(method: &Method, route: Option<&str>, collection: Option<&'a str>) -> Self {
        let Some(route) = route.filter(|&it| it != "/metrics" && it != "/v1/info") else {
            return Self::Keys;
        };
        match (method.as_str(), route.strip_prefix(policy::COLLECTION), collection) {
            // These name other collections, or must work on one that cannot be followed.
            (_, Some("/link"), _)
            | ("PUT", Some("" | "/snapshot"), _)
            | ("DELETE", Some(""), _) => Self::Everything,
            (_, _, Some(name)) => Self::Collection(name),
            _ => Self::Everything,
        }
    }

    pub async fn catch_up(self, app: &App) -> Result<(), Problem> {
        if let Self::Keys = self {
            if let Some(engine) = app.engine.get().filter(|it| it.is_connected()).cloned() {
                let catching_up = cataloguing(move || Ok(engine.catch_up_with_keys()));
                let _ = tokio::time::timeout(BRIEF, catching_up).await;
            }
            return Ok(());
        }
        let engine = app.engine.wait().await;
        let Self::Collection(name) = self else {
            let engine = engine.clone();
            return cataloguing(move || Ok(engine.catch_up_with_all()?)).await;
        };
        let (tips, engine, name) = (engine.tips(name), engine.clone(), CompactString::from(name));
        let catch_up = move || Ok(engine.catch_up(&name)?);
        match (tips, app.watch.get()) {
            (Some(tips), Some(watch)) if watch.are_last(tips).await.map_err(Error::Store)? => {
                Ok(())
            }
            (Some(_), _) => blocking(catch_up).await,
            (None, _) => cataloguing(catch_up).await,
        }
    }
}
