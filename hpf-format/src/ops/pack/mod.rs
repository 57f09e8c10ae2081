//! Brings an archive up to date with files and folders.

mod diff;
mod excludes;
mod links;
mod mirror;
mod recheck;
mod roots;
mod scan;
mod storing;
mod walk;

use std::cell::Cell;
use std::io;

pub use self::links::OutsideLinks;
use self::mirror::Mirror;
use self::recheck::{Recheck, Verdicts};
use self::scan::{Skipped, SourceEntry, Sources, name_and_kind};
use self::storing::{Change, Storing};
use crate::format::{Manifest, Row};
use crate::history::{Occupant, creation};
use crate::layer::Staged;
use crate::read::FollowingCursor;
use crate::snapshot::Snapshot;
use crate::spill::Sorted;
use crate::util::{Cursor, Pool};
use crate::write::{AttributeReader, Conflicts};
use crate::{
    Action, Archive, Commit, Error, ErrorKind, Event, Kind, Pattern, Reader, Result, Settings,
    Source, Writer, WriterOptions, name,
};

/// Creates or updates an archive from files and folders, on every core.
///
/// A folder's contents go to the root, and a file goes under its own name. A file that has not
/// been touched since the last pack is not read, and one that turns out equal is not stored again.
/// A name replaces whatever is in its way, such as the contents of a folder that is now a file.
///
/// ```
/// use hpf_format::{Event, Pack};
///
/// # let folder = tempfile::tempdir()?;
/// # let (archive, source) = (folder.path().join("a.hpf"), folder.path().join("source"));
/// # std::fs::create_dir(&source)?;
/// # std::fs::write(source.join("main.c"), "")?;
/// # std::fs::write(source.join("main.o"), "")?;
/// let mut pack = Pack::new([&source]);
/// pack.excludes.push("*.o".parse()?);
/// let commit = pack.run(&archive, |event| {
///     if let Event::Skipped(reason) = event {
///         eprintln!("skipped {reason}");
///     }
/// })?;
/// assert_eq!(commit.changes.added, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Default, derive_more::Debug)]
#[non_exhaustive]
pub struct Pack {
    /// The files and folders to pack. Several folders need `with_folder`.
    pub sources: Vec<Source>,
    /// The folder in the archive that everything goes under.
    pub prefix: Vec<u8>,
    /// Put each folder under its last component.
    pub with_folder: bool,
    /// Leave out what any of these matches, by its name within its source or by its path.
    pub excludes: Vec<Pattern>,
    /// What to do with a link that leads out of the sources.
    pub outside_links: OutsideLinks,
    /// Store extended attributes too.
    pub xattrs: bool,
    /// Take only these names from the one source folder. A listed folder brings no contents.
    #[debug(skip)]
    pub only: Option<Box<dyn Iterator<Item = io::Result<Vec<u8>>>>>,
    /// In the last commit, remove the entries under each source folder that are gone from it.
    ///
    /// Names that were excluded or could not be read stay, and so do those that other writers put
    /// meanwhile. So do those in a folder that is empty or has lost its mount, which is reported.
    pub delete: bool,
    /// Delete even if a folder is empty or unmounted, or over half of 1,000 or more entries would go.
    pub force: bool,
    /// Write nothing, and report each change as an [`Event::Planned`].
    pub dry_run: bool,
    /// Commit after each so many bytes, so that running again after a crash carries on from there.
    ///
    /// Each of these commits takes the place of the one before it in the history.
    pub checkpoint: Option<u64>,
    /// Threads, and settings for the archive.
    pub options: WriterOptions,
}

impl Pack {
    /// A pack of `sources`, with every option off.
    pub fn new(sources: impl IntoIterator<Item = impl Into<Source>>) -> Self {
        Self { sources: sources.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// Packs and commits, and returns the changes of all the commits together.
    ///
    /// A file that cannot be read, changes meanwhile, or is a FIFO, socket or device is reported
    /// as [`Event::Skipped`], and the rest is committed.
    pub fn run(
        mut self,
        archive: impl Into<Archive>,
        mut on_event: impl FnMut(Event<'_>),
    ) -> Result<Commit> {
        let archive = archive.into();
        let sources = self.resolve(&archive)?;
        if self.dry_run {
            return self.plan(&archive, &sources, &mut on_event);
        }
        if self.delete && !self.force && self.checkpoint.is_some() {
            // A refusal has to come before the first commit.
            self.plan(&archive, &sources, &mut |_| {})?;
        }
        let mut writer = Writer::open_with(&archive, &self.options)?;
        self.sources.iter().try_for_each(|source| writer.restrict_to_readers_of(source))?;
        let (base, pool) = (writer.newest()?, writer.pool.clone());
        let mut storing = Storing::new(&mut writer, &mut on_event);
        let compared = self.compare(&sources, &base, &pool, |change| {
            storing.apply(change)?;
            if self.checkpoint.is_some_and(|checkpoint| storing.uncommitted >= checkpoint.max(1)) {
                storing.commit()?;
            }
            Ok(())
        });
        let committed = compared.and_then(|()| storing.commit());
        let so_far = storing.so_far;
        // A failed pack changes nothing unless it passed a checkpoint, so then it has to say so.
        committed
            .map_err(|error| error.after_checkpoint(so_far.is_new.then_some(so_far.generation)))?;
        self.report_unused_patterns(&sources, &mut on_event);
        Ok(so_far)
    }

    /// Gives `writer` everything in the source folders, changed or not, and commits nothing.
    ///
    /// Only `sources`, `prefix`, `with_folder`, `excludes`, `outside_links`, `xattrs` and `only` apply.
    pub fn add_to(
        mut self,
        writer: &mut Writer,
        mut on_event: impl FnMut(Event<'_>),
    ) -> Result<()> {
        let (archive, pool) = (writer.archive().clone(), writer.pool.clone());
        let sources = self.resolve(&archive)?;
        if let Some(file) = sources.roots.iter().find(|root| !root.is_folder) {
            return Err(Error::invalid(name::escape(&file.path), "not a folder"));
        }
        self.sources.iter().try_for_each(|source| writer.restrict_to_readers_of(source))?;
        let mut conflicts = Conflicts::new(&writer.newest()?)?;
        let mut storing = Storing::new(writer, &mut on_event);
        let mut apply = |change: Change<'_>| storing.apply(change);
        let stored = sources.scan(&archive, &pool, |scanned| {
            let (name, kind) = name_and_kind(&scanned);
            conflicts.see(name, kind, &mut removing(&mut apply))?;
            apply(match scanned {
                Ok(found) => Change::Store { found, action: None },
                Err(skipped) => Change::Skip(skipped.reason),
            })
        });
        let stored = stored.and_then(|()| conflicts.finish(&mut removing(&mut apply)));
        // Half a folder must not be committed.
        stored.and_then(|()| storing.flush()).inspect_err(|_| writer.fail())?;
        self.report_unused_patterns(&sources, &mut on_event);
        Ok(())
    }

    fn report_unused_patterns(&self, sources: &Sources, on_event: &mut dyn FnMut(Event<'_>)) {
        let patterns = self.excludes.iter().zip(&sources.used_patterns);
        patterns
            .filter(|(_, is_used)| !is_used.get())
            .for_each(|(pattern, _)| on_event(Event::UnusedPattern(pattern)));
    }

    fn resolve(&mut self, archive: &Archive) -> Result<Sources> {
        self.options.over(Settings::default()).check()?;
        let prefix = name::normalize(&self.prefix)?;
        let attributes = AttributeReader::new(self.xattrs, &prefix);
        let mut roots = roots::resolve(&self.sources, &prefix, self.with_folder, archive)?;
        let used_patterns = vec![Cell::new(false); self.excludes.len()];
        roots.retain_mut(|root| {
            root.excludes = excludes::within(root, &self.excludes);
            let covering = excludes::covering(root, &self.excludes, self.with_folder);
            covering.map(|number| used_patterns[number].set(true)).count() == 0
        });
        if let Some(source) = self.sources.first().filter(|_| roots.is_empty()) {
            let error = Error::invalid(source, "it is excluded, and there is nothing else to pack");
            return Err(error.with_hint("check the exclusions"));
        }
        let mut sources = Sources {
            roots,
            used_patterns,
            list: None,
            outside_links: self.outside_links,
            attributes,
        };
        sources.list = match (self.only.take(), &sources.roots[..]) {
            (None, _) => None,
            (Some(_), _) if self.delete => {
                return Err(Error::invalid(
                    "a list of files",
                    "a pack that is given one cannot also delete entries",
                ));
            }
            (Some(list), [root]) if root.is_folder => {
                Some(walk::sort_list(list, root, &sources, archive)?)
            }
            (Some(_), _) => {
                return Err(Error::invalid(
                    "a list of files needs one source",
                    "the folder that they are in",
                )
                .with_hint("give only that folder, and list the files relative to it"));
            }
        };
        Ok(sources)
    }

    fn plan(
        &self,
        archive: &Archive,
        sources: &Sources,
        on_event: &mut dyn FnMut(Event<'_>),
    ) -> Result<Commit> {
        let base = match Reader::open_briefly(archive) {
            Err(error)
                if error.kind() == ErrorKind::NoArchive
                    && creation::occupant(archive)? == Occupant::Nothing =>
            {
                Reader::new(Snapshot::open(archive, Manifest::first(Settings::default())?)?, false)?
            }
            base => base?,
        };
        let mut plan = Commit::unchanged(base.generation());
        self.compare(sources, &base, &Pool::new(self.options.threads), |change| {
            let (name, action) = match &change {
                Change::Store { found, action: Some(action) } => (&*found.name, *action),
                Change::Remove { name, is_counted: true } => (*name, Action::Remove),
                _ => {
                    if let Change::Skip(reason) = change {
                        on_event(Event::Skipped(reason));
                    }
                    return Ok(());
                }
            };
            *match action {
                Action::Add => &mut plan.changes.added,
                Action::Replace => &mut plan.changes.replaced,
                Action::Remove => &mut plan.changes.removed,
            } += 1;
            on_event(Event::Planned { name, action });
            Ok(())
        })?;
        self.report_unused_patterns(sources, on_event);
        Ok(plan)
    }

    /// Gives `apply` each difference between the sources and `base`, with the removals last.
    fn compare(
        &self,
        sources: &Sources,
        base: &Reader,
        pool: &Pool,
        mut apply: impl FnMut(Change<'_>) -> Result<()>,
    ) -> Result<()> {
        let (mut conflicts, mut recheck) = (Conflicts::new(base)?, Recheck::new(pool));
        let mut mirror =
            self.delete.then(|| Mirror::new(sources, base.snapshot(), self.force)).transpose()?;
        sources.scan(base.archive(), pool, |mut scanned| {
            let (name, kind) = name_and_kind(&scanned);
            let kind = kind.filter(|_| !scanned.as_ref().is_ok_and(|it| self.is_broken_link(it)));
            let old = conflicts.see(name, kind, &mut removing(&mut apply))?;
            if kind.is_none() && old.metadata.is_some_and(|old| old.kind != Kind::Link) {
                scanned = scanned.and_then(|found| Err(lost_target(found)));
            }
            if let Some(mirror) = &mut mirror {
                mirror.saw(&scanned)?;
                // A few can wait, since a refusal at the end would make them moot.
                if mirror.spared.len() > 1000 {
                    mirror.spared.drain(..).map(Change::Skip).try_for_each(&mut apply)?;
                }
            }
            let mut found = match scanned {
                Ok(found) => found,
                Err(skipped) => return apply(Change::Skip(skipped.reason)),
            };
            if found.stored.is_none()
                && let Err(reason) =
                    sources.attributes.complete(&found.path, &old.attributes, &mut found.attributes)
            {
                return apply(Change::Skip(reason));
            }
            let is_folder = found.stat.metadata.kind == Kind::Folder;
            let looks_the_same = old.metadata == Some(found.stat.metadata);
            // A folder whose mount has gone stays known as one, and keeps that disk's mode and time.
            let is_unmounted =
                is_folder && mirror::is_mount_point(&old) && found.stat.source_id != old.source_id;
            let is_untouched = match found.stat.metadata.kind {
                Kind::Link if !old.has_record() => *old.target == *found.target,
                _ => old.source_id == found.stat.source_id && (is_folder || old.source_id != 0),
            };
            let has_attributes = old.attributes == found.attributes;
            if (looks_the_same && is_untouched && has_attributes) || (is_unmounted && !self.force) {
                return Ok(());
            }
            // An entry that was stored without an owner is given one, which is no change to report.
            let may_be_equal = looks_the_same
                && !is_folder
                && old.has_record()
                && (has_attributes || old.attributes.shared.is_none());
            if let Some(layer) = conflicts.entries.layer().filter(|_| may_be_equal) {
                return settle(recheck.push(found, layer.clone(), old)?, &mut apply);
            }
            let action = match (old.is_counted(), is_folder) {
                (false, true) => None,
                (true, true) => Some(Action::Remove),
                (false, false) => Some(Action::Add),
                (true, false) => Some(Action::Replace),
            };
            apply(Change::Store { found, action })
        })?;
        conflicts.finish(&mut removing(&mut apply))?;
        while let Some(verdicts) = recheck.pop()? {
            settle(verdicts, &mut apply)?;
        }
        let Some(mirror) = mirror else { return Ok(()) };
        let (gone, spared) = mirror.finish()?;
        spared.into_iter().map(Change::Skip).try_for_each(&mut apply)?;
        if gone.given() > 0 {
            remove_unless_rewritten(&gone, base.archive(), &mut apply)?;
        }
        Ok(())
    }

    /// Whether this is a link that would have been followed, had it led anywhere.
    fn is_broken_link(&self, found: &SourceEntry) -> bool {
        self.outside_links == OutsideLinks::Follow
            && found.stat.metadata.kind == Kind::Link
            && links::destination(&found.path).is_ok_and(|real| real.is_none())
    }
}

fn removing(
    apply: &mut impl FnMut(Change<'_>) -> Result<()>,
) -> impl FnMut(&[u8], bool) -> Result<()> {
    |name, is_counted| apply(Change::Remove { name, is_counted })
}

/// What an earlier pack found through a link must not give way to the link, once that is broken.
fn lost_target(SourceEntry { name, path, target, .. }: SourceEntry) -> Skipped {
    let (path, target) = (name::escape(&path), name::escape(&target));
    let reason =
        Error::invalid(path, format!("a link to {target}, which is gone; its entry stays"));
    Skipped { name, reason }
}

fn settle(verdicts: Verdicts, apply: &mut impl FnMut(Change<'_>) -> Result<()>) -> Result<()> {
    // A file or an entry that cannot be read counts as different, so that storing it is tried.
    verdicts.into_iter().try_for_each(|(found, repeat)| match repeat.ok().flatten() {
        // There is nothing to know it by next time.
        Some(repeat) if repeat.row.source_id == 0 => Ok(()),
        Some(repeat) => apply(Change::Repeat { name: &found.name, repeat }),
        None => apply(Change::Store { found, action: Some(Action::Replace) }),
    })
}

/// Removes the entries that are `gone`, but for those that another writer has put again since.
fn remove_unless_rewritten(
    gone: &Sorted,
    archive: &Archive,
    apply: &mut impl FnMut(Change<'_>) -> Result<()>,
) -> Result<()> {
    let newest = Reader::open_briefly(archive)?;
    let (mut gone, mut entries) = (gone.cursor()?, FollowingCursor::new(&newest)?);
    while let Some((name, row)) = Staged::row(&gone) {
        entries.seek(name)?;
        let is_as_seen = |(found, now): (&[u8], &Row)| {
            (found, now.metadata, now.source_id, &now.target)
                == (name, row.metadata, row.source_id, &row.target)
        };
        if entries.entry().is_some_and(is_as_seen) {
            apply(Change::Remove { name, is_counted: row.is_counted() })?;
        }
        gone.advance()?;
    }
    Ok(())
}

impl Writer {
    /// Stores everything in `folder` under `prefix`, using every core.
    ///
    /// Old entries that are in the way, such as those below a name that is now a file, are removed.
    ///
    /// Returns an error for each file that was left out, because it could not be read, changed
    /// meanwhile, is a link that leads out of the folder, or is a FIFO, socket or device.
    pub fn put_dir(
        &mut self,
        prefix: impl AsRef<[u8]>,
        folder: impl Into<Source>,
    ) -> Result<Vec<Error>> {
        let pack = Pack { prefix: prefix.as_ref().to_vec(), ..Pack::new([folder]) };
        let mut skipped = Vec::new();
        pack.add_to(self, |event| {
            if let Event::Skipped(reason) = event {
                skipped.push(reason);
            }
        })?;
        Ok(skipped)
    }
}
