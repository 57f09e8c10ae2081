//! Reads what went wrong from a server's reply, and what may mend it.
//!
//! Only an error's code and message are kept. The rest of its body can repeat the request, with
//! the access key and the session token in it.

use std::error::Error;
use std::io::{self, ErrorKind};

use http::response::Parts;
use object_store::client::HttpError;
use serde::Deserialize;

use super::settings::is_name;
use crate::blocking::quote;

/// One try of a request that did not succeed.
#[derive(Clone, Debug, derive_more::Display)]
#[display("{message}")]
pub(super) struct Failure {
    pub(super) kind: ErrorKind,
    pub(super) message: String,
    pub(super) remedy: Remedy,
    /// Whether the request may have taken effect all the same, or may yet.
    pub(super) may_have_acted: bool,
    /// Where the server says that the bucket is, if asking elsewhere may be the fault.
    pub(super) region: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Remedy {
    None,
    /// Another try may do better.
    Retry,
    /// The server is busy, and may be for minutes.
    Wait,
    NewKeys,
}

impl Failure {
    /// One that had no effect, and that no retry will mend.
    pub(super) fn last(kind: ErrorKind, message: String) -> Self {
        Self { kind, message, remedy: Remedy::None, may_have_acted: false, region: None }
    }

    /// The failure of a service that hands out keys. Its 404 or 403 says nothing of any file.
    pub(super) fn of_keys(self, preface: &str) -> Self {
        let message = format!("{preface}: {}", self.message);
        Self { kind: ErrorKind::Other, message, region: None, ..self }
    }
}

impl Error for Failure {}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::last(error.kind(), error.to_string())
    }
}

impl From<Failure> for io::Error {
    fn from(failure: Failure) -> Self {
        Self::new(failure.kind, failure.message)
    }
}

/// Takes out the failure that the transport put in, or else describes the client's own.
impl From<object_store::Error> for Failure {
    fn from(error: object_store::Error) -> Self {
        let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
        let ours = causes
            .find_map(|cause| cause.downcast_ref::<HttpError>()?.source()?.downcast_ref::<Self>());
        ours.cloned().unwrap_or_else(|| Self::last(ErrorKind::Other, quote(&error.to_string())))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct ErrorBody {
    code: String,
    message: String,
    region: Option<String>,
}

/// `keys` names the settings that hold them.
pub(super) fn read(server: &str, keys: &str, head: &Parts, body: &[u8]) -> Failure {
    // A proxy's error page, or the reply to a HEAD, has only its status and headers to go by.
    let body: ErrorBody = quick_xml::de::from_reader(body).unwrap_or_default();
    let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok());
    let (status, code) = (head.status.as_u16(), header("x-ms-error-code").unwrap_or(&body.code));
    let has_expired = matches!(code, "ExpiredToken" | "TokenRefreshRequired");
    let is_about_keys = matches!(
        code,
        "InvalidAccessKeyId"
            | "SignatureDoesNotMatch"
            | "InvalidToken"
            | "InvalidTokenId"
            | "AuthenticationFailed"
            | "AuthorizationFailure"
    );
    let check_keys = format!("check {keys}");
    let (kind, advice) = match (status, code) {
        (404, "NoSuchBucket" | "ContainerNotFound") => {
            (ErrorKind::Other, "check its name, or create it")
        }
        (404, "NoSuchUpload") => {
            (ErrorKind::Other, "a purge or a lifecycle rule may have aborted it, so write it again")
        }
        (404, _) => (ErrorKind::NotFound, ""),
        (304 | 412, _) | (409, "BlobAlreadyExists") => (ErrorKind::AlreadyExists, ""),
        (416, _) => (ErrorKind::UnexpectedEof, ""),
        // Not `PermissionDenied`, which says that the next file may fare better.
        _ if status == 401 || is_about_keys || has_expired => (ErrorKind::Other, &*check_keys),
        (_, "RequestTimeTooSkewed") => (ErrorKind::Other, "set this machine's clock"),
        (403, _) | (409, "BlobArchived") => (ErrorKind::PermissionDenied, ""),
        (405, _) => (ErrorKind::Unsupported, ""),
        (501, _) => (ErrorKind::Unsupported, "writing needs conditional PUTs"),
        (507, _) => (ErrorKind::StorageFull, ""),
        _ => (ErrorKind::Other, ""),
    };

    let said = quote(&body.message);
    let said = [&head.status.to_string(), &quote(code), said.trim_end_matches('.')];
    let said: Vec<_> = said.into_iter().filter(|piece| !piece.is_empty()).collect();
    let separator = if advice.is_empty() { "" } else { "; " };
    let message = format!("{server} replied {}{separator}{advice}", said.join(": "));
    let is_fault =
        (head.status.is_server_error() && !matches!(status, 501 | 507)) || code == "InternalError";
    // S3's 409 is a conditional write that met another on its way. It says nothing of who won.
    let has_collided = status == 409 && kind == ErrorKind::Other;
    let remedy = if matches!(status, 429 | 503) || code == "SlowDown" {
        Remedy::Wait
    } else if is_fault || has_collided || status == 408 || code == "RequestTimeout" {
        Remedy::Retry
    } else if has_expired {
        Remedy::NewKeys
    } else {
        Remedy::None
    };
    // It becomes part of a host's name.
    let region = header("x-amz-bucket-region").or(body.region.as_deref()).filter(|region| {
        matches!(status, 301 | 307 | 400 | 403) && is_name(region) && !region.contains('.')
    });
    Failure { kind, message, remedy, may_have_acted: is_fault, region: region.map(Into::into) }
}
