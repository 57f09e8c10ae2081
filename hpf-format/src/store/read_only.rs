//! Lets a store that can only be read stand where one that can be written is expected.

use std::io;

use super::{Audience, Listing, NewFile, Published, ReadStore, Store, StoredFile};

/// A [`Store`] on which every change fails.
#[derive(Debug)]
pub struct ReadOnly<S>(pub S);

impl<S: ReadStore> ReadStore for ReadOnly<S> {
    delegate::delegate!(to self.0 {
        fn location(&self) -> String;
        fn open(&self, path: &str) -> io::Result<Box<dyn StoredFile>>;
        fn read(&self, path: &str, limit: u64) -> io::Result<Vec<u8>>;
        fn list(&self, folder: &str) -> io::Result<Listing<'_>>;
        fn concurrency(&self) -> usize;
        fn readers(&self) -> io::Result<Option<Audience>>;
    });
}

impl<S: ReadStore> Store for ReadOnly<S> {
    fn audience(&self) -> io::Result<Option<Audience>> {
        self.readers()
    }

    fn delete(&self, _: &str) -> io::Result<()> {
        Err(io::ErrorKind::ReadOnlyFilesystem.into())
    }

    fn create(&self, _: &str) -> io::Result<Box<dyn NewFile>> {
        Err(io::ErrorKind::ReadOnlyFilesystem.into())
    }

    fn publish(&self, _: &str, _: &[u8]) -> io::Result<Published> {
        Err(io::ErrorKind::ReadOnlyFilesystem.into())
    }
}
