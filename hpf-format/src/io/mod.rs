//! The bytes of an archive's files, whether the store maps them or serves ranges of them.
//!
//! A [`DataFile`] lends a range from its mapping, or else looks in a cache and then asks the store.
//! What is about to be read gets into that cache early, in few requests that are in flight together:
//! by [`fetch_ranges`] when the caller knows what it wants, and by reading ahead when it scans.
//! Nothing here checks bytes, so it can change how long a read takes, but never its result.

mod ahead;
mod archive;
mod bundle;
mod cache;
mod context;
mod disk;
mod disk_cache;
mod file;
mod finishing;
mod pieces;
mod plan;
mod uploads;

pub use archive::Archive;
pub(crate) use cache::FetchGuard;
pub(crate) use context::ReadContext;
pub use disk_cache::DiskCache;
pub(crate) use file::{DataFile, SEVERAL_PAGES};
pub(crate) use pieces::{Piece, Pieces};
pub(crate) use plan::{
    BATCH_LEN, BATCH_RANGES, MAX_GAP, fetch_ranges, read_in_parallel, read_ranges,
};
pub(crate) use uploads::{Output, Uploads};
