//! Lists the generations that an archive keeps.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::manifests;
use crate::error::IgnoreDamage;
use crate::format::{Kept, Manifest};
use crate::{Archive, Changes, Operation, Result};

/// A line of an archive's [log](Archive::log).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Generation {
    /// Its number; each commit adds one.
    pub generation: u64,
    /// When it was committed, by its writer's clock.
    pub time: SystemTime,
    /// What made it.
    pub operation: Operation,
    /// The files and links in it.
    pub entries: u64,
    /// How it differs from the generation before.
    pub changes: Changes,
    /// Its tags, in order.
    pub tags: Vec<String>,
    /// What its writer [said of it](Archive::with_message), or nothing.
    pub message: String,
    /// In a [log of one name](Archive::log_of): the generation before it is no longer kept, so
    /// `changes` may have been made by earlier commits.
    pub includes_expired: bool,
    /// Its manifest cannot be read, so only its number, time and tags are known.
    pub is_damaged: bool,
}

impl Archive {
    /// The generations that can be read and restored, newest first.
    pub fn log(&self) -> Result<Vec<Generation>> {
        manifests::with_newest(self, |newest| {
            newest.history().rev().map(|kept| self.describe(&newest, &kept)).collect()
        })
    }

    pub(crate) fn describe(&self, newest: &Manifest, kept: &Kept) -> Result<Generation> {
        // The log is how one finds a sound generation to go back to.
        let manifest = manifests::read_kept(self, newest, kept).ignore_damage()?;
        Ok(Generation {
            generation: kept.generation,
            time: UNIX_EPOCH + Duration::from_millis(kept.time),
            operation: manifest.as_ref().map_or(Operation::Other, |it| it.operation),
            entries: manifest.as_ref().map_or(0, |it| it.totals.entries()),
            changes: manifest.as_ref().map(|it| it.changes).unwrap_or_default(),
            tags: newest.tags_of(kept.generation).cloned().collect(),
            includes_expired: false,
            is_damaged: manifest.is_none(),
            message: manifest.map(|it| it.message).unwrap_or_default(),
        })
    }
}
