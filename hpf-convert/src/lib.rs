//! Moves data between hpf archives and the formats that it already sits in.
//!
//! - [`Import`] reads tars, zips, HARs, SequenceFiles, MapFiles, Java HPF archives and hpf's own.
//! - [`Export`] writes a tar.
//! - [`Localize`] extracts the builds of files that suit one operating system.

mod detect;
mod encoding;
mod export;
mod fault;
mod hadoop;
mod hard_links;
mod hpf;
mod import;
mod limits;
mod localize;
mod member;
mod os_release;
mod source;
mod tar;
#[cfg(feature = "testing")]
#[doc(hidden)]
pub mod testing;
mod zip;

pub use encoding::Encoding;
pub use export::{Export, Exported};
pub use import::{Import, Imported, OnConflict};
pub use localize::Localize;
pub use source::Input;
