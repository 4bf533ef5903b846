//! This node's row in the table of nodes, and what it knows of the others'.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use rand::seq::IteratorRandom;

use super::Courier;
use crate::crypto::Key;
use crate::engine::jobs::queue::Control;
use crate::store::{Database, LAPSE, NodeId, NodeRow, Result, Shard};

const HEARTBEAT: Duration = Duration::from_secs(1);

pub struct Node {
    pub database: Database,
    pub(super) courier: Box<dyn Courier>,
    /// Seals messages. Holding it is what makes a process one of the nodes.
    pub(super) message_key: Key,
    /// Lets a message be read at all. It is sent in the clear, and opens nothing.
    pub(super) pass: String,
    signing_key: Key,
    url: String,
    is_serving: AtomicBool,
    jobs: Mutex<HashMap<String, Arc<Control>>>,
    /// When the row was last written. Held meanwhile, so that an older row never follows a newer.
    written_at: Mutex<Instant>,
    is_connected: AtomicBool,
    others: RwLock<Vec<NodeRow>>,
    /// Those that have lately failed to answer, and when.
    suspects: Mutex<HashMap<NodeId, Instant>>,
    heartbeat: Mutex<Option<(mpsc::Sender<()>, JoinHandle<()>)>>,
}

/// A job that other nodes take to be running, until this is dropped.
pub struct Announced(Arc<Node>, String);

impl Drop for Announced {
    fn drop(&mut self) {
        self.0.jobs.lock().remove(&self.1);
    }
}

impl Node {
    pub(super) fn start(
        database: Database,
        master: &Key,
        url: String,
        courier: Box<dyn Courier>,
    ) -> Result<Arc<Self>> {
        let node = Arc::new(Self {
            database,
            courier,
            message_key: master.derive("nearveil 1 node messages"),
            pass: hex::encode(master.derive("nearveil 1 node pass").expose()),
            signing_key: master.derive("nearveil 1 node rows"),
            url,
            is_serving: false.into(),
            jobs: Mutex::default(),
            written_at: Instant::now().into(),
            is_connected: true.into(),
            others: RwLock::default(),
            suspects: Mutex::default(),
            heartbeat: None.into(),
        });
        node.write_row()?;
        let ((stop, stopped), beating) = (mpsc::channel(), node.clone());
        *node.heartbeat.lock() = Some((stop, std::thread::spawn(move || beating.beat(&stopped))));
        Ok(node)
    }

    pub(super) fn begin_serving(&self) -> Result<()> {
        self.is_serving.store(true, Ordering::Relaxed);
        self.write_row()?;
        self.look_for_others()
    }

    /// Removes its row.
    pub fn leave(&self) {
        if let Some((stop, thread)) = self.heartbeat.lock().take() {
            drop(stop);
            // If it has panicked, it has said so.
            let _ = thread.join();
        }
    }

    fn beat(&self, stopped: &mpsc::Receiver<()>) {
        let mut unbroken_since = Instant::now();
        while stopped.recv_timeout(HEARTBEAT) == Err(mpsc::RecvTimeoutError::Timeout) {
            let last = *self.written_at.lock();
            let outcome = self.write_row().and_then(|()| {
                // After an outage every row is old, so the others get the time to write theirs.
                if last.elapsed() > LAPSE / 2 {
                    unbroken_since = Instant::now();
                } else if unbroken_since.elapsed() > LAPSE / 2 {
                    self.database.evict_lapsed_nodes()?;
                }
                self.look_for_others()
            });
            match (self.is_connected.swap(outcome.is_ok(), Ordering::Relaxed), outcome) {
                (true, Err(error)) => tracing::error!("{error}"),
                (false, Ok(())) => tracing::info!("the database is back"),
                _ => {}
            }
        }
        if self.is_connected()
            && let Err(error) = self.database.remove_own_node()
        {
            tracing::warn!("the other nodes will have to notice that this one has left: {error}");
        }
    }

    pub(super) fn is_connected(&self) -> bool {
        self.is_connected.load(Ordering::Relaxed)
    }

    /// Keeps whoever can write to the database from sending nodes to an address of their choice.
    fn signature(&self, node: NodeId, shard: Shard, url: &str) -> blake3::Hash {
        self.signing_key.keyed_hash(format!("{node} {shard} {url}").as_bytes()).into()
    }

    fn write_row(&self) -> Result<()> {
        let mut written_at = self.written_at.lock();
        let (node, shard) = (self.database.node(), self.database.shard());
        let jobs: HashMap<_, _> =
            self.jobs.lock().iter().map(|(id, control)| (id.clone(), control.progress())).collect();
        self.database.write_node(&NodeRow {
            node,
            shard,
            url: self.url.clone(),
            signature: self.signature(node, shard, &self.url).as_bytes().into(),
            is_serving: self.is_serving.load(Ordering::Relaxed),
            jobs: serde_json::to_string(&jobs).expect("progress is JSON"),
        })?;
        *written_at = Instant::now();
        Ok(())
    }

    fn read_others(&self) -> Result<Vec<NodeRow>> {
        let mut rows = self.database.other_nodes()?;
        rows.retain(|it| {
            it.is_serving && self.signature(it.node, it.shard, &it.url) == it.signature[..]
        });
        Ok(rows)
    }

    pub(super) fn look_for_others(&self) -> Result<()> {
        let rows = self.read_others()?;
        *self.others.write() = rows;
        Ok(())
    }

    pub(super) fn others(&self) -> Vec<NodeId> {
        self.others.read().iter().map(|row| row.node).collect()
    }

    /// One of the nodes that `fits`, at random, and a suspect only if there is no other.
    pub(super) fn pick(&self, fits: impl Fn(&NodeRow) -> bool) -> Option<(NodeId, String)> {
        let (others, mut suspects) = (self.others.read(), self.suspects.lock());
        suspects.retain(|_, since| since.elapsed() < LAPSE);
        let among = |is_suspect| {
            let rows = others
                .iter()
                .filter(|it| fits(it) && suspects.contains_key(&it.node) == is_suspect);
            rows.choose(&mut rand::rng())
        };
        among(false).or_else(|| among(true)).map(|row| (row.node, row.url.clone()))
    }

    /// Returns whether that is news.
    pub(super) fn suspect(&self, node: NodeId) -> bool {
        self.suspects.lock().insert(node, Instant::now()).is_none()
    }

    pub(super) fn replicas(&self) -> Vec<(Shard, usize)> {
        let (own, others) = (self.database.shard(), self.others.read());
        let count = |shard| others.iter().filter(|it| it.shard == shard).count();
        own.all().map(|shard| (shard, count(shard) + usize::from(shard == own))).collect()
    }

    /// It must come before the job is filed as running, or another node would take it for lost.
    pub fn announce(self: &Arc<Self>, id: &str, control: &Arc<Control>) -> Result<Announced> {
        self.jobs.lock().insert(id.into(), control.clone());
        let announced = Announced(self.clone(), id.into());
        self.write_row().and(Ok(announced))
    }

    /// `None` if no other node runs that job.
    pub fn progress_elsewhere(&self, id: &str) -> Result<Option<f32>> {
        let progress =
            |row: NodeRow| serde_json::from_str::<HashMap<String, f32>>(&row.jobs).ok()?.remove(id);
        Ok(self.read_others()?.into_iter().find_map(progress))
    }
}
