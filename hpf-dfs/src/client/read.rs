//! Reads files. Opening is one call to the name server, and a read within a block is then one
//! request to one data server.

use std::io::{self, BufRead, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arc_swap::ArcSwap;

use super::Client;
use super::link::IN_FLIGHT;
use crate::chunk::{self, CHUNK_LEN};
use crate::limits::MAX_READ_CHUNKS;
use crate::protocol::Locate;
use crate::util::in_parallel;
use crate::{Error, ErrorKind, FileStatus, Result};

/// The most that one request reads. The pieces of a longer read start at multiples of a chunk.
const PIECE_LEN: u64 = MAX_READ_CHUNKS as u64 * CHUNK_LEN as u64;

/// A file opened for reading. It follows the file through renames, and never sees another's bytes.
///
/// [`Self::read_at`] can be called from many threads. [`Read`] buffers up to 8 MiB.
#[derive(derive_more::Debug)]
#[debug("FileReader {{ path: {:?}, .. }}", self.status().entry.path)]
pub struct FileReader {
    client: Client,
    status: ArcSwap<FileStatus>,
    position: u64,
    buffer: Vec<u8>,
    /// The offset in the file at which `buffer` starts.
    buffer_at: u64,
}

/// The bytes that one request brings: where they start in which block, and where they go.
struct Piece<'a> {
    block: usize,
    start: u64,
    out: &'a mut [u8],
}

impl Client {
    /// Opens a file.
    pub fn open(&self, path: &str) -> Result<FileReader> {
        let status = ArcSwap::from_pointee(self.locate(path)?);
        Ok(FileReader { client: self.clone(), status, position: 0, buffer: vec![], buffer_at: 0 })
    }
}

impl FileReader {
    /// The file's length in bytes.
    pub fn size(&self) -> u64 {
        self.status.load().entry.size
    }

    /// The file and its blocks, as the name server last described them.
    pub fn status(&self) -> Arc<FileStatus> {
        self.status.load_full()
    }

    /// Reads a range, checked against its checksums, from any replica that has it.
    ///
    /// A long range is fetched in pieces, up to 16 at once.
    pub fn read_at(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let status = self.status();
        let (path, size) = (&status.entry.path, status.entry.size);
        if range.start > range.end || range.end > size {
            let message = format!("{path}: cannot read bytes {range:?} of {size}");
            return Err(Error::new(ErrorKind::PastTheEnd, message));
        }
        let mut bytes = vec![0; (range.end - range.start) as usize];
        let pieces = cut(&status, range.start, &mut bytes)?;
        in_parallel(pieces.len().min(IN_FLIGHT), pieces.into_iter(), |piece| self.fill(piece))
            .map_err(|error| error.about(path))?;
        self.client.0.counts.reads.fetch_add(1, Relaxed);
        self.client.0.counts.bytes_read.fetch_add(bytes.len() as u64, Relaxed);
        Ok(bytes)
    }

    fn fill(&self, Piece { block, start, out }: Piece<'_>) -> Result<()> {
        let chunks = chunk::covering(start..start + out.len() as u64);
        let read = |status: &FileStatus| {
            let block = status.blocks.get(block).ok_or_else(|| uncovered(status))?;
            self.client.0.link.read_chunks(block, chunks.clone())
        };
        let sealed = read(&self.status()).or_else(|_| {
            // The replicas may have moved, or the file may be gone.
            let status = Arc::new(self.client.call(&Locate::File(self.status().id))?);
            self.status.store(status.clone());
            read(&status)
        })?;
        chunk::unseal(&sealed, start as usize % CHUNK_LEN, out);
        Ok(())
    }
}

/// Cuts the read of `out` from `offset` into pieces.
fn cut<'a>(file: &FileStatus, mut offset: u64, mut out: &'a mut [u8]) -> Result<Vec<Piece<'a>>> {
    let mut pieces = Vec::new();
    while !out.is_empty() {
        let (block, status) = file.block_at(offset).ok_or_else(|| uncovered(file))?;
        let range = status.range();
        let start = offset - range.start;
        let len = (range.end - offset).min(PIECE_LEN - start % CHUNK_LEN as u64);
        let (now, later) = out.split_at_mut(out.len().min(len as usize));
        offset += now.len() as u64;
        pieces.push(Piece { block, start, out: now });
        out = later;
    }
    Ok(pieces)
}

fn uncovered(file: &FileStatus) -> Error {
    let message = format!("the name server's blocks do not cover {}", file.entry.path);
    Error::new(ErrorKind::Damaged, message)
}

impl BufRead for FileReader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.position >= self.size() {
            return Ok(&[]);
        }
        let held = self.buffer_at..self.buffer_at + self.buffer.len() as u64;
        if !held.contains(&self.position) {
            // The buffer grows only while reading goes straight on, so that a seek wastes little.
            let grown = if self.position == held.end { 4 * self.buffer.len() as u64 } else { 0 };
            let end = self.size().min(self.position + grown.clamp(256 << 10, 2 * PIECE_LEN));
            (self.buffer, self.buffer_at) = (self.read_at(self.position..end)?, self.position);
        }
        Ok(&self.buffer[(self.position - self.buffer_at) as usize..])
    }

    fn consume(&mut self, amount: usize) {
        self.position += amount as u64;
    }
}

impl Read for FileReader {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = self.fill_buf()?.read(out)?;
        self.consume(len);
        Ok(len)
    }
}

impl Seek for FileReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(step) => self.size().checked_add_signed(step),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
