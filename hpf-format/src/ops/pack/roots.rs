//! Checks a pack's sources, and works out the name that each is to have.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::name::{self, escape, escape_path};
use crate::write::{SourceLocation, StoredPath, resolve_existing_part};
use crate::{Archive, Cause, Error, Pattern, Result, Source};

/// One source.
pub(super) struct Root {
    /// Never ends in a link. For a source in a store, it is only for showing.
    pub(super) path: Vec<u8>,
    /// As the user gave it.
    pub(super) typed: PathBuf,
    /// With no links in it. Empty for a source in a store.
    pub(super) real: PathBuf,
    pub(super) stored: Option<StoredPath>,
    /// What to leave out, by its name within this source, and which of the pack's patterns that is.
    pub(super) excludes: Vec<(Pattern, usize)>,
    /// Empty if a folder's contents go to the root of the archive.
    pub(super) name: Vec<u8>,
    pub(super) is_folder: bool,
    /// The archive's own name within this folder, if it lies inside.
    pub(super) archive_within: Option<Vec<u8>>,
}

/// Returns the sources in name order.
pub(super) fn resolve(
    sources: &[Source],
    prefix: &[u8],
    with_folder: bool,
    archive: &Archive,
) -> Result<Vec<Root>> {
    let own_folder = archive.store().local_folder().map(resolve_existing_part);
    let root = |source: &Source| match &source.0 {
        SourceLocation::Local(path) => {
            Root::local(path, prefix, with_folder, own_folder.as_deref())
        }
        SourceLocation::Stored(stored) => Root::stored(stored, prefix, with_folder, archive),
    };
    let mut roots = sources.iter().map(root).collect::<Result<Vec<_>>>()?;

    let folders: Vec<_> = roots.iter().filter(|root| root.is_folder && !with_folder).collect();
    if let [first, second, ..] = folders[..] {
        let [first, second] = [first, second].map(|root| escape(&root.path).to_string());
        return Err(Cause::MixedFolders { first, second }.into());
    }
    let mut claims = HashMap::new();
    for root in roots.iter().filter(|root| root.name != prefix) {
        let last = name::split(&root.name).1;
        let inside = folders.first().filter(|folder| folder.has(last));
        let inside = inside.map(|folder| folder.path_of(last));
        if let Some(other) = claims.insert(&root.name, &root.path).or(inside.as_ref()) {
            let [first, second] = [other, &root.path].map(|path| escape(path).to_string());
            return Err(Cause::NameClash { first, second, name: root.name.clone() }.into());
        }
    }
    roots.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(roots)
}

impl Root {
    fn local(
        source: &Path,
        prefix: &[u8],
        with_folder: bool,
        own_folder: Option<&Path>,
    ) -> Result<Self> {
        let failed = |error| Error::io(escape_path(source), "read it", error);
        let is_link = match fs::symlink_metadata(source) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Err(Cause::NoSource {
                    path: escape_path(source).to_string(),
                    source: error,
                }
                .into());
            }
            metadata => metadata.map_err(failed)?.is_symlink(),
        };
        // A link given by name is followed, since whoever named it means to keep what it leads to.
        let real = fs::canonicalize(source).map_err(|error| {
            if !is_link {
                return failed(error);
            }
            Error::io(escape_path(source), "follow the link", error).with_hint(
                "check that the disk it points to is mounted; to store the link itself, pack its folder",
            )
        })?;
        let is_folder = real.is_dir();
        if is_folder {
            fs::read_dir(&real).map_err(failed)?;
        }
        if own_folder.is_some_and(|own| real.starts_with(own)) {
            return Err(into_itself(escape_path(source)));
        }
        let last = source
            .file_name()
            .or(real.file_name())
            .filter(|_| with_folder || !is_folder)
            .unwrap_or_default();
        let path: PathBuf = if is_link { real.clone() } else { source.components().collect() };
        let path = if is_folder && path.is_symlink() { real.clone() } else { path };
        Ok(Self {
            name: name::normalize(&name::join(prefix, last.as_bytes()))?.into_owned(),
            archive_within: own_folder.and_then(|own| {
                Some(own.strip_prefix(&real).ok()?.as_os_str().as_bytes().to_vec())
            }),
            path: path.into_os_string().into_vec(),
            typed: source.into(),
            real,
            stored: None,
            excludes: Vec::new(),
            is_folder,
        })
    }

    fn stored(
        stored: &StoredPath,
        prefix: &[u8],
        with_folder: bool,
        archive: &Archive,
    ) -> Result<Self> {
        let (path, own) = (stored.to_string().into_bytes(), archive.to_string());
        let own = own.trim_end_matches('/').as_bytes();
        if name::is_within(&path, own) && own.contains(&b'/') {
            return Err(into_itself(stored));
        }
        let is_folder = match stored.stat() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Err(Cause::NoSource { path: stored.to_string(), source: error }.into());
            }
            metadata => metadata.map_err(|error| stored.unreadable(error))?.is_none(),
        };
        let whole = if stored.path.is_empty() { &path } else { stored.path.as_bytes() };
        let last = if with_folder || !is_folder { name::split(whole).1 } else { b"" };
        let archive_within = own.strip_prefix(&*path).and_then(|rest| rest.strip_prefix(b"/"));
        Ok(Self {
            name: name::normalize(&name::join(prefix, last))?.into_owned(),
            archive_within: archive_within.map(<[u8]>::to_vec),
            path,
            typed: stored.to_string().into(),
            real: PathBuf::new(),
            stored: Some(stored.clone()),
            excludes: Vec::new(),
            is_folder,
        })
    }

    /// Whether this folder has anything called `child`.
    fn has(&self, child: &[u8]) -> bool {
        match &self.stored {
            Some(folder) => {
                str::from_utf8(child).is_ok_and(|child| folder.join(child).stat().is_ok())
            }
            None => fs::symlink_metadata(OsStr::from_bytes(&self.path_of(child))).is_ok(),
        }
    }

    /// The path of what has the name `relative` within this source.
    pub(super) fn path_of(&self, relative: &[u8]) -> Vec<u8> {
        if self.path == b"/" { [b"/", relative].concat() } else { name::join(&self.path, relative) }
    }

    /// The name within this source of an entry that came from it.
    pub(super) fn relative<'a>(&self, name: &'a [u8]) -> &'a [u8] {
        let rest = name.get(self.name.len()..).unwrap_or_default();
        rest.strip_prefix(b"/").unwrap_or(rest)
    }
}

fn into_itself(source: impl std::fmt::Display) -> Error {
    Cause::SourceInArchive { path: source.to_string() }.into()
}
