//! A sparse file with some pages of one stretch of a part or a layer.
//!
//! It starts with a checksum for each page, and a page is there if its checksum is right. So readers
//! take no lock, nothing is synced, and a torn or rotten page is simply missing.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use twox_hash::XxHash3_64;

/// Requests are rounded out to whole pages, so these are small.
pub(super) const PAGE_LEN: u64 = 1024;
pub(super) const SEGMENT_LEN: u64 = 32 << 20;

/// What most file systems give out space in.
const BLOCK_LEN: u64 = 4096;
const CHECKSUM_LEN: u64 = 8;
const TABLE_LEN: u64 = SEGMENT_LEN / PAGE_LEN * CHECKSUM_LEN;

type Checksum = [u8; CHECKSUM_LEN as usize];

pub(super) struct Segment {
    path: PathBuf,
    /// Ties the checksums to this file's name.
    salt: u64,
}

impl Segment {
    pub(super) fn new(folder: &Path, name: &str) -> Self {
        Self { path: folder.join(name), salt: XxHash3_64::oneshot(name.as_bytes()) }
    }

    /// The most disk space that writing so many bytes takes.
    pub(super) fn cost(len: u64) -> u64 {
        let checksums = len / PAGE_LEN * CHECKSUM_LEN;
        len.next_multiple_of(BLOCK_LEN) + checksums.next_multiple_of(BLOCK_LEN) + 2 * BLOCK_LEN
    }

    /// Fills `out` with the pages from `offset` on, and returns those that are missing.
    pub(super) fn read(&self, offset: u64, out: &mut [u8]) -> Vec<Range<u64>> {
        let mut stored = vec![Checksum::default(); out.len().div_ceil(PAGE_LEN as usize)];
        let mut read = |file: File| {
            // Its time says when it was last wanted.
            file.set_modified(SystemTime::now())?;
            file.read_exact_at(stored.as_flattened_mut(), table_offset(offset))?;
            let has_any = stored.iter().any(|checksum| *checksum != Checksum::default());
            if has_any { file.read_exact_at(out, page_offset(offset)) } else { Ok(()) }
        };
        // A short or failed read leaves pages that fail their checksums.
        drop(File::open(&self.path).and_then(&mut read));
        let missing = pages(offset, out).zip(stored).filter(|&((at, page), stored)| {
            stored == Checksum::default() || stored != self.checksum(at, page)
        });
        missing.map(|((at, page), _)| at..at + page.len() as u64).collect()
    }

    pub(super) fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let checksums: Vec<_> =
            pages(offset, bytes).map(|(at, page)| self.checksum(at, page)).collect();
        let file = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(&self.path)?;
        file.write_all_at(bytes, page_offset(offset))?;
        file.write_all_at(checksums.as_flattened(), table_offset(offset))
    }

    pub(super) fn remove(&self) {
        // Most segments were never there.
        drop(fs::remove_file(&self.path));
    }

    fn checksum(&self, offset: u64, page: &[u8]) -> Checksum {
        let salt = self.salt.wrapping_add(offset);
        (XxHash3_64::oneshot(page) ^ XxHash3_64::oneshot(&salt.to_le_bytes())).to_le_bytes()
    }
}

fn pages(offset: u64, bytes: &[u8]) -> impl Iterator<Item = (u64, &[u8])> {
    (offset..).step_by(PAGE_LEN as usize).zip(bytes.chunks(PAGE_LEN as usize))
}

fn table_offset(offset: u64) -> u64 {
    offset % SEGMENT_LEN / PAGE_LEN * CHECKSUM_LEN
}

fn page_offset(offset: u64) -> u64 {
    TABLE_LEN + offset % SEGMENT_LEN
}
