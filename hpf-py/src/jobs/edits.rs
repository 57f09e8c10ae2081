//! Moves, copies and erasures.

use hpf_format::{Erase, Pattern};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::{Committed, Job, Report};
use crate::arguments::{self, name, patterns};
use crate::location::parse_at;

#[pyfunction]
pub(crate) fn rename(
    py: Python<'_>,
    job: Job,
    #[pyo3(from_py_with = name)] source: Vec<u8>,
    #[pyo3(from_py_with = name)] target: Vec<u8>,
) -> PyResult<(Committed, Report)> {
    job.run(py, |archive, listener| Ok(listener.committed(&archive.rename(&source, &target)?)))
}

#[pyfunction]
pub(crate) fn copy(
    py: Python<'_>,
    job: Job,
    #[pyo3(from_py_with = name)] source: Vec<u8>,
    #[pyo3(from_py_with = name)] target: Vec<u8>,
    at: Option<&str>,
) -> PyResult<(Committed, Report)> {
    job.run(py, |archive, listener| {
        Ok(listener.committed(&archive.copy(&source, &target, parse_at(at).as_ref())?))
    })
}

/// Also returns the bytes rewritten.
#[pyfunction]
pub(crate) fn erase(
    py: Python<'_>,
    job: Job,
    #[pyo3(from_py_with = arguments::names)] names: Vec<Vec<u8>>,
    recursive: bool,
    #[pyo3(from_py_with = patterns)] glob: Vec<Pattern>,
    dry_run: bool,
) -> PyResult<((Committed, u64), Report)> {
    if names.is_empty() && glob.is_empty() {
        return Err(PyValueError::new_err("there is nothing to erase; give names or a glob"));
    }
    let mut erase = Erase::default();
    (erase.names, erase.patterns) = (names, glob);
    (erase.recursive, erase.dry_run) = (recursive, dry_run);
    job.run(py, |archive, listener| {
        let erased = erase.run(archive, |event| listener.hear(event))?;
        Ok((listener.committed(&erased.commit), erased.rewritten_bytes))
    })
}
