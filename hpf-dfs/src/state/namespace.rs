//! Every file and folder, in one sorted map from whole paths.
//!
//! A folder's key ends in `/`, so all that is below it follows it directly. Listings are ranges,
//! and nothing recurses. Every key's folder is in the map, but for the root's.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::Arc;

use super::discarded::Discarded;
use super::outcomes::Outcomes;
use super::{Position, Terms};
use crate::edit::{Outcome, Roster};
use crate::limits::{MAX_BLOCK_LEN, MAX_BLOCKS};
use crate::path::DfsPath;
use crate::{BlockId, Entry, Id, Layout};

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Namespace {
    pub(crate) cluster: Id,
    /// The number of the last record applied; the first is 1.
    pub(crate) sequence: u64,
    pub(crate) terms: Terms,
    pub(crate) roster: Roster,
    pub(super) nodes: BTreeMap<Arc<str>, Node>,
    pub(super) files: HashMap<Id, File>,
    /// Files that are begun, and neither finished nor abandoned.
    pub(crate) writes: BTreeSet<Id>,
    pub(super) outcomes: Outcomes,
    pub(super) discarded: Discarded,
    /// Totals over `files`.
    pub(crate) bytes: u64,
    pub(crate) blocks: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Node {
    Folder { modified_ms: u64 },
    File(Id),
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct File {
    pub(super) path: Arc<str>,
    pub(super) modified_ms: u64,
    pub(crate) layout: Layout,
    /// The length of each block.
    pub(crate) blocks: Box<[u32]>,
}

/// What the namespace needs of a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Need {
    /// Its file is still being written, so its replicas are left alone.
    Pending,
    /// Its file is not known to have existed, so this log may be the one at fault.
    Unknown,
    Replicas {
        count: usize,
        len: u32,
    },
    /// Nothing, now or ever.
    Nothing,
}

impl File {
    pub(super) fn is_within_limits(layout: Layout, blocks: &[u32]) -> bool {
        let is_a_length = |&len: &u32| (1..=MAX_BLOCK_LEN).contains(&len.into());
        layout.check().is_ok() && blocks.len() <= MAX_BLOCKS && blocks.iter().all(is_a_length)
    }

    fn size(&self) -> u64 {
        self.blocks.iter().copied().map(u64::from).sum()
    }

    pub(crate) fn entry(&self, id: Id) -> Entry {
        let (path, size, modified_ms) = (self.path.to_string(), self.size(), self.modified_ms);
        Entry { path, size, modified_ms, layout: Some(self.layout), id: Some(id) }
    }

    pub(crate) fn block_ids(&self, file: Id) -> impl Iterator<Item = BlockId> + use<> {
        (0..self.blocks.len() as u32).map(move |index| BlockId { file, index })
    }
}

impl Namespace {
    pub(crate) fn new(cluster: Id) -> Self {
        Self {
            cluster,
            sequence: 0,
            terms: Terms::default(),
            roster: Roster::default(),
            nodes: [("/".into(), Node::Folder { modified_ms: 0 })].into(),
            files: HashMap::new(),
            writes: BTreeSet::new(),
            outcomes: Outcomes::default(),
            discarded: Discarded::default(),
            bytes: 0,
            blocks: 0,
        }
    }

    pub(crate) fn position(&self) -> Position {
        Position { term: self.terms.last(), sequence: self.sequence }
    }

    pub(crate) fn file_count(&self) -> u64 {
        self.files.len() as u64
    }

    pub(crate) fn folder_count(&self) -> u64 {
        (self.nodes.len() - self.files.len() - 1) as u64
    }

    pub(crate) fn outcome_of(&self, request: Id) -> Option<Outcome> {
        self.outcomes.get(request)
    }

    pub(crate) fn file(&self, id: Id) -> Option<&File> {
        self.files.get(&id)
    }

    pub(crate) fn file_at(&self, path: &str) -> Option<Id> {
        if let Node::File(id) = self.nodes.get(path)? { Some(*id) } else { None }
    }

    pub(crate) fn all_blocks(&self) -> impl Iterator<Item = BlockId> {
        self.files.iter().flat_map(|(&id, file)| file.block_ids(id))
    }

    pub(crate) fn need(&self, block: BlockId) -> Need {
        match self.file(block.file) {
            Some(file) => file.blocks.get(block.index as usize).map_or(Need::Nothing, |&len| {
                Need::Replicas { count: file.layout.replication.into(), len }
            }),
            None if self.writes.contains(&block.file) => Need::Pending,
            None if self.discarded.has(block.file) => Need::Nothing,
            None => Need::Unknown,
        }
    }

    /// The key of the file or folder at `path`.
    pub(super) fn key_of(&self, path: &DfsPath) -> Option<&Arc<str>> {
        let file = self.nodes.get_key_value(path.as_str());
        Some(file.or_else(|| self.nodes.get_key_value(&*path.as_folder()))?.0)
    }

    pub(crate) fn stat(&self, path: &DfsPath) -> Option<Entry> {
        self.entry(self.nodes.get_key_value(self.key_of(path)?)?)
    }

    fn entry(&self, (key, node): (&Arc<str>, &Node)) -> Option<Entry> {
        Some(match *node {
            Node::File(id) => self.file(id)?.entry(id),
            Node::Folder { modified_ms } => {
                Entry { path: key.to_string(), size: 0, modified_ms, layout: None, id: None }
            }
        })
    }

    /// What is in the folder with this key and comes `after` a path that was listed before.
    pub(crate) fn list<'a>(
        &'a self,
        folder: &'a str,
        recursive: bool,
        after: Option<&'a str>,
    ) -> impl Iterator<Item = Entry> {
        let mut last = after.unwrap_or(folder).max(folder);
        std::iter::from_fn(move || {
            let past = last.strip_suffix('/').filter(|_| !recursive && last != folder);
            // `0` is the byte after `/`.
            let past = past.map(|inner| format!("{inner}0"));
            let start = past.as_deref().map_or(Excluded(last), Included);
            let next = self.nodes.range::<str, _>((start, Unbounded)).next();
            let next = next.filter(|(key, _)| key.starts_with(folder))?;
            last = next.0;
            self.entry(next)
        })
    }

    /// Whether `id` was free. The caller puts the path among the nodes.
    pub(super) fn add_file(&mut self, id: Id, file: File) -> bool {
        self.bytes = self.bytes.wrapping_add(file.size());
        self.blocks += file.blocks.len() as u64;
        self.files.insert(id, file).is_none()
    }

    pub(super) fn drop_file(&mut self, id: Id, dropped: &mut impl Extend<BlockId>) {
        if let Some(file) = self.files.remove(&id) {
            self.bytes = self.bytes.wrapping_sub(file.size());
            self.blocks -= file.blocks.len() as u64;
            self.discarded.push(id);
            dropped.extend(file.block_ids(id));
        }
    }
}
