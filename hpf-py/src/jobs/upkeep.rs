//! Checking, mending and compacting.

use std::num::NonZero;
use std::time::Duration;

use hpf_format::{CompactOptions, RepairOptions, VerifyOptions};
use pyo3::prelude::*;

use super::{Committed, Job, Report};
use crate::arguments;
use crate::location::parse_at;

/// Returns the generations and the bytes that were checked.
#[pyfunction]
pub(crate) fn verify(
    py: Python<'_>,
    job: Job,
    at: Option<&str>,
    #[pyo3(from_py_with = arguments::threads)] threads: Option<NonZero<usize>>,
) -> PyResult<((u64, u64), Report)> {
    let mut options = VerifyOptions::default();
    (options.at, options.threads) = (parse_at(at), threads);
    job.run(py, |archive, listener| {
        let found = archive.verify(&options, |event| listener.hear(event))?;
        Ok((found.generations, found.bytes))
    })
}

#[pyfunction]
pub(crate) fn repair(
    py: Python<'_>,
    job: Job,
    #[pyo3(from_py_with = arguments::threads)] threads: Option<NonZero<usize>>,
) -> PyResult<(Committed, Report)> {
    let mut options = RepairOptions::default();
    options.threads = threads;
    job.run(py, |archive, listener| {
        let commit = archive.repair(&options, |event| listener.hear(event))?;
        Ok(listener.committed(&commit))
    })
}

#[derive(IntoPyObject)]
pub(crate) struct Compacted {
    generation: u64,
    is_new: bool,
    reclaimed_bytes: u64,
    freed_bytes: u64,
    current_bytes: u64,
    history_bytes: u64,
    uncommitted_bytes: u64,
}

#[pyfunction]
pub(crate) fn compact(
    py: Python<'_>,
    job: Job,
    full: bool,
    purge: bool,
    grace: Option<Duration>,
    #[pyo3(from_py_with = arguments::threads)] threads: Option<NonZero<usize>>,
) -> PyResult<(Compacted, Report)> {
    let mut options = CompactOptions::default();
    (options.full, options.purge, options.threads) = (full, purge, threads);
    options.grace = grace.unwrap_or(options.grace);
    job.run(py, |archive, listener| {
        let done = archive.compact(&options, |event| listener.hear(event))?;
        let Committed { generation, is_new, .. } = listener.committed(&done.commit);
        Ok(Compacted {
            generation,
            is_new,
            reclaimed_bytes: done.reclaimed_bytes,
            freed_bytes: done.freed_bytes,
            current_bytes: done.current_bytes,
            history_bytes: done.history_bytes,
            uncommitted_bytes: done.uncommitted_bytes,
        })
    })
}
