//! Chooses entries by paths and globs, for the jobs that copy them out with their folders.

use std::collections::VecDeque;

use super::{Tree, Walk};
use crate::name::{self, is_within};
use crate::snapshot::{EntryCursor, Span};
use crate::{Cause, Error, Kind, Node, Pattern, Result};

/// The nodes that [`Tree::select`] has chosen, in the order of a [`Walk`]. It ends after an error.
#[derive(Debug)]
pub struct Matches {
    walk: Walk,
    patterns: Vec<Pattern>,
    /// The folders above the present node that nothing has been chosen in yet, and then what is due.
    waiting: VecDeque<Node>,
    /// How many of those are due.
    due: usize,
}

impl Tree<'_> {
    /// Like [`walk_all`](Self::walk_all), but if there are `patterns`, only what one of them
    /// [covers](Pattern::covers), and the folders above that.
    pub fn select(self, paths: &[impl AsRef<[u8]>], patterns: &[Pattern]) -> Result<Matches> {
        let mut walk = self.walk_all(paths)?;
        // Otherwise the paths have narrowed it down.
        if paths.is_empty() && !patterns.is_empty() {
            let spans = patterns.iter().flat_map(|pattern| {
                name::ancestors(pattern.prefix())
                    .map(Span::folder)
                    .chain(Span::matching(b"", pattern))
            });
            let entries = EntryCursor::over(self.0.snapshot(), spans.collect(), b"")?;
            walk = Walk::new(entries, b"", None);
        }
        Ok(Matches { walk, patterns: patterns.into(), waiting: VecDeque::new(), due: 0 })
    }

    /// The sizes of the files that [`select`](Self::select) gives, added up.
    ///
    /// It is an error if one of the patterns chooses nothing, since it is likely to be mistyped.
    pub fn size_of_selection(
        self,
        paths: &[impl AsRef<[u8]>],
        patterns: &[Pattern],
    ) -> Result<u64> {
        if patterns.is_empty() {
            return self.size_of(paths);
        }
        let (mut unmatched, mut size) = (Vec::from_iter(patterns), 0u64);
        for node in self.select(paths, patterns)? {
            let node = node?;
            unmatched.retain(|pattern| !pattern.covers(&node.name, node.kind() == Kind::Folder));
            size = size.saturating_add(node.row.totals().bytes);
        }
        unmatched.first().map_or(Ok(size), |pattern| Err(self.unmatched(pattern, false)))
    }

    /// Visits the files and links that match `pattern`. If it is `recursive`, also the folders that do,
    /// and all in them. It is an error if there is none.
    pub fn for_each_match(
        self,
        pattern: &Pattern,
        recursive: bool,
        mut visit: impl FnMut(&Node) -> Result<()>,
    ) -> Result<()> {
        let (mut has_folders, mut has_entries) = (false, false);
        for node in self.select(&[""; 0], std::slice::from_ref(pattern))? {
            let node = node?;
            let is_folder = node.kind() == Kind::Folder;
            has_folders |= is_folder;
            let is_meant = if recursive {
                pattern.covers(&node.name, is_folder)
            } else {
                !is_folder && pattern.matches(&node.name, false)
            };
            if is_meant && node.metadata().is_some() {
                has_entries = true;
                visit(&node)?;
            }
        }
        if has_entries { Ok(()) } else { Err(self.unmatched(pattern, has_folders)) }
    }

    fn unmatched(self, pattern: &Pattern, has_folders: bool) -> Error {
        let (archive, pattern) = (self.0.archive().to_string(), pattern.to_string());
        Cause::UnmatchedGlob { archive, pattern, has_folders }.into()
    }
}

impl Matches {
    pub(crate) fn finding_shadowed(self) -> Self {
        Self { walk: self.walk.finding_shadowed(), ..self }
    }
}

impl Iterator for Matches {
    type Item = Result<Node>;

    fn next(&mut self) -> Option<Result<Node>> {
        if self.patterns.is_empty() {
            return self.walk.next();
        }
        while self.due == 0 {
            let node = match self.walk.next()? {
                Ok(node) => node,
                error => return Some(error),
            };
            self.waiting.retain(|folder| is_within(&node.name, &folder.name));
            let is_folder = node.kind() == Kind::Folder;
            if self.patterns.iter().any(|pattern| pattern.covers(&node.name, is_folder)) {
                self.due = self.waiting.len() + 1;
            } else if !is_folder {
                continue;
            }
            self.waiting.push_back(node);
        }
        self.due -= 1;
        self.waiting.pop_front().map(Ok)
    }
}
