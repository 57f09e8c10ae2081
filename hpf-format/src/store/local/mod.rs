//! A store in a folder of the local file system.

mod permissions;
mod read;
mod write;

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::SystemTime;

use super::{
    Audience, FileInfo, Listing, NewFile, Published, ReadStore, Store, StoredFile, url_scheme,
};
use crate::name::escape_path;

/// Keeps an archive in a local folder, which the first write creates.
///
/// Files on a local disk are read through memory maps, and those on a network by plain reads.
#[derive(Clone, Debug)]
pub struct LocalStore {
    /// Absolute, so that changing the working directory does not move the archive.
    root: PathBuf,
    as_given: PathBuf,
    is_local: OnceLock<bool>,
    /// The folders that this has made, outermost first.
    new_folders: Arc<Mutex<Vec<PathBuf>>>,
}

impl LocalStore {
    /// A store in the folder `root`. If that looks like a URL, every call fails.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        let as_given = root.into();
        // Without a working directory the first use of the relative path reports the cause.
        let root = std::path::absolute(&as_given).unwrap_or_else(|_| as_given.clone());
        Self { root, as_given, is_local: OnceLock::new(), new_folders: Arc::default() }
    }

    fn is_local(&self) -> bool {
        *self.is_local.get_or_init(|| read::is_on_a_local_disk(&self.root))
    }

    fn new_folders(&self) -> MutexGuard<'_, Vec<PathBuf>> {
        self.new_folders.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn full_path(&self, path: &str) -> io::Result<PathBuf> {
        if url_scheme(self.as_given.as_os_str()).is_none() {
            // Joining nothing would add a slash, which only a folder's path may end in.
            return Ok(if path.is_empty() { self.root.clone() } else { self.root.join(path) });
        }
        let why =
            "it is a URL; open it with `hpf_remote::archive`, or put `./` before a local path";
        Err(io::Error::new(ErrorKind::InvalidInput, why))
    }

    /// Calls `create` with the folder of the file at `path`, which then exists durably.
    fn in_folder<T>(&self, path: &Path, create: impl Fn(&Path) -> io::Result<T>) -> io::Result<T> {
        let folder = path.parent().unwrap_or(&self.root);
        let attempt = || self.create_folder(folder).and_then(|()| create(folder));
        // A creator that fails removes its empty folders, perhaps from under us.
        for _ in 0..3 {
            if let Some(created) = unless_missing(attempt())? {
                return Ok(created);
            }
        }
        attempt()
    }

    /// Like `create_dir_all`, but each new folder is synced into its parent.
    fn create_folder(&self, folder: &Path) -> io::Result<()> {
        let Some(parent) = folder.parent().filter(|_| !folder.is_dir()) else { return Ok(()) };
        self.create_folder(parent)?;
        match fs::create_dir(folder) {
            Ok(()) => {
                self.new_folders().push(folder.into());
                if parent.starts_with(&self.root) {
                    permissions::inherit(&File::open(folder)?, &self.root, &Audience::Everyone)?;
                }
            }
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            Err(error) => return Err(error),
        }
        sync_folder(parent)
    }
}

impl ReadStore for LocalStore {
    fn location(&self) -> String {
        escape_path(&self.as_given).to_string()
    }

    fn open(&self, path: &str) -> io::Result<Box<dyn StoredFile>> {
        Ok(Box::new(read::LocalFile::new(self.full_path(path)?, self.is_local())))
    }

    fn read(&self, path: &str, limit: u64) -> io::Result<Vec<u8>> {
        // Opening a pipe would wait for its writer.
        if path.is_empty() && !fs::metadata(self.full_path(path)?)?.is_file() {
            return Err(ErrorKind::NotADirectory.into());
        }
        let mut bytes = Vec::with_capacity(8192);
        let file = File::open(self.full_path(path)?);
        let read = file.and_then(|file| file.take(limit).read_to_end(&mut bytes));
        read.map(|_| bytes).map_err(|error| read::classify(error, self.is_local()))
    }

    fn list(&self, folder: &str) -> io::Result<Listing<'_>> {
        let Some(entries) = unless_missing(fs::read_dir(self.full_path(folder)?))? else {
            return Ok(Box::new(std::iter::empty()));
        };
        Ok(Box::new(entries.map(describe)))
    }

    fn names(&self, folder: &str) -> io::Result<Vec<String>> {
        let name = |entry: io::Result<fs::DirEntry>| match entry {
            Ok(file) if file.file_type().is_ok_and(|kind| kind.is_file()) => {
                Ok(file.file_name().to_string_lossy().into_owned())
            }
            other => describe(other).map(|other| other.name),
        };
        unless_missing(fs::read_dir(self.full_path(folder)?))?
            .into_iter()
            .flatten()
            .map(name)
            .collect()
    }

    fn concurrency(&self) -> usize {
        if self.is_local() { 1 } else { 16 }
    }

    fn readers(&self) -> io::Result<Option<Audience>> {
        let file = fs::metadata(self.full_path("")?)?;
        Ok(Some(Audience::of_file(file.mode(), || Some(file.gid().to_string()))))
    }
}

impl Store for LocalStore {
    fn create(&self, path: &str) -> io::Result<Box<dyn NewFile>> {
        let path = self.full_path(path)?;
        self.in_folder(&path, |folder| {
            let file = File::options().write(true).create_new(true).mode(0o600).open(&path)?;
            Ok(Box::new(write::ChunkedFile::new(file, self.root.clone(), folder.into())) as _)
        })
    }

    fn replace(&self, path: &str, audience: &Audience) -> io::Result<Box<dyn NewFile>> {
        let path = self.full_path(path)?;
        self.in_folder(&path, |folder| {
            let (file, draft) = draft_of(&path, folder)?.into_parts();
            let file = write::ChunkedFile::new(file, self.root.clone(), folder.into());
            Ok(Box::new(file.renaming(draft, path.clone(), audience.clone())) as _)
        })
    }

    fn publish(&self, path: &str, bytes: &[u8]) -> io::Result<Published> {
        let path = self.full_path(path)?;
        let once_durable = |reply| {
            sync_folder(path.parent().unwrap_or(&self.root))
                .map_or_else(Published::Unconfirmed, |()| reply)
        };
        // A run that changes nothing comes here, and must work on a full or read-only disk.
        if path.try_exists()? {
            return Ok(once_durable(Published::Exists));
        }
        let mut draft = self.in_folder(&path, |folder| draft_of(&path, folder))?;
        draft.as_file_mut().write_all(bytes)?;
        permissions::inherit(draft.as_file(), &self.root, &Audience::Everyone)?;
        draft.as_file().sync_all()?;
        let reply = match draft.persist_noclobber(&path).map_err(|failure| failure.error) {
            Ok(_) => Published::Created,
            Err(error) => match error.kind() {
                ErrorKind::AlreadyExists => Published::Exists,
                ErrorKind::StorageFull | ErrorKind::QuotaExceeded => return Err(error),
                // A network file system can fail a rename that took effect.
                _ => return Ok(Published::Unconfirmed(error)),
            },
        };
        Ok(once_durable(reply))
    }

    fn delete(&self, path: &str) -> io::Result<()> {
        unless_missing(fs::remove_file(self.full_path(path)?)).map(drop)
    }

    fn sync_deletions(&self, folder: &str) -> io::Result<()> {
        unless_missing(sync_folder(&self.full_path(folder)?)).map(drop)
    }

    fn remove_new_folders(&self) -> io::Result<()> {
        for folder in self.new_folders().drain(..).rev() {
            match unless_missing(fs::remove_dir(folder)) {
                Err(error) if error.kind() != ErrorKind::DirectoryNotEmpty => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    fn audience(&self) -> io::Result<Option<Audience>> {
        Ok(Some(permissions::audience(&fs::metadata(self.full_path("")?)?)))
    }

    fn restrict(&self, audience: &Audience) -> io::Result<()> {
        // Where the store's own folder is another user's, these two still close it.
        for folder in ["", "data", "manifests"] {
            let folder = self.full_path(folder)?;
            self.create_folder(&folder).and_then(|()| permissions::restrict(&folder, audience))?;
        }
        Ok(())
    }

    fn local_folder(&self) -> Option<&Path> {
        Some(&self.root)
    }
}

fn draft_of(path: &Path, folder: &Path) -> io::Result<tempfile::NamedTempFile> {
    let name = path.file_name().unwrap_or_default();
    tempfile::Builder::new().prefix(name).suffix(".tmp").tempfile_in(folder)
}

fn describe(entry: io::Result<fs::DirEntry>) -> io::Result<FileInfo> {
    let entry = entry?;
    let mut name = entry.file_name().to_string_lossy().into_owned();
    // The names come from one moment, unless the folder is large. Leaving out a file that has
    // gone since could hide both a manifest and the newer one whose commit deleted it.
    let Some(mut metadata) = unless_missing(entry.metadata())? else {
        return Ok(FileInfo::new(name, 0, SystemTime::now()));
    };
    if metadata.is_symlink() {
        metadata = unless_missing(fs::metadata(entry.path()))?.unwrap_or(metadata);
    }
    if metadata.is_dir() {
        name.push('/');
    }
    let audience = if metadata.is_dir() {
        permissions::audience(&metadata)
    } else {
        Audience::of_file(metadata.mode(), || Some(metadata.gid().to_string()))
    };
    let version = format!("{}:{}.{}", metadata.ino(), metadata.ctime(), metadata.ctime_nsec());
    Ok(FileInfo { version, audience, ..FileInfo::new(name, metadata.len(), metadata.modified()?) })
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}
