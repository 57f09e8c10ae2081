//! Gives an archive's files the permissions of its folder, whoever writes them and with what umask.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use crate::store::Audience;

/// Gives `new`, a file or folder, the owner, group and mode of `root`, as far as we may and
/// `audience` allows.
pub(super) fn inherit(new: &File, root: &Path, audience: &Audience) -> io::Result<()> {
    let (root, own) = (fs::metadata(root)?, new.metadata()?);
    // The sticky bit would keep one writer from deleting what another's commit has let go.
    let mut mode = root.mode() & if own.is_dir() { 0o2777 } else { 0o666 };
    // Only root may give a file away, and only a member may give it to a group.
    if (own.uid(), own.gid()) != (root.uid(), root.gid())
        && fchown(new, Some(root.uid()), Some(root.gid())).is_err()
        && fchown(new, None, Some(root.gid())).is_err()
    {
        mode = mode & !0o2070 | (mode & 0o007) << 3;
    }
    let mode = audience.limit(mode, &root.gid().to_string());
    unless_refused(new.set_permissions(Permissions::from_mode(mode)))
}

pub(super) fn audience(folder: &Metadata) -> Audience {
    Audience::of_folder(folder.mode(), || Some(folder.gid().to_string()))
}

pub(super) fn restrict(folder: &Path, audience: &Audience) -> io::Result<()> {
    let before = fs::metadata(folder)?;
    let mode = audience.limit(before.mode(), &before.gid().to_string());
    if mode == before.mode() {
        return Ok(());
    }
    unless_refused(fs::set_permissions(folder, Permissions::from_mode(mode)))
}

/// Some file systems have no modes, and only its owner may change that of a shared folder.
fn unless_refused(result: io::Result<()>) -> io::Result<()> {
    let is_refusal = |kind| matches!(kind, ErrorKind::PermissionDenied | ErrorKind::Unsupported);
    result.or_else(|error| if is_refusal(error.kind()) { Ok(()) } else { Err(error) })
}
