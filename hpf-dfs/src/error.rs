//! The one error type, which is also what a server sends when it refuses a request.

use std::path::Path;
use std::{fmt, io};

use hpf_format::name::escape;
use serde::{Deserialize, Serialize};

/// The result of any call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for programs that react to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// There is no such file, folder or block.
    NotFound,
    /// The path is taken.
    AlreadyExists,
    /// A file is where a folder is needed.
    NotAFolder,
    /// A folder is where a file is needed, or is not empty.
    IsAFolder,
    /// A read runs past the end of the file.
    PastTheEnd,
    /// A path, option or request is not acceptable, or is past a limit.
    InvalidInput,
    /// The name server is in safe mode, and changes nothing.
    SafeMode,
    /// The token is missing or wrong, or the request comes from another site or cluster.
    Denied,
    /// A server cannot be reached, or too few data servers can.
    Unavailable,
    /// Too few data servers have room.
    Full,
    /// Stored bytes fail their checksum.
    Damaged,
    /// The writer was silent for so long that the name server gave its file up.
    Expired,
    /// The name server was lost during a change, which may or may not have happened.
    OutcomeUnknown,
    /// A disk or a local file failed.
    #[serde(other)]
    Io,
}

/// Whether the same request might yet succeed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Retry {
    Never,
    /// The server expects to take it in a moment.
    Soon,
    /// The server has yet to leave the safe mode that it started in.
    OnceStarted,
    /// No connection was made.
    NotSent,
    /// The server may have acted on it.
    NoReply,
    /// The server has logged the change, and cannot tell yet whether it will stand.
    Undecided,
}

/// A failure, with a message that names the path or server and the cause.
///
/// Control characters in the message are escaped, so it is safe to print.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    hint: Option<String>,
    pub(crate) retry: Retry,
}

impl Error {
    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// A next step for the person who sees this error, if there is one.
    pub fn hint(&self) -> Option<&str> {
        self.hint.as_deref()
    }

    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: printable(message), hint: None, retry: Retry::Never }
    }

    pub(crate) fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    /// A failed attempt to `action` the local file at `path`.
    pub(crate) fn io(path: &Path, action: &str, cause: impl Into<io::Error>) -> Self {
        match cause.into().downcast::<Self>() {
            Ok(ours) => ours,
            Err(cause) => {
                let (kind, hint) = match cause.kind() {
                    io::ErrorKind::StorageFull => (ErrorKind::Full, "free some space"),
                    _ => (ErrorKind::Io, "check the path, its permissions and its disk"),
                };
                Self::new(kind, format_args!("{}: cannot {action}: {cause}", path.display()))
                    .with_hint(hint)
            }
        }
    }

    pub(crate) fn with_hint(self, hint: impl fmt::Display) -> Self {
        Self { hint: Some(printable(hint)), ..self }
    }

    pub(crate) fn is_unanswered(&self) -> bool {
        matches!(self.retry, Retry::NotSent | Retry::NoReply)
    }

    pub(crate) fn with_retry(self, retry: Retry) -> Self {
        Self { retry, ..self }
    }

    /// Puts what was being done before the cause.
    pub(crate) fn about(self, subject: impl fmt::Display) -> Self {
        Self { message: printable(format_args!("{subject}: {}", self.message)), ..self }
    }

    /// The error in a server's reply, whose text is no more trusted than a name.
    pub(crate) fn from_reply(body: &[u8]) -> Option<Self> {
        let sent: Self = serde_json::from_slice(body).ok()?;
        Some(Self { message: printable(&sent.message), hint: sent.hint.map(printable), ..sent })
    }
}

pub(crate) fn printable(text: impl fmt::Display) -> String {
    escape(text.to_string().as_bytes()).to_string()
}

/// The alternate form, `{:#}`, adds the hint.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.hint {
            Some(hint) if f.alternate() => write!(f, "{}; {hint}", self.message),
            _ => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Error {}

impl From<ErrorKind> for io::ErrorKind {
    fn from(kind: ErrorKind) -> Self {
        match kind {
            ErrorKind::NotFound => Self::NotFound,
            ErrorKind::AlreadyExists => Self::AlreadyExists,
            ErrorKind::NotAFolder => Self::NotADirectory,
            ErrorKind::IsAFolder => Self::IsADirectory,
            ErrorKind::PastTheEnd => Self::UnexpectedEof,
            ErrorKind::InvalidInput => Self::InvalidInput,
            ErrorKind::Full => Self::StorageFull,
            ErrorKind::Damaged => Self::InvalidData,
            _ => Self::Other,
        }
    }
}

/// The [`Error`] stays inside, and [`io::Error::downcast`] gives it back.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::new(error.kind.into(), error)
    }
}
