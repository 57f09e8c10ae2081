//! The one error type. It says what happened, in values; the program that shows it adds the advice
//! that only it can word, such as which flag to pass.

mod cause;
mod escape;

use std::borrow::Cow;
use std::{fmt, io};

pub use cause::{Cause, Corruption, DeadEnd};
pub use escape::escape;
pub(crate) use escape::escape_path;

/// The result of any call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for programs that react to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The archive has no such entry, tag or generation. Damage is never reported this way.
    NotFound,
    /// The entry is of another kind than the call needs, such as a folder given to a get.
    WrongKind,
    /// A name, option or source is not acceptable, or is past a limit.
    InvalidInput,
    /// There is no archive at the location.
    NoArchive,
    /// The archive needs a newer version of hpf.
    Unsupported,
    /// A file of the archive is missing, cut short or fails its checksum.
    Damaged,
    /// The generation being read has left the history; see [`Reader::follow`](crate::Reader::follow).
    Expired,
    /// The change cannot be made in the archive's present state. Nothing was committed.
    Conflict,
    /// The store was lost while committing, so the commit may or may not have happened.
    OutcomeUnknown,
    /// The job was asked to stop; see [`Archive::with_interrupt`](crate::Archive::with_interrupt).
    Interrupted,
    /// The store or a local file failed.
    Io,
}

/// A failure, with a message that names the file or entry and the cause.
///
/// Names in the message have their control characters escaped, so it is safe to print.
///
/// ```
/// use hpf_format::{Cause, ErrorKind, Reader};
///
/// let error = Reader::open("/no/such/archive.hpf").unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::NoArchive);
/// assert!(matches!(error.cause(), Cause::NoArchive { archive } if archive.ends_with(".hpf")));
/// assert!(error.hint().is_some());
/// ```
#[derive(Debug)]
pub struct Error(Box<Details>);

#[derive(Debug)]
struct Details {
    cause: Cause,
    /// The entry that could not be read because of it.
    entry: Option<String>,
    /// The generation in which the failed job had committed some of its work.
    checkpoint: Option<u64>,
    hint: Option<Cow<'static, str>>,
    is_fatal: bool,
}

impl Error {
    /// An error from code that builds on this crate: a message, or an error of its own, which
    /// [`Cause::Other`] gives back. Pass the names in it through [`escape`](crate::name::escape).
    pub fn new(
        kind: ErrorKind,
        error: impl Into<Box<dyn std::error::Error + Send + Sync>>,
    ) -> Self {
        Cause::Other { kind, error: error.into() }.into()
    }

    /// A failed attempt to `action` the thing called `subject`.
    #[cold]
    pub fn io(subject: impl fmt::Display, action: &str, source: impl Into<io::Error>) -> Self {
        Cause::Io { subject: subject.to_string(), action: action.into(), source: source.into() }
            .into()
    }

    #[cold]
    pub(crate) fn refused(
        kind: ErrorKind,
        subject: impl fmt::Display,
        reason: impl Into<Cow<'static, str>>,
    ) -> Self {
        Cause::Refused { kind, subject: subject.to_string(), reason: reason.into() }.into()
    }

    pub(crate) fn invalid(
        subject: impl fmt::Display,
        reason: impl Into<Cow<'static, str>>,
    ) -> Self {
        Self::refused(ErrorKind::InvalidInput, subject, reason)
    }

    pub(crate) fn conflict(subject: impl fmt::Display, reason: &'static str) -> Self {
        Self::refused(ErrorKind::Conflict, subject, reason)
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.cause.kind()
    }

    /// Just what went wrong, with its values.
    pub fn cause(&self) -> &Cause {
        &self.0.cause
    }

    /// A next step for the person who sees this error, if there is one.
    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref().or(self.0.cause.hint())
    }

    /// Sets the [`hint`](Self::hint).
    #[must_use]
    pub fn with_hint(mut self, hint: impl Into<Cow<'static, str>>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// The failed call to a store or a local file, if that is the cause.
    pub fn io_error(&self) -> Option<&io::Error> {
        std::error::Error::source(self)?.downcast_ref()
    }

    /// Whether this says only that there is no such entry, or none of the kind that was asked for.
    pub fn is_missing(&self) -> bool {
        matches!(self.kind(), ErrorKind::NotFound | ErrorKind::WrongKind)
    }

    /// `None` if this [`is_missing`](Self::is_missing), and otherwise the error again.
    pub fn unless_missing<T>(self) -> Result<Option<T>> {
        if self.is_missing() { Ok(None) } else { Err(self) }
    }

    /// Says which entry could not be read because of this.
    #[cold]
    pub(crate) fn while_reading(mut self, entry: impl fmt::Display) -> Self {
        self.0.entry = Some(entry.to_string());
        self
    }

    pub(crate) fn after_checkpoint(mut self, generation: Option<u64>) -> Self {
        self.0.checkpoint = generation;
        self
    }

    /// Marks this as the failure of a whole store, not of one file in it.
    pub(crate) fn fatal(mut self) -> Self {
        self.0.is_fatal = true;
        self
    }

    /// Whether every later entry would fail in the same way, so that skipping this one is no use.
    pub(crate) fn is_fatal(&self) -> bool {
        use io::ErrorKind::{QuotaExceeded, ReadOnlyFilesystem, StorageFull};
        self.0.is_fatal
            || matches!(self.kind(), ErrorKind::Expired | ErrorKind::Interrupted)
            || matches!(
                self.io_error().map(io::Error::kind),
                Some(StorageFull | QuotaExceeded | ReadOnlyFilesystem)
            )
    }
}

pub(crate) trait IgnoreDamage<T> {
    /// Turns damage, and no other error, into `None`.
    fn ignore_damage(self) -> Result<Option<T>>;
}

impl<T> IgnoreDamage<T> for Result<T> {
    fn ignore_damage(self) -> Result<Option<T>> {
        match self {
            Err(error) if error.kind() == ErrorKind::Damaged => Ok(None),
            result => result.map(Some),
        }
    }
}

impl From<Cause> for Error {
    #[cold]
    fn from(cause: Cause) -> Self {
        Self(Box::new(Details {
            cause,
            entry: None,
            checkpoint: None,
            hint: None,
            is_fatal: false,
        }))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(entry) = &self.0.entry {
            write!(f, "cannot read {entry}: ")?;
        }
        self.0.cause.fmt(f)?;
        self.0.checkpoint.map_or(Ok(()), |generation| {
            write!(
                f,
                "; the work up to the last checkpoint is committed, as generation {generation}"
            )
        })
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match &self.0.cause {
            Cause::Other { error, .. } => error.source(),
            cause => cause.source(),
        }
    }
}

/// The [`Error`] stays inside, and [`io::Error::downcast`] gives it back.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match error.kind() {
            ErrorKind::NotFound | ErrorKind::NoArchive => io::ErrorKind::NotFound,
            ErrorKind::InvalidInput | ErrorKind::WrongKind => io::ErrorKind::InvalidInput,
            ErrorKind::Damaged => io::ErrorKind::InvalidData,
            _ => error.io_error().map_or(io::ErrorKind::Other, Self::kind),
        };
        Self::new(kind, error)
    }
}
