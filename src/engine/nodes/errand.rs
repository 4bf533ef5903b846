//! Gets one message answered by any node that can, going on to the next if one fails or is slow.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use super::Node;
use crate::crypto;
use crate::engine::{Error, Result};
use crate::store::{NodeId, Shard};

/// A node that has vanished refuses nothing, so another is asked as well after this long.
const SLOW: Duration = Duration::from_secs(1);
const MESSAGE: &[u8] = b"message";

#[derive(Clone, Copy)]
pub enum Target {
    Shard(Shard),
    Node(NodeId),
}

/// What a node says to a message.
#[derive(serde::Serialize, serde::Deserialize)]
pub enum Reply {
    Answer(#[serde(with = "serde_bytes")] Vec<u8>),
    /// Every node would say these two.
    TooLarge(String),
    Refused(String),
    Failed(String),
}

impl Node {
    pub(super) fn open_message<'a>(&self, sealed: &'a mut [u8]) -> Option<&'a [u8]> {
        crypto::open(&self.message_key, MESSAGE, sealed).ok()
    }

    /// `stamp` binds a reply to its message, so that an old one cannot be played back.
    pub(super) fn seal_reply(&self, reply: &Reply, stamp: &[u8]) -> Vec<u8> {
        let mut bytes = postcard::to_stdvec(reply).expect("a vector takes any reply");
        crypto::seal(&self.message_key, stamp, &mut bytes);
        bytes
    }
}

/// The end of a sealed message, which is random.
pub fn stamp(sealed: &[u8]) -> &[u8] {
    &sealed[sealed.len().saturating_sub(32)..]
}

pub struct Errand {
    node: Arc<Node>,
    target: Target,
    sealed: Arc<Vec<u8>>,
    tried: Vec<NodeId>,
    awaited: Vec<NodeId>,
    sender: mpsc::Sender<(NodeId, Reply)>,
    replies: mpsc::Receiver<(NodeId, Reply)>,
}

impl Errand {
    /// It is under way on return.
    pub fn start(node: &Arc<Node>, target: Target, mut message: Vec<u8>) -> Self {
        crypto::seal(&node.message_key, MESSAGE, &mut message);
        let ((sender, replies), (tried, awaited)) = (mpsc::channel(), Default::default());
        let (node, sealed) = (node.clone(), message.into());
        let mut errand = Self { node, target, sealed, tried, awaited, sender, replies };
        errand.ask_another();
        errand
    }

    /// Returns whether there was one.
    fn ask_another(&mut self) -> bool {
        let picked = self.node.pick(|row| match self.target {
            _ if self.tried.contains(&row.node) => false,
            Target::Shard(shard) => row.shard == shard,
            Target::Node(node) => row.node == node,
        });
        let Some((id, url)) = picked else { return false };
        self.tried.push(id);
        self.awaited.push(id);
        let (node, sealed, sender) = (self.node.clone(), self.sealed.clone(), self.sender.clone());
        std::thread::spawn(move || {
            let open = |mut reply: Vec<u8>| {
                let reply = crypto::open(&node.message_key, stamp(&sealed), &mut reply).ok()?;
                postcard::from_bytes(reply).ok()
            };
            let reply = match node.courier.deliver(&url, &node.pass, &sealed).map(open) {
                Ok(reply) => reply.unwrap_or_else(|| Reply::Failed("its reply is forged".into())),
                Err(error) => Reply::Failed(error.to_string()),
            };
            if let Reply::Failed(cause) = &reply
                && node.suspect(id)
            {
                tracing::warn!("the node at {url} gave no answer: {cause}");
            }
            // Another may have answered first.
            let _ = sender.send((id, reply));
        });
        true
    }

    /// `None` if no node answers.
    pub fn finish(mut self) -> Result<Option<Vec<u8>>> {
        loop {
            if self.awaited.is_empty() && !self.ask_another() {
                // One may have joined since the last heartbeat.
                self.node.look_for_others()?;
                if !self.ask_another() {
                    return Ok(None);
                }
            }
            match self.replies.recv_timeout(SLOW) {
                Ok((_, Reply::Answer(answer))) => return Ok(Some(answer)),
                Ok((_, Reply::TooLarge(limit))) => return Err(Error::ReplyTooLarge(limit)),
                Ok((_, Reply::Refused(cause))) => return Err(Error::Node(cause)),
                Ok((id, Reply::Failed(_))) => self.awaited.retain(|&other| other != id),
                Err(_) => {
                    let members = self.node.others();
                    self.awaited.retain(|id| members.contains(id));
                    self.awaited.iter().for_each(|&id| _ = self.node.suspect(id));
                    self.ask_another();
                }
            }
        }
    }
}
