//! Destroys what a bucket keeps of deleted files: old versions, and uploads that never finished.
//!
//! A delete marker is all that hides a key's old versions, so it goes only after every one of them
//! has. A failure at any point therefore brings no file back. Memory holds a page of the listing.

use std::collections::BTreeMap;
use std::io;

use futures_util::{StreamExt, TryStreamExt, stream};
use hpf_format::store::Bytes;
use http::Method;

use crate::blocking::{self, quote};
use crate::cloud::bucket::Bucket;
use crate::cloud::remains::{DELETES_IN_FLIGHT, Page, abort_uploads, is_refusal, may_remain};

/// Erases below `prefix`, which is empty or ends in `/`.
pub(super) async fn erase(bucket: &Bucket, prefix: &str) -> io::Result<()> {
    let aborted = abort_uploads(bucket, prefix).await;
    delete_versions(bucket, prefix).await.and(aborted)
}

async fn delete_versions(bucket: &Bucket, prefix: &str) -> io::Result<()> {
    let (mut keys, mut start) = (BTreeMap::<String, Hidden>::new(), Some(Vec::new()));
    while let Some(markers) = start {
        let page = match Page::fetch(bucket, "versions", prefix, &markers).await {
            Ok(page) => page,
            Err(error) => return unless_unversioned(bucket, prefix, &error).await,
        };
        start = page.next_markers(&markers)?;
        let versions = page.version.into_iter().filter(|version| !version.is_latest);
        // A key that ends in `/` marks a folder, and holds nothing.
        for version in versions.chain(page.delete_marker).filter(|it| !it.key.ends_with('/')) {
            let hidden = keys.entry(version.key).or_default();
            let ids = if version.is_latest { &mut hidden.marker } else { &mut hidden.older };
            ids.push(version.version_id);
        }
        // The key at which the page ends may have more versions on the next. MinIO adds to its name.
        let is_cut = |key: &str| page.is_truncated && page.next_key_marker.starts_with(key);
        let (cut, whole): (BTreeMap<_, _>, _) = keys.into_iter().partition(|(key, _)| is_cut(key));
        keys = cut;
        let deletions = stream::iter(whole).map(|(key, hidden)| hidden.delete(bucket, key));
        deletions.buffer_unordered(DELETES_IN_FLIGHT).try_collect::<()>().await?;
    }
    Ok(())
}

/// The ids of those versions of one key that no plain listing shows.
#[derive(Default)]
struct Hidden {
    older: Vec<String>,
    /// The newest version, if that is a delete marker.
    marker: Vec<String>,
}

impl Hidden {
    async fn delete(self, bucket: &Bucket, key: String) -> io::Result<()> {
        for id in self.older.iter().chain(&self.marker) {
            bucket.request(Method::DELETE, &key, &[("versionId", id)]).await.map_err(|error| {
                let advice = "deleting them needs the permission s3:DeleteObjectVersion, and that \
                              no object lock holds them";
                may_remain(&format!("old versions of {} and others", quote(&key)), &error, advice)
            })?;
        }
        Ok(())
    }
}

/// A listing of versions that failed with `cause` is no loss in a bucket that has none.
async fn unless_unversioned(bucket: &Bucket, prefix: &str, cause: &io::Error) -> io::Result<()> {
    let what = "old versions of deleted files";
    let advice = if is_refusal(cause) {
        "listing them needs the permission s3:ListBucketVersions"
    } else {
        "try again"
    };
    match has_versioning(bucket, prefix).await {
        Ok(false) => Ok(()),
        Ok(true) => Err(may_remain(what, cause, advice)),
        Err(error) => Err(may_remain(what, &error, advice)),
    }
}

/// Whether versioning is on or ever was, by what becomes of a scratch object that is deleted.
///
/// Asking for the bucket's setting would need a permission that a writer does not.
async fn has_versioning(bucket: &Bucket, prefix: &str) -> io::Result<bool> {
    let probe = blocking::draft_of(&format!("{prefix}probe"))?;
    bucket.put(&probe, &Bytes::new()).await?;
    // While versioning is suspended, MinIO tells of the marker only when the key is asked for.
    for method in [Method::DELETE, Method::HEAD] {
        let headers = bucket.request(method, &probe, &[]).await?.headers;
        if headers.get("x-amz-delete-marker").is_some_and(|value| value == "true") {
            return Ok(true);
        }
    }
    Ok(false)
}
