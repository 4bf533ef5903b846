//! An engine as one of several nodes on a database. `docs/scaling.md` explains the design.
//!
//! The database orders all writes, and each node follows them. Nodes speak to each other only to
//! ask what another's memory holds.

mod adoption;
mod answering;
mod errand;
mod following;
mod membership;
mod messages;
mod wire;

use std::io;
use std::sync::Arc;
use std::time::Duration;

pub(super) use self::following::Following;
pub(super) use self::membership::{Announced, Node};
pub(super) use self::messages::{Question, Topic};
pub(super) use self::wire::{SentId, SentPayload, SentQuery};
use super::catalog::loading::Survey;
use super::catalog::master_key::MasterKey;
use super::{Engine, Error, MasterKeyFile, OpenError};
use crate::store::{Database, DatabaseUrl, Repository, Shard};

/// Carries sealed messages to other nodes.
pub trait Courier: Send + Sync {
    /// Has the node at `url` [reply](Engine::reply_to_node), once it has
    /// [checked](Engine::is_node_pass) the pass.
    fn deliver(&self, url: &str, pass: &str, message: &[u8]) -> io::Result<Vec<u8>>;
}

pub struct NodeOptions {
    pub database: DatabaseUrl,
    pub shard: Shard,
    /// Where other nodes reach this one.
    pub url: String,
    pub courier: Box<dyn Courier>,
    /// Every node must have the same key.
    pub master_key: MasterKeyFile,
    pub purge_deadline: Duration,
}

impl Engine {
    /// Joins the nodes of a database, and returns once its shard of every collection is loaded.
    /// From then on it follows their writes within a moment, or at once on [`Engine::catch_up`].
    pub fn join(options: NodeOptions) -> Result<Arc<Self>, OpenError> {
        let NodeOptions { database, shard, url, courier, master_key, purge_deadline } = options;
        let unusable = |error| OpenError::Unusable(database.to_string(), error);
        let failed = |error| OpenError::Collection(database.to_string(), error);
        let master = MasterKey::load(&master_key, None)?;
        let database = Database::open(&database, shard).map_err(unusable)?;
        let key = master.shared_through(&database)?;
        let survey = Survey::of(database.collections().map_err(unusable)?, &master)?;

        let node = Node::start(database.clone(), &key, url, courier).map_err(unusable)?;
        let repository: Box<dyn Repository> = Box::new(database);
        let engine =
            Arc::new(Self::start(Some(repository), Some(node.clone()), master, purge_deadline));
        engine.take_in(survey)?;
        // Every request looks for new API keys in it, which is simpler if it always exists.
        match engine.archive_or_new() {
            Ok(_) | Err(Error::NameTaken) => {}
            Err(error) if error.shows_damage() => {}
            Err(error) => return Err(failed(error)),
        }
        engine.catch_up_with_all().map_err(failed)?;
        node.begin_serving().map_err(unusable)?;
        engine.follow_in_background();
        Ok(engine)
    }

    /// `None` unless it is a node.
    pub fn database(&self) -> Option<&Database> {
        self.node.as_ref().map(|node| &node.database)
    }

    /// False for a node that has lost the database.
    pub fn is_connected(&self) -> bool {
        self.node.as_ref().is_none_or(|node| node.is_connected())
    }

    /// How many nodes serve each shard, this one included, as it last saw them.
    pub fn replicas(&self) -> Vec<(Shard, usize)> {
        self.node.as_ref().map_or(vec![(Shard::WHOLE, 1)], |node| node.replicas())
    }
}
