//! The latest records and the snapshot, as they are handed to the data servers that follow the log.

use std::collections::VecDeque;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::server::following::{Binary, Follow, PIECE_LEN, Piece, Records, read_piece};
use crate::state::files::SNAPSHOT;
use crate::state::{Namespace, Position, Record, StateFolder, Terms};
use crate::{Error, Result};

/// Records that are kept from before the snapshot, for a data server that is a little behind.
const MARGIN: u64 = 10_000;

pub(super) struct Feed {
    /// These two include the records that are logged but not yet applied.
    terms: Terms,
    last: u64,
    /// The bytes of each record up to `last`, at least since the snapshot.
    records: VecDeque<Box<[u8]>>,
    snapshot: Arc<Snapshot>,
}

/// A snapshot that can be read even after the next has replaced it.
pub(super) struct Snapshot {
    saved: u64,
    file: File,
    path: PathBuf,
}

/// A piece that has yet to be read from the disk.
pub(super) struct Unread(Arc<Snapshot>, u64);

impl Snapshot {
    pub(super) fn open(folder: &Path, saved: u64) -> Result<Self> {
        let path = folder.join(SNAPSHOT);
        let file = File::open(&path).map_err(|error| Error::io(&path, "read it", error))?;
        Ok(Self { saved, file, path })
    }
}

impl Unread {
    pub(super) fn read(self) -> Result<Piece> {
        let (Snapshot { saved, file, path }, offset) = (&*self.0, self.1);
        let bytes = read_piece(file, offset).map_err(|error| Error::io(path, "read it", error))?;
        let is_last = (bytes.len() as u64) < PIECE_LEN;
        Ok(Piece { saved: *saved, offset, bytes: Binary(bytes), is_last })
    }
}

impl Feed {
    /// `records` are the last of a folder that has just been loaded.
    pub(super) fn new(
        folder: &StateFolder,
        namespace: &Namespace,
        records: Vec<Box<[u8]>>,
    ) -> Result<Self> {
        Ok(Self {
            terms: namespace.terms.clone(),
            last: namespace.sequence,
            records: records.into(),
            snapshot: Snapshot::open(folder.path(), folder.saved)?.into(),
        })
    }

    pub(super) fn position(&self) -> Position {
        Position { term: self.terms.last(), sequence: self.last }
    }

    /// Whether a log that ends there is the beginning of this one.
    pub(super) fn holds(&self, end: Position) -> bool {
        end.sequence <= self.last && self.terms.at(end.sequence) == end.term
    }

    pub(super) fn push(&mut self, record: &Record, bytes: Box<[u8]>) {
        self.last += 1;
        self.terms.note(self.last, record);
        self.records.push_back(bytes);
    }

    pub(super) fn replace_snapshot(&mut self, snapshot: Snapshot) {
        let kept = (self.last - snapshot.saved + MARGIN) as usize;
        self.records.drain(..self.records.len().saturating_sub(kept));
        self.snapshot = snapshot.into();
    }

    /// What a data server needs next, which is nothing if it has all there is.
    pub(super) fn after(&self, call: &Follow) -> (Option<Records>, Option<Unread>) {
        let (stored, saved) = (call.stored.position(), self.snapshot.saved);
        let piece = || {
            let offset = call.fetched.filter(|&(other, _)| other == saved).map(|(_, len)| len);
            Unread(self.snapshot.clone(), offset.unwrap_or(0))
        };
        let start = self.last - self.records.len() as u64;
        let can_go_on = |end: Position| end.sequence >= start && self.holds(end);
        let Some(cursor) = call.cursor.filter(|cursor| can_go_on(cursor.position)) else {
            return (None, Some(piece()));
        };
        let mut rest = self.records.range((cursor.position.sequence - start) as usize..);
        let mut bytes = Vec::new();
        while (bytes.len() as u64) < PIECE_LEN
            && let Some(record) = rest.next()
        {
            bytes.extend_from_slice(record);
        }
        let piece = (cursor.saved < saved && saved <= cursor.position.sequence).then(piece);
        let has_news = !bytes.is_empty() || piece.is_some() || stored != Some(cursor.position);
        let has_diverged = stored.is_some_and(|end| !self.holds(end));
        let records = Records { bytes: Binary(bytes), are_all: rest.len() == 0, has_diverged };
        (has_news.then_some(records), piece)
    }
}
