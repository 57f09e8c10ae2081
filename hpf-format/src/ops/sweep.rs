//! Finds and deletes the data files that no kept generation uses (rule 5).

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, SystemTime};

use crate::format::{DATA_FOLDER, FileId, MANIFEST_FOLDER, MAX_COUNTER, Manifest, millis};
use crate::history::{Listing, commit, expiry, manifests};
use crate::store::FileInfo;
use crate::{Archive, Event, Result, layer};

/// The data files, and what one manifest makes of them.
pub(super) struct Usage {
    files: BTreeMap<FileId, FileInfo>,
    current: HashSet<FileId>,
    /// Those that only older generations use.
    history: HashSet<FileId>,
}

impl Usage {
    /// Fails unless every kept generation can be read, since a guess could cost data.
    pub(super) fn read(archive: &Archive, newest: &Manifest) -> Result<Self> {
        let mut usage =
            Self { files: archive.data_files()?, current: HashSet::new(), history: HashSet::new() };
        for kept in newest.history().rev() {
            let (manifest, mut files) =
                (manifests::read_kept(archive, newest, &kept)?, Vec::from_iter(kept.stand_in()));
            let (context, layers) =
                (manifests::read_context(archive, &manifest, HashMap::new()), manifest.layers);
            let is_newest = kept.generation == newest.generation;
            for layer in layers.iter().filter(|layer| !usage.is_used(layer.id)) {
                files.extend(layer::files_of(&context, layer)?);
            }
            if is_newest {
                usage.current.extend(files);
            } else {
                usage
                    .history
                    .extend(files.into_iter().filter(|file| !usage.current.contains(file)));
            }
        }
        Ok(usage)
    }

    fn is_used(&self, file: FileId) -> bool {
        self.current.contains(&file) || self.history.contains(&file)
    }

    /// Files of writers that are still at work, or that died.
    fn unused(&self) -> impl Iterator<Item = FileId> {
        self.files.keys().copied().filter(|&file| !self.is_used(file))
    }

    /// The lowest floor that frees all the unused files of writers idle for `grace`.
    pub(super) fn floor_after(&self, grace: Duration) -> u64 {
        let cutoff = time_before(grace);
        let touched = self.files.iter().filter(|(_, file)| millis(file.modified) > cutoff);
        let active: HashSet<u64> = touched.map(|(id, _)| id.writer).collect();
        let limit = self
            .unused()
            .filter(|file| active.contains(&file.writer))
            .map(|file| file.stamp)
            .fold(cutoff, u64::min);
        self.unused()
            .filter(|file| file.stamp < limit)
            .map(|file| file.stamp + 1)
            .max()
            .unwrap_or(0)
    }

    pub(super) fn has_unused_from(&self, floor: u64) -> bool {
        self.unused().any(|file| file.stamp >= floor)
    }

    /// The bytes of the current files, of the history's, and of the unused ones.
    pub(super) fn bytes(&self) -> [u64; 3] {
        let mut sums = [0; 3];
        for (id, file) in &self.files {
            sums[usize::from(!self.current.contains(id)) + usize::from(!self.is_used(*id))] +=
                file.size;
        }
        sums
    }
}

fn time_before(period: Duration) -> u64 {
    millis(SystemTime::now()).saturating_sub(period.as_millis().try_into().unwrap_or(u64::MAX))
}

/// Whether unused files may hold what a repair has lately given up on, and someone may yet save.
pub(super) fn spares_remains(manifest: &Manifest, grace: Duration) -> bool {
    manifest.repaired > time_before(grace)
}

/// Finishes any expiry that was cut off, and deletes the unused files below the floor.
pub(super) fn sweep(archive: &Archive, grace: Duration) -> Result<Usage> {
    let swept = manifests::with_newest(archive, |newest| {
        commit::make_durable(archive, &newest)?;
        expiry::expire(archive, &newest, None, &Listing::read(archive)?)?;
        let mut usage = Usage::read(archive, &newest)?;
        let floor = if spares_remains(&newest, grace) { 0 } else { newest.floor };
        for file in usage.unused().filter(|file| file.stamp < floor).collect::<Vec<_>>() {
            archive.delete(&file.path())?;
            usage.files.remove(&file);
        }
        for folder in [DATA_FOLDER, MANIFEST_FOLDER] {
            archive
                .store()
                .sync_deletions(folder)
                .map_err(|error| archive.io(folder, "sync", error))?;
        }
        Ok(usage)
    });
    swept.map_err(|error| error.with_hint("the rest is done; run it again to finish deleting"))
}

/// Makes `next` a commit after which a sweep takes every unused file, whoever wrote it and when.
pub(super) fn leave_nothing(archive: &Archive, next: &mut Manifest) -> Result<()> {
    let stamps = archive.data_files()?.into_keys().map(|file| file.stamp);
    next.floor =
        stamps.fold(next.floor.max(millis(SystemTime::now())), u64::max).min(MAX_COUNTER - 1) + 1;
    (next.repaired, next.erased) = (0, next.generation);
    Ok(())
}

/// Destroys what the store keeps of deleted files, or reports that it cannot.
pub(super) fn erase_deleted(archive: &Archive, on_event: &mut dyn FnMut(Event<'_>)) {
    for folder in [DATA_FOLDER, MANIFEST_FOLDER] {
        if let Err(error) = archive.store().erase_deleted(folder) {
            on_event(Event::Skipped(archive.io(folder, "erase the deleted files in", error)));
        }
    }
}
