//! The files that were removed or abandoned. Only their blocks are ever deleted outright.

use std::collections::{HashSet, VecDeque};

use crate::Id;

/// Files remembered, for the data servers that were down when they went.
pub(super) const REMEMBERED: usize = if cfg!(test) { 50 } else { 1_000_000 };

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Discarded {
    oldest_first: VecDeque<Id>,
    all: HashSet<Id>,
}

impl Discarded {
    pub(super) fn list(&self) -> &VecDeque<Id> {
        &self.oldest_first
    }

    pub(super) fn has(&self, file: Id) -> bool {
        self.all.contains(&file)
    }

    pub(super) fn push(&mut self, file: Id) {
        if self.all.insert(file) {
            self.oldest_first.push_back(file);
        }
    }

    /// Forgets only two files a record, so that those of a huge folder outlast their blocks.
    pub(super) fn age(&mut self) {
        let extra = self.oldest_first.len().saturating_sub(REMEMBERED);
        for file in self.oldest_first.drain(..extra.min(2)) {
            self.all.remove(&file);
        }
    }
}

impl FromIterator<Id> for Discarded {
    fn from_iter<T: IntoIterator<Item = Id>>(files: T) -> Self {
        let mut discarded = Self::default();
        for file in files {
            discarded.push(file);
        }
        discarded
    }
}
