//! A store in a folder of HDFS.
//!
//! Publishing writes a draft and renames it without overwriting, which the name node does
//! atomically. It lists in order of name, a page at a time, and has no call that lists a whole
//! tree, so a walk is the usual listing of one folder after another.

mod cluster;
mod damage;
mod failure;
mod folders;
mod fork;
mod pages;
mod pipeline;
mod read;
mod replace;
mod site;
mod snapshots;
mod status;
mod unclosed;
mod write;

use std::io::{self, ErrorKind};
use std::sync::Arc;

use hdfs_native::client::FileStatus;
use hpf_format::store::{
    Audience, FileInfo, Listing, NewFile, Published, ReadStore, Store, StoredFile,
};

use self::cluster::Cluster;
use self::damage::Evidence;
use self::folders::{Folders, Readers};
use self::pages::Pages;
use self::read::OpenFile;
use self::write::Output;
use crate::Config;
use crate::blocking::{self, ProcessBound, block_on};
use crate::config::Interrupt;
use crate::url::Url;

pub(crate) struct HdfsStore {
    url: Url,
    cluster: Arc<Cluster>,
    folders: Arc<Folders>,
    evidence: Arc<Evidence>,
    interrupt: Interrupt,
}

impl HdfsStore {
    pub(crate) fn new(url: &Url, config: &Config) -> io::Result<Self> {
        let cluster = Arc::new(Cluster::new(url, config)?);
        // With `hdfs:///` spelled out, a pack knows its own archive inside a source.
        let url = Url { authority: cluster.authority.clone(), ..url.clone() };
        Ok(Self { interrupt: config.interrupt(), ..Self::at(url, cluster) })
    }

    fn at(url: Url, cluster: Arc<Cluster>) -> Self {
        let folders = Arc::new(Folders::new(cluster.clone(), format!("/{}", url.path)));
        let (evidence, interrupt) = (Arc::new(Evidence::new()), Interrupt::default());
        Self { url, cluster, folders, evidence, interrupt }
    }

    fn file(&self, path: &str) -> OpenFile {
        OpenFile::new(self.cluster.clone(), self.evidence.clone(), &self.absolute(path))
    }

    fn output(&self, path: &str, readers: Readers) -> io::Result<Output> {
        Output::create(self.folders.clone(), self.absolute(path), readers, self.interrupt.clone())
    }

    fn absolute(&self, path: &str) -> String {
        format!("/{}", self.url.join(path))
    }

    /// `folder_time` keeps the time of the folder that it is in, once that has been asked for.
    fn describe(&self, found: &FileStatus, folder_time: &mut Option<u64>) -> io::Result<FileInfo> {
        let mut file = status::describe(found);
        // The client hides a file's id, and its time stands for it unless that was copied along
        // with it. Replacing such a file still changes the time of its folder, unless that was copied too.
        if status::has_copied_time(found) {
            let folder = status::parent(&found.path).unwrap_or("/");
            let time = match *folder_time {
                Some(time) => time,
                None => block_on(self.cluster.status(folder))?.modification_time,
            };
            let is_copied = folder_time.insert(time).is_multiple_of(1000);
            file.version =
                if is_copied { String::new() } else { format!("{} {time}", file.version) };
        }
        Ok(file)
    }

    /// Writes `draft`, and renames it to `path`.
    fn write_and_rename(&self, draft: &str, path: &str, bytes: &[u8]) -> io::Result<Published> {
        let (from, to) = (self.absolute(draft), self.absolute(path));
        let mut file = self.output(draft, Readers::Final)?;
        file.write(bytes)?;
        file.finish()?;
        let client = block_on(self.cluster.client())?;
        match block_on(self.cluster.call(client.rename(&from, &to, false))) {
            Ok(()) => Ok(Published::Created),
            Err(error) => match error.kind() {
                ErrorKind::AlreadyExists => Ok(Published::Exists),
                // Only the name node's own refusals prove that it did nothing.
                ErrorKind::PermissionDenied
                | ErrorKind::QuotaExceeded
                | ErrorKind::ReadOnlyFilesystem => Err(error),
                _ => Ok(Published::Unconfirmed(error)),
            },
        }
    }
}

impl ReadStore for HdfsStore {
    fn location(&self) -> String {
        self.url.to_string()
    }

    fn open(&self, path: &str) -> io::Result<Box<dyn StoredFile>> {
        Ok(Box::new(self.file(path)))
    }

    fn read(&self, path: &str, limit: u64) -> io::Result<Vec<u8>> {
        self.file(path).read_head(limit)
    }

    fn readers(&self) -> io::Result<Option<Audience>> {
        Ok(Some(self.stat("")?.audience))
    }

    fn list(&self, folder: &str) -> io::Result<Listing<'_>> {
        let folder = self.absolute(folder);
        let mut pages = ProcessBound::new(Pages::new(&self.cluster, folder.clone()));
        let mut folder_time = None;
        let mut next = move || {
            match block_on(pages.get_mut()?.next()) {
                // The listing of a file is the file.
                Ok(Some(status)) if status.path == folder => Err(ErrorKind::NotADirectory.into()),
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
                found => found?.map(|found| self.describe(&found, &mut folder_time)).transpose(),
            }
        };
        let mut has_failed = false;
        Ok(Box::new(std::iter::from_fn(move || {
            let file = if has_failed { None } else { next().transpose() }?;
            has_failed = file.is_err();
            Some(file)
        })))
    }
}

impl Store for HdfsStore {
    fn create(&self, path: &str) -> io::Result<Box<dyn NewFile>> {
        Ok(Box::new(ProcessBound::new(self.output(path, Readers::Owner)?)))
    }

    fn replace(&self, path: &str, audience: &Audience) -> io::Result<Box<dyn NewFile>> {
        let (path, interrupt) = (self.absolute(path), self.interrupt.clone());
        Ok(Box::new(replace::Replacement::start(&self.folders, path, audience, interrupt)?))
    }

    fn publish(&self, path: &str, bytes: &[u8]) -> io::Result<Published> {
        let draft = blocking::draft_of(path)?;
        match self.write_and_rename(&draft, path, bytes) {
            Ok(Published::Created) => Ok(Published::Created),
            // The name node shows a rename before its log is synced. Deleting syncs the log.
            Ok(Published::Exists) => {
                Ok(self.delete(&draft).map_or_else(Published::Unconfirmed, |()| Published::Exists))
            }
            failed => {
                // There is a better error to report, and a later commit deletes what stays.
                let _ = self.delete(&draft);
                failed
            }
        }
    }

    fn stat(&self, path: &str) -> io::Result<FileInfo> {
        self.describe(&block_on(self.cluster.status(&self.absolute(path)))?, &mut None)
    }

    fn delete(&self, path: &str) -> io::Result<()> {
        block_on(self.cluster.delete(&self.absolute(path)))
    }

    fn erase_deleted(&self, folder: &str) -> io::Result<()> {
        snapshots::check(self, folder)
    }

    fn remove_new_folders(&self) -> io::Result<()> {
        block_on(self.folders.remove_new())
    }

    fn audience(&self) -> io::Result<Option<Audience>> {
        block_on(self.folders.audience()).map(Some)
    }

    fn restrict(&self, audience: &Audience) -> io::Result<()> {
        block_on(self.folders.restrict(audience))
    }
}
