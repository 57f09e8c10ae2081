//! Lets Ctrl-C stop a long job.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

pub(crate) const TICK: Duration = Duration::from_millis(50);

/// Runs `job` on another thread, while this one runs Python's signal handlers and `tick`. If one
/// raises, this sets `flag`, waits for the job to clear up, and raises that.
pub(crate) fn run<T: Send>(
    py: Python<'_>,
    flag: &AtomicBool,
    tick: impl Fn(Python<'_>) -> PyResult<()> + Sync,
    job: impl FnOnce() -> T + Send,
) -> PyResult<T> {
    let stop = |_: &PyErr| {
        flag.store(true, Relaxed);
        crate::waits::end_all();
    };
    let result = py.detach(|| {
        thread::scope(|scope| {
            let (sender, result) = mpsc::channel();
            thread::Builder::new().spawn_scoped(scope, move || drop(sender.send(job())))?;
            loop {
                match result.recv_timeout(TICK) {
                    Ok(value) => return Ok(value),
                    Err(RecvTimeoutError::Timeout) => {
                        Python::attach(|py| py.check_signals().and_then(|()| tick(py)))
                            .inspect_err(stop)?;
                    }
                    Err(RecvTimeoutError::Disconnected) => {
                        return Err(PyRuntimeError::new_err("a worker thread ended unexpectedly"));
                    }
                }
            }
        })
    });
    result.inspect_err(|_| crate::waits::resume())
}
