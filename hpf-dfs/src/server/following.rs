//! How a data server follows the name server's log.
//!
//! It asks in a loop. Each request says what it has synced, and so acknowledges the reply before,
//! and the name server holds a request until there is news. Nothing is remembered between them.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use crate::edit::Term;
use crate::protocol::calls;
use crate::state::Position;
use crate::{Id, Server};

/// The longest that a request is held.
pub(crate) const POLL: Duration = Duration::from_secs(1);

/// The bytes of a snapshot, or about those of the records, that one reply has.
pub(crate) const PIECE_LEN: u64 = 1 << 20;

calls! {
    "follow": Follow => Supply;
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Follow {
    /// An unspecified IP stands for the one that the request came from.
    pub(crate) server: Server,
    /// `None` until the server has joined one.
    pub(crate) cluster: Option<Id>,
    /// It obeys no name server of an earlier term.
    pub(crate) promised: Term,
    pub(crate) stored: Stored,
    /// Whether it keeps a log with records that the name server lacks.
    pub(crate) has_set_aside: bool,
    /// The copy that it is writing to, which is a new one while that catches up.
    pub(crate) cursor: Option<Cursor>,
    /// The snapshot that it is fetching, and the bytes that it has of that.
    pub(crate) fetched: Option<(u64, u64)>,
}

/// A data server's durable copy of the log.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stored {
    /// It has never had one. A folder of version 1 knows how far the log had got.
    Never {
        bookmark: u64,
    },
    /// It had one, so it cannot say what it has acknowledged.
    Lost,
    Through(Position),
}

impl Stored {
    pub(crate) fn position(self) -> Option<Position> {
        if let Self::Through(position) = self { Some(position) } else { None }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Cursor {
    pub(crate) position: Position,
    /// The number of the last record in its snapshot.
    pub(crate) saved: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Supply {
    /// The name server's cluster and term, which the data server promises to keep to.
    pub(crate) claim: Option<(Id, Term)>,
    /// The records after the cursor. Without them, a piece is the beginning of a new copy.
    pub(crate) records: Option<Records>,
    pub(crate) piece: Option<Piece>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Records {
    pub(crate) bytes: Binary,
    /// Whether they reach the end of the log.
    pub(crate) are_all: bool,
    /// Whether the stored copy has records that the log lacks.
    pub(crate) has_diverged: bool,
}

/// A part of the snapshot of the records up to `saved`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Piece {
    pub(crate) saved: u64,
    pub(crate) offset: u64,
    pub(crate) bytes: Binary,
    pub(crate) is_last: bool,
}

/// Bytes, which JSON has in base 64.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct Binary(pub(crate) Vec<u8>);

impl From<Binary> for String {
    fn from(bytes: Binary) -> Self {
        BASE64_STANDARD.encode(bytes.0)
    }
}

impl TryFrom<String> for Binary {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        BASE64_STANDARD.decode(text).map(Self)
    }
}

/// Reads the piece of a file that starts at `offset`. It is short only at the end.
pub(crate) fn read_piece(file: &std::fs::File, offset: u64) -> std::io::Result<Vec<u8>> {
    use std::os::unix::fs::FileExt;
    let mut bytes = vec![0; file.metadata()?.len().saturating_sub(offset).min(PIECE_LEN) as usize];
    file.read_exact_at(&mut bytes, offset).map(|()| bytes)
}
