//! Puts names to what is wrong: the servers that are away, and the files that have lost a block.

use std::fmt::Display;

use super::State;
use crate::{DataServerStatus, Presence, Server};

/// The lost files that metrics list.
const FILES_LISTED: usize = 100;

/// The names that a message has, before it only counts the others.
const NAMES_SHOWN: usize = 5;

/// `; LABEL a, b and 3 more`, or nothing if there are no names.
pub(super) fn clause(label: &str, names: impl Iterator<Item = impl Display>) -> String {
    let mut names = names.map(|name| name.to_string());
    let shown = names.by_ref().take(NAMES_SHOWN).collect::<Vec<_>>().join(", ");
    match names.count() {
        _ if shown.is_empty() => shown,
        0 => format!("; {label} {shown}"),
        more => format!("; {label} {shown} and {more} more"),
    }
}

impl State {
    /// The roster's servers that have not called since the start, nor been replaced.
    pub(super) fn missing_servers(&self) -> impl Iterator<Item = Server> {
        self.namespace.roster.servers.iter().copied().filter(|known| {
            let mut members = self.members.values().map(|member| member.server);
            !members.any(|other| other.id == known.id || other.address == known.address)
        })
    }

    /// Every data server that has joined or is missing, by address.
    pub(super) fn servers(&self) -> Vec<DataServerStatus> {
        let missing = self.missing_servers().map(|server| DataServerStatus {
            server,
            alive: false,
            presence: Presence::Missing,
            has_log: false,
            silent_ms: self.started.elapsed().as_millis() as u64,
            capacity: 0,
            used: 0,
            replicas: 0,
        });
        let members = self.members.iter().map(|(&id, member)| member.status(self.has_log(id)));
        let mut servers: Vec<_> = members.chain(missing).collect();
        servers.sort_by_key(|status| status.server.address);
        servers
    }

    /// Names the servers that are not on time, as further clauses.
    pub(super) fn absent_servers(&self) -> String {
        let servers = self.servers();
        let name = |presence: Presence| {
            let absent = servers.iter().filter(|status| status.presence == presence);
            clause(&format!("{presence}:"), absent.map(|status| status.server.address))
        };
        [Presence::Missing, Presence::Late, Presence::Dead].map(name).concat()
    }

    /// How many files have a block with no sound replica, and the paths of some.
    pub(super) fn lost_files(&self) -> (u64, Vec<String>) {
        let unsettled = self.replicas.unsettled.iter();
        let lost = unsettled.filter(|&&block| self.tally(block).is_some_and(|it| it.sound == 0));
        let mut files: Vec<_> = lost.map(|block| block.file).collect();
        files.dedup();
        let path = |&id| Some(self.namespace.file(id)?.entry(id).path);
        let mut paths: Vec<_> = files.iter().take(FILES_LISTED).filter_map(path).collect();
        paths.sort_unstable();
        (files.len() as u64, paths)
    }

    /// Names some of those files, as a further clause.
    pub(super) fn lost_files_clause(&self) -> String {
        let (count, paths) = self.lost_files();
        let padded = paths.iter().map(String::as_str).chain(std::iter::repeat(""));
        clause("blocks are lost in", padded.take(count as usize))
    }
}
