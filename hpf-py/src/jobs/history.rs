//! Generations: their list, their sums, their tags, and going back to one.

use std::time::SystemTime;

use hpf_format::At;
use pyo3::prelude::*;

use super::{Committed, Job, Report};
use crate::location::{open, parse_at};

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
}

#[pyfunction]
pub(crate) fn log(py: Python<'_>, job: Job) -> PyResult<(Vec<Generation>, Report)> {
    let describe = |line: hpf_format::Generation| Generation {
        number: line.generation,
        time: line.time,
        operation: if line.is_damaged { "damaged".into() } else { line.operation.to_string() },
        entries: line.entries,
        added: line.changes.added,
        replaced: line.changes.replaced,
        removed: line.changes.removed,
        tags: line.tags,
    };
    job.run(py, |archive, _| Ok(archive.log()?.into_iter().map(describe).collect()))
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
