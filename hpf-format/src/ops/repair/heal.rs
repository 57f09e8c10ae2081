//! Writes a sound layer in place of one that has a damaged file.

use std::collections::HashSet;
use std::sync::Arc;

use super::replay::replay;
use super::twins::Twins;
use crate::error::IgnoreDamage;
use crate::format::{FileId, FileKind, LayerRef, Manifest, NO_GENERATION};
use crate::io::Uploads;
use crate::layer::{Built, Layer, Merge, StagedPart};
use crate::ops::verify::damaged_entries::{EntryState, each_entry_in, layers_above};
use crate::ops::verify::scrub::Scrub;
use crate::util::Cursor;
use crate::write::Packer;
use crate::{ErrorKind, Event, RepairNote, Result, layer};

impl Scrub<'_> {
    pub(super) fn tell(&mut self, note: &RepairNote) {
        self.has_losses |= note.is_loss();
        (self.on_event)(Event::Repaired(note));
    }

    /// Heals the layer `reference`, which lies on the layers of `below`. `spares` are those of a copy.
    pub(super) fn heal(
        &mut self,
        reference: &LayerRef,
        below: &Manifest,
        newest: &Manifest,
        spares: &[Layer],
        uploads: &mut Uploads,
    ) -> Result<Built> {
        let mut damaged = self.damaged_files(reference);
        let has_damaged_parts =
            self.own_parts(reference)?.into_iter().flatten().any(|part| damaged.contains(&part));
        let layer = match self.with_intact_catalog(reference) {
            Err(error) if error.kind() == ErrorKind::Damaged => {
                let parts = self.own_parts(reference)?;
                let (built, unsound) =
                    self.rebuild(parts.as_deref().unwrap_or_default(), below, uploads)?;
                if parts.is_none()
                    || has_damaged_parts
                    || !unsound.is_empty()
                    || built.reference.rows != reference.rows
                {
                    self.tell(&RepairNote::Inexact { path: reference.id.path() });
                }
                damaged.extend(unsound);
                Layer::open(&self.context, &built.reference)?
            }
            layer => layer?,
        };
        // Whether a lost entry is a current one depends on the names in the newer layers.
        let newer = layers_above(reference.id, newest)
            .filter(|_| damaged.iter().any(|file| file.kind == FileKind::Part));
        let newer = newer.map(|newer| self.readable(newer, below, uploads)).transpose()?;
        let mut healed = self.rescue(layer, &damaged, below, newer.as_deref(), spares, uploads)?;
        healed.reference.since = reference.since.min(healed.reference.since);
        Ok(healed)
    }

    /// `layers`, with a replayed one in place of each whose catalog cannot be read.
    fn readable(
        &mut self,
        layers: &[LayerRef],
        below: &Manifest,
        uploads: &mut Uploads,
    ) -> Result<Vec<LayerRef>> {
        let below = Manifest { generation: NO_GENERATION, ..below.clone() };
        let mut readable = layers.to_vec();
        for layer in &mut readable {
            if self.is_damaged(layer.id)
                && self.with_intact_catalog(layer).ignore_damage()?.is_none()
            {
                let parts = self.own_parts(layer)?.unwrap_or_default();
                *layer = self.rebuild(&parts, &below, uploads)?.0.reference;
            }
        }
        Ok(readable)
    }

    fn own_parts(&self, layer: &LayerRef) -> Result<Option<Vec<FileId>>> {
        let own = |parts: Vec<_>| parts.into_iter().skip(layer.borrowed as usize).collect();
        Ok(self.parts_of(layer)?.map(own))
    }

    /// A layer's parts, oldest first, from whichever of its two lists of them is sound.
    fn parts_of(&self, reference: &LayerRef) -> Result<Option<Vec<FileId>>> {
        let mut parts = layer::listed_parts(&self.context, reference).ignore_damage()?;
        if parts.is_none() {
            let table = Layer::open(&self.context, reference).and_then(|layer| layer.part_table());
            parts = table.ignore_damage()?.map(|table| layer::oldest_first(&table));
        }
        Ok(parts)
    }

    fn with_intact_catalog(&self, reference: &LayerRef) -> Result<Layer> {
        let layer = Layer::open(&self.context, reference)?;
        layer.part_table()?;
        let mut cursor = layer.cursor(b"")?;
        while cursor.key().is_some() {
            cursor.advance()?;
        }
        Ok(layer)
    }

    /// Makes a layer from `parts` alone, and also returns those that are missing or unsound.
    pub(super) fn rebuild(
        &mut self,
        parts: &[FileId],
        below: &Manifest,
        uploads: &mut Uploads,
    ) -> Result<(Built, HashSet<FileId>)> {
        let files = self.context.archive.data_files()?;
        let present: Vec<_> =
            parts.iter().filter_map(|part| Some((*part, files.get(part)?.size))).collect();
        let (staged, passed_over) = replay(&self.context, &present)?;
        let used = staged.parts.iter().filter_map(|part| match part {
            StagedPart::Written(info) | StagedPart::Borrowed(info) => Some(*info),
            _ => None,
        });
        self.check_parts(used.clone().collect(), &files)?;
        let unsound = parts
            .iter()
            .copied()
            .chain(used.map(|part| part.id))
            .filter(|part| !files.contains_key(part) || self.is_damaged(*part));
        let unsound = unsound.chain(passed_over).collect();
        Ok((
            Merge { staged: &[&staged], ..Merge::default() }.write(below, uploads, &self.pool)?,
            unsound,
        ))
    }

    /// Copies the sound entries out of the damaged parts, and marks the others as removed, so that
    /// no older version shows through.
    fn rescue(
        &mut self,
        layer: Layer,
        damaged: &HashSet<FileId>,
        below: &Manifest,
        newer: Option<&[LayerRef]>,
        spares: &[Layer],
        uploads: &mut Uploads,
    ) -> Result<Built> {
        let mut packer = Packer::new(uploads.hand_over(), below.settings, &self.pool, None);
        let mut twins = Twins::new(spares);
        each_entry_in(&layer, damaged, newer, |name, state| {
            if let EntryState::Lost { row, .. } = state
                && let Some(record) = twins.find(&layer, name, row)?
            {
                self.tell(&RepairNote::RestoredEntry { name: name.to_vec() });
                return packer.copy(name, row, &record);
            }
            match state {
                EntryState::Intact(record, row) => return packer.copy(name, row, record),
                EntryState::Lost { is_current, record, .. }
                    if self.reported.insert((record, name.into())) =>
                {
                    self.tell(&RepairNote::LostEntry { name: name.to_vec(), is_current });
                }
                EntryState::Lost { .. } | EntryState::Removal => {}
            }
            packer.remove(name)
        })?;
        let staged = uploads.take_back(packer.finish()?);
        Merge { layers: &[Arc::new(layer)], staged: &[&staged], ..Merge::default() }
            .write(below, uploads, &self.pool)
    }
}
