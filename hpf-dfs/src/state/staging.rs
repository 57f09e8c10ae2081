//! Replaces all the state in a folder with another, so that a kill at any moment leaves one of them.
//!
//! The new state is made in a subfolder, whose name says how far the exchange has got.

use std::fs;
use std::path::{Path, PathBuf};

use super::files::{self, exists, names_in, sync_folder};
use crate::{Error, Result};

/// It is being made, and counts for nothing.
const DRAFT: &str = "next.draft";
/// It is whole, and the old files are being deleted.
const WHOLE: &str = "next.whole";
/// Its files are being moved into their place.
const MOVING: &str = "next.moving";

fn rename(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to).map_err(|error| Error::io(from, "rename it", error))
}

fn remove_folder(folder: &Path) -> Result<()> {
    if !exists(folder)? {
        return Ok(());
    }
    fs::remove_dir_all(folder).map_err(|error| Error::io(folder, "delete it", error))
}

fn make_folder(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).map_err(|error| Error::io(folder, "make the folder", error))
}

/// Returns an empty subfolder to make the new state in.
pub(crate) fn begin(folder: &Path) -> Result<PathBuf> {
    let draft = folder.join(DRAFT);
    remove_folder(&draft)?;
    make_folder(&draft).map(|()| draft)
}

/// Makes the state in that subfolder, whose files are synced, the folder's own.
pub(super) fn commit(folder: &Path) -> Result<()> {
    rename(&folder.join(DRAFT), &folder.join(WHOLE))?;
    sync_folder(folder)?;
    resume(folder)
}

/// Finishes an exchange that was cut short, if there was one.
pub(super) fn resume(folder: &Path) -> Result<()> {
    let (whole, moving) = (folder.join(WHOLE), folder.join(MOVING));
    if exists(&whole)? {
        names_in(folder)?.iter().try_for_each(|name| files::remove(&folder.join(name)))?;
        sync_folder(folder)?;
        rename(&whole, &moving)?;
        sync_folder(folder)?;
    }
    if exists(&moving)? {
        for name in names_in(&moving)? {
            rename(&moving.join(&name), &folder.join(&name))?;
        }
        sync_folder(folder)?;
        remove_folder(&moving)?;
    }
    Ok(())
}

pub(super) const SET_ASIDE: &str = "set-aside-";

/// Whether a state has been set aside in the folder. One that cannot be listed shows none.
pub(crate) fn has_set_aside(folder: &Path) -> bool {
    let mut files = std::fs::read_dir(folder).into_iter().flatten().flatten();
    files.any(|file| file.file_name().as_encoded_bytes().starts_with(SET_ASIDE.as_bytes()))
}

/// Copies the folder's state into a subfolder with this name, which nothing reads or deletes.
pub(super) fn set_aside(folder: &Path, name: &str) -> Result<PathBuf> {
    let aside = folder.join(name);
    make_folder(&aside)?;
    for name in names_in(folder)? {
        files::replace_file(&aside, &name, &files::read(&folder.join(&name))?)?;
    }
    Ok(aside)
}
