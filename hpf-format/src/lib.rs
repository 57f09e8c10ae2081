//! An archive for millions of small files: one lookup finds any of them, appends rewrite nothing,
//! commits are atomic, and every byte is checksummed.
//!
//! ```
//! use hpf_format::{Reader, Writer};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("photos.hpf");
//! let mut writer = Writer::open(&path)?; // creates the archive if it is missing
//! writer.put("notes.txt", b"hello")?;
//! writer.commit()?; // dropping the writer instead discards everything
//!
//! let reader = Reader::open(&path)?;
//! assert_eq!(*reader.get_bytes("notes.txt")?, *b"hello");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! - [`Reader`] gets, streams and lists; [`Writer`] puts, removes and commits.
//! - [`Tree`] shows the names as folders, and [`Dataset`] gets files by position.
//! - [`Stream`] feeds a training job with shuffled batches.
//! - [`Pack`] and [`Extract`] move whole folders in and out, on every core.
//! - [`Archive`] has the history, and moves, copies, verifies, repairs and compacts.
//! - [`store`] is where the files live; a path means the local disk.

#[cfg(not(all(unix, target_pointer_width = "64")))]
compile_error!("hpf needs a 64-bit Unix system");

mod catalog;
mod error;
mod format;
mod history;
mod index;
mod io;
mod layer;
#[cfg(test)]
mod model_tests;
mod ops;
mod part;
mod read;
mod snapshot;
mod spill;
pub mod store;
#[cfg(feature = "testing")]
#[doc(hidden)]
pub mod testing;
mod util;
mod write;

pub use error::{Cause, Corruption, DeadEnd, Error, ErrorKind, Result};
pub use format::attributes::{Attributes, HardLink, Owner};
pub use format::manifest::Operation;
pub use format::metadata::{Entry, Kind, Metadata};
pub use format::name;
pub use format::pattern::Pattern;
pub use format::settings::Settings;
pub use format::totals::Changes;
pub use history::{At, Commit, Generation};
pub use io::{Archive, DiskCache};
pub use ops::compact::{CompactOptions, Compaction};
pub use ops::erase::{Erase, Erased};
pub use ops::event::{Action, Damage, Event};
pub use ops::extract::{Draft, Extract, Extracted, LocalOwners, Renamed};
pub use ops::pack::{OutsideLinks, Pack};
pub use ops::repair::RepairOptions;
pub use ops::repair_note::RepairNote;
pub use ops::verify::{Verification, VerifyOptions};
pub use read::{
    Batches, Dataset, EntryReader, List, Located, Ranks, Reader, Sample, Selection, Stream,
    StreamOptions, StreamState, Tree, Walk,
};
pub use snapshot::{Fetched, Info, Node};
pub use spill::{SpillLog, SpillMap};
pub use write::{Content, Source, Writer, WriterOptions};
