//! Stands between `object_store` and HTTP, and sees each try of each request.
//!
//! `object_store` signs and retries. What is worth a retry is decided here, as is how long to wait:
//! a server is given up on when it falls silent, not when a transfer is long. Every failure leaves
//! as a [`Failure`] inside an [`HttpError`].

use std::error::Error;
use std::io::ErrorKind;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::TryStreamExt;
use hpf_format::store::Bytes;
use http::{HeaderValue, Method, Response, StatusCode, header};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use tokio::time::timeout;

use super::connections::Connections;
use super::raw::{EMPTY_LISTING, RawReply, RawRequest};
use super::refusal::{self, Failure, Remedy};
use crate::blocking::{self, quote};

/// A request's progress cannot be seen, so it gets a further timeout for each 2 MiB that it sends.
const SENT_PER_TIMEOUT: f64 = (2 << 20) as f64;

/// The most memory that a reply gets on its header's word alone.
const MAX_RESERVE: usize = 16 << 20;

/// On a request: raised if a try failed in a way that does not rule out its taking effect.
#[derive(Clone, Default)]
pub(super) struct MayHaveLanded(Arc<AtomicBool>);

impl MayHaveLanded {
    pub(super) fn is_raised(&self) -> bool {
        self.0.load(Relaxed)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Connector {
    pub(super) timeout: Duration,
    /// The settings to check when keys are refused.
    pub(super) keys: &'static str,
    /// Whether the server would unpack an object that is stored with gzip, and ignore its range.
    pub(super) server_decodes: bool,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let connections = Connections::new(options.clone());
        Ok(HttpClient::new(Transport { connections, rules: *self, is_silent: false.into() }))
    }
}

#[derive(Debug)]
struct Transport {
    connections: Connections,
    rules: Connector,
    /// Whether a request has timed out since the last reply.
    is_silent: AtomicBool,
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let may_have_landed = request.extensions().get::<MayHaveLanded>().cloned();
        let wants_raw_reply = request.extensions().get::<RawReply>().is_some();
        match self.exchange(request).await {
            Ok(reply) if wants_raw_reply => {
                let (mut head, body) = reply.into_parts();
                head.status = StatusCode::OK;
                head.extensions.insert(RawReply { headers: mem::take(&mut head.headers), body });
                Ok(Response::from_parts(head, String::from(EMPTY_LISTING).into()))
            }
            Ok(reply) => Ok(reply.map(Into::into)),
            Err(failure) => {
                if let Some(may_have_landed) = may_have_landed {
                    may_have_landed.0.fetch_or(failure.may_have_acted, Relaxed);
                }
                // `object_store` retries the first kind for any request, and never the second.
                // All of ours can be repeated: a PUT that collides with itself reads as `Exists`.
                let kind = match failure.remedy {
                    Remedy::Retry => HttpErrorKind::Request,
                    _ => HttpErrorKind::Unknown,
                };
                Err(HttpError::new(kind, failure))
            }
        }
    }
}

impl Transport {
    /// Sends a request once and reads all of the reply, so that one cut short is retried too.
    async fn exchange(&self, request: HttpRequest) -> Result<Response<Bytes>, Failure> {
        let _turn = blocking::turn().await?;
        let raw = request.extensions().get::<RawRequest>().map(|raw| raw.in_place_of(&request));
        let (is_raw, mut request) = (raw.is_some(), raw.unwrap_or(Ok(request))?);
        let server = request.uri().authority().map(ToString::to_string).unwrap_or_default();
        let wants_range = request.headers().contains_key(header::RANGE);
        let method = request.method().clone();
        if self.rules.server_decodes && (wants_range || method == Method::HEAD) {
            request.headers_mut().insert(header::ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        }
        let was_silent = self.is_silent.load(Relaxed);
        // One connection can go dead by itself, so only a second silence running is final.
        let silence = |waited| {
            let is_final = self.is_silent.swap(true, Relaxed) && was_silent;
            let remedy = if is_final { Remedy::None } else { Remedy::Retry };
            Failure { remedy, may_have_acted: true, ..blocking::timed_out(&server, waited).into() }
        };

        let (sent, patience) = (request.body().content_length() as f64, self.rules.timeout);
        let allowed = patience.mul_f64(1.0 + sent / SENT_PER_TIMEOUT);
        let reply = timeout(allowed, self.connections.client_for(&request)?.execute(request)).await;
        let reply = reply.map_err(|_| silence(allowed))?.map_err(|error| {
            let failure = broken(&server, &error);
            let is_about_one_object = wants_range || method == Method::HEAD;
            if is_about_one_object { blame_headers(failure) } else { failure }
        })?;
        let (mut head, body) = reply.into_parts();
        // An object's metadata can be any text, and `object_store` fails on all but ASCII.
        let odd = head.headers.iter().filter(|(_, value)| value.to_str().is_err());
        for name in odd.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            head.headers.remove(name);
        }
        if wants_range && head.status.is_success() {
            // Some servers answer so for an empty object. Any other is too large to take whole.
            if head.headers.get(header::CONTENT_LENGTH).is_some_and(|len| len == "0") {
                return Err(Failure::last(ErrorKind::UnexpectedEof, "it is empty".into()));
            } else if head.status == StatusCode::OK {
                let why = format!("{server} does not serve ranges");
                return Err(Failure::last(ErrorKind::Unsupported, why));
            }
        }

        let len = head.headers.get(header::CONTENT_LENGTH).and_then(|len| len.to_str().ok());
        let len = len.and_then(|len| len.parse().ok()).filter(|_| wants_range).unwrap_or(0);
        let (mut pieces, mut body) =
            (body.bytes_stream(), Vec::with_capacity(MAX_RESERVE.min(len)));
        while let Some(piece) = timeout(patience, pieces.try_next())
            .await
            .map_err(|_| silence(patience))?
            .map_err(|error| broken(&server, &error))?
        {
            body.extend_from_slice(&piece);
        }
        self.is_silent.store(false, Relaxed);
        // Completing an upload is slow, so S3 sends the status first and may fail afterwards.
        let has_failed_late = method == Method::POST && body.windows(7).any(|it| it == b"<Error>");
        if (head.status.is_success() && !has_failed_late)
            || (is_raw && head.status == StatusCode::NOT_FOUND)
        {
            Ok(Response::from_parts(head, body.into()))
        } else {
            Err(refusal::read(&server, self.rules.keys, &head, &body))
        }
    }
}

/// A connection could not be made, or was lost.
pub(super) fn broken(server: &str, error: &HttpError) -> Failure {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    let cause = quote(&causes.last().map(ToString::to_string).unwrap_or_default());
    let is_unsent = |cause: &reqwest::Error| cause.is_connect() || cause.is_builder();
    let was_sent = !error.source().and_then(|cause| cause.downcast_ref()).is_some_and(is_unsent);
    let (kind, what) = if was_sent {
        (ErrorKind::ConnectionAborted, "lost the connection to")
    } else {
        (ErrorKind::ConnectionRefused, "cannot connect to")
    };
    let message = format!("{what} {server}: {cause}");
    Failure { kind, message, remedy: Remedy::Retry, may_have_acted: was_sent, region: None }
}

/// Metadata that HTTP does not allow is the fault of its one object, which a pack then skips.
fn blame_headers(failure: Failure) -> Failure {
    if !failure.message.ends_with("invalid HTTP header parsed") {
        return failure;
    }
    let why = "the server sends it with a header that is not valid HTTP; change its metadata";
    Failure::last(ErrorKind::InvalidInput, why.into())
}
