//! Turns the library's errors into Python's exceptions.

use std::io;

use hpf_format::{Cause, ErrorKind};
use pyo3::exceptions::{PyFileNotFoundError, PyKeyError, PyOSError, PyValueError};
use pyo3::prelude::*;

use crate::names::Name;

pyo3::import_exception!(hpf, Error);
pyo3::import_exception!(hpf, DamagedError);
pyo3::import_exception!(hpf, ExpiredError);
pyo3::import_exception!(hpf, OutcomeUnknownError);

/// The cause, and what to do about it from Python.
pub(crate) fn message(error: &hpf_format::Error) -> String {
    let hint = match error.cause() {
        Cause::NoArchive { .. } => {
            Some("check the location, or make the archive with `hpf.Writer`")
        }
        Cause::Damaged { .. } => Some("`hpf.verify` lists all damage, and `hpf.repair` mends it"),
        Cause::Expired { was_rewritten: false, .. } | Cause::NoLongerKept { .. } => {
            Some("keep a generation with `hpf.tag`, and open it with `at=` that tag")
        }
        Cause::OutsideLink { .. } => Some(
            "pass `follow_links=True` to store its target, or `keep_links=True` to store the link",
        ),
        Cause::MixedFolders { .. } => Some("`with_folder=True` puts each under its own name"),
        Cause::MassRemoval { .. } | Cause::MaybeUnmounted { .. } => {
            Some("check the source, and pass `force=True` if this is right")
        }
        Cause::UnmatchedGlob { has_folders: true, .. } => {
            Some("`recursive=True` includes everything in those folders")
        }
        Cause::SourceHasLosses { .. } => {
            Some("get them back with `hpf.import_`, then pass `accept_loss=True`")
        }
        Cause::InTheWay { .. } => Some("`overwrite=True` replaces it"),
        Cause::TagTaken { .. } | Cause::TagsInTheWay { .. } => Some("`hpf.untag` removes a tag"),
        _ => error.hint(),
    };
    hint.map_or_else(|| error.to_string(), |hint| format!("{error} ({})", with_keywords(hint)))
}

/// Respells the flags that an import's hints name as keyword arguments. A quoted command stays as it is.
fn with_keywords(hint: &str) -> String {
    let respell = |word: &str| match word.strip_prefix("--") {
        Some(flag) => {
            let name = flag.trim_end_matches(',');
            format!("`{}`{}", name.replace('-', "_"), &flag[name.len()..])
        }
        None => word.into(),
    };
    let pieces = hint.split('`').enumerate().map(|(number, piece)| match number % 2 {
        0 => piece.split(' ').map(respell).collect::<Vec<_>>().join(" "),
        _ => piece.into(),
    });
    pieces.collect::<Vec<_>>().join("`")
}

pub(crate) fn raise(error: hpf_format::Error) -> PyErr {
    if let Some(raised) = crate::waits::take_interruption() {
        return raised;
    }
    let message = message(&error);
    match error.kind() {
        _ if matches!(error.cause(), Cause::NoLongerKept { .. }) => ExpiredError::new_err(message),
        ErrorKind::NotFound | ErrorKind::WrongKind | ErrorKind::InvalidInput => {
            PyValueError::new_err(message)
        }
        ErrorKind::NoArchive => PyFileNotFoundError::new_err(message),
        ErrorKind::Damaged => DamagedError::new_err(message),
        ErrorKind::Expired => ExpiredError::new_err(message),
        ErrorKind::OutcomeUnknown => OutcomeUnknownError::new_err(message),
        // Either way it becomes a subclass, such as `PermissionError`.
        ErrorKind::Io => match error.io_error().and_then(io::Error::raw_os_error) {
            Some(code) => PyOSError::new_err((code, message)),
            None => io::Error::new(io::Error::from(error).kind(), message).into(),
        },
        _ => Error::new_err(message),
    }
}

/// For the `io::Error` of a stream, which holds one of ours.
pub(crate) fn raise_io(error: io::Error) -> PyErr {
    error.downcast().map_or_else(|other| PyOSError::new_err(other.to_string()), raise)
}

/// Whether `error`, from asking for `name`, says only that the archive has no such file.
pub(crate) fn is_missing(error: &hpf_format::Error, name: &[u8]) -> bool {
    error.is_missing() || hpf_format::name::normalize(name).is_err()
}

/// Like [`raise`], with a `KeyError` for a name that is missing.
pub(crate) fn raise_for(name: &Bound<'_, PyAny>, error: hpf_format::Error) -> PyErr {
    if !Name::of(name).is_ok_and(|name| is_missing(&error, name.as_ref())) {
        return raise(error);
    }
    let missing = PyKeyError::new_err(name.clone().unbind());
    missing.add_note(name.py(), message(&error)).err().unwrap_or(missing)
}
