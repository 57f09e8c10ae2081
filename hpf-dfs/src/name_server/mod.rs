//! The name server: keeps the namespace, and sees to it that each block has its replicas.
//!
//! All that it knows is one [`State`] under one lock, which is never held while waiting for a disk
//! or the network. Only the namespace is durable, here and on the data servers, which report the
//! rest after each start.

mod api;
mod feed;
mod journal;
mod members;
mod placement;
mod quorum;
mod repair;
mod replicas;
mod safe_mode;
mod state;
mod takeover;
mod trouble;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use feed::Feed;
use journal::{Journal, Scribe};
pub use placement::Placement;
pub(crate) use state::State;
use tokio::sync::watch;

use crate::client::{Link, check_time};
use crate::server::Base;
use crate::state::StateFolder;
use crate::util::lock;
use crate::{Client, ClientOptions, Error, Layout, Result, ServerOptions, portal};

/// How a [`NameServer`] runs its cluster.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NameServerOptions {
    /// The block size of a file that does not set its own; 64 MiB by default.
    pub block_size: u64,
    /// The replication of such a file, and the data servers that safe mode waits for; 3.
    pub replication: u8,
    /// How often data servers report; 3 s.
    pub heartbeat: Duration,
    /// The silence after which a data server's blocks are copied elsewhere; 60 s.
    pub dead_after: Duration,
    /// The silence after which a writer's unfinished file is discarded; 5 minutes.
    pub lease: Duration,
    /// The changes after which a snapshot is written; 200,000.
    pub snapshot_every: u64,
    /// How servers are chosen for a block.
    pub placement: Placement,
    /// Whether to fill an empty folder from the data servers, and so replace the last name server.
    pub recover: bool,
}

impl Default for NameServerOptions {
    fn default() -> Self {
        Self {
            block_size: 64 << 20,
            replication: 3,
            heartbeat: Duration::from_secs(3),
            dead_after: Duration::from_secs(60),
            lease: Duration::from_secs(300),
            snapshot_every: 200_000,
            placement: Placement::Balanced { used_threshold: 0.6, used_factor: 1.1 },
            recover: false,
        }
    }
}

impl NameServerOptions {
    fn defaults(&self) -> Layout {
        Layout { block_size: self.block_size, replication: self.replication, records: false }
    }

    fn check(&self) -> Result<()> {
        self.defaults().check()?;
        check_time("the heartbeat", self.heartbeat)?;
        check_time("the lease", self.lease)?;
        if self.dead_after < 2 * self.heartbeat {
            return Err(Error::invalid("data servers would count as dead between two heartbeats")
                .with_hint("make --dead-after at least twice --heartbeat"));
        }
        Ok(())
    }
}

/// A name server that has loaded its state and has its address, but does not answer yet.
#[derive(derive_more::Debug)]
#[debug("NameServer({})", self.address())]
pub struct NameServer {
    base: Base,
    folder: StateFolder,
    state: State,
}

/// What requests and threads share.
struct Shared {
    state: Arc<Mutex<State>>,
    journal: Journal,
    /// Wakes the data servers' requests for more of the log.
    news: watch::Sender<()>,
    /// Wakes the scribe, when such a request has said what a data server has.
    followed: Condvar,
}

impl Shared {
    fn wait_for_followers<'a>(&self, state: MutexGuard<'a, State>) -> MutexGuard<'a, State> {
        let woken = self.followed.wait_timeout(state, journal::REVIEW);
        woken.unwrap_or_else(PoisonError::into_inner).0
    }
}

impl NameServer {
    /// Loads the state in the server's folder, or starts a new cluster if that has none.
    pub fn open(server: ServerOptions, options: NameServerOptions) -> Result<Self> {
        options.check()?;
        let (started, base) = (Instant::now(), Base::claim(server, "name server")?);
        if base.options.folder.join(crate::data_server::IDENTITY).exists() {
            let folder = base.options.folder.display();
            return Err(Error::invalid(format_args!("{folder}: it belongs to a data server"))
                .with_hint("give each server a folder of its own"));
        }
        let loaded = StateFolder::load(&base.options.folder)?;
        if loaded.dropped > 0 {
            base.log.warn(format_args!("dropped a torn last record of {} bytes", loaded.dropped));
        }
        let is_recovering = takeover::begin_recovery(&loaded.folder, options.recover)?;
        let feed = Feed::new(&loaded.folder, &loaded.namespace, loaded.records)?;
        let mut state = State::new(loaded.namespace, feed, options, base.log.clone());
        state.quorum.is_recovering = is_recovering;
        if !state.is_blank() {
            let (cluster, files) = (state.namespace.cluster, state.namespace.file_count());
            let time = started.elapsed();
            base.log
                .info(format_args!("loaded cluster {cluster} with {files} files in {time:.2?}"));
        }
        base.log.info(format_args!("safe mode is {}", state.safe_mode()));
        Ok(Self { base, folder: loaded.folder, state })
    }

    /// Where it listens, for clients, data servers and browsers.
    pub fn address(&self) -> SocketAddr {
        self.base.address
    }

    /// Serves until it cannot, as when its disk fails or a recovery has replaced it. The process
    /// should then end.
    ///
    /// There is no need to stop it gently: all that it has acknowledged is on disk.
    pub fn run(self) -> Error {
        let Self { base, folder, state } = self;
        let options = ClientOptions { token: base.options.token.clone(), ..Default::default() };
        let link = Link::new(options.token.clone(), options.timeout);
        let client = match Client::with_options(&own_address(base.address).to_string(), options) {
            Ok(client) => client,
            Err(error) => return error,
        };
        let tick = state.options.heartbeat.min(Duration::from_secs(1));
        let state = Arc::new(Mutex::new(state));
        let ((journal, queue), news) = (Journal::new(), watch::Sender::new(()));
        let shared =
            Arc::new(Shared { state: state.clone(), journal, news, followed: Condvar::new() });
        let scribe = Scribe::new(queue, folder, shared.clone(), link);
        let routes = api::routes().with_state(shared.clone()).merge(portal::routes(state, client));

        base.spawn(move || scribe.run());
        base.spawn(move || {
            loop {
                let due = Instant::now() + tick;
                std::thread::sleep(tick);
                let expired = lock(&shared.state).tick(due);
                shared.journal.abandon(expired);
            }
        });
        base.serve(routes)
    }
}

/// Where a server that listens on `address` can call itself.
fn own_address(address: SocketAddr) -> SocketAddr {
    match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => (Ipv4Addr::LOCALHOST, address.port()).into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => (Ipv6Addr::LOCALHOST, address.port()).into(),
        _ => address,
    }
}
