//! What clients ask of the name server: each call is JSON, posted to `/v1/NAME`.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::edit::{Edit, Outcome};
use crate::path::DfsPath;
use crate::{Entry, FileStatus, Id, Layout, Metrics, SafeMode, Server};

/// A request to the name server. Sending one twice does no more than sending it once.
pub(crate) trait Call: Serialize + DeserializeOwned {
    const NAME: &str;
    type Reply: Serialize + DeserializeOwned;
}

macro_rules! calls {
    ($($name:literal: $call:ty => $reply:ty;)*) => {$(
        impl $crate::protocol::Call for $call {
            const NAME: &str = $name;
            type Reply = $reply;
        }
    )*};
}
#[cfg(feature = "server")]
pub(crate) use calls;

calls! {
    "change": Change => Changed;
    "renew": Renew => Outcome;
    "place": Place => Vec<Server>;
    "stat": Stat => Entry;
    "list": List => Page;
    "locate": Locate => FileStatus;
    "metrics": GetMetrics => Metrics;
    "unknown": FindUnknown => Vec<Id>;
    "safe-mode": SwitchSafeMode => SafeMode;
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Change {
    /// The same in every retry.
    pub(crate) request: Id,
    pub(crate) edit: Edit,
    /// For each block of a finished file, the servers that have synced it.
    #[serde(default)]
    pub(crate) holders: Vec<Vec<Id>>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Changed {
    pub(crate) outcome: Outcome,
    pub(crate) defaults: Layout,
    /// How long a write stays open without a word from its writer.
    pub(crate) lease_ms: u64,
}

/// Says that a file's writer is alive.
#[derive(Serialize, Deserialize)]
pub(crate) struct Renew {
    pub(crate) file: Id,
}

/// Asks where to put a block. The reply may have fewer servers than it takes, or none.
#[derive(Serialize, Deserialize)]
pub(crate) struct Place {
    pub(crate) len: u32,
    pub(crate) replication: u8,
    /// The replicas that it has so far.
    pub(crate) have: u8,
    pub(crate) avoid: Vec<Id>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Stat {
    pub(crate) path: DfsPath,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct List {
    pub(crate) path: DfsPath,
    pub(crate) recursive: bool,
    /// The last path of the page before.
    pub(crate) after: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Page {
    pub(crate) entries: Vec<Entry>,
    pub(crate) is_last: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Locate {
    Path(DfsPath),
    File(Id),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct GetMetrics {}

/// Asks for the file of each unknown block, or of as many as one change can discard.
#[derive(Serialize, Deserialize)]
pub(crate) struct FindUnknown {}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct SwitchSafeMode {
    /// `None` only asks.
    pub(crate) on: Option<bool>,
    /// Whether to go on without data servers that may have more of the log.
    #[serde(default)]
    pub(crate) force: bool,
}
