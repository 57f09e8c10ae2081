//! `name-server` and `data-server`. Each prints its address on stdout once it has it, and its log
//! on stderr.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;
use std::{io, process, thread};

use clap::{ValueEnum, value_parser};
use hpf_dfs::{
    Client, ClientOptions, DataServer, DataServerOptions, NameServer, NameServerOptions, Placement,
    ServerOptions,
};

use super::remote::Remote;
use super::time;
use crate::args::size;
use crate::failure::Result;
use crate::local_path::local;
use crate::output::Output;

#[derive(clap::Args)]
struct Process {
    /// The server's own folder, which is made if it is missing
    #[arg(long, value_name = "DIR")]
    dir: PathBuf,
    /// Hang up on a client that stalls for this long
    #[arg(long, value_name = "TIME", value_parser = time, default_value = "30s", display_order = 700)]
    request_timeout: Duration,
    /// End when stdin closes, as a pipe from the parent does however that ends
    #[arg(long, hide = true)]
    end_with_stdin: bool,
}

impl Process {
    fn start(self, listen: String) -> Result<ServerOptions> {
        if self.end_with_stdin {
            thread::spawn(|| {
                process::exit(io::copy(&mut io::stdin(), &mut io::sink()).is_err().into())
            });
        }
        // The files hold whatever clients store, so other users must not read them from the disk.
        rustix::process::umask(rustix::fs::Mode::RWXG | rustix::fs::Mode::RWXO);
        let mut options = ServerOptions::new(local(&self.dir)?, listen);
        options.token = ClientOptions::from_env()?.token;
        options.request_timeout = self.request_timeout;
        Ok(options)
    }
}

fn announce(address: SocketAddr) -> Result {
    let mut out = Output::stdout()?;
    out.line(address)?;
    out.finish()
}

/// Run a name server, which keeps the namespace and serves the portal
#[derive(clap::Args)]
pub(super) struct Name {
    #[command(flatten)]
    process: Process,
    #[command(flatten)]
    cluster: Cluster,
}

#[derive(clap::Args)]
pub(super) struct Cluster {
    /// The name server's address; any but loopback needs `HPF_DFS_TOKEN`
    #[arg(long, value_name = "ADDR", default_value = Client::DEFAULT_SERVER)]
    listen: String,
    /// Rebuild a lost name server in an empty folder, from the data servers. The old one stops working
    #[arg(long)]
    recover: bool,
    /// The default block size
    #[arg(long, value_name = "SIZE", value_parser = block_size, default_value = "64MiB")]
    block_size: u64,
    /// The default number of replicas. Safe mode waits for this many data servers
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..=8), default_value = "3")]
    pub(super) replication: u8,
    /// How often data servers report
    #[arg(long, value_name = "TIME", value_parser = time, default_value = "3s")]
    heartbeat: Duration,
    /// Copy a data server's blocks elsewhere after this much silence
    #[arg(long, value_name = "TIME", value_parser = time, default_value = "60s")]
    dead_after: Duration,
    /// Discard a writer's unfinished file after this much silence
    #[arg(long, value_name = "TIME", value_parser = time, default_value = "5m")]
    lease: Duration,
    /// Write a snapshot after this many changes
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..), default_value = "200000")]
    snapshot_every: u64,
    /// How to choose among the data servers that have room
    #[arg(long, value_name = "HOW", default_value = "balanced")]
    placement: Policy,
    /// Balanced placement skips a server only if it is at least this full
    #[arg(long, value_name = "PERCENT", value_parser = percent, default_value = "60%")]
    used_threshold: f64,
    /// Balanced placement skips a server only if it is over this many times as full as the cluster
    #[arg(long, value_name = "N", value_parser = factor, default_value = "1.1")]
    used_factor: f64,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Policy {
    Balanced,
    Random,
}

impl Cluster {
    /// The flags that give a child these settings.
    pub(super) fn flags(&self) -> Vec<String> {
        let time = humantime::format_duration;
        let mut flags = vec![
            format!("--listen={}", self.listen),
            format!("--block-size={}", self.block_size),
            format!("--replication={}", self.replication),
            format!("--heartbeat={}", time(self.heartbeat)),
            format!("--dead-after={}", time(self.dead_after)),
            format!("--lease={}", time(self.lease)),
            format!("--snapshot-every={}", self.snapshot_every),
            format!(
                "--placement={}",
                if self.placement == Policy::Random { "random" } else { "balanced" }
            ),
            format!("--used-threshold={}%", self.used_threshold),
            format!("--used-factor={}", self.used_factor),
        ];
        flags.extend(self.recover.then(|| "--recover".into()));
        flags
    }
}

impl Name {
    pub(super) fn run(self) -> Result {
        let (cluster, mut options) = (self.cluster, NameServerOptions::default());
        options.recover = cluster.recover;
        options.block_size = cluster.block_size;
        options.replication = cluster.replication;
        options.heartbeat = cluster.heartbeat;
        options.dead_after = cluster.dead_after;
        options.lease = cluster.lease;
        options.snapshot_every = cluster.snapshot_every;
        let (used_threshold, used_factor) = (cluster.used_threshold / 100.0, cluster.used_factor);
        options.placement = match cluster.placement {
            Policy::Balanced => Placement::Balanced { used_threshold, used_factor },
            Policy::Random => Placement::Random,
        };
        let server = NameServer::open(self.process.start(cluster.listen)?, options)?;
        announce(server.address())?;
        Err(server.run().into())
    }
}

/// Run a data server, which keeps blocks for the name server at --server
#[derive(clap::Args)]
pub(super) struct Data {
    #[command(flatten)]
    process: Process,
    /// Its address, where port 0 is any free one; any but loopback needs `HPF_DFS_TOKEN`
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    listen: String,
    /// The IP:PORT at which others can reach it [default: the one it listens on]
    #[arg(long, value_name = "ADDR")]
    advertise: Option<SocketAddr>,
    /// How often to report [default: the name server's]
    #[arg(long, value_name = "TIME", value_parser = time)]
    heartbeat: Option<Duration>,
    #[command(flatten)]
    disk: Disk,
}

#[derive(clap::Args)]
pub(super) struct Disk {
    /// The most that a data server stores [default: what its disk has room for]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    capacity: Option<u64>,
    /// How often a data server reads all its blocks in search of damage
    #[arg(long, value_name = "TIME", value_parser = time, default_value = "1day")]
    scrub_every: Duration,
}

impl Disk {
    /// The flags that give a child these settings.
    pub(super) fn flags(&self) -> Vec<String> {
        let scrub = format!("--scrub-every={}", humantime::format_duration(self.scrub_every));
        self.capacity
            .map(|bytes| format!("--capacity={bytes}"))
            .into_iter()
            .chain([scrub])
            .collect()
    }
}

impl Data {
    pub(super) fn run(self, remote: &Remote) -> Result {
        let mut options = DataServerOptions::new(remote.server());
        options.capacity = self.disk.capacity;
        options.scrub_every = self.disk.scrub_every;
        options.advertise = self.advertise;
        options.heartbeat = self.heartbeat;
        let server = DataServer::open(self.process.start(self.listen)?, options)?;
        announce(server.address())?;
        Err(server.run().into())
    }
}

pub(super) fn block_size(text: &str) -> std::result::Result<u64, String> {
    let size = Some(size(text)?).filter(|size| (1 << 10..=1 << 30).contains(size));
    size.ok_or_else(|| "it must be from 1KiB to 1GiB".into())
}

/// Takes `60%`, `60` and `0.6` alike.
fn percent(text: &str) -> std::result::Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').parse::<f64>().ok();
    let percent = number.map(|n| if n <= 1.0 && !text.contains('%') { 100.0 * n } else { n });
    percent.filter(|percent| (0.0..=100.0).contains(percent)).ok_or("expected a share such as 60%")
}

fn factor(text: &str) -> std::result::Result<f64, &'static str> {
    let factor = text.trim().parse().ok().filter(|factor| (1.0..=100.0).contains(factor));
    factor.ok_or("expected a number from 1 to 100")
}
