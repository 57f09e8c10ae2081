//! Keeps a cache within its size, among processes that know nothing of each other.
//!
//! One small file has the size and an upper bound on the space in use, and is locked for each write.
//! Only when that bound reaches the size is the folder listed, to count afresh and to make room.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

use crate::format::{Fields, Put, millis, unseal};

const USAGE: &str = "usage";

const DEFAULT_SIZE: u64 = 10 << 30;

/// A segment makes room only after this long without being wanted: for another archive, and for
/// its own. Any sooner, and jobs that read in cycles would push out all that they are about to need.
const IDLE: [Duration; 2] = [Duration::from_secs(10 * 60), Duration::from_secs(6 * 60 * 60)];

/// How long writing pauses once the cache is full or has failed.
const PAUSE: Duration = Duration::from_secs(10);

/// A process that holds the lock for this long has been stopped.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(super) struct Space {
    pub(super) folder: PathBuf,
    /// `None` leaves it as it is.
    size: Option<u64>,
    /// In milliseconds since 1970.
    paused_until: AtomicU64,
}

impl Space {
    pub(super) fn new(folder: PathBuf, size: Option<u64>) -> Self {
        Self { folder, size, paused_until: 0.into() }
    }

    /// Calls `write` if there is room for `cost` more bytes of the archive with this `key`.
    pub(super) fn admit(&self, key: &str, cost: u64, write: impl FnOnce() -> io::Result<()>) {
        if self.size.is_some_and(|size| cost > size)
            || millis(SystemTime::now()) < self.paused_until.load(Relaxed)
        {
            return;
        }
        let written = self.lock().and_then(|usage| {
            let written = self.reserve(&usage, key, cost).and_then(|()| write());
            // Closing would not do, if a child of `fork` has the descriptor too.
            usage.unlock().and(written)
        });
        if written.is_err() {
            self.paused_until.store(millis(SystemTime::now() + PAUSE), Relaxed);
        }
    }

    fn lock(&self) -> io::Result<File> {
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(false).mode(0o600);
        let open = || options.open(self.folder.join(USAGE));
        // Deleting the folder is the way to empty it.
        let usage = open().or_else(|_| super::make_private(&self.folder).and_then(|()| open()))?;
        let began = Instant::now();
        loop {
            match usage.try_lock() {
                Err(TryLockError::WouldBlock) if began.elapsed() < PATIENCE => {
                    std::thread::sleep(Duration::from_millis(1));
                }
                locked => return locked.map(|()| usage).map_err(Into::into),
            }
        }
    }

    fn reserve(&self, usage: &File, key: &str, cost: u64) -> io::Result<()> {
        let mut sealed = vec![0; 20];
        let known = usage.read_exact_at(&mut sealed, 0).ok().and_then(|()| {
            let mut fields = Fields(unseal(&sealed, 0)?);
            fields.u64().zip(fields.u64())
        });
        let size = self.size.or(known.map(|(size, _)| size)).unwrap_or(DEFAULT_SIZE);
        let used = match known {
            Some((_, used)) if used.saturating_add(cost) <= size => used,
            _ => self.make_room(key, cost, size)?,
        };
        let fits = used + cost <= size;
        sealed.clear();
        sealed.put_u64(size);
        sealed.put_u64(if fits { used + cost } else { used });
        sealed.seal(0, 0);
        usage.write_all_at(&sealed, 0)?;
        if fits { Ok(()) } else { Err(io::ErrorKind::StorageFull.into()) }
    }

    /// Removes the segments that can go, least recently wanted first, and returns the space in use.
    fn make_room(&self, key: &str, cost: u64, size: u64) -> io::Result<u64> {
        let (mut segments, mut used) = (Vec::new(), 0);
        for file in fs::read_dir(&self.folder)? {
            let file = file?;
            // Another process may have just found it damaged, and removed it.
            let Ok(metadata) = file.metadata() else { continue };
            let (name, wanted, len) =
                (file.file_name(), metadata.modified()?, metadata.blocks() * 512);
            let is_own = name.as_encoded_bytes().starts_with(key.as_bytes());
            let is_in_use = !wanted.elapsed().is_ok_and(|idle| idle >= IDLE[usize::from(is_own)]);
            used += len;
            segments.extend((name != USAGE).then_some((is_in_use, wanted, len, name)));
        }
        segments.sort_unstable();
        // Some slack, so that the next writes need no listing.
        let target = (size - size / 16).saturating_sub(cost);
        for (is_in_use, _, len, name) in segments {
            // What is in use goes only if the limit has been lowered.
            if used <= if is_in_use { size } else { target } {
                break;
            }
            if fs::remove_file(self.folder.join(name)).is_ok() {
                used -= len;
            }
        }
        Ok(used)
    }
}
