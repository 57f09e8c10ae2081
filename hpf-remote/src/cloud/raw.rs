//! Requests that `object_store` has no call for.
//!
//! Each travels as a request for a listing, which the transport swaps for it. So it has the
//! bucket's address, the retries and the timeouts of any other request.

use std::io;
use std::sync::Arc;

use hpf_format::store::Bytes;
use http::{HeaderMap, Method};
use itertools::Itertools;
use object_store::client::{HttpRequest, HttpRequestBody};
use object_store::path::Path;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// What a signature expects to find escaped.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// On a request for a listing: asks for the reply as it came, which is returned in one of these.
///
/// `object_store` is shown an empty listing, since it fails a whole page for one odd key, and
/// makes the marker `a/` look like the file `a`.
#[derive(Clone, Default)]
pub(super) struct RawReply {
    pub(super) headers: HeaderMap,
    pub(super) body: Bytes,
}

/// What `object_store` takes for an empty listing, in the format of any cloud.
pub(super) const EMPTY_LISTING: &str = "<Listing><Blobs/></Listing>";

/// Adds to a request what proves who sends it.
pub(super) type Signer = Arc<dyn Fn(&mut HttpRequest) -> object_store::Result<()> + Send + Sync>;

/// The signer for a public bucket.
pub(super) fn anonymous() -> Signer {
    Arc::new(|_| Ok(()))
}

pub(super) fn escape(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// All of a request but the server's address.
#[derive(Clone)]
pub(super) struct Target {
    method: Method,
    /// What follows the bucket's address, or else the server's.
    rest: String,
    is_in_bucket: bool,
}

impl Target {
    /// An empty `key` is the bucket itself.
    pub(super) fn in_bucket(method: Method, key: &Path, query: &[(&str, &str)]) -> Self {
        let path = key.parts().map(|part| escape(part.as_ref())).join("/");
        Self { is_in_bucket: true, ..Self::on_server(method, &path, query) }
    }

    /// `path` is escaped already.
    pub(super) fn on_server(method: Method, path: &str, query: &[(&str, &str)]) -> Self {
        let query = query.iter().map(|(name, value)| format!("{name}={}", escape(value))).join("&");
        let mark = if query.is_empty() { "" } else { "?" };
        Self { method, rest: format!("/{path}{mark}{query}"), is_in_bucket: false }
    }
}

/// On a request for a listing: what to send in its place. A 404 is then a reply like any other.
#[derive(Clone)]
pub(super) struct RawRequest {
    pub(super) target: Target,
    pub(super) signer: Signer,
}

impl RawRequest {
    pub(super) fn in_place_of(&self, listing: &HttpRequest) -> io::Result<HttpRequest> {
        let (Target { method, rest, is_in_bucket }, address) =
            (&self.target, listing.uri().to_string());
        let bucket = address.split('?').next().unwrap_or_default().trim_end_matches('/');
        let server = bucket.rsplit_once('/').unwrap_or_default().0;
        let base = if *is_in_bucket { bucket } else { server };
        let request = http::Request::builder().method(method).uri(format!("{base}{rest}"));
        let mut request = request.body(HttpRequestBody::empty()).map_err(io::Error::other)?;
        (self.signer)(&mut request).map_err(io::Error::other)?;
        Ok(request)
    }
}
