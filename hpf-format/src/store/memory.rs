//! A store that lives in this process.

use std::collections::{BTreeMap, btree_map};
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use super::{
    Access, Bytes, FileInfo, Listing, NewFile, Published, ReadStore, Store, StoredFile, copy_range,
};

type Files = BTreeMap<String, (Bytes, SystemTime)>;

/// Keeps an archive in memory. Clones share the same files.
///
/// ```
/// use hpf_format::{Archive, Reader, Writer, store::MemoryStore};
///
/// let archive = Archive::new(MemoryStore::new());
/// let mut writer = Writer::open(&archive)?;
/// writer.put("a", b"1")?;
/// writer.commit()?;
/// assert_eq!(Reader::open(&archive)?.len(), 1);
/// # Ok::<(), hpf_format::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct MemoryStore {
    files: Arc<Mutex<Files>>,
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    pub(crate) fn files(&self) -> MutexGuard<'_, Files> {
        self.files.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn bytes(&self, path: &str) -> io::Result<Bytes> {
        let bytes = self.files().get(path).map(|(bytes, _)| bytes.clone());
        bytes.ok_or_else(|| io::ErrorKind::NotFound.into())
    }
}

impl ReadStore for MemoryStore {
    fn location(&self) -> String {
        "memory".into()
    }

    fn open(&self, path: &str) -> io::Result<Box<dyn StoredFile>> {
        Ok(Box::new(MemoryFile(self.bytes(path)?)))
    }

    fn read(&self, path: &str, limit: u64) -> io::Result<Vec<u8>> {
        let bytes = self.bytes(path)?;
        copy_range(&bytes, 0..limit.min(bytes.len() as u64))
    }

    fn list(&self, folder: &str) -> io::Result<Listing<'_>> {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        let describe = |(path, (bytes, modified)): (&String, &(Bytes, SystemTime))| {
            let name = path.strip_prefix(&prefix)?.split_inclusive('/').next()?;
            Some(FileInfo::new(name.into(), bytes.len() as u64, *modified))
        };
        let mut listing: Vec<FileInfo> = self.files().iter().filter_map(describe).collect();
        listing.dedup_by(|a, b| a.name == b.name);
        Ok(Box::new(listing.into_iter().map(Ok)))
    }

    fn concurrency(&self) -> usize {
        1
    }
}

impl Store for MemoryStore {
    fn create(&self, path: &str) -> io::Result<Box<dyn NewFile>> {
        Ok(Box::new(NewMemoryFile { store: self.clone(), path: path.into(), bytes: Vec::new() }))
    }

    fn replace(&self, path: &str, _: &super::Audience) -> io::Result<Box<dyn NewFile>> {
        self.create(path)
    }

    fn publish(&self, path: &str, bytes: &[u8]) -> io::Result<Published> {
        Ok(match self.files().entry(path.into()) {
            btree_map::Entry::Occupied(_) => Published::Exists,
            btree_map::Entry::Vacant(vacant) => {
                vacant.insert((Bytes::copy_from_slice(bytes), SystemTime::now()));
                Published::Created
            }
        })
    }

    fn delete(&self, path: &str) -> io::Result<()> {
        self.files().remove(path);
        Ok(())
    }
}

pub(crate) struct MemoryFile(pub(crate) Bytes);

impl StoredFile for MemoryFile {
    fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        copy_range(&self.0, range)
    }

    fn mapped(&self, _: Access) -> Option<Bytes> {
        Some(self.0.clone())
    }
}

struct NewMemoryFile {
    store: MemoryStore,
    path: String,
    bytes: Vec<u8>,
}

impl NewFile for NewMemoryFile {
    fn write_record(&mut self, record: &[u8]) -> io::Result<()> {
        self.bytes.extend_from_slice(record);
        Ok(())
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        self.store.files().insert(self.path, (self.bytes.into(), SystemTime::now()));
        Ok(())
    }
}
