//! The client: blocking, shared between threads, and safe to carry across a `fork`.

mod calls;
mod link;
mod list;
mod new_folders;
mod read;
mod replicas;
mod store;
mod transfer;
mod upload;
mod usage;
mod write;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use backon::BlockingRetryable;
pub(crate) use link::Link;
pub use list::Entries;
pub use read::FileReader;
pub use store::DfsStore;
pub use transfer::{PutOptions, Transferred};
use ureq::http::uri::Authority;
pub use write::{FileWriter, WriteOptions};

use crate::edit::Edit;
use crate::error::Retry;
use crate::path::DfsPath;
use crate::protocol::{Change, FindUnknown, GetMetrics, Locate, Stat, SwitchSafeMode};
use crate::{
    BlockId, BlockStatus, Entry, Error, ErrorKind, FileStatus, Metrics, Result, SafeMode, Token,
};

/// How a [`Client`] talks to servers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ClientOptions {
    /// The cluster's token, if it has one.
    pub token: Option<Token>,
    /// How long each step of a request may take, plus a second for each MiB; 20 s by default.
    ///
    /// A client waits four times as long for a name server that has gone away, and says so through
    /// the `log` crate.
    pub timeout: Duration,
}

impl Default for ClientOptions {
    fn default() -> Self {
        Self { token: None, timeout: Duration::from_secs(20) }
    }
}

impl ClientOptions {
    /// The defaults, with what `HPF_DFS_TOKEN` and `HPF_TIMEOUT` say in the environment.
    pub fn from_env() -> Result<Self> {
        Self::from_variables(|name| Some(std::env::var_os(name)?.to_string_lossy().into()))
    }

    /// The same, with the values that `variable` gives for those names. An empty one is unset.
    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let variable = |name| variable(name).filter(|text| !text.is_empty());
        let mut options = Self::default();
        if let Some(text) = variable("HPF_DFS_TOKEN") {
            options.token = Some(text.parse::<Token>().map_err(|it| it.about("HPF_DFS_TOKEN"))?);
        }
        if let Some(text) = variable("HPF_TIMEOUT") {
            options.timeout = humantime::parse_duration(text.trim()).map_err(|error| {
                Error::invalid(format_args!("HPF_TIMEOUT: {error}"))
                    .with_hint("give a time such as 500ms or 15s")
            })?;
        }
        Ok(options)
    }
}

/// A connection to one cluster. Clones share their pooled connections.
///
/// Paths are UTF-8, `/`-separated, and start at the root with or without a leading `/`. A change
/// is durable once its call returns, and happens once however often it had to be sent.
#[derive(Clone, derive_more::Debug)]
#[debug("Client({:?})", self.server())]
pub struct Client(Arc<Shared>);

struct Shared {
    server: String,
    link: Link,
    /// Whether the name server has ever answered.
    has_heard: AtomicBool,
    /// Whether it has ever taken a change.
    has_changed: AtomicBool,
    counts: usage::Counts,
}

impl Client {
    /// Where a name server listens unless it is told otherwise.
    pub const DEFAULT_SERVER: &str = "127.0.0.1:35000";

    /// A client of the name server at `HOST:PORT`, with [`ClientOptions::from_env`].
    ///
    /// It makes no call yet.
    pub fn new(server: &str) -> Result<Self> {
        Self::with_options(server, ClientOptions::from_env()?)
    }

    /// As [`Self::new`], but ignoring the environment.
    pub fn with_options(server: &str, options: ClientOptions) -> Result<Self> {
        check_time("the timeout", options.timeout)?;
        Ok(Self(Arc::new(Shared {
            server: check_address(server)?.into(),
            link: Link::new(options.token, options.timeout),
            has_heard: false.into(),
            has_changed: false.into(),
            counts: usage::Counts::default(),
        })))
    }

    /// The name server's `HOST:PORT`.
    pub fn server(&self) -> &str {
        &self.0.server
    }

    /// Describes a file or folder.
    pub fn stat(&self, path: &str) -> Result<Entry> {
        self.look_up(&Stat { path: DfsPath::new(path)? })
    }

    /// Describes a file with each block's range and servers, for running work next to its data.
    pub fn locate(&self, path: &str) -> Result<FileStatus> {
        self.look_up(&Locate::Path(DfsPath::new(path)?))
    }

    /// Finds a block, and the file that it belongs to.
    pub fn locate_block(&self, block: BlockId) -> Result<(Entry, BlockStatus)> {
        let file = self.look_up(&Locate::File(block.file))?;
        let found = file.blocks.into_iter().nth(block.index as usize).ok_or_else(|| {
            let message = format!("{} has no block {block}", file.entry.path);
            Error::new(ErrorKind::NotFound, message).with_hint("`hpf dfs blocks` lists them")
        })?;
        Ok((file.entry, found))
    }

    /// Makes a folder and any missing ones above it. One that exists is no error.
    pub fn make_folder(&self, path: &str) -> Result<()> {
        let path = DfsPath::new(path)?;
        self.0.counts.writes.fetch_add(1, Relaxed);
        self.change(&Change::new(Edit::MakeFolder { path: path.clone() })?, path).map(drop)
    }

    /// Moves a file or folder to a free path, all at once, and makes the folders above that.
    pub fn rename(&self, from: &str, to: &str) -> Result<()> {
        let (from, to) = (DfsPath::new(from)?, DfsPath::new(to)?);
        let subject = format!("{from} to {to}");
        self.0.counts.writes.fetch_add(1, Relaxed);
        self.change(&Change::new(Edit::Rename { from, to })?, subject).map(drop)
    }

    /// Removes a file or an empty folder.
    pub fn remove(&self, path: &str) -> Result<()> {
        self.remove_path(DfsPath::new(path)?, false)
    }

    /// Removes a file, or a folder with all that is in it, all at once.
    pub fn remove_all(&self, path: &str) -> Result<()> {
        self.remove_path(DfsPath::new(path)?, true)
    }

    fn remove_path(&self, path: DfsPath, recursive: bool) -> Result<()> {
        self.0.counts.deletes.fetch_add(1, Relaxed);
        self.change(&Change::new(Edit::Remove { path: path.clone(), recursive })?, path).map(drop)
    }

    /// Has the blocks deleted that the name server has no record of, and returns their number.
    ///
    /// They may be the only copies of files that its log has lost; see [`Health::unknown`].
    ///
    /// [`Health::unknown`]: crate::Health::unknown
    pub fn remove_unknown_blocks(&self) -> Result<u64> {
        let count = self.metrics()?.health.unknown;
        loop {
            let files = self.look_up(&FindUnknown {})?;
            if files.is_empty() {
                return Ok(count);
            }
            self.0.counts.deletes.fetch_add(1, Relaxed);
            self.change(&Change::new(Edit::Discard { files })?, "the unknown blocks")?;
        }
    }

    /// Counts the cluster's files, blocks and space, and describes its data servers.
    pub fn metrics(&self) -> Result<Metrics> {
        self.look_up(&GetMetrics {})
    }

    /// Says whether the name server is in safe mode.
    pub fn safe_mode(&self) -> Result<SafeMode> {
        self.look_up(&SwitchSafeMode::default())
    }

    /// Switches safe mode on or off. Off starts the copying of under-replicated blocks.
    ///
    /// Off is refused while the data servers that are missing might have more of the log.
    pub fn set_safe_mode(&self, on: bool) -> Result<SafeMode> {
        self.look_up(&SwitchSafeMode { on: Some(on), force: false })
    }

    /// Switches safe mode off even then, which gives up any changes that only those servers have.
    pub fn force_safe_mode_off(&self) -> Result<SafeMode> {
        self.look_up(&SwitchSafeMode { on: Some(false), force: true })
    }

    /// Waits until the name server runs and has left safe mode.
    pub fn wait_for_safe_mode(&self, timeout: Duration) -> Result<()> {
        self.0.counts.lists.fetch_add(1, Relaxed);
        let (started, link) = (Instant::now(), &self.0.link);
        // A server that hangs must not stretch the wait.
        let step = timeout.max(Duration::from_secs(1)).min(link.timeout);
        let look = || match link.call_within(self.server(), &SwitchSafeMode::default(), step)? {
            SafeMode::Off => Ok(()),
            on => Err(Error::new(ErrorKind::SafeMode, format_args!("safe mode is still {on}"))
                .with_hint("start any missing data servers, or run `hpf dfs safemode off`")
                .with_retry(Retry::Soon)),
        };
        look.retry(calls::backoff())
            .when(|error| error.retry != Retry::Never && started.elapsed() < timeout)
            .call()
    }
}

/// Returns the `HOST:PORT` in `text`, which may have `dfs://` before it.
pub(crate) fn check_address(text: &str) -> Result<&str> {
    let text = text.trim();
    let address = text.strip_prefix("dfs://").unwrap_or(text).trim_end_matches('/');
    let message = match address.parse::<Authority>() {
        // What comes before the sign may be a secret, so it is not shown.
        _ if address.contains('@') => "a server's address has no user or password".into(),
        Ok(parsed) if parsed.port_u16().is_some() && !parsed.host().is_empty() => {
            return Ok(address);
        }
        _ => format!("`{text}` is not a server's address"),
    };
    Err(Error::invalid(message).with_hint("give HOST:PORT, such as 127.0.0.1:35000"))
}

/// Refuses a time that would make a loop spin or a deadline overflow.
pub(crate) fn check_time(what: &str, time: Duration) -> Result<()> {
    if (Duration::from_millis(10)..=Duration::from_secs(365 * 24 * 60 * 60)).contains(&time) {
        return Ok(());
    }
    Err(Error::invalid(format_args!("{what} is out of range")).with_hint("give 10ms to 365 days"))
}
