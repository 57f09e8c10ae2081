//! Writes a file, and writes it again from a local copy if a data node fails under it.
//!
//! The name node offers a dead node for ten minutes, and the client cannot ask it to leave one out.
//! So each new try draws other nodes, and later ones ask for a replica fewer, since a small cluster
//! has no choice otherwise. The name node is told to make that replica once the file is finished.

use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Seek, Write};
use std::mem;
use std::sync::Arc;
use std::time::Instant;

use hdfs_native::WriteOptions;
use hdfs_native::client::FileStatus;
use hpf_format::store::NewFile;
use tempfile::SpooledTempFile;

use super::failure::DATA_NODE_FAILED;
use super::folders::{Folders, Readers};
use super::pipeline::{CHUNK_LEN, Pipeline};
use crate::blocking::{PATIENCE_IN_TIMEOUTS, ProcessBound, block_on, earlier_write_failed, quote};
use crate::config::Interrupt;

const COPY_IN_MEMORY: usize = 8 << 20;
const TRIES_WITH_ALL_REPLICAS: usize = 3;
/// Two of three nodes miss the dead one in a third of the draws, so one file in millions needs more.
const TRIES: usize = 40;
/// Older data nodes count a block's bytes in 31 bits.
const MAX_BLOCK_LEN: u64 = 2047 << 20;

pub(super) struct Output {
    folders: Arc<Folders>,
    path: String,
    readers: Readers,
    interrupt: Interrupt,
    state: State,
    /// All that has been written, or why there is no such copy. Only a second try needs it.
    copy: io::Result<BufWriter<SpooledTempFile>>,
    len: u64,
}

enum State {
    Sending(Box<Pipeline>),
    /// A data node has failed, and the rest goes only into the copy.
    Broken {
        file: FileStatus,
        cause: io::Error,
    },
    /// It is finished, or has failed for good.
    Over,
}

impl Output {
    pub(super) fn create(
        folders: Arc<Folders>,
        path: String,
        readers: Readers,
        interrupt: Interrupt,
    ) -> io::Result<Self> {
        let copy = Ok(BufWriter::with_capacity(CHUNK_LEN, SpooledTempFile::new(COPY_IN_MEMORY)));
        let mut output =
            Self { folders, path, readers, interrupt, state: State::Over, copy, len: 0 };
        output.state = State::Sending(output.start(&WriteOptions::default())?.into());
        Ok(output)
    }

    fn start(&self, layout: &WriteOptions) -> io::Result<Pipeline> {
        let writer = block_on(self.folders.create(&self.path, self.readers, layout))?;
        Ok(Pipeline::new(self.folders.cluster.clone(), writer))
    }

    pub(super) fn write(&mut self, record: &[u8]) -> io::Result<()> {
        self.len += record.len() as u64;
        if let Ok(Err(error)) = self.copy.as_mut().map(|copy| copy.write_all(record)) {
            self.copy = Err(error);
        }
        self.send(|pipeline| pipeline.write(record))
    }

    /// Succeeds also if the step has failed in a way that writing the file again may mend.
    fn send(&mut self, step: impl FnOnce(&mut Pipeline) -> io::Result<()>) -> io::Result<()> {
        match &mut self.state {
            State::Sending(pipeline) => {
                if let Err(cause) = step(pipeline) {
                    self.state = State::Over;
                    let status = || block_on(self.folders.cluster.status(&self.path)).ok();
                    let Some(file) = is_outage(&cause).then(status).flatten() else {
                        return Err(cause);
                    };
                    self.state = State::Broken { file, cause };
                }
            }
            State::Broken { .. } => {}
            State::Over => return Err(earlier_write_failed()),
        }
        match (&self.state, &self.copy) {
            (State::Broken { cause, .. }, Err(error)) => Err(lacks_copy(cause, error)),
            _ => Ok(()),
        }
    }

    pub(super) fn close(&mut self) -> io::Result<()> {
        self.send(Pipeline::close)?;
        match mem::replace(&mut self.state, State::Over) {
            State::Broken { file, cause } => self.write_again(&file, cause),
            _ => Ok(()),
        }
    }

    /// Closes it, and gives it its final permissions.
    pub(super) fn finish(&mut self) -> io::Result<()> {
        self.close()?;
        if self.readers == Readers::Owner {
            let (cluster, mode) = (&self.folders.cluster, block_on(self.folders.file_mode())?);
            block_on(cluster.ask(async |client| client.set_permission(&self.path, mode).await))?;
        }
        Ok(())
    }

    /// `file` is the first try, which has the cluster's block size and replication.
    fn write_again(&mut self, file: &FileStatus, mut cause: io::Error) -> io::Result<()> {
        let copy = mem::replace(&mut self.copy, Err(earlier_write_failed()));
        let copy = copy.and_then(|copy| Ok(copy.into_inner()?));
        let mut copy = copy.map_err(|error| lacks_copy(&cause, &error))?;
        log::warn!("{cause}; writing {} again, to other data nodes", quote(&self.path));

        let (cluster, began) = (&self.folders.cluster, Instant::now());
        let wanted = file.replication.unwrap_or(1);
        // Each block is a draw of its own, so the file gets as few as it can.
        let whole = self.len.next_multiple_of(1 << 20).min(MAX_BLOCK_LEN);
        let block_len = file.blocksize.filter(|&usual| usual >= self.len).unwrap_or(whole);
        for tries in 0..TRIES {
            if began.elapsed() > cluster.timeout * PATIENCE_IN_TIMEOUTS || self.interrupt.is_set() {
                break;
            }
            let has_fewer = tries >= TRIES_WITH_ALL_REPLICAS && wanted > 2;
            let mut layout = WriteOptions::default().block_size(block_len);
            layout.replication = has_fewer.then(|| wanted - 1);
            block_on(cluster.delete(&self.path))?;
            match replay(&mut copy, self.start(&layout)?) {
                Ok(()) if has_fewer => {
                    let restore = async |client: hdfs_native::Client| {
                        client.set_replication(&self.path, wanted).await
                    };
                    return block_on(cluster.ask(restore)).map(drop);
                }
                Err(error) if is_outage(&error) => cause = error,
                result => return result,
            }
        }
        Err(cause)
    }
}

fn replay(copy: &mut SpooledTempFile, mut pipeline: Pipeline) -> io::Result<()> {
    copy.rewind()?;
    let mut copy = BufReader::with_capacity(CHUNK_LEN, copy);
    while let chunk @ [_, ..] = copy.fill_buf()? {
        let len = chunk.len();
        pipeline.write(chunk)?;
        copy.consume(len);
    }
    pipeline.close()
}

/// Whether a server was lost, as opposed to the name node's refusing.
fn is_outage(error: &io::Error) -> bool {
    matches!(error.kind(), DATA_NODE_FAILED | ErrorKind::ConnectionAborted | ErrorKind::TimedOut)
}

fn lacks_copy(cause: &io::Error, error: &io::Error) -> io::Error {
    let why = format!("{cause}; writing it again needs a copy in TMPDIR, which failed: {error}");
    io::Error::new(cause.kind(), why)
}

impl Drop for Output {
    fn drop(&mut self) {
        if !matches!(self.state, State::Over) {
            // Nobody could read it until it is closed. The caller has a better error to report.
            let _ = block_on(self.folders.cluster.delete(&self.path));
        }
    }
}

impl NewFile for ProcessBound<Output> {
    fn write_record(&mut self, record: &[u8]) -> io::Result<()> {
        self.get_mut()?.write(record)
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.get_mut()?.finish()
    }
}
