//! Where an archive's files live.
//!
//! An archive is a folder of write-once files. A [`ReadStore`] is the little that reading asks of
//! such a folder, and a [`Store`] adds what writing does.
//!
//! Paths are relative and `/`-separated. An archive's are at most one folder deep,
//! but a store can also be the source of a pack, at any depth.
//!
//! If a store's own path is a file, listing it is [`io::ErrorKind::NotADirectory`], and the path `""`
//! reads that file. This is how a bundle is found.

mod audience;
mod local;
mod memory;
mod metered;
mod read_only;
mod url;
mod walk;

use std::io;
use std::ops::Range;
use std::path::Path;
use std::time::SystemTime;

pub use audience::Audience;
pub use bytes::Bytes;
pub use local::LocalStore;
pub(crate) use memory::MemoryFile;
pub use memory::MemoryStore;
pub use metered::{Meter, Usage};
pub use read_only::ReadOnly;
pub use url::url_scheme;
pub use walk::sort_by_name;

/// A folder of files that can be read; see [`Archive::read_only`](crate::Archive::read_only).
///
/// Calls block, and may come from many threads and processes at once. Once a call has returned,
/// every later call, from anywhere, sees its effect. A missing file is
/// [`io::ErrorKind::NotFound`].
#[auto_impl::auto_impl(Arc)]
pub trait ReadStore: Send + Sync {
    /// The path or URL to show in messages. It holds no secret.
    fn location(&self) -> String;

    /// Opens a file for ranged reads. A missing file may be reported by the first read instead.
    ///
    /// A file that the store knows to be still being written is [`io::ErrorKind::ResourceBusy`],
    /// here and in [`read`](Self::read).
    fn open(&self, path: &str) -> io::Result<Box<dyn StoredFile>>;

    /// Reads a small file whole, or its first `limit` bytes if it is longer.
    fn read(&self, path: &str, limit: u64) -> io::Result<Vec<u8>>;

    /// Lists what is directly inside `folder`, in any order; `""` is the root.
    ///
    /// A missing folder is empty. Files made or deleted meanwhile may or may not appear.
    ///
    /// A store should list from a snapshot, or in order of name. Any other order can miss both a
    /// new manifest and the one it replaces, and if that happens twice running, a reader may open
    /// an older generation or fail. No commit is lost by it.
    fn list(&self, folder: &str) -> io::Result<Listing<'_>>;

    /// The names that [`list`](Self::list) gives, for a store where those alone cost less.
    fn names(&self, folder: &str) -> io::Result<Vec<String>> {
        self.list(folder)?.map(|file| Ok(file?.name)).collect()
    }

    /// How many calls are worth making at once: many if each waits on a network, and otherwise 1.
    fn concurrency(&self) -> usize {
        64
    }

    /// Who may read the file that is the store's own path; `None` if the store has no permissions.
    fn readers(&self) -> io::Result<Option<Audience>> {
        Ok(None)
    }
}

/// A folder of write-once files. Only the first three methods have to be written.
#[auto_impl::auto_impl(Arc)]
pub trait Store: ReadStore {
    /// Deletes a file; one that is missing already is no error. A power cut may undo this.
    fn delete(&self, path: &str) -> io::Result<()>;

    /// Starts a file, making its folder if need be. The caller never uses a path twice.
    ///
    /// Where there are permissions, new files and folders take those of the store's own folder.
    /// A file gets them when it is finished, and is its owner's alone until then.
    fn create(&self, path: &str) -> io::Result<Box<dyn NewFile>>;

    /// Makes a small file appear whole and durably, unless one has that path already.
    ///
    /// An error promises that this call did not and never will create the file. A store that
    /// cannot tell returns [`Published::Unconfirmed`]. Any temporary file that a crash may leave
    /// behind has a path that starts with `path`.
    ///
    /// Either of the other replies also promises that every published file that was visible in
    /// that folder is durable, as syncing a local folder does.
    fn publish(&self, path: &str, bytes: &[u8]) -> io::Result<Published>;

    /// Like [`create`](Self::create), in place of any file that has the path, and for `audience` at most.
    ///
    /// The path should show the old file or none until the new one is whole and durable. The default
    /// cannot promise that, so two syncs into such a store must not run at once. Any temporary file has
    /// a path that starts with `path`.
    fn replace(&self, path: &str, audience: &Audience) -> io::Result<Box<dyn NewFile>> {
        let _ = audience;
        self.delete(path).and_then(|()| self.create(path))
    }

    /// Lists the files at any depth below `folder`, in byte order of their paths within it.
    ///
    /// Each name is such a path. Folders are left out.
    fn walk(&self, folder: &str) -> io::Result<Listing<'_>> {
        walk::by_listing(self, folder)
    }

    /// Describes a file or folder as a listing of its parent would.
    fn stat(&self, path: &str) -> io::Result<FileInfo> {
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        let is_it = |file: &FileInfo| file.name.strip_suffix('/').unwrap_or(&file.name) == name;
        let found = self.list(folder)?.find(|file| file.as_ref().map_or(true, is_it));
        found.unwrap_or_else(|| Err(io::ErrorKind::NotFound.into()))
    }

    /// Makes all earlier deletions in `folder` survive a power cut.
    fn sync_deletions(&self, folder: &str) -> io::Result<()> {
        let _ = folder;
        Ok(())
    }

    /// Destroys whatever the store still keeps of the files that were deleted from `folder`, such
    /// as their versions in a bucket. An error means that some of that may remain.
    fn erase_deleted(&self, folder: &str) -> io::Result<()> {
        let _ = folder;
        Ok(())
    }

    /// Removes the folders that this value's writes have made, as far as they are empty.
    fn remove_new_folders(&self) -> io::Result<()> {
        Ok(())
    }

    /// Who may enter the store's own folder; `None` if the store has no permissions.
    fn audience(&self) -> io::Result<Option<Audience>> {
        Ok(None)
    }

    /// Closes the store's own folder, which exists, and the folders in it to all but `audience`.
    fn restrict(&self, audience: &Audience) -> io::Result<()> {
        let _ = audience;
        Ok(())
    }

    /// The store's folder, if it is on this machine, so that a pack can leave it out.
    fn local_folder(&self) -> Option<&Path> {
        None
    }
}

/// What [`ReadStore::list`] gives.
pub type Listing<'a> = Box<dyn Iterator<Item = io::Result<FileInfo>> + 'a>;

/// A file opened for reading, by many threads at once.
pub trait StoredFile: Send + Sync {
    /// Reads a range. One that runs past the end is [`io::ErrorKind::UnexpectedEof`], and
    /// one whose bytes the store knows to be corrupt is [`io::ErrorKind::InvalidData`].
    fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>>;

    /// The file's length, if that is known without a request.
    fn known_len(&self) -> Option<u64> {
        None
    }

    /// A copy of `range` that came with some other reply, and so costs no request.
    fn preloaded(&self, range: Range<u64>) -> Option<Vec<u8>> {
        let _ = range;
        None
    }

    /// Where the block with the byte at `offset` ends, if the file's blocks cut no record.
    ///
    /// A reader that knows only roughly how long a record is stops there, and so needs one block.
    fn block_end(&self, offset: u64) -> Option<u64> {
        let _ = offset;
        None
    }

    /// The whole file, if it can be borrowed without reading it. It outlives the file's deletion.
    fn mapped(&self, access: Access) -> Option<Bytes> {
        let _ = access;
        None
    }

    /// Hints that all of `range` is about to be read through the [`Access::Random`] mapping.
    fn will_need(&self, range: Range<u64>) {
        let _ = range;
    }
}

/// How a file is about to be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Small pieces here and there, where reading ahead is waste.
    Random,
    /// From front to back.
    Sequential,
}

/// A file being written. Dropping it unfinished may leave any prefix of it behind.
pub trait NewFile: Send {
    /// Appends one record, which a store with blocks should keep within one block.
    fn write_record(&mut self, record: &[u8]) -> io::Result<()>;

    /// Makes the file complete, visible and durable.
    fn finish(self: Box<Self>) -> io::Result<()>;
}

/// The reply to [`Store::publish`].
#[derive(Debug)]
pub enum Published {
    /// The file was created and is durable.
    Created,
    /// The path was taken, possibly by an earlier try of this same call.
    Exists,
    /// The file may have been created, may yet be, or may not be durable.
    Unconfirmed(io::Error),
}

/// One line of a listing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileInfo {
    /// The name within the listed folder. A folder's name ends in `/`.
    pub name: String,
    /// The length in bytes.
    pub size: u64,
    /// When the file was last written to.
    pub modified: SystemTime,
    /// What differs after the file is rewritten, even with the same size and time, such as an
    /// entity tag. A listing and a [`Store::stat`] give the same. Empty if the store has nothing.
    pub version: String,
    /// The permission bits, if the store has them.
    pub mode: Option<u32>,
    /// Who may read the file, or enter the folder. In a [`Store::walk`], the folders on the way
    /// count too.
    pub audience: Audience,
}

impl FileInfo {
    /// Describes one file or folder.
    pub fn new(name: String, size: u64, modified: SystemTime) -> Self {
        let (version, audience) = (String::new(), Audience::Everyone);
        Self { name, size, modified, version, mode: None, audience }
    }
}

/// Copies `range` out of a file that is in memory.
pub(crate) fn copy_range(bytes: &[u8], range: Range<u64>) -> io::Result<Vec<u8>> {
    let piece = bytes.get(range.start as usize..range.end as usize);
    piece.map(<[u8]>::to_vec).ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
}
