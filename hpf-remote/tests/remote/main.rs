//! The stores, against mock servers and real ones. To run those that need the real ones:
//!
//! ```text
//! scripts/with-servers scripts/test-remote
//! ```

#![allow(clippy::unwrap_used, clippy::panic)] // In a test's helpers too, a panic is the verdict.

mod azure;
mod changes;
mod contract;
#[cfg(feature = "dfs")]
mod dfs;
mod faults;
mod google;
mod hdfs_failover;
mod hdfs_privacy;
mod hosts;
mod locations;
mod s3_erasure;
mod s3_listing;
mod s3_replies;
mod s3_tls;
mod s3_uploads;

use std::fmt::Debug;
use std::io;

use hpf_format::store::Store;

fn write(store: &dyn Store, path: &str, bytes: &[u8]) -> io::Result<()> {
    let mut file = store.create(path)?;
    file.write_record(bytes)?;
    file.finish()
}

fn noise(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(len as u64).fill(&mut bytes);
    bytes
}

/// Checks that it failed with `text` in its message.
#[track_caller]
fn fails<T: Debug>(result: io::Result<T>, text: &str) -> io::Error {
    let error = result.unwrap_err();
    assert!(error.to_string().contains(text), "{text:?} is not in: {error}");
    error
}

/// The first line of the listing of a store's root.
fn first_name(store: &dyn Store) -> io::Result<Option<String>> {
    Ok(store.list("")?.next().transpose()?.map(|file| file.name))
}
