//! Reads one version of a file at any offset.

use std::io::{Read, Seek, SeekFrom};
use std::sync::{Arc, Mutex, PoisonError};

use hpf_format::EntryReader;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::errors::raise_io;
use crate::opened::Opened;

#[pyclass(module = "hpf._native", frozen)]
pub(crate) struct File {
    #[pyo3(get)]
    size: u64,
    content: Mutex<EntryReader>,
    /// Tells a child of `fork` that the reader's locks may be in use.
    _reader: Arc<Opened>,
}

impl File {
    pub(crate) fn new(file: EntryReader, reader: Arc<Opened>) -> Self {
        Self { size: file.metadata().size(), content: Mutex::new(file), _reader: reader }
    }
}

#[pymethods]
impl File {
    /// Gives fewer than `len` bytes only at the end of the file.
    fn read_at<'py>(&self, py: Python<'py>, at: u64, len: u64) -> PyResult<Bound<'py, PyBytes>> {
        let len = len.min(self.size.saturating_sub(at)) as usize;
        PyBytes::new_with(py, len, |out| {
            let read = py.detach(|| {
                let mut file = self.content.lock().unwrap_or_else(PoisonError::into_inner);
                file.seek(SeekFrom::Start(at)).and_then(|_| file.read_exact(out))
            });
            read.map_err(raise_io)
        })
    }
}
