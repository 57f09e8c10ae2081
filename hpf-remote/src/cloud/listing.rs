//! Lists keys a page at a time, as files and folders.
//!
//! A key that ends in `/` is a marker that some tools make for a folder, and is never a file. Any
//! other key is listed exactly as it is, even one that cannot be read.

use std::io::{self, ErrorKind};
use std::time::SystemTime;

use chrono::{DateTime, Utc};
use hpf_format::store::FileInfo;
use object_store::list::PaginatedListOptions;
use serde::Deserialize;

use super::bucket::{Bucket, check_len};
use crate::blocking::{block_on, quote};

/// What is directly in the folder `prefix`.
pub(super) fn children(
    bucket: &Bucket,
    prefix: String,
) -> impl Iterator<Item = io::Result<Vec<FileInfo>>> {
    let one_level = PaginatedListOptions { delimiter: Some("/".into()), ..Default::default() };
    pages(bucket, prefix, one_level)
}

/// The files at any depth below the folder `prefix`.
pub(super) fn descendants(
    bucket: &Bucket,
    prefix: String,
) -> impl Iterator<Item = io::Result<Vec<FileInfo>>> {
    pages(bucket, prefix, PaginatedListOptions::default())
}

/// Describes `key`, as a folder if it is both that and a file.
///
/// Only a prefix that ends in `/` is listed: a directory bucket takes no other, and a policy may
/// allow no other.
pub(super) async fn describe(bucket: &Bucket, key: &str) -> io::Result<FileInfo> {
    let name = key.rsplit('/').next().unwrap_or_default();
    if key.is_empty() || has_keys(bucket, &format!("{key}/")).await? {
        return Ok(folder(format!("{name}/")));
    }
    let object = bucket.head(key).await?;
    Ok(file(name.into(), object.size, object.last_modified, &object.e_tag.unwrap_or_default()))
}

async fn has_keys(bucket: &Bucket, prefix: &str) -> io::Result<bool> {
    if check_len(prefix).is_err() {
        return Ok(false);
    }
    let mut options = PaginatedListOptions { max_keys: Some(1), ..Default::default() };
    // A page can be empty and yet not be the last.
    loop {
        let page = Page::fetch(bucket, prefix, &options).await?;
        if !page.objects.is_empty() || page.next.is_none() {
            return Ok(!page.objects.is_empty());
        }
        options.page_token = page.next;
    }
}

fn file(name: String, size: u64, modified: DateTime<Utc>, entity_tag: &str) -> FileInfo {
    let mut file = FileInfo::new(name, size, SystemTime::UNIX_EPOCH.max(modified.into()));
    // Some servers quote a tag in a header but not in a listing, and a proxy may mark it as weak.
    file.version = entity_tag.trim_start_matches("W/").trim_matches('"').into();
    file
}

fn folder(name: String) -> FileInfo {
    FileInfo::new(name, 0, SystemTime::UNIX_EPOCH)
}

fn pages(
    bucket: &Bucket,
    prefix: String,
    first: PaginatedListOptions,
) -> impl Iterator<Item = io::Result<Vec<FileInfo>>> {
    let mut next = Some(first);
    std::iter::from_fn(move || {
        let options = next.take()?;
        Some(block_on(Page::fetch(bucket, &prefix, &options)).map(|mut page| {
            let page_token = page.next.take();
            next = page_token.is_some().then_some(PaginatedListOptions { page_token, ..options });
            page.into_files(&prefix)
        }))
    })
}

/// One page of a listing, with whole keys.
pub(super) struct Page {
    pub(super) objects: Vec<Object>,
    pub(super) folders: Vec<String>,
    /// Where the next page starts, if there is one.
    pub(super) next: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct S3Page {
    is_truncated: bool,
    next_continuation_token: Option<String>,
    #[serde(default)]
    contents: Vec<Object>,
    #[serde(default)]
    common_prefixes: Vec<CommonPrefix>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Object {
    pub(super) key: String,
    pub(super) size: u64,
    pub(super) last_modified: DateTime<Utc>,
    #[serde(default)]
    pub(super) e_tag: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct CommonPrefix {
    prefix: String,
}

impl Page {
    async fn fetch(
        bucket: &Bucket,
        prefix: &str,
        options: &PaginatedListOptions,
    ) -> io::Result<Self> {
        check_len(prefix)?;
        let reply = bucket.list(prefix, options).await.map_err(|error| match error {
            // A prefix cannot be missing, so this must not pass for an empty folder.
            error if error.kind() == ErrorKind::NotFound => io::Error::other(error),
            error => error,
        })?;
        let malformed = |why: &str| {
            let message =
                format!("the reply is not a listing ({}); check the endpoint", quote(why));
            io::Error::new(ErrorKind::InvalidData, message)
        };
        let page = bucket.service.parse_page(&reply.body).map_err(|why| malformed(&why))?;
        if page.next.is_some() && page.next == options.page_token {
            return Err(malformed("its next page is itself"));
        }
        Ok(page)
    }

    /// Google has this format too.
    pub(super) fn from_s3(body: &[u8]) -> Result<Self, String> {
        let page: S3Page = quick_xml::de::from_reader(body).map_err(|error| error.to_string())?;
        let next = page.next_continuation_token.filter(|_| page.is_truncated);
        if page.is_truncated && next.is_none() {
            return Err("it does not say where the next page starts".into());
        }
        let folders = page.common_prefixes.into_iter().map(|it| it.prefix).collect();
        Ok(Self { objects: page.contents, folders, next })
    }

    /// In order of name, and with `prefix` taken off each.
    fn into_files(self, prefix: &str) -> Vec<FileInfo> {
        let name = |key: &str| key.strip_prefix(prefix).map(String::from);
        let objects = self.objects.into_iter().filter(|object| !object.key.ends_with('/'));
        let files = objects.filter_map(|Object { key, size, last_modified, e_tag }| {
            Some(file(name(&key)?, size, last_modified, &e_tag))
        });
        let folders = self.folders.iter().filter_map(|it| name(it).map(folder));
        let mut all: Vec<_> = files.chain(folders).filter(|file| !file.name.is_empty()).collect();
        all.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        all
    }
}
