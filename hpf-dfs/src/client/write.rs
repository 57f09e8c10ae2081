//! Writes files. One block is filled while the one before is sent, so a writer holds two.
//!
//! A file appears whole when it is finished. Until then it has only a lease, which a thread renews.

use std::io::{self, Write};
use std::process;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use super::Client;
use super::upload::Uploaded;
use crate::chunk::Sealer;
use crate::edit::Edit;
use crate::limits::{MAX_BLOCK_LEN, MAX_BLOCKS};
use crate::path::DfsPath;
use crate::protocol::{Change, Renew};
use crate::util::spawn;
use crate::{BlockId, Error, Id, Layout, Result};

/// How a new file is stored.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct WriteOptions {
    /// From 1 KiB to 1 GiB, or `None` for the cluster's default.
    pub block_size: Option<u64>,
    /// From 1 to 8, or `None` for the cluster's default.
    pub replication: Option<u8>,
    /// Whether to replace a file that has the path, at the moment that this one is finished.
    pub overwrite: bool,
}

/// A file being written. Dropping it unfinished discards it, and so does any error.
#[derive(derive_more::Debug)]
#[debug("FileWriter {{ path: {path:?}, .. }}")]
pub struct FileWriter {
    client: Client,
    path: DfsPath,
    overwrite: bool,
    layout: Layout,
    file: Id,
    filling: Sealer,
    sending: Option<JoinHandle<Result<Uploaded>>>,
    sent: Vec<Uploaded>,
    /// Set by the first error, after which the file would have a gap.
    failure: Option<Error>,
    /// Whether [`Write`] was used, which may have cut a record.
    has_plain_bytes: bool,
    /// The process that has the threads, and what keeps the lease's thread going.
    owner: Option<(u32, mpsc::Sender<()>)>,
}

impl Client {
    /// Starts a file. The folders above it are made when it is finished.
    pub fn create(&self, path: &str, options: &WriteOptions) -> Result<FileWriter> {
        let (path, overwrite) = (DfsPath::new(path)?, options.overwrite);
        let begin = Change::new(Edit::Begin { path: path.clone(), overwrite })?;
        let (begun, file) = (self.change(&begin, &path)?, begin.request);
        self.0.counts.writes.fetch_add(1, Relaxed);
        let (renewing, stop) = mpsc::channel();
        let writer = FileWriter {
            client: self.clone(),
            path,
            overwrite,
            layout: Layout {
                block_size: options.block_size.unwrap_or(begun.defaults.block_size),
                replication: options.replication.unwrap_or(begun.defaults.replication),
                records: false,
            },
            file,
            filling: Sealer::new(BlockId { file, index: 0 }),
            sending: None,
            sent: Vec::new(),
            failure: None,
            has_plain_bytes: false,
            owner: Some((process::id(), renewing)),
        };
        writer.layout.check()?;
        let (client, period) = (self.clone(), Duration::from_millis(begun.lease_ms / 4));
        spawn(move || {
            while stop.recv_timeout(period) == Err(RecvTimeoutError::Timeout) {
                // A lease that is lost all the same makes `finish` fail.
                let _ = client.call_once(&Renew { file });
            }
        })?;
        Ok(writer)
    }

    /// Writes a whole file.
    pub fn write(&self, path: &str, bytes: &[u8], options: &WriteOptions) -> Result<()> {
        let mut writer = self.create(path, options)?;
        writer.write_plain(bytes)?;
        writer.finish()
    }
}

impl FileWriter {
    /// Appends a record, all in one block. One longer than the block size gets a block to itself.
    pub fn write_record(&mut self, record: &[u8]) -> Result<()> {
        self.step(|writer| {
            let len = record.len() as u64;
            if len > MAX_BLOCK_LEN {
                return Err(Error::invalid("a record is longer than 1 GiB, the largest block")
                    .with_hint("write it without records"));
            }
            if len > 0 && writer.filling.len() + len > writer.layout.block_size {
                writer.send_block()?;
            }
            writer.layout.records = true;
            writer.filling.push(record);
            Ok(())
        })
    }

    fn write_plain(&mut self, mut bytes: &[u8]) -> Result<()> {
        self.step(|writer| {
            while !bytes.is_empty() {
                if writer.filling.len() >= writer.layout.block_size {
                    writer.send_block()?;
                }
                let room = (writer.layout.block_size - writer.filling.len()) as usize;
                let (now, later) = bytes.split_at(bytes.len().min(room));
                writer.filling.push(now);
                writer.has_plain_bytes = true;
                bytes = later;
            }
            Ok(())
        })
    }

    /// Returns once every block is synced on its servers, and the file on the name server.
    pub fn finish(mut self) -> Result<()> {
        self.step(|writer| {
            if let Some(last) = writer.take_block()? {
                writer.sent.push(writer.client.upload(last, writer.layout.replication)?);
            }
            Ok(())
        })?;
        let records = self.layout.records && !self.has_plain_bytes;
        let mut change = Change::new(Edit::Finish {
            file: self.file,
            path: self.path.clone(),
            overwrite: self.overwrite,
            layout: Layout { records, ..self.layout },
            blocks: self.sent.iter().map(|block| block.len).collect(),
        })?;
        change.holders = self.sent.drain(..).map(|block| block.holders).collect();
        self.client.change(&change, &self.path)?;
        self.owner = None;
        Ok(())
    }

    fn step(&mut self, step: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if self.failure.is_none() {
            self.failure = step(self).err().map(|error| error.about(&self.path));
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn send_block(&mut self) -> Result<()> {
        if let Some(full) = self.take_block()? {
            let (client, replication) = (self.client.clone(), self.layout.replication);
            self.sending = Some(spawn(move || client.upload(full, replication))?);
        }
        Ok(())
    }

    /// Waits for the block that is being sent, and takes the one being filled unless it is empty.
    fn take_block(&mut self) -> Result<Option<Sealer>> {
        if !self.is_owned() {
            return Err(Error::invalid("it was begun before a fork")
                .with_hint("finish a file in the process that created it"));
        }
        if let Some(sending) = self.sending.take() {
            self.sent
                .push(sending.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        if self.filling.len() == 0 {
            return Ok(None);
        }
        if self.sent.len() == MAX_BLOCKS {
            return Err(Error::invalid(format_args!("a file has at most {MAX_BLOCKS} blocks"))
                .with_hint("use a larger block size"));
        }
        self.client.0.counts.bytes_written.fetch_add(self.filling.len(), Relaxed);
        let next = Sealer::new(BlockId { file: self.file, index: self.sent.len() as u32 + 1 });
        Ok(Some(std::mem::replace(&mut self.filling, next)))
    }

    fn is_owned(&self) -> bool {
        self.owner.as_ref().is_some_and(|(pid, _)| *pid == process::id())
    }
}

/// Bytes written this way fill each block to the brim. `flush` does nothing.
impl Write for FileWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_plain(bytes)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for FileWriter {
    fn drop(&mut self) {
        if !self.is_owned() {
            // In a forked child, these belong to threads that are not there.
            std::mem::forget((self.sending.take(), self.owner.take()));
        } else if let Ok(abandon) = Change::new(Edit::Abandon { file: self.file }) {
            // If this is lost, the lease runs out to the same effect.
            let _ = self.client.call_once(&abandon);
        }
    }
}
