//! Copies an archive's own files as they are, checking each on the way: to another store, or into one file.

mod bundle;
mod file;
mod send;
mod sync;

pub use bundle::Bundle;
pub(super) use file::Item;
pub use sync::{SyncOptions, Synced};
