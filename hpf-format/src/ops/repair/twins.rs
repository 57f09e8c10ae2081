//! Finds, in a copy of the archive, the very entry whose own record is damaged.
//!
//! This is for parts that the copy lacks or has damaged too. A name, size and time prove nothing,
//! so the record there must also be shown to be the same.

use crate::Result;
use crate::catalog::CatalogCursor;
use crate::error::IgnoreDamage;
use crate::format::{CHECKSUM_LEN, Row, record::toggle_tie};
use crate::layer::Layer;
use crate::part::Record;
use crate::util::Cursor;

/// The layers of a copy, searched for names in ascending order.
pub(super) struct Twins<'a>(Vec<(&'a Layer, Option<CatalogCursor>)>);

impl<'a> Twins<'a> {
    pub(super) fn new(layers: &'a [Layer]) -> Self {
        Self(layers.iter().map(|layer| (layer, None)).collect())
    }

    /// A sound record with the content that `row` of `layer` should have.
    pub(super) fn find(
        &mut self,
        layer: &Layer,
        name: &[u8],
        row: &Row,
    ) -> Result<Option<Record<'a>>> {
        for (other, cursor) in &mut self.0 {
            let mut look = || {
                let mut moved = cursor.take().map_or_else(|| other.cursor(name), Ok)?;
                moved.seek(name)?;
                let found = cursor.insert(moved).entry().filter(|(found, theirs)| {
                    *found == name && theirs.has_record() && theirs.metadata == row.metadata
                });
                let Some((_, theirs)) = found else { return Ok(None) };
                let record = other.record_of(name, theirs)?;
                record.for_each_piece(|piece| piece.check_body(&mut Vec::new()))?;
                Ok(is_same((layer, row), (&record, theirs))?.then_some(record))
            };
            if let Some(record) = look().ignore_damage()?.flatten() {
                return Ok(Some(record));
            }
        }
        Ok(None)
    }
}

fn is_same((layer, row): (&Layer, &Row), (record, theirs): (&Record<'_>, &Row)) -> Result<bool> {
    let (place, info) = (row.place, layer.part_info(row.place.part)?);
    if (row.source_id != 0 && row.source_id == theirs.source_id)
        || (info.id, place.offset) == (record.part.info.id, theirs.place.offset)
    {
        return Ok(true);
    }
    // A commit has moved it to another part as it was, but for the tie of its checksum.
    let part = layer.part(place.part)?;
    let (left, mut moved) =
        (part.file.salvage(place.offset..place.end())?, record.encoded().to_vec());
    toggle_tie(&mut moved, record.part.tie(theirs.place.offset) ^ part.tie(place.offset));
    let (body, checksum) = moved.split_at(moved.len() - CHECKSUM_LEN);
    Ok(left.len() == moved.len() && (left.starts_with(body) || left.ends_with(checksum)))
}
