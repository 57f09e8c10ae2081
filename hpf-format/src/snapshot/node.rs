//! An entry that a catalog has located, so that reading it needs no index.

use std::borrow::Cow;
use std::sync::Arc;

use super::Snapshot;
use super::lookup::reading;
use crate::format::Row;
use crate::layer::{Layer, Location};
use crate::name::escape;
use crate::part::Record;
use crate::{Attributes, Error, Kind, Metadata, Result, index};

/// A file, link or folder in a [`Tree`](crate::Tree). The default is the root.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub(crate) name: Vec<u8>,
    pub(crate) row: Row,
    /// The id of the snapshot that it is of, and the number of its layer there.
    pub(crate) snapshot: u64,
    pub(crate) layer: u8,
    pub(crate) is_shadowed: bool,
}

impl Node {
    /// A folder that has no entry, and is only a part of other names.
    pub fn implied_folder(name: impl Into<Vec<u8>>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// A key that sorts files as they are stored. [Prefetching](crate::Tree::prefetch) in that
    /// order takes the fewest requests.
    pub fn stored_order(&self) -> impl Ord + use<> {
        (self.layer, self.row.place.part, self.row.place.offset)
    }

    /// The full name, from the root of the archive.
    #[inline]
    pub fn name(&self) -> &[u8] {
        &self.name
    }

    /// What it is.
    #[inline]
    pub fn kind(&self) -> Kind {
        self.metadata().map_or(Kind::Folder, Metadata::kind)
    }

    /// `None` for a folder that has no entry.
    #[inline]
    pub fn metadata(&self) -> Option<&Metadata> {
        self.row.metadata.as_ref()
    }

    /// Its owner, extended attributes and hard link.
    pub fn attributes(&self) -> &Attributes {
        &self.row.attributes
    }

    /// A number that the hard links to one file have in common; `None` if it had only one name.
    pub fn file_id(&self) -> Option<u64> {
        let Metadata { kind, mode, size, mtime } = self.row.metadata?;
        let link = self.row.attributes.hard_link?;
        let fields = [
            link.id,
            kind as u64,
            mode.into(),
            size,
            mtime.secs.cast_unsigned(),
            mtime.nanos.into(),
        ];
        Some(index::hash(fields.map(u64::to_le_bytes).as_flattened(), 0))
    }

    /// Whether both are names of one file, in one generation.
    pub fn is_hard_link_to(&self, other: &Self) -> bool {
        self.snapshot == other.snapshot
            && self.file_id().is_some_and(|id| other.file_id() == Some(id))
    }

    /// Whether [`Tree::children`](crate::Tree::children) gives a folder of the same name next. No
    /// file system can hold both, and the folder wins.
    pub fn is_shadowed(&self) -> bool {
        self.is_shadowed
    }
}

impl Snapshot {
    pub(crate) fn location_of(&self, node: &Node) -> Option<Location<'_>> {
        let layer = self.layers.get(usize::from(node.layer))?;
        Location::of(layer, &node.row).filter(|_| node.snapshot == self.id)
    }

    pub(crate) fn layer_of(&self, node: &Node) -> Result<&Layer> {
        let layer = self.layers.get(usize::from(node.layer)).filter(|_| node.snapshot == self.id);
        layer
            .map(Arc::as_ref)
            .ok_or_else(|| Error::invalid(escape(&node.name), "not an entry of this generation"))
    }

    /// The record with a file's content.
    pub(crate) fn record_of(&self, node: &Node) -> Result<Record<'_>> {
        self.layer_of(node)?.record_of(&node.name, &node.row).map_err(reading(&node.name))
    }

    pub(crate) fn target_of<'a>(&'a self, link: &'a Node) -> Result<Cow<'a, [u8]>> {
        self.layer_of(link)?.target_of(&link.name, &link.row).map_err(reading(&link.name))
    }
}
