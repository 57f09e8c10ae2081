//! Restores entries into a local folder, on every core.

mod attributes;
mod draft;
mod hard_links;
mod owners;
mod target;

use std::collections::HashSet;
use std::fs::Permissions;
use std::io;
use std::mem::take;
use std::num::NonZero;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

pub use self::draft::Draft;
use self::hard_links::HardLinks;
pub use self::owners::LocalOwners;
use self::target::Target;
use crate::layer::fetch_records;
use crate::name::{self, escape, escape_path, is_within};
use crate::util::{InOrder, Pool};
use crate::write::{SEARCH, open_folder, resolve_existing_part};
use crate::{Archive, Cause, Error, ErrorKind, Event, Kind, Node, Pattern, Reader, Result};

/// A job is full at this weight: its files' sizes, plus something for each.
const FULL_WEIGHT: u64 = 8 << 20;
const ENTRY_WEIGHT: u64 = 8 << 10;

/// Restores files, links and folders into a local folder, with their modes, times, hard links and
/// extended attributes. As with tar, only root restores owners.
///
/// Nothing is ever written outside that folder, whatever names and links the archive holds or the
/// folder already has. A file appears whole or not at all, so running again finishes a job that was
/// cut short. A file keeps its set-id bits only along with its owner.
///
/// ```
/// use hpf_format::{Extract, Reader};
///
/// # let folder = tempfile::tempdir()?;
/// # let (archive, out) = (folder.path().join("a.hpf"), folder.path().join("out"));
/// # let mut writer = hpf_format::Writer::open(&archive)?;
/// # writer.put("docs/a.txt", b"hello")?;
/// # writer.commit()?;
/// let mut extract = Extract::default();
/// extract.paths.push("docs".into());
/// extract.run(&Reader::open(&archive)?, &out, |_| {})?;
/// assert_eq!(std::fs::read(out.join("docs/a.txt"))?, b"hello");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Extract {
    /// The entries to restore, each with all below it and under its full name. None means all.
    pub paths: Vec<Vec<u8>>,
    /// If there are any, restore only what one of these matches, and what is in a folder that does.
    pub patterns: Vec<Pattern>,
    /// Replace files and links that are in the way, rather than skip their entries.
    pub overwrite: bool,
    /// Leave everything to whoever extracts it, even if that is root.
    pub no_same_owner: bool,
    /// Go by owners' stored numbers, even where this machine has other numbers for their names.
    pub numeric_owner: bool,
    /// Leave out extended attributes.
    pub no_xattrs: bool,
    /// By default one for each core, up to 48.
    pub threads: Option<NonZero<usize>>,
}

/// What an extraction did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Extracted {
    /// Files and links written.
    pub entries: u64,
    /// The sizes of the files among them.
    pub bytes: u64,
    /// Entries left out, each of which was reported as an [`Event::Skipped`].
    pub skipped: u64,
}

/// What [`Extract::run_renaming`] does with a file or link.
#[derive(Debug)]
pub struct Renamed {
    /// The last component that it is written under.
    pub own_name: Vec<u8>,
    /// Another file or link to write there instead.
    pub content_of: Option<Vec<u8>>,
}

impl Extract {
    /// Extracts into `folder`. If that is missing, it is made no more open than the archive is.
    ///
    /// An entry that is damaged or cannot be written is skipped. A full disk or a failing store
    /// ends the extraction.
    pub fn run(
        &self,
        reader: &Reader,
        folder: impl AsRef<Path>,
        on_event: impl FnMut(Event<'_>),
    ) -> Result<Extracted> {
        let keep = |name: &[u8], _| {
            Ok(Some(Renamed { own_name: name::split(name).1.to_vec(), content_of: None }))
        };
        self.run_renaming(reader, folder, keep, on_event)
    }

    /// [`run`](Self::run), with `rename` deciding on each file or link, or giving `None` to leave it
    /// out. An error from `rename` skips that entry.
    pub fn run_renaming(
        &self,
        reader: &Reader,
        folder: impl AsRef<Path>,
        mut rename: impl FnMut(&[u8], Kind) -> Result<Option<Renamed>>,
        mut on_event: impl FnMut(Event<'_>),
    ) -> Result<Extracted> {
        let (tree, folder) = (reader.tree(), folder.as_ref());
        let total = tree.size_of_selection(&self.paths, &self.patterns)?;
        let nodes = tree.select(&self.paths, &self.patterns)?;
        let paths = self.paths.iter().map(|path| name::normalize(path));
        let paths = paths.collect::<Result<HashSet<_>>>()?;
        let is_everything = paths.is_empty() || paths.contains(&b""[..]);
        let archive_within = archive_within(reader.archive(), folder)?;
        let root = open_root(folder, reader.archive())?;
        on_event(Event::Progress { done: 0, total });
        let mut run = Run {
            reader,
            folders: Vec::new(),
            refused: None,
            target: Target::new(root, self),
            hard_links: HardLinks::new(reader.archive()),
            archive_within,
            jobs: Pool::new(self.threads).in_order(),
            job: Job::default(),
            rename: &mut rename,
            on_event: &mut on_event,
            total,
            extracted: Extracted::default(),
        };
        for node in nodes.finding_shadowed() {
            let node = node?;
            run.leave_folders(|folder| !is_within(&node.name, folder))?;
            let is_chosen = is_everything
                || name::ancestors(&node.name).chain([node.name()]).any(|it| paths.contains(it));
            let is_covered = || self.patterns.iter().any(|it| it.covers(&node.name, true));
            let is_chosen = is_chosen && (self.patterns.is_empty() || is_covered());
            run.restore(node, is_chosen)?;
        }
        run.leave_folders(|_| true)?;
        run.submit(true)?;
        while let Some(done) = run.jobs.pop()? {
            run.collect(done)?;
        }
        Ok(run.extracted)
    }
}

fn open_root(folder: &Path, archive: &Archive) -> Result<OwnedFd> {
    let audience = archive.audience()?;
    let create = || {
        std::fs::create_dir_all(folder)?;
        let made = std::fs::metadata(folder)?;
        let mode = audience.limit(made.mode(), &made.gid().to_string());
        if mode == made.mode() {
            Ok(())
        } else {
            std::fs::set_permissions(folder, Permissions::from_mode(mode))
        }
    };
    let root = if folder.is_dir() { Ok(()) } else { create() }
        .and_then(|()| Ok(open_folder(folder.as_os_str().as_bytes(), SEARCH)?));
    root.map_err(|error| match error.kind() {
        io::ErrorKind::AlreadyExists | io::ErrorKind::NotADirectory => {
            Cause::TargetNotAFolder { path: escape_path(folder).to_string() }.into()
        }
        _ => Error::io(escape_path(folder), "extract into it", error),
    })
}

/// The archive's own name within `folder`, if it lies inside. No entry may be written there.
fn archive_within(archive: &Archive, folder: &Path) -> Result<Option<Vec<u8>>> {
    let Some(own) = archive.store().local_folder().map(resolve_existing_part) else {
        return Ok(None);
    };
    let real = resolve_existing_part(&std::path::absolute(folder).unwrap_or_default());
    if real.starts_with(&own) {
        return Err(Error::invalid(
            escape_path(folder),
            "an archive cannot be extracted into itself",
        )
        .with_hint("choose a folder outside the archive"));
    }
    Ok(own.strip_prefix(real).ok().map(|name| name.as_os_str().as_bytes().to_vec()))
}

struct Item {
    node: Node,
    /// Where it goes, below the folder being extracted into.
    path: Vec<u8>,
    /// Whether an earlier item is the same file, which this has to wait for.
    is_linked: bool,
}

#[derive(Default)]
struct Job {
    /// Files and links to write, and folders that are complete once they and all before are.
    items: Vec<Item>,
    weight: u64,
}

/// How each item of a job went.
type Written = Vec<(Item, Result<()>)>;

type Rename<'a> = dyn FnMut(&[u8], Kind) -> Result<Option<Renamed>> + 'a;

struct Run<'a> {
    reader: &'a Reader,
    /// The folders being filled, which get their modes and times once that is done.
    folders: Vec<Node>,
    /// A folder above what is extracted that could not be made, or closed. Nothing goes into it.
    refused: Option<Vec<u8>>,
    target: Target,
    hard_links: HardLinks,
    archive_within: Option<Vec<u8>>,
    jobs: InOrder<Result<Written>>,
    job: Job,
    rename: &'a mut Rename<'a>,
    on_event: &'a mut dyn FnMut(Event<'_>),
    total: u64,
    extracted: Extracted,
}

impl Run<'_> {
    fn leave_folders(&mut self, is_left: impl Fn(&[u8]) -> bool) -> Result<()> {
        while let Some(node) = self.folders.pop_if(|folder| is_left(&folder.name)) {
            self.push(Item { path: node.name.clone(), node, is_linked: false })?;
        }
        Ok(())
    }

    /// Unless it `is_chosen`, the node is a folder above what is extracted.
    fn restore(&mut self, node: Node, is_chosen: bool) -> Result<()> {
        let is_refused = self.refused.as_ref().is_some_and(|folder| is_within(&node.name, folder));
        let Some(&metadata) = node.metadata().filter(|_| !is_refused) else { return Ok(()) };
        if node.kind() != Kind::Folder {
            return match self.place(node) {
                Ok(item) => item.map_or(Ok(()), |item| self.push(item)),
                Err(reason) => self.skip(reason),
            };
        }
        let started = self.check_path(&node.name).and_then(|()| {
            if is_chosen {
                self.target.start_folder(&node.name).map(|()| true)
            } else {
                self.target.start_parent(&node.name, &metadata)
            }
        });
        self.refused = (started.is_err() && !is_chosen).then(|| node.name.clone());
        started
            .map(|is_ours| self.folders.extend(is_ours.then_some(node)))
            .or_else(|reason| self.skip(reason))
    }

    /// Settles what is written for a file or link and where, if it is wanted.
    fn place(&mut self, mut node: Node) -> Result<Option<Item>> {
        let Some(renamed) = (self.rename)(&node.name, node.kind())? else { return Ok(None) };
        if node.is_shadowed() {
            return Err(Cause::Shadowed { name: node.name }.into());
        }
        let path = name::join(name::split(&node.name).0, &renamed.own_name);
        self.check_path(&path)?;
        if let Some(other) = renamed.content_of {
            let file = self.reader.tree().walk(&other, Some(0))?.next().transpose()?;
            let file = file.filter(|file| file.kind() != Kind::Folder);
            node = file.ok_or_else(|| Error::invalid(escape(&other), "not a file or link"))?;
        }
        Ok(Some(Item { is_linked: self.hard_links.see(&node)?, node, path }))
    }

    fn check_path(&self, name: &[u8]) -> Result<()> {
        if !name::is_valid(name) {
            return Err(Error::invalid(escape(name), "not a valid name"));
        }
        if self.archive_within.as_ref().is_some_and(|archive| is_within(name, archive)) {
            return Err(Error::conflict(
                escape(name),
                "its place is inside the archive being read",
            ));
        }
        Ok(())
    }

    fn push(&mut self, item: Item) -> Result<()> {
        self.job.weight += ENTRY_WEIGHT + item.node.row.totals().bytes;
        self.job.items.push(item);
        if self.job.weight >= FULL_WEIGHT { self.submit(false) } else { Ok(()) }
    }

    fn submit(&mut self, is_last: bool) -> Result<()> {
        let (items, mut target, reader) =
            (take(&mut self.job).items, self.target.share(), self.reader.clone());
        let job = move || {
            let (snapshot, has_content) = (reader.snapshot(), |item: &Item| {
                item.node.kind() != Kind::Folder && !item.is_linked
            });
            let contents = items.iter().filter(|item| has_content(item));
            let _fetched =
                fetch_records(contents.filter_map(|item| snapshot.location_of(&item.node)))?;
            let write = |item: Item| {
                let mut write = || target.write(&item.path, &item.node, snapshot);
                match if has_content(&item) { write() } else { Ok(()) } {
                    Err(reason) if reason.is_fatal() => Err(reason),
                    written => Ok((item, written)),
                }
            };
            items.into_iter().map(write).collect()
        };
        self.jobs.push_or_run(is_last, job)?.map_or(Ok(()), |done| self.collect(done))
    }

    fn collect(&mut self, done: Result<Written>) -> Result<()> {
        for (Item { node, path, is_linked }, mut written) in done? {
            let first = is_linked.then(|| self.hard_links.written_as(&node)).transpose()?.flatten();
            // Where there can be no link, as on FAT, the name gets a file of its own.
            let needs_own = first.is_none_or(|first| self.target.link(&first, &path).is_err());
            if let Some(metadata) = node.metadata().filter(|_| node.kind() == Kind::Folder) {
                written = self.target.finish_folder(&path, metadata, node.attributes());
            } else if is_linked && needs_own {
                written = self.target.write(&path, &node, self.reader.snapshot());
            }
            if let Err(lost) = &written
                && matches!(lost.cause(), Cause::AttributeLost { .. })
            {
                std::mem::replace(&mut written, Ok(())).or_else(|lost| self.skip(lost))?;
            }
            match written {
                Ok(()) => {
                    if needs_own {
                        self.hard_links.set_written(&node, &path)?;
                    }
                    self.extracted.entries += u64::from(node.row.is_counted());
                    self.extracted.bytes += node.row.totals().bytes;
                }
                Err(reason) if reason.kind() == ErrorKind::Damaged => {
                    self.skip(reason.while_reading(escape(&path)))?;
                }
                Err(reason) => self.skip(reason)?,
            }
        }
        (self.on_event)(Event::Progress { done: self.extracted.bytes, total: self.total });
        Ok(())
    }

    /// Reports an entry as skipped, unless every later one would fail in the same way.
    fn skip(&mut self, reason: Error) -> Result<()> {
        if reason.is_fatal() {
            return Err(reason);
        }
        self.extracted.skipped += 1;
        (self.on_event)(Event::Skipped(reason));
        Ok(())
    }
}
