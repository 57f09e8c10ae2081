//! Whole folders and containers, in and out. Each takes its options as a `dict`.

use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::num::NonZero;
use std::path::PathBuf;

use hpf_convert::{Export, Import, Localize, OnConflict};
use hpf_format::{Error, Extract, OutsideLinks, Pack, Pattern, Result, WriterOptions};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::{Committed, Job, Report};
use crate::arguments::{self, optional};
use crate::errors::{message, raise};
use crate::location::open;

/// The entries and the bytes that were written.
type Copied = (u64, u64);

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct PackOptions {
    #[pyo3(from_py_with = arguments::name)]
    prefix: Vec<u8>,
    with_folder: bool,
    #[pyo3(from_py_with = arguments::patterns)]
    exclude: Vec<Pattern>,
    #[pyo3(from_py_with = optional_names)]
    files: Option<Vec<Vec<u8>>>,
    follow_links: bool,
    keep_links: bool,
    xattrs: bool,
    delete: bool,
    force: bool,
    dry_run: bool,
    #[pyo3(from_py_with = optional_size)]
    checkpoint: Option<u64>,
    #[pyo3(from_py_with = arguments::settings)]
    settings: WriterOptions,
}

fn optional_names(value: &Bound<'_, PyAny>) -> PyResult<Option<Vec<Vec<u8>>>> {
    optional(value, arguments::names)
}

/// The library takes no paths for everything, which an empty list must not mean.
fn some_paths(value: &Bound<'_, PyAny>) -> PyResult<Vec<Vec<u8>>> {
    match optional_names(value)? {
        Some(paths) if paths.is_empty() => {
            Err(PyValueError::new_err("the list of paths is empty; leave it out for everything"))
        }
        paths => Ok(paths.unwrap_or_default()),
    }
}

fn optional_size(value: &Bound<'_, PyAny>) -> PyResult<Option<u64>> {
    optional(value, arguments::size)
}

pub(crate) fn outside_links(follow_links: bool, keep_links: bool) -> PyResult<OutsideLinks> {
    match (follow_links, keep_links) {
        (true, true) => Err(PyValueError::new_err("give only one of follow_links and keep_links")),
        (true, false) => Ok(OutsideLinks::Follow),
        (false, true) => Ok(OutsideLinks::Keep),
        (false, false) => Ok(OutsideLinks::Skip),
    }
}

#[pyfunction]
pub(crate) fn pack(
    py: Python<'_>,
    job: Job,
    sources: Vec<OsString>,
    #[pyo3(from_py_with = arguments::fields)] options: PackOptions,
) -> PyResult<(Committed, Report)> {
    let outside_links = outside_links(options.follow_links, options.keep_links)?;
    job.run(py, |archive, listener| {
        let sources = sources.iter().map(|source| job.location.source(source));
        let mut pack = Pack::new(sources.collect::<Result<Vec<_>>>()?);
        pack.prefix = options.prefix;
        pack.with_folder = options.with_folder;
        pack.excludes = options.exclude;
        pack.only = options.files.map(|names| Box::new(names.into_iter().map(Ok)) as _);
        pack.outside_links = outside_links;
        pack.xattrs = options.xattrs;
        pack.delete = options.delete;
        pack.force = options.force;
        pack.dry_run = options.dry_run;
        pack.checkpoint = options.checkpoint;
        pack.options = options.settings;
        let commit = pack.run(archive, |event| listener.hear(event))?;
        Ok(listener.committed(&commit))
    })
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct ImportOptions {
    #[pyo3(from_py_with = arguments::name)]
    prefix: Vec<u8>,
    with_folder: bool,
    #[pyo3(from_py_with = arguments::patterns)]
    exclude: Vec<Pattern>,
    encoding: Option<String>,
    on_conflict: String,
    allow_unfinished: bool,
    xattrs: bool,
    #[pyo3(from_py_with = arguments::settings)]
    settings: WriterOptions,
}

#[pyfunction]
pub(crate) fn import_(
    py: Python<'_>,
    job: Job,
    files: Vec<OsString>,
    #[pyo3(from_py_with = arguments::fields)] options: ImportOptions,
) -> PyResult<(Committed, Report)> {
    let encoding = options.encoding.as_deref().map(str::parse).transpose().map_err(raise)?;
    let on_conflict = match &*options.on_conflict {
        "error" => OnConflict::Error,
        "skip" => OnConflict::Skip,
        "replace" => OnConflict::Replace,
        _ => return Err(PyValueError::new_err("on_conflict must be error, skip or replace")),
    };
    job.run(py, |archive, listener| {
        let inputs = files.iter().map(|file| job.location.input(file));
        let mut import = Import::new(inputs.collect::<Result<Vec<_>>>()?);
        import.prefix = options.prefix;
        import.with_folder = options.with_folder;
        import.excludes = options.exclude;
        import.encoding = encoding;
        import.on_conflict = on_conflict;
        import.allow_unfinished = options.allow_unfinished;
        import.xattrs = options.xattrs;
        import.options = options.settings;
        let imported = import.run(archive, |event| listener.hear(event))?;
        listener.report.warnings.extend(imported.warnings.iter().map(message));
        Ok(listener.committed(&imported.commit))
    })
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct ExtractOptions {
    at: Option<String>,
    overwrite: bool,
    same_owner: bool,
    numeric_owner: bool,
    xattrs: bool,
    #[pyo3(from_py_with = arguments::threads)]
    threads: Option<NonZero<usize>>,
}

#[pyfunction]
pub(crate) fn extract(
    py: Python<'_>,
    job: Job,
    folder: PathBuf,
    #[pyo3(from_py_with = some_paths)] paths: Vec<Vec<u8>>,
    #[pyo3(from_py_with = arguments::fields)] options: ExtractOptions,
) -> PyResult<(Copied, Report)> {
    let mut extract = Extract::default();
    (extract.paths, extract.overwrite, extract.threads) =
        (paths, options.overwrite, options.threads);
    (extract.no_same_owner, extract.numeric_owner, extract.no_xattrs) =
        (!options.same_owner, options.numeric_owner, !options.xattrs);
    job.run(py, |archive, listener| {
        let reader = open(archive, options.at.as_deref())?;
        let done = extract.run(&reader, folder, |event| listener.hear(event))?;
        Ok((done.entries, done.bytes))
    })
}

#[pyfunction]
pub(crate) fn localize(
    py: Python<'_>,
    job: Job,
    folder: PathBuf,
    system: Option<&str>,
    #[pyo3(from_py_with = arguments::fields)] options: ExtractOptions,
) -> PyResult<(Copied, Report)> {
    let mut localize =
        system.map_or_else(Localize::for_this_machine, Localize::for_os).map_err(raise)?;
    (localize.overwrite, localize.threads) = (options.overwrite, options.threads);
    (localize.no_same_owner, localize.numeric_owner, localize.no_xattrs) =
        (!options.same_owner, options.numeric_owner, !options.xattrs);
    job.run(py, |archive, listener| {
        let reader = open(archive, options.at.as_deref())?;
        let done = localize.run(&reader, folder, |event| listener.hear(event))?;
        Ok((done.entries, done.bytes))
    })
}

/// `write` takes all of the bytes that it is given.
#[pyfunction]
pub(crate) fn export(
    py: Python<'_>,
    job: Job,
    write: Py<PyAny>,
    #[pyo3(from_py_with = some_paths)] paths: Vec<Vec<u8>>,
    at: Option<&str>,
    xattrs: bool,
) -> PyResult<(Copied, Report)> {
    let (mut export, mut file) = (Export::default(), PythonFile { write, failure: None });
    (export.paths, export.no_xattrs) = (paths, !xattrs);
    let done = job.run(py, |archive, listener| {
        let (reader, mut out) = (open(archive, at)?, BufWriter::with_capacity(1 << 20, &mut file));
        let done = export.run(&reader, &mut out, |event| listener.hear(event));
        let done = done.and_then(|done| out.flush().map(|()| (done.entries, done.bytes)));
        done.map_err(|error| error.downcast().unwrap_or_else(|it| Error::io("a tar", "write", it)))
    });
    file.failure.map_or(done, Err)
}

struct PythonFile {
    write: Py<PyAny>,
    failure: Option<PyErr>,
}

impl Write for PythonFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.failure.is_none() {
            self.failure = Python::attach(|py| self.write.call1(py, (bytes,)).err());
        }
        if self.failure.is_none() { Ok(bytes.len()) } else { Err(io::ErrorKind::Other.into()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
