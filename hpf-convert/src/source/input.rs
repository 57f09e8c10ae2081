//! Where an input is, and opening it as a file, a folder or a stream.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use hpf_format::name::escape;
use hpf_format::store::{LocalStore, Store};
use hpf_format::{Archive, Source};

use super::nested::Nested;
use super::{Blob, Progress};
use crate::fault::unreadable;

/// Something to import: a tar, a zip, a SequenceFile or a bundle, or the folder of an hpf archive or a
/// Hadoop container.
///
/// Making one touches nothing.
#[derive(derive_more::Debug)]
#[debug("Input({label:?})")]
pub struct Input {
    pub(crate) label: String,
    /// The last component of its path; empty for a stream.
    pub(crate) file_name: Vec<u8>,
    place: Place,
    /// The file that a stream comes from, if that is known.
    stream_source: Option<Source>,
}

enum Place {
    Local(PathBuf),
    Stored(Arc<dyn Store>, String),
    Stream(Box<dyn Read + Send>),
}

/// What can be known of an input without opening it.
#[derive(Clone, Copy)]
pub(crate) struct Outline {
    is_folder: bool,
    /// 0 unless it is a regular file.
    pub(crate) len: u64,
    pub(crate) modified: SystemTime,
}

pub(crate) enum Opened {
    File(Blob),
    Folder(Folder),
    Stream(Box<dyn Read + Send>),
}

impl Input {
    /// A local file, folder or named pipe.
    pub fn path(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        let file_name = path.file_name().unwrap_or_default().as_bytes().to_vec();
        Self { label: label_of(&path), file_name, place: Place::Local(path), stream_source: None }
    }

    /// The file or folder at `path` in `store`.
    pub fn in_store(store: impl Store + 'static, path: impl AsRef<str>) -> Self {
        let path = path.as_ref().trim_matches('/');
        Self {
            label: format!(
                "{}/{}",
                store.location().trim_end_matches('/'),
                escape(path.as_bytes())
            ),
            file_name: hpf_format::name::split(path.as_bytes()).1.to_vec(),
            place: Place::Stored(Arc::new(store), path.into()),
            stream_source: None,
        }
    }

    /// Where it lies, unless it is a stream.
    pub(crate) fn source(&self) -> Option<Source> {
        match &self.place {
            Place::Local(path) => Some(path.into()),
            Place::Stored(store, path) => Some(Source::in_store(store.clone(), path)),
            Place::Stream(_) => self.stream_source.clone(),
        }
    }

    /// A stream, which messages call `label`.
    ///
    /// A zip has its directory at its end, so one that comes this way is first copied to a
    /// temporary file.
    pub fn stream(label: &str, stream: impl Read + Send + 'static) -> Self {
        let label = escape(label.as_bytes()).to_string();
        Self {
            label,
            file_name: Vec::new(),
            place: Place::Stream(Box::new(stream)),
            stream_source: None,
        }
    }

    /// Says which file a stream comes from, so that a new archive is no more open than that.
    #[must_use]
    pub fn read_from(self, source: impl Into<Source>) -> Self {
        Self { stream_source: Some(source.into()), ..self }
    }

    /// The archive that it is, should it turn out to be one. A stream cannot be.
    pub(crate) fn as_archive(&self, Outline { is_folder, .. }: Outline) -> Option<Archive> {
        match &self.place {
            Place::Local(path) => (is_folder || path.is_file()).then(|| path.into()),
            Place::Stored(store, path) => {
                let (store, path, label) =
                    (store.clone(), path.clone(), self.label.trim_end_matches('/').into());
                Some(Archive::read_only(Nested { store, path, is_folder, label }))
            }
            Place::Stream(_) => None,
        }
    }

    pub(crate) fn outline(&self) -> io::Result<Outline> {
        let (is_folder, len, modified) = match &self.place {
            Place::Local(path) => {
                let found = fs::metadata(path)?;
                (found.is_dir(), if found.is_file() { found.len() } else { 0 }, found.modified()?)
            }
            Place::Stored(_, path) if path.is_empty() => (true, 0, SystemTime::now()),
            Place::Stored(store, path) => {
                let found = store.stat(path)?;
                let is_folder = found.name.ends_with('/');
                (is_folder, if is_folder { 0 } else { found.size }, found.modified)
            }
            Place::Stream(_) => (false, 0, SystemTime::now()),
        };
        Ok(Outline { is_folder, len, modified })
    }

    pub(crate) fn open(self, outline: Outline, progress: &Progress) -> io::Result<Opened> {
        let Self { label, place, .. } = self;
        let progress = progress.clone();
        Ok(match place {
            Place::Local(path) if outline.is_folder => {
                let store = Arc::new(LocalStore::new(&path));
                Opened::Folder(Folder {
                    store,
                    path: String::new(),
                    local: Some(path),
                    label,
                    progress,
                })
            }
            Place::Stored(store, path) if outline.is_folder => {
                Opened::Folder(Folder { store, path, local: None, label, progress })
            }
            Place::Local(path) if outline.len > 0 => {
                Opened::File(Blob::local(File::open(path)?, &label, &progress)?)
            }
            Place::Stored(store, path) => {
                Opened::File(Blob::stored(store.open(&path)?, outline.len, &label, &progress))
            }
            Place::Local(path) => Opened::Stream(Box::new(Stream {
                source: Box::new(File::open(path)?),
                label,
                progress,
            })),
            Place::Stream(source) => Opened::Stream(Box::new(Stream { source, label, progress })),
        })
    }
}

fn label_of(path: &Path) -> String {
    escape(path.as_os_str().as_bytes()).to_string()
}

/// Words a stream's errors at once, so that no decoder above takes them for damage.
struct Stream {
    source: Box<dyn Read + Send>,
    label: String,
    progress: Progress,
}

impl Read for Stream {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.source.read(out) {
                Ok(len) => {
                    self.progress.add(len);
                    return Ok(len);
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(unreadable(&self.label, error).into()),
            }
        }
    }
}

/// The folder of a container that is made of several files.
pub(crate) struct Folder {
    store: Arc<dyn Store>,
    path: String,
    local: Option<PathBuf>,
    label: String,
    progress: Progress,
}

impl Folder {
    /// The names directly inside, in any order. A folder's ends in a slash.
    pub(crate) fn names(&self) -> io::Result<impl Iterator<Item = io::Result<String>>> {
        Ok(self.store.list(&self.path)?.map(|file| file.map(|file| file.name)))
    }

    pub(crate) fn open(&self, name: &str) -> io::Result<Blob> {
        let label = format!("{}/{}", self.label.trim_end_matches('/'), escape(name.as_bytes()));
        let open = || match &self.local {
            Some(folder) => Blob::local(File::open(folder.join(name))?, &label, &self.progress),
            None => {
                let path = format!("{}/{name}", self.path);
                let path = path.trim_start_matches('/');
                let len = self.store.stat(path)?.size;
                Ok(Blob::stored(self.store.open(path)?, len, &label, &self.progress))
            }
        };
        open().map_err(|error| {
            unreadable(&label, error).with_hint("copy the whole folder again").into()
        })
    }
}
