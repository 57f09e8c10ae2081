//! Works out who can read a source, so that a new archive of it is no more open.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::local::resolve_existing_part;
use super::{Source, SourceLocation};
use crate::store::Audience;
use crate::{Archive, Error, Result};

/// Who can reach and read `source` itself, whatever is true of the files in it.
pub(crate) fn audience_of(source: &Source, archive: &Archive) -> Result<Audience> {
    let audience = match &source.0 {
        SourceLocation::Local(path) => Ok(of_path(path, archive)),
        SourceLocation::Stored(stored) => stored.audience(),
    };
    audience.map_err(|error| Error::io(source, "read it", error))
}

/// Who can reach and read `source`, as far as `copy` has to keep the others out by itself.
///
/// A store that does not tell, such as a bucket, may hold the backup of a private archive.
pub(crate) fn of_archive(source: &Archive, copy: &Archive) -> Result<Audience> {
    match source.store().local_folder() {
        Some(path) => Ok(of_path(path, copy)),
        None => Ok(source.permitted()?.unwrap_or(Audience::Owner)),
    }
}

/// The folders that also hold the archive guard that as well, so they do not count. Nor does a
/// pipe or a device, whose permissions say nothing of what flows through it.
pub(crate) fn of_path(path: &Path, archive: &Archive) -> Audience {
    let own = archive.store().local_folder().map(resolve_existing_part).unwrap_or_default();
    let (real, mut audience) = (fs::canonicalize(path).unwrap_or_default(), Audience::Everyone);
    let is_apart = |step: &&Path| *step == real || !own.starts_with(step);
    for step in real.ancestors().take_while(is_apart).filter_map(|step| fs::metadata(step).ok()) {
        let group = || Some(step.gid().to_string());
        audience.narrow(&match step.file_type() {
            kind if kind.is_dir() => Audience::of_folder(step.mode(), group),
            kind if kind.is_file() => Audience::of_file(step.mode(), group),
            _ => break,
        });
    }
    audience
}
