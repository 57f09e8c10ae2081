//! Makes a new archive, which appears with its first commit or not at all (rule 1).
//!
//! Until then a mark among the manifests says that the data files are not what is left of an
//! archive that has lost those.

use super::commit;
use super::manifests::{self, Listing};
use crate::format::{DATA_FOLDER, FileId, MANIFEST_FOLDER, Manifest, ManifestCopy};
use crate::store::Published;
use crate::util::random_u64;
use crate::{Archive, Cause, Corruption, Error, Result};

/// What file systems and desktops put into a folder by themselves, or people to keep it in git.
const CLUTTER: [&str; 11] = [
    "lost+found/",
    ".snapshot/",
    ".zfs/",
    ".Trashes/",
    ".fseventsd/",
    ".Spotlight-V100/",
    ".DS_Store",
    "._.DS_Store",
    "Thumbs.db",
    "desktop.ini",
    ".gitkeep",
];

pub(super) fn is_clutter(name: &str) -> bool {
    CLUTTER.contains(&name)
}

/// Whether the draft at `path` is a creator's mark, or one of its manifest, which says as much.
pub(super) fn is_mark(path: &str) -> bool {
    path.starts_with(&ManifestCopy::First.path(0))
}

/// A writer's mark on a place that has no archive yet. Dropping it leaves no trace.
pub(crate) struct Creation {
    archive: Archive,
    mark: String,
    /// Whether staged files rely on the mark, and so it outlasts this.
    is_kept: bool,
}

impl Creation {
    pub(crate) fn begin(archive: &Archive) -> Result<Self> {
        let mark = format!("{}.{:016x}.new", ManifestCopy::First.path(0), random_u64()?);
        let creation = Self { archive: archive.clone(), mark, is_kept: false };
        match archive.store().publish(&creation.mark, b"") {
            Ok(Published::Created | Published::Exists) => Ok(creation),
            // A faster creator's commit may have cleared the draft away, and no mark is needed now.
            _ if Listing::read(archive).is_ok_and(|found| found.highest().is_some()) => {
                Ok(creation)
            }
            Ok(Published::Unconfirmed(error)) | Err(error) => {
                Err(Error::io(archive, "create it", error).fatal())
            }
        }
    }

    /// Leaves the mark for a commit or [`Self::abandon_all`] to delete.
    pub(crate) fn keep(&mut self) {
        self.is_kept = true;
    }

    /// Deletes the marks in a place that has no data file left.
    pub(crate) fn abandon_all(archive: &Archive) -> Result<()> {
        let marks: Vec<_> = Listing::read(archive)?.marks().cloned().collect();
        if !marks.is_empty() && !has_data_files(archive)? {
            for mark in marks {
                drop(Self { archive: archive.clone(), mark, is_kept: false });
            }
        }
        Ok(())
    }
}

impl Drop for Creation {
    fn drop(&mut self) {
        if self.is_kept {
            return;
        }
        // The caller has a result or a better error to report. While data files that could not be
        // deleted are left, or a power cut could bring them back, so is the mark that explains them.
        let store = self.archive.store();
        let is_explained = |listing: Listing| {
            listing.highest() > Some(0)
                || listing.marks().any(|path| *path != self.mark)
                || (has_data_files(&self.archive).is_ok_and(|has| !has)
                    && store.sync_deletions(DATA_FOLDER).is_ok())
        };
        if Listing::read(&self.archive).is_ok_and(is_explained) {
            let _ = store.delete(&self.mark).and_then(|()| store.remove_new_folders());
        }
    }
}

/// Publishes an archive's first manifest, and returns the newest, which may be a faster creator's.
pub(crate) fn publish_first(archive: &Archive, first: &Manifest) -> Result<Manifest> {
    let (path, bytes) = (ManifestCopy::First.path(0), first.encode());
    let reply = archive.store().publish(&path, &bytes);
    match (manifests::find_newest(archive)?.0, reply) {
        (Some(newest), _) if newest.generation == 0 => {
            commit::make_durable(archive, &newest).map(|()| newest)
        }
        (Some(newest), _) => Ok(newest),
        (None, Err(error) | Ok(Published::Unconfirmed(error))) => {
            Err(archive.io(&path, "create", error))
        }
        (None, Ok(_)) => Err(archive.damaged(&path, "vanished just after it was written")),
    }
}

/// What a place without manifests holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Occupant {
    /// Nothing, or only the work of creators.
    Nothing,
    DataFiles,
    OtherFiles,
}

pub(crate) fn occupant(archive: &Archive) -> Result<Occupant> {
    // A creator that gives up can take its files and its mark away during one look.
    match look(archive)? {
        Occupant::Nothing => Ok(Occupant::Nothing),
        _ => look(archive),
    }
}

fn look(archive: &Archive) -> Result<Occupant> {
    let (mut has_data, mut has_others) = (false, false);
    for file in archive.list("")? {
        match file?.name {
            name if name.strip_suffix('/') == Some(DATA_FOLDER) => has_data = true,
            name => {
                has_others |= name.strip_suffix('/') != Some(MANIFEST_FOLDER) && !is_clutter(&name);
            }
        }
        if has_data && has_others {
            break;
        }
    }
    let first_in_data = has_data.then(|| archive.list(DATA_FOLDER)).transpose()?;
    let is_data_empty = first_in_data.and_then(|mut files| files.next()).transpose()?.is_none();
    let has_data_files = !is_data_empty && has_data_files(archive)?;
    // Manifests are listed last, since the other files may be those of a creator at work.
    let listing = Listing::read(archive)?;
    Ok(if listing.highest().is_some() || (listing.is_being_created() && !has_others) {
        Occupant::Nothing
    } else if has_data_files {
        Occupant::DataFiles
    } else if has_others || listing.has_strangers || !is_data_empty {
        Occupant::OtherFiles
    } else {
        Occupant::Nothing
    })
}

fn has_data_files(archive: &Archive) -> Result<bool> {
    for file in archive.list(DATA_FOLDER)? {
        if FileId::from_name(&file?.name).is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Occupant {
    /// Says why the place cannot be opened.
    pub(crate) fn error(self, archive: &Archive) -> Error {
        match self {
            Self::Nothing => Cause::NoArchive { archive: archive.to_string() }.into(),
            Self::DataFiles => archive.damaged(MANIFEST_FOLDER, Corruption::NoManifests),
            Self::OtherFiles => {
                Cause::NotAnArchive { archive: archive.to_string(), is_folder: true }.into()
            }
        }
    }
}
