//! The files that make up a state, and durable changes to a folder.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use crate::{Error, ErrorKind, Result};

pub(crate) const SNAPSHOT: &str = "snapshot";

pub(crate) fn sync_folder(folder: &Path) -> Result<()> {
    let synced = File::open(folder).and_then(|folder| folder.sync_all());
    synced.map_err(|error| Error::io(folder, "sync it", error))
}

/// Gives a file new contents, durably and all at once. Returns it, open at its end.
pub(crate) fn replace_file(folder: &Path, name: &str, bytes: &[u8]) -> Result<File> {
    let (draft, path) = (folder.join(format!("{name}.draft")), folder.join(name));
    let write = || {
        let mut file = File::create(&draft)?;
        file.write_all(bytes)?;
        file.sync_all()?;
        fs::rename(&draft, &path).map(|()| file)
    };
    let file = write().map_err(|error| {
        // On a full disk, the log needs the space more.
        let _ = fs::remove_file(&draft);
        Error::io(&path, "write it", error)
    })?;
    sync_folder(folder).map(|()| file)
}

pub(crate) fn exists(path: &Path) -> Result<bool> {
    fs::exists(path).map_err(|error| Error::io(path, "read it", error))
}

/// Deletes a file, unless it is gone already.
pub(crate) fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            Err(Error::io(path, "delete it", error))
        }
        _ => Ok(()),
    }
}

pub(super) fn log_name(first: u64) -> String {
    format!("edits-{first:020}")
}

fn first_record(name: &str) -> Option<u64> {
    name.strip_prefix("edits-").filter(|digits| digits.len() == 20)?.parse().ok()
}

/// Whether this names a snapshot or a log.
pub(crate) fn is_state(name: &str) -> bool {
    name == SNAPSHOT || first_record(name).is_some()
}

/// The names of the logs, in order, and then of the snapshot.
pub(crate) fn names_in(folder: &Path) -> Result<Vec<String>> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let entries = entries.map_err(|error| Error::io(folder, "list it", error))?;
    let names = entries.iter().filter_map(|entry| entry.file_name().into_string().ok());
    let mut names: Vec<_> = names.filter(|name| is_state(name)).collect();
    names.sort_unstable();
    Ok(names)
}

/// The number of each log's first record, in order.
pub(super) fn logs_in(folder: &Path) -> Result<Vec<u64>> {
    Ok(names_in(folder)?.iter().filter_map(|name| first_record(name)).collect())
}

pub(super) fn damaged(path: &Path, what: &str) -> Error {
    Error::new(ErrorKind::Damaged, format_args!("{} {what}", path.display())).with_hint(
        "nothing was changed; move the folder aside, and start the name server with --recover",
    )
}

pub(super) fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => damaged(path, "is missing"),
        _ => Error::io(path, "read it", error),
    })
}
