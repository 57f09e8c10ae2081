//! Reads ranges of a file from its data nodes.
//!
//! The name node is asked where the blocks are on the first read, and again after a read fails:
//! blocks move, their access tokens expire, and only the name node can say that a file is gone.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use futures_util::TryStreamExt;
use hdfs_native::file::FileReader;
use hpf_format::store::StoredFile;

use super::cluster::Cluster;
use super::damage::Evidence;
use super::{fork, unclosed};
use crate::blocking::{self, PerProcess, block_on};

pub(super) struct OpenFile {
    cluster: Arc<Cluster>,
    evidence: Arc<Evidence>,
    path: Arc<str>,
    blocks: PerProcess<Mutex<Option<Arc<FileReader>>>>,
}

impl OpenFile {
    pub(super) fn new(cluster: Arc<Cluster>, evidence: Arc<Evidence>, path: &str) -> Self {
        Self { cluster, evidence, path: path.into(), blocks: PerProcess::new() }
    }

    /// The whole file, or its first `limit` bytes.
    pub(super) fn read_head(&self, limit: u64) -> io::Result<Vec<u8>> {
        let blocks = self.prepare()?;
        block_on(self.fetch(&blocks, 0..limit.min(blocks.file_length() as u64)))
    }

    fn known_blocks(&self) -> io::Result<MutexGuard<'_, Option<Arc<FileReader>>>> {
        let blocks = self.blocks.get_or_try_init(|| Ok(Mutex::default()))?;
        Ok(blocks.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Threads that come together each ask, or they would wait for a silent name node in turn.
    fn prepare(&self) -> io::Result<Arc<FileReader>> {
        fork::before_reading()?;
        let known = self.known_blocks()?.clone();
        known.map_or_else(|| self.share(block_on(self.locate())?), Ok)
    }

    fn share(&self, blocks: FileReader) -> io::Result<Arc<FileReader>> {
        Ok(self.known_blocks()?.insert(Arc::new(blocks)).clone())
    }

    async fn locate(&self) -> io::Result<FileReader> {
        let found = self.cluster.ask(async |client| client.read(&self.path).await).await?;
        unclosed::refuse(&self.cluster, &self.path, found.file_length()).await?;
        if self.known_blocks()?.as_ref().is_some_and(|it| it.file_length() != found.file_length()) {
            return Err(blocking::changed_while_read());
        }
        Ok(found)
    }

    async fn fetch(&self, blocks: &FileReader, range: Range<u64>) -> io::Result<Vec<u8>> {
        // The client panics on a range past the end.
        if range.start > range.end || range.end > blocks.file_length() as u64 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        let range = range.start as usize..range.end as usize;
        let _turn = blocking::turn().await?;
        if let Ok(bytes) = self.transfer(blocks, range.clone()).await {
            return Ok(bytes);
        }
        // A reader shuns each node that has failed it, so this one is not shared until it has worked.
        let (fresh, began) = (self.locate().await?, Instant::now());
        match self.transfer(&fresh, range).await {
            Ok(bytes) => self.share(fresh).map(|_| bytes),
            Err(error) if began.elapsed() >= self.cluster.timeout => Err(error),
            Err(error) => Err(self.evidence.judge(&self.cluster, error).await),
        }
    }

    async fn transfer(&self, blocks: &FileReader, range: Range<usize>) -> io::Result<Vec<u8>> {
        let mut packets = pin!(blocks.read_range_stream(range.start, range.len()));
        let mut bytes = Vec::with_capacity(range.len());
        while bytes.len() < range.len() {
            let packet = self.cluster.call(packets.try_next()).await?;
            fork::note_read();
            let packet =
                packet.ok_or_else(|| io::Error::other("some of its blocks are missing"))?;
            bytes.extend_from_slice(&packet);
        }
        if !range.is_empty() {
            self.evidence.note_read(&self.path, range.start)?;
        }
        Ok(bytes)
    }
}

impl StoredFile for OpenFile {
    fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        block_on(self.fetch(&*self.prepare()?, range))
    }
}
