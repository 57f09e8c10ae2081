//! What users hold to read an archive.

mod changes;
mod dataset;
mod entry_reader;
mod following;
mod list;
mod matches;
mod reader;
mod tree;
mod walk;

pub use dataset::Dataset;
pub use entry_reader::EntryReader;
pub(crate) use following::FollowingCursor;
pub use list::List;
pub use matches::Matches;
pub use reader::{Located, Reader};
pub use tree::Tree;
pub use walk::Walk;
