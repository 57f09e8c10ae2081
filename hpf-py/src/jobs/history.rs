//! Generations: their list, their sums, their differences, their tags, and going back to one.

use std::ffi::OsString;
use std::time::SystemTime;

use hpf_format::{At, Difference, OutsideLinks, Pack, Pattern, Result};
use pyo3::prelude::*;

use super::{Committed, Job, Report};
use crate::arguments;
use crate::location::{open, parse_at};
use crate::names::Text;

#[derive(IntoPyObject)]
pub(crate) struct Generation {
    #[pyo3(item("generation"))]
    number: u64,
    time: SystemTime,
    operation: String,
    entries: u64,
    added: u64,
    replaced: u64,
    removed: u64,
    tags: Vec<String>,
    message: String,
    includes_expired: bool,
}

#[pyfunction]
pub(crate) fn log(
    py: Python<'_>,
    job: Job,
    name: &Bound<'_, PyAny>,
) -> PyResult<(Vec<Generation>, Report)> {
    let name = arguments::optional(name, arguments::name)?;
    let describe = |line: hpf_format::Generation| Generation {
        number: line.generation,
        time: line.time,
        operation: if line.is_damaged { "damaged".into() } else { line.operation.to_string() },
        entries: line.entries,
        added: line.changes.added,
        replaced: line.changes.replaced,
        removed: line.changes.removed,
        tags: line.tags,
        message: line.message,
        includes_expired: line.includes_expired,
    };
    job.run(py, |archive, _| {
        let log = name.map_or_else(|| archive.log(), |name| archive.log_of(name))?;
        Ok(log.into_iter().map(describe).collect())
    })
}

/// Each is a letter, a name, and its size on either side.
type Differences = Vec<(String, Text, Option<u64>, Option<u64>)>;

fn collect(differences: impl Iterator<Item = Result<Difference>>) -> Result<Differences> {
    let describe =
        |it: Difference| (it.change().to_string(), Text(it.name), it.old_size, it.new_size);
    differences.map(|difference| difference.map(describe)).collect()
}

#[pyfunction]
pub(crate) fn diff(
    py: Python<'_>,
    job: Job,
    old: Option<&str>,
    new: Option<&str>,
) -> PyResult<(Differences, Report)> {
    job.run(py, |archive, _| collect(open(archive.clone(), old)?.diff(&open(archive, new)?)?))
}

#[pyfunction]
pub(crate) fn diff_source(
    py: Python<'_>,
    job: Job,
    at: Option<&str>,
    source: OsString,
    #[pyo3(from_py_with = arguments::name)] prefix: Vec<u8>,
    #[pyo3(from_py_with = arguments::patterns)] exclude: Vec<Pattern>,
    follow_links: bool,
) -> PyResult<(Differences, Report)> {
    job.run(py, |archive, listener| {
        let mut pack = Pack::new([job.location.source(&source)?]);
        (pack.prefix, pack.excludes) = (prefix, exclude);
        pack.outside_links = if follow_links { OutsideLinks::Follow } else { OutsideLinks::Keep };
        collect(pack.diff(&open(archive, at)?, |event| listener.hear(event))?)
    })
}

type Counts = Vec<(&'static str, u64)>;

#[pyfunction]
pub(crate) fn info(py: Python<'_>, job: Job, at: Option<&str>) -> PyResult<(Counts, Report)> {
    job.run(py, |archive, _| {
        let info = open(archive, at)?.info()?;
        Ok(vec![
            ("format_version", info.format_version.into()),
            ("generation", info.generation),
            ("entries", info.files + info.links),
            ("files", info.files),
            ("links", info.links),
            ("folders", info.folders),
            ("content_bytes", info.content_bytes),
            ("stored_bytes", info.stored_bytes),
            ("index_bytes", info.index_bytes),
            ("dead_bytes", info.dead_bytes),
            ("layers", info.layers),
            ("shards", info.shards),
            ("parts", info.parts),
            ("level", info.settings.level.into()),
            ("part_size", info.settings.part_size),
            ("shard_capacity", info.settings.shard_capacity.into()),
            ("keep", info.settings.keep.into()),
            ("keep_days", info.settings.keep_days.into()),
        ])
    })
}

#[pyfunction]
pub(crate) fn tag(
    py: Python<'_>,
    job: Job,
    name: &str,
    at: Option<&str>,
) -> PyResult<(Committed, Report)> {
    job.run(py, |archive, listener| {
        Ok(listener.committed(&archive.tag(name, parse_at(at).as_ref())?))
    })
}

#[pyfunction]
pub(crate) fn untag(py: Python<'_>, job: Job, name: &str) -> PyResult<(Committed, Report)> {
    job.run(py, |archive, listener| Ok(listener.committed(&archive.untag(name)?)))
}

#[pyfunction]
pub(crate) fn restore(py: Python<'_>, job: Job, at: &str) -> PyResult<(Committed, Report)> {
    let at: At = at.parse()?;
    job.run(py, |archive, listener| Ok(listener.committed(&archive.restore(&at)?)))
}
