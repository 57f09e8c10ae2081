//! All that the name server knows, and how a change or the passing of time affects it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Instant;

use super::NameServerOptions;
use super::feed::Feed;
use super::members::Member;
use super::quorum::Quorum;
use super::repair::Repairs;
use super::replicas::Replicas;
use super::safe_mode::Mode;
use crate::edit::{Edit, Outcome};
use crate::error::Retry;
use crate::protocol::Change;
use crate::server::Log;
use crate::state::{Namespace, Record};
use crate::{BlockId, Error, ErrorKind, Id, Metrics, Result};

/// Files that may be open for writing at once.
const MAX_OPEN_WRITES: usize = 100_000;

/// Files in one record that discards them.
pub(super) const MAX_DISCARDED: usize = 10_000;

pub(crate) struct State {
    pub(super) options: NameServerOptions,
    pub(crate) log: Log,
    pub(super) namespace: Namespace,
    pub(super) feed: Feed,
    pub(super) quorum: Quorum,
    pub(super) members: BTreeMap<Id, Member>,
    pub(super) replicas: Replicas,
    pub(super) repairs: Repairs,
    pub(super) mode: Mode,
    /// What safe mode waited for at the last tick. Finding out is too slow for each refusal.
    pub(super) last_waited_for: String,
    /// Whether the log named its data servers before this term, as a new or migrated one does not.
    pub(super) had_roster: bool,
    /// The cluster of the first data server that was turned away.
    pub(super) other_cluster: Option<Id>,
    /// When the writer of each open write was last heard from.
    pub(super) leases: HashMap<Id, Instant>,
    /// Those that were open when it took charge without some server, whose log may have finished them.
    pub(super) doubted_writes: HashSet<Id>,
    pub(super) started: Instant,
    pub(super) counts: Counts,
    pub(super) rng: fastrand::Rng,
}

#[derive(Default)]
pub(super) struct Counts {
    pub(super) changes: u64,
    pub(super) syncs: u64,
    pub(super) copies_ordered: u64,
}

impl State {
    pub(super) fn new(
        namespace: Namespace,
        feed: Feed,
        options: NameServerOptions,
        log: Log,
    ) -> Self {
        let started = Instant::now();
        Self {
            replicas: Replicas::none_of(namespace.all_blocks()),
            leases: namespace.writes.iter().map(|&file| (file, started)).collect(),
            members: BTreeMap::new(),
            repairs: Repairs::default(),
            mode: Mode::Starting,
            last_waited_for: "data servers".into(),
            doubted_writes: HashSet::new(),
            had_roster: false,
            other_cluster: None,
            quorum: Quorum::default(),
            feed,
            counts: Counts::default(),
            rng: fastrand::Rng::new(),
            options,
            log,
            namespace,
            started,
        }
    }

    /// Goes on with a newer namespace, which a data server had.
    pub(super) fn adopt(&mut self, namespace: Namespace, feed: Feed) {
        if namespace.cluster != self.namespace.cluster {
            // Those of this cluster ask again in a moment.
            self.quorum.followers.retain(|_, follower| !follower.has_joined);
        }
        self.leases = namespace.writes.iter().map(|&file| (file, Instant::now())).collect();
        (self.namespace, self.feed) = (namespace, feed);
        self.review_all();
    }

    /// Refuses a change for reasons that replaying the log could not know.
    pub(super) fn admit(&self, change: &Change) -> Result<()> {
        self.refuse_in_safe_mode()?;
        self.require_quorum()?;
        match &change.edit {
            Edit::Enlist { .. } => Err(Error::invalid("only the name server makes that change")),
            Edit::Discard { files } if files.len() > MAX_DISCARDED => {
                Err(Error::invalid("it has too many files"))
            }
            Edit::Begin { .. } if self.leases.len() >= MAX_OPEN_WRITES => {
                let message = format!("{MAX_OPEN_WRITES} files are being written already");
                Err(Error::new(ErrorKind::Unavailable, message).with_retry(Retry::Soon))
            }
            Edit::Finish { file, layout, blocks, .. } => {
                self.check_replication(layout.replication)?;
                if blocks.len() > crate::limits::MAX_BLOCKS || blocks.len() != change.holders.len()
                {
                    return Err(Error::invalid("it has too many blocks, or some have no servers"));
                }
                let is_lost = |holders: &Vec<Id>| !holders.iter().any(|&id| self.is_alive(id));
                match change.holders.iter().position(is_lost) {
                    Some(index) => Err(Error::new(
                        ErrorKind::Unavailable,
                        format_args!("all the servers with block {file}-{index} have died"),
                    )
                    .with_hint("start them, and write it again")),
                    None => Ok(()),
                }
            }
            _ => Ok(()),
        }
    }

    /// Refuses a file that could never have its replicas.
    pub(super) fn check_replication(&self, replication: u8) -> Result<()> {
        let servers = self.members.len();
        if usize::from(replication) <= servers.max(self.options.replication.into()) {
            return Ok(());
        }
        Err(Error::invalid(format_args!(
            "{replication} replicas need more than {servers} data servers"
        ))
        .with_hint("lower --replication, or start more data servers"))
    }

    /// Applies a record that is durable. `holders` are the servers that took a new file's blocks.
    pub(super) fn apply(&mut self, record: &Record, holders: &[Vec<Id>]) -> Outcome {
        let is_a_retry = self.namespace.outcome_of(record.request).is_some();
        let outcome = self.namespace.apply(record, &mut self.replicas.unsettled);
        self.counts.changes += u64::from(!matches!(record.edit, Edit::Enlist { .. }));
        match record.edit {
            _ if is_a_retry => {}
            Edit::Begin { .. } if outcome == Outcome::Done => {
                self.leases.insert(record.request, Instant::now());
            }
            Edit::Finish { file, .. } | Edit::Abandon { file } | Edit::Release { file } => {
                self.doubted_writes.remove(&file);
                self.leases.remove(&file);
                for (index, holders) in (0..).zip(holders).filter(|_| outcome == Outcome::Done) {
                    self.take_on_trust(BlockId { file, index }, holders);
                }
            }
            _ => {}
        }
        outcome
    }

    pub(super) fn renew(&mut self, file: Id) -> Outcome {
        let lease = self.leases.get_mut(&file).map(|heard| *heard = Instant::now());
        lease.map_or(Outcome::NoSuchWrite, |()| Outcome::Done)
    }

    /// Does what time alone calls for, and returns the edits that close the writes whose leases have run out.
    pub(super) fn tick(&mut self, due: Instant) -> Vec<Edit> {
        // While this server stood still, nobody could have been heard.
        let (now, stall) = (Instant::now(), due.elapsed());
        let members = self.members.values_mut().map(|member| &mut member.heard);
        let followers = self.quorum.followers.values_mut().map(|follower| &mut follower.heard);
        for heard in members.chain(followers).chain(self.leases.values_mut()) {
            *heard = now.min(*heard + stall);
        }
        self.bury_the_silent();
        self.leave_safe_mode_if_ready();
        if self.mode == Mode::Starting {
            self.last_waited_for = self.waiting_for();
        }
        // Until it leads, its log may have removals that were never acknowledged.
        if self.mode != Mode::Off || !self.quorum.is_leading {
            return Vec::new();
        }
        self.plan_repairs();
        if self.require_quorum().is_err() {
            return Vec::new();
        }
        let mut expired = Vec::new();
        for (&file, heard) in &mut self.leases {
            if heard.elapsed() > self.options.lease {
                self.log.warn(format_args!("the writer of file {file} is gone; giving it up"));
                *heard = Instant::now();
                let is_doubted = self.doubted_writes.contains(&file);
                expired.push(if is_doubted {
                    Edit::Release { file }
                } else {
                    Edit::Abandon { file }
                });
            }
        }
        expired
    }

    pub(crate) fn metrics(&self) -> Metrics {
        let (servers, (lost_files, lost_paths)) = (self.servers(), self.lost_files());
        let alive = || servers.iter().filter(|server| server.alive);
        Metrics {
            version: env!("CARGO_PKG_VERSION").into(),
            cluster: self.namespace.cluster,
            uptime_seconds: self.started.elapsed().as_secs(),
            safe_mode: self.safe_mode(),
            defaults: self.options.defaults(),
            files: self.namespace.file_count(),
            folders: self.namespace.folder_count(),
            open_writes: self.leases.len() as u64,
            bytes: self.namespace.bytes,
            blocks: self.namespace.blocks,
            health: self.health(),
            lost_files,
            lost_paths,
            set_aside_logs: self.set_aside_logs(),
            capacity: alive().fold(0, |sum, server| sum.saturating_add(server.capacity)),
            used: alive().fold(0, |sum, server| sum.saturating_add(server.used)),
            changes: self.counts.changes,
            syncs: self.counts.syncs,
            copies_ordered: self.counts.copies_ordered,
            servers,
        }
    }
}
