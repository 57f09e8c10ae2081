//! Deletes what only expired generations used (rule 4).
//!
//! A manifest describes every generation that it keeps, and the next may name no other old file.
//! So a file that one names and a later one does not is never needed again.
//!
//! A manifest is deleted after its files, so a later commit finishes what a crash interrupts.

use std::collections::{BTreeSet, HashMap};

use super::creation;
use super::manifests::{self, Listing};
use crate::format::{FileId, Kept, LayerRef, Manifest, ManifestCopy};
use crate::io::ReadContext;
use crate::{Archive, ErrorKind, Result, layer};

/// Cleans up below `newest`, which is durable. `parent` is the manifest before it, if at hand.
pub(crate) fn expire(
    archive: &Archive,
    newest: &Manifest,
    parent: Option<&Manifest>,
    listing: &Listing,
) -> Result<()> {
    let mut older: BTreeSet<u64> =
        listing.generations.range(..newest.generation).map(|(&generation, _)| generation).collect();
    if let Some(parent) = parent {
        older.extend(parent.undescribed().map(|kept| kept.generation).chain([parent.generation]));
    }
    for kept in newest.undescribed() {
        older.remove(&kept.generation);
    }
    for &generation in &older {
        if let Some(manifest) = read_authentic(archive, generation, newest, parent, listing)? {
            // If a list of parts is gone, a later commit is at work and will come back to this.
            let Some(unused) = unless_lost(unused_files(archive, &manifest, newest))? else {
                continue;
            };
            unused.iter().try_for_each(|file| archive.delete(&file.path()))?;
        }
        // One file of the manifest before the newest stays, for repair to fall back on (rule 6).
        let is_backup = older.last() == Some(&generation);
        let copies = ManifestCopy::BOTH.into_iter().filter(|&copy| listing.has(generation, copy));
        copies
            .skip(is_backup.into())
            .try_for_each(|copy| archive.delete(&copy.path(generation)))?;
    }
    // The draft of a kept generation may be a second copy that someone is still writing.
    let is_stale = |(generation, path): &&(u64, String)| {
        *generation < newest.generation
            && (newest.keeps(*generation).is_none() || creation::is_mark(path))
    };
    listing.drafts.iter().filter(is_stale).try_for_each(|(_, path)| archive.delete(path))
}

/// The manifest of `generation`, if it may name files that are to go and can be trusted about them.
///
/// A manifest that lost its race names files that others may still commit, and one from before a
/// repair names those that the repair has set aside.
fn read_authentic(
    archive: &Archive,
    generation: u64,
    newest: &Manifest,
    parent: Option<&Manifest>,
    listing: &Listing,
) -> Result<Option<Manifest>> {
    let was_kept = parent.and_then(|parent| parent.keeps(generation));
    match (parent, &was_kept) {
        (Some(parent), _) if parent.generation == generation => return Ok(Some(parent.clone())),
        // A format 1 manifest names only its own generation's layers.
        (Some(parent), Some(kept)) if kept.state().is_none() => {
            let read = || unless_lost(manifests::read_kept(archive, parent, kept));
            return if newest.keeps(generation).is_some() { Ok(None) } else { read() };
        }
        // The parent's commit deleted the second copy of its backup when it was done with it.
        (Some(parent), _)
            if parent.generation == generation + 1
                && !listing.has(generation, ManifestCopy::Second) =>
        {
            return Ok(None);
        }
        _ => {}
    }
    let commit = newest.commit_of(generation).or(was_kept.map(|kept| kept.commit));
    let manifest = unless_lost(manifests::read_either(archive, generation))?.flatten();
    Ok(manifest.filter(|found| Some(found.commit) == commit && found.era == newest.era))
}

/// The files that `older` names and `newest` does not, in an order safe to delete in.
fn unused_files(
    archive: &Archive,
    older: &Manifest,
    newest: &Manifest,
) -> Result<BTreeSet<FileId>> {
    let stand_ins = |manifest: &Manifest| -> BTreeSet<_> {
        manifest.kept.iter().filter_map(Kept::stand_in).collect()
    };
    let mut unused = &stand_ins(older) - &stand_ins(newest);

    let live = uses(newest);
    // A generation whose manifest cannot be read may use any layer that is old enough.
    let unknown = newest.undescribed().next_back();
    let mut gone = uses(older);
    gone.retain(|id, used| {
        !live.contains_key(id) && unknown.is_none_or(|kept| kept.generation < used.layer.since)
    });

    let context = ReadContext::for_checking(archive);
    for Use { layer, .. } in gone.values() {
        // A list that is missing was deleted after its parts, or leaves them to `compact`.
        let parts = unless_lost(layer::listed_parts(&context, layer))?.unwrap_or_default();
        unused.extend(parts);
        unused.extend(layer.part_list().into_iter().chain([layer.id]));
    }
    for heir in live.values().filter(|live| gone.values().any(|gone| live.may_have_parts_of(gone)))
    {
        for part in layer::listed_parts(&context, heir.layer)? {
            unused.remove(&part);
        }
    }
    Ok(unused)
}

/// A layer, in the oldest generation that has it.
struct Use<'a> {
    layer: &'a LayerRef,
    generation: u64,
    below: &'a [LayerRef],
}

impl Use<'_> {
    /// Saying no saves reading a list of parts, which a small commit should not have to do.
    fn may_have_parts_of(&self, owner: &Self) -> bool {
        owner.layer.borrowed > 0
            || (self.generation >= owner.layer.since
                && owner.below.iter().all(|lower| lower.id != self.layer.id))
    }
}

fn uses(manifest: &Manifest) -> HashMap<FileId, Use<'_>> {
    let mut uses = HashMap::new();
    for (generation, layers) in manifest.stacks() {
        for (place, layer) in layers.iter().enumerate() {
            uses.entry(layer.id).or_insert(Use { layer, generation, below: &layers[..place] });
        }
    }
    uses
}

/// Expiry must not fail for files that are gone or damaged; `verify` reports those that matter.
fn unless_lost<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::Damaged | ErrorKind::Expired) => Ok(None),
        result => result.map(Some),
    }
}
