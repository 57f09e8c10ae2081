//! The file in which staged rows wait: a run of chunks, each a length, some items and a checksum.

use std::sync::Arc;

use super::small_loan;
use crate::Result;
use crate::format::{Fields, FileId, PartInfo, Place, Put, Row, unseal};
use crate::io::{DataFile, Output, ReadContext, Uploads};
use crate::layer::{Staged, StagedPart};
use crate::store::Access;
use crate::util::Cursor;

const CHUNK_LEN: usize = if cfg!(test) { 100 } else { 256 << 10 };
/// A chunk, with a last item of any size.
const MAX_CHUNK_LEN: u32 = 1 << 20;

const ROW: u8 = 0;
const CONTENT: u8 = 1;

pub(super) enum Item<'a> {
    Row(&'a [u8], Row),
    /// The short digest of some content, and its record.
    Content(u64, Place),
}

pub(super) struct RowsWriter {
    out: Output,
    chunk: Vec<u8>,
}

impl RowsWriter {
    pub(super) fn new(out: Output) -> Self {
        Self { out, chunk: Vec::new() }
    }

    /// Adds the rows of `staged` but for those in small loans, and the parts that they use to `parts`.
    /// Returns how many names it has.
    pub(super) fn add(
        &mut self,
        staged: &Staged,
        parts: &mut Vec<(PartInfo, bool)>,
    ) -> Result<u64> {
        let number = |part: &StagedPart| {
            parts.push(match part {
                _ if small_loan(part).is_some() => return None,
                StagedPart::Written(info) => (*info, false),
                StagedPart::Borrowed(info) => (*info, true),
                StagedPart::Lent(part, _) | StagedPart::Copied(part) => (part.info, true),
            });
            Some(parts.len() as u32 - 1)
        };
        let numbers: Vec<_> = staged.parts.iter().map(number).collect();
        let renumber =
            |place: Place| Some(Place { part: (*numbers.get(place.part as usize)?)?, ..place });

        let (mut rows, mut encoded, mut names) = (staged.rows.cursor()?, Vec::new(), 0);
        while let Some((name, row)) = Staged::row(&rows) {
            if let Some(place) =
                if row.has_record() { renumber(row.place) } else { Some(row.place) }
            {
                encoded.clear();
                Row { place, ..row }.encode(name.len(), &mut encoded);
                self.start_item(ROW)?;
                self.chunk.put_bytes(name);
                self.chunk.put_bytes(&encoded);
            }
            names += 1;
            rows.advance()?;
        }
        for content in staged.contents.iter().flat_map(|contents| contents.values()) {
            let content = content?;
            if let Some(place) = renumber(Staged::place_of(content)) {
                self.start_item(CONTENT)?;
                self.chunk.put_varints(Staged::content(content[0], place));
            }
        }
        Ok(names)
    }

    fn start_item(&mut self, kind: u8) -> Result<()> {
        if self.chunk.len() >= CHUNK_LEN {
            self.close_chunk()?;
        }
        self.chunk.push(kind);
        Ok(())
    }

    fn close_chunk(&mut self) -> Result<()> {
        self.chunk.seal(0, self.out.salt().wrapping_add(self.out.len()));
        self.out.write(&(self.chunk.len() as u32).to_le_bytes())?;
        self.out.write(&std::mem::take(&mut self.chunk))
    }

    /// Returns the file's id and length.
    pub(super) fn finish(mut self, uploads: &mut Uploads) -> Result<(FileId, u64)> {
        self.close_chunk()?;
        let file = (self.out.id(), self.out.len());
        uploads.finishing.start(self.out).map(|()| file)
    }
}

/// Gives `visit` each item of the file. A place in it is in one of the first `parts` parts.
pub(super) fn read(
    file: &DataFile,
    parts: usize,
    mut visit: impl FnMut(Item<'_>) -> Result<()>,
) -> Result<()> {
    let mut offset = 0;
    while offset < file.len() {
        let damaged = || file.damaged(crate::Corruption::BadRecord { offset });
        let len = Fields(&file.read(offset..offset + 4, Access::Sequential)?).u32();
        let end =
            offset + 4 + u64::from(len.filter(|&len| len <= MAX_CHUNK_LEN).ok_or_else(damaged)?);
        let sealed = file.read(offset + 4..end, Access::Sequential)?;
        let mut fields =
            Fields(unseal(&sealed, file.id().salt().wrapping_add(offset)).ok_or_else(damaged)?);
        while !fields.0.is_empty() {
            visit(decode(&mut fields, parts).ok_or_else(damaged)?)?;
        }
        offset = end;
    }
    Ok(())
}

/// Opens the file, and fetches it at once if it is small.
pub(super) fn open(context: &Arc<ReadContext>, (id, len): (FileId, u64)) -> Result<DataFile> {
    let file = DataFile::open(context, id, len)?;
    if len <= 2 * u64::from(MAX_CHUNK_LEN) { file.with_tail(len) } else { Ok(file) }
}

fn decode<'a>(fields: &mut Fields<'a>, parts: usize) -> Option<Item<'a>> {
    let is_known = |place: &Place| place.len == 0 || (place.part as usize) < parts;
    match fields.u8()? {
        ROW => {
            let name = fields.bytes().filter(|name| crate::name::is_valid(name))?;
            let row = Row::decode(name.len(), fields.bytes()?)?;
            is_known(&row.place).then_some(Item::Row(name, row))
        }
        CONTENT => {
            let content = fields.varints()?;
            Some(Item::Content(content[0], Some(Staged::place_of(content)).filter(is_known)?))
        }
        _ => None,
    }
}
