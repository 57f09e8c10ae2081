//! `hpf._native`: the calls that the classes in `python/hpf` are made of.
//!
//! Whatever can wait for a disk, a network or a lock runs without the GIL.

// pyo3 passes arguments by value.
#![allow(clippy::needless_pass_by_value)]

mod arguments;
mod contents;
mod dataset;
mod errors;
mod file;
mod fork;
mod interrupt;
mod jobs;
mod location;
mod metadata;
mod names;
mod opened;
mod reader;
mod shared;
mod stream;
mod waits;
mod writer;

// Python aligns its objects to 16 bytes, so a field that needs more must be boxed.
const _: () = assert!(align_of::<(dataset::Dataset, reader::Reader, file::File)>() <= 16);
const _: () = assert!(align_of::<(stream::Stream, stream::Batches, writer::Writer)>() <= 16);

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::jobs::{
        edits::{copy, erase, rename},
        history::{info, log, restore, tag, untag},
        transfers::{export, extract, import_, localize, pack},
        upkeep::{compact, repair, verify},
    };
    #[pymodule_export]
    use crate::{
        dataset::Dataset, file::File, fork::after_fork, location::absolute, reader::Reader,
        stream::Batches, stream::Stream, writer::Writer,
    };

    #[pymodule_init]
    #[allow(clippy::unnecessary_wraps)] // pyo3 asks for this signature.
    fn init(_module: &pyo3::Bound<'_, pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        crate::waits::watch();
        Ok(())
    }

    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}
