//! A file or folder of a store as a store of its own, so that an archive there can be opened.

use std::io;
use std::sync::Arc;

use hpf_format::store::{Listing, ReadStore, Store, StoredFile};

pub(super) struct Nested {
    pub(super) store: Arc<dyn Store>,
    pub(super) path: String,
    pub(super) is_folder: bool,
    pub(super) label: String,
}

impl Nested {
    fn join(&self, path: &str) -> String {
        format!("{}/{path}", self.path).trim_matches('/').into()
    }
}

impl ReadStore for Nested {
    fn location(&self) -> String {
        self.label.clone()
    }

    fn open(&self, path: &str) -> io::Result<Box<dyn StoredFile>> {
        self.store.open(&self.join(path))
    }

    fn read(&self, path: &str, limit: u64) -> io::Result<Vec<u8>> {
        self.store.read(&self.join(path), limit)
    }

    fn list(&self, folder: &str) -> io::Result<Listing<'_>> {
        if self.is_folder {
            self.store.list(&self.join(folder))
        } else {
            Err(io::ErrorKind::NotADirectory.into())
        }
    }

    fn concurrency(&self) -> usize {
        self.store.concurrency()
    }
}
