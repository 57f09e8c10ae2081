//! What data servers tell the name server, and what they are told to do.
//!
//! A data server has one request in flight. After any failure it starts a new *session* and
//! reports everything again, so a lost or late message cannot leave the two at odds.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use super::Line;
use crate::edit::Term;
use crate::protocol::calls;
use crate::{BlockId, BlockStatus, Id};

calls! {
    "register": Register => Registered;
    "heartbeat": Heartbeat => Orders;
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Register {
    pub(crate) server: Id,
    pub(crate) session: Id,
    /// `None` until the server has joined one.
    pub(crate) cluster: Option<Id>,
    /// An unspecified IP stands for the one that the request came from.
    pub(crate) address: SocketAddr,
    /// How often it reports, if not as the name server asks.
    pub(crate) heartbeat_ms: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Registered {
    pub(crate) cluster: Id,
    pub(crate) heartbeat_ms: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Heartbeat {
    pub(crate) server: Id,
    pub(crate) session: Id,
    pub(crate) space: Space,
    /// The present condition of replicas that are new to this session, or have changed.
    pub(crate) replicas: Vec<(BlockId, Condition)>,
    /// Whether the session has now told of every replica that there was at its start.
    pub(crate) is_complete: bool,
    /// Orders that have ended, and whether each succeeded.
    pub(crate) finished: Vec<(BlockId, bool)>,
    pub(crate) log: Vec<Line>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Space {
    pub(crate) capacity: u64,
    pub(crate) used: u64,
    pub(crate) replicas: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Condition {
    Sound,
    Damaged,
    Gone,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Orders {
    pub(crate) new: Vec<Order>,
    /// Whether safe mode is on, which cancels the orders that have not been started.
    pub(crate) stop: bool,
    /// The name server's cluster and term. The orders of one that has none are ignored.
    pub(crate) claim: Option<(Id, Term)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Order {
    /// Fetch the block from its servers.
    Copy(BlockStatus),
    /// Delete your replica, once each of the block's `servers` has vouched for its own.
    Trim(BlockStatus),
    /// Delete your replica of a block whose file is known to have gone.
    Delete(BlockId),
}

impl Order {
    pub(crate) fn block(&self) -> BlockId {
        match self {
            Self::Copy(block) | Self::Trim(block) => block.id,
            Self::Delete(block) => *block,
        }
    }
}
