//! What differs between the clouds.

use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use object_store::ObjectStore;
use object_store::list::PaginatedListStore;
use object_store::multipart::MultipartStore;

use super::bucket::Bucket;
use super::listing::Page;
use super::raw::Signer;
use super::refusal::Failure;

/// One bucket's settings, checked, and the ways of its cloud. The defaults are those of S3.
#[async_trait]
pub(super) trait Service: Send + Sync {
    /// Makes a client, which gets its keys anew. `region` is where a server has said the bucket is.
    fn connect(&self, region: Option<&str>) -> io::Result<Arc<dyn Client>>;

    /// Destroys what the bucket keeps of the deleted files below `prefix`, or says what remains.
    async fn erase(&self, bucket: &Bucket, prefix: &str) -> io::Result<()>;

    async fn delete(&self, bucket: &Bucket, key: &str) -> io::Result<()> {
        bucket.delete_object(key).await
    }

    fn parse_page(&self, body: &[u8]) -> Result<Page, String> {
        Page::from_s3(body)
    }

    /// The header that makes a PUT fail if its key is taken.
    fn condition(&self) -> &'static str {
        "If-None-Match: *"
    }

    /// Whether the parts of an upload must all have one size, however many there are.
    fn needs_equal_parts(&self) -> bool {
        false
    }
}

#[async_trait]
pub(super) trait Client: Send + Sync {
    fn objects(&self) -> &dyn Objects;

    /// Gets keys if those at hand are too old, and returns what signs a request with them.
    async fn signer(&self) -> Result<Signer, Failure>;

    /// The region that requests are signed for, in a cloud where that matters.
    fn region(&self) -> Option<&str> {
        None
    }
}

pub(super) trait Objects: ObjectStore + MultipartStore + PaginatedListStore {}

impl<T: ObjectStore + MultipartStore + PaginatedListStore> Objects for T {}
