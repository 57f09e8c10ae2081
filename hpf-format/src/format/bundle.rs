//! The header of a bundle: one generation as one file. `spec/bundle.md` has the layout.

use std::ops::Range;

use super::{CHECKSUM_LEN, Fields, FileId, FileKind, MAX_DATA_FILE_LEN, MAX_PARTS, Put, unseal};

const MAGIC: &[u8] = b"HPFB";
pub(crate) const VERSION: u16 = 1;
/// The magic, the version and the length of the header.
const START_LEN: usize = 10;
/// What a reader asks for first. A writer tries to keep the header within it.
pub(crate) const FIRST_READ: u64 = 256 << 10;
pub(crate) const MAX_HEADER_LEN: u64 = 64 << 20;
/// The header's checksum once more, by which a reader knows that it has all of the same file.
pub(crate) const TRAILER_LEN: u64 = CHECKSUM_LEN as u64;

#[derive(Default)]
pub(crate) struct Header {
    pub(crate) manifest: Vec<u8>,
    /// Each with its length. They follow the header in this order.
    pub(crate) files: Vec<(FileId, u64)>,
    pub(crate) excerpts: Vec<Excerpt>,
}

/// A copy of some bytes that a first get would otherwise have to ask for.
pub(crate) struct Excerpt {
    /// The numbers of the files that have these bytes, and where.
    pub(crate) places: Vec<(u64, u64)>,
    pub(crate) bytes: Vec<u8>,
}

impl Excerpt {
    /// `range` of the file numbered `file`, if this has all of it.
    pub(crate) fn get(&self, file: u64, range: &Range<u64>) -> Option<&[u8]> {
        let (_, start) = self.places.iter().find(|(number, _)| *number == file)?;
        let within = |offset: u64| Some(offset.checked_sub(*start)? as usize);
        self.bytes.get(within(range.start)?..within(range.end)?)
    }
}

impl Header {
    /// The version and the header's length, if these are the first bytes of a bundle.
    pub(crate) fn peek(start: &[u8]) -> Option<(u16, u64)> {
        let mut fields = Fields(start.strip_prefix(MAGIC)?);
        Some((fields.u16()?, fields.u32()?.into()))
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut body = Vec::new();
        body.put_bytes(&self.manifest);
        body.put_varint(self.files.len() as u64);
        for (id, len) in &self.files {
            body.push(id.kind as u8);
            id.encode(&mut body);
            body.put_varint(*len);
        }
        body.put_varint(self.excerpts.len() as u64);
        for Excerpt { places, bytes } in &self.excerpts {
            body.put_varint(places.len() as u64);
            body.put_varints(places.iter().flat_map(|&place| <[u64; 2]>::from(place)));
            body.put_bytes(bytes);
        }
        body.put_tagged(&[]);

        let mut out = MAGIC.to_vec();
        out.put_u16(VERSION);
        out.put_u32((START_LEN + body.len() + CHECKSUM_LEN) as u32);
        out.extend(body);
        out.seal(0, 0);
        out
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        let file = |fields: &mut Fields<'_>| {
            let kind = *FileKind::ALL.get(usize::from(fields.u8()?))?;
            Some((FileId::decode(fields, kind)?, fields.up_to(MAX_DATA_FILE_LEN)?))
        };
        let excerpt = |fields: &mut Fields<'_>| {
            let places = fields.list(MAX_PARTS, |it| Some((it.varint()?, it.varint()?)))?;
            Some(Excerpt { places, bytes: fields.bytes()?.into() })
        };
        let mut fields = Fields(unseal(bytes, 0)?.get(START_LEN..)?);
        let header = Self {
            manifest: fields.bytes()?.into(),
            files: fields.list(MAX_PARTS + 2, file)?,
            excerpts: fields.list(MAX_PARTS, excerpt)?,
        };
        fields.tagged(|_, _| Some(())).map(|()| header)
    }
}
