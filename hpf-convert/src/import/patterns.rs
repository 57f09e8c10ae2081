//! Matches the user's patterns against members, and remembers which of them ever matched.

use hpf_format::{Pattern, name};

use crate::limits::MAX_NAME_LEN;

pub(super) struct Patterns<'a> {
    patterns: Vec<(&'a Pattern, bool)>,
}

impl<'a> Patterns<'a> {
    pub(super) fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }
    pub(super) fn new(patterns: &'a [Pattern]) -> Self {
        Self { patterns: patterns.iter().map(|pattern| (pattern, false)).collect() }
    }

    /// Whether a pattern matches `name` or a folder that it is in, which may have no member.
    pub(super) fn cover(&mut self, name: &[u8], is_folder: bool) -> bool {
        // A name of megabytes would otherwise take the square of that.
        let start = &name[..name.len().min(MAX_NAME_LEN)];
        let mut is_covered = false;
        for (pattern, is_used) in &mut self.patterns {
            let mut folders = name::ancestors(start);
            if pattern.matches(name, is_folder) || folders.any(|it| pattern.matches(it, true)) {
                (*is_used, is_covered) = (true, true);
            }
        }
        is_covered
    }

    /// The patterns that have matched nothing.
    pub(super) fn unused(&self) -> impl Iterator<Item = &Pattern> {
        self.patterns.iter().filter(|(_, is_used)| !is_used).map(|(pattern, _)| *pattern)
    }
}
