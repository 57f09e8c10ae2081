//! Listings, which come a page at a time in byte order of their paths.

use super::Client;
use crate::path::DfsPath;
use crate::protocol::List;
use crate::{Entry, Result};

/// What [`Client::list`] and [`Client::walk`] find. It ends after an error.
///
/// It has everything that exists throughout, once. What is made or removed meanwhile may or may
/// not appear.
#[derive(derive_more::Debug)]
#[debug("Entries {{ .. }}")]
pub struct Entries {
    client: Client,
    page: std::vec::IntoIter<Entry>,
    next: Option<List>,
}

impl Client {
    /// Lists what is directly inside a folder.
    pub fn list(&self, folder: &str) -> Result<Entries> {
        self.entries(List { path: DfsPath::new(folder)?, recursive: false, after: None })
    }

    /// Lists the files and folders at any depth below a folder.
    pub fn walk(&self, folder: &str) -> Result<Entries> {
        self.entries(List { path: DfsPath::new(folder)?, recursive: true, after: None })
    }

    fn entries(&self, list: List) -> Result<Entries> {
        let page = if list.after.is_none() { self.look_up(&list) } else { self.call(&list) }?;
        let last = page.entries.last().filter(|_| !page.is_last);
        let next = last.map(|last| List { after: Some(last.path.clone()), ..list });
        Ok(Entries { client: self.clone(), page: page.entries.into_iter(), next })
    }
}

impl Iterator for Entries {
    type Item = Result<Entry>;

    fn next(&mut self) -> Option<Result<Entry>> {
        loop {
            if let Some(entry) = self.page.next() {
                return Some(Ok(entry));
            }
            match self.client.entries(self.next.take()?) {
                Ok(rest) => *self = rest,
                Err(error) => return Some(Err(error)),
            }
        }
    }
}
