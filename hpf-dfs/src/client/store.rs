//! A folder of the file system as a place for an archive.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use hpf_format::store::{
    Audience, FileInfo, Listing, NewFile, Published, ReadStore, Store, StoredFile,
};

use super::link::IN_FLIGHT;
use super::new_folders::NewFolders;
use super::{Client, Entries, FileReader, FileWriter, WriteOptions};
use crate::path::DfsPath;
use crate::{Entry, Error, ErrorKind, Result};

/// A [`Store`] in one folder. Its files keep each record within one block.
#[derive(Clone, Debug)]
pub struct DfsStore {
    client: Client,
    root: DfsPath,
    new_folders: Arc<NewFolders>,
}

impl Client {
    /// The store for the archive that is, or is to be, at `folder`. It makes no call yet.
    pub fn store(&self, folder: &str) -> Result<DfsStore> {
        Ok(DfsStore {
            client: self.clone(),
            root: DfsPath::new(folder)?,
            new_folders: Arc::default(),
        })
    }
}

impl DfsStore {
    fn at<T>(&self, path: &str, call: impl FnOnce(&Client, &str) -> Result<T>) -> Result<T> {
        call(&self.client, self.root.join(path)?.as_str())
    }

    fn start(&self, path: &str, options: &WriteOptions) -> io::Result<Box<dyn NewFile>> {
        let writer =
            self.at(path, |client, path| client.create(path, options)).map_err(for_store)?;
        Ok(Box::new(Output { writer, store: self.clone(), path: path.into() }))
    }

    fn note_new_folders(&self, path: &str) -> io::Result<()> {
        let file = self.root.join(path).map_err(for_store)?;
        self.new_folders.note(&self.client, &file).map_err(for_store)
    }

    fn listing(
        &self,
        folder: &str,
        list: fn(&Client, &str) -> Result<Entries>,
        keep: fn(&Entry) -> bool,
    ) -> io::Result<Listing<'_>> {
        let start = self.root.join(folder).map_err(for_store)?.as_folder().len();
        let entries = match self.at(folder, list) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            entries => Some(entries.map_err(for_store)?),
        };
        Ok(Box::new(entries.into_iter().flatten().filter_map(move |entry| match entry {
            Ok(entry) if keep(&entry) => Some(Ok(info(entry.path.get(start..)?.into(), &entry))),
            Ok(_) => None,
            Err(error) => Some(Err(for_store(error))),
        })))
    }
}

fn info(name: String, entry: &Entry) -> FileInfo {
    let mut file = FileInfo::new(name, entry.size, entry.modified());
    file.version = entry.id.map(|id| id.to_string()).unwrap_or_default();
    file
}

/// An archive shows only the message of a store's error, so the hint goes in there.
#[allow(clippy::needless_pass_by_value)] // For `map_err`.
fn for_store(error: Error) -> io::Error {
    io::Error::new(error.kind().into(), format!("{error:#}"))
}

impl ReadStore for DfsStore {
    fn location(&self) -> String {
        crate::error::printable(format_args!("dfs://{}{}", self.client.server(), self.root))
    }

    fn open(&self, path: &str) -> io::Result<Box<dyn StoredFile>> {
        Ok(Box::new(self.at(path, Client::open).map_err(for_store)?))
    }

    fn read(&self, path: &str, limit: u64) -> io::Result<Vec<u8>> {
        let file = self.at(path, Client::open).map_err(for_store)?;
        file.read_at(0..file.size().min(limit)).map_err(for_store)
    }

    fn list(&self, folder: &str) -> io::Result<Listing<'_>> {
        self.listing(folder, Client::list, |_| true)
    }

    fn concurrency(&self) -> usize {
        IN_FLIGHT
    }
}

impl Store for DfsStore {
    fn create(&self, path: &str) -> io::Result<Box<dyn NewFile>> {
        self.start(path, &WriteOptions::default())
    }

    fn replace(&self, path: &str, _: &Audience) -> io::Result<Box<dyn NewFile>> {
        self.start(path, &WriteOptions { overwrite: true, ..WriteOptions::default() })
    }

    fn publish(&self, path: &str, bytes: &[u8]) -> io::Result<Published> {
        self.note_new_folders(path)?;
        match self.at(path, |client, path| client.write(path, bytes, &WriteOptions::default())) {
            Ok(()) => Ok(Published::Created),
            Err(error) => match error.kind() {
                ErrorKind::AlreadyExists => Ok(Published::Exists),
                ErrorKind::OutcomeUnknown => Ok(Published::Unconfirmed(error.into())),
                _ => Err(for_store(error)),
            },
        }
    }

    fn walk(&self, folder: &str) -> io::Result<Listing<'_>> {
        self.listing(folder, Client::walk, |entry| !entry.is_folder())
    }

    fn stat(&self, path: &str) -> io::Result<FileInfo> {
        let entry = self.at(path, Client::stat).map_err(for_store)?;
        let slash = if entry.is_folder() { "/" } else { "" };
        Ok(info(format!("{}{slash}", entry.name()), &entry))
    }

    fn delete(&self, path: &str) -> io::Result<()> {
        match self.at(path, Client::remove) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(for_store(error)),
            _ => Ok(()),
        }
    }

    fn remove_new_folders(&self) -> io::Result<()> {
        self.new_folders.remove(&self.client).map_err(for_store)
    }
}

impl StoredFile for FileReader {
    fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        self.read_at(range).map_err(for_store)
    }

    /// An archive that was copied in as plain files has records that cross blocks.
    fn block_end(&self, offset: u64) -> Option<u64> {
        let status = self.status();
        let keeps_records = status.entry.layout.is_some_and(|layout| layout.records);
        Some(status.block_at(offset).filter(|_| keeps_records)?.1.range().end)
    }
}

/// A store's file, whose folders are made when it is finished.
struct Output {
    writer: FileWriter,
    store: DfsStore,
    path: String,
}

impl NewFile for Output {
    fn write_record(&mut self, record: &[u8]) -> io::Result<()> {
        self.writer.write_record(record).map_err(for_store)
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        self.store.note_new_folders(&self.path)?;
        self.writer.finish().map_err(for_store)
    }
}

impl NewFile for FileWriter {
    fn write_record(&mut self, record: &[u8]) -> io::Result<()> {
        Self::write_record(self, record).map_err(for_store)
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        Self::finish(*self).map_err(for_store)
    }
}
