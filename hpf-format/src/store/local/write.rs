//! Writes local files in aligned 2 MiB chunks, which the kernel can then map as huge pages.
//!
//! A file of more than one chunk gets a thread that writes them, while its maker fills the next.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::thread::{self, JoinHandle};

use crossbeam_channel::{Receiver, Sender};
use tempfile::TempPath;

use crate::store::{Audience, NewFile};

const CHUNK: usize = 2 << 20;
const CHUNKS_WAITING: usize = 4;

pub(super) struct ChunkedFile {
    file: File,
    root: PathBuf,
    folder: PathBuf,
    chunk: Vec<u8>,
    behind: Option<WriteBehind>,
    audience: Audience,
    /// The path that it has until it is finished, and the one that it gets then.
    rename: Option<(TempPath, PathBuf)>,
}

struct WriteBehind {
    full: Sender<Vec<u8>>,
    emptied: Receiver<Vec<u8>>,
    thread: JoinHandle<io::Result<()>>,
}

impl ChunkedFile {
    pub(super) fn new(file: File, root: PathBuf, folder: PathBuf) -> Self {
        Self {
            file,
            root,
            folder,
            chunk: Vec::new(),
            behind: None,
            audience: Audience::Everyone,
            rename: None,
        }
    }

    pub(super) fn renaming(self, draft: TempPath, path: PathBuf, audience: Audience) -> Self {
        Self { audience, rename: Some((draft, path)), ..self }
    }

    #[cold]
    fn send_chunk(&mut self) -> io::Result<()> {
        let behind = match self.behind.take() {
            Some(behind) => behind,
            None => WriteBehind::start(self.file.try_clone()?)?,
        };
        let empty = behind.emptied.try_recv().unwrap_or_else(|_| Vec::with_capacity(CHUNK));
        if behind.full.send(std::mem::replace(&mut self.chunk, empty)).is_err() {
            // The thread stops early only for an error.
            return behind.finish().and(Err(io::ErrorKind::BrokenPipe.into()));
        }
        self.behind = Some(behind);
        Ok(())
    }
}

impl NewFile for ChunkedFile {
    fn write_record(&mut self, mut record: &[u8]) -> io::Result<()> {
        while let Some((fitting, rest)) = record.split_at_checked(CHUNK - self.chunk.len()) {
            self.chunk.extend_from_slice(fitting);
            self.send_chunk()?;
            record = rest;
        }
        self.chunk.extend_from_slice(record);
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.behind.take().map_or(Ok(()), WriteBehind::finish)?;
        self.file.write_all(&self.chunk)?;
        super::permissions::inherit(&self.file, &self.root, &self.audience)?;
        self.file.sync_all()?;
        self.rename.map_or(Ok(()), |(draft, path)| draft.persist(path))?;
        super::sync_folder(&self.folder)
    }
}

impl WriteBehind {
    fn start(mut file: File) -> io::Result<Self> {
        let (full, to_write) = crossbeam_channel::bounded::<Vec<u8>>(CHUNKS_WAITING);
        let (written, emptied) = crossbeam_channel::unbounded();
        let thread = thread::Builder::new().name("hpf-write".into()).spawn(move || {
            for (mut chunk, offset) in to_write.iter().zip((0..).step_by(CHUNK)) {
                file.write_all(&chunk)?;
                start_writeback(&file, offset);
                chunk.clear();
                // Nobody wants the buffer back once the file is finished or dropped.
                drop(written.send(chunk));
            }
            Ok(())
        })?;
        Ok(Self { full, emptied, thread })
    }

    fn finish(self) -> io::Result<()> {
        drop(self.full);
        self.thread
            .join()
            .unwrap_or_else(|_| Err(io::Error::other("its thread ended unexpectedly")))
    }
}

/// Lets the disk work while packing goes on, so that the final sync has little left to do.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn start_writeback(file: &File, offset: i64) {
    use std::os::fd::AsRawFd;

    let len = (CHUNK as u64).cast_signed();
    // SAFETY: the call takes no pointer, and `file` keeps the descriptor open. It does not wait,
    // so any write error is left for the final sync to report.
    unsafe { libc::sync_file_range(file.as_raw_fd(), offset, len, libc::SYNC_FILE_RANGE_WRITE) };
}

#[cfg(not(target_os = "linux"))]
fn start_writeback(_: &File, _: i64) {}
