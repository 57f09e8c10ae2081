//! What `hpf.Dataset` reads through.

use hpf_format::{Result, Selection};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

use crate::errors::raise;
use crate::location::Location;
use crate::names::{self, Text};
use crate::shared::{Reopen, Shared, State};
use crate::{arguments, contents};

impl Reopen for (Location, hpf_format::Dataset) {
    type Ticket = (Location, Vec<u8>);

    fn ticket(&self) -> Self::Ticket {
        (self.0.clone(), self.1.ticket())
    }

    fn reopen((location, ticket): &Self::Ticket) -> Result<Self> {
        Ok((location.clone(), hpf_format::Dataset::resume(location.archive()?, ticket)?))
    }
}

#[pyclass(module = "hpf._native", frozen)]
pub(crate) struct Dataset(Shared<(Location, hpf_format::Dataset)>);

#[pymethods]
impl Dataset {
    #[new]
    fn new(
        py: Python<'_>,
        location: Location,
        at: Option<&str>,
        #[pyo3(from_py_with = arguments::selection)] selection: Selection,
    ) -> PyResult<Self> {
        let dataset = py.detach(|| hpf_format::Dataset::new(&location.open(at)?, selection));
        Ok(Self(Shared::new(State::open((location, dataset.map_err(raise)?)))))
    }

    #[staticmethod]
    fn resume(location: Location, ticket: Vec<u8>) -> Self {
        Self(Shared::new(State::Pending((location, ticket))))
    }

    fn ticket(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        Ok(self.0.ticket(py)?.1)
    }

    /// The generation, and the number of items.
    fn describe(&self, py: Python<'_>) -> PyResult<(u64, u64)> {
        let (_, dataset) = &*self.0.get(py)?;
        Ok((dataset.reader().generation(), dataset.len()))
    }

    fn names(&self, py: Python<'_>) -> PyResult<Vec<Text>> {
        let ((_, dataset), mut names) = (&*self.0.get(py)?, Vec::new());
        py.detach(|| dataset.for_each_name(|name| names.push(Text(name.into())))).map_err(raise)?;
        Ok(names)
    }

    /// The name and the bytes at each position.
    fn files<'py>(&self, py: Python<'py>, positions: Vec<u64>) -> PyResult<Bound<'py, PyList>> {
        let ((_, dataset), found) = (&*self.0.get(py)?, PyList::empty(py));
        let files = py.detach(|| dataset.fetch_many(&positions)).map_err(raise)?;
        let read = contents::read_all(py, files, |file, bytes| {
            found.append((names::decode(py, file.name())?, bytes))
        });
        read?.map_err(raise).map(|()| found)
    }

    /// The key at each position, and the bytes by their extensions.
    fn samples<'py>(&self, py: Python<'py>, positions: Vec<u64>) -> PyResult<Bound<'py, PyList>> {
        let ((_, dataset), found) = (&*self.0.get(py)?, PyList::empty(py));
        let files = py.detach(|| dataset.fetch_many(&positions)).map_err(raise)?;
        let mut sample = PyDict::new(py);
        let read = contents::read_all(py, files, |file, bytes| {
            let key = contents::add_to_sample(&sample, file.name(), bytes)?;
            if sample.len() == dataset.file_count(positions[found.len()]).map_err(raise)? {
                let whole = std::mem::replace(&mut sample, PyDict::new(py));
                found.append((names::decode(py, key)?, whole))?;
            }
            Ok(())
        });
        read?.map_err(raise).map(|()| found)
    }
}
