//! Whose records a log holds, which tells whether one log is the beginning of another.
//!
//! A term has one name server, which writes each record once. So two logs that agree on the term of
//! a record agree on all the records up to it.

use serde::{Deserialize, Serialize};

use super::Record;
use crate::edit::{Edit, Roster, Term};
use crate::{Id, Result};

/// Terms remembered. A copy of the log that ends in an older one is made afresh.
const REMEMBERED: usize = 1000;

impl Term {
    /// That of the records which come before any term.
    pub(crate) const NONE: Self = Self { recovery: 0, start: 0, id: Id(0) };

    pub(crate) fn next(self, is_a_recovery: bool) -> Result<Self> {
        let recovery = self.recovery.saturating_add(is_a_recovery.into());
        Ok(Self { recovery, start: self.start.saturating_add(1), id: Id::random()? })
    }
}

/// The last record of a log. Of two logs, the greater has all that either has had acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Position {
    pub(crate) term: Term,
    pub(crate) sequence: u64,
}

impl Position {
    pub(super) fn advance(&mut self, record: &Record) {
        self.sequence += 1;
        if let Edit::Enlist { term, .. } = record.edit {
            self.term = term;
        }
    }
}

/// The first record of each of the latest terms, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Terms(Vec<Position>);

impl Terms {
    pub(crate) fn last(&self) -> Term {
        self.0.last().map_or(Term::NONE, |first| first.term)
    }

    /// The term of the record with this number.
    pub(crate) fn at(&self, sequence: u64) -> Term {
        let first = self.0.iter().rfind(|first| first.sequence <= sequence);
        first.map_or(Term::NONE, |first| first.term)
    }

    /// Takes note of the log's next record.
    pub(crate) fn note(&mut self, sequence: u64, record: &Record) {
        if let Edit::Enlist { term, .. } = record.edit
            && term != self.last()
        {
            self.0.push(Position { term, sequence });
            self.0.drain(..self.0.len().saturating_sub(REMEMBERED));
        }
    }
}

impl Roster {
    pub(crate) fn has(&self, server: Id) -> bool {
        self.servers.iter().any(|known| known.id == server)
    }

    /// How many of its servers a name server must hear from before it takes charge.
    pub(crate) fn needed_to_lead(&self) -> usize {
        let (all, copies) = (self.servers.len(), usize::from(self.copies));
        (all + 1).saturating_sub(copies).max(copies).min(all)
    }

    /// How many must have a record, so that whoever takes charge next hears from one of them.
    pub(crate) fn needed_to_commit(&self) -> usize {
        let all = self.servers.len();
        (all + 1 - self.needed_to_lead()).min(all)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Server;

    #[test]
    fn those_needed_to_lead_and_those_needed_to_commit_always_overlap() {
        let needs = |all: usize, copies: u8| {
            let server = Server { id: Id(1), address: ([127, 0, 0, 1], 1).into() };
            let roster = Roster { copies, servers: vec![server; all] };
            (roster.needed_to_lead(), roster.needed_to_commit())
        };
        for (all, copies) in (1..9).flat_map(|all| (0..4).map(move |copies| (all, copies))) {
            let (to_lead, to_commit) = needs(all, copies);
            assert!(to_lead + to_commit > all && to_lead.max(to_commit) <= all);
        }
        assert_eq!([0, 2, 3, 5].map(|all| needs(all, 2)), [(0, 0), (2, 1), (2, 2), (4, 2)]);
        assert_eq!(needs(3, 1), (3, 1));
    }
}
