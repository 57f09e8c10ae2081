//! The changes that can be made to the namespace, and how each can end.
//!
//! These types are also the edit log's format, so the order of variants and fields is fixed by
//! `spec/dfs.md`.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use crate::path::DfsPath;
use crate::{Error, ErrorKind, Id, Layout, Result, Server};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Edit {
    /// Opens a write, whose file takes the request's id. It reserves nothing but fails early.
    Begin {
        path: DfsPath,
        overwrite: bool,
    },
    /// Turns a write into a file with blocks of these lengths, all at once.
    Finish {
        file: Id,
        path: DfsPath,
        overwrite: bool,
        layout: Layout,
        blocks: Vec<u32>,
    },
    Abandon {
        file: Id,
    },
    MakeFolder {
        path: DfsPath,
    },
    Rename {
        from: DfsPath,
        to: DfsPath,
    },
    Remove {
        path: DfsPath,
        recursive: bool,
    },
    /// The name server's own record, which begins its term or changes its data servers.
    Enlist {
        term: Term,
        roster: Roster,
    },
    /// Gives up the blocks of files that the namespace has never heard of.
    Discard {
        files: Vec<Id>,
    },
    /// Closes a write, and leaves its blocks as unknown ones. Another log may have finished it.
    Release {
        file: Id,
    },
}

/// One name server's time in charge of the log. A later one compares greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Term {
    /// Grows with each `--recover`, which shuts out every earlier folder for good.
    pub(crate) recovery: u64,
    /// Grows with each start.
    pub(crate) start: u64,
    /// Tells apart two name servers that chose the same numbers.
    pub(crate) id: Id,
}

/// The data servers that keep a copy of the log.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Roster {
    /// How many data servers sync a record before it is acknowledged.
    pub(crate) copies: u8,
    pub(crate) servers: Vec<Server>,
}

/// How an edit ended. The name server remembers it, and gives it again to a retry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
    Done,
    NotFound,
    Exists,
    BelowAFile,
    NotEmpty,
    IntoItself,
    IsTheRoot,
    PastALimit,
    NoSuchWrite,
}

impl Outcome {
    /// The error, if it is one, about the path or paths in `subject`.
    pub(crate) fn about(self, subject: impl Display) -> Result<()> {
        if self == Self::Done { Ok(()) } else { Err(self.error(subject)) }
    }

    pub(crate) fn error(self, subject: impl Display) -> Error {
        use ErrorKind::{AlreadyExists, Expired, InvalidInput, IsAFolder, NotAFolder, NotFound};
        let (kind, what, hint) = match self {
            Self::Done | Self::NotFound => {
                (NotFound, "no such file or folder", "`hpf dfs ls` lists a folder")
            }
            Self::Exists => (AlreadyExists, "it exists already", "remove it, or use another path"),
            Self::BelowAFile => {
                (NotAFolder, "a file is where a folder should be", "check the path")
            }
            Self::NotEmpty => {
                (IsAFolder, "the folder is not empty", "`-r` removes it with everything in it")
            }
            Self::IntoItself => {
                (InvalidInput, "a folder cannot go inside itself", "check the path")
            }
            Self::IsTheRoot => {
                (InvalidInput, "the root cannot be moved or removed", "name what is in it instead")
            }
            Self::PastALimit => {
                (InvalidInput, "a path or a file would pass a limit", "use shorter paths")
            }
            Self::NoSuchWrite => (
                Expired,
                "the name server heard nothing from this writer for too long, and discarded its file",
                "write it again",
            ),
        };
        Error::new(kind, format_args!("{subject}: {what}")).with_hint(hint)
    }
}
