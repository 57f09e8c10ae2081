//! Merges an archive's layers, and rewrites the parts that hold many dead bytes.

mod plan;
mod rewrite;

use std::collections::HashSet;
use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

pub(super) use self::rewrite::{Rewritten, rewrite};
use super::sweep::{self, Usage};
use crate::format::{FileId, Manifest, Totals};
use crate::history::{Proposal, commit, manifests};
use crate::io::Uploads;
use crate::layer::{Built, Layer, Merge};
use crate::snapshot::Snapshot;
use crate::snapshot::tally::Tally;
use crate::util::Pool;

use crate::{Archive, Cause, Commit, Event, Operation, Result, layer};

/// Options for [`Archive::compact`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CompactOptions {
    /// Also drop all history, and leave no removed name or byte behind, not even in a dictionary.
    ///
    /// Any tag is in the way of this. Large writes that are under way fail, and must be run again.
    pub purge: bool,
    /// Merge to one layer and reclaim every dead byte, whatever that costs. This also finds the
    /// duplicates among files that were stored in format 1.
    pub full: bool,
    /// The files of a writer that has been idle this long are taken to be abandoned. 7 days.
    ///
    /// No unused file is deleted until this long after a repair that lost something.
    pub grace: Duration,
    /// By default one for each core, up to 48.
    pub threads: Option<NonZero<usize>>,
}

impl Default for CompactOptions {
    fn default() -> Self {
        Self {
            purge: false,
            full: false,
            grace: Duration::from_secs(7 * 24 * 60 * 60),
            threads: None,
        }
    }
}

/// What a compaction did.
#[derive(Debug)]
#[non_exhaustive]
pub struct Compaction {
    /// The commit, which is not new if there was nothing to do.
    pub commit: Commit,
    /// How much smaller the current generation has become.
    pub reclaimed_bytes: u64,
    /// How much smaller the archive is now. The rest follows as history expires.
    pub freed_bytes: u64,
    /// What the current generation takes up.
    pub current_bytes: u64,
    /// What only older generations hold.
    pub history_bytes: u64,
    /// What no generation holds: the files of writers at work, or idle for less than the grace.
    pub uncommitted_bytes: u64,
}

impl Archive {
    /// Merges layers and reclaims dead bytes, as far as that is worth its cost, and deletes abandoned
    /// files. A part is rewritten once an eighth of it is dead.
    ///
    /// Readers and writers carry on meanwhile. What they commit may stay in a layer of its own.
    ///
    /// If a purge cannot destroy what the store keeps of deleted files, such as their versions in a
    /// bucket, it says so by an [`Event::Skipped`].
    ///
    /// It commits first and deletes afterwards. So an error never means a changed entry, but a
    /// purge may have dropped the history without having erased it yet: run it again.
    ///
    /// ```
    /// use hpf_format::{Archive, CompactOptions, Reader, Writer, store::MemoryStore};
    ///
    /// let archive = Archive::new(MemoryStore::new());
    /// let mut writer = Writer::open(&archive)?;
    /// writer.put("secret", b"hunter2")?;
    /// writer.commit()?;
    /// writer.remove("secret")?;
    /// writer.commit()?;
    ///
    /// let mut options = CompactOptions::default();
    /// options.purge = true;
    /// assert_eq!(archive.compact(&options, |_| {})?.history_bytes, 0);
    /// # Ok::<(), hpf_format::Error>(())
    /// ```
    pub fn compact(
        &self,
        options: &CompactOptions,
        mut on_event: impl FnMut(Event<'_>),
    ) -> Result<Compaction> {
        commit::open(self)?;
        let (base, before) = manifests::with_newest(self, |newest| {
            Ok((newest.clone(), Usage::read(self, &newest)?))
        })?;
        let mut uploads = Uploads::new(self, Some(&base))?;
        let mut job = Job {
            options,
            before: &before,
            pool: Pool::new(options.threads),
            on_event: &mut on_event,
            compacted: None,
        };
        let (_, commit) =
            commit::commit(&mut uploads, base, |base, uploads| job.propose(base, uploads))?;
        let after = sweep::sweep(self, options.grace)?;
        if options.purge {
            sweep::erase_deleted(self, &mut on_event);
        }
        let (before, after @ [current_bytes, history_bytes, uncommitted_bytes]) =
            (before.bytes(), after.bytes());
        Ok(Compaction {
            commit,
            reclaimed_bytes: before[0].saturating_sub(current_bytes),
            freed_bytes: before.iter().sum::<u64>().saturating_sub(after.iter().sum()),
            current_bytes,
            history_bytes,
            uncommitted_bytes,
        })
    }
}

struct Job<'a> {
    options: &'a CompactOptions,
    before: &'a Usage,
    pool: Pool,
    on_event: &'a mut dyn FnMut(Event<'_>),
    compacted: Option<Compacted>,
}

/// One generation, as its `kept_layers` and one more.
struct Compacted {
    built: Built,
    kept_layers: usize,
    totals: Totals,
    from: Snapshot,
    /// The parts of that generation, whether or not the layer still uses them.
    old_parts: HashSet<FileId>,
    /// How many uploads there were once it was written.
    uploads: usize,
}

impl Job<'_> {
    fn propose(&mut self, base: &Manifest, uploads: &mut Uploads) -> Result<Option<Proposal>> {
        let archive = uploads.archive().clone();
        let purge = self.options.purge;
        let mut next = base.successor(if purge { Operation::Purge } else { Operation::Compact })?;
        if purge && !base.tags.is_empty() {
            let tags = base.tags.keys().cloned().collect();
            return Err(Cause::TagsInTheWay { archive: archive.to_string(), tags }.into());
        }
        let snapshot = Snapshot::open(&archive, base.clone())?;
        if !self.can_build_on(&snapshot, uploads)? {
            uploads.discard_after(0);
            self.compacted = None;
            self.compacted =
                self.compact(Snapshot::open(&archive, base.clone())?, &next, uploads)?;
        }

        if purge {
            let is_clean = base.kept.is_empty()
                && !base.needs_purge
                && !self.before.has_unused_from(base.floor);
            if is_clean && self.compacted.is_none() {
                return Ok(None);
            }
            sweep::leave_nothing(&archive, &mut next)?;
            (next.kept, next.needs_purge) = (Vec::new(), false);
        } else if !sweep::spares_remains(base, self.options.grace) {
            next.floor = base.floor.max(self.before.floor_after(self.options.grace));
        }
        match &self.compacted {
            Some(compacted) => compacted.propose(next, &snapshot, uploads, &self.pool).map(Some),
            None => Ok((next.floor > base.floor).then(|| next.into())),
        }
    }

    /// Whether the layer from a lost race can lie under what other writers have added since.
    fn can_build_on(&self, base: &Snapshot, uploads: &Uploads) -> Result<bool> {
        let Some(Compacted { built, from, old_parts, .. }) = &self.compacted else {
            return Ok(false);
        };
        // While the oldest layer stands, no merge has dropped a removal that would matter here.
        let only_grew = base.manifest.era == from.manifest.era && from.shared_layers(base) > 0;
        let is_same = base.manifest.layers == from.manifest.layers;
        if !(only_grew && (is_same || !self.options.purge))
            || uploads.check_floor(&base.manifest).is_err()
        {
            return Ok(false);
        }
        // A part that the base has let go may be deleted at any moment (rule 3).
        let mut reused: HashSet<_> =
            built.files.iter().filter(|file| old_parts.contains(file)).copied().collect();
        for layer in &base.manifest.layers {
            for part in layer::listed_parts(&base.context, layer)? {
                reused.remove(&part);
            }
        }
        Ok(reused.is_empty())
    }

    /// Returns `None` if `base` is compact already.
    fn compact(
        &mut self,
        base: Snapshot,
        next: &Manifest,
        uploads: &mut Uploads,
    ) -> Result<Option<Compacted>> {
        let rewritten = rewrite(&base, next, self.options, &self.pool, uploads, self.on_event)?;
        let uploads = uploads.uncommitted().len();
        Ok(rewritten.map(|Rewritten { built, kept_layers, totals, old_parts }| Compacted {
            built,
            kept_layers,
            totals,
            from: base,
            old_parts,
            uploads,
        }))
    }
}

impl Compacted {
    /// Puts the rows that `base` has gained, if any, in one layer over the compacted one.
    fn propose(
        &self,
        mut next: Manifest,
        base: &Snapshot,
        uploads: &mut Uploads,
        pool: &Pool,
    ) -> Result<Proposal> {
        uploads.discard_after(self.uploads);
        let mut files = self.built.files.clone();
        next.layers.splice(self.kept_layers.., [self.built.reference.clone()]);
        next.totals = self.totals;
        let newer = &base.layers[self.from.shared_layers(base)..];
        if !newer.is_empty() {
            let top = Merge {
                layers: newer,
                compacted: Some((&self.from.layers, &self.old_parts)),
                ..Merge::default()
            }
            .write(&next, uploads, pool)?;
            let mut below = base.layers[..self.kept_layers].to_vec();
            below.push(Arc::new(Layer::open(&base.context, &self.built.reference)?));
            next.totals = next.totals.plus(
                Tally::of_layer(&Layer::open(&base.context, &top.reference)?, &below)?.totals,
            );
            next.layers.push(top.reference);
            files.extend(top.files);
        }
        Ok(Proposal { manifest: next, files })
    }
}
