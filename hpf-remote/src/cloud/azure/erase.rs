//! Destroys the old versions of deleted files, and tells of those that soft delete keeps.
//!
//! The blocks of an unfinished upload need nothing: no request reads them, and they go in a week.

use std::io::{self, ErrorKind};

use futures_util::{StreamExt, TryStreamExt, stream};
use http::Method;

use super::listing::Blobs;
use crate::blocking::quote;
use crate::cloud::bucket::Bucket;
use crate::cloud::remains::{DELETES_IN_FLIGHT, may_remain};

pub(super) async fn erase(bucket: &Bucket, prefix: &str) -> io::Result<()> {
    let failed = |error| {
        let advice = "deleting them needs the role Storage Blob Data Owner, and that no policy \
                      holds them";
        may_remain("old versions of deleted files", &error, advice)
    };
    delete_versions(bucket, prefix).await.map_err(failed)?;
    // Listed again, since soft delete keeps the versions that have just been deleted too.
    let mut marker = None;
    loop {
        let page = page(bucket, prefix, marker.as_deref()).await.map_err(failed)?;
        if let Some(kept) = page.entries.blobs.iter().find(|blob| blob.deleted) {
            return Err(io::Error::other(format!(
                "deleted files such as {} remain in the container, for as long as the account's \
                 soft delete keeps them",
                quote(&kept.name.key())
            )));
        }
        marker = page.next_marker;
        if marker.is_none() {
            return Ok(());
        }
    }
}

async fn delete_versions(bucket: &Bucket, prefix: &str) -> io::Result<()> {
    let mut marker = None;
    loop {
        let page = page(bucket, prefix, marker.as_deref()).await?;
        let old = page.entries.blobs.iter().filter(|it| !it.is_current_version && !it.deleted);
        let old: Vec<_> =
            old.filter_map(|it| Some((it.name.key(), it.version_id.clone()?))).collect();
        let delete = |(key, id): (String, String)| async move {
            bucket.request(Method::DELETE, &key, &[("versionid", &id)]).await.map(drop)
        };
        stream::iter(old)
            .map(delete)
            .buffer_unordered(DELETES_IN_FLIGHT)
            .try_collect::<()>()
            .await?;
        marker = page.next_marker;
        if marker.is_none() {
            return Ok(());
        }
    }
}

async fn page(bucket: &Bucket, prefix: &str, marker: Option<&str>) -> io::Result<Blobs> {
    let mut query =
        vec![("restype", "container"), ("comp", "list"), ("include", "deleted,versions")];
    query.extend(Some(("prefix", prefix)).filter(|_| !prefix.is_empty()));
    query.extend(marker.map(|marker| ("marker", marker)));
    let page = Blobs::parse(&bucket.request(Method::GET, "", &query).await?.body).ok();
    page.filter(|page| marker.is_none() || page.next_marker.as_deref() != marker)
        .ok_or_else(|| io::Error::new(ErrorKind::Unsupported, "the reply is not a listing of them"))
}
