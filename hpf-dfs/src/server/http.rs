//! Serves HTTP so that no client can hold a connection or memory for long.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{BodyDataStream, Bytes, HttpBody};
use axum::extract::{FromRequest, Request};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_io_timeout::TimeoutWriter;
use tokio_stream::StreamExt;

use super::{Log, ServerOptions, guard};
use crate::error::Retry;
use crate::limits::time_to_move;
use crate::{Error, ErrorKind, Result};

/// Any more wait to be accepted.
const MAX_CONNECTIONS: usize = 4096;

/// Bytes in a request's line and headers.
const MAX_HEAD_LEN: usize = 64 << 10;

/// Bytes of bodies that a server holds at once.
const BODY_BUDGET: usize = 512 << 20;

/// The other end of a request's connection.
#[derive(Clone)]
pub(crate) struct Peer {
    pub(crate) address: SocketAddr,
    pub(crate) budget: Budget,
}

/// The memory that all requests share, and how long any of them may wait for anything.
#[derive(Clone)]
pub(crate) struct Budget {
    bytes: Arc<Semaphore>,
    timeout: Duration,
}

impl Budget {
    pub(crate) async fn take(&self, len: u64) -> Result<OwnedSemaphorePermit> {
        let permit = timeout(self.timeout, self.bytes.clone().acquire_many_owned(len as u32)).await;
        permit.ok().and_then(Result::ok).ok_or_else(|| {
            Error::new(ErrorKind::Unavailable, "the server is too busy").with_retry(Retry::Soon)
        })
    }
}

pub(super) fn serve(
    listener: std::net::TcpListener,
    routes: Router,
    options: &ServerOptions,
    log: Log,
) -> io::Result<Infallible> {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let (options, connections) =
        (Arc::new(options.clone()), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
    let budget =
        Budget { bytes: Semaphore::new(BODY_BUDGET).into(), timeout: options.request_timeout };
    runtime.block_on(async move {
        let listener = TcpListener::from_std(listener)?;
        loop {
            let permit = connections.clone().acquire_owned().await;
            match listener.accept().await {
                Ok((stream, address)) => {
                    let peer = Peer { address, budget: budget.clone() };
                    let served = converse(stream, peer, routes.clone(), options.clone());
                    tokio::spawn(async move { (served.await, permit) });
                }
                Err(error) => {
                    log.warn(format_args!("cannot accept a connection: {error}"));
                    tokio::time::sleep(Duration::from_millis(250)).await;
                }
            }
        }
    })
}

/// Answers one connection's requests. How it ends is the client's concern.
async fn converse(
    stream: TcpStream,
    peer: Peer,
    routes: Router,
    options: Arc<ServerOptions>,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let (token, server) = (options.token.as_ref(), stream.local_addr()?);
    let stranger = token.map_or_else(|| guard::stranger(peer.address, server), |_| None);
    let mut stream = TimeoutWriter::new(stream);
    stream.set_timeout(Some(options.request_timeout));
    let routes = TowerToHyperService::new(routes);
    let answer = |mut request: hyper::Request<hyper::body::Incoming>| {
        request.extensions_mut().insert(peer.clone());
        let refusal =
            guard::refusal(token, stranger.as_deref(), request.method(), request.headers());
        let routed = refusal.map_or_else(|| Ok(routes.call(request)), Err);
        async move {
            let mut response = match routed {
                Ok(routed) => routed.await?,
                Err(refusal) => refusal,
            };
            guard::harden(response.headers_mut());
            Ok::<_, Infallible>(response)
        }
    };
    http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(options.request_timeout)
        .max_header_size(MAX_HEAD_LEN)
        .serve_connection(TokioIo::new(Box::pin(stream)), service_fn(answer))
        .await
        .map_err(io::Error::other)
}

/// A request's body, whose length is known before any of it is read.
pub(crate) struct Upload {
    pub(crate) len: u64,
    pub(crate) peer: Peer,
    stream: BodyDataStream,
    started: Instant,
}

impl<S: Sync> FromRequest<S> for Upload {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let known = request.extensions().get().cloned().zip(request.body().size_hint().exact());
        let (peer, len) =
            known.ok_or_else(|| Error::invalid("the request has no Content-Length"))?;
        let stream = request.into_body().into_data_stream();
        Ok(Self { len, peer, stream, started: Instant::now() })
    }
}

impl Upload {
    pub(crate) fn refuse_over(&self, limit: u64) -> Result<()> {
        if self.len <= limit {
            return Ok(());
        }
        Err(Error::invalid(format_args!(
            "a request of {} bytes is over the limit of {limit}",
            self.len
        )))
    }

    /// The next bytes, unless the client has stalled or is too slow overall.
    pub(crate) async fn next(&mut self) -> Result<Option<Bytes>> {
        let step = self.peer.budget.timeout;
        let deadline = (self.started + time_to_move(self.len, step)).min(Instant::now() + step);
        let failed = |why: &dyn std::fmt::Display| {
            Error::new(ErrorKind::Unavailable, format_args!("the request did not arrive: {why}"))
        };
        let next = timeout_at(deadline, self.stream.next()).await.map_err(|late| failed(&late))?;
        next.transpose().map_err(|error| failed(&error))
    }

    /// The whole body, which counts against the budget for as long as the permit lives.
    pub(crate) async fn whole(&mut self, limit: u64) -> Result<(Vec<u8>, OwnedSemaphorePermit)> {
        self.refuse_over(limit)?;
        let (permit, mut bytes) = (self.peer.budget.take(self.len).await?, Vec::new());
        while let Some(piece) = self.next().await? {
            bytes.extend_from_slice(&piece);
        }
        Ok((bytes, permit))
    }
}

/// Runs a job that waits for a disk or for other servers.
pub(crate) async fn blocking<T: Send + 'static>(
    job: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(job).await.map_err(|error| Error::new(ErrorKind::Io, error))?
}

impl Error {
    pub(crate) fn status(&self) -> StatusCode {
        match self.kind() {
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::Denied => StatusCode::FORBIDDEN,
            ErrorKind::SafeMode | ErrorKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            ErrorKind::Full => StatusCode::INSUFFICIENT_STORAGE,
            ErrorKind::Damaged | ErrorKind::Io => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::BAD_REQUEST,
        }
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let json = serde_json::to_vec(&self).unwrap_or_default();
        (self.status(), [(header::CONTENT_TYPE, "application/json")], json).into_response()
    }
}
