//! Layers: immutable sets of names, each with a catalog, a hash index and a table of parts.
//!
//! A layer is one file. Replaying the parts that it owns, in order, gives its rows again, so a layer
//! that is lost can be rebuilt exactly. Within one generation, a part has at most one owner. Any
//! layer may borrow content from a part that it does not own.

mod build;
mod fetch;
mod fold;
mod groups;
mod merge;
mod root;
mod rows;
mod staged;
mod table;

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

pub(crate) use build::{Built, LayerBuilder, list_parts, oldest_first};
pub(crate) use fetch::{Location, fetch_pages, fetch_records};
pub(crate) use groups::{Group, GroupCursor};
pub(crate) use merge::Merge;
pub(crate) use root::Root;
pub(crate) use rows::Rows;
pub(crate) use staged::{Borrowing, Staged, StagedPart};
pub(crate) use table::Age;

use crate::catalog::CatalogCursor;
use crate::format::{
    Fields, FileId, FileKind, LayerRef, MAX_PARTS, PartInfo, Row, SMALL_LAYER, unseal,
};
use crate::index::{Index, Slot};
use crate::io::{DataFile, ReadContext};
use crate::part::{Part, Record};
use crate::store::Access;
use crate::{Corruption, Result};

pub(crate) struct Layer {
    pub(crate) reference: LayerRef,
    pub(crate) file: Arc<DataFile>,
    pub(crate) root: Root,
    pub(crate) index: Index,
    /// Each is opened when first used.
    parts: Box<[OnceLock<Arc<Part>>]>,
}

impl Layer {
    /// Reads a bounded amount, from the end of the file.
    pub(crate) fn open(context: &Arc<ReadContext>, reference: &LayerRef) -> Result<Self> {
        let file =
            DataFile::open(context, reference.id, reference.len)?.with_tail(tail_len(reference))?;
        let (root, file) = (Root::read(&file)?, Arc::new(file));
        let index = Index::new(file.clone(), &root.index, root.part_table_at)
            .filter(|_| root.index.keys() == root.rows)
            .filter(|_| (root.rows, root.part_count) == (reference.rows, reference.part_count))
            .ok_or_else(|| file.damaged("has a root that contradicts itself or the manifest"))?;
        let parts = (0..root.part_count).map(|_| OnceLock::new()).collect();
        Ok(Self { reference: reference.clone(), file, root, index, parts })
    }

    pub(crate) fn cursor(&self, from: &[u8]) -> Result<CatalogCursor> {
        CatalogCursor::new(self.file.clone(), self.root.catalog, from)
    }

    /// Reads the record that one of its rows points at, and checks that it is the row's.
    pub(crate) fn record_of(&self, name: &[u8], row: &Row) -> Result<Record<'_>> {
        self.part(row.place.part)?.record_of(name, row)
    }

    /// A link's target, wherever its format has it. That of any other row without content is empty.
    pub(crate) fn target_of<'a>(&'a self, name: &[u8], row: &'a Row) -> Result<Cow<'a, [u8]>> {
        if row.has_record() && row.is_counted() {
            return self.record_of(name, row)?.into_content();
        }
        Ok(Cow::Borrowed(&row.target))
    }

    pub(crate) fn groups(&self) -> Result<Option<GroupCursor>> {
        self.root.groups.map(|line| GroupCursor::new(self.part(line)?.clone(), line)).transpose()
    }

    /// The index from the keys of files' content to their records, if it has any.
    pub(crate) fn contents(&self) -> Result<Option<Index>> {
        let open = |root| {
            Index::new(self.file.clone(), root, self.root.index.start)
                .ok_or_else(|| self.file.damaged("has a root that contradicts itself"))
        };
        self.root.contents.as_ref().map(open).transpose()
    }

    pub(crate) fn scan_contents(&self, visit: impl FnMut(u64, Slot) -> Result<()>) -> Result<()> {
        self.contents()?.map_or(Ok(()), |contents| contents.scan(visit))
    }

    #[inline(always)]
    pub(crate) fn opened_part(&self, number: u32) -> Option<&Arc<Part>> {
        self.parts.get(number as usize)?.get()
    }

    #[inline(always)]
    pub(crate) fn part(&self, number: u32) -> Result<&Arc<Part>> {
        match self.opened_part(number) {
            Some(part) => Ok(part),
            None => self.open_part(number),
        }
    }

    #[cold]
    fn open_part(&self, number: u32) -> Result<&Arc<Part>> {
        let info = self.part_info(number)?;
        let part = Arc::new(Part::open(self.file.context(), info)?);
        Ok(self.parts[number as usize].get_or_init(|| part))
    }

    /// Opens a part so that it stays readable after it is deleted, if it is a small one.
    pub(crate) fn pin(&self, number: u32) -> Result<()> {
        let info = self.part_info(number)?;
        if info.is_small() && self.opened_part(number).is_none() {
            let file =
                DataFile::open(self.file.context(), info.id, info.len)?.with_tail(info.len)?;
            if file.whole().is_none() {
                file.context().check_still_kept()?;
            }
            self.parts[number as usize].get_or_init(|| Arc::new(Part::new(file, info)));
        }
        Ok(())
    }

    /// The small files that are open and would stay readable were they deleted.
    pub(crate) fn pinned(&self) -> impl Iterator<Item = (FileId, &[u8])> {
        let parts = self.parts.iter().take(if self.reference.part_list().is_some() {
            0
        } else {
            usize::MAX
        });
        let parts = parts.filter_map(OnceLock::get).filter(|part| part.info.is_small());
        let own = Some(&*self.file).filter(|file| file.len() <= SMALL_LAYER);
        parts.map(|part| &part.file).chain(own).filter_map(|file| Some((file.id(), file.whole()?)))
    }

    pub(crate) fn part_info(&self, number: u32) -> Result<PartInfo> {
        self.part_lines(number, 1)?.pop().ok_or_else(|| self.bad_part(number))
    }

    /// The whole part table, in the order in which rows number it.
    pub(crate) fn part_table(&self) -> Result<Vec<PartInfo>> {
        self.part_lines(0, self.root.part_count)
    }

    fn part_lines(&self, first: u32, count: u32) -> Result<Vec<PartInfo>> {
        if u64::from(first) + u64::from(count) > self.root.part_count.into() {
            return Err(self.bad_part(first));
        }
        let start = self.root.part_table_at + u64::from(first) * PartInfo::ENCODED_LEN;
        let lines = self
            .file
            .read(start..start + u64::from(count) * PartInfo::ENCODED_LEN, Access::Random)?;
        let decode = |(line, number): (&[u8], u32)| {
            let salt = self.reference.id.salt().wrapping_add(number.into());
            PartInfo::decode(line, salt).ok_or_else(|| self.bad_part(number))
        };
        lines.chunks(PartInfo::ENCODED_LEN as usize).zip(first..).map(decode).collect()
    }

    pub(crate) fn bad_part(&self, number: u32) -> crate::Error {
        self.file.damaged(Corruption::BadPartTable { number })
    }
}

/// How much of a layer to fetch at once: all of a small one, and otherwise about what follows its
/// index pages, so that a get then needs only one page and its record.
pub(crate) fn tail_len(layer: &LayerRef) -> u64 {
    const ROOT: u64 = 4 << 10;
    // The page tables have 4 bytes for each 256 rows, and a few more for each shard.
    let tables = layer.rows / 60 + u64::from(layer.part_count) * PartInfo::ENCODED_LEN;
    if layer.len <= SMALL_LAYER { layer.len } else { SMALL_LAYER.min(tables + ROOT) }
}

/// The parts of a layer from oldest to newest, as recorded outside the layer's own file.
pub(crate) fn listed_parts(context: &ReadContext, layer: &LayerRef) -> Result<Vec<FileId>> {
    let Some(list) = layer.part_list() else { return Ok(layer.parts.to_vec()) };
    let bytes = context.read_whole(list, MAX_PARTS * FileId::LEN as u64 + 16)?;
    unseal(&bytes, list.salt())
        .and_then(|bytes| {
            Fields(bytes).list(MAX_PARTS, |fields| FileId::decode(fields, FileKind::Part))
        })
        .filter(|parts| parts.len() == layer.part_count as usize)
        .ok_or_else(|| context.archive.damaged(&list.path(), "fails its checksum"))
}

/// Every file that a layer needs: its parts, any list of them, and itself.
pub(crate) fn files_of(context: &ReadContext, layer: &LayerRef) -> Result<Vec<FileId>> {
    let mut files = listed_parts(context, layer)?;
    files.extend(layer.part_list());
    files.push(layer.id);
    Ok(files)
}
