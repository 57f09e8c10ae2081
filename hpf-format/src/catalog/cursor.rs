//! Reads a catalog in name order, from any name.
//!
//! Names must strictly increase, also from block to block, so no damaged tree can cause a loop.

use std::sync::Arc;

use super::block::{CatalogRoot, Pointer};
use crate::Result;
use crate::format::{BlockReader, Fields, NameBuffer, Row, next_name};
use crate::io::DataFile;
use crate::store::Access;
use crate::util::Cursor;

/// A node on the path to the present block.
struct Node {
    names: Vec<u8>,
    /// Each child's first name, as a range of `names`, and where it is.
    children: Vec<(std::ops::Range<usize>, Pointer)>,
    present: usize,
}

impl Node {
    fn parse(content: &[u8]) -> Option<Self> {
        let mut fields = Fields(content);
        let mut names = Fields(fields.bytes()?);
        let mut node = Self { names: Vec::new(), children: Vec::new(), present: 0 };
        let mut name = NameBuffer::new();
        while node.children.is_empty() || !names.0.is_empty() {
            next_name(&mut name, &mut names)?;
            let start = node.names.len();
            node.names.extend_from_slice(&name);
            node.children.push((start..node.names.len(), Pointer::decode(&mut fields)?));
        }
        Some(node)
    }

    /// Moves to the child that would hold `name`, and says whether that is another one.
    fn seek(&mut self, name: &[u8]) -> bool {
        let starts_by =
            |(first, _): &(std::ops::Range<usize>, Pointer)| self.names[first.clone()] <= *name;
        let later = &self.children[self.present + 1..];
        let moves = later.first().is_some_and(starts_by);
        if moves {
            self.present += later.partition_point(starts_by);
        }
        moves
    }
}

pub(crate) struct CatalogCursor {
    file: Arc<DataFile>,
    root: CatalogRoot,
    path: Vec<Node>,
    /// Blocks read one after another; reading ahead starts once there are a few.
    streak: u32,
    block: Vec<u8>,
    /// `None` at the end.
    reader: Option<BlockReader>,
}

impl CatalogCursor {
    /// Starts at the first name that is not below `from`.
    pub(crate) fn new(file: Arc<DataFile>, root: CatalogRoot, from: &[u8]) -> Result<Self> {
        let mut cursor =
            Self { file, root, path: Vec::new(), streak: 0, block: Vec::new(), reader: None };
        cursor.descend(from)?;
        cursor.seek(from)?;
        Ok(cursor)
    }

    #[inline]
    pub(crate) fn entry(&self) -> Option<(&[u8], &Row)> {
        self.reader.as_ref().map(|reader| (&*reader.name, &reader.row))
    }

    fn pointer(&self) -> Pointer {
        self.path.last().map_or(self.root.top, |node| node.children[node.present].1)
    }

    /// Goes down from the end of the path toward `name`, to the first row of a block.
    fn descend(&mut self, name: &[u8]) -> Result<()> {
        let access = if self.streak < 4 { Access::Random } else { Access::Sequential };
        loop {
            let pointer = self.pointer();
            // The top is the catalog's last block. Left to itself, a scan would read on into the index.
            self.file.read_ahead(pointer.range(), self.root.top.offset, access)?;
            pointer.read(&self.file, access, &mut self.block)?;
            if self.path.len() == self.root.height {
                return self.enter_block().ok_or_else(|| pointer.damaged(&self.file));
            }
            let mut node = Node::parse(&self.block).ok_or_else(|| pointer.damaged(&self.file))?;
            node.seek(name);
            self.path.push(node);
        }
    }

    fn enter_block(&mut self) -> Option<()> {
        let (last, mut reader) = (self.reader.take(), BlockReader::new(&self.block)?);
        if reader.is_at_last() {
            // Only a catalog without rows has an empty block.
            return self.path.is_empty().then_some(());
        }
        reader.step(&self.block)?;
        last.is_none_or(|last| reader.name > last.name).then(|| self.reader = Some(reader))
    }

    fn next_block(&mut self) -> Result<()> {
        while let Some(node) = self.path.last_mut() {
            if node.present + 1 < node.children.len() {
                node.present += 1;
                self.streak = self.streak.saturating_add(1);
                return self.descend(b"");
            }
            self.path.pop();
        }
        self.reader = None;
        Ok(())
    }
}

impl Cursor for CatalogCursor {
    #[inline]
    fn key(&self) -> Option<&[u8]> {
        self.entry().map(|(name, _)| name)
    }

    #[inline]
    fn advance(&mut self) -> Result<()> {
        let Some(reader) = self.reader.as_mut().filter(|reader| !reader.is_at_last()) else {
            return self.next_block();
        };
        if reader.step(&self.block).is_none() {
            self.reader = None;
            return Err(self.pointer().damaged(&self.file));
        }
        Ok(())
    }

    fn seek(&mut self, name: &[u8]) -> Result<()> {
        if let Some(level) = self.path.iter_mut().position(|node| node.seek(name)) {
            self.path.truncate(level + 1);
            self.streak = 0;
            self.descend(name)?;
        }
        while self.key().is_some_and(|present| present < name) {
            self.advance()?;
        }
        Ok(())
    }
}
