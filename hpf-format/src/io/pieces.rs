//! Stretches of files, in memory.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::format::FileId;
use crate::store::Bytes;

/// What a piece takes up besides its bytes.
const OVERHEAD: usize = 128;

/// No piece lies within another, so the last to start by an offset also reaches furthest.
#[derive(Default)]
pub(crate) struct Pieces {
    by_start: BTreeMap<(FileId, u64), Bytes>,
    memory: usize,
}

#[derive(Clone, Default)]
pub(crate) struct Piece {
    pub(crate) start: u64,
    pub(crate) bytes: Bytes,
}

impl Piece {
    pub(crate) fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }

    pub(crate) fn get(&self, range: &Range<u64>) -> Option<&[u8]> {
        let from_start = |offset: u64| Some(offset.checked_sub(self.start)? as usize);
        self.bytes.get(from_start(range.start)?..from_start(range.end)?)
    }
}

impl Pieces {
    pub(super) fn memory(&self) -> usize {
        self.memory
    }

    /// The piece of `file` that starts by `offset` and reaches furthest.
    pub(crate) fn before(&self, file: FileId, offset: u64) -> Option<Piece> {
        let (&(_, start), bytes) = self.by_start.range((file, 0)..=(file, offset)).next_back()?;
        Some(Piece { start, bytes: bytes.clone() })
    }

    pub(crate) fn insert(&mut self, file: FileId, start: u64, bytes: Bytes) {
        let end = start + bytes.len() as u64;
        if bytes.is_empty() || self.before(file, start).is_some_and(|piece| piece.end() >= end) {
            return;
        }
        while let Some((&key, within)) = self.by_start.range((file, start)..(file, end)).next()
            && key.1 + within.len() as u64 <= end
        {
            self.memory -= within.len() + OVERHEAD;
            self.by_start.remove(&key);
        }
        self.memory += bytes.len() + OVERHEAD;
        self.by_start.insert((file, start), bytes);
    }

    pub(super) fn into_each(self) -> impl Iterator<Item = (FileId, Piece)> {
        self.by_start.into_iter().map(|((file, start), bytes)| (file, Piece { start, bytes }))
    }
}
