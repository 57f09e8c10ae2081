//! The names of a manifest's files.

use super::MAX_COUNTER;

pub(crate) const MANIFEST_FOLDER: &str = "manifests";

const DIGITS: usize = 20;

/// The two files that a manifest is written to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ManifestCopy {
    /// Creating this one is the commit.
    First,
    Second,
}

impl ManifestCopy {
    pub(crate) const BOTH: [Self; 2] = [Self::First, Self::Second];

    pub(crate) fn path(self, generation: u64) -> String {
        format!("{MANIFEST_FOLDER}/{generation:0DIGITS$}{}", self.extension())
    }

    /// The generation and the copy that a file's name starts with, and whether that is all of it.
    pub(crate) fn parse(name: &str) -> Option<(u64, Self, bool)> {
        let (digits, rest) = name.split_at_checked(DIGITS)?;
        let generation = digits
            .parse()
            .ok()
            .filter(|&number| number < MAX_COUNTER && !digits.starts_with('+'))?;
        let copy = Self::BOTH.into_iter().find(|copy| rest.starts_with(copy.extension()))?;
        Some((generation, copy, rest == copy.extension()))
    }

    fn extension(self) -> &'static str {
        match self {
            Self::First => ".manifest",
            Self::Second => ".copy",
        }
    }
}
