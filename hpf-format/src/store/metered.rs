//! Counts what is asked of a store.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{
    Access, Audience, Bytes, FileInfo, Listing, NewFile, Published, ReadStore, Store, StoredFile,
};

/// Counts the calls made to the stores that it [watches](Self::watch). Clones share the counts.
///
/// ```
/// use hpf_format::store::{MemoryStore, Meter};
/// use hpf_format::{Archive, Writer};
///
/// let meter = Meter::default();
/// let mut writer = Writer::open(Archive::new(meter.watch(MemoryStore::new())))?;
/// writer.put("a", b"1")?;
/// writer.commit()?;
/// assert!(meter.usage().bytes_written > 0);
/// # Ok::<(), hpf_format::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Meter(Arc<Mutex<Usage>>);

/// What a [`Meter`] has counted. Reads of a mapped file are no calls, and are left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// Ranges and whole files read.
    pub reads: u64,
    /// Listings of a folder or of one file, however many pages each had.
    pub lists: u64,
    /// Files written, however many pieces each was sent in.
    pub writes: u64,
    /// Files deleted.
    pub deletes: u64,
    /// The bytes of all reads.
    pub bytes_read: u64,
    /// The bytes of all writes.
    pub bytes_written: u64,
}

impl Usage {
    /// All calls, of every kind.
    pub fn requests(&self) -> u64 {
        self.reads + self.lists + self.writes + self.deletes
    }
}

impl Meter {
    /// Returns `store`, with its calls counted.
    pub fn watch<S: Store>(&self, store: S) -> impl Store + use<S> {
        Metered { inner: store, meter: self.clone() }
    }

    /// Counts calls that were made some other way.
    pub fn add(&self, more: Usage) {
        let mut counts = self.counts();
        counts.reads += more.reads;
        counts.lists += more.lists;
        counts.writes += more.writes;
        counts.deletes += more.deletes;
        counts.bytes_read += more.bytes_read;
        counts.bytes_written += more.bytes_written;
    }

    /// The counts so far.
    pub fn usage(&self) -> Usage {
        *self.counts()
    }

    fn counts(&self) -> MutexGuard<'_, Usage> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn count_read(&self, read: io::Result<Vec<u8>>) -> io::Result<Vec<u8>> {
        let mut counts = self.counts();
        counts.reads += 1;
        counts.bytes_read += read.as_ref().map_or(0, |bytes| bytes.len() as u64);
        read
    }
}

struct Metered<T> {
    inner: T,
    meter: Meter,
}

impl<S: Store> ReadStore for Metered<S> {
    delegate::delegate!(to self.inner {
        fn location(&self) -> String;
        fn concurrency(&self) -> usize;
        fn readers(&self) -> io::Result<Option<Audience>>;
    });

    fn open(&self, path: &str) -> io::Result<Box<dyn StoredFile>> {
        Ok(Box::new(Metered { inner: self.inner.open(path)?, meter: self.meter.clone() }))
    }

    fn read(&self, path: &str, limit: u64) -> io::Result<Vec<u8>> {
        self.meter.count_read(self.inner.read(path, limit))
    }

    fn list(&self, folder: &str) -> io::Result<Listing<'_>> {
        self.meter.counts().lists += 1;
        self.inner.list(folder)
    }

    fn names(&self, folder: &str) -> io::Result<Vec<String>> {
        self.meter.counts().lists += 1;
        self.inner.names(folder)
    }
}

impl<S: Store> Store for Metered<S> {
    fn create(&self, path: &str) -> io::Result<Box<dyn NewFile>> {
        self.meter.counts().writes += 1;
        Ok(Box::new(Metered { inner: self.inner.create(path)?, meter: self.meter.clone() }))
    }

    fn replace(&self, path: &str, audience: &Audience) -> io::Result<Box<dyn NewFile>> {
        self.meter.counts().writes += 1;
        Ok(Box::new(Metered {
            inner: self.inner.replace(path, audience)?,
            meter: self.meter.clone(),
        }))
    }

    fn publish(&self, path: &str, bytes: &[u8]) -> io::Result<Published> {
        self.meter.counts().writes += 1;
        self.meter.counts().bytes_written += bytes.len() as u64;
        self.inner.publish(path, bytes)
    }

    fn walk(&self, folder: &str) -> io::Result<Listing<'_>> {
        self.meter.counts().lists += 1;
        self.inner.walk(folder)
    }

    fn stat(&self, path: &str) -> io::Result<FileInfo> {
        self.meter.counts().lists += 1;
        self.inner.stat(path)
    }

    fn delete(&self, path: &str) -> io::Result<()> {
        self.meter.counts().deletes += 1;
        self.inner.delete(path)
    }

    delegate::delegate!(to self.inner {
        fn sync_deletions(&self, folder: &str) -> io::Result<()>;
        fn erase_deleted(&self, folder: &str) -> io::Result<()>;
        fn remove_new_folders(&self) -> io::Result<()>;
        fn audience(&self) -> io::Result<Option<Audience>>;
        fn restrict(&self, audience: &Audience) -> io::Result<()>;
        fn local_folder(&self) -> Option<&Path>;
    });
}

impl StoredFile for Metered<Box<dyn StoredFile>> {
    fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        self.meter.count_read(self.inner.read(range))
    }

    delegate::delegate!(to self.inner {
        fn known_len(&self) -> Option<u64>;
        fn preloaded(&self, range: Range<u64>) -> Option<Vec<u8>>;
        fn block_end(&self, offset: u64) -> Option<u64>;
        fn mapped(&self, access: Access) -> Option<Bytes>;
        fn will_need(&self, range: Range<u64>);
    });
}

impl NewFile for Metered<Box<dyn NewFile>> {
    fn write_record(&mut self, record: &[u8]) -> io::Result<()> {
        self.meter.counts().bytes_written += record.len() as u64;
        self.inner.write_record(record)
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        self.inner.finish()
    }
}
