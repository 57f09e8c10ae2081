//! The public face of writing.

use std::io::{self, Read};
use std::time::SystemTime;

use rustix::time::{ClockId, clock_gettime};

use super::append::Append;
use super::source::{Source, SourceLocation, privacy};
use super::{Packer, Repeat, WriterOptions, repeats};
use crate::format::{MAX_NAME_LEN, Manifest, Timestamp};
use crate::history::{Creation, commit, creation, manifests, retention};
use crate::io::Uploads;
use crate::name::{self, escape};
use crate::snapshot::Snapshot;
use crate::spill::Sorter;
use crate::store::Audience;
use crate::util::{Pool, random_u64};
use crate::write::SteadyFile;
use crate::{
    Archive, Attributes, Cause, Commit, Error, HardLink, Kind, Metadata, Operation, Reader, Result,
    Settings,
};

/// Adds, replaces and removes entries, and commits them all at once.
///
/// Nothing shows until [`commit`](Self::commit), and dropping the writer discards whatever is not
/// committed. The last write of a name wins. Any number of writers, in any processes, may work on
/// one archive. Memory stays bounded whatever the number and size of the entries. Content that the
/// archive holds already, under any name, is not stored again.
///
/// A bad name or an unreadable source fails only its own call. If the *store* fails, all that is
/// uncommitted is discarded and every later call fails, so that no partial change can be committed.
///
/// ```
/// use hpf_format::{Reader, Writer};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("notes.hpf");
/// let mut writer = Writer::open(&path)?;
/// writer.put("notes.txt", b"hello")?;
/// writer.put_reader("zeros.bin", std::io::Read::take(std::io::repeat(0), 3 << 20))?;
/// assert_eq!(writer.commit()?.changes.added, 2);
///
/// writer.remove("notes.txt")?;
/// drop(writer);
/// assert_eq!(Reader::open(&path)?.len(), 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(derive_more::Debug)]
#[debug("Writer {{ archive: {archive:?}, .. }}")]
pub struct Writer {
    archive: Archive,
    options: WriterOptions,
    pub(crate) pool: Pool,
    /// The newest manifest that this writer has seen, or else the one to create the archive with.
    pub(crate) base: Manifest,
    /// What is not committed yet, if there is anything.
    packer: Option<Packer>,
    repeats: Sorter,
    /// How many originals have been put, in all commits.
    originals: u64,
    /// Whether the last call was a put of one entry, which can then be marked as an original.
    may_mark: bool,
    /// Keeps its hard links apart from those of other writers.
    salt: u64,
    has_failed: bool,
    /// Who may read all that has been put.
    audience: Audience,
    is_creator: bool,
    /// Set until the archive exists. It comes last, so that it is dropped after the packer's files.
    creation: Option<Creation>,
}

/// What [`Writer::put_entry`] stores.
#[non_exhaustive]
pub enum Content<'a> {
    /// A regular file with these bytes.
    File(&'a mut dyn Read),
    /// A symbolic link with this target: 1 to 4,096 bytes, none of them NUL.
    Link(&'a [u8]),
    /// A folder.
    Folder,
}

impl Writer {
    /// Opens an archive. If the location is missing or an empty folder, the first commit creates it.
    ///
    /// A new archive is closed to those who could not read all that this writer puts into it.
    pub fn open(archive: impl Into<Archive>) -> Result<Self> {
        Self::open_with(archive, &WriterOptions::default())
    }

    /// [`open`](Self::open), with options.
    pub fn open_with(archive: impl Into<Archive>, options: &WriterOptions) -> Result<Self> {
        let archive = archive.into().with_disk_cache(None);
        let settings = options.over(Settings::default());
        settings.check()?;
        let newest = if options.must_exist {
            commit::open(&archive).map(Some)
        } else {
            commit::open_or_vacant(&archive)
        }?;
        let creation = newest.is_none().then(|| Creation::begin(&archive)).transpose()?;
        let base = newest.map_or_else(|| Manifest::first(settings), Ok)?;
        base.check_writable(&archive)?;
        Ok(Self {
            repeats: Sorter::new(archive.scratch(), repeats::MEMORY),
            audience: Audience::Everyone,
            is_creator: creation.is_some(),
            creation,
            archive,
            options: options.clone(),
            pool: Pool::new(options.threads),
            base,
            packer: None,
            originals: 0,
            may_mark: false,
            salt: random_u64()?,
            has_failed: false,
        })
    }

    /// Stores `bytes` as a file with mode 644, modified in the present second.
    #[inline]
    pub fn put(&mut self, name: impl AsRef<[u8]>, bytes: impl AsRef<[u8]>) -> Result<()> {
        let (name, bytes) = (name::for_entry(name.as_ref())?, bytes.as_ref());
        let metadata = Metadata { size: bytes.len() as u64, ..new_file() };
        self.pack(|packer| packer.entry(&name, metadata.into(), &Attributes::default(), bytes))
    }

    /// Like [`put`](Self::put), with all that `source` gives.
    pub fn put_reader(&mut self, name: impl AsRef<[u8]>, mut source: impl Read) -> Result<()> {
        let name = name::for_entry(name.as_ref())?;
        self.put_stream(&name, new_file(), &Attributes::default(), &mut source)
    }

    /// Stores a local file, following links, or one in a store, with its mode and time.
    ///
    /// It is an error if the file changes while it is being read. A pipe is read to its end.
    pub fn put_file(&mut self, name: impl AsRef<[u8]>, file: impl Into<Source>) -> Result<()> {
        let (name, source) = (name::for_entry(name.as_ref())?, file.into());
        let failed = |error| Error::io(&source, "read it", error);
        let (stat, mut file): (_, Box<dyn Read>) = match &source.0 {
            SourceLocation::Local(path) => {
                let file = SteadyFile::open(path).map_err(failed)?;
                (file.metadata().unwrap_or_else(new_file).into(), Box::new(file))
            }
            SourceLocation::Stored(stored) => {
                let stat = stored.stat().map_err(failed)?;
                let (stat, _) = stat.ok_or_else(|| failed(io::ErrorKind::IsADirectory.into()))?;
                (stat, Box::new(stored.stream(stat)))
            }
        };
        self.restrict_to_readers_of(&source)?;
        self.pack(|packer| packer.stream(&name, stat, &Attributes::default(), &mut file))?
            .map_err(failed)
    }

    /// Closes a new archive to those who cannot read `source`, which is about to go into it in
    /// some form. An archive that was there before stays as open as its folder is, and if that
    /// is more open the commit has a warning.
    pub fn restrict_to_readers_of(&mut self, source: &Source) -> Result<()> {
        self.restrict(&privacy::audience_of(source, &self.archive)?)
    }

    #[inline]
    pub(crate) fn restrict(&mut self, audience: &Audience) -> Result<()> {
        if self.audience.narrow(audience)
            && self.is_creator
            && let Err(error) = self.archive.store().restrict(&self.audience)
        {
            self.fail();
            return Err(Error::io(&self.archive, "set its permissions", error).fatal());
        }
        Ok(())
    }

    /// Stores an entry of any kind, with the permission bits of `mode` and the time `modified`.
    pub fn put_entry(
        &mut self,
        name: impl AsRef<[u8]>,
        content: Content<'_>,
        mode: u32,
        modified: SystemTime,
    ) -> Result<()> {
        self.put_entry_with(name, content, mode, modified, &Attributes::default())
    }

    /// [`put_entry`](Self::put_entry), with an owner or extended attributes.
    pub fn put_entry_with(
        &mut self,
        name: impl AsRef<[u8]>,
        content: Content<'_>,
        mode: u32,
        modified: SystemTime,
        attributes: &Attributes,
    ) -> Result<()> {
        self.may_mark = false;
        let name = name::for_entry(name.as_ref())?;
        let (kind, target) = match content {
            Content::File(_) => (Kind::File, &b""[..]),
            Content::Folder => (Kind::Folder, &b""[..]),
            Content::Link(target) => (Kind::Link, target),
        };
        if kind == Kind::Link
            && (!(1..=MAX_NAME_LEN).contains(&target.len()) || target.contains(&0))
        {
            let reason = format!("a link's target must have 1 to {MAX_NAME_LEN} bytes and no NUL");
            return Err(Error::invalid(escape(&name), reason));
        }
        let (mode, size) = (mode as u16 & Metadata::MODE_BITS, target.len() as u64);
        let metadata = Metadata { kind, mode, size, mtime: modified.into() };
        self.restrict(&Audience::of_entry(&metadata))?;
        // Only the writer can vouch that two names have the same content.
        let attributes = &Attributes { hard_link: None, ..attributes.clone() };
        match content {
            Content::File(source) => self.put_stream(&name, metadata, attributes, source),
            _ => self.pack(|packer| packer.entry(&name, metadata.into(), attributes, target)),
        }?;
        self.may_mark = true;
        Ok(())
    }

    /// Returns a number by which [`put_copy`](Self::put_copy) and [`put_hard_link`](Self::put_hard_link)
    /// know the entry that the last call, to [`put_entry_with`](Self::put_entry_with), has stored.
    pub fn mark_original(&mut self) -> Result<u64> {
        if !self.may_mark {
            return Err(Error::invalid(&self.archive, "the last call stored no entry to mark"));
        }
        self.pack(Packer::mark_original)?;
        self.originals += 1;
        Ok(self.originals - 1)
    }

    /// Like [`put_entry`](Self::put_entry), and returns a number for [`put_copy`](Self::put_copy).
    pub fn put_original(
        &mut self,
        name: impl AsRef<[u8]>,
        content: Content<'_>,
        mode: u32,
        modified: SystemTime,
    ) -> Result<u64> {
        self.put_entry(name, content, mode, modified)?;
        self.mark_original()
    }

    /// Gives a further name to what was put as `original` since the last commit, even if its own name
    /// has gone to something else.
    ///
    /// ```
    /// use hpf_format::{Content, Reader, Writer};
    ///
    /// # let archive = hpf_format::Archive::new(hpf_format::store::MemoryStore::new());
    /// let (mut writer, now) = (Writer::open(&archive)?, std::time::SystemTime::now());
    /// let first = writer.put_original("a", Content::File(&mut &b"old"[..]), 0o644, now)?;
    /// writer.put("a", b"new")?;
    /// writer.put_copy("b", first)?;
    /// writer.commit()?;
    /// assert_eq!(*Reader::open(&archive)?.get_bytes("b")?, *b"old");
    /// assert!(writer.put_copy("c", first).is_err());
    /// # Ok::<(), hpf_format::Error>(())
    /// ```
    pub fn put_copy(&mut self, name: impl AsRef<[u8]>, original: u64) -> Result<()> {
        self.copy_original(name.as_ref(), original, None)
    }

    /// Like [`put_copy`](Self::put_copy), but as one of the `count` names of a single file. Call it for
    /// each of those, the original's own included.
    pub fn put_hard_link(
        &mut self,
        name: impl AsRef<[u8]>,
        original: u64,
        count: u32,
    ) -> Result<()> {
        self.copy_original(
            name.as_ref(),
            original,
            Some(HardLink { id: original, count }.salted(self.salt)),
        )
    }

    fn copy_original(
        &mut self,
        name: &[u8],
        original: u64,
        hard_link: Option<HardLink>,
    ) -> Result<()> {
        let name = name::for_entry(name)?;
        let first = self.originals - self.packer.as_ref().map_or(0, |packer| packer.originals);
        if !(first..self.originals).contains(&original) {
            let what = format!("no original {original} was put since the last commit");
            return Err(Error::invalid(escape(&name), what));
        }
        self.pack(|packer| packer.copy_original(&name, original - first, hard_link))
    }

    /// Removes the entry with this name, if there is one, but nothing below it.
    pub fn remove(&mut self, name: impl AsRef<[u8]>) -> Result<()> {
        let name = name::for_entry(name.as_ref())?;
        self.pack(|packer| packer.remove(&name))
    }

    /// Removes the entries that a file system could not hold beside those put since the last commit:
    /// all below the name of a new file or link, and any file or link where a folder is needed.
    pub fn remove_conflicts(&mut self) -> Result<()> {
        let base = self.newest()?;
        if base.snapshot().layers.is_empty() {
            return Ok(());
        }
        self.pack(|packer| packer.remove_conflicts(&base))
    }

    /// The newest generation, which is empty if the archive is yet to be created.
    pub(crate) fn newest(&self) -> Result<Reader> {
        if self.creation.is_some() && manifests::find_newest(&self.archive)?.0.is_none() {
            return Reader::new(Snapshot::open(&self.archive, self.base.clone())?, false);
        }
        Reader::open_briefly(&self.archive)
    }

    pub(crate) fn repeat(&mut self, name: &[u8], repeat: &Repeat) -> Result<()> {
        self.repeats.push(name, &repeat.encode(name))
    }

    /// Makes all changes since the last commit visible and durable, or none of them.
    ///
    /// After any error but [`ErrorKind::OutcomeUnknown`](crate::ErrorKind::OutcomeUnknown), the archive is as it was.
    pub fn commit(&mut self) -> Result<Commit> {
        self.commit_in_place_of(None)
    }

    /// Commits, and drops from the history the generation that the commit `checkpoint` made.
    pub(crate) fn commit_in_place_of(&mut self, checkpoint: Option<u64>) -> Result<Commit> {
        let mut packer = self.take_packer()?;
        (self.has_failed, self.may_mark) = (true, false);
        packer.flush(|_| {})?;
        let opened = packer.opened_base();
        let (staged, mut uploads) = packer.finish()?;
        let repeats = std::mem::replace(
            &mut self.repeats,
            Sorter::new(self.archive.scratch(), repeats::MEMORY),
        )
        .finish()?;
        let mut append = Append::new(staged, Operation::Write, &uploads, &self.options, &self.pool);
        (append.repeats, append.opened) = (Some(repeats), opened);
        let mut is_first = self.creation.is_some();
        let base = if is_first {
            self.base.clone()
        } else {
            manifests::newest_since(&self.archive, &self.base)?
        };
        let propose = |base: &Manifest, uploads: &mut Uploads| {
            let creates = std::mem::take(&mut is_first);
            let mut proposal = append.propose(base, uploads)?;
            if let Some((proposal, checkpoint)) = proposal.as_mut().zip(checkpoint) {
                retention::supersede(&mut proposal.manifest, checkpoint);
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
        (self.base, commit) = commit::commit(&mut uploads, base, propose)?;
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

    fn put_stream(
        &mut self,
        name: &[u8],
        metadata: Metadata,
        attributes: &Attributes,
        source: &mut dyn Read,
    ) -> Result<()> {
        self.pack(|packer| packer.stream(name, metadata.into(), attributes, source))?
            .map_err(|error| Error::io(escape(name), "read its source", error))
    }

    pub(crate) fn archive(&self) -> &Archive {
        &self.archive
    }

    /// Runs `job` on the packer. If that fails, the writer is finished.
    #[inline]
    pub(crate) fn pack<T>(&mut self, job: impl FnOnce(&mut Packer) -> Result<T>) -> Result<T> {
        self.may_mark = false;
        let result = match &mut self.packer {
            Some(packer) => job(packer),
            None => {
                let packer = self.take_packer()?;
                job(self.packer.insert(packer))
            }
        };
        if result.is_err() {
            self.fail();
        }
        result
    }

    /// Discards all that is uncommitted, and refuses any more.
    pub(crate) fn fail(&mut self) {
        (self.packer, self.has_failed) = (None, true);
        self.creation = None;
    }

    fn take_packer(&mut self) -> Result<Packer> {
        if self.has_failed {
            return Err(Error::conflict(
                &self.archive,
                "an earlier error discarded this writer's changes",
            )
            .with_hint("open a new writer and put them again"));
        }
        match self.packer.take() {
            Some(packer) => Ok(packer),
            None => Ok(Packer::new(
                Uploads::new(&self.archive, self.creation.is_none().then_some(&self.base))?,
                self.options.over(self.base.settings),
                &self.pool,
                Some(&self.base),
            )),
        }
    }
}

/// Whole seconds, because nanoseconds would add several bytes to every tiny entry.
#[inline]
fn new_file() -> Metadata {
    // The clock that file systems use, which is several times cheaper to read.
    #[cfg(target_os = "linux")]
    let secs = clock_gettime(ClockId::RealtimeCoarse).tv_sec;
    #[cfg(not(target_os = "linux"))]
    let secs = clock_gettime(ClockId::Realtime).tv_sec;
    Metadata {
        kind: Kind::File,
        mode: Kind::File.usual_mode(),
        size: 0,
        mtime: Timestamp { secs, nanos: 0 },
    }
}
