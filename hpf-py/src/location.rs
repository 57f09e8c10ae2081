//! Paths and URLs, with the settings that reach them.

use std::ffi::{OsStr, OsString};
use std::io;

use hpf_convert::Input;
use hpf_format::{Archive, At, Error, ErrorKind, Reader, Result, Source};
use hpf_remote::Config;
use pyo3::prelude::*;

/// The location in a form that means the same in any working directory.
#[pyfunction]
pub(crate) fn absolute(location: OsString) -> PyResult<OsString> {
    match hpf_remote::local_path(&location).map_err(invalid).map_err(crate::errors::raise)? {
        Some(path) => Ok(std::path::absolute(path)?.into()),
        None => Ok(location),
    }
}

/// An archive's path or URL, and its `storage_options`, which hold for the sources of a job too.
#[derive(Clone, FromPyObject)]
pub(crate) struct Location {
    url: OsString,
    options: Vec<(String, String)>,
}

impl Location {
    pub(crate) fn archive(&self) -> Result<Archive> {
        self.config(&self.url)?.archive(&self.url).map_err(invalid)
    }

    /// Opens a generation or tag, or else the newest generation.
    pub(crate) fn open(&self, at: Option<&str>) -> Result<Reader> {
        open(self.archive()?, at)
    }

    pub(crate) fn source(&self, location: &OsStr) -> Result<Source> {
        if !hpf_remote::is_url(location) {
            return Ok(location.into());
        }
        let (store, name) = self.config(location)?.source(location).map_err(invalid)?;
        Ok(Source::in_store(store, name))
    }

    pub(crate) fn input(&self, location: &OsStr) -> Result<Input> {
        if !hpf_remote::is_url(location) {
            return Ok(Input::path(location));
        }
        let (store, name) = self.config(location)?.input(location).map_err(invalid)?;
        Ok(Input::in_store(store, name))
    }

    /// The settings for `place`, which is the archive or a source.
    fn config(&self, place: &OsStr) -> Result<Config> {
        let options = self.options.iter().map(|(name, value)| (&**name, &**value));
        let config = Config::from_env().with_interrupt(crate::waits::should_end);
        config.with_options(&[&self.url, place], options).map_err(invalid)
    }
}

pub(crate) fn open(archive: Archive, at: Option<&str>) -> Result<Reader> {
    match parse_at(at) {
        Some(at) => Reader::open_at(archive, &at),
        None => Reader::open(archive),
    }
}

pub(crate) fn parse_at(at: Option<&str>) -> Option<At> {
    at.and_then(|at| at.parse().ok())
}

fn invalid(error: io::Error) -> Error {
    Error::new(ErrorKind::InvalidInput, error)
}
