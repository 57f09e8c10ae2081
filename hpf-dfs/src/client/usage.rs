//! Counts what a client is asked to do.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use hpf_format::store::Usage;

use super::Client;
use crate::Result;
use crate::protocol::Call;

/// It has no lock for a `fork` to copy.
#[derive(Default)]
pub(super) struct Counts {
    pub(super) reads: AtomicU64,
    pub(super) lists: AtomicU64,
    pub(super) writes: AtomicU64,
    pub(super) deletes: AtomicU64,
    pub(super) bytes_read: AtomicU64,
    pub(super) bytes_written: AtomicU64,
}

impl Client {
    /// What this client and its clones have done so far, leaving out retries and replicas.
    ///
    /// Any question to the name server counts as a listing, and making a folder or a rename as a
    /// write.
    pub fn usage(&self) -> Usage {
        let (counts, mut usage) = (&self.0.counts, Usage::default());
        usage.reads = counts.reads.load(Relaxed);
        usage.lists = counts.lists.load(Relaxed);
        usage.writes = counts.writes.load(Relaxed);
        usage.deletes = counts.deletes.load(Relaxed);
        usage.bytes_read = counts.bytes_read.load(Relaxed);
        usage.bytes_written = counts.bytes_written.load(Relaxed);
        usage
    }

    /// Makes a call that counts as a listing.
    pub(super) fn look_up<C: Call>(&self, call: &C) -> Result<C::Reply> {
        self.0.counts.lists.fetch_add(1, Relaxed);
        self.call(call)
    }
}
