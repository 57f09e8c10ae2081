//! Notices that the newest manifest has lost both its files, so that an older one looks like it.
//!
//! A commit removes the second copy of the manifest before it. So a manifest with no second copy
//! anywhere near is suspect, and no other costs a reader anything here.

use super::manifests::Listing;
use crate::error::IgnoreDamage;
use crate::format::{FileKind, Manifest, ManifestCopy};
use crate::io::{DataFile, ReadContext};
use crate::layer::Root;
use crate::{Archive, Corruption, Error, Operation, Result};

/// Fails if `newest`, the highest in `listing`, is not the last manifest that was committed.
pub(crate) fn check(archive: &Archive, newest: &Manifest, listing: &Listing) -> Result<()> {
    if lacks_second_copy(newest, listing)
        && let Some(lost) = generation(archive, newest)?
    {
        return Err(error(archive, lost, newest));
    }
    Ok(())
}

/// A generation after `newest` that was committed, and has since lost both its manifest's files.
///
/// A layer for the very next generation may be that of a writer that is at work or has died. It
/// counts only if `newest` has no second copy, which the next commit would have removed.
pub(crate) fn generation(archive: &Archive, newest: &Manifest) -> Result<Option<u64>> {
    let (context, mut last) = (ReadContext::for_checking(archive), newest.generation);
    for (id, file) in archive.data_files()?.into_iter().filter(|(id, _)| id.kind == FileKind::Layer)
    {
        let root = DataFile::open(&context, id, file.size)
            .and_then(|file| Root::read(&file))
            .ignore_damage()?;
        let ours = root.filter(|root| root.archive_id == newest.archive_id);
        last = ours.map_or(last, |root| root.generation.max(last));
    }
    // Listed after the layers, so that commits made meanwhile show.
    let listing = Listing::read(archive)?;
    // The next commit also removes the last file of the manifest before, even if it has no layer.
    let had_company = if newest.version == 1 { newest.kept.len() } else { newest.ancestors.len() };
    let is_alone = had_company > 0 && listing.generations.len() == 1 && !newest.is_copy();
    let is_being_synced = listing.sync_marks().any(|(generation, _)| *generation >= last);
    let was_committed = match last - newest.generation {
        0 => lacks_second_copy(newest, &listing) && is_alone,
        1 => lacks_second_copy(newest, &listing),
        _ => lacks_second_copy(newest, &listing) || !is_being_synced,
    };
    let is_lost = was_committed && listing.highest() == Some(newest.generation);
    Ok(is_lost.then_some(last.max(newest.generation + 1)))
}

/// Whether the second copy of `newest` is gone, as opposed to there or not written yet.
///
/// A writer that died before its second copy has not removed the one before, or else its mark as
/// the archive's creator. Format 1 manifests keep theirs too if they are tagged or damaged.
pub(crate) fn lacks_second_copy(newest: &Manifest, listing: &Listing) -> bool {
    let stays = |generation| match newest.version {
        1 => newest.operation != Operation::Tag && newest.tags_of(generation).next().is_some(),
        _ => newest.undescribed().any(|kept| kept.generation == generation),
    };
    let is_spare =
        |&generation: &u64| listing.has(generation, ManifestCopy::Second) && !stays(generation);
    let is_being_created = (newest.generation == 0 && listing.is_being_created())
        || (newest.is_copy() && listing.sync_marks().any(|mark| mark.0 == newest.generation));
    !(listing.generations.keys().any(is_spare) || is_being_created)
}

pub(crate) fn error(archive: &Archive, lost: u64, newest: &Manifest) -> Error {
    archive.damaged(
        &ManifestCopy::First.path(lost),
        Corruption::LostManifest { newest_left: newest.generation },
    )
}
