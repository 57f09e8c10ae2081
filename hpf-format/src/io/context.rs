//! What the open files of one generation share, and how to tell damage from expiry when one is missing.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use super::cache::Cache;
use super::disk_cache::CachedArchive;
use crate::format::{Dictionaries, FileId};
use crate::store::Bytes;
use crate::{Archive, Corruption, Error, Result};

/// Fails if the generation being read has expired.
type ExpiryCheck = Box<dyn Fn() -> Result<()> + Send + Sync>;

/// Empty until a part has loaded it.
type SharedDictionaries = Arc<Mutex<Option<Arc<Dictionaries>>>>;

pub(crate) struct ReadContext {
    pub(crate) archive: Archive,
    /// `None` when the files are read for no generation.
    expiry_check: Option<ExpiryCheck>,
    /// Files that came from another reader of the generation, and may be gone from the store.
    pub(super) carried: HashMap<FileId, Bytes>,
    /// Set once a file has been opened that is not mapped.
    pub(super) makes_requests: AtomicBool,
    /// By id. Locked only when a part first needs its dictionary.
    pub(crate) dictionaries: Mutex<HashMap<u64, SharedDictionaries>>,
    /// What has been fetched of layers and of parts: apart, so that no scan pushes the index out.
    pub(crate) layer_cache: Cache,
    pub(crate) part_cache: Cache,
    pub(super) disk_cache: OnceLock<CachedArchive>,
}

impl ReadContext {
    /// For checking or salvaging files.
    pub(crate) fn for_checking(archive: &Archive) -> Arc<Self> {
        Self::new(archive, None, HashMap::new())
    }

    pub(crate) fn new(
        archive: &Archive,
        expiry_check: Option<ExpiryCheck>,
        carried: HashMap<FileId, Bytes>,
    ) -> Arc<Self> {
        Arc::new(Self {
            archive: archive.clone(),
            expiry_check,
            carried,
            makes_requests: AtomicBool::new(false),
            dictionaries: Mutex::default(),
            layer_cache: Cache::default(),
            part_cache: Cache::default(),
            disk_cache: OnceLock::new(),
        })
    }

    /// For readers only. What checks or changes an archive has to see the store's own bytes.
    pub(crate) fn with_disk_cache(self: Arc<Self>, archive_id: u64) -> Arc<Self> {
        if let Some(cache) = &self.archive.disk_cache {
            self.disk_cache.get_or_init(|| cache.of_archive(&self.archive.to_string(), archive_id));
        }
        self
    }

    /// A check must live through a bad sector or a cut file, either of which ends a process that
    /// touches it in a mapping.
    pub(super) fn may_map(&self) -> bool {
        self.expiry_check.is_some()
    }

    /// Whether reads are likely to wait for a server or a disk, so that many are best asked for at once.
    #[inline]
    pub(crate) fn is_slow(&self) -> bool {
        self.makes_requests() || super::disk::is_in_use()
    }

    /// Whether a read can cost a request.
    #[inline]
    pub(crate) fn makes_requests(&self) -> bool {
        self.makes_requests.load(Relaxed)
    }

    pub(crate) fn read_whole(&self, id: FileId, limit: u64) -> Result<Vec<u8>> {
        let path = id.path();
        self.archive.store().read(&path, limit).map_err(|error| self.explain(&path, error))
    }

    /// Turns the store's error about one of the generation's files into ours.
    #[cold]
    pub(crate) fn explain(&self, path: &str, error: io::Error) -> Error {
        match error.kind() {
            io::ErrorKind::NotFound => match self.check_still_kept() {
                Ok(()) => self.archive.damaged(path, Corruption::Missing),
                Err(error) => error,
            },
            // A file that is still open is that of a writer who died.
            io::ErrorKind::UnexpectedEof | io::ErrorKind::ResourceBusy => {
                self.archive.damaged(path, "is cut short")
            }
            io::ErrorKind::InvalidData => self.archive.damaged(path, Corruption::Unreadable(error)),
            _ => self.archive.io(path, "read", error),
        }
    }

    pub(crate) fn check_still_kept(&self) -> Result<()> {
        self.expiry_check.as_ref().map_or(Ok(()), |check| check())
    }
}
