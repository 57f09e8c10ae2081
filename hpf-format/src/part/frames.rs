//! The frames of a large file, each of which is a record of its own.

use std::sync::Arc;

use super::{Part, Record};
use crate::Result;
use crate::format::{CHECKSUM_LEN, FRAME_SIZE, RecordType, listed_frames};
use crate::store::Access;

/// The offset, length and checksum of each frame of a large file.
pub(crate) struct Frames {
    list: Vec<(u64, u32, [u8; CHECKSUM_LEN])>,
    pub(crate) size: u64,
}

impl Frames {
    /// From the `table` of a file of `size` bytes, whose own record is at `end`.
    pub(super) fn new(table: &[u8], size: u64, end: u64) -> Option<Self> {
        let mut offset =
            end.checked_sub(listed_frames(table).map(|(len, _)| u64::from(len)).sum())?;
        let list = listed_frames(table).map(|(len, checksum)| {
            offset += u64::from(len);
            (offset - u64::from(len), len, checksum)
        });
        Some(Self { list: list.collect(), size })
    }
    pub(crate) fn count(&self) -> usize {
        self.list.len()
    }

    pub(crate) fn checksums(&self) -> Vec<u8> {
        self.list.iter().flat_map(|&(.., checksum)| checksum).collect()
    }

    pub(super) fn start(&self) -> u64 {
        self.list.first().map_or(0, |&(offset, ..)| offset)
    }

    fn end(&self) -> u64 {
        self.list.last().map_or(0, |&(offset, len, _)| offset + u64::from(len))
    }

    /// Reads frame `number`, and checks that it is the very one that the file lists.
    pub(crate) fn read<'a>(&self, part: &'a Arc<Part>, number: usize) -> Result<Record<'a>> {
        let (offset, len, checksum) = self.list[number];
        // Left to itself, reading ahead would run on into the next entries.
        part.file.read_ahead(offset..offset + u64::from(len), self.end(), Access::Sequential)?;
        let frame = part.record(offset, len.into())?;
        let size = (self.size - (number * FRAME_SIZE) as u64).min(FRAME_SIZE as u64);
        let found = (frame.record_type(), frame.body().size, frame.encoded().len());
        if found != (RecordType::Frame, size, len as usize) || !frame.encoded().ends_with(&checksum)
        {
            return Err(frame.misplaced());
        }
        Ok(frame)
    }
}
