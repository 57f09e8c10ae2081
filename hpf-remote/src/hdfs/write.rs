//! Writes a file through a pipeline of data nodes, which sync each block as it is closed.

use std::future::{Future, poll_fn};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use std::{io, mem, thread};

use hdfs_native::file::FileWriter;
use hpf_format::store::NewFile;

use super::folders::{Folders, Readers};
use crate::blocking::{self, ProcessBound, block_on};

const CHUNK_LEN: usize = 256 << 10;

/// A data node reports a finished block to the name node just as it tells the client. If the
/// client gets there first it is told to try again, and sleeps for 500 ms.
const HEAD_START: Duration = Duration::from_millis(4);

pub(super) struct Output {
    folders: Arc<Folders>,
    path: String,
    readers: Readers,
    is_empty: bool,
    /// `None` after a failure, which leaves a writer in no state to go on.
    writer: Option<FileWriter>,
    chunk: Vec<u8>,
}

impl Output {
    pub(super) fn create(
        folders: Arc<Folders>,
        path: String,
        readers: Readers,
    ) -> io::Result<Self> {
        let writer = Some(block_on(folders.create(&path, readers))?);
        Ok(Self { folders, path, readers, is_empty: true, writer, chunk: Vec::new() })
    }

    pub(super) fn write(&mut self, record: &[u8]) -> io::Result<()> {
        self.is_empty &= record.is_empty();
        for piece in record.chunks(CHUNK_LEN) {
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
        block_on(self.folders.cluster.call_to_write(writer.write_bytes(chunk)))?;
        Ok(writer)
    }

    pub(super) fn finish(&mut self) -> io::Result<()> {
        self.close()?;
        if self.readers == Readers::Owner {
            let (cluster, mode) = (&self.folders.cluster, block_on(self.folders.file_mode())?);
            block_on(cluster.call(cluster.client()?.set_permission(&self.path, mode)))?;
        }
        Ok(())
    }

    pub(super) fn close(&mut self) -> io::Result<()> {
        let mut writer = self.send_chunk()?;
        // An empty file that is closed in the millisecond of its making looks as if it were open.
        let (mut closing, mut should_wait) = (pin!(writer.close()), self.is_empty);
        // The step that goes to the name node cannot be told from outside, so all are held back.
        block_on(self.folders.cluster.call_to_write(poll_fn(|context| {
            if mem::replace(&mut should_wait, true) {
                thread::sleep(HEAD_START);
            }
            closing.as_mut().poll(context)
        })))
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if let (Some(mut writer), Ok(runtime)) = (self.writer.take(), blocking::handle()) {
            let cluster = self.folders.cluster.clone();
            // Nobody could read it until it is closed. The caller has a better error to report.
            let _ =
                block_on(async { cluster.call(cluster.client()?.delete(&self.path, false)).await });
            // A writer that is merely dropped keeps its pipeline open until the process ends.
            runtime.spawn(async move { cluster.call_to_write(Box::pin(writer.close())).await });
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
