//! Decides what a pack does with a link whose target would not be in the archive.

use std::ffi::OsStr;
use std::fs;
use std::io::ErrorKind::PermissionDenied;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::name::{self, escape};
use crate::{Cause, Error, Result};

/// What a [`Pack`](crate::Pack) does with a link to a file or folder outside its sources.
///
/// A link with an absolute target counts as outside. Links that stay inside, and those that lead
/// nowhere, are always stored as links.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OutsideLinks {
    /// Leave it out, and report it as skipped.
    #[default]
    Skip,
    /// Store what it leads to, under the link's name.
    Follow,
    /// Store the link, without what it leads to.
    Keep,
}

/// Whether the link called `relative` within some folder points at a place in that folder.
///
/// Any link on the way there is then in that folder too, and is judged in its own turn.
pub(super) fn stays_inside(relative: &[u8], target: &[u8]) -> bool {
    let climbs = name::components(target).take_while(|step| *step == b"..").count();
    !target.starts_with(b"/")
        && climbs <= relative.find_iter("/").count()
        && name::components(target).skip(climbs).all(|step| step != b"..")
}

/// The file or folder that the link at `path` leads to, if any.
pub(super) fn destination(path: &[u8]) -> Result<Option<PathBuf>> {
    match fs::canonicalize(OsStr::from_bytes(path)) {
        Ok(real) => Ok((real.is_file() || real.is_dir()).then_some(real)),
        Err(error) if error.kind() == PermissionDenied => {
            Err(Error::io(escape(path), "follow the link", error))
        }
        Err(_) => Ok(None),
    }
}

/// Fails if the link at `path` leads to a file or folder that is in none of `sources`.
///
/// So does an absolute one that leads into them, since no reader of the archive could follow it.
pub(super) fn check_inside(path: &[u8], target: &[u8], sources: &[PathBuf]) -> Result<()> {
    let is_inside = |real: PathBuf| sources.iter().any(|source| real.starts_with(source));
    if destination(path)?.is_none_or(|real| !target.starts_with(b"/") && is_inside(real)) {
        return Ok(());
    }
    Err(outside(path, target))
}

pub(super) fn outside(path: &[u8], target: &[u8]) -> Error {
    Cause::OutsideLink { path: escape(path).to_string(), target: target.into() }.into()
}

/// A link to a folder that a walk has gone through.
pub(super) struct Followed {
    pub(super) name: Vec<u8>,
    /// The folder that holds the link, and the one that it leads to, with no links in their paths.
    holder: PathBuf,
    real: PathBuf,
}

/// What following a link comes to.
pub(super) enum Step {
    Keep,
    File(PathBuf),
    Folder(PathBuf, Followed),
}

/// Looks at the link `name`, at `path`, in the source whose name and real path are `source`.
///
/// A target that `is_excluded` counts as outside.
pub(super) fn follow(
    (name, path): (&[u8], &[u8]),
    is_excluded: bool,
    source: (&[u8], &Path),
    followed: &[Followed],
    archive: Option<&Path>,
) -> Result<Step> {
    let as_path = Path::new(OsStr::from_bytes(path));
    let Ok(target) = fs::read_link(as_path) else { return Ok(Step::Keep) };
    let chain = || followed.iter().filter(|link| name::is_within(name, &link.name));
    let top = chain().next_back().map_or(source.0, |link| &link.name);
    let relative = name[top.len()..].trim_start_with(|c| c == '/');
    let is_inside = !is_excluded && stays_inside(relative, target.as_os_str().as_bytes());
    let Some(real) = (!is_inside).then(|| destination(path)).transpose()?.flatten() else {
        return Ok(Step::Keep);
    };
    let refuse = |what| Err(Error::invalid(escape(path), format!("a link to {what}")));
    if archive.is_some_and(|archive| real.starts_with(archive)) {
        return refuse("the archive itself");
    }
    if !real.is_dir() {
        return Ok(Step::File(real));
    }
    let holder =
        as_path.parent().and_then(|parent| fs::canonicalize(parent).ok()).unwrap_or_default();
    if holder.starts_with(&real) || chain().any(|link| link.holder.starts_with(&real)) {
        let is_packed =
            real.starts_with(source.1) || chain().any(|link| real.starts_with(&link.real));
        return if is_packed {
            Ok(Step::Keep)
        } else {
            refuse("a folder that holds the link itself")
        };
    }
    if archive.is_some_and(|archive| archive.starts_with(&real)) {
        return refuse("a folder that holds the archive");
    }
    Ok(Step::Folder(real.clone(), Followed { name: name.to_vec(), holder, real }))
}
