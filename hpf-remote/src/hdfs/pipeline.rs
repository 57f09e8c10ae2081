//! Sends one file, once, through pipelines of data nodes, which sync each block as it is closed.

use std::future::{Future, poll_fn};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use std::{io, mem, thread};

use hdfs_native::file::FileWriter;

use super::cluster::Cluster;
use crate::blocking::{self, block_on};

pub(super) const CHUNK_LEN: usize = 256 << 10;

/// A data node reports a finished block to the name node just as it tells the client. If the
/// client gets there first it is told to try again, and sleeps for 500 ms.
const HEAD_START: Duration = Duration::from_millis(4);

pub(super) struct Pipeline {
    cluster: Arc<Cluster>,
    is_empty: bool,
    /// `None` after a failure, which leaves a writer in no state to go on.
    writer: Option<FileWriter>,
    chunk: Vec<u8>,
}

impl Pipeline {
    pub(super) fn new(cluster: Arc<Cluster>, writer: FileWriter) -> Self {
        Self { cluster, is_empty: true, writer: Some(writer), chunk: Vec::new() }
    }

    pub(super) fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.is_empty &= bytes.is_empty();
        for piece in bytes.chunks(CHUNK_LEN) {
            self.chunk.extend_from_slice(piece);
            if self.chunk.len() >= CHUNK_LEN {
                self.writer = Some(self.send_chunk()?);
            }
        }
        Ok(())
    }

    /// Takes the writer, and returns it if it is still sound.
    fn send_chunk(&mut self) -> io::Result<FileWriter> {
        let mut writer = self.writer.take().ok_or_else(blocking::earlier_write_failed)?;
        let chunk = mem::take(&mut self.chunk).into();
        block_on(self.cluster.call_to_write(writer.write_bytes(chunk)))?;
        Ok(writer)
    }

    pub(super) fn close(&mut self) -> io::Result<()> {
        let mut writer = self.send_chunk()?;
        // An empty file that is closed in the millisecond of its making looks as if it were open.
        let (mut closing, mut should_wait) = (pin!(writer.close()), self.is_empty);
        // The step that goes to the name node cannot be told from outside, so all are held back.
        block_on(self.cluster.call_to_write(poll_fn(|context| {
            if mem::replace(&mut should_wait, true) {
                thread::sleep(HEAD_START);
            }
            closing.as_mut().poll(context)
        })))
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        if let (Some(mut writer), Ok(runtime)) = (self.writer.take(), blocking::handle()) {
            let cluster = self.cluster.clone();
            // A writer that is merely dropped keeps its pipeline open until the process ends.
            runtime.spawn(async move { cluster.call_to_write(Box::pin(writer.close())).await });
        }
    }
}
