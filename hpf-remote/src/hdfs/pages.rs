//! Lists a folder, and after a failover takes the listing up again where it was.

use std::io;

use hdfs_native::client::{FileStatus, ListStatusIterator};

use super::cluster::Cluster;

pub(super) struct Pages<'a> {
    cluster: &'a Cluster,
    folder: String,
    /// `None` at first, and after a failure.
    files: Option<ListStatusIterator>,
    /// The path that was given last.
    last: Option<String>,
}

impl<'a> Pages<'a> {
    pub(super) fn new(cluster: &'a Cluster, folder: String) -> Self {
        Self { cluster, folder, files: None, last: None }
    }

    pub(super) async fn next(&mut self) -> io::Result<Option<FileStatus>> {
        let cluster = self.cluster;
        cluster.with_failover(async || self.try_next().await).await
    }

    async fn try_next(&mut self) -> io::Result<Option<FileStatus>> {
        let files = match self.files.take() {
            Some(files) => files,
            None => self.resume().await?,
        };
        let found = self.take_from(&files).await?;
        (self.files, self.last) = (Some(files), found.as_ref().map(|found| found.path.clone()));
        Ok(found)
    }

    async fn resume(&self) -> io::Result<ListStatusIterator> {
        let files = self.cluster.client().await?.list_status_iter(&self.folder, false);
        if let Some(last) = &self.last {
            let lost = || io::Error::other("the folder changed during a failover; try again");
            while self.take_from(&files).await?.ok_or_else(lost)?.path != *last {}
        }
        Ok(files)
    }

    async fn take_from(&self, files: &ListStatusIterator) -> io::Result<Option<FileStatus>> {
        self.cluster.call(async { files.next().await.transpose() }).await
    }
}
