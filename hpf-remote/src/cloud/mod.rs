//! A store under a prefix of a bucket, on S3, Google Cloud Storage or Azure Blob Storage.
//!
//! Publishing is a PUT on the condition that its key is free. Each cloud has a module, which
//! implements [`Service`].

#[cfg(feature = "azure")]
mod azure;
mod bucket;
mod connections;
#[cfg(feature = "gcs")]
mod google;
mod listing;
mod probe;
mod raw;
mod refusal;
mod remains;
#[cfg(feature = "s3")]
mod s3;
mod service;
mod settings;
mod throttle;
mod transport;
mod upload;

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::Arc;

use hpf_format::store::{FileInfo, Listing, NewFile, Published, ReadStore, Store, StoredFile};
use itertools::Itertools;
use once_cell::race::OnceBox;

use self::bucket::Bucket;
use self::probe::Probe;
use self::service::Service;
use self::upload::Upload;
use crate::Config;
use crate::blocking::{self, ProcessBound, block_on};
use crate::url::{Url, invalid};

pub(crate) struct CloudStore {
    /// One name for one place, by which a pack knows its own archive inside a source.
    url: Url,
    bucket: Arc<Bucket>,
    probe: Arc<Probe>,
}

impl CloudStore {
    #[cfg(feature = "s3")]
    pub(crate) fn s3(url: &Url, config: &Config) -> io::Result<Self> {
        let service = s3::S3::new(&url.authority, config).map_err(|why| invalid(url, why))?;
        Self::new(Url { scheme: "s3".into(), ..url.clone() }, service, config)
    }

    #[cfg(feature = "gcs")]
    pub(crate) fn google(url: &Url, config: &Config) -> io::Result<Self> {
        let service =
            google::Google::new(&url.authority, config).map_err(|why| invalid(url, why))?;
        Self::new(url.clone(), service, config)
    }

    #[cfg(feature = "azure")]
    pub(crate) fn azure(url: &Url, config: &Config) -> io::Result<Self> {
        let service = azure::Azure::new(&url.authority, config).map_err(|why| invalid(url, why))?;
        let (scheme, authority) = ("az".into(), service.authority.clone());
        Self::new(Url { scheme, authority, path: url.path.clone() }, service, config)
    }

    fn new(url: Url, service: impl Service + 'static, config: &Config) -> io::Result<Self> {
        let bucket = Arc::new(Bucket::new(Box::new(service), config)?);
        Ok(Self { url, bucket, probe: Arc::default() })
    }

    /// The prefix of every key in `folder`.
    fn prefix(&self, folder: &str) -> String {
        let key = self.url.join(folder);
        if key.is_empty() { key } else { key + "/" }
    }

    fn upload(&self, path: &str, replaces: bool) -> Box<dyn NewFile> {
        let (bucket, probe) = (self.bucket.clone(), self.probe.clone());
        Box::new(ProcessBound::new(Upload::new(bucket, probe, self.url.join(path), replaces)))
    }

    /// Whether an object has the root's own key. Some servers would hide all that is put below it.
    ///
    /// An empty one may mark a folder. A failure is a no, since a policy may cover only the prefix.
    fn is_a_file(&self) -> bool {
        let key = &self.url.path;
        !key.is_empty() && block_on(self.bucket.head(key)).is_ok_and(|object| object.size > 0)
    }
}

impl ReadStore for CloudStore {
    fn location(&self) -> String {
        self.url.to_string()
    }

    fn open(&self, path: &str) -> io::Result<Box<dyn StoredFile>> {
        let (bucket, key) = (self.bucket.clone(), self.url.join(path));
        Ok(Box::new(Object { bucket, key, version: OnceBox::new() }))
    }

    fn read(&self, path: &str, limit: u64) -> io::Result<Vec<u8>> {
        // A range cannot be empty, nor too large for a server's signed integers.
        let range = 0..limit.clamp(1, 1 << 62);
        match block_on(self.bucket.get(&self.url.join(path), range)) {
            Ok((mut bytes, _)) => {
                bytes.truncate(limit as usize);
                Ok(bytes)
            }
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }

    fn list(&self, folder: &str) -> io::Result<Listing<'_>> {
        let mut files =
            listing::children(&self.bucket, self.prefix(folder)).flatten_ok().peekable();
        if folder.is_empty() && files.peek().is_none() && self.is_a_file() {
            return Err(ErrorKind::NotADirectory.into());
        }
        Ok(Box::new(files))
    }
}

impl Store for CloudStore {
    fn create(&self, path: &str) -> io::Result<Box<dyn NewFile>> {
        Ok(self.upload(path, false))
    }

    fn replace(&self, path: &str, _: &hpf_format::store::Audience) -> io::Result<Box<dyn NewFile>> {
        Ok(self.upload(path, true))
    }

    fn publish(&self, path: &str, bytes: &[u8]) -> io::Result<Published> {
        let key = self.url.join(path);
        block_on(self.probe.pass(&self.bucket, &key))?;
        block_on(self.bucket.put_if_absent(&key, bytes))
    }

    fn walk(&self, folder: &str) -> io::Result<Listing<'_>> {
        // Directory buckets keep no order, and servers with real folders give `a/` before `a-b`.
        hpf_format::store::sort_by_name(
            listing::descendants(&self.bucket, self.prefix(folder)).flatten_ok(),
        )
    }

    fn stat(&self, path: &str) -> io::Result<FileInfo> {
        block_on(listing::describe(&self.bucket, &self.url.join(path)))
    }

    fn delete(&self, path: &str) -> io::Result<()> {
        block_on(self.bucket.delete(&self.url.join(path)))
    }

    fn erase_deleted(&self, folder: &str) -> io::Result<()> {
        block_on(self.bucket.service.erase(&self.bucket, &self.prefix(folder)))
    }
}

struct Object {
    bucket: Arc<Bucket>,
    key: String,
    /// The entity tag that the first read saw. The source of a pack can be overwritten.
    version: OnceBox<Option<String>>,
}

impl StoredFile for Object {
    fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        if range.is_empty() {
            return Ok(Vec::new());
        }
        let len = range.end - range.start;
        let (bytes, version) = block_on(self.bucket.get(&self.key, range))?;
        if *self.version.get_or_init(|| Box::new(version.clone())) != version {
            return Err(blocking::changed_while_read());
        }
        if bytes.len() as u64 == len { Ok(bytes) } else { Err(ErrorKind::UnexpectedEof.into()) }
    }
}
