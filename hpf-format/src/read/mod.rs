//! What users hold to read an archive.

mod dataset;
mod entry_reader;
mod following;
mod list;
mod reader;
mod selection;
mod stream;
mod tree;
mod walk;

pub use dataset::Dataset;
pub use entry_reader::EntryReader;
pub(crate) use following::FollowingCursor;
pub use list::List;
pub use reader::{Located, Reader};
pub use selection::Selection;
pub use stream::{Batches, Ranks, Sample, Stream, StreamOptions, StreamState};
pub use tree::Tree;
pub use walk::Walk;

/// For bytes that no `ticket` method of this release has made.
fn bad_ticket(archive: &crate::Archive) -> crate::Error {
    crate::Error::invalid(archive, "not a ticket from this version of hpf")
}
