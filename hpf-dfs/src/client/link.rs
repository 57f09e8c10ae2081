//! Single HTTP requests, each with a timeout on every step, over pooled connections.
//!
//! The pool belongs to one process. A forked child makes its own, and takes no lock that a thread
//! of its parent may have held.

use std::collections::HashMap;
use std::io::{self, Read};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fmt, process};

use arc_swap::ArcSwap;
use ureq::http::{Method, Request, header};
use ureq::{Agent, Timeout};

use super::calls::Outage;
use crate::error::Retry;
use crate::limits::{MAX_REPLY_LEN, time_to_move};
use crate::protocol::Call;
use crate::util::lock;
use crate::{Error, ErrorKind, Id, Result, Token};

/// Requests that one call may have in flight.
pub(crate) const IN_FLIGHT: usize = 16;

/// How long a data server that did not answer is tried last.
const SUSPICION: Duration = Duration::from_secs(60);

/// A data server that did not answer.
#[derive(Clone, Copy)]
pub(super) struct Suspect {
    since: Instant,
    /// Whether it kept the client waiting, as opposed to refusing at once.
    pub(super) is_slow: bool,
}

/// How long a request may take.
#[derive(Clone, Copy)]
pub(super) struct Allowance {
    /// To connect, and to send the request's head.
    step: Duration,
    /// For the reply to begin.
    answer: Duration,
    /// For each of the bodies.
    transfer: Duration,
}

impl Allowance {
    /// For a request that has the server move `work` bytes.
    pub(super) fn new(timeout: Duration, work: u64) -> Self {
        let transfer = time_to_move(work, timeout);
        Self { step: timeout, answer: transfer, transfer }
    }

    /// The same for a reply that has begun, but with only `patience` until then.
    pub(super) fn hurried(self, patience: Duration) -> Self {
        Self { step: self.step.min(patience), answer: self.answer.min(patience), ..self }
    }
}

pub(crate) struct Link {
    token: Option<Token>,
    pub(super) timeout: Duration,
    local: ArcSwap<PerProcess>,
}

struct PerProcess {
    pid: u32,
    agent: Agent,
    suspects: Mutex<HashMap<Id, Suspect>>,
    outage: Mutex<Option<Outage>>,
}

impl PerProcess {
    fn new(timeout: Duration) -> Arc<Self> {
        // Looking up a name is left to the system's own timeout: ureq's costs a thread a request.
        let config = Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .no_delay(true)
            .max_idle_connections(16 * IN_FLIGHT)
            .max_idle_connections_per_host(4 * IN_FLIGHT)
            .max_idle_age(Duration::from_secs(10))
            .input_buffer_size(64 << 10)
            .output_buffer_size(64 << 10)
            .timeout_per_write(Some(timeout));
        let agent = config.build().new_agent();
        Arc::new(Self {
            pid: process::id(),
            agent,
            suspects: Mutex::default(),
            outage: Mutex::default(),
        })
    }
}

impl Link {
    pub(crate) fn new(token: Option<Token>, timeout: Duration) -> Self {
        Self { token, timeout, local: ArcSwap::new(PerProcess::new(timeout)) }
    }

    fn local(&self) -> Arc<PerProcess> {
        let mut local = self.local.load_full();
        if local.pid != process::id() {
            local = PerProcess::new(self.timeout);
            self.local.store(local.clone());
        }
        local
    }

    pub(super) fn suspects(&self) -> HashMap<Id, Suspect> {
        let local = self.local();
        let mut suspects = lock(&local.suspects);
        suspects.retain(|_, suspect| suspect.since.elapsed() < SUSPICION);
        suspects.clone()
    }

    pub(super) fn suspect(&self, server: Id, is_slow: bool) {
        lock(&self.local().suspects).insert(server, Suspect { since: Instant::now(), is_slow });
    }

    pub(super) fn trust(&self, server: Id) {
        lock(&self.local().suspects).remove(&server);
    }

    pub(super) fn with_outage<T>(&self, look: impl FnOnce(&mut Option<Outage>) -> T) -> T {
        look(&mut lock(&self.local().outage))
    }

    /// As [`Self::call_within`], with the usual timeout.
    #[cfg(feature = "server")]
    pub(crate) fn call<C: Call>(&self, address: &str, call: &C) -> Result<C::Reply> {
        self.call_within(address, call, self.timeout)
    }

    /// Makes one try at a call to the name server at `address`.
    pub(super) fn call_within<C: Call>(
        &self,
        address: &str,
        call: &C,
        timeout: Duration,
    ) -> Result<C::Reply> {
        let body = serde_json::to_vec(call).map_err(Error::invalid)?;
        let allowance = Allowance::new(timeout, body.len() as u64);
        let reply = self.send(Method::POST, address, C::NAME, &body, allowance)?;
        serde_json::from_slice(&reply).map_err(|error| stranger(address, error))
    }

    /// Sends one request, and returns the reply's body.
    pub(super) fn send(
        &self,
        method: Method,
        address: impl fmt::Display + Copy,
        path: impl fmt::Display,
        body: &[u8],
        allowance: Allowance,
    ) -> Result<Vec<u8>> {
        let mut request = Request::builder().uri(format!("http://{address}/v1/{path}"));
        if let Some(token) = &self.token {
            request = request.header(header::AUTHORIZATION, format!("Bearer {}", token.secret()));
        }
        if method == Method::POST {
            request = request.header(header::CONTENT_TYPE, "application/json");
        }
        let exchange = || {
            let agent = &self.local().agent;
            let request = agent
                .configure_request(request.method(method).body(body)?)
                .timeout_connect(Some(allowance.step))
                .timeout_send_request(Some(allowance.step))
                .timeout_send_body(Some(allowance.transfer))
                .timeout_recv_response(Some(allowance.answer))
                .timeout_recv_body(Some(allowance.transfer));
            let (head, body) = agent.run(request.build())?.into_parts();
            let expected = body.content_length().unwrap_or(0).min(8 << 20);
            let mut bytes = Vec::with_capacity(expected as usize);
            body.into_with_config().limit(MAX_REPLY_LEN).reader().read_to_end(&mut bytes)?;
            Ok((head.status, bytes))
        };
        match exchange().map_err(|error| unanswered(address, &error))? {
            (status, bytes) if status.is_success() => Ok(bytes),
            (status, bytes) => {
                Err(Error::from_reply(&bytes).unwrap_or_else(|| stranger(address, status)))
            }
        }
    }
}

fn unanswered(address: impl fmt::Display, error: &ureq::Error) -> Error {
    let (retry, cause): (_, &dyn fmt::Display) = match error {
        ureq::Error::Io(cause) if cause.kind() == io::ErrorKind::ConnectionRefused => {
            (Retry::NotSent, cause)
        }
        ureq::Error::Io(cause) => (Retry::NoReply, cause),
        ureq::Error::Timeout(Timeout::Connect) => (Retry::NotSent, &"timed out"),
        ureq::Error::Timeout(_) => (Retry::NoReply, &"timed out"),
        ureq::Error::HostNotFound => (Retry::NotSent, error),
        _ => (Retry::NoReply, error),
    };
    Error::new(ErrorKind::Unavailable, format_args!("no answer from {address}: {cause}"))
        .with_hint("check that the server runs at that address")
        .with_retry(retry)
}

fn stranger(address: impl fmt::Display, reply: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Unavailable, format_args!("{address} is no hpf server: it said {reply}"))
        .with_hint("check the address, and that both ends run the same version")
}
