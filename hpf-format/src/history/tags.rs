//! Commits that change only which generations are kept.

use super::At;
use super::commit::{self, Commit, Proposal};
use super::manifests;
use crate::format::{MAX_TAG_LEN, MAX_TAGS, Manifest};
use crate::io::Uploads;
use crate::name::escape;
use crate::{Archive, Cause, Error, Operation, Result};

impl Archive {
    /// Keeps a generation for good under the name `tag`: the one `at`, or the current one.
    ///
    /// A tag has 1 to 128 bytes, no spaces or control characters, and is not a number. One that
    /// is already on another generation is refused.
    pub fn tag(&self, tag: &str, at: Option<&At>) -> Result<Commit> {
        check_tag(tag)?;
        self.commit_manifest(|base| {
            let kept = at.map_or(Ok(base.as_kept()), |at| at.resolve(self, base))?;
            match base.tags.get(tag) {
                Some(&generation) if generation == kept.generation => return Ok(None),
                Some(&generation) => {
                    return Err(Cause::TagTaken {
                        archive: self.to_string(),
                        tag: tag.into(),
                        generation,
                    }
                    .into());
                }
                None if base.tags.len() >= MAX_TAGS => {
                    return Err(
                        Cause::TooManyTags { archive: self.to_string(), limit: MAX_TAGS }.into()
                    );
                }
                None => {}
            }
            manifests::read_kept(self, base, &kept)?;
            let mut next = base.successor(Operation::Tag)?;
            next.tags.insert(tag.into(), kept.generation);
            Ok(Some(next))
        })
    }

    /// Removes a tag, after which its generation expires like any other.
    pub fn untag(&self, tag: &str) -> Result<Commit> {
        self.commit_manifest(|base| {
            At::Tag(tag.into()).resolve(self, base)?;
            let mut next = base.successor(Operation::Tag)?;
            next.tags.remove(tag);
            Ok(Some(next))
        })
    }

    /// Commits a change that writes no data file.
    pub(crate) fn commit_manifest(
        &self,
        mut change: impl FnMut(&Manifest) -> Result<Option<Manifest>>,
    ) -> Result<Commit> {
        let base = commit::open(self)?;
        let mut uploads = Uploads::new(self, Some(&base))?;
        Ok(commit::commit(&mut uploads, base, |base, _| Ok(change(base)?.map(Proposal::from)))?.1)
    }
}

fn check_tag(tag: &str) -> Result<()> {
    let shown = escape(tag.as_bytes()).to_string();
    let problem = if tag.is_empty() || tag.len() > MAX_TAG_LEN {
        format!("it must have 1 to {MAX_TAG_LEN} bytes")
    } else if shown != tag || tag.contains(char::is_whitespace) {
        "it has a space or a control character".into()
    } else if tag.parse::<u64>().is_ok() {
        "a number would be mistaken for a generation".into()
    } else {
        return Ok(());
    };
    Err(Error::invalid(format_args!("`{shown}` cannot be a tag"), problem)
        .with_hint("use a name such as `v1` or `2026-12-25`"))
}
