//! What tells an older state of an archive from a copy that has gone its own way.
//!
//! A manifest lists only its last 255 ancestors, and a copy may be further behind than that. So a
//! sync marks the manifest that it writes, and a commit on top of a marked one is noted as a *fork*.

use super::Manifest;
use crate::format::{Fields, MAX_COUNTER, Put};

const MAX_FORKS: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Lineage {
    /// The generation that a sync last put in this place.
    pub(crate) copied: Option<u64>,
    /// The last generation whose commit was a repair that lost something, or 0.
    pub(crate) lost: u64,
    /// The generation and id of the latest commits that were made on a copy, oldest first.
    pub(crate) forks: Vec<(u64, u64)>,
}

impl Lineage {
    pub(super) fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        let copied = self.copied.map_or(0, |generation| generation + 1);
        out.put_varints([copied, self.lost, self.forks.len() as u64]);
        for &(generation, commit) in &self.forks {
            out.put_varint(generation);
            out.put_u64(commit);
        }
        out
    }

    pub(super) fn decode(fields: &mut Fields<'_>) -> Option<Self> {
        Some(Self {
            copied: fields.up_to(MAX_COUNTER)?.checked_sub(1),
            lost: fields.varint()?,
            forks: fields.list(MAX_FORKS as u64, |it| Some((it.varint()?, it.u64()?)))?,
        })
    }

    pub(crate) fn fork(&mut self, generation: u64, commit: u64) {
        self.forks.push((generation, commit));
        self.forks.drain(..self.forks.len().saturating_sub(MAX_FORKS));
    }
}

impl Manifest {
    /// Whether a sync wrote this, so that nothing has been committed here since.
    pub(crate) fn is_copy(&self) -> bool {
        self.lineage.copied == Some(self.generation)
    }

    /// The id of the commit that made `generation`, if this lists or keeps it.
    pub(crate) fn known_commit(&self, generation: u64) -> Option<u64> {
        self.commit_of(generation).or_else(|| Some(self.keeps(generation)?.commit))
    }

    /// Whether `older` is this very commit or one that led to it; `None` if that cannot be told.
    pub(crate) fn descends_from(&self, older: &Self) -> Option<bool> {
        if older.generation > self.generation {
            return Some(false);
        }
        if let Some(commit) = self.known_commit(older.generation) {
            return Some(commit == older.commit);
        }
        let disagrees = |generation, commit| {
            older.known_commit(generation).is_some_and(|theirs| theirs != commit)
        };
        if self.kept.iter().any(|kept| disagrees(kept.generation, kept.commit)) {
            return Some(false);
        }
        let forks = &self.lineage.forks;
        let (before, after) = forks.split_at(forks.partition_point(|it| it.0 <= older.generation));
        if before.is_empty() && forks.len() == MAX_FORKS {
            return None;
        }
        if before.last() != older.lineage.forks.last() {
            return Some(false);
        }
        // A copy that was made by other means has no mark, and its commits are no forks.
        let was_copied_from = after.first().is_some_and(|fork| fork.0 == older.generation + 1);
        (older.is_copy() || was_copied_from).then_some(true)
    }
}
