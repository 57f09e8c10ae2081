//! A store under a prefix of an S3 bucket.
//!
//! Publishing is a PUT with `If-None-Match: *`. Some servers ignore that header and overwrite,
//! which would lose commits, so a store tests the server before it first publishes.

mod bucket;
mod erase;
mod listing;
mod profile;
mod raw;
mod refusal;
mod settings;
mod transport;
mod upload;

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use hpf_format::store::{FileInfo, Listing, NewFile, Published, ReadStore, Store, StoredFile};
use itertools::Itertools;
use once_cell::race::OnceBox;

use self::bucket::Bucket;
use self::upload::Upload;
use crate::Config;
use crate::blocking::{self, ProcessBound, block_on};
use crate::url::Url;

/// Two would do, but that another writer's commit may clear the probe away between them.
const PROBE_WRITES: usize = 8;

pub(crate) struct S3Store {
    url: Url,
    bucket: Arc<Bucket>,
    honours_condition: AtomicBool,
}

impl S3Store {
    pub(crate) fn new(url: &Url, config: &Config) -> io::Result<Self> {
        let bucket = Arc::new(Bucket::new(url, config)?);
        // One name for one place, by which a pack knows its own archive inside a source.
        let url = Url { scheme: "s3".into(), ..url.clone() };
        Ok(Self { url, bucket, honours_condition: AtomicBool::new(false) })
    }

    /// The prefix of every key in `folder`.
    fn prefix(&self, folder: &str) -> String {
        let key = self.url.join(folder);
        if key.is_empty() { key } else { key + "/" }
    }

    /// Whether an object has the root's own key. Some servers would hide all that is put below it.
    ///
    /// An empty one may mark a folder. A failure is a no, since a policy may cover only the prefix.
    fn is_a_file(&self) -> bool {
        let key = &self.url.path;
        !key.is_empty() && block_on(self.bucket.head(key)).is_ok_and(|object| object.size > 0)
    }

    /// Fails unless the server refuses to create a scratch object beside `key` twice.
    async fn probe(&self, key: &str) -> io::Result<()> {
        let probe = blocking::draft_of(key)?;
        for _ in 0..PROBE_WRITES {
            match self.bucket.put_if_absent(&probe, b"probe").await? {
                Published::Created => {}
                Published::Exists => {
                    self.honours_condition.store(true, Ordering::Relaxed);
                    break;
                }
                Published::Unconfirmed(error) => return Err(error),
            }
        }
        // If this fails, the next commit to succeed tries again and reports it.
        let _ = self.bucket.delete(&probe).await;
        if self.honours_condition.load(Ordering::Relaxed) {
            return Ok(());
        }
        Err(io::Error::new(
            ErrorKind::Unsupported,
            "the server ignores `If-None-Match: *`, so writers could overwrite each other's \
             commits; upgrade it, or write the archive elsewhere and copy it there",
        ))
    }
}

impl ReadStore for S3Store {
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

impl Store for S3Store {
    fn create(&self, path: &str) -> io::Result<Box<dyn NewFile>> {
        Ok(Box::new(ProcessBound::new(Upload::new(self.bucket.clone(), self.url.join(path)))))
    }

    fn replace(&self, path: &str, _: &hpf_format::store::Audience) -> io::Result<Box<dyn NewFile>> {
        self.create(path)
    }

    fn publish(&self, path: &str, bytes: &[u8]) -> io::Result<Published> {
        let key = self.url.join(path);
        if !self.honours_condition.load(Ordering::Relaxed) {
            block_on(self.probe(&key))?;
        }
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
        block_on(erase::erase(&self.bucket, &self.prefix(folder)))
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
