//! The handle that says where an archive is.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::DiskCache;
use crate::format::{DATA_FOLDER, FileId};
use crate::spill::{Scratch, SpillLog, SpillMap};
use crate::store::{Audience, FileInfo, LocalStore, ReadOnly, ReadStore, Store};
use crate::{Cause, Corruption, Error, Result};

/// The place of an archive, and the calls that look after it as a whole.
///
/// Making one touches nothing. Any path converts into one, so [`Reader`](crate::Reader) and
/// [`Writer`](crate::Writer) take a path just as well.
///
/// ```
/// use hpf_format::{Archive, At, Reader, Writer};
///
/// # let folder = tempfile::tempdir()?;
/// let archive = Archive::from(folder.path().join("notes.hpf"));
/// let mut writer = Writer::open(&archive)?;
/// writer.put("todo", b"everything")?;
/// writer.commit()?;
///
/// archive.tag("full", None)?;
/// writer.remove("todo")?;
/// writer.commit()?;
///
/// archive.restore(&At::Tag("full".into()))?;
/// assert!(Reader::open(&archive)?.contains("todo")?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, derive_more::Debug, derive_more::Display)]
#[debug("Archive({:?})", store.location())]
#[display("{}", store.location())]
pub struct Archive {
    store: Arc<dyn Store>,
    interrupt: Arc<AtomicBool>,
    pub(super) disk_cache: Option<DiskCache>,
}

impl Archive {
    /// The archive that is, or is to be, in `store`.
    pub fn new(store: impl Store + 'static) -> Self {
        Self { store: Arc::new(store), interrupt: Arc::default(), disk_cache: None }
    }

    /// The archive in `store`, which any change fails on.
    pub fn read_only(store: impl ReadStore + 'static) -> Self {
        Self::new(ReadOnly(store))
    }

    /// The same archive, whose jobs stop with [`Cause::Interrupted`] once `flag` is set.
    ///
    /// They clear up as after any other failure. A commit that is under way is finished.
    #[must_use]
    pub fn with_interrupt(self, flag: Arc<AtomicBool>) -> Self {
        Self { interrupt: flag, ..self }
    }

    /// The same archive, whose readers keep what they fetch in `cache`, if there is one.
    ///
    /// Writers, and jobs such as [`verify`](Self::verify), always read from the store.
    #[must_use]
    pub fn with_disk_cache(self, cache: Option<DiskCache>) -> Self {
        Self { disk_cache: cache, ..self }
    }

    #[inline]
    pub(crate) fn check_interrupt(&self) -> Result<()> {
        if self.interrupt.load(Relaxed) {
            return Err(Cause::Interrupted { archive: self.to_string() }.into());
        }
        Ok(())
    }

    /// The store that holds it.
    pub fn store(&self) -> &dyn Store {
        &*self.store
    }

    /// Who may read the archive. What is copied out of it should be no more open.
    pub fn audience(&self) -> Result<Audience> {
        self.permitted().map(Option::unwrap_or_default)
    }

    pub(crate) fn permitted(&self) -> Result<Option<Audience>> {
        self.store
            .audience()
            .map_err(|error| Error::io(self, "read its permissions", error).fatal())
    }

    /// A nameless local file for what outgrows memory, on the archive's own disk if it has one.
    pub fn temporary_file(&self) -> Result<std::fs::File> {
        self.scratch().create_file()
    }

    /// A map for a job that must remember something of every entry. It spills into temporary files.
    pub fn spill_map<const N: usize>(&self) -> SpillMap<N> {
        SpillMap::new(self.scratch())
    }

    /// The same for byte strings.
    pub fn spill_log(&self) -> SpillLog {
        SpillLog::new(self.scratch())
    }

    pub(crate) fn scratch(&self) -> Scratch {
        Scratch::new(self.store.local_folder())
    }

    pub(crate) fn concurrency(&self) -> usize {
        self.store.concurrency()
    }

    pub(crate) fn list(&self, folder: &str) -> Result<impl Iterator<Item = Result<FileInfo>>> {
        let failed = move |error| self.cannot_list(error);
        Ok(self.store.list(folder).map_err(failed)?.map(move |file| file.map_err(failed)))
    }

    pub(crate) fn names(&self, folder: &str) -> Result<Vec<String>> {
        self.store.names(folder).map_err(|error| self.cannot_list(error))
    }

    fn cannot_list(&self, cause: io::Error) -> Error {
        if cause.kind() != io::ErrorKind::NotADirectory {
            return Error::io(self, "list its files", cause).fatal();
        }
        Cause::NotAnArchive { archive: self.to_string(), is_folder: false }.into()
    }

    /// Our files in the `data` folder. Anything else there is left alone.
    pub(crate) fn data_files(&self) -> Result<BTreeMap<FileId, FileInfo>> {
        let ours = |file: Result<FileInfo>| {
            file.map(|file| Some((FileId::from_name(&file.name)?, file))).transpose()
        };
        self.list(DATA_FOLDER)?.filter_map(ours).collect()
    }

    pub(crate) fn delete(&self, path: &str) -> Result<()> {
        self.store.delete(path).map_err(|error| self.io(path, "delete", error))
    }

    /// The store failed to `action` the file at `path`.
    #[cold]
    pub(crate) fn io(&self, path: &str, action: &str, cause: io::Error) -> Error {
        Error::io(self, &format!("{action} {path}"), cause).fatal()
    }

    /// The file at `path` is not as it was written.
    #[cold]
    pub(crate) fn damaged(&self, path: &str, corruption: impl Into<Corruption>) -> Error {
        let (archive, source) = (self.to_string(), corruption.into());
        Cause::Damaged { archive, path: path.into(), source }.into()
    }

    pub(crate) fn expired(&self, generation: u64) -> Error {
        Cause::Expired { archive: self.to_string(), generation, was_rewritten: false }.into()
    }
}

impl<P: AsRef<Path>> From<P> for Archive {
    fn from(path: P) -> Self {
        Self::new(LocalStore::new(path.as_ref()))
    }
}

impl From<&Self> for Archive {
    fn from(archive: &Self) -> Self {
        archive.clone()
    }
}
