//! Finds and reads the manifests of an archive.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::Arc;

use super::{creation, vanished};
use crate::format::{
    FileId, Kept, MANIFEST_FOLDER, MAX_MANIFEST_LEN, Manifest, ManifestCopy, Unreadable, VERSION,
};
use crate::io::ReadContext;
use crate::store::Bytes;
use crate::{Archive, Cause, Corruption, Error, ErrorKind, Result};

/// Lists that disagree this many times running mean a store that cannot be trusted.
const MAX_LISTINGS: usize = 1000;

/// The empty file which says that data files for `generation` may be here before its manifest is.
pub(crate) fn sync_mark(generation: u64) -> String {
    format!("{}.sync", ManifestCopy::First.path(generation))
}

/// What the manifest folder holds.
#[derive(Default)]
pub(crate) struct Listing {
    /// For each generation, whether each copy is there.
    pub(crate) generations: BTreeMap<u64, [bool; 2]>,
    /// The temporary files of publishes that were under way or cut off, by generation and path.
    pub(crate) drafts: Vec<(u64, String)>,
    /// Whether there is anything that hpf did not write.
    pub(crate) has_strangers: bool,
}

impl Listing {
    pub(crate) fn read(archive: &Archive) -> Result<Self> {
        let mut listing = Self::default();
        for name in archive.names(MANIFEST_FOLDER)? {
            match ManifestCopy::parse(&name) {
                Some((generation, copy, true)) => {
                    listing.generations.entry(generation).or_default()[copy as usize] = true;
                }
                // MinIO lists an object as a folder while it is being made or deleted.
                Some(_) if name.ends_with('/') => {}
                Some((generation, _, false)) => {
                    listing.drafts.push((generation, format!("{MANIFEST_FOLDER}/{name}")));
                }
                None => listing.has_strangers |= !creation::is_clutter(&name),
            }
        }
        Ok(listing)
    }

    pub(crate) fn highest(&self) -> Option<u64> {
        self.generations.keys().next_back().copied()
    }

    /// Whether a writer that found no archive here is still at work, or died.
    pub(crate) fn is_being_created(&self) -> bool {
        self.marks().next().is_some()
    }

    pub(crate) fn marks(&self) -> impl Iterator<Item = &String> {
        self.drafts.iter().map(|(_, path)| path).filter(|path| creation::is_mark(path))
    }

    /// The generations that syncs have begun to copy here and not finished, with the paths of their marks.
    pub(crate) fn sync_marks(&self) -> impl Iterator<Item = &(u64, String)> {
        self.drafts.iter().filter(|(generation, path)| *path == sync_mark(*generation))
    }

    pub(crate) fn has_second_copies(&self) -> bool {
        self.generations.values().any(|copies| copies[ManifestCopy::Second as usize])
    }

    pub(crate) fn has(&self, generation: u64, copy: ManifestCopy) -> bool {
        self.generations.get(&generation).is_some_and(|copies| copies[copy as usize])
    }
}

/// The newest manifest, if there is any, and a listing in which it is the highest (rule 2).
///
/// The second listing matters: a writer that stalled can publish a number that has long expired,
/// and only a higher one in a later listing shows that.
pub(crate) fn find_newest(archive: &Archive) -> Result<(Option<Manifest>, Listing)> {
    find_newest_with(archive, Known::Nothing)
}

/// What a writer knows already, which saves it a request if nobody else has committed since.
#[derive(Clone, Copy)]
pub(crate) enum Known<'a> {
    Nothing,
    /// A manifest that was once the newest. No stalled writer made it, and expiry deletes it before
    /// any later one, so if it can be read after the first listing, that listing has missed none.
    Committed(&'a Manifest),
    /// A manifest that the store has just confirmed creating, so that it need not be read back.
    Created(&'a Manifest),
}

pub(crate) fn find_newest_with(
    archive: &Archive,
    known: Known<'_>,
) -> Result<(Option<Manifest>, Listing)> {
    let mut listing = Listing::read(archive)?;
    for _ in 0..MAX_LISTINGS {
        let highest = listing.highest();
        let manifest = highest.map(|generation| match known {
            Known::Created(own) if own.generation == generation => Ok(own.clone()),
            _ => read_either(archive, generation)?.ok_or_else(|| {
                archive.damaged(&ManifestCopy::First.path(generation), Corruption::Missing)
            }),
        });
        if let (Known::Committed(known), Some(Ok(found))) = (known, &manifest)
            && known == found
        {
            return Ok((manifest.transpose()?, listing));
        }
        listing = Listing::read(archive)?;
        if listing.highest() == highest {
            return Ok((manifest.transpose()?, listing));
        }
    }
    Err(Error::conflict(archive, "its newest generation changes faster than it can be read")
        .with_hint("try again when fewer writers are at work"))
}

/// The newest manifest, unless there is none or a later one has been lost.
pub(crate) fn newest(archive: &Archive) -> Result<Manifest> {
    let (newest, listing) = highest(archive)?;
    vanished::check(archive, &newest, &listing).map(|()| newest)
}

/// The same, for a writer that has seen `known` be the newest.
pub(crate) fn newest_since(archive: &Archive, known: &Manifest) -> Result<Manifest> {
    match find_newest_with(archive, Known::Committed(known))? {
        (Some(newest), listing) => vanished::check(archive, &newest, &listing).map(|()| newest),
        (None, _) => Err(creation::occupant(archive)?.error(archive)),
    }
}

/// The highest manifest that there is, for callers that deal with a lost one themselves.
pub(crate) fn highest(archive: &Archive) -> Result<(Manifest, Listing)> {
    match find_newest(archive)? {
        (Some(newest), listing) => Ok((newest, listing)),
        (None, _) => match creation::occupant(archive)? {
            // A bucket shows that a path is a file only when that path itself is listed.
            _ if archive.is_bundle() && Listing::read(archive)?.highest().is_some() => {
                highest(archive)
            }
            occupant => Err(occupant.error(archive)),
        },
    }
}

/// Runs `job` on the newest manifest, and again if that expires under it.
pub(crate) fn with_newest<T>(
    archive: &Archive,
    mut job: impl FnMut(Manifest) -> Result<T>,
) -> Result<T> {
    for _ in 0..100 {
        match job(newest(archive)?) {
            Err(error) if error.kind() == ErrorKind::Expired => {}
            result => return result,
        }
    }
    job(newest(archive)?)
}

/// Reads a generation from whichever copy is sound; `None` if both are missing (rule 6).
pub(crate) fn read_either(archive: &Archive, generation: u64) -> Result<Option<Manifest>> {
    let read = |copy: ManifestCopy| read_file(archive, &copy.path(generation), generation);
    match read(ManifestCopy::First) {
        Ok(None) => read(ManifestCopy::Second),
        // A bad sector shows as the store's own error.
        Err(error) if error.kind() != ErrorKind::Unsupported => {
            read(ManifestCopy::Second).ok().flatten().map(Some).ok_or(error)
        }
        first => first,
    }
}

/// Describes a generation that `newest` keeps.
pub(crate) fn read_kept(archive: &Archive, newest: &Manifest, kept: &Kept) -> Result<Manifest> {
    if let Some(state) = kept.state() {
        return Ok(newest.of_kept(kept, state));
    }
    let path =
        kept.stand_in().map_or_else(|| ManifestCopy::First.path(kept.generation), FileId::path);
    let manifest = match kept.stand_in() {
        Some(_) => read_file(archive, &path, kept.generation)?,
        None => read_either(archive, kept.generation)?,
    };
    if let Some(manifest) = manifest.filter(|manifest| manifest.commit == kept.commit) {
        return Ok(manifest);
    }
    if highest(archive)?.0.keeps(kept.generation).as_ref() == Some(kept) {
        return Err(archive.damaged(&path, Corruption::Missing));
    }
    Err(archive.expired(kept.generation))
}

/// For reading the files of `manifest`, of which a missing one is damage only while that is kept.
pub(crate) fn read_context(
    archive: &Archive,
    manifest: &Manifest,
    carried: HashMap<FileId, Bytes>,
) -> Arc<ReadContext> {
    let ids = |kept: &Kept| -> Option<Vec<_>> {
        Some(kept.state()?.layers.iter().map(|layer| layer.id).collect())
    };
    let (own, ours) = (archive.clone(), manifest.as_kept());
    let check = move || match newest(&own)?.keeps(ours.generation) {
        Some(kept) if kept.commit == ours.commit => {
            if kept.state().is_none() || ids(&kept) == ids(&ours) {
                return Ok(());
            }
            Err(crate::Cause::Expired {
                archive: own.to_string(),
                generation: ours.generation,
                was_rewritten: true,
            }
            .into())
        }
        _ => Err(own.expired(ours.generation)),
    };
    ReadContext::new(archive, Some(Box::new(check)), carried)
}

/// Reads one file that should hold `generation`; `None` if it is missing.
pub(crate) fn read_file(
    archive: &Archive,
    path: &str,
    generation: u64,
) -> Result<Option<Manifest>> {
    let bytes = match archive.store().read(path, MAX_MANIFEST_LEN) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            return Err(archive.damaged(path, Corruption::Unreadable(error)));
        }
        result => result.map_err(|error| archive.io(path, "read", error))?,
    };
    let corruption = match Manifest::decode(&bytes) {
        Ok(manifest) if manifest.generation == generation => return Ok(Some(manifest)),
        Err(Unreadable::Version(found)) => {
            return Err(Cause::NewerFormat {
                archive: archive.to_string(),
                found,
                supported: VERSION,
            }
            .into());
        }
        Err(Unreadable::Features(features)) => {
            return Err(Cause::UnknownFeatures {
                archive: archive.to_string(),
                features,
                to_write: false,
            }
            .into());
        }
        Ok(manifest) => Corruption::WrongGeneration { found: manifest.generation },
        Err(Unreadable::Damaged { version: Some(version) }) if version > VERSION => {
            Corruption::BadNewerManifest { version }
        }
        Err(Unreadable::Damaged { .. }) => "fails its checksum or is malformed".into(),
    };
    Err(archive.damaged(path, corruption))
}
