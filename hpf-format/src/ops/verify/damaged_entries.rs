//! Goes through the entries that a layer keeps in damaged parts.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::Result;
use crate::error::IgnoreDamage;
use crate::format::{FileId, LayerRef, Manifest, Place, Row};
use crate::layer::{Layer, Rows};
use crate::part::Record;
use crate::util::Cursor;

pub(crate) enum EntryState<'a> {
    /// Its part is damaged, but all of its own bytes are sound.
    Intact(&'a Record<'a>, &'a Row),
    /// A removal, which needs nothing from its record.
    Removal,
    Lost {
        /// Whether the newest generation shows this version of it.
        is_current: bool,
        /// Its part and offset, which are the same in every layer that has this version.
        record: (FileId, u64),
        row: &'a Row,
    },
}

/// The layers above the one called `id` in `manifest`, if it is there.
pub(crate) fn layers_above(id: FileId, manifest: &Manifest) -> Option<&[LayerRef]> {
    let position = manifest.layers.iter().position(|layer| layer.id == id)?;
    Some(&manifest.layers[position + 1..])
}

/// Gives `visit` each row of `layer` that points into one of the `damaged` files, in name order.
///
/// `newer` are the layers above it in the newest generation, if it is there.
pub(crate) fn each_entry_in(
    layer: &Layer,
    damaged: &HashSet<FileId>,
    newer: Option<&[LayerRef]>,
    mut visit: impl FnMut(&[u8], EntryState<'_>) -> Result<()>,
) -> Result<()> {
    let table = layer.part_table()?;
    // Each damaged part by its number, and open if it can be.
    let mut parts = HashMap::new();
    for (_, number) in table.iter().zip(0..).filter(|(info, _)| damaged.contains(&info.id)) {
        parts.insert(number, layer.part(number).ignore_damage()?);
    }
    let is_in_newest = newer.is_some();
    // An entry that a damaged newer layer may hide is taken to be current: the graver reading.
    let newer: Vec<_> = newer
        .into_iter()
        .flatten()
        .filter_map(|newer| Layer::open(layer.file.context(), newer).ok().map(Arc::new))
        .collect();
    let mut newer_rows = Rows::of(&newer, b"").ok();
    // A row that borrows the same record hides nothing.
    let mut is_hidden = |name: &[u8], record| {
        let rows = newer_rows.as_mut()?;
        rows.seek(name).ok()?;
        let (layer, _, row) = rows.row().filter(|(_, found, _)| *found == name)?;
        Some(
            !row.has_record()
                || (newer[layer].part_info(row.place.part).ok()?.id, row.place.offset) != record,
        )
    };

    let (mut cursor, mut scratch) = (layer.cursor(b"")?, Vec::new());
    while let Some((name, row)) = cursor.entry() {
        if !row.has_record() {
            cursor.advance()?;
            continue;
        }
        let Place { part: number, offset, .. } = row.place;
        let info = table.get(number as usize).ok_or_else(|| layer.bad_part(number))?;
        if let Some(part) = parts.get(&number) {
            let record = part.map(|_| {
                let record = layer.record_of(name, row)?;
                record.for_each_piece(|piece| piece.check_body(&mut scratch)).map(|()| record)
            });
            match record.transpose().ignore_damage()?.flatten() {
                _ if row.metadata.is_none() => visit(name, EntryState::Removal)?,
                Some(record) => visit(name, EntryState::Intact(&record, row))?,
                None => {
                    let record = (info.id, offset);
                    let is_current = is_in_newest && is_hidden(name, record) != Some(true);
                    visit(name, EntryState::Lost { is_current, record, row })?;
                }
            }
        }
        cursor.advance()?;
    }
    Ok(())
}
