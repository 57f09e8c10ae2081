//! Drives the real `hpf` binary, as a user would.
//!
//! The `concurrency`, `dfs`, `growth` and `kills` modules are small by default. For their full sizes:
//!
//! ```text
//! HPF_TEST_FULL=1 cargo test --release -p hpf-cli --test cli -- --include-ignored
//! ```

#![allow(clippy::unwrap_used, clippy::panic)] // In a test's helpers too, a panic is the verdict.

mod support;

mod bad_input;
mod bundle;
mod compact;
mod concurrency;
mod damage;
mod delete;
mod dfs;
mod diff;
mod erase;
mod export;
mod extract;
mod full_disk;
mod get;
mod globs;
mod growth;
mod history;
mod import;
mod interrupts;
mod kills;
mod links;
mod lists;
mod localize;
mod ls;
#[cfg(feature = "mount")]
mod mount;
mod mv_cp;
mod other_archivers;
mod owners;
mod pack;
mod permissions;
mod put_rm;
#[cfg(all(feature = "s3", feature = "hdfs"))]
mod remote;
mod repack;
mod round_trip;
mod skips;
mod staleness;
mod sync;
mod terminal;
mod usage;
#[cfg(feature = "web")]
mod web;
