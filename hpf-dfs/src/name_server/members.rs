//! The data servers: how they join, report and die.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use super::State;
use super::placement::Load;
use super::safe_mode::Mode;
use crate::protocol::Place;
use crate::server::reports::{Heartbeat, Orders, Register, Registered, Space};
use crate::server::{Line, Lines};
use crate::{DataServerStatus, Error, ErrorKind, Id, Presence, Result, Server, chunk};

pub(super) const MAX_MEMBERS: usize = 256;

pub(super) fn too_many_servers() -> Error {
    Error::invalid(format_args!("a cluster has at most {MAX_MEMBERS} servers"))
}

/// The address of a server that says it is at `address`, and has called `from` there.
pub(super) fn reachable_at(address: SocketAddr, from: SocketAddr) -> SocketAddr {
    let ip = if address.ip().is_unspecified() { from.ip().to_canonical() } else { address.ip() };
    SocketAddr::new(ip, address.port())
}

pub(super) struct Member {
    pub(super) server: Server,
    /// `None` once it is dead.
    session: Option<Id>,
    /// Counts its sessions. A replica that the present one does not tell of is gone.
    pub(super) epoch: u32,
    /// The last epoch whose report is complete, since it last came alive.
    reported: Option<u32>,
    pub(super) heard: Instant,
    /// How often it reports.
    period: Duration,
    /// Includes the blocks that have been placed on it since it last said.
    pub(super) space: Space,
    log: Lines,
}

impl Member {
    pub(super) fn is_ready(&self) -> bool {
        self.reported.is_some()
    }

    pub(super) fn load(&self) -> Load {
        Load { server: self.server.id, capacity: self.space.capacity, used: self.space.used }
    }

    fn presence(&self) -> Presence {
        let overdue = self.period.saturating_mul(2).saturating_add(Duration::from_secs(1));
        match self.session {
            None => Presence::Dead,
            Some(_) if self.heard.elapsed() > overdue => Presence::Late,
            Some(_) => Presence::Alive,
        }
    }

    pub(super) fn status(&self, has_log: bool) -> DataServerStatus {
        let Space { capacity, used, replicas } = self.space;
        let (alive, silent_ms) = (self.session.is_some(), self.heard.elapsed().as_millis() as u64);
        let (server, presence) = (self.server, self.presence());
        DataServerStatus { server, alive, presence, has_log, silent_ms, capacity, used, replicas }
    }
}

impl State {
    pub(super) fn is_alive(&self, server: Id) -> bool {
        self.members.get(&server).is_some_and(|member| member.session.is_some())
    }

    pub(crate) fn log_of(&self, server: Id) -> Option<Vec<Line>> {
        Some(self.members.get(&server)?.log.after(0))
    }

    pub(super) fn register(&mut self, call: &Register, from: SocketAddr) -> Result<Registered> {
        if self.is_blank() {
            return Err(Error::new(ErrorKind::Unavailable, "it has not recovered its log yet"));
        }
        let (cluster, id) = (self.namespace.cluster, call.server);
        let address = reachable_at(call.address, from);
        let heartbeat_ms = self.options.heartbeat.as_millis() as u64;
        if let Some(other) = call.cluster.filter(|&other| other != cluster) {
            self.note_other_cluster(other);
            // The data server sees the difference in the reply, and goes no further.
            return Ok(Registered { cluster, heartbeat_ms });
        }
        let replaced = self.members.values().map(|member| member.server);
        if let Some(old) = replaced.into_iter().find(|old| old.address == address && old.id != id) {
            self.bury(old.id, "another server has its address");
        }
        if self.members.len() >= MAX_MEMBERS && !self.members.contains_key(&id) {
            self.members.retain(|_, member| member.session.is_some());
            if self.members.len() >= MAX_MEMBERS {
                return Err(too_many_servers());
            }
        }
        // A dead server that this one has taken the place of is of no more interest.
        self.members.retain(|&other, member| other == id || member.server.address != address);
        let (server, heard) = (Server { id, address }, Instant::now());
        let member = self.members.entry(id).or_insert_with(|| Member {
            server,
            session: None,
            epoch: 0,
            reported: None,
            heard,
            period: Duration::ZERO,
            space: Space::default(),
            log: Lines::default(),
        });
        (member.server, member.session, member.heard) = (server, Some(call.session), heard);
        member.epoch = member.epoch.wrapping_add(1);
        member.period = Duration::from_millis(call.heartbeat_ms.unwrap_or(heartbeat_ms));
        self.repairs.cancel(id);
        Ok(Registered { cluster, heartbeat_ms })
    }

    pub(super) fn heartbeat(&mut self, beat: Heartbeat) -> Result<Orders> {
        let id = beat.server;
        let member = self.members.get_mut(&id).filter(|it| it.session == Some(beat.session));
        let member = member.ok_or_else(|| {
            Error::new(ErrorKind::Expired, "it has restarted, or took this server for dead")
        })?;
        (member.heard, member.space) = (Instant::now(), beat.space);
        beat.log.into_iter().for_each(|line| member.log.push(line));
        let (epoch, address) = (member.epoch, member.server.address);
        let completes = beat.is_complete && member.reported.replace(epoch) != Some(epoch);

        for (block, condition) in beat.replicas {
            self.note_replica(block, id, epoch, condition);
        }
        if completes {
            self.replicas.forget(id, Some(epoch));
            let count = beat.space.replicas;
            self.log.info(format_args!("data server {address} has reported {count} replicas"));
            self.leave_safe_mode_if_ready();
        }
        for (block, succeeded) in beat.finished {
            self.repairs.finish(block, id, (!succeeded).then_some(10 * self.options.heartbeat));
        }
        let (stop, claim) = (self.mode != Mode::Off, self.claim());
        Ok(Orders { new: self.repairs.deliver(id), stop, claim })
    }

    pub(super) fn bury_the_silent(&mut self) {
        let silent =
            self.members.values().filter(|it| it.heard.elapsed() > self.options.dead_after);
        for id in silent.map(|member| member.server.id).collect::<Vec<_>>() {
            self.bury(id, "it has gone silent");
        }
    }

    fn bury(&mut self, id: Id, why: &str) {
        if let Some(member) = self.members.get_mut(&id)
            && member.session.take().is_some()
        {
            member.reported = None;
            self.log.warn(format_args!("data server {} is dead: {why}", member.server.address));
            self.replicas.forget(id, None);
            self.repairs.cancel(id);
        }
    }

    /// Chooses up to `count` servers for a block, late ones last, and none that is in `avoid`.
    pub(super) fn choose(&mut self, count: usize, len: u32, avoid: &[Id]) -> Vec<Id> {
        let ready = self.members.values().filter(|member| member.is_ready());
        let (prompt, late): (Vec<_>, _) = ready.partition(|it| it.presence() == Presence::Alive);
        let (placement, len, mut chosen) = (self.options.placement, chunk::sealed_len(len), vec![]);
        for members in [prompt, late] {
            let loads = members.into_iter().map(Member::load).collect();
            chosen.extend(placement.choose(loads, count - chosen.len(), len, avoid, &mut self.rng));
        }
        chosen
    }

    /// Counts a block against a server's space until its next heartbeat.
    pub(super) fn promise(&mut self, server: Id, len: u32) -> Option<Server> {
        let member = self.members.get_mut(&server)?;
        member.space.used = member.space.used.saturating_add(chunk::sealed_len(len));
        Some(member.server)
    }

    pub(super) fn place(&mut self, call: &Place) -> Result<Vec<Server>> {
        self.refuse_in_safe_mode()?;
        self.check_replication(call.replication)?;
        let count = call.replication.saturating_sub(call.have).into();
        let chosen = self.choose(count, call.len, &call.avoid);
        Ok(chosen.into_iter().filter_map(|server| self.promise(server, call.len)).collect())
    }
}
