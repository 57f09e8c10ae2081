//! Globs over entry names.

use std::ffi::OsStr;
use std::fmt::Display;
use std::os::unix::ffi::OsStrExt;
use std::str::FromStr;

use bstr::Finder;
use globset::{GlobBuilder, GlobMatcher};

use crate::name::{self, escape};
use crate::{Error, Result};

/// A glob, read as in a `.gitignore` file.
///
/// `*`, `?`, `[a-z]` and `{a,b}` stay within one component, and `**` crosses them. A pattern
/// without a slash matches the last component at any depth; one with a slash matches the whole
/// name. A slash at the end matches only folders. Negation with a leading `!` is refused.
///
/// ```
/// use hpf_format::Pattern;
///
/// let anywhere: Pattern = "*.jpg".parse()?;
/// assert!(anywhere.matches(b"2026/cat.jpg", false));
/// let at_the_root: Pattern = "/*.jpg".parse()?;
/// assert!(!at_the_root.matches(b"2026/cat.jpg", false));
/// # Ok::<(), hpf_format::Error>(())
/// ```
#[derive(Clone, Debug, derive_more::Display)]
#[display("{}", escape(text.as_bytes()))]
pub struct Pattern {
    pub(crate) text: String,
    /// What every match starts with, which is far quicker to test than the glob.
    start: Vec<u8>,
    /// Every match ends with one of these. A final `{jpg,png}` gives several.
    endings: Vec<Vec<u8>>,
    /// Some text that every match has in between, if one is known.
    middle: Option<Box<Finder<'static>>>,
    /// `None` if only a `*` lies between the start and the end.
    matcher: Option<GlobMatcher>,
    pub(crate) is_anchored: bool,
    pub(crate) folders_only: bool,
}

impl Pattern {
    /// Whether the pattern matches the entry called `name`.
    pub fn matches(&self, name: &[u8], is_folder: bool) -> bool {
        self.matches_split(name, || name::split(name).1, is_folder)
    }

    /// Whether the pattern matches the entry called `name`, or a folder that it is in.
    pub fn covers(&self, name: &[u8], is_folder: bool) -> bool {
        self.matches(name, is_folder) || name::ancestors(name).any(|it| self.matches(it, true))
    }

    /// For a caller who has a quicker way to the last component.
    #[inline(always)]
    pub(crate) fn matches_split<'a>(
        &self,
        name: &'a [u8],
        own_name: impl FnOnce() -> &'a [u8],
        is_folder: bool,
    ) -> bool {
        // Most names differ at once, which a loop sees sooner than a call to `memcmp`.
        let ends_with =
            |end: &Vec<u8>| end.iter().rev().zip(name.iter().rev()).all(|(a, b)| a == b);
        if !self.endings.iter().any(ends_with) || self.folders_only && !is_folder {
            return false;
        }
        let subject = if self.is_anchored { name } else { own_name() };
        if !self.start.iter().zip(subject).all(|(a, b)| a == b)
            || self.middle.as_ref().is_some_and(|middle| middle.find(subject).is_none())
        {
            return false;
        }
        match &self.matcher {
            Some(matcher) => matcher.is_match(OsStr::from_bytes(subject)),
            None => subject
                .get(self.start.len()..)
                .and_then(|rest| rest.get(..rest.len().checked_sub(self.endings.first()?.len())?))
                .is_some_and(|starred| !self.is_anchored || !starred.contains(&b'/')),
        }
    }

    /// What the full name of every match starts with.
    pub(crate) fn prefix(&self) -> &[u8] {
        if self.is_anchored { &self.start } else { b"" }
    }
}

impl FromStr for Pattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.starts_with('!') {
            return Err(invalid(text, "`!` cannot negate it"));
        }
        let body = text.trim_end_matches('/');
        let rest = body.trim_start_matches("./").trim_start_matches('/');
        let glob = GlobBuilder::new(rest).literal_separator(true).build();
        let glob = glob.map_err(|error| invalid(text, error.kind()))?;
        let start = rest.split(['*', '?', '[', '{', '\\']).next().unwrap_or_default();
        // The slash of `**/` may match nothing.
        let end = rest.rsplit(['*', '?', ']', '}', '\\', '/']).next().unwrap_or_default();
        let middle = rest.split(['[', '{', '\\']).next().and_then(|simple| {
            let pieces = simple.get(start.len()..)?.split(['*', '?', '/']);
            pieces.filter(|piece| !end.ends_with(piece)).max_by_key(|piece| piece.len())
        });
        let choices = rest.strip_suffix('}').and_then(|it| Some(it.rsplit_once('{')?.1));
        let choices =
            choices.filter(|it| !it.contains(['*', '?', '}', '/']) && !rest.contains(['[', '\\']));
        let endings = choices.map_or(vec![end.into()], |it| it.split(',').map(Vec::from).collect());
        let is_plain = rest.strip_prefix(start).and_then(|it| it.strip_suffix(end)) == Some("*");
        Ok(Self {
            text: text.into(),
            start: start.into(),
            endings,
            middle: middle.map(|text| Finder::new(text).into_owned().into()),
            matcher: (!is_plain).then(|| glob.compile_matcher()),
            is_anchored: body.contains('/'),
            folders_only: body.len() < text.len(),
        })
    }
}

fn invalid(text: &str, problem: impl Display) -> Error {
    Error::invalid(
        format_args!("`{}` is not a valid pattern", escape(text.as_bytes())),
        problem.to_string(),
    )
    .with_hint("put a backslash before a character that is meant literally")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_tests_agree_with_the_whole_glob() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut text = |pieces: &[&str]| -> String {
            (0..rng.usize(1..6)).map(|_| pieces[rng.usize(..pieces.len())]).collect()
        };
        for _ in 0..10_000 {
            let glob = text(&[
                "a", "b", "/", "*", "*", "**", "?", "[a/]", "{a,b/}", "{a,bb}", "{", ",", "}",
                "\\", "]", "é",
            ]);
            let Ok(pattern) = glob.parse::<Pattern>() else { continue };
            let whole = GlobBuilder::new(glob.trim_matches('/')).literal_separator(true).build();
            let whole = whole.unwrap().compile_matcher();
            for _ in 0..50 {
                let name = text(&["a", "b", "a/a", "b/b", "*", "é"]);
                let subject =
                    if pattern.is_anchored { &name } else { name.rsplit('/').next().unwrap() };
                let matches = pattern.matches(name.as_bytes(), true);
                assert_eq!(matches, whole.is_match(subject), "{glob} on {name}");
                assert!(!matches || name.as_bytes().starts_with(pattern.prefix()));
            }
        }
    }
}
