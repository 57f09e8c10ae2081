//! Destroys the old versions of deleted files, and tells of those that soft delete keeps.
//!
//! Only the JSON interface lists the latter. A new bucket has soft delete on, and no request ends
//! it early.

use std::io::{self, ErrorKind};

use futures_util::{StreamExt, TryStreamExt, stream};
use http::Method;
use serde::Deserialize;

use crate::blocking::quote;
use crate::cloud::bucket::Bucket;
use crate::cloud::raw::{Target, escape};
use crate::cloud::remains::{DELETES_IN_FLIGHT, abort_uploads, may_remain};

/// Erases below `prefix` in the bucket called `name`.
pub(super) async fn erase(bucket: &Bucket, name: &str, prefix: &str) -> io::Result<()> {
    let objects = Objects { bucket, path: format!("storage/v1/b/{name}/o"), prefix };
    let aborted = abort_uploads(bucket, prefix).await;
    objects.delete_versions().await.map_err(|error| {
        let advice = "they need the permissions storage.objects.list and storage.objects.delete";
        may_remain("old versions of deleted files", &error, advice)
    })?;
    let kept = objects.first_soft_deleted().await;
    match kept.map_err(|error| may_remain("deleted files", &error, "try again"))? {
        None => aborted,
        Some(kept) => Err(io::Error::other(format!(
            "deleted files remain in the bucket, since its soft delete policy keeps them: {} \
             until {}, and any others as long after their deletion",
            quote(&kept.name),
            quote(&kept.hard_delete_time.unwrap_or_default()),
        ))),
    }
}

struct Objects<'a> {
    bucket: &'a Bucket,
    path: String,
    prefix: &'a str,
}

#[derive(Deserialize)]
#[serde(tag = "kind")]
enum Reply {
    #[serde(rename = "storage#objects")]
    Page(Page),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    #[serde(default)]
    items: Vec<Version>,
    next_page_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version {
    name: String,
    generation: String,
    /// When it stopped being the current one.
    time_deleted: Option<String>,
    hard_delete_time: Option<String>,
}

impl Objects<'_> {
    async fn delete_versions(&self) -> io::Result<()> {
        let mut token = None;
        loop {
            let page = self.page("versions", token.as_deref()).await?;
            let old = page.items.iter().filter(|version| version.time_deleted.is_some());
            let targets: Vec<_> = old
                .map(|Version { name, generation, .. }| {
                    let path = format!("{}/{}", self.path, escape(name));
                    Target::on_server(Method::DELETE, &path, &[("generation", generation)])
                })
                .collect();
            let delete = |target| async move { self.bucket.request_to(&target).await.map(drop) };
            let deletions = stream::iter(targets).map(delete).buffer_unordered(DELETES_IN_FLIGHT);
            deletions.try_collect::<()>().await?;
            token = page.next_page_token;
            if token.is_none() {
                return Ok(());
            }
        }
    }

    async fn first_soft_deleted(&self) -> io::Result<Option<Version>> {
        let mut token = None;
        loop {
            let page = match self.page("softDeleted", token.as_deref()).await {
                // That is the answer of a bucket without the policy.
                Err(error) if error.to_string().contains("400 Bad Request") => return Ok(None),
                page => page?,
            };
            if !page.items.is_empty() || page.next_page_token.is_none() {
                return Ok(page.items.into_iter().next());
            }
            token = page.next_page_token;
        }
    }

    async fn page(&self, kind: &str, token: Option<&str>) -> io::Result<Page> {
        let mut query = vec![(kind, "true"), ("prefix", self.prefix)];
        query.extend(token.map(|token| ("pageToken", token)));
        let reply =
            self.bucket.request_to(&Target::on_server(Method::GET, &self.path, &query)).await?;
        match serde_json::from_slice(&reply.body) {
            Ok(Reply::Page(page))
                if token.is_none() || page.next_page_token.as_deref() != token =>
            {
                Ok(page)
            }
            _ => Err(io::Error::new(ErrorKind::Unsupported, "the reply is not a listing of them")),
        }
    }
}
