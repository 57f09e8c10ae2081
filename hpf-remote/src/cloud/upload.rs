//! Writes an object: a small one with a single PUT, and a larger one in parts while it is made.
//!
//! The writer waits when [`MAX_BYTES_IN_FLIGHT`] are on their way, or two larger parts, so memory is
//! bounded. An upload that is dropped unfinished is aborted, since a server would keep its parts unseen.

use std::collections::VecDeque;
use std::io;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use hpf_format::store::{Bytes, NewFile};
use object_store::MultipartId;
use object_store::multipart::PartId;
use tokio::task::JoinHandle;

use super::bucket::{self, Bucket};
use super::probe::Probe;
use super::service::Client;
use crate::blocking::{ProcessBound, block_on, earlier_write_failed, quote};

const MAX_BYTES_IN_FLIGHT: usize = 32 << 20;
const MAX_PARTS: usize = 10_000;

/// How long a server is given to store a part that it had received when the part was cancelled.
const SETTLING: Duration = Duration::from_millis(250);

/// Parts are equal for the first 54 GiB. A file's length is not known ahead, so they then grow, as
/// far as every cloud allows, to fit 5 TiB into the parts that are left.
fn part_len(index: usize, must_be_equal: bool) -> usize {
    if must_be_equal {
        return MAX_BYTES_IN_FLIGHT;
    }
    let doublings = (index.min(MAX_PARTS) + 1).saturating_sub(7000).div_ceil(200);
    ((8 << 20) << doublings).min(4000 << 20)
}

pub(super) struct Upload {
    bucket: Arc<Bucket>,
    probe: Arc<Probe>,
    key: String,
    len: u64,
    /// The part being filled.
    buffer: Vec<u8>,
    /// Set while the server has an upload that is neither complete nor aborted.
    id: Option<MultipartId>,
    sent: Vec<PartId>,
    sending: VecDeque<JoinHandle<io::Result<PartId>>>,
    /// A write failed, so going on would make an object with a hole in it.
    has_failed: bool,
    /// Whether another object may be at the key already.
    replaces: bool,
}

impl Upload {
    pub(super) fn new(bucket: Arc<Bucket>, probe: Arc<Probe>, key: String, replaces: bool) -> Self {
        let (buffer, sent, sending, has_failed) = Default::default();
        Self { bucket, probe, key, len: 0, buffer, id: None, sent, sending, has_failed, replaces }
    }

    fn parts(&self) -> usize {
        self.sent.len() + self.sending.len()
    }

    fn part_len(&self) -> usize {
        part_len(self.parts(), self.bucket.service.needs_equal_parts())
    }

    fn unless_failed(&mut self, step: impl FnOnce(&mut Self) -> io::Result<()>) -> io::Result<()> {
        if self.has_failed {
            return Err(earlier_write_failed());
        }
        step(self).inspect_err(|_| self.has_failed = true)
    }

    fn write(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        self.len += bytes.len() as u64;
        // A full part waits for the next byte, so that the last one is never empty.
        while let Some((head, rest @ [_, ..])) =
            bytes.split_at_checked(self.part_len() - self.buffer.len())
        {
            self.buffer.reserve_exact(head.len());
            self.buffer.extend_from_slice(head);
            block_on(self.send_part())?;
            self.buffer.reserve_exact(self.part_len());
            bytes = rest;
        }
        self.buffer.extend_from_slice(bytes);
        Ok(())
    }

    async fn send_part(&mut self) -> io::Result<MultipartId> {
        let index = self.parts();
        if index == MAX_PARTS {
            let why = format!("the server takes a file in at most {MAX_PARTS} parts");
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, why));
        }
        let (bucket, path) = (self.bucket.clone(), bucket::path(&self.key)?);
        let id = match &self.id {
            Some(id) => id.clone(),
            None => {
                let path = &path;
                bucket.send(|it| async move { it.objects().create_multipart(path).await }).await?
            }
        };
        self.id = Some(id.clone());
        let at_once = (MAX_BYTES_IN_FLIGHT / self.part_len()).max(2);
        self.wait_for_all_but(at_once - 1).await?;
        let (part, its_id) = (Bytes::from(mem::take(&mut self.buffer)), id.clone());
        self.sending.push_back(tokio::spawn(async move {
            let (path, id, part) = (&path, &its_id, &part);
            let put = |client: Arc<dyn Client>| async move {
                client.objects().put_part(path, id, index, part.clone().into()).await
            };
            bucket.send(put).await
        }));
        Ok(id)
    }

    async fn wait_for_all_but(&mut self, newest: usize) -> io::Result<()> {
        while self.sending.len() > newest
            && let Some(oldest) = self.sending.pop_front()
        {
            self.sent.push(oldest.await??);
        }
        Ok(())
    }

    async fn complete(&mut self) -> io::Result<()> {
        if self.id.is_none() {
            let bytes = mem::take(&mut self.buffer).into();
            self.bucket.put(&self.key, &bytes).await?;
            self.probe.offer(&self.key, bytes);
            return Ok(());
        }
        let id = &self.send_part().await?;
        self.wait_for_all_but(0).await?;
        let (path, parts) = (&bucket::path(&self.key)?, &self.sent);
        let complete = |client: Arc<dyn Client>| async move {
            client.objects().complete_multipart(path, id, parts.clone()).await
        };
        if let Err(error) = self.bucket.send(complete).await {
            if self.replaces {
                return Err(error);
            }
            // After a lost reply the retry is told that there is no such upload. Nothing else
            // has had this key, so its last byte shows whether the first try worked.
            self.bucket.get(&self.key, self.len - 1..self.len).await.map_err(|_| error)?;
        }
        self.id = None;
        Ok(())
    }

    async fn abort(&mut self) -> io::Result<()> {
        // A part that arrives after the abort may be kept, so they are all stopped first.
        self.sending.iter().for_each(JoinHandle::abort);
        let mut was_cut_off = false;
        for part in self.sending.drain(..) {
            was_cut_off |= part.await.is_err();
        }
        let Some(id) = &self.id.take() else { return Ok(()) };
        let path = &bucket::path(&self.key)?;
        let abort = |client: Arc<dyn Client>| async move {
            client.objects().abort_multipart(path, id).await
        };
        self.bucket.send(abort).await?;
        // One that was all sent can still outlast the abort. Amazon's remedy is to abort again.
        if was_cut_off {
            tokio::time::sleep(SETTLING).await;
            // If no part was late, there is no such upload any more.
            let _ = self.bucket.send(abort).await;
        }
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Err(error) = block_on(self.abort()) {
            let key = quote(&self.key);
            log::warn!("an unfinished upload of {key} may remain until the next purge: {error}");
        }
    }
}

impl NewFile for ProcessBound<Upload> {
    fn write_record(&mut self, record: &[u8]) -> io::Result<()> {
        self.get_mut()?.unless_failed(|upload| upload.write(record))
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.get_mut()?.unless_failed(|upload| block_on(upload.complete()))
    }
}

#[test]
fn parts_stay_within_the_limits_of_every_cloud_and_reach_5_tib() {
    let lens = (0..MAX_PARTS).map(|index| part_len(index, false));
    assert!(lens.clone().all(|len| (5 << 20..=4000 << 20).contains(&len)));
    assert!(lens.clone().take_while(|&len| len == 8 << 20).sum::<usize>() >= 54 << 30);
    assert!(lens.sum::<usize>() >= 5 << 40);
    assert!((0..MAX_PARTS).all(|index| part_len(index, true) == 32 << 20));
}
