//! Reads one data file from front to back, and passes on only what it has checked.

use std::sync::Arc;

use crate::format::record::tie;
use crate::format::{
    FileId, HEADER_LEN, LayerRef, Layout, MAX_LENGTHS_LEN, PartInfo, Put, encode_ids, part,
};
use crate::io::{DataFile, ReadContext};
use crate::layer::{self, Layer};
use crate::ops::verify::scrub::check_names;
use crate::store::Audience;
use crate::{Archive, Corruption, Result};

/// How much is read at once. Tests get records that cross windows from small files.
const WINDOW: u64 = if cfg!(test) { 100 } else { 8 << 20 };
/// A layer has no records, and is passed on in pieces of this length.
const PIECE_LEN: usize = 64 << 10;

/// Takes the bytes of a file, a record at a time.
pub(super) type Sink<'a> = dyn FnMut(&[u8]) -> Result<()> + 'a;

/// A data file, with all that is needed to check it.
#[derive(Clone)]
pub(crate) enum Item {
    Part(PartInfo),
    /// It is made from its layer's table.
    PartList(FileId, Vec<u8>),
    Layer(LayerRef),
}

impl Item {
    /// Every file that `layer` needs. Its parts come first, in the order of its table.
    pub(crate) fn all_of(layer: &Layer) -> Result<Vec<Self>> {
        let table = layer.part_table()?;
        let list = layer.reference.part_list().map(|id| {
            let mut bytes = Vec::new();
            encode_ids(&layer::oldest_first(&table), &mut bytes);
            bytes.seal(0, id.salt());
            Self::PartList(id, bytes)
        });
        let parts = table.into_iter().map(Self::Part);
        Ok(parts.chain(list).chain([Self::Layer(layer.reference.clone())]).collect())
    }

    pub(crate) fn id(&self) -> FileId {
        match self {
            Self::Part(PartInfo { id, .. })
            | Self::PartList(id, _)
            | Self::Layer(LayerRef { id, .. }) => *id,
        }
    }

    pub(crate) fn len(&self) -> u64 {
        match self {
            Self::Part(PartInfo { len, .. }) | Self::Layer(LayerRef { len, .. }) => *len,
            Self::PartList(_, bytes) => bytes.len() as u64,
        }
    }

    pub(super) fn read(&self, context: &Arc<ReadContext>, sink: &mut Sink<'_>) -> Result<()> {
        match self {
            Self::Part(info) => read_part(&DataFile::open(context, info.id, info.len)?, sink),
            Self::PartList(_, bytes) => sink(bytes),
            Self::Layer(reference) => read_layer(&Layer::open(context, reference)?, sink),
        }
    }

    /// Fails unless `archive` has this file, and it is sound.
    pub(crate) fn check(&self, archive: &Archive) -> Result<()> {
        let context = ReadContext::for_checking(archive);
        match self {
            Self::PartList(id, bytes) if context.read_whole(*id, self.len() + 1)? != *bytes => {
                Err(archive.damaged(&id.path(), "fails its checksum"))
            }
            _ => self.read(&context, &mut |_| Ok(())),
        }
    }

    /// Puts the file of `from` in place of any that `to` has. `advance` hears of the bytes sent.
    pub(crate) fn copy(&self, from: &Archive, to: &Archive, advance: &dyn Fn(u64)) -> Result<()> {
        let path = self.id().path();
        let failed = |error| to.io(&path, "write", error);
        let mut out = to.store().replace(&path, &Audience::Everyone).map_err(failed)?;
        let mut unreported = 0;
        self.read(&ReadContext::for_checking(from), &mut |record| {
            from.check_interrupt().and_then(|()| to.check_interrupt())?;
            unreported += record.len() as u64;
            if unreported >= WINDOW {
                advance(std::mem::take(&mut unreported));
            }
            out.write_record(record).map_err(failed)
        })?;
        out.finish().map_err(failed)?;
        advance(unreported);
        Ok(())
    }
}

pub(super) fn read_part(file: &DataFile, sink: &mut Sink<'_>) -> Result<()> {
    let mut window = Window { file, start: 0, bytes: Vec::new() };
    let header = part::header(file.id());
    if !window.at(0, HEADER_LEN)?.starts_with(&header) {
        return Err(file.damaged("has a damaged header, or is another file under this name"));
    }
    sink(&header)?;
    let mut offset = HEADER_LEN;
    while offset < file.len() {
        let damaged = || file.damaged(Corruption::BadRecord { offset });
        let len =
            Layout::peek(window.at(offset, MAX_LENGTHS_LEN as u64)?).ok_or_else(damaged)?.len();
        let bytes = window.at(offset, len as u64)?;
        Layout::check(bytes, tie(file.id().salt(), offset)).ok_or_else(damaged)?;
        sink(&bytes[..len])?;
        offset += len as u64;
    }
    Ok(())
}

pub(super) fn read_layer(layer: &Layer, sink: &mut Sink<'_>) -> Result<()> {
    layer.part_table()?;
    check_names(layer)?;
    let mut window = Window { file: &layer.file, start: 0, bytes: Vec::new() };
    (0..layer.file.len()).step_by(PIECE_LEN).try_for_each(|offset| {
        let bytes = window.at(offset, PIECE_LEN as u64)?;
        sink(&bytes[..PIECE_LEN.min(bytes.len())])
    })
}

/// The stretch of a file that is in memory. It only moves forward.
struct Window<'a> {
    file: &'a DataFile,
    start: u64,
    bytes: Vec<u8>,
}

impl Window<'_> {
    /// The bytes from `offset` on: at least `len`, unless the file ends sooner.
    fn at(&mut self, offset: u64, len: u64) -> Result<&[u8]> {
        let (end, wanted) =
            (self.start + self.bytes.len() as u64, self.file.len().min(offset + len));
        if wanted > end {
            self.bytes.drain(..(offset - self.start) as usize);
            self.start = offset;
            self.file
                .read_once(end..self.file.len().min(end + WINDOW).max(wanted), &mut self.bytes)?;
        }
        Ok(&self.bytes[(offset - self.start) as usize..])
    }
}
