//! Which server a folder is, which cluster it has joined for good, and which name server it obeys.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::volume::BLOCKS;
use crate::edit::Term;
use crate::state::replace_file;
use crate::{Error, ErrorKind, Id, Result};

pub(crate) const IDENTITY: &str = "identity";

/// The version of a data server's folder in `spec/dfs.md`.
const VERSION: u32 = 2;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Identity {
    version: u32,
    pub(super) server: Id,
    pub(super) cluster: Option<Id>,
    /// The latest term that it has heard of.
    term: Option<Term>,
    /// Whether it has ever had a copy of the log.
    #[serde(default)]
    pub(super) has_mirror: bool,
    #[serde(skip)]
    folder: PathBuf,
}

impl Identity {
    pub(super) fn load(folder: &Path) -> Result<Self> {
        let path = folder.join(IDENTITY);
        let unusable = |why: &dyn std::fmt::Display| {
            Error::new(ErrorKind::Damaged, format_args!("{}: {why}", path.display()))
                .with_hint("give the data server its own folder as it left it, or a new one")
        };
        let bytes = match fs::read(&path) {
            Ok(bytes) => bytes,
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                return Err(Error::io(&path, "read it", error));
            }
            // It would join any cluster, and take the blocks of its own with it.
            Err(_) if [BLOCKS, "snapshot"].iter().any(|name| folder.join(name).exists()) => {
                return Err(unusable(&"it is missing, and the folder is not new"));
            }
            Err(_) => {
                let (server, folder) = (Id::random()?, folder.into());
                let (version, cluster, term, has_mirror) = (VERSION, None, None, false);
                let new = Self { version, server, cluster, term, has_mirror, folder };
                return new.save().map(|()| new);
            }
        };
        match serde_json::from_slice(&bytes).map_err(|error| unusable(&error))? {
            identity @ Self { version: 1..=VERSION, .. } => {
                Ok(Self { version: VERSION, folder: folder.into(), ..identity })
            }
            Self { version, .. } => Err(unusable(&format_args!(
                "it has version {version}, and this hpf reads up to {VERSION}"
            ))),
        }
    }

    fn save(&self) -> Result<()> {
        let json = serde_json::to_string(self).map_err(Error::invalid)? + "\n";
        replace_file(&self.folder, IDENTITY, json.as_bytes()).map(drop)
    }

    /// Makes a change that is durable before anything acts on it.
    fn change(&mut self, change: impl FnOnce(&mut Self)) -> Result<()> {
        let mut changed = self.clone();
        change(&mut changed);
        changed.save().map(|()| *self = changed)
    }

    pub(super) fn promised(&self) -> Term {
        self.term.unwrap_or(Term::NONE)
    }

    pub(super) fn note_mirror(&mut self) -> Result<()> {
        if self.has_mirror { Ok(()) } else { self.change(|new| new.has_mirror = true) }
    }

    /// Refuses any cluster but the one that it has joined.
    pub(super) fn check_cluster(&self, cluster: Id) -> Result<()> {
        let Some(own) = self.cluster.filter(|&own| own != cluster) else { return Ok(()) };
        let folder = self.folder.display();
        let message = format!("it is of another cluster, {cluster}, and {folder} belongs to {own}");
        Err(Error::new(ErrorKind::Denied, message).with_hint(
            "start the name server on its own folder or with --recover, or this server on a new one",
        ))
    }

    /// Refuses a name server that is of another cluster, or has been replaced.
    pub(super) fn check_claim(&self, (cluster, term): (Id, Term)) -> Result<()> {
        self.check_cluster(cluster)?;
        if term < self.promised() {
            return Err(Error::new(ErrorKind::Expired, "another server has taken its place"));
        }
        Ok(())
    }

    /// Promises to obey no name server before this one, whose claim has been checked. The first
    /// time joins its cluster.
    pub(super) fn promise(&mut self, (cluster, term): (Id, Term)) -> Result<()> {
        if term <= self.promised() {
            return Ok(());
        }
        self.change(|new| (new.cluster, new.term) = (Some(cluster), Some(term)))
    }
}
