//! `up`: a whole cluster on this machine.
//!
//! Each server is a child that ends when its stdin closes, so none outlives this process, even
//! after `kill -9`.

use std::io::{self, BufRead, BufReader};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use clap::value_parser;

use super::servers::{Cluster, Disk};
use crate::failure::{Failure, Result};
use crate::local_path::local;
use crate::report::Report;

/// Run a name server and its data servers on this machine, one process each, until stopped
#[derive(clap::Args)]
pub(super) struct Up {
    /// Holds a folder for each server
    #[arg(long, value_name = "DIR")]
    dir: PathBuf,
    /// How many data servers to run [default: as many as before, and at least --replication]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..=64))]
    data_servers: Option<u8>,
    #[command(flatten)]
    cluster: Cluster,
    #[command(flatten)]
    disk: Disk,
}

impl Up {
    pub(super) fn run(self, report: &mut Report) -> Result {
        let dir = local(&self.dir)?;
        let folder = |number: u8| dir.join(format!("data-{number}"));
        let existing = (1..=64).rfind(|&number| folder(number).exists()).unwrap_or(0);
        let count = self.data_servers.unwrap_or(existing.max(self.cluster.replication));
        if count < self.cluster.replication {
            let message = format!("with only {count} data servers, safe mode would never end");
            return Err(Failure::new(message, "lower --replication to match"));
        }
        let (mut name_server, address) =
            start("name-server", &dir.join("name"), &self.cluster.flags())?;
        if address.ip().is_unspecified() {
            return Err(Failure::new(
                format!("other machines could not find data servers at {}", address.ip()),
                "give --listen this machine's own address",
            ));
        }
        report.summary(format_args!("name server {address} is process {}", name_server.id()));
        let mut flags = self.disk.flags();
        flags.push(format!("--server={address}"));
        flags.push(format!("--listen={}", SocketAddr::new(address.ip(), 0)));
        let mut data_servers = Vec::new();
        for number in 1..=count {
            let (child, address) = start("data-server", &folder(number), &flags)?;
            report.summary(format_args!("data server {address} is process {}", child.id()));
            data_servers.push(child);
        }
        report.summary(format_args!(
            "archives go at dfs://{address}/PATH, and the portal is http://{address}/"
        ));

        // The loss of a data server is what a cluster is there to survive.
        while is_running(&mut name_server, report) && !data_servers.is_empty() {
            std::thread::sleep(Duration::from_millis(200));
            data_servers.retain_mut(|child| is_running(child, report));
        }
        Err(Failure::new("the cluster cannot go on", "see what its servers said above"))
    }
}

/// Starts a server, and waits for its address.
fn start(role: &str, folder: &Path, flags: &[String]) -> Result<(Child, SocketAddr)> {
    let launch = || {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["dfs", role, "--end-with-stdin", "--dir"]).arg(std::path::absolute(folder)?);
        let mut child = command.args(flags).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let line = child.stdout.take().and_then(|out| BufReader::new(out).lines().next());
        io::Result::Ok((child, line.transpose()?))
    };
    let (child, line) = launch().map_err(|error| Failure::io(role, "start it", error))?;
    let address = line.and_then(|line| line.parse().ok());
    let failed = || Failure::new(format!("a {role} did not start"), "see what it said above");
    Ok((child, address.ok_or_else(failed)?))
}

fn is_running(child: &mut Child, report: &Report) -> bool {
    let ended = child.try_wait().transpose();
    match &ended {
        Some(Ok(status)) => report.line(format_args!("process {} ended with {status}", child.id())),
        Some(Err(error)) => report.line(format_args!("process {} is lost: {error}", child.id())),
        None => {}
    }
    ended.is_none()
}
