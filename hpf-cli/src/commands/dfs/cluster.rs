//! `metrics`, `safemode`, `waitsafemode` and `version`.

use std::time::Duration;

use bytesize::ByteSize;
use clap::ValueEnum;
use hpf_dfs::{DataServerStatus, Health, Presence};
use hpf_format::name::escape;
use indicatif::HumanCount;
use serde_json::json;

use super::remote::Remote;
use super::{Format, time};
use crate::failure::Result;
use crate::output::Output;
use crate::report::count;

/// Show the cluster's totals, the health of its blocks, and each data server
#[derive(clap::Args)]
pub(super) struct Metrics {
    #[command(flatten)]
    format: Format,
}

impl Metrics {
    pub(super) fn run(self, remote: &Remote) -> Result {
        let (metrics, mut out) = (remote.client()?.metrics()?, Output::stdout()?);
        if self.format.json {
            out.json(&json!(metrics))?;
            return out.finish();
        }
        let Health { under_replicated, missing, over_replicated, damaged, unknown, .. } =
            metrics.health;
        let servers = |presence| {
            let count = metrics.servers.iter().filter(|it| it.presence == presence).count();
            format!("{count} {presence}")
        };
        let servers =
            [Presence::Alive, Presence::Dead, Presence::Late, Presence::Missing].map(servers);
        let copies = metrics.servers.iter().filter(|server| server.has_log).count() as u64;
        for (label, value) in [
            ("cluster", metrics.cluster.to_string()),
            ("safe mode", metrics.safe_mode.to_string()),
            (
                "files",
                format!("{} ({} being written)", HumanCount(metrics.files), metrics.open_writes),
            ),
            ("folders", HumanCount(metrics.folders).to_string()),
            ("size", ByteSize(metrics.bytes).to_string()),
            (
                "capacity",
                format!("{} ({} used)", ByteSize(metrics.capacity), ByteSize(metrics.used)),
            ),
            (
                "blocks",
                format!(
                    "{} ({under_replicated} under-replicated, {missing} lost, \
                     {over_replicated} over-replicated, {damaged} with a damaged replica, \
                     {unknown} unknown)",
                    HumanCount(metrics.blocks)
                ),
            ),
            ("log", format!("copied to {}", count(copies, "data server", "data servers"))),
            ("data servers", servers.join(", ")),
        ] {
            out.line(format_args!("{label:<14}{value}"))?;
        }
        metrics.servers.iter().try_for_each(|status| out.line(server_line(status)))?;
        if !metrics.set_aside_logs.is_empty() {
            let servers = escape(metrics.set_aside_logs.join(", ").as_bytes()).to_string();
            out.line(format_args!(
                "{:<14}another log, with other changes, on {servers}",
                "set aside"
            ))?;
        }
        if metrics.lost_files > 0 {
            out.line(format_args!("{:<14}{}", "lost files", HumanCount(metrics.lost_files)))?;
            for path in &metrics.lost_paths {
                out.line(format_args!("  {}", escape(path.as_bytes())))?;
            }
            if metrics.lost_files > metrics.lost_paths.len() as u64 {
                out.line("  and more, whose blocks `hpf dfs blocks` shows as missing")?;
            }
        }
        out.finish()
    }
}

fn server_line(status: &DataServerStatus) -> String {
    let (address, presence) = (status.server.address, status.presence.to_string());
    if status.presence == Presence::Missing {
        return format!("  {address:<21} {presence}");
    }
    let (used, capacity) = (ByteSize(status.used), ByteSize(status.capacity));
    let replicas = count(status.replicas, "replica", "replicas");
    format!("  {address:<21} {presence:<5} {used:>10} of {capacity:<10} {replicas}")
}

/// Say whether safe mode is on and what it waits for, or switch it
#[derive(clap::Args)]
pub(super) struct SafeMode {
    /// Switching it off also starts the copying of blocks that have too few replicas
    #[arg(ignore_case = true)]
    switch: Option<Switch>,
    /// Switch it off even if missing data servers may have changes that the name server lacks
    #[arg(long, requires = "switch")]
    force: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Switch {
    On,
    Off,
}

impl SafeMode {
    pub(super) fn run(self, remote: &Remote) -> Result {
        let (client, mut out) = (remote.client()?, Output::stdout()?);
        let safe_mode = match self.switch {
            Some(Switch::Off) if self.force => client.force_safe_mode_off()?,
            Some(switch) => client.set_safe_mode(switch == Switch::On)?,
            None => client.safe_mode()?,
        };
        if self.format.json {
            out.json(&json!(safe_mode))?;
        } else {
            out.line(format_args!("safe mode is {safe_mode}"))?;
        }
        out.finish()
    }
}

/// Wait until the name server runs and has left safe mode
#[derive(clap::Args)]
pub(super) struct WaitSafeMode {
    /// Fail after this long
    #[arg(long, value_name = "TIME", value_parser = time, default_value = "5m")]
    timeout: Duration,
}

impl WaitSafeMode {
    pub(super) fn run(self, remote: &Remote) -> Result {
        Ok(remote.client()?.wait_for_safe_mode(self.timeout)?)
    }
}

/// Show the versions of this client and of the name server
#[derive(clap::Args)]
pub(super) struct Version {
    #[command(flatten)]
    format: Format,
}

impl Version {
    pub(super) fn run(self, remote: &Remote) -> Result {
        let (client, mut out) = (env!("CARGO_PKG_VERSION"), Output::stdout()?);
        if !self.format.json {
            out.line(format_args!("client       {client}"))?;
            out.flush()?;
        }
        let server = remote.client()?.metrics()?.version;
        if self.format.json {
            out.json(&json!({ "client": client, "name_server": server }))?;
        } else {
            out.line(format_args!("name server  {}", escape(server.as_bytes())))?;
        }
        out.finish()
    }
}
