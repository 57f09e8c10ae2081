//! The public API, called by one client at a time.

#![allow(unreachable_pub, clippy::unwrap_used, clippy::panic)]

mod batches;
mod borrowing;
mod common;
mod compact;
mod damage;
mod disk_cache;
mod erase;
mod errors;
mod failing_disk;
mod format_1;
mod golden;
mod reading;
mod remote;
mod rename;
mod repair;
mod retention;
mod sharing;
mod spec;
mod store_contract;
mod streaming;
mod tree;
mod writing;
