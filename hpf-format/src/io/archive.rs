//! The handle that says where an archive is.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::{DiskCache, bundle};
use crate::format::{DATA_FOLDER, FileId, MAX_MESSAGE_LEN};

use crate::spill::{Scratch, SpillLog, SpillMap};
use crate::store::{Audience, FileInfo, LocalStore, ReadOnly, ReadStore, Store};
use crate::{Cause, Corruption, Error, Result};

/// The place of an archive, and the calls that look after it as a whole.
///
/// Making one touches nothing. Any path converts into one, so [`Reader`](crate::Reader) and
/// [`Writer`](crate::Writer) take a path just as well. The place may also be the file of a
/// [`Bundle`](crate::Bundle), which can only be read.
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
    /// Takes the place of `store`, once that has turned out to be the file of a bundle.
    bundle: Arc<OnceLock<Box<dyn Store>>>,
    interrupt: Arc<AtomicBool>,
    message: Option<Arc<str>>,
    pub(super) disk_cache: Option<DiskCache>,
}

impl Archive {
    /// The archive that is, or is to be, in `store`.
    pub fn new(store: impl Store + 'static) -> Self {
        Self {
            store: Arc::new(store),
            bundle: Arc::default(),
            interrupt: Arc::default(),
            message: None,
            disk_cache: None,
        }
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

    /// The same archive, whose commits have `message` in the [log](Self::log). It may have 1,024 bytes.
    pub fn with_message(self, message: &str) -> Result<Self> {
        if message.len() > MAX_MESSAGE_LEN {
            let reason = format!(
                "the message has {} bytes, and the limit is {MAX_MESSAGE_LEN}",
                message.len()
            );
            return Err(Error::invalid(self, reason).with_hint("shorten it"));
        }
        Ok(Self { message: Some(message.into()), ..self })
    }

    pub(crate) fn message(&self) -> &str {
        self.message.as_deref().unwrap_or_default()
    }

    /// An archive in another store, which is interrupted along with this one.
    pub(crate) fn beside(&self, store: impl Store + 'static) -> Self {
        Self::new(store).with_interrupt(self.interrupt.clone())
    }

    /// Whether a call so far has found a bundle here.
    pub(crate) fn is_bundle(&self) -> bool {
        self.bundle.get().is_some()
    }

    pub(crate) fn refuse_bundle(&self) -> Result<()> {
        if self.is_bundle() {
            Err(Cause::ReadOnlyBundle { archive: self.to_string() }.into())
        } else {
            Ok(())
        }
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
        self.bundle.get().map_or(&*self.store, Box::as_ref)
    }

    /// Who may read the archive. What is copied out of it should be no more open.
    pub fn audience(&self) -> Result<Audience> {
        self.permitted().map(Option::unwrap_or_default)
    }

    pub(crate) fn permitted(&self) -> Result<Option<Audience>> {
        self.store()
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
        Scratch::new(self.store().local_folder())
    }

    pub(crate) fn concurrency(&self) -> usize {
        self.store.concurrency()
    }

    pub(crate) fn list(&self, folder: &str) -> Result<impl Iterator<Item = Result<FileInfo>>> {
        let files = self.listing(|store| {
            let mut files = store.list(folder)?;
            // Some stores say only now that it is no folder.
            Ok(files.next().transpose()?.map(Ok).into_iter().chain(files))
        })?;
        Ok(files.map(|file| file.map_err(|error| self.cannot_list(error))))
    }

    pub(crate) fn names(&self, folder: &str) -> Result<Vec<String>> {
        self.listing(|store| store.names(folder))
    }

    /// Every job starts with a listing, so this is where a bundle is recognised.
    fn listing<'a, T>(&'a self, list: impl Fn(&'a dyn Store) -> io::Result<T>) -> Result<T> {
        let listed = match list(self.store()) {
            Err(error) if error.kind() == io::ErrorKind::NotADirectory => {
                let bundle = bundle::open(self.store.clone())?;
                list(&**self.bundle.get_or_init(|| Box::new(bundle)))
            }
            listed => listed,
        };
        listed.map_err(|error| self.cannot_list(error))
    }

    fn cannot_list(&self, cause: io::Error) -> Error {
        Error::io(self, "list its files", cause).fatal()
    }

    /// Our files in the `data` folder. Anything else there is left alone.
    pub(crate) fn data_files(&self) -> Result<BTreeMap<FileId, FileInfo>> {
        let ours = |file: Result<FileInfo>| {
            file.map(|file| Some((FileId::from_name(&file.name)?, file))).transpose()
        };
        self.list(DATA_FOLDER)?.filter_map(ours).collect()
    }

    pub(crate) fn delete(&self, path: &str) -> Result<()> {
        self.store().delete(path).map_err(|error| self.io(path, "delete", error))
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
