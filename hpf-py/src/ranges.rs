//! Reads a generation by ranges of names, for `hpf.spark`. All names here are `bytes`.

use std::collections::BTreeMap;
use std::io::Read;

use hpf_format::{Error, Kind, Node, Result, Selection};
use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;

use crate::errors::raise;
use crate::reader::Reader;
use crate::{arguments, metadata};

const PAGE_LEN: usize = 8192;

/// The first name of each range of about `size` stored bytes.
#[pyfunction]
pub(crate) fn split(
    py: Python<'_>,
    reader: &Reader,
    #[pyo3(from_py_with = arguments::selection)] selection: Selection,
    #[pyo3(from_py_with = arguments::size)] size: u64,
) -> PyResult<Vec<Vec<u8>>> {
    let Selection { prefix, pattern, .. } = &selection;
    reader.run(py, |reader| reader.tree().split(prefix, pattern.as_ref(), size))?.map_err(raise)
}

/// Names, times in microseconds, and sizes.
type Columns = (Vec<Vec<u8>>, Vec<i64>, Vec<u64>);

/// The next files from `start` on that come before `end`. This reads no content, but behind links.
#[pyfunction]
pub(crate) fn list_range(
    py: Python<'_>,
    reader: &Reader,
    #[pyo3(from_py_with = arguments::selection)] selection: Selection,
    start: &[u8],
    end: Option<&[u8]>,
) -> PyResult<Columns> {
    let list = |reader: &hpf_format::Reader| {
        let tree = reader.tree();
        let files = tree.files(&selection.prefix, selection.pattern.as_ref(), start)?;
        let is_within = |file: &Result<Node>| {
            file.as_ref().map_or(true, |it| end.is_none_or(|end| it.name() < end))
        };
        let files = tree.resolve_links(files.take_while(is_within).take(PAGE_LEN));
        let describe = |(node, found): (Node, Option<hpf_format::Metadata>)| {
            let micros = found.as_ref().map_or(0, metadata::nanos).div_euclid(1000);
            let micros = micros.clamp(i64::MIN.into(), i64::MAX.into()) as i64;
            (node.name().to_vec(), micros, found.map_or(0, |it| it.size()))
        };
        files.map(|file| file.map(describe)).collect()
    };
    reader.run(py, list)?.map_err(raise)
}

/// The bytes of files that lie close together. It finds them in the catalog, since the index of a
/// large archive on a server would take a request for each.
#[pyfunction]
pub(crate) fn contents_of<'py>(
    py: Python<'py>,
    reader: &Reader,
    names: Vec<PyBackedBytes>,
) -> PyResult<Vec<Bound<'py, PyBytes>>> {
    let mut sorted: Vec<&[u8]> = names.iter().map(|name| &**name).collect();
    sorted.sort_unstable();
    let Some((first, last)) = sorted.first().zip(sorted.last()) else { return Ok(Vec::new()) };
    let read = |reader: &hpf_format::Reader| {
        let (tree, mut contents) = (reader.tree(), BTreeMap::new());
        let files = tree.files(b"", None, first)?;
        let files = files.take_while(|file| file.as_ref().map_or(true, |it| it.name() <= *last));
        let files = files.filter(|file| {
            file.as_ref().map_or(true, |it| sorted.binary_search(&it.name()).is_ok())
        });
        let mut files = files.collect::<Result<Vec<_>, _>>()?;
        files.sort_unstable_by_key(hpf_format::Node::stored_order);
        for file in tree.prefetch(files.into_iter().map(Ok), |_| true) {
            let file = file?;
            let mut stream =
                if file.kind() == Kind::Link { reader.get(file.name()) } else { tree.open(&file) }?;
            let mut bytes = Vec::new();
            let failed = |error| Error::io(reader.archive(), "read a file", error);
            stream
                .read_to_end(&mut bytes)
                .map_err(|error| error.downcast().unwrap_or_else(failed))?;
            contents.insert(file.name().to_vec(), bytes);
        }
        Ok(contents)
    };
    let contents = reader.run(py, read)?.map_err(raise)?;
    let content = |name: &PyBackedBytes| match contents.get(&**name) {
        Some(bytes) => Ok(PyBytes::new(py, bytes)),
        None => Err(PyKeyError::new_err(name.to_vec())),
    };
    names.iter().map(content).collect()
}
