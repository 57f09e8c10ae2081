//! What `hpf.Writer` writes through.

use std::ffi::OsString;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, PoisonError};

use hpf_format::{ErrorKind, Event, Pack, Pattern, Result, WriterOptions};
use pyo3::exceptions::{PyFileExistsError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use crate::errors::{message, raise};
use crate::jobs::transfers::outside_links;
use crate::location::Location;
use crate::names::Name;
use crate::{arguments, fork, interrupt};

#[pyclass(module = "hpf._native", frozen)]
pub(crate) struct Writer {
    /// Locked only without the GIL.
    inner: Mutex<Option<Box<hpf_format::Writer>>>,
    location: Location,
    process: u32,
    interrupt: Arc<AtomicBool>,
}

impl Writer {
    fn is_inherited(&self) -> bool {
        self.process != fork::this_process()
    }

    fn run<T: Send>(
        &self,
        py: Python<'_>,
        job: impl FnOnce(&mut hpf_format::Writer) -> Result<T> + Send,
    ) -> PyResult<T> {
        self.check_process()?;
        settle(py.detach(|| self.inner.lock().ok()?.as_deref_mut().map(job)))
    }

    /// [`Self::run`], for a job that can take long enough for someone to press Ctrl-C.
    fn run_long<T: Send>(
        &self,
        py: Python<'_>,
        job: impl FnOnce(&mut hpf_format::Writer) -> Result<T> + Send,
    ) -> PyResult<T> {
        self.check_process()?;
        let job = || self.inner.lock().ok()?.as_deref_mut().map(job);
        settle(interrupt::run(py, &self.interrupt, |_| Ok(()), job)?)
    }

    fn check_process(&self) -> PyResult<()> {
        let what = "a writer belongs to the process that opened it; open another in this one";
        if self.is_inherited() { Err(PyRuntimeError::new_err(what)) } else { Ok(()) }
    }
}

fn settle<T>(result: Option<Result<T>>) -> PyResult<T> {
    result.ok_or_else(|| PyValueError::new_err("the writer is closed"))?.map_err(raise)
}

#[pymethods]
impl Writer {
    #[new]
    fn new(
        py: Python<'_>,
        location: Location,
        #[pyo3(from_py_with = arguments::settings)] options: WriterOptions,
    ) -> PyResult<Self> {
        let interrupt = Arc::<AtomicBool>::default();
        let archive = || Ok(location.archive()?.with_interrupt(interrupt.clone()));
        let open =
            || archive().and_then(|archive| hpf_format::Writer::open_with(archive, &options));
        let writer = py.detach(open).map_err(|error| match error.kind() {
            ErrorKind::NoArchive => PyFileExistsError::new_err(message(&error)),
            _ => raise(error),
        })?;
        Ok(Self {
            inner: Mutex::new(Some(Box::new(writer))),
            location,
            process: fork::this_process(),
            interrupt,
        })
    }

    fn put(&self, name: &Bound<'_, PyAny>, data: &[u8]) -> PyResult<()> {
        let (py, name) = (name.py(), Name::of(name)?);
        self.run(py, |writer| writer.put(&name, data))
    }

    fn put_file(&self, name: &Bound<'_, PyAny>, file: OsString) -> PyResult<()> {
        let (py, name) = (name.py(), Name::of(name)?);
        self.run_long(py, |writer| writer.put_file(&name, self.location.source(&file)?))
    }

    /// Returns why each file that was left out was.
    fn put_dir(
        &self,
        prefix: &Bound<'_, PyAny>,
        folder: OsString,
        follow_links: bool,
        keep_links: bool,
        xattrs: bool,
        #[pyo3(from_py_with = arguments::patterns)] exclude: Vec<Pattern>,
    ) -> PyResult<Vec<String>> {
        let outside_links = outside_links(follow_links, keep_links)?;
        let (py, prefix, mut skipped) = (prefix.py(), Name::of(prefix)?, Vec::new());
        self.run_long(py, |writer| {
            let mut pack = Pack::new([self.location.source(&folder)?]);
            pack.prefix = prefix.as_ref().to_vec();
            pack.xattrs = xattrs;
            pack.excludes = exclude;
            pack.outside_links = outside_links;
            pack.add_to(writer, |event| {
                if let Event::Skipped(reason) = event {
                    skipped.push(message(&reason));
                }
            })
        })?;
        Ok(skipped)
    }

    fn remove(&self, name: &Bound<'_, PyAny>) -> PyResult<()> {
        let (py, name) = (name.py(), Name::of(name)?);
        self.run(py, |writer| writer.remove(&name))
    }

    /// Returns the generation, and what failed without harming it.
    fn commit(&self, py: Python<'_>) -> PyResult<(u64, Vec<String>)> {
        let commit = self.run_long(py, hpf_format::Writer::commit)?;
        Ok((commit.generation, commit.warnings.iter().map(message).collect()))
    }

    /// Discards what is not committed. Returns `false` in a child of `fork`, and does nothing.
    fn close(&self, py: Python<'_>) -> bool {
        if self.is_inherited() {
            return false;
        }
        py.detach(|| *self.inner.lock().unwrap_or_else(PoisonError::into_inner) = None);
        true
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if self.is_inherited() {
            // Dropping it would delete the files that the parent is writing.
            std::mem::forget(std::mem::take(&mut self.inner));
        }
    }
}
