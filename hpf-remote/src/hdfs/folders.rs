//! Makes the folders that a store's files need, and decides the permissions of both.
//!
//! HDFS leaves the umask to its clients, and would give missing parents a mode of its own choosing.
//! So folders are made one at a time, which also tells which of them are new.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures_util::future::try_join_all;
use hdfs_native::client::FileStatus;
use hdfs_native::file::FileWriter;
use hdfs_native::{Client, WriteOptions};
use hpf_format::store::Audience;

use super::cluster::Cluster;
use super::status::{self, ancestors, parent};
use crate::blocking::PerProcess;

/// Each try but the last lost its folder to another writer that had failed and was clearing up.
const CREATE_TRIES: usize = 32;

/// Who may read a file while it is being written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Readers {
    Owner,
    /// Those who may read it afterwards.
    Final,
}

/// All paths here are absolute.
pub(super) struct Folders {
    pub(super) cluster: Arc<Cluster>,
    /// The store's own folder.
    root: String,
    state: PerProcess<Mutex<State>>,
}

#[derive(Default)]
struct State {
    made: BTreeSet<String>,
    /// What the root was restricted to, in case it vanishes and has to be made again.
    audience: Audience,
}

impl Folders {
    pub(super) fn new(cluster: Arc<Cluster>, root: String) -> Self {
        Self { cluster, root, state: PerProcess::new() }
    }

    fn state(&self) -> io::Result<MutexGuard<'_, State>> {
        let state = self.state.get_or_try_init(|| Ok(Mutex::default()))?;
        Ok(state.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// The mode for a file that is finished now.
    pub(super) async fn file_mode(&self) -> io::Result<u32> {
        Ok(status::mode(&self.cluster.status(&self.root).await?) & 0o666)
    }

    /// Starts a file, and makes its folder if need be. `layout` gives its blocks' size and copies.
    pub(super) async fn create(
        &self,
        path: &str,
        readers: Readers,
        layout: &WriteOptions,
    ) -> io::Result<FileWriter> {
        let create = async || {
            let mode = if readers == Readers::Owner { 0o600 } else { self.file_mode().await? };
            let options = layout.clone().permission(mode).create_parent(false);
            self.cluster.ask(async |client| client.create(path, &options).await).await
        };
        let mut created = create().await;
        for _ in 0..CREATE_TRIES {
            if !created.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
                break;
            }
            created = match self.make(parent(path).unwrap_or("/")).await {
                Ok(()) => create().await,
                Err(error) => Err(error),
            };
        }
        created
    }

    /// Makes `folder` and the missing ones above it.
    async fn make(&self, folder: &str) -> io::Result<()> {
        let (mut missing, mut group) = (Vec::new(), String::new());
        for folder in ancestors(folder) {
            let Some(found) = self.find(folder).await? else {
                missing.push(folder);
                continue;
            };
            // A new folder has the group of the one that it is made in.
            group = found.group;
            break;
        }
        for folder in missing.into_iter().rev() {
            let mode = if folder.len() > self.root.len() {
                status::mode(&self.cluster.status(&self.root).await?)
            } else if folder == self.root {
                let mode = self.cluster.folder_mode()?;
                self.state()?.audience.limit(mode, &group)
            } else {
                self.cluster.folder_mode()?
            };
            self.cluster.ask(async |client| client.mkdirs(folder, mode, false).await).await?;
            self.state()?.made.insert(folder.into());
        }
        Ok(())
    }

    async fn find(&self, path: &str) -> io::Result<Option<FileStatus>> {
        match self.cluster.status(path).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            found => found.map(Some),
        }
    }

    pub(super) async fn remove_new(&self) -> io::Result<()> {
        let made = mem::take(&mut self.state()?.made);
        for folder in made.iter().rev() {
            // The same call would delete a file that had taken the folder's place.
            if self.find(folder).await?.is_some_and(|found| found.isdir) {
                match self.cluster.delete(folder).await {
                    Err(error) if error.kind() != ErrorKind::DirectoryNotEmpty => {
                        return Err(error);
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    /// Who may enter the root, and so every folder on the way to it.
    pub(super) async fn audience(&self) -> io::Result<Audience> {
        let mut audience = Audience::Everyone;
        for folder in try_join_all(ancestors(&self.root).map(|it| self.cluster.status(it))).await? {
            audience.narrow(&status::audience(&folder));
        }
        Ok(audience)
    }

    pub(super) async fn restrict(&self, audience: &Audience) -> io::Result<()> {
        self.state()?.audience.narrow(audience);
        let close = async |folder: &FileStatus| {
            let mode = audience.limit(status::mode(folder), &folder.group);
            if !folder.isdir || mode == status::mode(folder) {
                return Ok(());
            }
            self.cluster.ask(async |client| client.set_permission(&folder.path, mode).await).await
        };
        let close_all = async {
            close(&self.cluster.status(&self.root).await?).await?;
            let list = async |client: Client| client.list_status(&self.root, false).await;
            for inner in self.cluster.ask(list).await? {
                unless_missing(close(&inner).await)?;
            }
            Ok(())
        };
        unless_missing(close_all.await)
    }
}

/// A folder that has gone needs no closing.
fn unless_missing(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
