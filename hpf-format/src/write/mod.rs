//! Writing: from entries, through compression on every core and into parts, to a commit.
//!
//! ```text
//! Writer -> Packer -> Batch (screened, then encoded, on the pool) -> Sink -> Staged -> append
//! ```

mod append;
mod batch;
mod committing;
mod conflicts;
mod dictionary;
mod encoder;
mod known;
mod large;
mod options;
mod originals;
mod packer;
mod repeats;
mod sink;
mod source;
mod staging;
mod writer;

pub(crate) use append::Append;
pub(crate) use conflicts::Conflicts;
pub use options::WriterOptions;
pub(crate) use originals::Originals;
pub(crate) use packer::Packer;
pub(crate) use repeats::Repeat;
pub use source::Source;
pub(crate) use source::attributes::{AttributeReader, Ids};
pub(crate) use source::local::{
    Description, MOUNT_POINT, SEARCH, SourceReader, Stat, SteadyFile, open_folder,
    resolve_existing_part, unreadable,
};
pub(crate) use source::stored::{StoredPath, describe, unless_fatal};
pub(crate) use source::{SourceLocation, privacy};
pub use staging::{CommitOptions, StagedChanges};
pub use writer::{Content, Writer};
