//! The public face of reading.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::SystemTime;

use super::{EntryReader, List, Tree};
use crate::format::millis;
use crate::history::{manifests, retention};
use crate::layer::Location;
use crate::snapshot::{Candidate, EntryCursor, Fetched, NamedFiles, Snapshot, contents};
use crate::{Archive, At, Cause, Error, ErrorKind, Info, Kind, Metadata, Result, name};

/// How often [`Reader::follow`] runs a job again.
const MAX_RETRIES: usize = 100;

/// Reads one generation of an archive.
///
/// A reader never blocks, locks or writes, and sees no later commit until it is
/// [refreshed](Self::refresh). It is cheap to clone and can be shared between threads. Every
/// answer is checked: a get gives the right bytes or an error.
///
/// ```
/// use std::io::{Read, Seek, SeekFrom};
/// use hpf_format::{ErrorKind, Reader, Writer};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("notes.hpf");
/// # let mut writer = Writer::open(&path)?;
/// # writer.put("notes/today.txt", b"hello, world")?;
/// # writer.commit()?;
/// let reader = Reader::open(&path)?;
/// assert_eq!(*reader.get_bytes("notes/today.txt")?, *b"hello, world");
/// assert_eq!(reader.get_bytes("missing").unwrap_err().kind(), ErrorKind::NotFound);
///
/// let mut stream = reader.get("notes/today.txt")?;
/// stream.seek(SeekFrom::Start(7))?;
/// assert_eq!(std::io::read_to_string(stream)?, "world");
///
/// for entry in reader.list("notes")? {
///     assert_eq!(entry?.metadata().size(), 12);
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("Reader {{ archive: {:?}, generation: {} }}", self.archive(), self.generation())]
pub struct Reader {
    snapshot: Arc<Snapshot>,
    /// Whether it keeps the small files of its generation.
    is_pinned: bool,
}

impl Reader {
    /// Opens the newest generation. This takes the same time whatever the archive holds.
    ///
    /// With the default settings, the reader works for at least a day whatever others commit. For
    /// that it fetches the small files of a generation that is only minutes old.
    pub fn open(archive: impl Into<Archive>) -> Result<Self> {
        let archive = archive.into();
        let now = millis(SystemTime::now());
        manifests::with_newest(&archive, |newest| {
            let pins = !retention::is_sure_to_stay(&newest, now);
            Self::new(Snapshot::open_cached(&archive, newest)?, pins)
        })
    }

    /// Opens a generation from the archive's history.
    pub fn open_at(archive: impl Into<Archive>, at: &At) -> Result<Self> {
        let archive = archive.into();
        manifests::with_newest(&archive, |newest| {
            let kept = at.resolve(&archive, &newest)?;
            let pins = newest.tags_of(kept.generation).next().is_none();
            Self::new(
                Snapshot::open_cached(&archive, manifests::read_kept(&archive, &newest, &kept)?)?,
                pins,
            )
        })
    }

    /// Opens the newest generation for a short job, or one under [`follow`](Self::follow).
    ///
    /// Unlike [`open`](Self::open), this fetches nothing ahead of need, so it can expire sooner.
    pub fn open_briefly(archive: impl Into<Archive>) -> Result<Self> {
        let archive = archive.into();
        manifests::with_newest(&archive, |newest| {
            Self::new(Snapshot::open_cached(&archive, newest)?, false)
        })
    }

    /// All that another process needs to read this same generation, through [`resume`](Self::resume)
    /// in the same release of hpf. It can hold the bytes of entries, and be a few megabytes long.
    pub fn ticket(&self) -> Vec<u8> {
        self.snapshot().ticket(self.is_pinned)
    }

    /// Opens the generation of the reader that gave `ticket`, for as long as that reader could go on.
    pub fn resume(archive: impl Into<Archive>, ticket: &[u8]) -> Result<Self> {
        let (snapshot, pins) = Snapshot::resume(&archive.into(), ticket)?;
        Self::new(snapshot, pins)
    }

    pub(crate) fn new(snapshot: Snapshot, pins: bool) -> Result<Self> {
        if pins {
            snapshot.pin()?;
        }
        Ok(Self { snapshot: Arc::new(snapshot), is_pinned: pins })
    }

    /// Moves to the newest generation, and says whether that is another one.
    ///
    /// Clones, lists and streams made earlier stay where they were.
    pub fn refresh(&mut self) -> Result<bool> {
        let (archive, present) = (self.snapshot().archive(), &self.snapshot().manifest);
        let has_moved = manifests::newest(archive)?.commit != present.commit;
        if has_moved {
            *self = Self::open(archive)?;
        }
        Ok(has_moved)
    }

    /// Runs `job`. If this generation expires under it, moves to the newest and runs it again.
    pub fn follow<T>(&mut self, mut job: impl FnMut(&Self) -> Result<T>) -> Result<T> {
        for _ in 0..MAX_RETRIES {
            match job(self) {
                Err(error) => self.recover(error)?,
                done => return done,
            }
        }
        job(self)
    }

    /// One step of [`follow`](Self::follow), for a caller with a loop of its own.
    ///
    /// If `error` is an expiry, this moves on from that generation, so that whatever failed can be
    /// tried again. Any other error is given back.
    pub fn recover(&mut self, error: Error) -> Result<()> {
        match *error.cause() {
            Cause::Expired { generation, .. }
                if generation != self.generation() || self.refresh()? =>
            {
                Ok(())
            }
            _ => Err(error),
        }
    }

    /// Like [`recover`](Self::recover), for a reader that has to stay with its generation.
    ///
    /// If an erasure or a repair has rewritten that, this opens it again.
    pub fn reopen(&mut self, error: Error) -> Result<()> {
        let Cause::Expired { was_rewritten: true, .. } = error.cause() else { return Err(error) };
        let reopened = Self::open_at(self.archive(), &At::Generation(self.generation()))?;
        if reopened == *self || reopened.snapshot.manifest.commit != self.snapshot.manifest.commit {
            return Err(error);
        }
        *self = reopened;
        Ok(())
    }

    /// Builds one table in memory over all names, so that later gets, through clones too, read no
    /// index. That helps most with [`get_many`](Self::get_many) and on stores that are not local.
    ///
    /// This reads the whole catalog. The table takes 17 bytes an entry, and building it about 50.
    /// After a [refresh](Self::refresh) that moves, call this again.
    pub fn preload(&self) -> Result<()> {
        self.snapshot.preload()
    }

    /// The bytes of a file, following links that stay inside the archive.
    ///
    /// A small file that is stored uncompressed on a local disk is borrowed, not copied.
    #[inline]
    pub fn get_bytes(&self, name: impl AsRef<[u8]>) -> Result<Cow<'_, [u8]>> {
        self.content(name.as_ref())
    }

    fn content(&self, name: &[u8]) -> Result<Cow<'_, [u8]>> {
        self.snapshot.read_file(
            name,
            self.snapshot.candidate(name)?,
            #[inline(always)]
            |file| file.bytes(),
        )
    }

    /// The first step of [`get_bytes`](Self::get_bytes), which makes no request. It is for callers
    /// that have something to do before a get that may wait, such as letting go of a lock.
    #[inline]
    pub fn locate<'a, 'n>(&'a self, name: &'n [u8]) -> Located<'a, 'n> {
        let snapshot = self.snapshot();
        let candidate =
            if snapshot.context.makes_requests() { None } else { snapshot.candidate(name).ok() };
        Located { snapshot, name, candidate }
    }

    /// [`get_bytes`](Self::get_bytes) for each name in turn, but several times as fast.
    ///
    /// It keeps many reads in flight, from a disk or a remote store, and decodes on the cores that
    /// are idle. So give it hundreds of names or more.
    ///
    /// ```
    /// # let archive = hpf_format::Archive::new(hpf_format::store::MemoryStore::new());
    /// # let mut writer = hpf_format::Writer::open(&archive)?;
    /// # writer.put("a", b"1")?;
    /// # writer.put("b", b"2")?;
    /// # writer.commit()?;
    /// # let reader = hpf_format::Reader::open(&archive)?;
    /// let files = reader.get_many(&["b", "a"]).collect::<Result<Vec<_>, _>>()?;
    /// assert_eq!(files.concat(), b"21");
    /// # Ok::<(), hpf_format::Error>(())
    /// ```
    pub fn get_many<'a, N: AsRef<[u8]>>(
        &'a self,
        names: &[N],
    ) -> impl Iterator<Item = Result<Cow<'a, [u8]>>> {
        contents(NamedFiles::new(&self.snapshot, names))
    }

    /// All of [`get_many`](Self::get_many) but its last step, for decoding into memory of your own.
    pub fn fetch_many<'a, 'n, N: AsRef<[u8]>>(
        &'a self,
        names: &'n [N],
    ) -> impl Iterator<Item = Result<Fetched<'a, 'n>>> {
        NamedFiles::new(&self.snapshot, names)
    }

    /// A seekable stream of a file of any size, following links that stay inside the archive.
    pub fn get(&self, name: impl AsRef<[u8]>) -> Result<EntryReader> {
        let name = name.as_ref();
        self.snapshot
            .read_file(name, self.snapshot.candidate(name)?, |file| file.decode(EntryReader::new))
    }

    /// [`get`](Self::get) for each name in turn, with the requests of [`get_many`](Self::get_many).
    pub fn stream_many<N: AsRef<[u8]>>(
        &self,
        names: &[N],
    ) -> impl Iterator<Item = Result<EntryReader>> {
        NamedFiles::new(&self.snapshot, names).map(|file| file?.decode(EntryReader::new))
    }

    /// Whether there is an entry, of any kind, with this name. Links are not followed.
    pub fn contains(&self, name: impl AsRef<[u8]>) -> Result<bool> {
        Ok(self.snapshot.entry(name.as_ref())?.is_some())
    }

    /// The kind, size, mode and time of an entry. Links are not followed.
    pub fn metadata(&self, name: impl AsRef<[u8]>) -> Result<Metadata> {
        let name = name.as_ref();
        let metadata = self.snapshot.entry(name)?.map(|found| found.metadata()).transpose()?;
        metadata.flatten().ok_or_else(|| self.snapshot.no_entry(name))
    }

    /// The target of a link.
    pub fn read_link(&self, name: impl AsRef<[u8]>) -> Result<Vec<u8>> {
        let name = name.as_ref();
        match self.snapshot.entry(name)? {
            Some(link) if link.kind() == Some(Kind::Link) => Ok(link.target(name)?.into_owned()),
            Some(_) => {
                let subject = format_args!("{}: {}", self.archive(), name::escape(name));
                Err(Error::refused(ErrorKind::WrongKind, subject, "not a link"))
            }
            None => Err(self.snapshot.no_entry(name)),
        }
    }

    /// The entry called `prefix` and all below it, folders too, in byte order of their names.
    ///
    /// The prefix matches whole components, and `""` matches everything.
    pub fn list(&self, prefix: impl AsRef<[u8]>) -> Result<List> {
        Ok(List(
            EntryCursor::new(self.snapshot(), &name::normalize(prefix.as_ref())?)?.into_nodes(),
        ))
    }

    /// The same generation as folders, with links resolved and listings in pages.
    pub fn tree(&self) -> Tree<'_> {
        Tree(self)
    }

    /// The number of files and links.
    pub fn len(&self) -> u64 {
        self.snapshot().manifest.totals.entries()
    }

    /// Whether there is no file or link.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The sizes of the files, added up. Unlike [`info`](Self::info), this reads nothing.
    pub fn content_bytes(&self) -> u64 {
        self.snapshot().manifest.totals.bytes
    }

    /// The number of the generation being read.
    pub fn generation(&self) -> u64 {
        self.snapshot().manifest.generation
    }

    /// The archive being read.
    pub fn archive(&self) -> &Archive {
        self.snapshot().archive()
    }

    /// Counts, sizes and settings. To count the dead bytes where entries share content, this reads the
    /// catalogs.
    pub fn info(&self) -> Result<Info> {
        self.snapshot().info()
    }

    #[inline(always)]
    pub(crate) fn snapshot(&self) -> &Arc<Snapshot> {
        &self.snapshot
    }
}

/// Readers are equal if they read the very same commit, from the same files.
impl PartialEq for Reader {
    fn eq(&self, other: &Self) -> bool {
        self.snapshot.id == other.snapshot.id
    }
}

/// A get that is under way; see [`Reader::locate`].
#[derive(Clone, Copy)]
pub struct Located<'a, 'n> {
    snapshot: &'a Snapshot,
    name: &'n [u8],
    /// `None` if even that would have taken a request.
    candidate: Option<Candidate<'a>>,
}

impl<'a, 'n> Located<'a, 'n> {
    /// The next step of the get.
    #[inline]
    pub fn fetch(self) -> Result<Fetched<'a, 'n>> {
        let candidate = self.candidate.map_or_else(|| self.snapshot.candidate(self.name), Ok)?;
        self.snapshot.read_file(self.name, candidate, Ok)
    }

    /// Whether [`fetch`](Self::fetch) will take only microseconds, as it does on a local disk.
    #[inline]
    pub fn is_at_hand(self) -> bool {
        self.candidate.and_then(Candidate::location).is_some_and(Location::is_mapped)
    }
}
