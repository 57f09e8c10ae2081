//! Safe mode, in which files can be read but nothing is changed, copied or deleted.

use std::time::{Duration, Instant};

use super::State;
use super::members::Member;
use super::quorum::Follower;
use crate::error::Retry;
use crate::{Error, ErrorKind, Health, Id, Result, SafeMode};

/// For this long after a start, a data server that has not called is likelier slow than down.
const SETTLING: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    Starting,
    On,
    Off,
}

impl State {
    pub(super) fn is_settling(&self) -> bool {
        self.started.elapsed() < SETTLING
    }

    /// A data server that was turned away is a sign that the name server has the wrong folder.
    pub(super) fn note_other_cluster(&mut self, cluster: Id) {
        if self.other_cluster.is_none() {
            self.other_cluster = Some(cluster);
            self.log.warn(format_args!("a data server of another cluster, {cluster}, has called"));
        }
    }

    pub(crate) fn safe_mode(&self) -> SafeMode {
        match self.mode {
            Mode::Off => SafeMode::Off,
            Mode::On => SafeMode::On,
            Mode::Starting => SafeMode::Starting { waiting_for: self.waiting_for() },
        }
    }

    fn reported(&self) -> usize {
        self.members.values().filter(|member| member.is_ready()).count()
    }

    pub(super) fn waiting_for(&self) -> String {
        if self.is_blank() {
            return "a data server with a copy of the log; start them with this name server as \
                    their --server. Those of version 0.1.0 have none"
                .into();
        }
        if let Some(record) = self.lost_record() {
            return format!(
                "a newer folder: the log ends at record {}, and once reached {record}",
                self.namespace.sequence
            );
        }
        let (reported, absent) = (self.reported(), self.absent_servers());
        let (known, least) = (self.servers().len(), usize::from(self.options.replication));
        let lost = if reported > 0 { self.lost_files_clause() } else { String::new() };
        if reported < least || (!self.quorum.is_leading && reported < known) {
            let suspicion = self.other_cluster.map_or_else(String::new, |other| {
                format!(
                    "; some are of another cluster, {other}, so check the name server's --dir, or \
                     start it with --recover"
                )
            });
            let wanted = known.max(least);
            return format!(
                "data servers: {reported} of {wanted} have reported{absent}{lost}{suspicion}"
            );
        }
        if !self.quorum.is_leading {
            return format!("the data servers' copies of the log{}", self.absent_followers());
        }
        let (Health { under_replicated, missing, .. }, all) =
            (self.health(), self.namespace.blocks);
        format!(
            "replicas: {under_replicated} of {all} blocks are under-replicated, and {missing} \
             lost{absent}{lost}"
        )
    }

    pub(super) fn leave_safe_mode_if_ready(&mut self) {
        if self.mode != Mode::Starting || !self.quorum.is_leading {
            return;
        }
        if self.reported() >= self.options.replication.into() && self.is_fully_replicated() {
            self.switch(Mode::Off, "off: every block has its replicas");
        } else if (self.had_roster || !self.is_settling())
            && self.missing_servers().next().is_none()
            && self.members.values().all(Member::is_ready)
            && self.tallies().all(|tally| tally.sound > 0)
        {
            self.switch(Mode::Off, "off: every data server has reported, and no block is lost");
        }
    }

    /// Switching it off takes enough data servers to know that the log is whole, or else `force`.
    pub(crate) fn switch_safe_mode(&mut self, on: bool, force: bool) -> Result<()> {
        if on {
            self.switch(Mode::On, "on, by hand");
            return Ok(());
        }
        let is_enough = if self.quorum.is_leading {
            !force || self.could_commit(Follower::is_present)
        } else {
            self.could_lead(Follower::is_present)
        };
        if !is_enough {
            self.overrule(force)?;
        }
        self.switch(Mode::Off, "off, by hand");
        Ok(())
    }

    /// Goes on without the data servers that are missing, if that was asked and can be done.
    fn overrule(&mut self, force: bool) -> Result<()> {
        let (copies, (present, _)) = (self.copies(), self.count(Follower::is_present));
        let (why, hint) = if self.is_blank() {
            ("no data server has brought a copy of the log".into(), "start the data servers")
        } else if present < copies.into() {
            let why =
                format!("only {present} of the {copies} data servers that log a change are up");
            (
                why,
                "start the data servers; if another name server has recovered them, stop this one",
            )
        } else if !force {
            (
                "this name server may lack changes, and cannot tell".into(),
                "start the missing servers; if they are gone for good, run `hpf dfs safemode off \
                 --force`",
            )
        } else {
            self.log.warn(format_args!("going on by force{}", self.absent_followers()));
            self.quorum.is_forced = true;
            return Ok(());
        };
        let message = format!("safe mode cannot end: {why}{}", self.absent_followers());
        let retry = if self.is_settling() { Retry::Soon } else { Retry::Never };
        Err(Error::new(ErrorKind::SafeMode, message).with_hint(hint).with_retry(retry))
    }

    fn switch(&mut self, mode: Mode, why: &str) {
        if std::mem::replace(&mut self.mode, mode) != mode {
            self.log.info(format_args!("safe mode is {why}"));
            self.repairs.cancel_all();
            self.leases.values_mut().for_each(|heard| *heard = Instant::now());
        }
    }

    pub(super) fn refuse_in_safe_mode(&self) -> Result<()> {
        let (retry, why, hint) = match self.mode {
            Mode::Off => return Ok(()),
            Mode::On => (Retry::Never, String::new(), "`hpf dfs safemode off` ends it"),
            Mode::Starting => (
                Retry::OnceStarted,
                format!(", waiting for {}", self.last_waited_for),
                "`hpf dfs waitsafemode` waits until it ends",
            ),
        };
        let error =
            Error::new(ErrorKind::SafeMode, format!("the name server is in safe mode{why}"));
        Err(error.with_hint(hint).with_retry(retry))
    }

    /// Holds back a read while the data servers may yet show that the namespace is out of date.
    pub(crate) fn refuse_if_behind(&self) -> Result<()> {
        let is_empty =
            self.is_blank() || (self.namespace.sequence == 0 && self.other_cluster.is_some());
        if self.quorum.is_leading
            || !(self.is_settling() || is_empty || self.newer_copy().is_some())
        {
            return Ok(());
        }
        let message = "the name server has not yet compared its log with the data servers' copies";
        let error = Error::new(ErrorKind::Unavailable, message);
        Err(error.with_hint("`hpf dfs safemode` says what it waits for").with_retry(Retry::Soon))
    }
}
