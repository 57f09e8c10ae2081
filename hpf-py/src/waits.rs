//! Long waits for a server: the `hpf` logger tells of them, and Ctrl-C ends them.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::SystemTime;

use log::{Level, LevelFilter, Log, Metadata, Record};
use pyo3::prelude::*;

/// How long an interrupt holds if no call fails by it, in seconds.
const CLEARING_UP: u64 = 30;

/// Until when waits are to end, in seconds since 1970.
static ENDING_UNTIL: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// Only Python's main thread runs signal handlers, and another might wait for the GIL for ever.
    static HAS_IMPORTED: Cell<bool> = const { Cell::new(false) };
    /// What a handler has raised during a wait on this thread.
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

/// For the module's import.
pub(crate) fn watch() {
    HAS_IMPORTED.set(true);
    if log::set_logger(&Logger).is_ok() {
        log::set_max_level(LevelFilter::Warn);
    }
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

fn is_ending() -> bool {
    now() < ENDING_UNTIL.load(Relaxed)
}

/// Ends the waits of every thread, until [`resume`].
pub(crate) fn end_all() {
    ENDING_UNTIL.store(now() + CLEARING_UP, Relaxed);
}

pub(crate) fn resume() {
    ENDING_UNTIL.store(0, Relaxed);
}

#[allow(clippy::redundant_closure_for_method_calls)] // The method would fix the lifetime.
pub(crate) fn should_end() -> bool {
    if HAS_IMPORTED.get()
        && let Some(Err(raised)) = Python::try_attach(|py| py.check_signals())
    {
        RAISED.set(Some(raised));
        end_all();
    }
    is_ending()
}

/// What to raise in place of the error in which a wait has ended.
pub(crate) fn take_interruption() -> Option<PyErr> {
    RAISED.take().filter(|_| is_ending()).inspect(|_| resume())
}

struct Logger;

impl Log for Logger {
    /// Other crates' messages are not written for users, and may hold secrets.
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.level() <= Level::Warn && metadata.target().starts_with("hpf")
    }

    fn log(&self, record: &Record<'_>) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let message = record.args().to_string();
        let warn = |py: Python<'_>| {
            let logger = py.import("logging")?.call_method1("getLogger", ("hpf",))?;
            logger.call_method1("warning", ("%s", message)).map(drop)
        };
        // The thread that has the GIL may be waiting for this one. A lost warning harms nothing.
        let _ = thread::Builder::new().spawn(|| drop(Python::try_attach(warn)));
    }

    fn flush(&self) {}
}
