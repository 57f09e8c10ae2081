//! Takes a writer's rows through a commit, creating the archive if this is its first.

use super::append::Append;
use super::{Writer, repeats};
use crate::format::Manifest;
use crate::history::{Proposal, commit, creation, manifests, retention};
use crate::io::Uploads;
use crate::spill::Sorter;
use crate::store::Audience;
use crate::{Cause, Commit, Operation, Result};

impl Writer {
    /// Makes all changes since the last commit visible and durable, or none of them.
    ///
    /// After any error but [`ErrorKind::OutcomeUnknown`](crate::ErrorKind::OutcomeUnknown), the archive is as it was.
    pub fn commit(&mut self) -> Result<Commit> {
        self.commit_in_place_of(None)
    }

    /// Gives this writer's later commits another [message](crate::Archive::with_message).
    pub fn set_message(&mut self, message: &str) -> Result<()> {
        self.archive = self.archive.clone().with_message(message)?;
        Ok(())
    }

    /// Commits, and drops from the history the generation that the commit `checkpoint` made.
    pub(crate) fn commit_in_place_of(&mut self, checkpoint: Option<u64>) -> Result<Commit> {
        let mut packer = self.take_packer()?;
        (self.has_failed, self.may_mark) = (true, false);
        packer.flush(|_| {})?;
        let opened = packer.opened_base();
        let (staged, mut uploads) = packer.finish()?;
        let empty = Sorter::new(self.archive.scratch(), repeats::MEMORY);
        let repeats = std::mem::replace(&mut self.repeats, empty).finish()?;

        let (options, pool) = (self.options.clone(), self.pool.clone());
        let mut append = Append::new(staged, Operation::Write, &uploads, &options, &pool);
        (append.repeats, append.opened) = (Some(repeats), opened);
        self.append(append, &mut uploads, |append, base, uploads| {
            let mut proposal = append.propose(base, uploads)?;
            if let Some((proposal, checkpoint)) = proposal.as_mut().zip(checkpoint) {
                retention::supersede(&mut proposal.manifest, checkpoint);
            }
            Ok(proposal)
        })
    }

    /// Commits what `propose` has `append` make of each base.
    pub(super) fn append<'a>(
        &mut self,
        mut append: Append<'a>,
        uploads: &mut Uploads,
        mut propose: impl FnMut(&mut Append<'a>, &Manifest, &mut Uploads) -> Result<Option<Proposal>>,
    ) -> Result<Commit> {
        let mut is_first = self.creation.is_some();
        let base = if is_first {
            self.base.clone()
        } else {
            manifests::newest_since(&self.archive, &self.base)?
        };
        let propose = |base: &Manifest, uploads: &mut Uploads| {
            let creates = std::mem::take(&mut is_first);
            let mut proposal = propose(&mut append, base, uploads)?;
            if let Some(proposal) = &mut proposal {
                proposal.manifest.message = self.archive.message().into();
            }
            // Only now, when little is left that can fail, does the archive come to be.
            if creates {
                self.archive.check_interrupt()?;
                if creation::publish_first(&self.archive, base)?.commit != base.commit {
                    append.start_over();
                    return Err(self.archive.expired(0));
                }
            }
            Ok(proposal)
        };
        let mut commit;
        (self.base, commit) = commit::commit(uploads, base, propose)?;
        self.creation = None;
        commit.warnings.extend(append.obstacle);
        if !self.is_creator && commit.changes.added + commit.changes.replaced > 0 {
            commit.warnings.extend(self.check_privacy().err());
        }
        self.has_failed = false;
        Ok(commit)
    }

    /// Fails if the archive is more open than what was put since the last check.
    fn check_privacy(&mut self) -> Result<()> {
        let stored = std::mem::take(&mut self.audience);
        if stored != Audience::Everyone
            && self.archive.permitted()?.is_some_and(|mut it| it.narrow(&stored))
        {
            return Err(Cause::MoreOpenThanSource { archive: self.archive.to_string() }.into());
        }
        Ok(())
    }
}
