//! Works out a newest generation when no copy of its manifest can be read.
//!
//! Each layer's root names the layers that lay below it when it was written, so the last layer
//! written describes a whole generation. What it cannot show is whether its commit got in.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::SystemTime;

use crate::error::IgnoreDamage;
use crate::format::{FileId, FileKind, Kept, Manifest, NO_GENERATION, millis};
use crate::history::{Listing, manifests};
use crate::io::{DataFile, ReadContext};
use crate::layer::{Layer, Root};
use crate::{Archive, Result, Settings, layer};

/// What is left to go on.
pub(super) struct Remains {
    /// Stands for the lost manifest, whose number it has. Its totals are not to be trusted.
    pub(super) manifest: Manifest,
    /// The generation whose entries that has; `None` if only parts are left.
    pub(super) as_of: Option<u64>,
    /// Whether an older manifest gave it its history, tags and settings.
    pub(super) has_history: bool,
    /// The parts that were written after that generation and have no layer left, oldest first.
    pub(super) parts: Vec<FileId>,
}

/// `vanished` is the number of the lost generation, if no file of its manifest is left to show it.
pub(super) fn gather(archive: &Archive, vanished: Option<u64>) -> Result<Remains> {
    let (listing, files) = (Listing::read(archive)?, archive.data_files()?);
    let lost = listing.highest().max(vanished);
    let mut readable = listing.generations.keys().rev().filter_map(|&generation| {
        manifests::read_either(archive, generation).ignore_damage().map(Option::flatten).transpose()
    });
    let older = readable.next().transpose()?;

    let context = ReadContext::for_checking(archive);
    let mut layers = BTreeMap::new();
    for (&id, file) in files.iter().filter(|(id, _)| id.kind == FileKind::Layer) {
        layers.extend(describe(&context, id, file.size).ignore_damage()?.map(|layer| (id, layer)));
    }
    let is_candidate = |root: &Root| {
        root.generation != NO_GENERATION
            && root.below.iter().all(|id| layers.contains_key(id))
            && lost.is_none_or(|lost| root.generation <= lost)
            && older.as_ref().is_none_or(|older| {
                root.generation > older.generation && root.archive_id == older.archive_id
            })
    };
    let candidates = layers.values().filter(|layer| is_candidate(&layer.root));
    let top = candidates.min_by_key(|layer| Reverse((layer.root.generation, layer.reference.id)));

    let mut as_of = older.as_ref().map(|older| older.generation);
    let (has_history, mut since) = (older.is_some(), older.as_ref().map_or(0, |older| older.time));
    let mut manifest = match older {
        Some(older) => older.successor(older.operation)?,
        None => Manifest::first(Settings::default())?,
    };
    // The lost commit let some generations expire, and deleted their files.
    let has_expired = |kept: &Kept| {
        let mut layers = kept.state().into_iter().flat_map(|state| &state.layers);
        !manifest.tags.values().any(|&tagged| tagged == kept.generation)
            && layers.any(|layer| !files.contains_key(&layer.id))
    };
    manifest.kept = manifest.kept.iter().filter(|kept| !has_expired(kept)).cloned().collect();
    if let Some(Layer { reference, root, .. }) = top {
        let below = root.below.iter().filter_map(|id| layers.get(id));
        manifest.layers =
            below.map(|layer| layer.reference.clone()).chain([reference.clone()]).collect();
        (manifest.seed, manifest.archive_id, as_of) =
            (root.seed, root.archive_id, Some(root.generation));
        since = reference.id.stamp;
    }
    manifest.generation = lost.or(as_of).unwrap_or(0);
    // The lost manifest may have raised the floor, and files below it may be gone.
    manifest.floor = manifest.floor.max(millis(SystemTime::now()));
    let mut parts: Vec<_> = files.into_keys().filter(|id| id.kind == FileKind::Part).collect();
    if let Some(as_of) = as_of {
        let mut placed = HashSet::new();
        for layer in layers.values().map(|layer| &layer.reference).chain(&manifest.layers) {
            placed
                .extend(layer::listed_parts(&context, layer).ignore_damage()?.unwrap_or_default());
        }
        for layer in layers.values() {
            placed.extend(
                layer.part_table().ignore_damage()?.into_iter().flatten().map(|part| part.id),
            );
        }
        let has_gap = as_of < manifest.generation;
        parts.retain(|part| has_gap && part.stamp >= since && !placed.contains(part));
    }
    Ok(Remains { manifest, as_of, has_history, parts })
}

/// Opens a layer that no manifest describes.
fn describe(context: &Arc<ReadContext>, id: FileId, len: u64) -> Result<Layer> {
    let root = Root::read(&DataFile::open(context, id, len)?)?;
    let reference = root.reference(id, len);
    let mut layer = Layer::open(context, &reference)?;
    if reference.part_list().is_none() {
        let table = layer.part_table()?;
        layer::list_parts(&mut layer.reference, &table);
    }
    Ok(layer)
}
