//! What the name server reports about files, blocks and servers.

use std::fmt;
use std::net::SocketAddr;
use std::ops::Range;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::limits::{BLOCK_SIZES, REPLICATIONS};
use crate::{BlockId, Error, Id, Result};

/// How a file is cut up and copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Layout {
    /// The most bytes in a block, unless it holds a single longer record.
    pub block_size: u64,
    /// The number of replicas to keep of each block.
    pub replication: u8,
    /// Whether the writer marked records, so that blocks end only where records do.
    pub records: bool,
}

impl Layout {
    pub(crate) fn check(self) -> Result<Self> {
        let Self { block_size, replication, .. } = self;
        if !BLOCK_SIZES.contains(&block_size) {
            let message = format!("a block size of {block_size} bytes is out of range");
            return Err(Error::invalid(message).with_hint("give one from 1KiB to 1GiB"));
        }
        if !REPLICATIONS.contains(&replication) {
            let message = format!("a replication of {replication} is out of range");
            return Err(Error::invalid(message).with_hint("give one from 1 to 8"));
        }
        Ok(self)
    }
}

/// A file or folder in a listing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Entry {
    /// The path from the root. A folder's ends in `/`.
    pub path: String,
    /// The length in bytes, or 0 for a folder.
    pub size: u64,
    /// When it was made, in milliseconds since 1970.
    pub modified_ms: u64,
    /// `None` for a folder.
    pub layout: Option<Layout>,
    /// The file's id, which no other file ever has; `None` for a folder.
    pub id: Option<Id>,
}

impl Entry {
    /// Whether it is a folder.
    pub fn is_folder(&self) -> bool {
        self.layout.is_none()
    }

    /// The path's last component, which is empty for the root.
    pub fn name(&self) -> &str {
        self.path.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
    }

    /// When it was made.
    pub fn modified(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_millis(self.modified_ms)
    }
}

/// A file, and where its blocks are.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileStatus {
    /// The file's id, which a rename leaves as it is.
    pub id: Id,
    /// Its path, size, time and layout.
    pub entry: Entry,
    /// Its blocks in order, which cover it with no gaps.
    pub blocks: Vec<BlockStatus>,
}

impl FileStatus {
    /// The block with the byte at `offset`, and its place among the file's.
    pub(crate) fn block_at(&self, offset: u64) -> Option<(usize, &BlockStatus)> {
        let index = self.blocks.partition_point(|block| block.range().end <= offset);
        Some((index, self.blocks.get(index).filter(|block| block.range().contains(&offset))?))
    }
}

/// A block, and the live servers that have it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BlockStatus {
    /// The block's id.
    pub id: BlockId,
    /// Where in its file it starts.
    pub offset: u64,
    /// Its length in bytes.
    pub len: u32,
    /// The servers with a replica that is not known to be damaged.
    pub servers: Vec<Server>,
    /// The servers with a damaged replica. Its sound chunks are read as a last resort.
    pub damaged: Vec<Server>,
}

impl BlockStatus {
    /// The bytes of its file that it holds.
    pub fn range(&self) -> Range<u64> {
        self.offset..self.offset.saturating_add(self.len.into())
    }
}

/// A data server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Server {
    /// The id that its folder was given when it was new.
    pub id: Id,
    /// Where it listens now.
    pub address: SocketAddr,
}

/// Whether the name server takes changes, and if not, why.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
#[non_exhaustive]
pub enum SafeMode {
    /// Changes are taken, and blocks are looked after.
    Off,
    /// It was switched on by hand, and stays on until it is switched off.
    On,
    /// The name server has started, and will leave safe mode by itself.
    Starting {
        /// What has to happen first.
        waiting_for: String,
    },
}

impl fmt::Display for SafeMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Off => f.write_str("off"),
            Self::On => f.write_str("on, switched on by hand"),
            Self::Starting { waiting_for } => {
                write!(f, "on, waiting for {}", crate::error::printable(waiting_for))
            }
        }
    }
}

/// The state of a whole cluster.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Metrics {
    /// The version of hpf that the name server runs.
    pub version: String,
    /// The cluster's id.
    pub cluster: Id,
    /// Seconds since the name server started.
    pub uptime_seconds: u64,
    /// Whether changes are taken.
    pub safe_mode: SafeMode,
    /// The layout of a file that asks for no other.
    pub defaults: Layout,
    /// Finished files.
    pub files: u64,
    /// Folders, not counting the root.
    pub folders: u64,
    /// Files that are being written.
    pub open_writes: u64,
    /// The sum of the files' lengths.
    pub bytes: u64,
    /// The blocks of finished files.
    pub blocks: u64,
    /// How many of those need looking after.
    pub health: Health,
    /// Files that have a block with no sound replica.
    pub lost_files: u64,
    /// The paths of up to 100 of them.
    pub lost_paths: Vec<String>,
    /// The servers that have set aside a log, with changes that the cluster has gone on without.
    pub set_aside_logs: Vec<String>,
    /// Bytes that the live data servers can hold.
    pub capacity: u64,
    /// Bytes that they do hold, with all replicas and checksums.
    pub used: u64,
    /// Changes logged since the name server started.
    pub changes: u64,
    /// The syncs that those took.
    pub syncs: u64,
    /// Replicas that it has ordered copied since then.
    pub copies_ordered: u64,
    /// Every data server that has joined since then or is missing, by address.
    pub servers: Vec<DataServerStatus>,
}

/// Counts of the blocks that are not as they should be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Health {
    /// Blocks with a sound replica, but too few.
    pub under_replicated: u64,
    /// Blocks with no sound replica, which are lost unless a data server returns.
    pub missing: u64,
    /// Blocks with more sound replicas than they need.
    pub over_replicated: u64,
    /// Blocks with a damaged replica.
    pub damaged: u64,
    /// Blocks of files that the name server has no record of. It keeps them.
    pub unknown: u64,
}

/// Whether a data server is reporting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
#[serde(rename_all = "snake_case")]
#[display(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Presence {
    /// It is on time.
    Alive,
    /// It has missed two heartbeats, but its replicas still count.
    Late,
    /// It has been silent for too long, and its replicas no longer count.
    Dead,
    /// It belongs to the cluster, and has not called since the name server started.
    Missing,
}

/// A data server, as of its last heartbeat.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DataServerStatus {
    /// Its id and address.
    #[serde(flatten)]
    pub server: Server,
    /// False if it is dead or missing.
    pub alive: bool,
    /// Whether it is on time, and if not, how bad that is.
    pub presence: Presence,
    /// Whether it keeps up a copy of the name server's log.
    pub has_log: bool,
    /// Milliseconds since it was heard from.
    pub silent_ms: u64,
    /// Bytes that it can hold.
    pub capacity: u64,
    /// Bytes that it does hold.
    pub used: u64,
    /// The replicas that it holds.
    pub replicas: u64,
}
