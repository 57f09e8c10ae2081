//! The data servers that follow the log, and whether there are enough of them.
//!
//! A record is acknowledged once enough servers of the roster have synced it. A name server takes
//! charge once so many have promised to obey it that one of them has each such record, and too few
//! are left for any earlier name server to go on with. `spec/dfs.md` has the argument.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use super::State;
use super::feed::Unread;
use super::members::{MAX_MEMBERS, reachable_at, too_many_servers};
use super::safe_mode::Mode;
use crate::edit::{Roster, Term};
use crate::error::Retry;
use crate::server::following::{Follow, Stored, Supply};
use crate::state::Position;
use crate::{Error, ErrorKind, Id, Result, Server};

/// A follower that has not asked for this long cannot be counted on.
const SILENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Quorum {
    pub(super) followers: BTreeMap<Id, Follower>,
    /// The term that this name server has, or is asking for.
    pub(super) term: Option<Term>,
    /// Whether a record of that term has been acknowledged, and with it all the earlier ones.
    pub(super) is_leading: bool,
    pub(super) is_recovering: bool,
    /// Whether somebody has chosen to go on without the roster's missing servers.
    pub(super) is_forced: bool,
    /// Whether the name server's own folder keeps a log that lost against the cluster's.
    pub(super) has_set_aside: bool,
}

/// What a data server said last.
pub(super) struct Follower {
    pub(super) server: Server,
    pub(super) promised: Term,
    pub(super) stored: Stored,
    /// Whether it belongs to a cluster.
    pub(super) has_joined: bool,
    has_set_aside: bool,
    pub(super) heard: Instant,
}

impl Follower {
    pub(super) fn is_present(&self) -> bool {
        self.heard.elapsed() < SILENCE
    }
}

impl State {
    /// Whether it is to recover, and has yet to find a copy of the log.
    pub(super) fn is_blank(&self) -> bool {
        self.quorum.is_recovering && self.namespace.sequence == 0
    }

    pub(super) fn claim(&self) -> Option<(Id, Term)> {
        self.quorum.term.map(|term| (self.namespace.cluster, term))
    }

    fn is_a_stranger(&self, call: &Follow) -> bool {
        !self.is_blank() && call.cluster.is_some_and(|other| other != self.namespace.cluster)
    }

    pub(super) fn note_follower(&mut self, call: &Follow, from: SocketAddr) -> Result<()> {
        if self.is_a_stranger(call) {
            return Ok(());
        }
        let server = Server { address: reachable_at(call.server.address, from), ..call.server };
        let followers = &mut self.quorum.followers;
        if !followers.contains_key(&server.id) {
            followers.retain(|_, it| it.is_present() && it.server.address != server.address);
            if followers.len() >= MAX_MEMBERS {
                return Err(too_many_servers());
            }
        }
        let (promised, stored, has_joined) = (call.promised, call.stored, call.cluster.is_some());
        let has_set_aside = call.has_set_aside;
        if has_set_aside && !followers.get(&server.id).is_some_and(|it| it.has_set_aside) {
            let address = server.address;
            self.log.warn(format_args!("data server {address} has set aside another log"));
        }
        let heard = Instant::now();
        let follower = Follower { server, promised, stored, has_joined, has_set_aside, heard };
        followers.insert(server.id, follower);
        Ok(())
    }

    /// The reply to a follower, unless there is nothing to tell it yet.
    pub(super) fn supply(&self, call: &Follow) -> Option<(Supply, Option<Unread>)> {
        let (claim, term) = (self.claim(), self.quorum.term?);
        if self.is_a_stranger(call) || call.promised > term {
            return None;
        }
        // Until this term's first record is logged, the log may yet be exchanged for a newer one.
        let (records, piece) = if call.promised == term && self.feed.position().term == term {
            self.feed.after(call)
        } else {
            (None, None)
        };
        let has_news = call.promised < term || records.is_some() || piece.is_some();
        has_news.then_some((Supply { claim, records, piece: None }, piece))
    }

    /// The servers that keep a log with changes that this one lacks.
    pub(super) fn set_aside_logs(&self) -> Vec<String> {
        let followers = self.quorum.followers.values().filter(|it| it.has_set_aside);
        let own = self.quorum.has_set_aside.then(|| "the name server".to_string());
        own.into_iter().chain(followers.map(|it| it.server.address.to_string())).collect()
    }

    /// Whether every server of the roster, or one in its place, has called.
    pub(super) fn has_heard_from_all(&self) -> bool {
        self.namespace.roster.servers.iter().all(|known| {
            let mut servers = self.quorum.followers.values().map(|it| it.server);
            servers.any(|other| other.id == known.id || other.address == known.address)
        })
    }

    /// The data servers that sync each record.
    pub(super) fn copies(&self) -> u8 {
        self.options.replication.min(2)
    }

    /// How many followers pass `test`, and how many of the roster's, leaving out lost copies.
    pub(super) fn count(&self, test: impl Fn(&Follower) -> bool) -> (usize, usize) {
        let roster = &self.namespace.roster;
        let passing = self.quorum.followers.values().filter(|follower| test(follower));
        passing.fold((0, 0), |(all, known), follower| {
            let is_known = follower.stored != Stored::Lost && roster.has(follower.server.id);
            (all + 1, known + usize::from(is_known))
        })
    }

    /// Whether the followers that pass `test` are enough to be sure that no record is missing.
    pub(super) fn could_lead(&self, test: impl Fn(&Follower) -> bool) -> bool {
        let (all, known) = self.count(test);
        let is_sure =
            known >= self.namespace.roster.needed_to_lead() && self.lost_record().is_none();
        all >= self.copies().into() && !self.is_blank() && (is_sure || self.quorum.is_forced)
    }

    /// Whether the followers that pass `test` are enough to acknowledge a record.
    pub(super) fn could_commit(&self, test: impl Fn(&Follower) -> bool) -> bool {
        let (all, known) = self.count(test);
        let is_sure = known >= self.namespace.roster.needed_to_commit();
        all >= self.copies().into() && (is_sure || self.quorum.is_forced)
    }

    pub(super) fn is_committed(&self, end: Position) -> bool {
        let has_it = |stored: Position| stored.term == end.term && stored.sequence >= end.sequence;
        self.could_commit(|follower| follower.stored.position().is_some_and(has_it))
    }

    /// Whether a data server has a copy of the log that this name server keeps up.
    pub(super) fn has_log(&self, server: Id) -> bool {
        let follower = self.quorum.followers.get(&server).filter(|it| it.is_present());
        let term = follower.and_then(|it| it.stored.position()).map(|end| end.term);
        term.is_some() && term == self.quorum.term && self.namespace.roster.has(server)
    }

    /// The latest term that any follower has promised to keep to.
    pub(super) fn latest_promise(&self) -> Term {
        self.quorum.followers.values().map(|it| it.promised).max().unwrap_or(Term::NONE)
    }

    pub(super) fn is_outranked(&self) -> bool {
        self.quorum.term.is_none_or(|term| self.latest_promise() > term)
    }

    /// The follower with the newest copy of the log, if that is newer than this folder's.
    pub(super) fn newer_copy(&self) -> Option<(Server, Position)> {
        let followers = self.quorum.followers.values();
        let copies = followers.filter_map(|it| Some((it.server, it.stored.position()?)));
        copies.max_by_key(|&(_, end)| end).filter(|&(_, end)| end > self.feed.position())
    }

    /// A record that a folder of version 1 has heard of, but that nobody has.
    pub(super) fn lost_record(&self) -> Option<u64> {
        let bookmarks = self.quorum.followers.values().filter_map(|it| match it.stored {
            Stored::Never { bookmark } => Some(bookmark),
            _ => None,
        });
        let own = self.namespace.position();
        bookmarks.max().filter(|&record| own.term == Term::NONE && record > own.sequence)
    }

    /// The roster with every follower, and without the servers that nothing depends on any more.
    pub(super) fn wanted_roster(&self) -> Roster {
        let obeys = |it: &&Follower| it.is_present() && Some(it.promised) == self.quorum.term;
        let present = self.quorum.followers.values().filter(obeys);
        let mut servers: Vec<_> = present.map(|follower| follower.server).collect();
        let is_replaced =
            |old: &Server| servers.iter().any(|new| new.id == old.id || new.address == old.address);
        let is_retired = |old: &Server| {
            self.mode == Mode::Off
                && !self.is_alive(old.id)
                && (self.members.contains_key(&old.id)
                    || self.started.elapsed() > self.options.dead_after)
                && self.is_fully_replicated()
        };
        let absent = self.namespace.roster.servers.iter().copied();
        let absent: Vec<_> = absent.filter(|old| !is_replaced(old) && !is_retired(old)).collect();
        servers.extend(absent);
        servers.sort_by_key(|server| server.id);
        Roster { copies: self.copies(), servers }
    }

    /// Refuses a change that could not be acknowledged now.
    pub(super) fn require_quorum(&self) -> Result<()> {
        let is_enough = self.could_commit(Follower::is_present);
        if is_enough && self.quorum.is_leading {
            return Ok(());
        }
        let error = if is_enough {
            Error::new(ErrorKind::Unavailable, "the name server is taking charge of the log")
        } else {
            let (copies, absent) = (self.copies(), self.absent_followers());
            let message =
                format!("too few data servers are up: {copies} must log each change{absent}");
            Error::new(ErrorKind::Unavailable, message).with_hint(
                "start them; if they are gone for good, add others and run `hpf dfs safemode off \
                 --force`",
            )
        };
        Err(error.with_retry(Retry::Soon))
    }

    /// Names the roster's servers that are silent or have lost their copy, as a further clause.
    pub(super) fn absent_followers(&self) -> String {
        let is_there = |server: &&Server| {
            let follower = self.quorum.followers.get(&server.id);
            follower.is_some_and(|it| it.is_present() && it.stored != Stored::Lost)
        };
        let absent = self.namespace.roster.servers.iter().filter(|server| !is_there(server));
        super::trouble::clause("no copy of the log from", absent.map(|server| server.address))
    }
}
