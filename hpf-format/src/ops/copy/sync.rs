//! Makes one place a copy of an archive: its data files first, then its newest manifest, and only
//! then any deletion. `spec/copies.md` has the rules.

use std::collections::{BTreeMap, HashSet};
use std::path::absolute;

use super::send::{Plan, Sender};
use crate::format::{DATA_FOLDER, FileId, Manifest, ManifestCopy, VERSION};
use crate::history::{Creation, Listing, commit, manifests};
use crate::ops::sweep;
use crate::store::{FileInfo, Published};
use crate::util::in_parallel;
use crate::write::{privacy, resolve_existing_part};
use crate::{Archive, Cause, CompactOptions, Error, ErrorKind, Event, Result};

/// Each further attempt sends only what has been committed during the last.
const MAX_ATTEMPTS: usize = 100;

/// Options for [`Archive::sync_to`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SyncOptions {
    /// Go on even if a repair has lost entries since the last sync, which the copy then loses too.
    pub accept_loss: bool,
}

/// What a sync did.
#[derive(Debug)]
#[non_exhaustive]
pub struct Synced {
    /// The generation that the copy has now.
    pub generation: u64,
    /// `false` if it had that already.
    pub is_new: bool,
    /// The data files that were sent.
    pub files: u64,
    /// Their sizes, added up.
    pub bytes: u64,
    /// What the user should know, such as that the copy is more open than its source.
    pub warnings: Vec<Error>,
}

impl Archive {
    /// Makes `copy` a copy of this archive, with its history and tags, by sending what that lacks.
    ///
    /// Writers carry on meanwhile. Each file is checked as it is sent, and damage ends the sync with the
    /// copy as it was. So does any other error, and running again carries on from there. What has
    /// expired or been erased here is deleted there.
    ///
    /// It refuses a `copy` that is another archive, or has commits of its own.
    ///
    /// ```
    /// use hpf_format::{Archive, Reader, SyncOptions, Writer, store::MemoryStore};
    ///
    /// let (archive, copy) = (Archive::new(MemoryStore::new()), Archive::new(MemoryStore::new()));
    /// let mut writer = Writer::open(&archive)?;
    /// writer.put("a", b"1")?;
    /// writer.commit()?;
    ///
    /// archive.sync_to(&copy, &SyncOptions::default(), |_| {})?;
    /// assert_eq!(*Reader::open(&copy)?.get_bytes("a")?, *b"1");
    /// # Ok::<(), hpf_format::Error>(())
    /// ```
    pub fn sync_to(
        &self,
        copy: impl Into<Self>,
        options: &SyncOptions,
        mut on_event: impl FnMut(Event<'_>),
    ) -> Result<Synced> {
        let (from, to, on_event) = (self, &copy.into(), &mut on_event);
        let real =
            |it: &Self| Some(resolve_existing_part(&absolute(it.store().local_folder()?).ok()?));
        if real(from).zip(real(to)).is_some_and(|(from, to)| to != from && to.starts_with(from)) {
            return Err(Error::invalid(to, "it is inside the archive")
                .with_hint("copy to a place outside it"));
        }
        let sender =
            Sender { from, to, on_event, trusted: HashSet::new(), files_sent: 0, bytes_sent: 0 };
        let mut job = Job { from, to, options, sender, creation: None, warnings: Vec::new() };
        for _ in 0..MAX_ATTEMPTS {
            match job.attempt() {
                Ok(Some((generation, is_new))) => {
                    let Sender { files_sent: files, bytes_sent: bytes, .. } = job.sender;
                    return Ok(Synced { generation, is_new, files, bytes, warnings: job.warnings });
                }
                Err(error) if error.kind() != ErrorKind::Expired => return Err(error),
                _ => {}
            }
        }
        Err(Error::conflict(self, "its generations expire faster than they can be copied")
            .with_hint("keep more generations, or run it again when fewer writers are at work"))
    }
}

struct Job<'a> {
    from: &'a Archive,
    to: &'a Archive,
    options: &'a SyncOptions,
    sender: Sender<'a>,
    creation: Option<Creation>,
    warnings: Vec<Error>,
}

impl Job<'_> {
    /// Returns the copy's generation and whether it is new, or `None` to start again.
    fn attempt(&mut self) -> Result<Option<(u64, bool)>> {
        // In this order, whatever another sync has put there is no newer than `wanted`.
        let old = commit::open_or_vacant(self.to)?;
        let present = self.to.data_files()?;
        let wanted = self.newest()?;
        self.admit(&wanted, old.as_ref())?;

        let is_new = old.as_ref().is_none_or(|old| old.commit != wanted.commit);
        if is_new {
            self.mark(wanted.generation)?;
        }
        let mut plan = self.sender.plan(&wanted, &present)?;
        self.sender.send(&mut plan)?;
        let Some(next) = self.without_expired(wanted, &mut plan)? else { return Ok(None) };
        if is_new && !self.publish(&next, old.as_ref(), &plan)? {
            return Ok(None);
        }
        // Without the mark, the place may be the source itself, with writers at work.
        if is_new || old.as_ref().is_some_and(Manifest::is_copy) {
            let listed = if is_new { present } else { BTreeMap::new() };
            self.clear_up(&next, &listed, &plan).map_err(|error| {
                error.with_hint("the copy is up to date; run it again to finish deleting")
            })?;
        }
        Ok(Some((next.generation, is_new)))
    }

    /// The source's newest manifest, as the copy is to have it.
    fn newest(&self) -> Result<Manifest> {
        let newest = manifests::newest(self.from)?;
        newest.check_features(self.from)?;
        let mut wanted = Manifest { version: VERSION, ..newest.clone() };
        commit::describe_history(self.from, &newest, &mut wanted)?;
        for kept in wanted.undescribed() {
            manifests::read_kept(self.from, &newest, kept)?;
        }
        wanted.lineage.copied = Some(wanted.generation);
        Ok(wanted)
    }

    /// Fails if the copy would lose anything that the source has not meant to let go.
    fn admit(&mut self, wanted: &Manifest, old: Option<&Manifest>) -> Result<()> {
        let (archive, copy) = (self.from.to_string(), self.to.to_string());
        let audience = privacy::of_archive(self.from, self.to)?;
        let Some(old) = old else {
            if self.creation.is_none() {
                self.creation = Some(Creation::begin(self.to)?);
            }
            let restricted = self.to.store().restrict(&audience);
            return restricted.map_err(|error| Error::io(copy, "set its permissions", error));
        };
        if old.archive_id != wanted.archive_id {
            return Err(Cause::NotACopy { archive, copy }.into());
        }
        let descends = wanted.descends_from(old);
        if descends != Some(true) {
            let (generation, is_certain) = (old.generation, descends.is_some());
            return Err(Cause::Diverged { archive, copy, generation, is_certain }.into());
        }
        let has_losses = wanted.lineage.lost > old.generation || wanted.repaired > old.repaired;
        if has_losses && !self.options.accept_loss {
            return Err(Cause::SourceHasLosses { archive, copy }.into());
        }
        let is_more_open = self.to.permitted()?.is_some_and(|mut it| it.narrow(&audience));
        self.warnings = Vec::from_iter(
            is_more_open.then(|| Cause::MoreOpenThanSource { archive: copy }.into()),
        );
        self.sender.trust(old)
    }

    /// Without this, layers of a later generation would look like the remains of a lost manifest.
    fn mark(&self, generation: u64) -> Result<()> {
        let path = manifests::sync_mark(generation);
        match self.to.store().publish(&path, b"") {
            Ok(Published::Created | Published::Exists) => Ok(()),
            Ok(Published::Unconfirmed(error)) | Err(error) => {
                Err(self.to.io(&path, "create", error))
            }
        }
    }

    /// Drops the older generations whose files went because they expired meanwhile. Any other failure
    /// is damage, or else the newest generation has gone, and then this returns `None`.
    fn without_expired(&self, mut wanted: Manifest, plan: &mut Plan) -> Result<Option<Manifest>> {
        if plan.failures.is_empty() {
            return Ok(Some(wanted));
        }
        let (now, mut expired) = (self.newest()?, HashSet::new());
        for (generation, layers) in wanted.stacks() {
            let mut files = layers.iter().filter_map(|layer| plan.files.get(&layer.id)).flatten();
            let Some(file) = files.find(|file| plan.failures.contains_key(file)) else { continue };
            match now.stacks().find(|(kept, _)| *kept == generation) {
                Some((_, same)) if same == layers => {
                    return plan.failures.remove(file).map_or(Ok(None), Err);
                }
                None if generation < wanted.generation => expired.insert(generation),
                _ => return Ok(None),
            };
        }
        wanted.kept.retain(|kept| !expired.contains(&kept.generation));
        wanted.tags.retain(|_, generation| !expired.contains(generation));
        Ok(Some(wanted))
    }

    /// Returns `false` if anything else has changed the copy meanwhile.
    fn publish(&mut self, next: &Manifest, old: Option<&Manifest>, plan: &Plan) -> Result<bool> {
        let (to, present) = (self.to, self.to.data_files()?);
        let layers = next.stacks().flat_map(|(_, layers)| layers);
        let mut files = layers.filter_map(|layer| plan.files.get(&layer.id)).flatten();
        let base = old.map(|old| old.generation);
        if !files.all(|file| present.contains_key(file)) || Listing::read(to)?.highest() != base {
            return Ok(false);
        }
        to.check_interrupt()?;
        let (path, bytes) = (ManifestCopy::First.path(next.generation), next.encode());
        if let Err(error) | Ok(Published::Unconfirmed(error)) = to.store().publish(&path, &bytes) {
            return Err(to.io(&path, "create", error));
        }
        let (newest, listing) = manifests::find_newest(to)?;
        if newest.is_none_or(|newest| newest.commit != next.commit) {
            return Ok(false);
        }
        // Numbers are skipped, so a commit that came at the last moment did not collide with this one.
        for &generation in
            listing.generations.keys().filter(|&&it| Some(it) > base && it < next.generation)
        {
            if manifests::read_either(to, generation)?.is_some_and(|other| !other.is_copy()) {
                return to.delete(&path).map(|()| false);
            }
        }
        commit::write_second_copy(to, next.generation, &bytes).map(|()| true)
    }

    /// Deletes what the source no longer has. `listed` are the files from before `next` was read.
    fn clear_up(
        &mut self,
        next: &Manifest,
        listed: &BTreeMap<FileId, FileInfo>,
        plan: &Plan,
    ) -> Result<()> {
        let (to, listing) = (self.to, Listing::read(self.to)?);
        let named: HashSet<_> = plan.files.values().flatten().collect();
        let mut unused: Vec<_> =
            listed.keys().filter(|id| !named.contains(id)).map(|id| id.path()).collect();
        // Those of a sync that was killed. One that is still at work has a later mark.
        if listing.sync_marks().all(|mark| mark.0 <= next.generation) {
            let drafts = to.names(DATA_FOLDER)?.into_iter().filter(|name| FileId::is_draft(name));
            unused.extend(drafts.map(|name| format!("{DATA_FOLDER}/{name}")));
        }
        in_parallel(to.concurrency(), &unused, |path| to.delete(path))?;
        sweep::sweep(to, CompactOptions::default().grace)?;
        if listing.generations.keys().next().is_some_and(|&oldest| oldest < next.erased) {
            sweep::erase_deleted(to, self.sender.on_event);
        }
        let mut finished = listing.sync_marks().filter(|mark| mark.0 <= next.generation);
        finished.try_for_each(|(_, path)| to.delete(path))
    }
}
