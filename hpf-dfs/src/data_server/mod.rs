//! The data server: keeps replicas in a folder, reports them, and copies or deletes them on order.
//! It also keeps a copy of the name server's log.

mod api;
mod heartbeat;
mod identity;
mod mirror;
mod orders;
mod replica;
mod scrub;
mod volume;

use std::net::SocketAddr;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

pub(crate) use identity::IDENTITY;

use self::heartbeat::Reporter;
use self::identity::Identity;
use self::mirror::Mirror;
use self::orders::Inbox;
use self::volume::Volume;
use crate::client::{Link, check_address, check_time};
use crate::server::{Base, Log};
use crate::util::lock;
use crate::{ClientOptions, Error, Id, Result, ServerOptions};

/// Orders that are carried out at once.
const WORKERS: usize = 4;

/// How a [`DataServer`] takes part in its cluster.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DataServerOptions {
    /// The name server's `HOST:PORT`.
    pub name_server: String,
    /// The most bytes to store, if that is less than the disk has room for.
    pub capacity: Option<u64>,
    /// The address that others reach it by, if that is not the one it listens on.
    pub advertise: Option<SocketAddr>,
    /// How often to report, in place of what the name server asks for.
    pub heartbeat: Option<Duration>,
    /// How often to start reading every replica in search of damage; a day by default.
    pub scrub_every: Duration,
}

impl DataServerOptions {
    /// The defaults, for the cluster of the name server at `HOST:PORT`.
    pub fn new(name_server: impl Into<String>) -> Self {
        let (name_server, scrub_every) = (name_server.into(), Duration::from_secs(24 * 60 * 60));
        Self { name_server, capacity: None, advertise: None, heartbeat: None, scrub_every }
    }
}

/// A data server that has read its folder and has its address, but does not answer yet.
#[derive(derive_more::Debug)]
#[debug("DataServer({})", self.address())]
pub struct DataServer {
    base: Base,
    options: DataServerOptions,
    shared: Arc<Shared>,
}

/// What requests and threads share.
struct Shared {
    id: Id,
    identity: Mutex<Identity>,
    /// Locked before `identity`, where both are.
    mirror: Mutex<Mirror>,
    volume: Volume,
    link: Link,
    log: Log,
    inbox: Inbox,
    news: Arc<Bell>,
}

/// Brings the next heartbeat forward.
#[derive(Default)]
struct Bell(Mutex<bool>, Condvar);

impl Bell {
    fn ring(&self) {
        *lock(&self.0) = true;
        self.1.notify_one();
    }

    fn wait(&self, at_most: Duration) {
        if let Ok((mut rung, _)) = self.1.wait_timeout_while(lock(&self.0), at_most, |rung| !*rung)
        {
            *rung = false;
        }
    }
}

impl DataServer {
    /// Finds the replicas in the server's folder, or starts a new server if that has none.
    pub fn open(server: ServerOptions, mut options: DataServerOptions) -> Result<Self> {
        options.name_server = check_address(&options.name_server)?.into();
        check_time("the time between scrubs", options.scrub_every)?;
        options.heartbeat.map_or(Ok(()), |time| check_time("the heartbeat", time))?;
        let base = Base::claim(server, "data server")?;
        let (folder, log, news) = (&base.options.folder, base.log.clone(), Arc::<Bell>::default());
        let identity = Identity::load(folder)?;
        let mirror = Mirror::open(folder, log.clone()).into();
        let volume = Volume::open(folder, options.capacity, log.clone(), news.clone())?;
        let (id, replicas) = (identity.server, volume.space().replicas);
        log.info(format_args!("started as server {id} with {replicas} replicas"));
        let link = Link::new(base.options.token.clone(), ClientOptions::default().timeout);
        let (identity, inbox) = (identity.into(), Inbox::default());
        let shared = Arc::new(Shared { id, identity, mirror, volume, link, log, inbox, news });
        Ok(Self { base, options, shared })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.base.address
    }

    /// Serves until it cannot, as when the first name server that it meets is of another cluster.
    /// The process should then end.
    ///
    /// There is no need to stop it gently: all that it has acknowledged is on disk.
    pub fn run(self) -> Error {
        let Self { base, options, shared } = self;
        for _ in 0..WORKERS {
            let shared = shared.clone();
            base.spawn(move || orders::work(&shared));
        }
        let (scrubbed, period) = (shared.clone(), options.scrub_every);
        base.spawn(move || scrub::run(&scrubbed, period));
        let address = options.advertise.unwrap_or(base.address);
        let (follower, name_server) = (shared.clone(), options.name_server.clone());
        base.spawn(move || mirror::follow(&follower, &name_server, address));
        let reporter = Reporter::new(shared.clone(), options, address);
        base.spawn(move || reporter.run());
        base.serve(api::routes().with_state(shared))
    }
}
