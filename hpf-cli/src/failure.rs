//! Why a command ended early.

use std::io;

use hpf_format::ErrorKind;

pub(crate) type Result<T = ()> = std::result::Result<T, Failure>;

pub(crate) enum Failure {
    /// Whoever read our output has seen enough, which is no error.
    ClosedPipe,
    /// `diff --exit-code` has found some, and has said all that there is to say.
    Differences,
    Error {
        status: u8,
        message: String,
        hint: Option<String>,
    },
}

impl Failure {
    pub(crate) fn new(message: impl Into<String>, hint: &str) -> Self {
        Self::Error { status: 1, message: message.into(), hint: Some(hint.into()) }
    }

    /// A failed attempt to `action` the local file called `subject`.
    pub(crate) fn io(subject: impl std::fmt::Display, action: &str, error: io::Error) -> Self {
        match error.downcast::<hpf_format::Error>() {
            Ok(ours) => ours.into(),
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Self::ClosedPipe,
            Err(error) => hpf_format::Error::io(subject, action, error).into(),
        }
    }
}

impl From<hpf_format::Error> for Failure {
    fn from(error: hpf_format::Error) -> Self {
        let status = if error.kind() == ErrorKind::OutcomeUnknown { 4 } else { 1 };
        Self::Error {
            status,
            message: error.to_string(),
            hint: crate::hints::hint(&error).map(Into::into),
        }
    }
}
