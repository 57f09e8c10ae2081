//! Makes blocking calls out of async clients.
//!
//! Each process has one runtime, which serves sockets and timers and lasts until the process ends.
//! A call's own future is polled on the calling thread, and never by a runtime that the caller may
//! be in. So a call can borrow, and can neither panic nor deadlock inside the caller's runtime.

mod process;

use std::future::Future;
use std::num::NonZero;
use std::time::Duration;
use std::{io, thread};

use hpf_format::name::escape;
use tokio::runtime::{Builder, Handle};
use tokio::sync::{Semaphore, SemaphorePermit};

pub(crate) use self::process::{PerProcess, ProcessBound};
use crate::Config;
use crate::url::invalid;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);
const MAX_WORKERS: usize = 8;
/// Each takes a socket, and a process may be allowed only 256 descriptors.
pub(crate) const MAX_IN_FLIGHT: usize = 128;
/// For how many timeouts a server is tried that answers, but cannot do the work yet.
pub(crate) const PATIENCE_IN_TIMEOUTS: u32 = 30;

struct Runtime {
    tokio: tokio::runtime::Runtime,
    turns: Semaphore,
}

fn runtime() -> io::Result<&'static Runtime> {
    static RUNTIME: PerProcess<Runtime> = PerProcess::new();
    RUNTIME.get_or_try_init(|| {
        let workers = thread::available_parallelism().map_or(1, NonZero::get).min(MAX_WORKERS);
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(workers).thread_name("hpf-network").enable_all();
        Ok(Runtime { tokio: builder.build()?, turns: Semaphore::new(MAX_IN_FLIGHT) })
    })
}

/// This process's runtime, for work that goes on between calls.
pub(crate) fn handle() -> io::Result<&'static Handle> {
    Ok(runtime()?.tokio.handle())
}

pub(crate) fn block_on<T>(call: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let _entered = handle()?.enter();
    // Inside a caller's task, tokio would soon make the future yield to a scheduler that we block.
    pollster::block_on(tokio::task::coop::unconstrained(call))
}

/// Waits until this process may have another request in flight.
pub(crate) async fn turn() -> io::Result<SemaphorePermit<'static>> {
    runtime()?.turns.acquire().await.map_err(io::Error::other)
}

/// How long a server may stay silent.
pub(crate) fn timeout(config: &Config) -> io::Result<Duration> {
    let Some(text) = config.get("HPF_TIMEOUT") else { return Ok(DEFAULT_TIMEOUT) };
    let parsed = humantime::parse_duration(text).ok();
    parsed.filter(|time| (Duration::from_millis(1)..=MAX_TIMEOUT).contains(time)).ok_or_else(|| {
        let why =
            format!("`{}` is not a time from 1ms to 24h, such as 90s", escape(text.as_bytes()));
        invalid("HPF_TIMEOUT", why)
    })
}

pub(crate) fn timed_out(server: &str, waited: Duration) -> io::Error {
    let waited = humantime::format_duration(Duration::from_millis(waited.as_millis() as u64));
    let message = format!("no reply from {server} in {waited}; HPF_TIMEOUT can allow it longer");
    io::Error::new(io::ErrorKind::TimedOut, message)
}

/// This is neither damage nor a failure of the server, so a pack skips the one file.
pub(crate) fn changed_while_read() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, "it changed while it was being read")
}

pub(crate) fn earlier_write_failed() -> io::Error {
    io::Error::other("an earlier write to it failed")
}

/// A path for a temporary file beside `path`. A later commit deletes any that is left behind.
pub(crate) fn draft_of(path: &str) -> io::Result<String> {
    Ok(format!("{path}.{:016x}.tmp", getrandom::u64()?))
}

/// The first line of what a server said, made safe and short enough to print.
pub(crate) fn quote(text: &str) -> String {
    let line: String = text.lines().next().unwrap_or_default().chars().take(500).collect();
    escape(line.trim().as_bytes()).to_string()
}
