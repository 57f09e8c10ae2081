//! Compares files with their entries, when only what identifies them has changed.

use std::io::{BufRead, Read};
use std::mem::take;
use std::sync::Arc;

use super::scan::SourceEntry;
use crate::format::Row;
use crate::io::BATCH_LEN;
use crate::layer::{Layer, Location, fetch_records};
use crate::name::escape;
use crate::snapshot::{FileRecord, reading};
use crate::util::{InOrder, Pool, in_parallel};
use crate::write::{Repeat, SourceReader};
use crate::{EntryReader, Error, Kind, Result};

const FILES_PER_JOB: usize = 256;

/// Each file, and the record that has its content if the archive has, or why that is not known.
pub(super) type Verdicts = Vec<(SourceEntry, Result<Option<Repeat>>)>;

type Suspect = (SourceEntry, Arc<Layer>, Row);

pub(super) struct Recheck {
    waiting: Vec<Suspect>,
    waiting_len: u64,
    jobs: InOrder<Result<Verdicts>>,
}

impl Recheck {
    pub(super) fn new(pool: &Pool) -> Self {
        Self { waiting: Vec::new(), waiting_len: 0, jobs: pool.in_order() }
    }

    /// Takes a file whose kind and size are those of `row`, and returns any verdicts that are in.
    pub(super) fn push(
        &mut self,
        found: SourceEntry,
        layer: Arc<Layer>,
        row: Row,
    ) -> Result<Verdicts> {
        self.waiting_len += found.stat.metadata.size;
        self.waiting.push((found, layer, row));
        if self.waiting.len() < FILES_PER_JOB && self.waiting_len < BATCH_LEN / 4 {
            return Ok(Vec::new());
        }
        let (suspects, _) = (take(&mut self.waiting), take(&mut self.waiting_len));
        self.jobs.push(|| judge(suspects))?.unwrap_or(Ok(Vec::new()))
    }

    /// The remaining verdicts, some at a time.
    pub(super) fn pop(&mut self) -> Result<Option<Verdicts>> {
        if self.waiting.is_empty() {
            return self.jobs.pop()?.transpose();
        }
        judge(take(&mut self.waiting)).map(Some)
    }
}

fn judge(suspects: Vec<Suspect>) -> Result<Verdicts> {
    let _fetched =
        fetch_records(suspects.iter().filter_map(|(_, layer, row)| Location::of(layer, row))).ok();
    let stores = suspects.iter().filter_map(|(found, ..)| found.stored.as_ref());
    let threads = stores.map(|stored| stored.store.concurrency()).max().unwrap_or(1);
    let groups: Vec<_> = suspects.chunks(suspects.len().div_ceil(threads).max(1)).collect();
    let repeats = in_parallel(threads, &groups, |group| {
        let mut source = SourceReader::default();
        let repeat = |suspect: &Suspect| {
            suspect.1.file.context().archive.check_interrupt()?;
            Ok(repeat_of(suspect, &mut source))
        };
        group.iter().map(repeat).collect::<Result<Vec<_>>>()
    })?;
    Ok(suspects.into_iter().map(|(found, ..)| found).zip(repeats.into_iter().flatten()).collect())
}

fn repeat_of((found, layer, row): &Suspect, source: &mut SourceReader) -> Result<Option<Repeat>> {
    let unreadable = |error| Error::io(escape(&found.path), "read it", error);
    let record = layer.record_of(&found.name, row).map_err(reading(&found.name))?;
    let part = record.part.info.id;
    let file = FileRecord { name: &found.name, record, metadata: row.metadata };
    let mut entry = EntryReader::new(&file).map_err(reading(&found.name))?;
    let (mut offset, mut fetched) = (0, Vec::new());
    let mut stream = found.stored.as_ref().map(|stored| stored.stream(found.stat));
    while let piece @ [_, ..] =
        entry.fill_buf().map_err(|error| error.downcast().unwrap_or_else(unreadable))?
    {
        let range = offset..offset + piece.len() as u64;
        let theirs = match &mut stream {
            Some(stream) => {
                fetched.resize(piece.len(), 0);
                stream.read_exact(&mut fetched).map(|()| &fetched[..]).map_err(unreadable)?
            }
            None if found.stat.metadata.kind == Kind::Link => &found.target,
            None => source.read_range(&found.path, found.stat, range.clone())?,
        };
        if piece != theirs {
            return Ok(None);
        }
        offset = range.end;
        entry.consume((range.end - range.start) as usize);
    }
    let attributes =
        if row.attributes.shared.is_some() { &row.attributes } else { &found.attributes };
    let row =
        Row { source_id: found.stat.source_id, attributes: attributes.clone(), ..row.clone() };
    Ok(Some(Repeat { part, row }))
}
