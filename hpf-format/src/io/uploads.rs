//! Creates a writer's data files, and deletes those that no commit came to use.

use std::collections::HashSet;
use std::time::SystemTime;

use super::finishing::Finishing;
use crate::format::{FileId, FileKind, MAX_DATA_FILE_LEN, Manifest, millis};
use crate::store::NewFile;
use crate::util::random_u64;
use crate::{Archive, Error, Result};

pub(crate) struct Uploads {
    archive: Archive,
    /// Not known until the archive exists.
    archive_id: Option<u64>,
    /// The generation that a sync had last put there when this writer began.
    copied: Option<u64>,
    writer: u64,
    sequence: u32,
    /// The highest floor that this writer has seen.
    floor: u64,
    /// Files that no manifest names, and none that is on its way does.
    uncommitted: Vec<FileId>,
    pub(crate) finishing: Finishing,
}

impl Uploads {
    pub(crate) fn new(archive: &Archive, base: Option<&Manifest>) -> Result<Self> {
        let writer = random_u64()?;
        Ok(Self {
            archive: archive.clone(),
            archive_id: base.map(|base| base.archive_id),
            copied: base.and_then(|base| base.lineage.copied),
            writer,
            sequence: 0,
            floor: base.map_or(0, |base| base.floor),
            uncommitted: Vec::new(),
            finishing: Finishing::default(),
        })
    }

    pub(crate) fn archive(&self) -> &Archive {
        &self.archive
    }

    /// Takes note of a newer manifest, which must be of the same archive.
    pub(crate) fn observe(&mut self, manifest: &Manifest) -> Result<()> {
        if self.archive_id.is_some_and(|id| id != manifest.archive_id) {
            let reason = "another archive took its place while it was being written";
            return Err(Error::conflict(&self.archive, reason).with_hint("run it again"));
        }
        // A sync deletes every file that its source does not have.
        if self.copied != manifest.lineage.copied {
            let reason = "a sync changed this copy while you were writing to it";
            return Err(Error::conflict(&self.archive, reason)
                .with_hint("write to the original archive, not to its copy"));
        }
        self.floor = self.floor.max(manifest.floor);
        Ok(())
    }

    /// Fails if a sweep may have taken any of the uncommitted files (rule 5).
    pub(crate) fn check_floor(&self, base: &Manifest) -> Result<()> {
        self.check_floor_of(&self.uncommitted, base)
    }

    /// The same for files that other writers have made.
    pub(crate) fn check_floor_of(&self, files: &[FileId], base: &Manifest) -> Result<()> {
        if files.iter().all(|file| file.stamp >= base.floor) {
            return Ok(());
        }
        let reason = "a compaction deleted the files of this unfinished write";
        Err(Error::conflict(&self.archive, reason).with_hint(
            "run it again; the cause is a purge, a wrong clock, or a pause longer than the compaction's grace period",
        ))
    }

    pub(crate) fn create(&mut self, kind: FileKind) -> Result<Output> {
        let stamp = millis(SystemTime::now()).max(self.floor);
        let id = FileId { kind, stamp, writer: self.writer, sequence: self.sequence };
        (self.sequence, self.writer) = match self.sequence.checked_add(1) {
            Some(next) => (next, self.writer),
            None => (0, random_u64()?),
        };
        self.create_as(id)
    }

    pub(crate) fn create_as(&mut self, id: FileId) -> Result<Output> {
        self.uncommitted.push(id);
        let path = id.path();
        let file = self
            .archive
            .store()
            .create(&path)
            .map_err(|error| self.archive.io(&path, "create", error))?;
        Ok(Output { archive: self.archive.clone(), id, file, len: 0 })
    }

    /// Lends the files and the right to make more to a packer, until [`Self::take_back`].
    ///
    /// Should the packer fail, it deletes them all.
    pub(crate) fn hand_over(&mut self) -> Self {
        Self {
            archive: self.archive.clone(),
            uncommitted: std::mem::take(&mut self.uncommitted),
            finishing: std::mem::take(&mut self.finishing),
            ..*self
        }
    }

    pub(crate) fn take_back<T>(&mut self, (result, uploads): (T, Self)) -> T {
        *self = uploads;
        result
    }

    pub(crate) fn uncommitted(&self) -> &[FileId] {
        &self.uncommitted
    }

    /// Gives up all right to delete `files`, which a manifest names or may yet name.
    pub(crate) fn release(&mut self, files: &[FileId]) {
        let files: HashSet<_> = files.iter().collect();
        self.uncommitted.retain(|file| !files.contains(file));
    }

    /// Deletes the uncommitted files but for the first `keep`.
    pub(crate) fn discard_after(&mut self, keep: usize) {
        for file in self.uncommitted.drain(keep.min(self.uncommitted.len())..) {
            self.finishing.abandon(file);
            // The caller has a result or a better error to report, and `compact` sweeps up.
            let _ = self.archive.store().delete(&file.path());
        }
    }
}

impl Drop for Uploads {
    fn drop(&mut self) {
        self.discard_after(0);
    }
}

/// A data file being written.
pub(crate) struct Output {
    archive: Archive,
    id: FileId,
    file: Box<dyn NewFile>,
    len: u64,
}

impl Output {
    pub(crate) fn id(&self) -> FileId {
        self.id
    }

    pub(super) fn archive(&self) -> &Archive {
        &self.archive
    }

    pub(crate) fn salt(&self) -> u64 {
        self.id.salt()
    }

    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    #[inline]
    pub(crate) fn write(&mut self, record: &[u8]) -> Result<()> {
        self.archive.check_interrupt()?;
        self.len += record.len() as u64;
        if self.len > MAX_DATA_FILE_LEN {
            return Err(Error::invalid(
                &self.archive,
                format!("{} would be over 8 TiB", self.id.path()),
            ));
        }
        self.file
            .write_record(record)
            .map_err(|error| self.archive.io(&self.id.path(), "write", error))
    }

    pub(crate) fn finish(self) -> Result<()> {
        self.file.finish().map_err(|error| self.archive.io(&self.id.path(), "write", error))
    }
}
