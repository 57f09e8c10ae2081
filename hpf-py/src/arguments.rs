//! The kinds of argument that several calls take.

use std::fmt::Display;
use std::num::NonZero;

use bytesize::ByteSize;
use hpf_format::{Pattern, Selection, WriterOptions};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::errors::raise;
use crate::names::Name;

/// A whole number that is not negative. pyo3's own error for any other is an `OverflowError`.
pub(crate) fn number<T: TryFrom<i128>>(value: &Bound<'_, PyAny>) -> PyResult<T> {
    let number: i128 = value.extract()?;
    T::try_from(number).map_err(|_| PyValueError::new_err(format!("{number} is out of range")))
}

pub(crate) fn threads(value: &Bound<'_, PyAny>) -> PyResult<Option<NonZero<usize>>> {
    let none = || PyValueError::new_err("there must be at least one thread");
    optional(value, |value| NonZero::new(number(value)?).ok_or_else(none))
}

/// A number of bytes, or text such as `64MiB`.
pub(crate) fn size(value: &Bound<'_, PyAny>) -> PyResult<u64> {
    let Ok(text) = value.extract::<&str>() else { return number(value) };
    let wrong = |_| PyValueError::new_err(format!("{text:?} is not a size such as 64MiB or 1.5G"));
    text.trim().parse().map(|size: ByteSize| size.0).map_err(wrong)
}

pub(crate) fn optional<T>(
    value: &Bound<'_, PyAny>,
    parse: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<T>,
) -> PyResult<Option<T>> {
    (!value.is_none()).then(|| parse(value)).transpose()
}

/// Puts an argument's name in front of what is wrong with it.
pub(crate) fn named<T>(py: Python<'_>, name: impl Display, parsed: PyResult<T>) -> PyResult<T> {
    parsed.map_err(|error| {
        PyErr::from_type(error.get_type(py), format!("{name}: {}", error.value(py)))
    })
}

/// A struct of options. pyo3 would bury the error of a field under a `TypeError` of its own.
pub(crate) fn fields<T>(value: &Bound<'_, PyAny>) -> PyResult<T>
where
    T: for<'a, 'py> FromPyObject<'a, 'py, Error = PyErr>,
{
    value.extract().map_err(|error: PyErr| error.cause(value.py()).unwrap_or(error))
}

pub(crate) fn name(value: &Bound<'_, PyAny>) -> PyResult<Vec<u8>> {
    Ok(Name::of(value)?.as_ref().into())
}

pub(crate) fn names(values: &Bound<'_, PyAny>) -> PyResult<Vec<Vec<u8>>> {
    crate::names::refuse_single(values)?;
    values.try_iter()?.map(|value| name(&value?)).collect()
}

pub(crate) fn pattern(value: &Bound<'_, PyAny>) -> PyResult<Pattern> {
    value.extract::<&str>()?.parse().map_err(raise)
}

/// One glob, several, or `None`.
pub(crate) fn patterns(values: &Bound<'_, PyAny>) -> PyResult<Vec<Pattern>> {
    if values.is_none() || values.extract::<&str>().is_ok() {
        return optional(values, pattern).map(Vec::from_iter);
    }
    values.try_iter()?.map(|value| pattern(&value?)).collect()
}

/// A prefix, a glob or `None`, and whether to group files into samples.
pub(crate) fn selection(value: &Bound<'_, PyAny>) -> PyResult<Selection> {
    let mut selection = Selection::default();
    selection.prefix = named(value.py(), "prefix", name(&value.get_item(0)?))?;
    selection.pattern = named(value.py(), "glob", optional(&value.get_item(1)?, pattern))?;
    selection.samples = value.get_item(2)?.is_truthy()?;
    Ok(selection)
}

/// The keyword arguments that `hpf.Settings` lists.
pub(crate) fn settings(keywords: &Bound<'_, PyAny>) -> PyResult<WriterOptions> {
    let mut options = WriterOptions::default();
    for (keyword, value) in keywords.cast::<PyDict>()? {
        let parsed = match keyword.extract()? {
            "level" => optional(&value, number).map(|it| options.level = it),
            "part_size" => optional(&value, size).map(|it| options.part_size = it),
            "shard_capacity" => optional(&value, number).map(|it| options.shard_capacity = it),
            "keep" => optional(&value, number).map(|it| options.keep = it),
            "keep_days" => optional(&value, number).map(|it| options.keep_days = it),
            "threads" => threads(&value).map(|it| options.threads = it),
            _ => Err(PyTypeError::new_err("there is no such argument")),
        };
        named(value.py(), &keyword, parsed)?;
    }
    Ok(options)
}
