//! One file on a web server, read by ranges. It is a store only so that a bundle can be found in it.
//!
//! The first reply fixes the file's length and version, and every later one must agree.

mod request;

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::Arc;

use hpf_format::store::{Listing, ReadOnly, ReadStore, Store, StoredFile};
use once_cell::race::OnceBox;
use reqwest::Url;

use self::request::{Resource, Version};
use crate::url::invalid;
use crate::{Config, blocking};

pub(crate) fn store(location: &OsStr, config: &Config) -> io::Result<Arc<dyn Store>> {
    // The rest is not shown, since a signed link has its secret there.
    let refuse = |why: &dyn std::fmt::Display| invalid("http://...", why);
    let text = location.to_str().ok_or_else(|| refuse(&"a URL must be UTF-8"))?;
    let url =
        Url::parse(text).map_err(|error| refuse(&format_args!("not a valid URL: {error}")))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(refuse(&"a URL cannot hold a user or password; use a signed link"));
    }
    let location = format!("{}{}", url.origin().ascii_serialization(), url.path());
    let resource = Resource::new(url, blocking::timeout(config)?);
    Ok(Arc::new(ReadOnly(WebFile(Arc::new(Shared {
        location,
        resource,
        version: OnceBox::new(),
    })))))
}

#[derive(Clone)]
struct WebFile(Arc<Shared>);

struct Shared {
    /// Without the query.
    location: String,
    resource: Resource,
    version: OnceBox<Version>,
}

impl WebFile {
    /// As much of `range` as the file has.
    fn get(&self, range: &Range<u64>) -> io::Result<Vec<u8>> {
        let (bytes, version) = self.0.resource.get(range, self.0.version.get())?;
        // Of two first replies, one has come second.
        self.0.version.get_or_init(|| Box::new(version.clone())).check(&version).map(|()| bytes)
    }

    fn at(&self, path: &str) -> io::Result<&Self> {
        if path.is_empty() { Ok(self) } else { Err(ErrorKind::NotADirectory.into()) }
    }
}

impl ReadStore for WebFile {
    fn location(&self) -> String {
        self.0.location.clone()
    }

    fn open(&self, path: &str) -> io::Result<Box<dyn StoredFile>> {
        Ok(Box::new(self.at(path)?.clone()))
    }

    fn read(&self, path: &str, limit: u64) -> io::Result<Vec<u8>> {
        let mut bytes = self.at(path)?.get(&(0..limit.clamp(1, 1 << 62)))?;
        bytes.truncate(limit as usize);
        Ok(bytes)
    }

    fn list(&self, _: &str) -> io::Result<Listing<'_>> {
        Err(io::Error::new(
            ErrorKind::NotADirectory,
            "only a bundle can be at a web address, and it can only be read",
        ))
    }
}

impl StoredFile for WebFile {
    fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let bytes = if range.is_empty() { Vec::new() } else { self.get(&range)? };
        let is_whole = bytes.len() as u64 == range.end.saturating_sub(range.start);
        if is_whole { Ok(bytes) } else { Err(ErrorKind::UnexpectedEof.into()) }
    }

    fn known_len(&self) -> Option<u64> {
        self.0.version.get()?.len
    }
}
