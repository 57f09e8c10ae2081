//! What `hpf.Stream` reads through. States cross as JSON.

use std::sync::{Mutex, PoisonError};

use hpf_format::{Ranks, Result, Sample, Selection, StreamOptions, StreamState};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyRuntimeError, PyStopIteration, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

use crate::arguments::{self, named, number};
use crate::errors::raise;
use crate::interrupt::TICK;
use crate::location::Location;
use crate::shared::{Reopen, Shared, State};
use crate::{contents, fork, names};

impl Reopen for (Location, hpf_format::Stream) {
    type Ticket = (Location, Vec<u8>);

    fn ticket(&self) -> Self::Ticket {
        (self.0.clone(), self.1.ticket())
    }

    fn reopen((location, ticket): &Self::Ticket) -> Result<Self> {
        Ok((location.clone(), hpf_format::Stream::resume(location.archive()?, ticket)?))
    }
}

#[pyclass(module = "hpf._native", frozen)]
pub(crate) struct Stream(Shared<(Location, hpf_format::Stream)>);

impl Stream {
    fn run<T: Send>(
        &self,
        py: Python<'_>,
        job: impl FnOnce(&hpf_format::Stream) -> Result<T> + Send,
    ) -> PyResult<T> {
        let (_, stream) = &*self.0.get(py)?;
        py.detach(|| job(stream)).map_err(raise)
    }

    fn derive(
        &self,
        py: Python<'_>,
        make: impl FnOnce(&hpf_format::Stream) -> Result<hpf_format::Stream> + Send,
    ) -> PyResult<Self> {
        let location = self.0.get(py)?.0.clone();
        Ok(Self(Shared::new(State::open((location, self.run(py, make)?)))))
    }
}

#[pymethods]
impl Stream {
    #[new]
    #[allow(clippy::too_many_arguments)]
    fn new(
        py: Python<'_>,
        location: Location,
        at: Option<&str>,
        #[pyo3(from_py_with = arguments::selection)] selection: Selection,
        batch_size: &Bound<'_, PyAny>,
        seed: &Bound<'_, PyAny>,
        shuffle: bool,
        drop_last: bool,
        buffer_size: &Bound<'_, PyAny>,
    ) -> PyResult<Self> {
        let mut options = StreamOptions::default();
        (options.selection, options.shuffle, options.drop_last) = (selection, shuffle, drop_last);
        options.batch_size = named(py, "batch_size", number(batch_size))?;
        options.seed = named(py, "seed", number(seed))?;
        options.buffer_size = named(py, "buffer_size", arguments::size(buffer_size))?;
        let stream = py.detach(|| hpf_format::Stream::new(&location.open(at)?, options));
        Ok(Self(Shared::new(State::open((location, stream.map_err(raise)?)))))
    }

    #[staticmethod]
    fn resume(location: Location, ticket: Vec<u8>) -> Self {
        Self(Shared::new(State::Pending((location, ticket))))
    }

    fn ticket(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        Ok(self.0.ticket(py)?.1)
    }

    fn restore(
        &self,
        py: Python<'_>,
        #[pyo3(from_py_with = state)] state: StreamState,
    ) -> PyResult<Self> {
        self.derive(py, |stream| stream.restore(&state))
    }

    fn adopt(&self, py: Python<'_>, ticket: &[u8]) -> PyResult<Self> {
        self.derive(py, |stream| stream.adopt(ticket))
    }

    fn generation(&self, py: Python<'_>) -> PyResult<u64> {
        self.run(py, |stream| Ok(stream.reader().generation()))
    }

    fn sample_count(&self, py: Python<'_>) -> PyResult<u64> {
        self.run(py, hpf_format::Stream::sample_count)
    }

    fn batch_count(
        &self,
        py: Python<'_>,
        #[pyo3(from_py_with = ranks)] ranks: Ranks,
    ) -> PyResult<u64> {
        self.run(py, |stream| stream.batch_count(ranks.world_size))
    }

    /// The start of `epoch`: in the job of `state`, or else in a new one.
    fn start(
        &self,
        py: Python<'_>,
        epoch: &Bound<'_, PyAny>,
        of: &Bound<'_, PyAny>,
    ) -> PyResult<String> {
        let epoch = named(py, "epoch", number(epoch))?;
        match arguments::optional(of, state)? {
            Some(state) => json(&state.with_epoch(epoch)),
            None => json(&self.run(py, |stream| Ok(stream.start(epoch)))?),
        }
    }

    fn advance(
        &self,
        py: Python<'_>,
        #[pyo3(from_py_with = state)] state: StreamState,
        #[pyo3(from_py_with = ranks)] ranks: Ranks,
        batches: u64,
    ) -> PyResult<String> {
        json(&self.run(py, |stream| stream.advance(&state, ranks, batches))?)
    }

    fn batches_left(
        &self,
        py: Python<'_>,
        #[pyo3(from_py_with = state)] state: StreamState,
        #[pyo3(from_py_with = ranks)] ranks: Ranks,
    ) -> PyResult<u64> {
        self.run(py, |stream| stream.batches_left(&state, ranks))
    }

    fn batches(
        &self,
        py: Python<'_>,
        #[pyo3(from_py_with = state)] state: StreamState,
        #[pyo3(from_py_with = ranks)] ranks: Ranks,
        transform: Option<Py<PyAny>>,
    ) -> PyResult<Batches> {
        self.run(py, |stream| {
            let inner = Mutex::new(Some(Box::new(stream.batches(&state, ranks)?)));
            Ok(Batches {
                inner,
                shape: Shape::of(stream, transform),
                process: fork::this_process(),
            })
        })
    }

    /// A batch of any one sample, which shows what the others are like.
    fn example<'py>(
        &self,
        py: Python<'py>,
        transform: Option<Py<PyAny>>,
    ) -> PyResult<Bound<'py, PyList>> {
        let (sample, shape) =
            self.run(py, |stream| Ok((stream.first_sample()?, Shape::of(stream, transform))))?;
        shape.items(py, sample.as_slice())
    }
}

#[pyclass(module = "hpf._native", frozen)]
pub(crate) struct Batches {
    /// Locked only without the GIL.
    inner: Mutex<Option<Box<hpf_format::Batches>>>,
    shape: Shape,
    process: u32,
}

#[pymethods]
impl Batches {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyList>>> {
        if self.process != fork::this_process() {
            return Err(PyRuntimeError::new_err(
                "a loop over a stream cannot continue after a fork",
            ));
        }
        loop {
            let next = py.detach(|| {
                let mut inner = self.inner.lock().unwrap_or_else(PoisonError::into_inner);
                let Some(batches) = inner.as_mut() else { return Ok(Some(None)) };
                batches.wait(TICK)?.then(|| batches.next().transpose()).transpose()
            });
            match next.map_err(raise)? {
                Some(batch) => return batch.map(|it| self.shape.items(py, &it)).transpose(),
                None => py.check_signals()?,
            }
        }
    }
}

impl Drop for Batches {
    fn drop(&mut self) {
        if self.process != fork::this_process() {
            // Its threads are the parent's, and may have held a lock at the `fork`.
            std::mem::forget(std::mem::take(&mut self.inner));
        }
    }
}

/// How a sample becomes an item.
struct Shape {
    is_grouped: bool,
    transform: Option<Py<PyAny>>,
}

impl Shape {
    fn of(stream: &hpf_format::Stream, transform: Option<Py<PyAny>>) -> Self {
        Self { is_grouped: stream.options().selection.samples, transform }
    }

    /// Each sample as a `Dataset` gives it.
    fn items<'py>(&self, py: Python<'py>, batch: &[Sample]) -> PyResult<Bound<'py, PyList>> {
        let mut contents = contents::copy_all(py, batch)?.into_iter();
        let mut items = Vec::with_capacity(batch.len());
        for sample in batch {
            let content = if self.is_grouped {
                let files = PyDict::new(py);
                for ((name, _), bytes) in sample.files().zip(&mut contents) {
                    contents::add_to_sample(&files, name, bytes)?;
                }
                Some(files.into_any())
            } else {
                contents.next().map(Bound::into_any)
            };
            let item = (names::decode(py, sample.name())?, content);
            items.push(match &self.transform {
                Some(transform) => {
                    transform.bind(py).call1(item).map_err(|it| unless_stop(py, it))?
                }
                None => item.into_bound_py_any(py)?,
            });
        }
        PyList::new(py, items)
    }
}

/// A `StopIteration` from a transform would pass for the end of the epoch.
fn unless_stop(py: Python<'_>, error: PyErr) -> PyErr {
    if !error.is_instance_of::<PyStopIteration>(py) {
        return error;
    }
    let replaced = PyRuntimeError::new_err("the transform raised StopIteration");
    replaced.set_cause(py, Some(error));
    replaced
}

fn state(json: &Bound<'_, PyAny>) -> PyResult<StreamState> {
    serde_json::from_str(json.extract()?).map_err(|error| {
        PyValueError::new_err(format!("this is not what a stream's `state_dict` gave: {error}"))
    })
}

fn json(state: &StreamState) -> PyResult<String> {
    serde_json::to_string(state).map_err(|error| PyRuntimeError::new_err(error.to_string()))
}

/// A rank, a world size and a number of workers.
fn ranks(numbers: &Bound<'_, PyAny>) -> PyResult<Ranks> {
    let [rank, world_size, workers] = [0, 1, 2].map(|index| number(&numbers.get_item(index)?));
    Ok(Ranks { rank: rank?, world_size: world_size?, workers: workers? })
}
