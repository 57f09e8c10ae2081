//! A data server's replicas: one file each, and an index of them in memory.
//!
//! A replica's name says all that the index holds, so a start only lists the folder. Names change
//! only under the index's lock, and every change is noted for the next heartbeat.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::Bell;
use crate::server::Log;
use crate::server::reports::{Condition, Space};
use crate::state::files::{remove, sync_folder};
use crate::util::lock;
use crate::{BlockId, Error, Result, chunk};

pub(super) const BLOCKS: &str = "blocks";

/// Bytes that blocks leave free, or a sixteenth of a small disk. Even removing a file takes room
/// for the log.
const HEADROOM: u64 = 512 << 20;

pub(super) struct Volume {
    blocks: PathBuf,
    pub(super) drafts: PathBuf,
    /// `blocks`, for syncing it.
    handle: File,
    limit: Option<u64>,
    pub(super) index: Mutex<Index>,
    log: Log,
    news: Arc<Bell>,
}

#[derive(Default)]
pub(super) struct Index {
    pub(super) replicas: HashMap<BlockId, Stored>,
    used: u64,
    /// Bytes promised to drafts.
    pub(super) reserved: u64,
    /// Blocks whose condition the name server has yet to hear.
    pub(super) changed: HashSet<BlockId>,
    /// Blocks that are about to be trimmed, which this server therefore does not vouch for.
    pub(super) doomed: HashSet<BlockId>,
    installs: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Stored {
    pub(super) len: u32,
    pub(super) is_damaged: bool,
    /// Tells a replica from a later one of the same block.
    serial: u64,
}

impl Index {
    /// Records what `block` has become, and returns what it was.
    fn set(&mut self, block: BlockId, new: Option<Stored>) -> Option<Stored> {
        let old = match new {
            Some(new) => self.replicas.insert(block, new),
            None => self.replicas.remove(&block),
        };
        let size = |stored: Option<Stored>| stored.map_or(0, |it| chunk::sealed_len(it.len));
        self.used = self.used + size(new) - size(old);
        self.changed.insert(block);
        old
    }
}

fn parse_name(name: &str) -> Option<(BlockId, Stored)> {
    let (block, rest) = name.split_once('.')?;
    let (len, ending) = rest.split_once('.')?;
    let is_damaged = ["block", "damaged"].iter().position(|&known| known == ending)? == 1;
    Some((block.parse().ok()?, Stored { len: len.parse().ok()?, is_damaged, serial: 0 }))
}

impl Volume {
    pub(super) fn open(
        folder: &Path,
        limit: Option<u64>,
        log: Log,
        news: Arc<Bell>,
    ) -> Result<Self> {
        let (blocks, drafts) = (folder.join(BLOCKS), folder.join("drafts"));
        let files_in = |folder: &Path| {
            fs::create_dir_all(folder)
                .and_then(|()| fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>())
                .map_err(|error| Error::io(folder, "list it", error))
        };
        let ours = files_in(&drafts)?.into_iter().map(|draft| draft.path());
        ours.filter(|path| path.extension().is_some_and(|it| it == "draft"))
            .try_for_each(|it| remove(&it))?;
        let names = files_in(&blocks)?;
        sync_folder(folder)?;
        let handle = File::open(&blocks).map_err(|error| Error::io(&blocks, "open it", error))?;
        let volume = Self { blocks, drafts, handle, limit, index: Mutex::default(), log, news };

        let mut found: Vec<_> =
            names.iter().filter_map(|it| parse_name(it.file_name().to_str()?)).collect();
        // A crash while healing leaves both, and the sound one goes in last.
        found.sort_by_key(|(_, stored)| !stored.is_damaged);
        for (block, stored) in found {
            volume.replace(&mut lock(&volume.index), block, stored)?;
        }
        volume.sync().map(|()| volume)
    }

    pub(super) fn path(&self, block: BlockId, stored: Stored) -> PathBuf {
        let ending = if stored.is_damaged { "damaged" } else { "block" };
        self.blocks.join(format!("{block}.{}.{ending}", stored.len))
    }

    /// Makes the names of all replicas durable.
    pub(super) fn sync(&self) -> Result<()> {
        self.handle.sync_all().map_err(|error| Error::io(&self.blocks, "sync it", error))
    }

    pub(super) fn space(&self) -> Space {
        // A disk that cannot say has no room.
        let free = rustix::fs::fstatvfs(&self.handle).map_or(0, |disk| {
            let headroom = HEADROOM.min(disk.f_blocks * disk.f_frsize / 16);
            (disk.f_bavail * disk.f_frsize).saturating_sub(headroom)
        });
        let index = lock(&self.index);
        let capacity = (index.used + free).min(self.limit.unwrap_or(u64::MAX));
        Space { capacity, used: index.used, replicas: index.replicas.len() as u64 }
    }

    /// Sets aside `len` bytes for a draft, if the limit allows. A full disk says so itself.
    pub(super) fn reserve(&self, len: u64) -> bool {
        let mut index = lock(&self.index);
        let fits = self.limit.is_none_or(|limit| index.used + index.reserved + len <= limit);
        index.reserved += if fits { len } else { 0 };
        fits
    }

    pub(super) fn blocks(&self) -> Vec<BlockId> {
        lock(&self.index).replicas.keys().copied().collect()
    }

    pub(super) fn conditions(&self, blocks: &[BlockId]) -> Vec<(BlockId, Condition)> {
        let index = lock(&self.index);
        let condition = |block| match index.replicas.get(block) {
            Some(stored) if stored.is_damaged => Condition::Damaged,
            Some(_) => Condition::Sound,
            None => Condition::Gone,
        };
        blocks.iter().map(|block| (*block, condition(block))).collect()
    }

    /// Makes a synced draft the replica of `block`, durably.
    pub(super) fn install(
        &self,
        block: BlockId,
        len: u32,
        draft: tempfile::TempPath,
    ) -> Result<()> {
        let mut index = lock(&self.index);
        index.installs += 1;
        let stored = Stored { len, is_damaged: false, serial: index.installs };
        let path = self.path(block, stored);
        draft.persist(&path).map_err(|error| Error::io(&path, "write it", error))?;
        self.replace(&mut index, block, stored)?;
        drop(index);
        self.sync()
    }

    /// Indexes a file that is in place, and deletes any other replica of its block.
    fn replace(&self, index: &mut Index, block: BlockId, new: Stored) -> Result<()> {
        let old = index.set(block, Some(new)).map(|old| self.path(block, old));
        old.filter(|old| *old != self.path(block, new)).map_or(Ok(()), |old| remove(&old))
    }

    pub(super) fn delete(&self, block: BlockId) -> Result<()> {
        let mut index = lock(&self.index);
        let path = index.replicas.get(&block).map(|&stored| self.path(block, stored));
        // Freeing a large file is slow, and this puts it off until the lock is released.
        let _open = path.as_ref().map(File::open);
        path.map_or(Ok(()), |path| remove(&path))?;
        index.set(block, None);
        drop(index);
        Ok(())
    }

    /// Records that the replica `seen` has turned out damaged or gone, unless it has been replaced.
    pub(super) fn condemn(&self, block: BlockId, seen: Stored, is_gone: bool, why: &Error) {
        let mut index = lock(&self.index);
        if index.replicas.get(&block) != Some(&seen) || (seen.is_damaged && !is_gone) {
            return;
        }
        let damaged = Stored { is_damaged: true, ..seen };
        // On a disk that refuses even this, the replica is no longer found, and so counts as gone.
        let is_kept = fs::rename(self.path(block, seen), self.path(block, damaged)).is_ok();
        index.set(block, is_kept.then_some(damaged).filter(|_| !is_gone));
        drop(index);
        self.log.warn(why);
        self.news.ring();
    }
}
