//! `hpf dfs`: the bundled file system's servers and its shell.

mod blocks;
mod cluster;
mod files;
mod remote;
mod servers;
mod transfer;
mod up;

use std::time::Duration;

use crate::failure::{Failure, Result};
use crate::report::Report;

const ENVIRONMENT: &str = "\
Environment:
  HPF_DFS        the name server's address, in place of --server
  HPF_DFS_TOKEN  the secret that a cluster's servers and clients share
  HPF_TIMEOUT    how long a client waits for each step of a request [default: 20s]";

/// Run or use the bundled distributed file system, whose archives are dfs://HOST:PORT/PATH
#[derive(clap::Args)]
#[command(after_help = ENVIRONMENT)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    remote: remote::Remote,
}

#[derive(clap::Subcommand)]
enum Command {
    Up(up::Up),
    NameServer(servers::Name),
    DataServer(servers::Data),
    Ls(files::Ls),
    Put(transfer::Put),
    Get(transfer::Get),
    Cat(transfer::Cat),
    Mkdir(files::Mkdir),
    Mv(files::Mv),
    Rm(files::Rm),
    Fileinfo(blocks::FileInfo),
    Blocks(blocks::Blocks),
    Blockinfo(blocks::BlockInfo),
    Metrics(cluster::Metrics),
    Safemode(cluster::SafeMode),
    Waitsafemode(cluster::WaitSafeMode),
    Version(cluster::Version),
}

impl super::Run for Args {
    fn run(self, report: &mut Report) -> Result {
        let remote = &self.remote;
        let result = match self.command {
            Command::Up(args) => args.run(report),
            Command::NameServer(args) => args.run(),
            Command::DataServer(args) => args.run(remote),
            Command::Ls(args) => args.run(remote),
            Command::Put(args) => args.run(remote, report),
            Command::Get(args) => args.run(remote, report),
            Command::Cat(args) => args.run(remote),
            Command::Mkdir(args) => args.run(remote),
            Command::Mv(args) => args.run(remote),
            Command::Rm(args) => args.run(remote, report),
            Command::Fileinfo(args) => args.run(remote),
            Command::Blocks(args) => args.run(remote),
            Command::Blockinfo(args) => args.run(remote),
            Command::Metrics(args) => args.run(remote),
            Command::Safemode(args) => args.run(remote),
            Command::Waitsafemode(args) => args.run(remote),
            Command::Version(args) => args.run(remote),
        };
        remote.count_usage();
        result
    }
}

#[derive(clap::Args)]
struct Format {
    /// Print JSON, one object a line
    #[arg(long)]
    json: bool,
}

fn time(text: &str) -> std::result::Result<Duration, &'static str> {
    humantime::parse_duration(text.trim()).map_err(|_| "expected a time such as 500ms, 15s or 1h")
}

impl From<hpf_dfs::Error> for Failure {
    fn from(error: hpf_dfs::Error) -> Self {
        let status = if error.kind() == hpf_dfs::ErrorKind::OutcomeUnknown { 4 } else { 1 };
        Self::Error { status, message: error.to_string(), hint: error.hint().map(Into::into) }
    }
}
