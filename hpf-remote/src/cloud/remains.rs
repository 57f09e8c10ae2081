//! What the clouds' erasures share: S3's listings of versions and uploads, and the words for a failure.

use std::io::{self, ErrorKind};

use http::Method;
use serde::Deserialize;

use super::bucket::Bucket;
use crate::blocking::quote;

pub(super) const DELETES_IN_FLIGHT: usize = 32;

/// Uploads that cannot be listed are let be. No request can read their bytes.
pub(super) async fn abort_uploads(bucket: &Bucket, prefix: &str) -> io::Result<()> {
    let mut start = Some(Vec::new());
    while let Some(markers) = start {
        let Some(page) = list_uploads(bucket, prefix, &markers).await? else { return Ok(()) };
        start = page.next_markers(&markers)?;
        abort_below(bucket, prefix, page).await?;
    }
    // MinIO takes a prefix for a whole key, but without one it lists all its uploads on one page.
    // Those of its other buckets are among them, and an abort in this one does not find those.
    match list_uploads(bucket, "", &Vec::new()).await? {
        Some(page) => abort_below(bucket, prefix, page).await,
        None => Ok(()),
    }
}

async fn list_uploads(
    bucket: &Bucket,
    prefix: &str,
    markers: &Markers,
) -> io::Result<Option<Page>> {
    match Page::fetch(bucket, "uploads", prefix, markers).await {
        Ok(page) => Ok(Some(page)),
        Err(error) if is_refusal(&error) => Ok(None),
        Err(error) => Err(may_remain("unfinished uploads", &error, "try again")),
    }
}

async fn abort_below(bucket: &Bucket, prefix: &str, page: Page) -> io::Result<()> {
    for Upload { key, upload_id } in page.upload.iter().filter(|it| it.key.starts_with(prefix)) {
        bucket.request(Method::DELETE, key, &[("uploadId", upload_id)]).await.map_err(|error| {
            let advice = "aborting them needs a permission: s3:AbortMultipartUpload, or \
                          storage.multipartUploads.abort";
            may_remain(&format!("unfinished uploads of {} and others", quote(key)), &error, advice)
        })?;
    }
    Ok(())
}

/// Whether the server forbids a kind of listing, or lacks it.
pub(super) fn is_refusal(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::Unsupported)
}

pub(super) fn may_remain(what: &str, cause: &io::Error, advice: &str) -> io::Error {
    let message = format!("{what} may remain in the bucket: {cause}; {advice}");
    io::Error::new(cause.kind(), message)
}

/// The parameters that say where a page starts.
type Markers = Vec<(&'static str, String)>;

/// Told by its root element, since a server that lacks these may send a plain listing instead.
#[derive(Deserialize)]
enum Reply {
    ListVersionsResult(Page),
    ListMultipartUploadsResult(Page),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct Page {
    pub(super) is_truncated: bool,
    pub(super) next_key_marker: String,
    next_version_id_marker: String,
    next_upload_id_marker: String,
    pub(super) version: Vec<Version>,
    pub(super) delete_marker: Vec<Version>,
    upload: Vec<Upload>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
#[allow(clippy::struct_field_names)] // They are the server's.
pub(super) struct Version {
    pub(super) key: String,
    pub(super) version_id: String,
    pub(super) is_latest: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Upload {
    key: String,
    upload_id: String,
}

impl Page {
    /// `kind` is `versions` or `uploads`.
    pub(super) async fn fetch(
        bucket: &Bucket,
        kind: &str,
        prefix: &str,
        markers: &Markers,
    ) -> io::Result<Self> {
        let mut query = vec![(kind, ""), ("prefix", prefix)];
        query.extend(markers.iter().map(|(name, value)| (*name, value.as_str())));
        let reply = bucket.request(Method::GET, "", &query).await?;
        match quick_xml::de::from_reader(&*reply.body) {
            Ok(Reply::ListVersionsResult(page) | Reply::ListMultipartUploadsResult(page)) => {
                Ok(page)
            }
            Err(error) => {
                let why = quote(&error.to_string());
                let message = format!("the reply is not a listing of {kind} ({why})");
                Err(io::Error::new(ErrorKind::Unsupported, message))
            }
        }
    }

    /// Where the next page starts, if there is one. This one started at `own`.
    pub(super) fn next_markers(&self, own: &Markers) -> io::Result<Option<Markers>> {
        let mut next = vec![
            ("key-marker", self.next_key_marker.clone()),
            ("upload-id-marker", self.next_upload_id_marker.clone()),
            ("version-id-marker", self.next_version_id_marker.clone()),
        ];
        next.retain(|(_, value)| !value.is_empty());
        if self.is_truncated && (self.next_key_marker.is_empty() || next == *own) {
            let why = "deleted bytes may remain in the bucket: a listing does not say where its \
                       next page starts";
            return Err(io::Error::new(ErrorKind::InvalidData, why));
        }
        Ok(self.is_truncated.then_some(next))
    }
}
