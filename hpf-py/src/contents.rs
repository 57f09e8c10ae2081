//! Decodes files straight into Python's `bytes`.

use std::mem::MaybeUninit;

use bytes::BufMut;
use hpf_format::name::split_sample;
use hpf_format::{Error, Fetched, Sample};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use crate::names;

/// Letting go of the GIL costs more than decoding so much.
const QUICK_SIZE: u64 = 16 << 10;

/// A copy of less than this is over before another core could help with it.
const SHARED_COPY: usize = 1 << 20;

/// The most that is fetched before it is decoded. That bounds memory, and the wait for Ctrl-C.
const RUN_FILES: usize = 2048;
const RUN_BYTES: u64 = 32 << 20;

/// A `bytes` that Python must not see until it is filled.
struct Unfilled<'py>(Bound<'py, PyBytes>, usize);

#[allow(unsafe_code)]
impl<'py> Unfilled<'py> {
    /// Each of pyo3's own ways either zeroes the memory first or copies into it.
    #[inline]
    fn new(py: Python<'py>, size: u64) -> PyResult<Self> {
        // SAFETY: without a source, this makes a `bytes` with nothing written in it, or else sets
        // an exception and returns null. No file's size is past the range of its argument.
        unsafe {
            let bytes =
                ffi::PyBytes_FromStringAndSize(std::ptr::null(), size.cast_signed() as isize);
            Ok(Self(Bound::from_owned_ptr_or_err(py, bytes)?.cast_into_unchecked(), size as usize))
        }
    }

    #[inline]
    fn buffer(&mut self) -> &mut [MaybeUninit<u8>] {
        // SAFETY: the object has that many bytes, which live as long as it does. Nothing else
        // refers to it, unless it is the shared empty one, of which nothing is lent.
        unsafe {
            std::slice::from_raw_parts_mut(ffi::PyBytes_AsString(self.0.as_ptr()).cast(), self.1)
        }
    }
}

#[inline]
pub(crate) fn read<'py>(
    py: Python<'py>,
    file: &Fetched<'_, '_>,
) -> PyResult<Result<Bound<'py, PyBytes>, Error>> {
    let mut bytes = Unfilled::new(py, file.size())?;
    let buffer = bytes.buffer();
    let filled = if file.size() <= QUICK_SIZE {
        file.read_into(buffer)
    } else {
        py.detach(|| file.read_into(buffer))
    };
    Ok(filled.map(|()| bytes.0))
}

/// Unlike `PyBytes::new`, this raises `MemoryError` and does not panic.
#[inline]
pub(crate) fn copy<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, PyBytes>> {
    let mut copy = Unfilled::new(py, bytes.len() as u64)?;
    copy.buffer().put_slice(bytes);
    Ok(copy.0)
}

/// The bytes of each file of `batch` in turn.
pub(crate) fn copy_all<'py>(
    py: Python<'py>,
    batch: &[Sample],
) -> PyResult<Vec<Bound<'py, PyBytes>>> {
    let contents = || batch.iter().flat_map(Sample::files).map(|(_, bytes)| bytes);
    if contents().map(<[u8]>::len).sum::<usize>() < SHARED_COPY {
        return contents().map(|bytes| copy(py, bytes)).collect();
    }
    let all = contents().map(|bytes| Unfilled::new(py, bytes.len() as u64));
    let mut all = all.collect::<PyResult<Vec<_>>>()?;
    let buffers: Vec<_> = all.iter_mut().map(Unfilled::buffer).collect();
    py.detach(|| Sample::copy_each(batch, buffers));
    Ok(all.into_iter().map(|bytes| bytes.0).collect())
}

/// Gives `found` each of `files` and its content, up to the first that fails.
pub(crate) fn read_all<'py, 'a, 'n>(
    py: Python<'py>,
    mut files: impl Iterator<Item = Result<Fetched<'a, 'n>, Error>> + Send,
    mut found: impl FnMut(&Fetched<'a, 'n>, Bound<'py, PyBytes>) -> PyResult<()>,
) -> PyResult<Result<(), Error>> {
    loop {
        let (mut run, mut size) = (Vec::with_capacity(files.size_hint().0.min(RUN_FILES)), 0);
        let is_last = py.detach(|| {
            while size < RUN_BYTES && run.len() < RUN_FILES {
                let Some(file) = files.next().transpose()? else { return Ok(true) };
                size += file.size();
                run.push(file);
            }
            Ok(false)
        });
        let mut all = Vec::with_capacity(run.len());
        for file in &run {
            all.push(Unfilled::new(py, file.size())?);
        }
        let jobs: Vec<_> = run.iter().zip(all.iter_mut().map(Unfilled::buffer)).collect();
        let read = if size <= QUICK_SIZE {
            Fetched::read_each(jobs)
        } else {
            py.detach(|| Fetched::read_each(jobs))
        };
        let filled = read.as_ref().map_or_else(|(index, _)| *index, |()| run.len());
        run.iter().zip(all).take(filled).try_for_each(|(file, bytes)| found(file, bytes.0))?;
        match read.map_err(|(_, error)| error).and(is_last) {
            Ok(false) => py.check_signals()?,
            end => return Ok(end.map(drop)),
        }
    }
}

/// Puts the content of the file called `name` into its sample, and returns the sample's key.
pub(crate) fn add_to_sample<'n>(
    sample: &Bound<'_, PyDict>,
    name: &'n [u8],
    content: Bound<'_, PyBytes>,
) -> PyResult<&'n [u8]> {
    let (key, extension) = split_sample(name).unwrap_or((name, b""));
    sample.set_item(names::decode(sample.py(), &extension.to_ascii_lowercase())?, content)?;
    Ok(key)
}
