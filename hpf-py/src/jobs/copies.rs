//! Copies of an archive, and bundles.

use std::ffi::OsString;
use std::num::NonZero;

use hpf_format::{Bundle, SyncOptions};
use pyo3::prelude::*;

use super::{Job, Report};
use crate::arguments;
use crate::errors::message;
use crate::location::{Location, open};

#[derive(IntoPyObject)]
pub(crate) struct Synced {
    generation: u64,
    is_new: bool,
    files: u64,
    bytes: u64,
}

#[pyfunction]
pub(crate) fn sync(
    py: Python<'_>,
    job: Job,
    copy: Location,
    accept_loss: bool,
) -> PyResult<(Synced, Report)> {
    let mut options = SyncOptions::default();
    options.accept_loss = accept_loss;
    job.run(py, |archive, listener| {
        let done = archive.sync_to(copy.archive()?, &options, |event| listener.hear(event))?;
        listener.report.warnings.extend(done.warnings.iter().map(message));
        let hpf_format::Synced { generation, is_new, files, bytes, .. } = done;
        Ok(Synced { generation, is_new, files, bytes })
    })
}

/// Returns the size of the file.
#[pyfunction]
pub(crate) fn bundle(
    py: Python<'_>,
    job: Job,
    file: OsString,
    at: Option<&str>,
    #[pyo3(from_py_with = arguments::threads)] threads: Option<NonZero<usize>>,
) -> PyResult<(u64, Report)> {
    let mut bundle = Bundle::default();
    bundle.threads = threads;
    job.run(py, |archive, listener| {
        bundle.run(&open(archive, at)?, job.location.source(&file)?, |event| listener.hear(event))
    })
}
