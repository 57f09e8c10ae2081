//! Keeps what readers fetch on a local disk, for all of a user's processes.
//!
//! Only parts and layers are kept. They never change and their random ids are never used again, so
//! nothing here goes stale, and manifests always come from the store. Whatever fails in the cache
//! counts as a miss: the store has the same bytes.

mod segment;
mod space;

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;

use self::segment::{PAGE_LEN, SEGMENT_LEN, Segment};
use self::space::Space;
use super::plan::MAX_GAP;
use crate::error::escape_path;
use crate::format::FileId;
use crate::util::in_parallel;
use crate::{Error, Result};

/// For the missing stretches of one range.
const REQUESTS_AT_ONCE: usize = 8;

/// A folder in which readers keep what they fetch; see [`Archive::with_disk_cache`].
///
/// Any number of processes can share one. When it is full, only what has not been wanted for some
/// time makes room: in a shuffled epoch, nothing newer would be any more use.
///
/// [`Archive::with_disk_cache`]: crate::Archive::with_disk_cache
#[derive(Clone, Debug)]
pub struct DiskCache(Arc<Space>);

impl DiskCache {
    /// A cache of at most `size` bytes, in a folder of this user's own that it makes in `folder`.
    ///
    /// The cache remembers its size, which is at first 10 GiB.
    pub fn new(folder: impl AsRef<Path>, size: Option<u64>) -> Result<Self> {
        let user = nix::unistd::geteuid().as_raw();
        let own = folder.as_ref().join(format!("hpf-{user}"));
        let failed = |error| Error::io(escape_path(&own), "keep a cache in it", error);
        let made = fs::create_dir_all(folder).and_then(|()| make_private(&own));
        match made.and_then(|()| fs::symlink_metadata(&own)) {
            Ok(it) if it.is_dir() && it.uid() == user => {
                // Kubernetes, for one, opens all of a volume to a group.
                if it.mode() % 0o100 != 0 {
                    fs::set_permissions(&own, Permissions::from_mode(0o700)).map_err(failed)?;
                }
            }
            Ok(_) => {
                return Err(failed(io::Error::other("it is not this user's folder; remove it")));
            }
            Err(error) if is_full(&error) => {}
            Err(error) => return Err(failed(error)),
        }
        Ok(Self(Arc::new(Space::new(std::path::absolute(&own).map_err(failed)?, size))))
    }

    /// The location counts too, so that no archive can pass its bytes off as another's.
    pub(super) fn of_archive(&self, location: &str, archive_id: u64) -> CachedArchive {
        let mut digest = blake3::Hasher::new();
        digest.update(&archive_id.to_le_bytes()).update(location.as_bytes());
        CachedArchive { space: self.0.clone(), key: digest.finalize().to_hex()[..32].into() }
    }
}

fn make_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

/// One archive's share of a cache.
pub(super) struct CachedArchive {
    space: Arc<Space>,
    /// What the names of its segments start with.
    key: String,
}

impl CachedArchive {
    /// Reads a range of the file with this id and length. `fetch` is asked for the missing pages.
    pub(super) fn read(
        &self,
        (id, len): (FileId, u64),
        range: Range<u64>,
        fetch: impl Fn(Range<u64>) -> Result<Vec<u8>> + Sync,
    ) -> Result<Vec<u8>> {
        if range.is_empty() || range.end > len {
            return fetch(range);
        }
        let pages =
            range.start / PAGE_LEN * PAGE_LEN..len.min(range.end.next_multiple_of(PAGE_LEN));
        let within =
            |it: &Range<u64>| (it.start - pages.start) as usize..(it.end - pages.start) as usize;
        let (mut bytes, mut missing) = (vec![0; within(&pages).end], Vec::<Range<u64>>::new());
        for (segment, piece) in self.segments(id, pages.clone()) {
            for page in segment.read(piece.start, &mut bytes[within(&piece)]) {
                match missing.last_mut() {
                    Some(last) if page.start <= last.end + MAX_GAP => last.end = page.end,
                    _ => missing.push(page),
                }
            }
        }
        let fetched = in_parallel(REQUESTS_AT_ONCE, &missing, |stretch| fetch(stretch.clone()))?;
        for (stretch, fetched) in missing.into_iter().zip(fetched) {
            if fetched.len() != within(&stretch).len() {
                return fetch(range);
            }
            bytes[within(&stretch)].copy_from_slice(&fetched);
            for (segment, piece) in self.segments(id, stretch) {
                let write = || segment.write(piece.start, &bytes[within(&piece)]);
                self.space.admit(&self.key, Segment::cost(piece.end - piece.start), write);
            }
        }
        bytes.truncate(within(&range).end);
        bytes.drain(..within(&range).start);
        Ok(bytes)
    }

    /// Drops all that is kept of a file.
    pub(super) fn forget(&self, id: FileId, len: u64) {
        self.segments(id, 0..len).for_each(|(segment, _)| segment.remove());
    }

    /// The segments that `range` lies in, each with its piece of it.
    fn segments(
        &self,
        id: FileId,
        range: Range<u64>,
    ) -> impl Iterator<Item = (Segment, Range<u64>)> {
        (range.start / SEGMENT_LEN..range.end.div_ceil(SEGMENT_LEN)).map(move |number| {
            let name = format!("{}-{}-{number}", self.key, id.name());
            let start = number * SEGMENT_LEN;
            let piece = range.start.max(start)..range.end.min(start + SEGMENT_LEN);
            (Segment::new(&self.space.folder, &name), piece)
        })
    }
}
