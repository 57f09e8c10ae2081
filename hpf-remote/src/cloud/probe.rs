//! Tests that a server refuses to create a key twice, before a commit depends on it.
//!
//! Some servers ignore the condition on a PUT and overwrite, which would lose commits.

use std::io::{self, ErrorKind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hpf_format::store::{Bytes, Published};

use super::bucket::Bucket;
use crate::blocking;

/// Two would do, but that another writer's commit may clear the scratch object away between them.
const SCRATCH_WRITES: usize = 8;
const MAX_SAMPLE_LEN: usize = 64 << 10;

#[derive(Default)]
pub(super) struct Probe {
    has_passed: AtomicBool,
    /// A small object that this store has written. The lock is never waited for, as a child of
    /// `fork` may find it held for good.
    sample: Mutex<Option<(String, Bytes)>>,
}

impl Probe {
    /// Sending a file again as it is takes one request, where a scratch object takes three.
    pub(super) fn offer(&self, key: &str, bytes: Bytes) {
        if bytes.len() <= MAX_SAMPLE_LEN
            && !self.has_passed.load(Relaxed)
            && let Ok(mut sample) = self.sample.try_lock()
        {
            *sample = Some((key.into(), bytes));
        }
    }

    /// Fails unless the server honours the condition. Any scratch object goes beside `key`.
    pub(super) async fn pass(&self, bucket: &Bucket, key: &str) -> io::Result<()> {
        if self.has_passed.load(Relaxed) {
            return Ok(());
        }
        let sample = self.sample.try_lock().ok().and_then(|mut sample| sample.take());
        if let Some((sample, bytes)) = &sample
            && is_refused(bucket, sample, bytes).await?
        {
            self.has_passed.store(true, Relaxed);
            return Ok(());
        }
        if !refuses_scratch(bucket, key).await? {
            let message = format!(
                "the server ignores `{}`, so writers could overwrite each other's commits; \
                 upgrade it, or write the archive elsewhere and copy it there",
                bucket.service.condition()
            );
            return Err(io::Error::new(ErrorKind::Unsupported, message));
        }
        // So the sample had been deleted, and has just been brought back.
        if let Some((sample, _)) = &sample {
            bucket.delete(sample).await?;
        }
        self.has_passed.store(true, Relaxed);
        Ok(())
    }
}

async fn refuses_scratch(bucket: &Bucket, beside: &str) -> io::Result<bool> {
    let (scratch, mut has_refused) = (blocking::draft_of(beside)?, false);
    for _ in 0..SCRATCH_WRITES {
        has_refused = has_refused || is_refused(bucket, &scratch, b"probe").await?;
    }
    // If this fails, the next commit to succeed tries again and reports it.
    let _ = bucket.delete(&scratch).await;
    Ok(has_refused)
}

async fn is_refused(bucket: &Bucket, key: &str, bytes: &[u8]) -> io::Result<bool> {
    match bucket.put_if_absent(key, bytes).await? {
        Published::Created => Ok(false),
        Published::Exists => Ok(true),
        Published::Unconfirmed(error) => Err(error),
    }
}
