//! Stands between `object_store` and HTTP, and sees each try of each request.
//!
//! `object_store` signs and retries. What is worth a retry is decided here, as is how long to wait:
//! a server is given up on when it falls silent, not when a transfer is long. Every failure leaves
//! as an [`io::Error`] inside an [`HttpError`], which [`refusal::explain`] takes out again.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::TryStreamExt;
use hpf_format::store::Bytes;
use http::{Response, StatusCode, header};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};
use tokio::time::timeout;

use super::raw::{RawReply, RawRequest};
use super::refusal::{self, Failure};
use crate::blocking::{self, quote};

/// A request's progress cannot be seen, so it gets a further timeout for each 2 MiB that it sends.
const SENT_PER_TIMEOUT: f64 = (2 << 20) as f64;

/// On a request: raised if a try failed in a way that does not rule out its taking effect.
#[derive(Clone, Default)]
pub(super) struct MayHaveLanded(Arc<AtomicBool>);

impl MayHaveLanded {
    pub(super) fn is_raised(&self) -> bool {
        self.0.load(Relaxed)
    }
}

#[derive(Debug)]
pub(super) struct Connector {
    pub(super) timeout: Duration,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        // This fails only if the program has chosen a provider, which then serves as well.
        #[allow(deprecated)] // It lacks post-quantum key exchange, but needs no long C build.
        let _ = rustls::crypto::ring::default_provider().install_default();
        let http = ReqwestConnector::default().connect(options)?;
        Ok(HttpClient::new(Transport { http, timeout: self.timeout, is_silent: false.into() }))
    }
}

/// The most memory that a reply gets on its header's word alone.
const MAX_RESERVE: usize = 16 << 20;

#[derive(Debug)]
struct Transport {
    http: HttpClient,
    timeout: Duration,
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
                Ok(Response::from_parts(head, String::from("<ListBucketResult/>").into()))
            }
            Ok(reply) => Ok(reply.map(Into::into)),
            Err(Failure { error, is_passing, may_have_acted }) => {
                if let Some(may_have_landed) = may_have_landed {
                    may_have_landed.0.fetch_or(may_have_acted, Relaxed);
                }
                // `object_store` retries the first kind for any request, and never the second.
                // All of ours can be repeated: a PUT that collides with itself reads as `Exists`.
                let kind = if is_passing { HttpErrorKind::Request } else { HttpErrorKind::Unknown };
                Err(HttpError::new(kind, error))
            }
        }
    }
}

impl Transport {
    /// Sends a request once and reads all of the reply, so that one cut short is retried too.
    async fn exchange(&self, request: HttpRequest) -> Result<Response<Bytes>, Failure> {
        let _turn = blocking::turn().await.map_err(Failure::last)?;
        let raw = request.extensions().get::<RawRequest>().map(|raw| raw.in_place_of(&request));
        let (is_raw, request) = (raw.is_some(), raw.unwrap_or(Ok(request)).map_err(Failure::last)?);
        let server = request.uri().authority().map(ToString::to_string).unwrap_or_default();
        let wants_range = request.headers().contains_key(header::RANGE);
        let was_silent = self.is_silent.load(Relaxed);
        // One connection can go dead by itself, so only a second silence running is final.
        let silence = |waited| Failure {
            error: blocking::timed_out(&server, waited),
            is_passing: !(self.is_silent.swap(true, Relaxed) && was_silent),
            may_have_acted: true,
        };

        let sent = request.body().content_length() as f64;
        let allowed = self.timeout.mul_f64(1.0 + sent / SENT_PER_TIMEOUT);
        let reply = timeout(allowed, self.http.execute(request)).await;
        let reply =
            reply.map_err(|_| silence(allowed))?.map_err(|error| broken(&server, &error))?;
        let (head, body) = reply.into_parts();
        if wants_range && head.status == StatusCode::OK {
            // Some servers answer so for an empty object. Any other is too large to take whole.
            let len = head.headers.get(header::CONTENT_LENGTH);
            return Err(Failure::last(if len.is_some_and(|len| len == "0") {
                ErrorKind::UnexpectedEof.into()
            } else {
                io::Error::new(ErrorKind::Unsupported, format!("{server} does not serve ranges"))
            }));
        }

        let len = head.headers.get(header::CONTENT_LENGTH).and_then(|len| len.to_str().ok());
        let len = len.and_then(|len| len.parse().ok()).filter(|_| wants_range).unwrap_or(0);
        let (mut pieces, mut body) =
            (body.bytes_stream(), Vec::with_capacity(MAX_RESERVE.min(len)));
        while let Some(piece) = timeout(self.timeout, pieces.try_next())
            .await
            .map_err(|_| silence(self.timeout))?
            .map_err(|error| broken(&server, &error))?
        {
            body.extend_from_slice(&piece);
        }
        self.is_silent.store(false, Relaxed);
        if head.status.is_success() || (is_raw && head.status == StatusCode::NOT_FOUND) {
            Ok(Response::from_parts(head, body.into()))
        } else {
            Err(refusal::read(&server, &head, &body))
        }
    }
}

/// A connection could not be made, or was lost.
fn broken(server: &str, error: &HttpError) -> Failure {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    let cause = quote(&causes.last().map(ToString::to_string).unwrap_or_default());
    let is_unsent = |cause: &reqwest::Error| cause.is_connect() || cause.is_builder();
    let was_sent = !error.source().and_then(|cause| cause.downcast_ref()).is_some_and(is_unsent);
    let (kind, what) = if was_sent {
        (ErrorKind::ConnectionAborted, "lost the connection to")
    } else {
        (ErrorKind::ConnectionRefused, "cannot connect to")
    };
    let error = io::Error::new(kind, format!("{what} {server}: {cause}"));
    Failure { error, is_passing: true, may_have_acted: was_sent }
}
