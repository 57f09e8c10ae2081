//! The generation that a reader is on, and how it gets to the same or the newest one.

use std::sync::OnceLock;

use hpf_format::{ErrorKind, Reader, Result};

use crate::location::Location;
use crate::shared::Reopen;

/// A location, the reader's own ticket, and whether it follows.
pub(crate) type Ticket = (Location, Vec<u8>, bool);

pub(crate) struct Opened {
    pub(crate) reader: Reader,
    location: Location,
    /// Whether to move to the newest generation when this one expires.
    pub(crate) follows: bool,
    /// The number of keys, once they have been counted.
    pub(crate) len: OnceLock<u64>,
}

impl Opened {
    /// Opens a generation or tag, or else follows the newest generation.
    pub(crate) fn new(location: Location, at: Option<&str>) -> Result<Self> {
        let reader = location.open(at)?;
        Ok(Self { reader, location, follows: at.is_none(), len: OnceLock::new() })
    }

    /// The same, on whatever generation `step` moves the reader to.
    pub(crate) fn moved<T>(
        &self,
        step: impl FnOnce(&mut Reader) -> Result<T>,
    ) -> Result<(Self, T)> {
        let (mut reader, location) = (self.reader.clone(), self.location.clone());
        step(&mut reader)
            .map(|result| (Self { reader, location, len: OnceLock::new(), ..*self }, result))
    }
}

impl Reopen for Opened {
    type Ticket = Ticket;

    fn ticket(&self) -> Ticket {
        (self.location.clone(), self.reader.ticket(), self.follows)
    }

    fn reopen(&(ref location, ref ticket, follows): &Ticket) -> Result<Self> {
        let reader = match Reader::resume(location.archive()?, ticket) {
            Err(error) if follows && error.kind() == ErrorKind::Expired => location.open(None),
            reader => reader,
        }?;
        Ok(Self { reader, location: location.clone(), follows, len: OnceLock::new() })
    }
}
